// A walk to the origin, one axis at a time.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int x = __VERIFIER_nondet_int();
    int y = __VERIFIER_nondet_int();
    while (x != 0 || y != 0) {
        if (x > 0)
            x--;
        else if (x < 0)
            x++;
        else if (y > 0)
            y--;
        else
            y++;
    }
    return 0;
}
