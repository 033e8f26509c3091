"""How well stated probabilities match how often things happen."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyses import intervals
from analyses.binding.labels import Codes
from analyses.evaluation.figures import Estimate, Figures
from analyses.evaluation.predictions import Classified, among, partition
from analyses.evaluation.scores import top_label
from analyses.evidence import Plot, Series, Table
from analyses.intervals import Interval
from analyses.judging.statistic import NOT_NEGATIVE
from analyses.parallel import core_count
from encoders.network import Floats

BINS = 15
FEW_BINS = 64  # up to here, comparing with each edge is faster than bisecting
BLOCK_ROWS = 1 << 15
MOST_THREADS = 4  # more would wait on memory and on the interpreter's lock
MEASURES = ("ece", "mce", "sce", "ace", "brier", "log_loss")
LOG_LOSS_RANGE = (0.0, -math.log(np.finfo(np.float64).eps))  # see `log_losses`
Events = NDArray[np.bool_]


def equal_width(probabilities: Floats, bins: int) -> Codes:
    """The bin `(low, high]` of each probability, with 0 in the first."""
    index = (probabilities * bins).astype(np.intp)
    index -= probabilities <= (np.arange(bins + 1) / bins)[index]
    return np.clip(index, 0, bins - 1, out=index)


def equal_count(probabilities: Floats, bins: int) -> Codes:
    """Ranges with equally many rows. Ties stay in one range, so that the order of the rows cannot matter."""
    ends = [part[-1] for part in np.array_split(np.sort(probabilities), bins) if len(part)]
    if bins > FEW_BINS:
        return np.searchsorted(np.unique(ends), probabilities)
    passed = np.zeros(len(probabilities), np.uint8)
    for end in np.unique(ends):
        passed += probabilities > end
    return passed.astype(np.intp)


def expected_error(probabilities: NDArray[Any], labels: NDArray[Any], bins: int = BINS) -> float:
    """Top-label ECE alone, with the probabilities checked, in blocks that the cores share."""

    def gaps(start: int) -> NDArray[Any]:
        confidence, predicted = top_label(probabilities[start : start + BLOCK_ROWS], start)
        stated = confidence.astype(np.float64)
        return np.bincount(equal_width(stated, bins), (predicted == labels[start : start + BLOCK_ROWS]) - stated, bins)

    starts = range(0, len(labels), BLOCK_ROWS)
    with ThreadPoolExecutor(min(MOST_THREADS, core_count())) as pool:
        return float(np.abs(sum((pool.map if len(starts) > 1 else map)(gaps, starts))).sum() / len(labels))


@dataclass(frozen=True)
class BinnedError:
    value: float
    interval: Interval
    noise_floor: float  # what a perfectly calibrated model would show on as many independent rows


def binned_error(
    columns: Iterable[tuple[Floats, Events]], groups: Codes | None, bins: int, adaptive: bool, confidence: float
) -> BinnedError:
    """The mean over `columns` of a weighted sum of |events - probabilities| over bins: ECE, SCE or ACE.

    Noise can only raise such a sum on average. So the upper end adds a sampling margin to the value, and the lower
    end also takes off the most that noise is expected to add.
    """
    value = bias = floor = step = 0.0
    # Two bounds on the sum's spread, whatever the signs of the bins: unit by unit, and column by column.
    reach: Any = 0.0
    spread = 0.0
    count = 0
    for probabilities, events in columns:
        index = equal_count(probabilities, bins) if adaptive else equal_width(probabilities, bins)
        sizes, residuals = np.bincount(index, minlength=bins), events - probabilities
        weights = 1 / (np.maximum(sizes, 1) * np.count_nonzero(sizes) if adaptive else np.full(bins, len(index)))
        weights[sizes == 0] = 0
        expected = np.maximum(np.bincount(index, probabilities * (1 - probabilities), bins), 0)
        if groups is None:
            squares, reach = np.bincount(index, residuals**2, bins), reach + np.abs(residuals) * weights[index]
            spread += math.sqrt(weights**2 @ squares)
        else:
            sums = np.bincount(groups * bins + index, residuals, (groups.max() + 1) * bins).reshape(-1, bins)
            squares, reach = (sums**2).sum(axis=0), reach + np.einsum("gb,b->g", np.abs(sums), weights)
            spread += math.sqrt(weights @ np.abs(sums.T @ sums) @ weights)
        value += float(weights @ np.abs(np.bincount(index, residuals, bins)))
        bias += float(weights @ _mean_deviation(np.maximum(squares, expected)))
        floor += float(weights @ _mean_deviation(expected))
        step, count = max(step, weights.max() * len(index)), count + 1
    units = intervals.independent_units(len(index), groups)
    variance = min(intervals.dot(reach, reach), spread**2) / count**2
    # A changed label moves the sums of two classes at most.
    margin = intervals.margin(variance, step * min(count, 2) / count / units, units, confidence)
    ends = (value - bias) / count - margin, value / count + margin
    return BinnedError(value / count, intervals.clipped(ends), floor / count)


def _mean_deviation(variance: Floats) -> Floats:
    """Of a sum of centred events: the normal value, or the Poisson one where events are rare."""
    return np.minimum(np.sqrt(2 / math.pi * variance), 2 * variance)


def add_reliability(
    figures: Figures, probabilities: Floats, events: Events, groups: Codes | None, bins: int, variant: str = "top label"
) -> None:
    """ECE and MCE with their diagram. Those of the positive class are named `ece_positive` and `mce_positive`."""
    suffix = "" if variant == "top label" else "_positive"
    error = binned_error([(probabilities, events)], groups, bins, False, figures.confidence)
    filled = {at: rows for at, rows in enumerate(partition(equal_width(probabilities, bins), bins)) if len(rows)}
    stated = np.array([probabilities[rows].mean() for rows in filled.values()])
    seen = np.array([events[rows].mean() for rows in filled.values()])

    def ends(confidence: float) -> Floats:
        within = [(events[rows], among(groups, rows)) for rows in filled.values()]
        return np.array([intervals.proportion(*rows, confidence) for rows in within]).T

    (low, high), (joint_low, joint_high) = (
        ends(figures.confidence),
        ends(intervals.jointly(len(filled), figures.confidence)),
    )
    least, most = np.maximum(joint_low - stated, stated - joint_high), np.maximum(high - stated, stated - low)
    figures.add_share("ece" + suffix, error.value, error.interval)
    figures.add_share(f"ece{suffix}_noise_floor", error.noise_floor, "exact")
    figures.add_share("mce" + suffix, np.abs(seen - stated).max(), (max(0.0, least.max()), most.max()))
    figures.details[f"ece{suffix}_variant"] = f"{variant}, {bins} equal-width bins (low, high]"

    counts = [len(rows) for rows in filled.values()]
    spans = [f"{at / bins:.3g}–{(at + 1) / bins:.3g}" for at in filled]
    note = f"ECE {error.value:.4f}; a perfectly calibrated model would show about {error.noise_floor:.4f} here."
    diagonal = Series("line", "perfect calibration", [0, 1], [0, 1], tone="reference")
    points = Series("scatter", "observed", stated.tolist(), seen.tolist(), low.tolist(), high.tolist())
    figures.plots.append(
        Plot(f"Reliability ({variant})", [diagonal, points], "stated probability", "observed share", note)
    )
    bars = Series("bar", "", list(spans), list(counts))
    figures.plots.append(Plot(f"Rows in each bin ({variant})", [bars], "stated probability", "rows"))
    columns = ["bin", "n", "mean probability", "observed share", "low", "high"]
    rows = zip(spans, counts, stated.tolist(), seen.tolist(), low.tolist(), high.tolist(), strict=True)
    figures.tables.append(Table(f"Reliability ({variant})", columns, list(map(list, rows)), note))


def add_calibration(figures: Figures, data: Classified, bins: int = BINS) -> None:
    """All the measures that the given scores allow."""
    if data.confidence is None:
        return
    add_reliability(figures, data.confidence, data.hits, data.groups, bins)
    if data.probabilities is None:
        _add_mean(figures, "brier_top_label", (data.hits - data.confidence) ** 2, data, 1)
        return
    scores, classes = data.probabilities, range(len(data.classes))
    if data.positive is not None:
        add_reliability(
            figures, scores[:, data.positive], data.truth == data.positive, data.groups, bins, "positive class"
        )
    for name, adaptive, kind in (("sce", False, "equal-width bins"), ("ace", True, "equal-count ranges")):
        columns = ((np.ascontiguousarray(scores[:, at], np.float64), data.truth == at) for at in classes)
        error = binned_error(columns, data.groups, bins, adaptive, figures.confidence)
        # A row's probabilities and its event each sum to 1, so over all classes they differ by at most 2.
        figures.add(name, error.value, error.interval, (0, 1 if adaptive else min(1, 2 / len(classes))))
        figures.add_share(f"{name}_noise_floor", error.noise_floor, "exact")
        figures.details[f"{name}_variant"] = f"mean over classes, {bins} {kind}"
    _add_mean(figures, "brier", brier_losses(data), data, 1 if len(classes) == 2 else 2)
    figures.details["brier_variant"] = "one class of two, 0 to 1" if len(classes) == 2 else "sum over classes, 0 to 2"
    figures.add(
        "log_loss", *mean_log_loss(data.given, scores.min(axis=1), data.groups, figures.confidence), LOG_LOSS_RANGE
    )


def brier_losses(data: Classified) -> Floats:
    """Summed over the classes, and halved where there are two, as in scikit-learn."""
    assert data.probabilities is not None
    squares = np.einsum("rc,rc->r", data.probabilities, data.probabilities)
    return (squares - 2 * data.given + 1) * (0.5 if len(data.classes) == 2 else 1.0)


def log_losses(given: Floats) -> Floats:
    """From the probability given to the true class. Zero counts as float64's epsilon, as in scikit-learn."""
    return -np.log(np.clip(given, np.finfo(np.float64).eps, 1))


def loss_if_wrong(least: Floats) -> float:
    """What a mistake that was not drawn could cost, from the probability of each row's least likely class."""
    return float(log_losses(least).mean())


def mean_log_loss(given: Floats, least: Floats, groups: Codes | None, confidence: float) -> Estimate:
    losses, unseen = log_losses(given), (0.0, loss_if_wrong(least))
    ends = intervals.skewed_mean(losses, groups, confidence, NOT_NEGATIVE, unseen=unseen)
    return float(losses.mean()), ends


def _add_mean(figures: Figures, name: str, losses: Floats, data: Classified, largest: float) -> None:
    limits = 0, largest
    figures.add(name, losses.mean(), intervals.skewed_mean(losses, data.groups, figures.confidence, limits), limits)
