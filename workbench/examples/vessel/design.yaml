baseline: tracker.onnx
inputs: [x, y]
outputs: [x_est, y_est]
truth: [x_true, y_true]
estimates: true
context: [range]
