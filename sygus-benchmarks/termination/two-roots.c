// Either square may still be under its limit.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int a = __VERIFIER_nondet_int();
    int b = __VERIFIER_nondet_int();
    int n = __VERIFIER_nondet_int();
    int m = __VERIFIER_nondet_int();
    while (a * a <= n || b * b <= m) {
        a++;
        b++;
    }
    return 0;
}
