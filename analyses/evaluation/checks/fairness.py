"""The `fairness` check: whether a model treats the groups of a protected attribute alike."""

import math
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import permutations
from typing import Annotated

import numpy as np
from pydantic import Field

from analyses import intervals
from analyses.context import Context
from analyses.evaluation.classification import share
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Estimate, Figures, estimates, figures_named, limits_on
from analyses.evaluation.predictions import Classified, Predictions, among
from analyses.evaluation.sample import LabelledSample
from analyses.evaluation.settings import PredictionSettings
from analyses.evaluation.slices import Slices, crossed, divide, two_readings
from analyses.evidence import Cell, Plot, Series, Table
from analyses.judging.finding import Finding
from analyses.judging.statistic import NOT_NEGATIVE, SHARE
from analyses.kinds import Kind

MOST_GROUPS = 50
GAPS = {
    "selection_rate": "demographic_parity_difference",
    "true_positive_rate": "equal_opportunity_difference",
    "precision": "predictive_parity_difference",
}
RATES_WITHOUT_TRUTH = ("selection_rate", "mean_prediction")
FIGURES_WITHOUT_TRUTH = {
    "demographic_parity_difference",
    "disparate_impact_ratio",
    "mean_prediction_difference",
    "n",
    "groups",
}
Rate = Callable[[float], Estimate]  # of one group, at a confidence


class Settings(PredictionSettings):
    """The largest differences between groups in how often they are selected and in how often the model errs."""

    protected: str | Annotated[list[str], Field(min_length=1)]
    """The column that divides the rows, or several, whose combinations do. A quantity is divided into quarters."""
    favourable: str | None = None
    """The class that counts as being selected. By default the positive class of two."""


def assess(settings: Settings, context: Context) -> Finding:
    with context.at("require"):
        needs_truth = not FIGURES_WITHOUT_TRUTH.issuperset(figures_named(settings.require))
    protected = [settings.protected] if isinstance(settings.protected, str) else settings.protected
    sample = LabelledSample(settings, context, protected, apart=protected, needs_truth=needs_truth)
    data = sample.predictions()
    divisions = {name: divide(sample, [name], "protected") for name in map(sample.table.column, protected)}
    by_column = {name: division.slices for name, division in divisions.items()}
    parts = reduce(crossed, by_column.values())
    if not 2 <= len(parts) <= MOST_GROUPS:
        raise context.error(f"this gives {len(parts)} groups, but from 2 to {MOST_GROUPS} are compared", "protected")
    favourable = _favourable(data, settings, context)

    def measured(groups: Slices) -> Figures:
        figures = sample.figures(len(data), data.groups)
        by_group = {title: _rates(data.take(rows), favourable) for title, rows in groups.items()}
        if not sample.truth.known:
            by_group = {
                title: {name: rate for name, rate in rates.items() if name in RATES_WITHOUT_TRUTH}
                for title, rates in by_group.items()
            }
        _add_gaps(figures, list(by_group.values()), independent=data.groups is None)
        _show(figures, by_group, [len(rows) for rows in groups.values()], limits_on(settings.require))
        return figures

    headline = ["demographic_parity_difference", "equalized_odds_difference", "mae_difference"]
    headline += [] if sample.truth.known else ["mean_prediction_difference"]
    finding = conclude(measured(parts), settings, context, "7.4", "group fairness", headline)
    for column, codes in (entry for division in divisions.values() for entry in division.as_codes.items()):
        values = reduce(crossed, (by_column | {column: codes}).values())
        if settings.require and len(values) > 1 and finding.grounds[0].verdict().outcome == "holds":
            verdict = measured(values).statistic(settings.require).verdict()
            if verdict.outcome == "violated":
                raise two_readings(column, verdict.reason)
    return finding


def _add_gaps(figures: Figures, groups: list[dict[str, Rate]], independent: bool) -> None:
    classified = "selection_rate" in groups[0]
    for name in groups[0]:
        rates = [group[name] for group in groups]
        largest = _largest_gap(rates, figures.confidence, independent)
        figures.add(GAPS.get(name, f"{name}_difference"), *largest, SHARE if classified else NOT_NEGATIVE)
        if name == "selection_rate":
            gap, (low, high) = _largest_gap([partial(_logarithm, rate) for rate in rates], figures.confidence, False)
            figures.add_share("disparate_impact_ratio", math.exp(-gap), (math.exp(-high), math.exp(-low)))
    if "true_positive_rate" in groups[0]:
        both = [figures.row(name) for name in ("equal_opportunity_difference", "false_positive_rate_difference")]
        value, low, high = np.array(both).max(axis=0)
        figures.add_share("equalized_odds_difference", value, (low, high))


