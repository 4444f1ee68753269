# expect: YES
# A damped spring that stiffens.
N_VARS: 2
SYSTEM: ["x1", "-x0 - x0**3 - 0.5*x1"]
CERTIFICATE: Lyapunov
TIME_DOMAIN: CONTINUOUS
DOMAINS:
  XD: "Rectangle([-2, -3], [3, 2])"
