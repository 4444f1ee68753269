// A point moves until it leaves a disc.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int x = __VERIFIER_nondet_int();
    int y = __VERIFIER_nondet_int();
    int r = __VERIFIER_nondet_int();
    while (x * x + y * y <= r) {
        x += 2;
        y--;
    }
    return 0;
}
