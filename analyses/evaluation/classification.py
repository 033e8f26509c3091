"""How often a classifier is right: overall, against chance, and class by class.

Each figure is computed from per-row terms, because its interval needs them.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyses import intervals
from analyses.binding.labels import Codes
from analyses.evaluation.figures import Estimate, Figures
from analyses.evaluation.predictions import Classified, among, partition
from analyses.evidence import Cell, Plot, Series, Table
from specs.errors import InputError

LARGEST_MATRIX = 30
CONFUSIONS_LISTED = 40


def share(hits: NDArray[Any], groups: Codes | None, confidence: float) -> Estimate:
    return float(hits.mean()) if len(hits) else math.nan, intervals.proportion(hits, groups, confidence)


def add_classification(figures: Figures, data: Classified, within: Iterable[int] = ()) -> None:
    figures.add_share("accuracy", *share(data.hits, data.groups, figures.confidence))
    by_truth = partition(data.truth, len(data.classes))
    _add_averages(figures, data, by_truth)
    _add_baselines(figures, data)
    for distance in within:
        ranks = _ranks(data)
        near = np.abs(ranks[data.truth] - ranks[data.predicted]) <= distance
        least = float(distance >= np.ptp(ranks) > 0)  # no answer can be further off than the last class from the first
        figures.add(f"accuracy_within_{distance}", *share(near, data.groups, figures.confidence), (least, 1))
    _add_classes(figures, data, by_truth)
    _add_confusion(figures, data)


def class_step(data: Classified, classes: Iterable[NDArray[np.intp]]) -> float:
    """The most weight that one row or group has in a mean over these classes' rows, which may share a few groups."""
    units, weights = [], np.zeros(len(data))
    for rows in filter(len, classes):
        units.append(intervals.independent_units(len(rows), among(data.groups, rows)))
        weights[rows] += 1 / len(rows)
    shared = 0 if data.groups is None else intervals.typical_weight(weights, data.groups)
    return max(1 / (len(units) * min(units)), 1 / intervals.independent_units(len(data), data.groups), shared)


def add_score(
    figures: Figures, name: str, value: float, influence: NDArray[Any], data: Classified, step: float
) -> None:
    """A figure between 0 and 1, from each row's first-order effect on it."""
    steps = value * step, (1 - value) * step
    figures.add_share(
        name, value, intervals.clipped(intervals.around(value, influence, data.groups, steps, figures.confidence))
    )


def allow_for_unseen(figures: Figures, name: str, seen: float) -> None:
    """Widen a mean over this share of the classes, since the others could have any score."""
    if seen < 1:
        low, high = figures.intervals[name]
        figures.intervals[name] = low * seen, 1 - (1 - high) * seen


def _add_averages(figures: Figures, data: Classified, by_truth: list[NDArray[np.intp]]) -> None:
    # Data with one class has missed at least one other.
    count, hits, step = max(2, len(data.classes)), data.hits, class_step(data, by_truth)
    true, said = np.bincount(data.truth, minlength=count), np.bincount(data.predicted, minlength=count)
    right, present = np.bincount(data.truth, hits, count), np.count_nonzero(true)
    recalls = right / np.maximum(true, 1)
    influence = (hits - recalls[data.truth]) * len(data) / (true[data.truth] * present)
    add_score(figures, "balanced_accuracy", recalls.sum() / present, influence, data, step)
    if present < count:
        allow_for_unseen(figures, "balanced_accuracy", present / count)
        figures.assumptions.append(f"{count - present} of the {count} classes never occur as the true label.")

    totals, used = np.maximum(true + said, 1), np.count_nonzero(true + said)
    scores = 2 * right / totals
    influence = (2 * hits - scores[data.truth]) / totals[data.truth] - (scores / totals)[data.predicted]
    add_score(figures, "macro_f1", scores.sum() / used, influence * len(data) / used, data, step)
    allow_for_unseen(figures, "macro_f1", used / count)


