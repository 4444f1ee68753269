// Either side of a rectangle grows until its area is reached.
extern int __VERIFIER_nondet_int(void);

int main(void) {
    int w;
    int h;
    int area = __VERIFIER_nondet_int();
    w = 1;
    h = 1;
    while (w * h < area) {
        if (__VERIFIER_nondet_int())
            w++;
        else
            h++;
    }
    return 0;
}
