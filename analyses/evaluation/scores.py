"""Checks a classifier's probabilities and finds each row's top class."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from specs.tables.cells import CellError

SUM_TOLERANCE = 1e-3
LOOSEST_SUM_TOLERANCE = 0.02
BFLOAT16_SUM_TOLERANCE = 2**-7  # its 8 bits are rounded twice: in the softmax's sum, and in each quotient
BYTE_STEPS = (255, 256)  # from 0 to 1, in a quantised softmax
MOST_ROUNDED_AWAY = 0.25  # in 8 bits, the small shares of many classes all become 0
RANGE_TOLERANCE = 1e-5  # a float32 sum over a forest's trees can leave [0, 1] by this much
BLOCK_VALUES = 1 << 17  # a block and its masks stay in the processor's cache
FEW_CLASSES = 64
TELLING_ROWS = 20  # so many rows of logits do not look like probabilities by chance


def top_label(probabilities: NDArray[Any], first_row: int = 0) -> tuple[NDArray[Any], NDArray[Any]]:
    """Each row's largest probability and its class, the first of a tie. Raises `CellError` for an invalid row."""
    rows, classes = probabilities.shape
    confidence, predicted = np.empty(rows, probabilities.dtype), np.empty(rows, np.int32)
    step = max(1, BLOCK_VALUES // classes)
    for start in range(0, rows, step):
        part = slice(start, start + step)
        block = probabilities[part].T
        if classes <= FEW_CLASSES:
            # NumPy is slow along a short last axis, so the classes become the first.
            block = np.ascontiguousarray(block)
            ranks = np.arange(classes, 0, -1, dtype=np.uint8)[:, None]
            predicted[part] = classes - ((block == block.max(axis=0, out=confidence[part])) * ranks).max(axis=0)
        else:
            predicted[part], confidence[part] = block.argmax(axis=0), block.max(axis=0)
        sums = block.sum(axis=0)
        in_range = block.min() >= 0 and confidence[part].max() <= 1
        if not (in_range and sums.min() >= 1 - SUM_TOLERANCE and sums.max() <= 1 + SUM_TOLERANCE):
            check_range(block.T, first_row + start)
            _check_sums(block.T, first_row + start)
    return confidence, predicted


def check_range(probabilities: NDArray[Any], first_row: int = 0) -> None:
    wrong = ~((probabilities >= -RANGE_TOLERANCE) & (probabilities <= 1 + RANGE_TOLERANCE))
    if wrong.any():
        place = tuple(np.argwhere(wrong)[0])
        value = probabilities[place]
        hint = "; if the scores are logits, declare them as such"
        cause = "a score is NaN" if np.isnan(value) else f"{value:g} is not a probability between 0 and 1{hint}"
        raise CellError(cause, first_row + int(place[0]))


def _check_sums(block: NDArray[Any], first_row: int) -> None:
    """Probabilities with few decimals, in bfloat16 or in 8 bits may miss 1 by what their rounding explains."""
    tolerance = SUM_TOLERANCE
    for decimals in (4, 3, 2):
        if np.allclose(block, block.round(decimals), rtol=0, atol=1e-7):
            tolerance = max(tolerance, min((block.shape[1] - 0.5) / 2 * 10**-decimals, LOOSEST_SUM_TOLERANCE))
    sums = block.sum(axis=1)
    missed, (fractions, exponents) = np.abs(sums - 1), np.frexp(block)
    is_bfloat16 = (np.abs(np.ldexp(np.round(fractions * 256) / 256, exponents) - block) <= 5.1e-5).all(axis=1)
    explained = (missed <= tolerance + 1e-6) | (is_bfloat16 & (missed <= BFLOAT16_SUM_TOLERANCE))
    for steps in BYTE_STEPS:
        is_quantised = (np.abs(np.round(block * steps) / steps - block) <= 1e-6).all(axis=1)
        most = np.minimum(
            (block.shape[1] + 2) / 2 / steps, np.where(sums < 1, MOST_ROUNDED_AWAY, LOOSEST_SUM_TOLERANCE)
        )
        explained |= is_quantised & (missed <= most)
    if (wrong := np.flatnonzero(~explained)).size:
        raise CellError(f"the probabilities sum to {sums[wrong[0]]:.6g}, not to 1", first_row + int(wrong[0]))


def _look_like_probabilities(scores: NDArray[Any]) -> bool:
    """A second sigmoid would put every row in the second class, and a second softmax would flatten the confidence."""
    if len(scores) < TELLING_ROWS or scores.min() < -RANGE_TOLERANCE or scores.max() > 1 + RANGE_TOLERANCE:
        return False
    if scores.shape[1] == 1:
        return bool(np.ptp(scores) > 0)
    return bool(np.abs(scores.sum(axis=1) - 1).max() <= LOOSEST_SUM_TOLERANCE)


def as_probabilities(scores: NDArray[Any], logits: bool) -> NDArray[Any]:
    """[rows, classes]. A single column scores the second of two classes."""
    if logits:
        from scipy.special import expit, softmax

        if _look_like_probabilities(scores):
            cause = "the scores are declared as logits, but on every row they are probabilities already"
            raise CellError(f"{cause}; declare them as `probabilities`")
        scores = expit(scores) if scores.shape[1] == 1 else softmax(scores, axis=1)
    if scores.shape[1] > 1:
        return scores
    check_range(scores)
    positive = scores.astype(np.float64).clip(0, 1)
    return np.hstack([1 - positive, positive])
