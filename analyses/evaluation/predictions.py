"""Predictions beside the truth, as the measures take them."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from analyses.evaluation.scores import top_label
from encoders.network import Floats

Codes = NDArray[np.integer[Any]]


@dataclass(frozen=True, kw_only=True)
class Rows:
    truth: NDArray[Any]
    predicted: NDArray[Any]
    groups: Codes | None = None  # rows with one code may depend on each other

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: NDArray[Any]) -> Self:
        members = {member.name: getattr(self, member.name) for member in fields(self)}
        arrays: dict[str, Any] = {name: value[rows] for name, value in members.items() if isinstance(value, np.ndarray)}
        return replace(self, **arrays)


@dataclass(frozen=True, kw_only=True)
class Classified(Rows):
    """`truth` and `predicted` are positions in `classes`."""

    classes: list[str]
    confidence: Floats | None = None  # the probability given to the predicted class
    probabilities: Floats | None = None  # [rows, classes]
    positive: int | None = None  # where there are two classes and it is known which is the event
    ordered: bool = False  # whether the user gave the order of the classes

    @classmethod
    def of(cls, probabilities: Floats, predicted: Codes | None = None, **rest: Any) -> "Classified":
        confidence, top = top_label(probabilities)
        if predicted is not None:
            confidence, top = probabilities[np.arange(len(top)), predicted], predicted
        return cls(probabilities=probabilities, confidence=confidence, predicted=top, **rest)

    @property
    def hits(self) -> NDArray[np.bool_]:
        return np.asarray(self.truth == self.predicted)

    @property
    def given(self) -> Floats:
        """The probability given to the true class."""
        assert self.probabilities is not None
        return self.probabilities[np.arange(len(self)), self.truth]


@dataclass(frozen=True, kw_only=True)
class Regressed(Rows):
    """`truth` and `predicted` are [rows, outputs]."""

    outputs: list[str]


Predictions = Classified | Regressed


def partition(codes: Codes, count: int) -> list[NDArray[np.intp]]:
    """The rows that have each code."""
    order = np.argsort(codes.astype(np.min_scalar_type(count)), kind="stable")
    return np.split(order, np.cumsum(np.bincount(codes, minlength=count))[:-1])


def among(groups: Codes | None, rows: NDArray[Any]) -> Codes | None:
    return None if groups is None else groups[rows]
