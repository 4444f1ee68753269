// Three variables rotate while any is positive.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int x = __VERIFIER_nondet_int();
    int y = __VERIFIER_nondet_int();
    int z = __VERIFIER_nondet_int();
    int t;
    while (x > 0 || y > 0 || z > 0) {
        t = x;
        x = y - 1;
        y = z - 1;
        z = t - 1;
    }
    return 0;
}
