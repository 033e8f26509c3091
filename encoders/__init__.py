"""What the model is, as mathematics: ONNX to graph, graph to solver, and the runtime."""

import os

# Once imported, onnxruntime otherwise stores a device ID and queues events about each model for its maker.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
