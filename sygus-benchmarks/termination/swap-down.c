// The variables trade places, so neither falls by itself.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int x = __VERIFIER_nondet_int();
    int y = __VERIFIER_nondet_int();
    int t;
    while (x > 0 || y > 0) {
        t = x;
        x = y - 1;
        y = t - 1;
    }
    return 0;
}
