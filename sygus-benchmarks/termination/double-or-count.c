// A doubling value and a counter each keep the loop alive.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int p;
    int i = __VERIFIER_nondet_int();
    int n = __VERIFIER_nondet_int();
    int m = __VERIFIER_nondet_int();
    p = 1;
    while (p < n || i * i < m) {
        p = 2 * p;
        i++;
    }
    return 0;
}
