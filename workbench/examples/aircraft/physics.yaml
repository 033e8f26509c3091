# Longitudinal motion at cruise. Angles are in radians.
equations:
  dalpha/dt: c_aa*alpha + c_aq*q + c_ad*elevator   # angle of attack
  dq/dt: c_qa*alpha + c_qq*q + c_qd*elevator       # pitch rate
  dtheta/dt: c_tq*q                                # pitch
coefficients: {c_aa: -0.313, c_aq: 56.7, c_ad: 0.232, c_qa: -0.0139, c_qq: -0.426, c_qd: 0.0203, c_tq: 56.7}
inputs: [elevator]
observed: [theta]
noise: {theta: 0.002}
time_unit: s
window: 5
