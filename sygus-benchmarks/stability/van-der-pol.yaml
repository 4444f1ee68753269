# expect: YES
# Van der Pol's oscillator with time reversed, inside its limit cycle.
N_VARS: 2
SYSTEM: ["-x1", "x0 + (x0**2 - 1)*x1"]
CERTIFICATE: Lyapunov
TIME_DOMAIN: CONTINUOUS
DOMAINS:
  XD: "Sphere([0, 0], 1)"
