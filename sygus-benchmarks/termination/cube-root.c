// The cube root of n, by counting up.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int a;
    int n = __VERIFIER_nondet_int();
    a = 0;
    while (a * a * a <= n)
        a++;
    return 0;
}
