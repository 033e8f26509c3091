"""A model that can be run but not reasoned about. A claim on it can be refuted, and never proved."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from encoders.network import Floats
from encoders.rewrites.refusal import RuntimeDiffers
from specs.errors import UnsupportedModel

if TYPE_CHECKING:
    from encoders.model import Model

# The operators that mark such a model, and what to call it.
OPAQUE = {
    "a tree ensemble": ("TreeEnsemble",),
    "a quantised model": ("Quantize", "Dequantize", "QLinear", "Integer", "QGemm", "MatMulNBits"),
}


@dataclass(frozen=True)
class BlackBox:
    """Takes the place of a network."""

    run: Callable[[Floats], Floats]  # rows of a query's inputs -> rows of its outputs
    element_type: type[np.floating]  # of the inputs to try
    with_whole_numbers: Callable[[Floats], Floats]  # where the model takes integers
    why: str  # there can be no proof
    variant: bytes = b""  # tells apart the black boxes of one requirement whose queries are the same


def why_opaque(refusal: UnsupportedModel, models: Iterable["Model"]) -> str:
    """For a kind of model that can only be falsified, the reason. Any other refusal is raised again."""
    if isinstance(refusal, RuntimeDiffers):
        return f"nothing can be proved ({refusal.place}: {refusal.cause})"
    operators = {name for model in models for name in model.operators}
    for kind, marks in OPAQUE.items():
        if any(mark in name for mark in marks for name in operators):
            return f"nothing can be proved about {kind} ({refusal.place or refusal.cause})"
    raise refusal
