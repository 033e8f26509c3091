"""The expected calibration error alone, for loops where speed matters."""

import numpy as np
from numpy.typing import ArrayLike

from analyses.evaluation.calibration import BINS, expected_error
from analyses.evaluation.scores import as_probabilities
from specs.errors import InputError
from specs.tables.cells import CellError


def calibration_error(probabilities: ArrayLike, labels: ArrayLike, *, bins: int = BINS) -> float:
    """Top-label ECE over equal-width bins. `evaluate` gives it with its interval and noise floor.

    `probabilities` is [rows, classes], or [rows] for class 1 of two. `labels` count the classes from 0.
    """
    scores, truth = np.asarray(probabilities), np.asarray(labels)
    if scores.ndim not in (1, 2) or truth.shape != scores.shape[:1] or not scores.size:
        raise InputError(f"expected some rows with one label each, but the shapes are {scores.shape} and {truth.shape}")
    if bins < 1 or not {scores.dtype.kind, truth.dtype.kind} <= set("biuf"):
        raise InputError("expected numbers as probabilities and labels, and at least one bin")
    scores = scores.astype(np.promote_types(scores.dtype, np.float32), copy=False).reshape(len(truth), -1)
    classes = max(2, scores.shape[1])
    if not (truth.min() >= 0 and truth.max() < classes) or (truth.dtype.kind == "f" and (truth % 1).any()):
        row = int(np.argmin(np.isin(truth, np.arange(classes))))
        raise InputError(f"unknown label {truth[row]}; the classes are 0 to {classes - 1}", "labels", f"row {row + 1}")
    try:
        return expected_error(as_probabilities(scores, logits=False), truth, bins)
    except CellError as error:
        raise InputError(error.cause, "probabilities", f"row {error.row + 1}") from None
