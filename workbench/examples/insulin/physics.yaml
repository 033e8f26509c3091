# The Bergman minimal model, in which insulin acts on all the glucose there is.
# States are departures from their overnight levels.
equations:
  di/dt: -n*i + p4*insulin                  # plasma insulin; the pump's rate is in U/min
  di_s/dt: -p1*i_s + p2*i                   # interstitial insulin
  dG/dt: -(G_b + G)*i_s - p3*G + meal/VoI   # glucose in mg/dl; the meal appears in mg/min
coefficients: {n: 0.1406, p4: 0.05, p1: 0.098, p2: 0.035, G_b: 80, p3: 0.028, VoI: 199.6}
inputs: [insulin, meal]
observed: [G]
noise: {G: 2}
time_unit: min
window: 180
