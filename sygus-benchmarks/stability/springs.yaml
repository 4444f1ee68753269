# expect: YES
# Four damped masses in a row, the first on a softening spring.
N_VARS: 8
SYSTEM: ["x1", "-2*x0 + x2 - x1 + 0.01*x0**3", "x3", "x0 - 2*x2 + x4 - x3", "x5", "x2 - 2*x4 + x6 - x5", "x7", "x4 - 2*x6 - x7"]
CERTIFICATE: Lyapunov
TIME_DOMAIN: CONTINUOUS
DOMAINS:
  XD: "Sphere([0, 0, 0, 0, 0, 0, 0, 0], 1)"
