// The search for a factor of n.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int d;
    int n = __VERIFIER_nondet_int();
    d = 2;
    while (d * d <= n && n % d != 0)
        d++;
    return 0;
}
