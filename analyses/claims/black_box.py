"""A model that can be run but not reasoned about. A claim on it can be refuted, and never proved."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from encoders.network import Floats
from encoders.rewrites.refusal import RuntimeDiffers
from specs.errors import UnsupportedModel

if TYPE_CHECKING:
    from encoders.model import Model

# The operators that mark the usual kinds of such a model, and what to call it.
OPAQUE = {
    "this form of tree ensemble": ("TreeEnsemble",),
    "this quantised model": ("Quantize", "Dequantize", "QLinear", "Integer", "QGemm", "MatMulNBits"),
}
RANDOM = ("Random", "Bernoulli", "Multinomial")


@dataclass(frozen=True)
class BlackBox:
    """Takes the place of a network."""

    run: Callable[[Floats], Floats]  # rows of a query's inputs -> rows of its outputs
    element_type: type[np.floating]  # of the inputs to try
    with_whole_numbers: Callable[[Floats], Floats]  # where the model takes integers
    why: str  # there can be no proof
    variant: bytes = b""  # tells apart the black boxes of one requirement whose queries are the same
    # From one input and a weight for each output, to the slopes of that sum; None where they are not known.
    gradient: Callable[[Floats, Floats], Floats | None] | None = None


def opaque_kind(models: Sequence["Model"]) -> str:
    """What to call these models, if they are of a usual kind."""
    operators = {name for model in models for name in model.operators}
    return next(
        (kind for kind, marks in OPAQUE.items() if any(mark in name for mark in marks for name in operators)), ""
    )


def is_random(model: "Model") -> bool:
    return any(name.startswith(RANDOM) for name in model.operators)


def why_opaque(refusal: UnsupportedModel, models: Sequence["Model"]) -> str:
    """The reason why these models can only be falsified. A random one is refused, as no run of it can be repeated."""
    if any(map(is_random, models)):
        raise refusal
    about = f" about {kind}" if (kind := opaque_kind(models)) and not isinstance(refusal, RuntimeDiffers) else ""
    return f"nothing can be proved{about} ({': '.join(filter(None, (refusal.place, refusal.cause)))})"
