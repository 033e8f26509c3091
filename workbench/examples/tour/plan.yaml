version: 1
title: Emergency braking, release 4
item: Braking controller and radar obstacle detector
stage: verification-and-validation
scope: >-
  A car approaches an obstacle on a straight, dry road. One network classifies the radar's returns, and another
  decides how hard to brake. This is an example: the system is invented, and all its data is simulated.
signatories: [{role: V&V engineer}, {role: Safety assessor}]

models:
  controller: &controller
    path: controller.onnx
    description: Gives the share of full braking.
    inputs:                     # the tensor holds (value - mean) / std
      - {name: gap_m, unit: m, mean: 100, std: 50}
      - {name: closing_mps, unit: m/s, mean: 20, std: 10}
    outputs: [brake]
  compressed:
    <<: *controller
    path: compressed.onnx
    description: The controller as it ships, quantised to 8 bits by onnxruntime.
  detector:
    path: detector.onnx
    description: Classifies a radar return.
    inputs:
      - {name: echo_db, unit: dB, mean: 0, std: 10}
      - {name: width_m, unit: m, mean: 1, std: 0.7}
      - {name: height_m, unit: m, mean: 1.2, std: 0.6}
      - {name: doppler_spread_mps, unit: m/s, mean: 0.8, std: 0.6}
    outputs: probabilities
    classes: [clutter, pedestrian, vehicle]

domain:
  gap_m: [0, 200]
  closing_mps: [0, 40]

data:
  train.csv: {origin: simulated, description: Radar returns drawn from one normal distribution for each class.}
  test.csv: {origin: simulated, description: Further radar returns that the detector has not seen.}
  sample.csv: {origin: simulated, description: A smaller draw of radar returns.}
  runs.csv: {origin: simulated, description: Approaches with the controller in the loop and noisy sensors.}
  calibration.csv: {origin: simulated, description: Further approaches with healthy brakes.}

hazards:
  H-1: The car hits an obstacle.
  H-2: The car brakes for no reason, and is hit from behind.

requirements:
  - id: SR-1
    text: The car brakes hard when an obstacle is near and closing.
    hazard: H-1
    property: {model: controller, given: gap_m <= 20 and closing_mps >= 10, then: brake >= 0.8}

  - id: SR-2
    text: The car hardly brakes for an obstacle that is far away and closing slowly.
    hazard: H-2
    range: {model: controller, output: brake, given: gap_m >= 80 and closing_mps <= 15, at_most: 0.05}

  - id: SR-3
    text: A smaller gap never gives less braking.
    hazard: H-1
    monotonic: {model: controller, output: brake, decreasing_in: gap_m}

  - id: SR-4
    text: An error of half a metre in the gap changes the braking by at most 6%.
    hazard: [H-1, H-2]
    stability: {model: controller, radius: {gap_m: 0.5}, tolerance: 0.06}

  - id: SR-5
    text: Quantising the controller changes the braking by at most 15%.
    hazard: [H-1, H-2]
    equivalence: {model: compressed, reference: controller, tolerance: 0.15}

  - id: SR-6
    text: Sensor noise rarely changes a detection.
    hazard: [H-1, H-2]
    robustness:
      model: detector
      data: sample.csv
      radius: {echo_db: 0.2, width_m: 0.01, height_m: 0.01, doppler_spread_mps: 0.01}
      at_least: 90%
      search_up_to: 2

  - id: SR-7
    text: The detector is accurate, and its confidence can be trusted.
    hazard: [H-1, H-2]
    evaluation:
      model: detector
      data: test.csv
      training: train.csv
      label: class
      require: ece <= 0.05 and balanced_accuracy >= 0.9

  - id: SR-8
    text: The car keeps a gap of more than 2 m.
    hazard: H-1
    stl: {formula: always (gap_m > 2), traces: runs.csv}

  - id: SR-9
    text: Full braking, as mined from the logs, stays within 15% of the 8 m/s² that the design assumes.
    hazard: H-1
    conformance:
      physics:
        equations:
          dgap_m/dt: -closing_mps
          dclosing_mps/dt: -deceleration*brake
        coefficients: {deceleration: 8}
        inputs: brake
        observed: [gap_m, closing_mps]
        noise: {gap_m: 0.05, closing_mps: 0.05}
        window: 4
      calibration: calibration.csv
      traces: runs.csv
      formula: always (6.8 <= deceleration <= 9.2)

  - id: SR-10
    text: From 25 to 30 m at 10 to 12 m/s, the car keeps more than 2 m for 3 s, on any slope up to 3%.
    hazard: H-1
    closed_loop:
      model: controller
      next: &motion             # steps of 0.1 s
        gap_m: gap_m - 0.1*closing_mps
        closing_mps: max(0, closing_mps - 0.1*(8*brake + slope))
      disturbances: {slope: [-0.3, 0.3]}
      initial: {gap_m: [25, 30], closing_mps: [10, 12]}
      safe: gap_m > 2
      steps: 30

  - id: SR-11
    text: In simulated approaches at up to 25 m/s, the car stops short of the obstacle.
    hazard: H-1
    simulation:
      plant: {model: controller, next: *motion, disturbances: {slope: [-0.3, 0.3]}, steps: 120, dt: 0.1}
      scenarios: {gap_m: [70, 120], closing_mps: [10, 25]}
      formula: always (gap_m > 2)
      search: 60

  - id: SR-12
    text: The detector does not lean on the echo's strength alone.
    attribution: {model: detector, data: sample.csv, require: share.echo_db <= 50%}

  - id: SR-13
    text: The detector fits its time slot.
    resources: {model: detector, data: sample.csv, require: latency_ms <= 20}

  - id: SR-14
    text: The run-time monitor notices nine in ten jumps of 3 m in the measured gap, with few false alarms.
    hazard: [H-1, H-2]
    monitor:
      model: controller
      monitor: monitor.zip
      runs: calibration.csv
      faults: {kind: outlier, signals: gap_m, size: 3}
      require: detection_rate >= 90% and false_alarm_rate <= 10%

  - id: M-1
    text: Guaranteed ranges of the controller's values over the domain.
    abstract_interpretation: {model: controller}