def _favourable(data: Predictions, settings: Settings, context: Context) -> int | None:
    if not isinstance(data, Classified):
        if len(data.outputs) > 1:
            raise context.error("fairness is measured on one output at a time")
        return None
    if settings.favourable in data.classes:
        return data.classes.index(settings.favourable)
    if settings.favourable is None and data.positive is not None:
        return data.positive
    raise context.error(f"name one of the classes as `favourable`: {', '.join(data.classes[:12])}", "favourable")


def _rates(data: Predictions, favourable: int | None) -> dict[str, Rate]:
    if not isinstance(data, Classified):
        errors = (data.predicted - data.truth)[:, 0]
        values = {"mae": np.abs(errors), "bias": errors, "mean_prediction": data.predicted[:, 0]}
        return {name: partial(_mean, column, data) for name, column in values.items()}
    selected, deserving, everyone = data.predicted == favourable, data.truth == favourable, np.ones(len(data), bool)
    shares = {
        "selection_rate": (selected, everyone),
        "true_positive_rate": (selected, deserving),
        "false_positive_rate": (selected, ~deserving),
        "precision": (deserving, selected),
        "accuracy": (data.hits, everyone),
    }
    return {name: partial(share, hits[rows], among(data.groups, rows)) for name, (hits, rows) in shares.items()}


def _mean(values: np.ndarray, data: Predictions, confidence: float) -> Estimate:
    return float(values.mean()), intervals.skewed_mean(values, data.groups, confidence)


def _logarithm(rate: Rate, confidence: float) -> Estimate:
    value, ends = rate(confidence)
    value, low, high = (math.log(number) if number > 0 else -math.inf for number in (value, *ends))
    return value, (low, high)


def _largest_gap(rates: list[Rate], confidence: float, independent: bool) -> Estimate:
    """The highest rate less the lowest. For independent groups the margins add as squares (Newcombe)."""

    def ends(level: float) -> np.ndarray:
        found = [rate(level if independent else intervals.jointly(2, level)) for rate in rates]
        return np.array([_difference(one, other, independent) for one, other in permutations(found, 2)])

    values = [rate(confidence)[0] for rate in rates]
    pairs = math.comb(len(rates), 2)
    low, high = ends(intervals.jointly(pairs, confidence))[:, 0].max(), ends(confidence)[:, 1].max()
    return (math.nan if np.isnan(values).any() else max(values) - min(values)), (max(0.0, low), high)


def _difference(one: Estimate, other: Estimate, independent: bool) -> intervals.Interval:
    (first, (first_low, first_high)), (second, (second_low, second_high)) = one, other
    if not independent or math.isnan(gap := first - second):
        return first_low - second_high, first_high - second_low
    return gap - math.hypot(first - first_low, second_high - second), gap + math.hypot(
        first_high - first, second - second_low
    )


def _show(
    figures: Figures, by_group: dict[str, dict[str, Rate]], sizes: list[int], limits: dict[str, list[float]]
) -> None:
    found = {
        title: {name: rate(figures.confidence) for name, rate in rates.items()} for title, rates in by_group.items()
    }
    names = list(next(iter(found.values())))
    rows: list[list[Cell]] = [
        [title, size, *(value for value, _ in rates.values())]
        for size, (title, rates) in zip(sizes, found.items(), strict=True)
    ]
    figures.tables.append(Table("Groups", ["group", "n", *(name.replace("_", " ") for name in names)], rows))
    for name in names:
        points = estimates("", {title: (rates[name][0], *rates[name][1]) for title, rates in found.items()})
        lines, words = _limit_lines(name, [rates[name][0] for rates in found.values()], limits), name.replace("_", " ")
        figures.plots.append(Plot(f"{words.capitalize()} by group", [points, *lines], "", words))


def _limit_lines(rate: str, values: list[float], limits: dict[str, list[float]]) -> Iterator[Series]:
    """A limit on a gap or a ratio, as the two levels between which all groups would lie."""
    if np.isnan(values).any():
        return
    gaps = [GAPS.get(rate, f"{rate}_difference"), *["equalized_odds_difference"] * rate.endswith("positive_rate")]
    lowest, highest = min(values), max(values)
    for limit in sorted({limit for gap in gaps for limit in limits.get(gap, ()) if limit >= 0}):
        yield Series("hline", f"limit: a gap of {limit:g}", y=[lowest, lowest + limit], tone="reference")
    for limit in limits.get("disparate_impact_ratio", ()) if rate == "selection_rate" else ():
        yield Series("hline", f"limit: a ratio of {limit:g}", y=[highest * limit, highest], tone="unknown")


KIND = Kind(Settings, assess)
