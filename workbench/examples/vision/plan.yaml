title: Road signs, through a camera that is not perfect
scope: >-
  A small network tells four road signs apart. The photographs are simulated. The network saw neither dirt nor haze
  in its training, and the last two requirements show what comes of that.
hazards:
  H-1: The vehicle takes one sign for another.
models:
  signs:
    path: signs.onnx
    description: Two hidden layers, trained on 2,000 simulated photographs in clear daylight.
    outputs: logits
    classes: [give_way, keep_ahead, no_entry, priority]
    image: {resize: [24, 24], axes: HWC, max_pixel: 1, mean: 0.5, std: 0.25}
data:
  signs:
    origin: simulated
    description: 200 other photographs, in a folder for each sign.
requirements:
  - id: VI-1
    text: At least 95% of signs are recognised.
    hazard: H-1
    evaluation: {data: signs, require: accuracy >= 95%}
  - id: VI-2
    text: At least 90% of signs are recognised under any mix of soft focus and loss of contrast.
    hazard: H-1
    camera: {data: signs, sample: 40, blur: 1, contrast: [0.7, 1], at_least: 90%}
  - id: VI-3
    text: Eight reference signs are recognised however the camera rolls, up to 4 degrees.
    hazard: H-1
    camera: {data: signs, sample: 8, rotation: 4}
  - id: VI-4
    text: They are also recognised with a speck of dirt of up to 3 pixels anywhere on the lens.
    hazard: H-1
    camera: {data: signs, sample: 8, patch: 3}
  - id: VI-5
    text: At least 90% of signs are recognised in haze of up to 60%.
    hazard: H-1
    camera: {data: signs, sample: 40, haze: 60%, at_least: 90%}
