// A cube and a square, counted from zero.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int a;
    int b;
    int n = __VERIFIER_nondet_int();
    int m = __VERIFIER_nondet_int();
    a = 0;
    b = 0;
    while (a * a * a < n || b * b < m) {
        a++;
        b++;
    }
    return 0;
}
