# workbench verify controller.onnx braking.yaml
inputs:                     # the tensor holds (value - mean) / std
  - {name: gap_m, unit: m, mean: 100, std: 50}
  - {name: closing_mps, unit: m/s, mean: 20, std: 10}
outputs: [brake]
domain:
  gap_m: [0, 200]
  closing_mps: [0, 40]
given: gap_m <= 20 and closing_mps >= 10
then: brake >= 0.8
