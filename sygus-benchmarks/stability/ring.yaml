# expect: NO
# The hole hides an unstable origin and a limit cycle of radius 0.1.
N_VARS: 2
SYSTEM: ["x1 + x0*(0.01 - x0**2 - x1**2)", "-x0 + x1*(0.01 - x0**2 - x1**2)"]
CERTIFICATE: Lyapunov
TIME_DOMAIN: CONTINUOUS
DOMAINS:
  XD: "Torus([0, 0], 2, 0.2)"
