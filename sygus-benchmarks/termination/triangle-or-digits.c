// A triangular number grows while another value loses its digits.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int k;
    int n = __VERIFIER_nondet_int();
    int v = __VERIFIER_nondet_int();
    k = 0;
    while (k * (k + 1) < 2 * n || v > 0) {
        k++;
        v = v / 10;
    }
    return 0;
}
