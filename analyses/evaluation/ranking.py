"""How well scores rank: ROC and precision-recall curves, and the areas under them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from analyses.evaluation.classification import add_score, allow_for_unseen, class_step
from analyses.evaluation.figures import Figures
from analyses.evaluation.predictions import Classified
from analyses.evidence import Plot, Series
from analyses.intervals import dot
from analyses.judging.statistic import SHARE
from encoders.network import Floats

CURVES_DRAWN = 10
CURVE_POINTS = 200


@dataclass(frozen=True)
class Ranking:
    """One class against the rest. An influence is each row's first-order effect (for the AUC, DeLong's)."""

    auc: float
    auc_influence: Floats
    average_precision: float
    precision_influence: Floats
    curve: Floats  # [3, points]: false positive rate, recall, precision


def rank(scores: Floats, events: NDArray[np.bool_]) -> Ranking:
    """Both kinds of row must occur. Arrays inside run over the distinct scores, from the highest down."""
    _, level, sizes = np.unique(-scores, return_inverse=True, return_counts=True)
    hits = np.bincount(level, events)
    misses = sizes - hits
    true, false = hits.cumsum(), misses.cumsum()
    positives, negatives, called = true[-1], false[-1], true + false
    beats, beaten_by = 1 - (false - misses / 2) / negatives, (true - hits / 2) / positives
    auc, precision = dot(hits, beats) / positives, true / called
    average = dot(hits, precision) / positives

    place = level + len(hits) * events

    def by_row(negative: Floats, positive: Floats) -> Floats:
        return np.concatenate([negative, positive])[place] * len(events)

    gain, loss = (np.cumsum((hits * other / called**2)[::-1])[::-1] for other in (false, true))
    progress = false / negatives + true / positives
    drawn = np.unique(np.searchsorted(progress, np.linspace(0, progress[-1], CURVE_POINTS)))
    return Ranking(
        float(auc),
        by_row((beaten_by - auc) / negatives, (beats - auc) / positives),
        float(average),
        by_row(-loss / positives, (precision - average + gain) / positives),
        np.stack([false[drawn] / negatives, true[drawn] / positives, precision[drawn]]),
    )


def add_ranking(figures: Figures, data: Classified) -> None:
    """With one confidence a row, the curves show how well it tells right answers from wrong ones."""
    if data.probabilities is not None:
        chosen = range(len(data.classes)) if data.positive is None else [data.positive]
        cases = ((data.classes[at], data.probabilities[:, at], data.truth == at) for at in chosen)
        prefix, variant = "", "mean over classes, each against the rest" if len(chosen) > 1 else "positive class"
        count = len(chosen)
    elif data.confidence is not None:
        cases = (case for case in [("right answers", data.confidence, data.hits)])
        prefix, variant, count = "confidence_", "right answers against wrong ones, by confidence", 1
    else:
        return
    areas, influences, curves, rarer = np.zeros(2), np.zeros((2, len(data))), {}, []
    for name, scores, events in cases:
        if 0 < events.sum() < len(events):
            ranking = rank(scores, events)
            areas += ranking.auc, ranking.average_precision
            influences[0] += ranking.auc_influence
            influences[1] += ranking.precision_influence
            curves[name] = ranking.auc, ranking.curve
            rarer.append(np.flatnonzero(events if events.mean() < 0.5 else ~events))
    for name, area, influence in zip(("roc_auc", "average_precision"), areas, influences, strict=True):
        if curves:
            add_score(
                figures, prefix + name, area / len(curves), influence / len(curves), data, class_step(data, rarer)
            )
            allow_for_unseen(figures, prefix + name, len(curves) / count)
        else:
            figures.add(prefix + name, np.nan, None, SHARE)
    if curves:
        figures.details[prefix + "roc_auc_variant"] = variant
        _draw(figures, {name: curves[name][1] for name in sorted(curves, key=lambda name: curves[name][0])}, variant)


def _draw(figures: Figures, curves: dict[str, Floats], variant: str) -> None:
    drawn = {name: curve.tolist() for name, curve in list(curves.items())[:CURVES_DRAWN]}
    note = f"{variant.capitalize()}." + (
        f" The {len(drawn)} weakest classes are drawn." if len(drawn) < len(curves) else ""
    )
    roc = [Series("line", name, [0, *false], [0, *recall]) for name, (false, recall, _) in drawn.items()]
    roc.append(Series("line", "chance", [0, 1], [0, 1], tone="reference"))
    figures.plots.append(Plot("ROC", roc, "false positive rate", "true positive rate", note))
    lines = [Series("line", name, recall, precision) for name, (_, recall, precision) in drawn.items()]
    figures.plots.append(Plot("Precision and recall", lines, "recall", "precision", note))
