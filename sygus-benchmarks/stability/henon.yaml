# expect: YES
# A contracting map of Henon's kind.
N_VARS: 2
SYSTEM: ["0.2*x0 + x1 - 0.4*x0**2", "0.3*x0"]
CERTIFICATE: Lyapunov
TIME_DOMAIN: DISCRETE
DOMAINS:
  XD: "Sphere([0, 0], 0.8)"
