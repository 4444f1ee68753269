// A value is squared until it passes both limits.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int x;
    int n = __VERIFIER_nondet_int();
    int m = __VERIFIER_nondet_int();
    x = 2;
    while (x < n || x < m)
        x = x * x;
    return 0;
}
