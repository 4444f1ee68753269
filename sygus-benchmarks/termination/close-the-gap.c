// Two values approach until their squared distance is small.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int a = __VERIFIER_nondet_int();
    int b = __VERIFIER_nondet_int();
    while ((a - b) * (a - b) > 4) {
        if (a < b)
            a++;
        else
            b++;
    }
    return 0;
}