def _add_baselines(figures: Figures, data: Classified) -> None:
    """Morrison's proportional chance criterion, with a one-sided binomial test of the accuracy against it."""
    from scipy.special import betainc

    priors = np.bincount(data.truth) / len(data)
    chance = float(priors @ priors)
    step = 2 / intervals.independent_units(len(data), data.groups)
    add_score(figures, "pcc", chance, 2 * priors[data.truth], data, step)
    trials = intervals.effective_trials(data.hits, data.groups, figures.confidence)
    right = figures.values["accuracy"] * trials
    figures.add_share("pcc_p_value", betainc(right, trials - right + 1, chance) if right else 1.0, "exact")
    commonest = data.truth == priors.argmax()
    value, (_, high) = share(commonest, data.groups, figures.confidence)
    low, _ = intervals.proportion(commonest, data.groups, intervals.jointly(len(priors), figures.confidence))
    figures.add_share("majority_baseline", value, (low, high))


def _ranks(data: Classified) -> NDArray[Any]:
    if data.ordered:
        return np.arange(len(data.classes))
    try:
        return np.array([int(name) for name in data.classes])
    except ValueError:
        raise InputError("accuracy within k classes needs their order: list them under `classes`") from None


def _add_classes(figures: Figures, data: Classified, by_truth: list[NDArray[np.intp]]) -> None:
    hits, level, table = data.hits, figures.confidence, []
    by_prediction = partition(data.predicted, len(data.classes))
    for name, true, said in zip(data.classes, by_truth, by_prediction, strict=True):
        either = np.concatenate([true, said[~hits[said]]])
        for measure, rows in (("recall", true), ("precision", said)):
            figures.add_share(f"{measure}.{name}", *share(hits[rows], among(data.groups, rows), level), on_request=True)
        # F1 rises with the share of hits among the rows that are, or are said to be, of the class.
        overlap, (low, high) = share(hits[either], among(data.groups, either), level)
        value, low, high = (2 * end / (1 + end) for end in (overlap, low, high))
        figures.add_share(f"f1.{name}", value, (low, high), on_request=True)
        cells = [cell for measure in ("recall", "precision") for cell in figures.row(f"{measure}.{name}")]
        table.append([name, len(true), *cells, value])
    columns = ["class", "n", "recall", "low", "high", "precision", "low", "high", "F1"]
    figures.tables.append(Table("Classes", columns, table))

    recalls = np.array([row[2:5] for row in table], dtype=np.float64)
    weakest = by_truth[int(np.nanargmin(recalls[:, 0]))]
    _, high = intervals.proportion(hits[weakest], among(data.groups, weakest), intervals.jointly(len(table), level))
    figures.add_share("worst_recall", np.nanmin(recalls[:, 0]), (recalls[:, 1].min() if len(table) > 1 else 0, high))
    if data.positive is not None:
        event, other = data.classes[data.positive], data.classes[1 - data.positive]
        sources = {measure: f"{measure}.{event}" for measure in ("precision", "recall", "f1")}
        for name, source in (sources | {"specificity": f"recall.{other}"}).items():
            figures.add_share(name, figures.values[source], figures.intervals[source])
        figures.details["positive_class"] = event


def _add_confusion(figures: Figures, data: Classified) -> None:
    names: list[Cell] = list(data.classes)
    pairs, counts = np.unique(data.truth.astype(np.int64) * len(names) + data.predicted, return_counts=True)
    true, said = np.divmod(pairs, len(names))
    if len(names) <= LARGEST_MATRIX:
        matrix = np.zeros((len(names), len(names)), dtype=np.int64)
        matrix[true, said] = counts
        figures.details["confusion_matrix"] = {"classes": names, "rows_are": "true", "counts": matrix.tolist()}
        heatmap = Series("heatmap", "rows", names, names, cells=[list(row) for row in matrix.tolist()])
        figures.plots.append(Plot("Confusion matrix", [heatmap], "predicted class", "true class"))
        return
    commonest = [at for at in np.argsort(-counts, kind="stable") if true[at] != said[at]][:CONFUSIONS_LISTED]
    rows = [[names[true[at]], names[said[at]], int(counts[at])] for at in commonest]
    figures.tables.append(Table("Commonest confusions", ["true class", "predicted class", "rows"], rows))
