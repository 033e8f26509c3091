"""Predictions beside the truth, as the measures take them."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from analyses.binding.labels import Codes, sorted_positions
from analyses.evaluation.scores import top_label
from encoders.network import Floats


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
        if self.groups is not None:  # numbered anew, so that a part's cost does not grow with the whole's groups
            arrays["groups"] = np.unique(arrays["groups"], return_inverse=True)[1]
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
        """A tie goes to the class whose name sorts first, wherever its column is."""
        order = np.array(sorted_positions(rest["classes"]))
        in_order = (np.diff(order) > 0).all()
        confidence, top = top_label(probabilities if in_order else probabilities[:, order])
        if probabilities.min() < 0 or confidence.max() > 1:  # by rounding, or `top_label` would have refused them
            probabilities, confidence = probabilities.clip(0, 1), confidence.clip(0, 1)
        if predicted is None:
            predicted = top if in_order else order[top]
        else:
            confidence = probabilities[np.arange(len(top)), predicted]
        return cls(probabilities=probabilities, confidence=confidence, predicted=predicted, **rest)

    def in_order(self, classes: list[str]) -> "Classified":
        """With the same classes in another order."""
        old = np.array([self.classes.index(name) for name in classes])
        new = np.argsort(old)
        return replace(
            self,
            classes=classes,
            truth=new[self.truth],
            predicted=new[self.predicted],
            probabilities=None if self.probabilities is None else self.probabilities[:, old],
            positive=None if self.positive is None else int(new[self.positive]),
        )

    @property
    def scores_oppose_predictions(self) -> bool:
        """Whether the predicted class scores lower on its own rows than it does on all."""
        assert self.probabilities is not None and self.confidence is not None
        return bool(self.confidence.mean() < self.probabilities.mean(axis=0)[self.predicted].mean() - 1e-6)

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
