"""The `comparison` check: whether a model beats a baseline on the same rows."""

import math
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import model_validator

from analyses import intervals
from analyses.binding.labels import Codes
from analyses.context import Context
from analyses.evaluation.calibration import brier_losses, log_losses
from analyses.evaluation.classification import share
from analyses.evaluation.figures import estimates
from analyses.evaluation.predictions import Classified, Predictions, Regressed
from analyses.evaluation.sample import LabelledSample
from analyses.evaluation.settings import PredictionSettings
from analyses.evidence import Cell, Plot, Record, Series, Table
from analyses.kinds import Kind
from encoders.network import Floats
from specs.plan.settings import File, OneOrMore

SIGN_FLIPS = 9999
FLIPPED_UP_TO = 200  # groups; with more, their sum is close to normal


class Settings(PredictionSettings):
    """A paired comparison. Each gain is positive where the model is better than the baseline."""

    baseline: str | None = None
    """The model to compare with."""
    baseline_data: File | None = None
    """Or its saved predictions, row for row."""
    baseline_predicted: OneOrMore[str] | None = None
    """Or the column of `data` that has its predictions."""

    @model_validator(mode="after")
    def _one_baseline(self) -> Self:
        if sum(each is not None for each in (self.baseline, self.baseline_data, self.baseline_predicted)) != 1:
            raise ValueError("give one of `baseline`, `baseline_data` and `baseline_predicted`")
        return self


def check(settings: Settings, context: Context) -> Record:
    sample = LabelledSample(settings, context, baseline=settings.baseline_predicted or ())
    if settings.model is None and sample.subject and sample.subject.model.name == settings.baseline:
        raise context.error(f"'{settings.baseline}' would be compared with itself; name the other `model`", "baseline")
    data, baseline = sample.predictions(), _baseline(sample, settings)
    figures = sample.figures(len(data), data.groups)
    ours, theirs, gains = _row_figures(data), _row_figures(baseline), {}
    for name in (name for name in ours if name in theirs):
        limits = (0, 1) if name == "accuracy" else (0, math.inf)
        gains[name] = ours[name] - theirs[name] if name == "accuracy" else theirs[name] - ours[name]
        for key, values in ((name, ours[name]), (f"baseline_{name}", theirs[name])):
            mean = values.mean(), intervals.skewed_mean(values, data.groups, figures.confidence, limits)
            figures.add(key, *(share(values, data.groups, figures.confidence) if name == "accuracy" else mean))
        ends = intervals.skewed_mean(gains[name], data.groups, figures.confidence, (-limits[1], limits[1]))
        figures.add(_gain(name), gains[name].mean(), ends)
    first = next(iter(gains))
    p_value, test = paired_test(gains[first], data.groups, first == "accuracy", context.options.seed)
    figures.add("p_value", p_value)
    figures.details["test"] = f"two-sided {test} on {first}"
    if first == "accuracy":
        figures.add("rows_fixed", (gains[first] > 0).sum())
        figures.add("rows_broken", (gains[first] < 0).sum())

    rows: list[list[Cell]] = [
        [name, figures.values[name], figures.values[f"baseline_{name}"], *figures.row(_gain(name))] for name in gains
    ]
    figures.tables.append(
        Table(
            "Comparison",
            ["figure", "model", "baseline", "gain", "low", "high"],
            rows,
            f"p = {p_value:.3g} by a {figures.details['test']}.",
        )
    )
    points = estimates("", {name: figures.row(_gain(name)) for name in gains})
    figures.plots.append(
        Plot("Gain over the baseline", [points, Series("hline", "no gain", y=[0], tone="reference")], "", "gain")
    )
    with context.at("require"):
        record = figures.record(settings.require, "Annex C", "paired comparison", [_gain(first), "p_value"])
    record.seed = context.options.seed
    return record


def paired_test(gains: Floats, groups: Codes | None, counts: bool, seed: int) -> tuple[float, str]:
    """The p-value of no gain, and the test's name. Few units have their signs flipped at random."""
    from scipy.special import bdtr, ndtr

    if counts and groups is None:
        wins, losses = int((gains > 0).sum()), int((gains < 0).sum())
        return min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5))), "exact McNemar test"
    sums = intervals.group_sums(gains, groups)[1]
    if np.count_nonzero(sums) > FLIPPED_UP_TO:
        return 2 * float(ndtr(-abs(sums.sum()) / math.sqrt(sums @ sums))), "sign-flip test"
    sums = sums[sums != 0]
    flipped = np.random.default_rng(seed).choice([-1.0, 1.0], (SIGN_FLIPS, len(sums))) @ sums
    return (1 + int((np.abs(flipped) >= abs(sums.sum()) * (1 - 1e-9)).sum())) / (1 + SIGN_FLIPS), "sign-flip test"


def _gain(name: str) -> str:
    """`mae_gain`, or `mae_gain.speed` for one of several outputs."""
    measure, dot, output = name.partition(".")
    return f"{measure}_gain{dot}{output}"


def _baseline(sample: LabelledSample, settings: Settings) -> Predictions:
    changes: dict[str, object] = {"model": settings.baseline, "where": None, "group": "none"}
    if settings.baseline_data is None:
        changes |= dict.fromkeys(("probabilities", "logits", "score"))
        changes |= {"data": File(settings.data.name, sample.table), "predicted": settings.baseline_predicted}
    else:
        changes["data"] = settings.baseline_data
    # A baseline's file without predictions must not get those of the plan's model.
    context = sample.context if settings.baseline else replace(sample.context, models={})
    other = LabelledSample(settings.model_copy(update=changes), context, [sample.group] if sample.group else [])
    if len(other.table) != len(sample.table):
        raise other.table.error(f"the baseline has {len(other.table)} rows, but the model has {len(sample.table)}")
    for own, theirs in zip(sample.truth.columns, other.truth.columns, strict=False):
        one, two = sample.truth.table, other.truth.table
        same = (
            one.matrix([own]) == two.matrix([theirs]) if one.is_numeric(own) else one.labels(own) == two.labels(theirs)
        )
        if not same.all():
            raise two.error(
                "the true label differs from the model's data, so the rows are not paired", np.nonzero(~same)[0][0]
            )
    other.kept = sample.kept
    found = other.predictions()
    # The scores beside a column of the baseline's answers are the model's.
    return (
        replace(found, probabilities=None) if settings.baseline_predicted and isinstance(found, Classified) else found
    )


def _row_figures(data: Predictions) -> dict[str, Floats]:
    """What each row adds to the figures that are means."""
    if isinstance(data, Regressed):
        suffixes = [f".{name}" if len(data.outputs) > 1 else "" for name in data.outputs]
        return {
            name + suffix: loss(error)
            for suffix, error in zip(suffixes, (data.predicted - data.truth).T, strict=True)
            for name, loss in (("mae", np.abs), ("mse", np.square))
        }
    figures = {"accuracy": data.hits.astype(np.float64)}
    if data.probabilities is not None:
        figures |= {"brier": brier_losses(data), "log_loss": log_losses(data.given)}
    return figures


KIND = Kind(Settings, check)
