"""How far a regression model's outputs are from the truth."""

import math

import numpy as np

from analyses import intervals
from analyses.binding.labels import Codes
from analyses.evaluation.classification import share
from analyses.evaluation.figures import Figures
from analyses.evaluation.predictions import Regressed
from analyses.evidence import Plot, Series
from analyses.intervals import TAIL_OF_SQUARES
from analyses.judging.statistic import ANY_NUMBER, NOT_NEGATIVE
from encoders.network import Floats

POINTS_DRAWN = 500
OUTPUTS_DRAWN = 4
R2_RANGE = (-math.inf, 1.0)


def add_regression(figures: Figures, data: Regressed, tolerance: float | None = None) -> None:
    """Outputs have units of their own, so with several each has its own figures, such as `mae.speed`."""
    for at, output in enumerate(data.outputs):
        truth, predicted = data.truth[:, at], data.predicted[:, at]
        suffix = f".{output}" if len(data.outputs) > 1 else ""
        _add_errors(figures, suffix, truth, predicted - truth, data.groups)
        if tolerance is not None:
            # Decimals that differ by just the tolerance can be a little further apart as floats.
            near = np.abs(predicted - truth) <= tolerance + 2 * np.spacing(np.abs(truth) + tolerance)
            figures.add_share("within_tolerance" + suffix, *share(near, data.groups, figures.confidence))
        if at < OUTPUTS_DRAWN:
            figures.plots += _plots(output, truth, predicted)
    figures.assumptions.append(
        "The intervals of mean errors extend the tail that was seen, but cannot allow for a rare fault of another kind."
    )


def _add_errors(figures: Figures, suffix: str, truth: Floats, errors: Floats, groups: Codes | None) -> None:
    level, sizes, squares = figures.confidence, np.abs(errors), errors**2
    low, high = intervals.skewed_mean(squares, groups, level, NOT_NEGATIVE, tail=TAIL_OF_SQUARES)
    figures.add("mae" + suffix, sizes.mean(), intervals.skewed_mean(sizes, groups, level, NOT_NEGATIVE), NOT_NEGATIVE)
    figures.add("mse" + suffix, squares.mean(), (low, high), NOT_NEGATIVE)
    figures.add("rmse" + suffix, math.sqrt(squares.mean()), (math.sqrt(low), math.sqrt(high)), NOT_NEGATIVE)
    figures.add("bias" + suffix, errors.mean(), intervals.skewed_mean(errors, groups, level), ANY_NUMBER)
    for percent in (95, 99):
        ends = intervals.clipped(intervals.quantile(sizes, percent / 100, groups, level), *NOT_NEGATIVE)
        figures.add(f"error_p{percent}{suffix}", np.percentile(sizes, percent), ends, NOT_NEGATIVE)
    # No sample bounds the largest error from above: that takes a proof.
    figures.add("max_error" + suffix, sizes.max(), (sizes.max(), math.inf), NOT_NEGATIVE)
    spread = (truth - truth.mean()) ** 2
    if spread.any():
        unexplained = squares.sum() / spread.sum()
        influence = (unexplained * spread - squares) / spread.mean()
        low, high = intervals.skewed_mean(influence, groups, level, tail=TAIL_OF_SQUARES)
        figures.add("r2" + suffix, 1 - unexplained, (1 - unexplained + low, min(1.0, 1 - unexplained + high)), R2_RANGE)
    else:
        figures.add("r2" + suffix, math.nan, None, R2_RANGE)


def _plots(output: str, truth: Floats, predicted: Floats) -> list[Plot]:
    errors = predicted - truth
    drawn = np.append(np.arange(0, len(truth), -(-len(truth) // POINTS_DRAWN)), np.abs(errors).argmax())
    span = [float(truth.min()), float(truth.max())]
    exact = Series("line", "no error", list(span), list(span), tone="reference")
    points = Series("scatter", "rows", truth[drawn].tolist(), predicted[drawn].tolist())
    note = "An even sample of the rows, and the one with the largest error." if len(truth) > POINTS_DRAWN else ""
    counts, edges = np.histogram(errors, bins=30 if np.ptp(errors) > 1e-4 * np.abs(errors).max() else 1)
    histogram = Series("step", "", edges.tolist(), [*counts.tolist(), int(counts[-1])])
    return [
        Plot(f"Predicted and true {output}", [points, exact], "true", "predicted", note),
        Plot(f"Errors of {output}", [histogram], "predicted - true", "rows"),
    ]
