# expect: NO
# An inverted spring.
N_VARS: 2
SYSTEM: ["x1", "x0 - x1 - x0**3"]
CERTIFICATE: Lyapunov
TIME_DOMAIN: CONTINUOUS
DOMAINS:
  XD: "Sphere([0, 0], 0.5)"
