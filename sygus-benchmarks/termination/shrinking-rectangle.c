// The longer side shrinks while the area is too large.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int w = __VERIFIER_nondet_int();
    int h = __VERIFIER_nondet_int();
    while (w > 0 && h > 0 && w * h > 100) {
        if (w > h)
            w--;
        else
            h--;
    }
    return 0;
}
