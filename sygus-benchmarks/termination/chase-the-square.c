// A square overtakes a limit that also grows.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int x = __VERIFIER_nondet_int();
    int y = __VERIFIER_nondet_int();
    while (x * x < y) {
        x++;
        y++;
    }
    return 0;
}
