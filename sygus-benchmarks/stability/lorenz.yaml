# expect: YES
# Lorenz's system below its first bifurcation.
N_VARS: 3
SYSTEM: ["10*(x1 - x0)", "0.9*x0 - x1 - x0*x2", "x0*x1 - 8/3*x2"]
CERTIFICATE: Lyapunov
TIME_DOMAIN: CONTINUOUS
DOMAINS:
  XD: "Sphere([0, 0, 0], 100)"
