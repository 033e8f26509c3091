# The closed loop: the controller's gains are coefficients, so a change in its code shows as a change in them.
equations:
  ds/dt: v - lead_speed   # position relative to the car ahead, in m
  dv/dt: response*a
  da/dt: -k_s*(s - target) - k_v*(v - lead_speed) - k_a*a
coefficients: {k_s: 0.01, k_v: 0.3173, k_a: 0.5034, response: 0.1}
constants: {lead_speed: 2.5, target: -1.3}
observed: [s, v, a]
noise: {s: 0.1, v: 0.05, a: 0.05}
time_unit: s
window: 5
stride: 1
