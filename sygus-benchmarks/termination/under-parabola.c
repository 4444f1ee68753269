// A point climbs until it is above a parabola.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int x = __VERIFIER_nondet_int();
    int y = __VERIFIER_nondet_int();
    while (y < x * x)
        y += 3;
    return 0;
}
