title: Automatic braking, with an integer overflow in the controller
scope: >-
  A car closes in on a slower one. A controller weight of 10,000 that is stored in eight bits becomes 16, which
  softens the braking. The detector sees only position, speed and acceleration, and has seen only healthy runs.
  A neural controller for a standing obstacle is then proved collision-free in closed loop, and so is a weakened one
  that hands over to a fallback.
models:
  controller:
    path: controller.onnx
    description: A network of 24 ReLU neurons, trained on simulated data, that gives the share of full braking.
    inputs: [{name: gap_m, unit: m, mean: 30, std: 30}, {name: closing_mps, unit: m/s, mean: 10, std: 10}]
    outputs: [brake]
  weakened:
    path: weakened.onnx
    description: The same, trained never to give more than 40% of full braking. On its own it crashes.
    inputs: [{name: gap_m, unit: m, mean: 30, std: 30}, {name: closing_mps, unit: m/s, mean: 10, std: 10}]
    outputs: [brake]
hazards:
  H-1: The car brakes too softly and hits the one ahead.
data:
  calibration.csv:
    origin: simulated
    description: Linear kinematics under LQR control; coefficients vary by 2% between runs, and all sensors are noisy.
  healthy.csv:
    origin: simulated
    description: Other healthy runs of the same simulation.
  faulty.csv:
    origin: simulated
    description: The same, with the overflowed weight.
requirements:
  - id: BRK-1
    text: Every run of the faulty controller is detected within 10 s, and at most 15% of healthy runs raise an alarm.
    hazard: H-1
    conformance:
      physics: physics.yaml
      calibration: calibration.csv
      traces: [faulty.csv, healthy.csv]
      fault: fault
      require: missed <= 0 and longest_delay <= 10 and false_alarm_rate <= 15%
  - id: BRK-2
    text: The healthy controller's mined gains on distance and speed stay within 20% of their design.
    hazard: H-1
    conformance:
      physics: physics.yaml
      calibration: calibration.csv
      traces: healthy.csv
      formula: always (0.008 <= k_s <= 0.012 and 0.254 <= k_v <= 0.381)
  - id: BRK-3
    text: From 35-45 m at 12-16 m/s, the neural controller keeps a gap of more than 1 m for 6 s, on any slight slope.
    hazard: H-1
    closed_loop:
      model: controller
      next:
        gap_m: gap_m - dt * closing_mps
        closing_mps: max(0, closing_mps - dt * (8 * clip(brake, 0, 1) + slope_mps2))
      constants: {dt: 0.1}
      disturbances: {slope_mps2: [-0.3, 0.3]}
      initial: {gap_m: [35, 45], closing_mps: [12, 16]}
      safe: gap_m > 1
      steps: 60
  - id: BRK-4
    text: With a fallback that brakes fully when it must, even the weakened controller keeps that gap, at every instant.
    hazard: H-1
    closed_loop:
      model: weakened
      ode:
        gap_m: -closing_mps
        closing_mps: -(8 * clip(brake, 0, 1) + slope_mps2)
      period: 0.1
      fallback:
        when: gap_m < 4 + max(closing_mps, 0)^2 / 12
        use: {brake: 1}
      disturbances: {slope_mps2: [-0.3, 0.3]}
      initial: {gap_m: [35, 45], closing_mps: [12, 16]}
      safe: gap_m > 1
      steps: 60
