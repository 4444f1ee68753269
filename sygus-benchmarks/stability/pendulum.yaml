# expect: YES
# A damped pendulum, with the sine's Taylor polynomial.
N_VARS: 2
SYSTEM: ["x1", "-x0 + x0**3/6 - x0**5/120 - 0.3*x1"]
CERTIFICATE: Lyapunov
TIME_DOMAIN: CONTINUOUS
DOMAINS:
  XD: "Sphere([0, 0], 2)"
