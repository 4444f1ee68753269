// One limit is quadratic and the other linear.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int i = __VERIFIER_nondet_int();
    int j = __VERIFIER_nondet_int();
    int n = __VERIFIER_nondet_int();
    while (i * i < n || j > 0) {
        i++;
        j--;
    }
    return 0;
}
