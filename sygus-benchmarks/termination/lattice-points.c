// Nested loops over the lattice points of a quarter disc.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int x;
    int y;
    int r = __VERIFIER_nondet_int();
    for (x = 0; x * x <= r; x++)
        for (y = 0; x * x + y * y <= r; y++)
            ;
    return 0;
}
