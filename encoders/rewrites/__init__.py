"""What onnxruntime's graph optimisers make of a model, and how proofs cover it."""
