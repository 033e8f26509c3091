title: An inverted pendulum, balanced by a neural controller
scope: >-
  The pendulum is a differential equation. The controller runs in float32, 20 times a second, and its torque holds in
  between. The proof covers every instant, every length within its tolerance, and any gusts within their range.
models:
  controller:
    path: controller.onnx
    description: A network of 32 ReLU neurons, trained on simulated data, that gives the share of full torque.
    inputs: [{name: angle, unit: rad}, {name: rate, unit: rad/s}]
    outputs: [torque]
hazards:
  H-1: The pendulum falls.
requirements:
  - id: PEN-1
    text: Released within 0.3 rad, the pendulum stays within 0.4 rad, is within 0.1 rad from 1.5 s on, and is slow at 3 s.
    hazard: H-1
    closed_loop:
      ode:
        angle: rate
        rate: 9.81 / length * sin(angle) + 12 * clip(torque, -1, 1) + gust
      period: 0.05
      steps: 60
      parameters: {length: [0.95, 1.05]}
      disturbances: {gust: [-0.2, 0.2]}
      initial: {angle: [-0.3, 0.3], rate: [-0.3, 0.3]}
      safe: abs(angle) <= 0.4 and (time >= 1.5 -> abs(angle) <= 0.1)
      at_end: abs(rate) <= 0.2
