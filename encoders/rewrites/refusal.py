"""The refusal of a model that can still be searched for a counterexample."""

from specs.errors import UnsupportedModel


class RuntimeDiffers(UnsupportedModel):
    """onnxruntime may compute something other than what the model's nodes say."""
