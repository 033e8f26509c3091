title: Automatic braking, with a controller that never gives more than 40% of full braking
hazards:
  H-1: The car brakes too softly and hits the one ahead.
models:
  controller:
    path: weakened.onnx
    description: A network of 24 ReLU neurons, trained on simulated data, that gives the share of full braking.
    inputs: [{name: gap_m, unit: m, mean: 30, std: 30}, {name: closing_mps, unit: m/s, mean: 10, std: 10}]
    outputs: [brake]
requirements:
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
