"""What the model is, as mathematics: ONNX to graph, graph to solver, and the runtime."""
