"""The `comparison` check: whether a model beats a baseline on the same rows."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import model_validator

from analyses import intervals
from analyses.binding.columns import require_same_order
from analyses.binding.labels import Codes, sorted_positions
from analyses.context import Context
from analyses.evaluation.calibration import brier_losses, log_losses, loss_if_wrong
from analyses.evaluation.classification import share
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Figures, estimates
from analyses.evaluation.overlap import rows_digest
from analyses.evaluation.predictions import Classified, Predictions, Regressed
from analyses.evaluation.sample import LabelledSample
from analyses.evaluation.settings import PredictionSettings
from analyses.evidence import Cell, Plot, Series, Table
from analyses.intervals import TAIL, TAIL_OF_SQUARES
from analyses.judging.finding import Finding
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


@dataclass(frozen=True)
class Terms:
    """What each row adds to a figure that is a mean. The other members are for `skewed_mean`."""

    values: Floats
    largest: float = math.inf
    tail: float = TAIL
    if_wrong: float = 0.0


def assess(settings: Settings, context: Context) -> Finding:
    sample = LabelledSample(settings, context, baseline=settings.baseline_predicted or ())
    other = _baseline(sample, settings)
    data, baseline = sample.predictions(), other.predictions()
    if settings.baseline_predicted and isinstance(baseline, Classified):
        baseline = replace(baseline, probabilities=None)  # the scores beside the baseline's answers are the model's
    figures = sample.figures(len(data), data.groups)
    ours, theirs = _row_figures(data), _row_figures(baseline)
    gains = {name: _add_gain(figures, name, ours[name], theirs[name], data.groups) for name in ours if name in theirs}
    if not gains:
        raise context.error("one of the model and the baseline predicts classes, and the other values; give the `task`")
    first = next(iter(gains))
    p_value, test = paired_test(gains[first], data.groups, first == "accuracy", context.options.seed)
    # So few units cannot give a smaller p-value, however they fall.
    figures.add("p_value", p_value, "exact", (min(1.0, 2.0 ** (1 - figures.units)), 1))
    figures.details["test"] = f"two-sided {test} on {first}"
    if first == "accuracy":
        figures.add_count("rows_fixed", (gains[first] > 0).sum(), len(data))
        figures.add_count("rows_broken", (gains[first] < 0).sum(), len(data))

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
    finding = conclude(figures, settings, context, "Annex C", "paired comparison", [_gain(first), "p_value"])
    finding.seed = context.options.seed
    digests = _digest(data, [ours[name] for name in gains]), _digest(baseline, [theirs[name] for name in gains])
    finding.compared = dict(zip(("The model", "the baseline"), digests, strict=True))
    return finding


def _add_gain(figures: Figures, name: str, ours: Terms, theirs: Terms, groups: Codes | None) -> Floats:
    """Both sides' figure and their difference. Returns each row's gain."""
    level, limits, tail = figures.confidence, (0, ours.largest), ours.tail
    for key, terms in ((name, ours), (f"baseline_{name}", theirs)):
        if name == "accuracy":
            figures.add_share(key, *share(terms.values, groups, level))
        else:
            ends = intervals.skewed_mean(terms.values, groups, level, limits, tail=tail, unseen=(0, terms.if_wrong))
            figures.add(key, terms.values.mean(), ends, limits)
    gains = ours.values - theirs.values if name == "accuracy" else theirs.values - ours.values
    either_way, unseen = (-ours.largest, ours.largest), (-ours.if_wrong, theirs.if_wrong)
    ends = intervals.skewed_mean(gains, groups, level, either_way, tail=tail, unseen=unseen)
    figures.add(_gain(name), gains.mean(), ends, either_way)
    return gains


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


def _baseline(sample: LabelledSample, settings: Settings) -> LabelledSample:
    changes: dict[str, object] = {"model": settings.baseline, "where": None, "group": "none", "types": None}
    if settings.baseline_data is None:
        changes |= dict.fromkeys(("probabilities", "logits", "score"))
        changes |= {"data": File(settings.data.name, sample.table), "predicted": settings.baseline_predicted}
    else:
        changes["data"] = settings.baseline_data
    # A baseline's file without predictions must not get those of the plan's model.
    context = sample.context if settings.baseline else replace(sample.context, models={})
    others = sample.identifiers
    other = LabelledSample(settings.model_copy(update=changes), context, others, role="baseline")
    if len(other.table) != len(sample.table):
        raise other.table.error(f"the baseline has {len(other.table)} rows, but the model has {len(sample.table)}")
    if settings.baseline_data is not None:
        require_same_order(sample.table, other.table)
    for own, theirs in zip(sample.truth.columns, other.truth.columns, strict=False):
        one, two = sample.truth.table, other.truth.table
        same = (
            one.matrix([own]) == two.matrix([theirs]) if one.is_numeric(own) else one.labels(own) == two.labels(theirs)
        )
        if not same.all():
            raise two.error(
                "the true label differs from the model's data, so the rows are not paired", np.nonzero(~same)[0][0]
            )
    other.kept, other.groups = sample.kept, sample.groups
    return other


def _row_figures(data: Predictions) -> dict[str, Terms]:
    if isinstance(data, Regressed):
        suffixes = [f".{name}" if len(data.outputs) > 1 else "" for name in data.outputs]
        return {
            name + suffix: Terms(loss(error), tail=tail)
            for suffix, error in zip(suffixes, (data.predicted - data.truth).T, strict=True)
            for name, loss, tail in (("mae", np.abs, TAIL), ("mse", np.square, TAIL_OF_SQUARES))
        }
    figures = {"accuracy": Terms(data.hits.astype(np.float64), largest=1)}
    if data.probabilities is not None:
        figures["brier"] = Terms(brier_losses(data), largest=1 if len(data.classes) == 2 else 2)
        figures["log_loss"] = Terms(log_losses(data.given), if_wrong=loss_if_wrong(data.probabilities.min(axis=1)))
    return figures


def _digest(data: Predictions, figures: list[Terms]) -> str:
    """Of what is compared, as float32, so that a copy in another format or with its columns reordered is the same."""
    if isinstance(data, Regressed):
        return rows_digest([*data.predicted.T, np.arange(len(data))])
    answers = np.argsort(sorted_positions(data.classes))[data.predicted]
    return rows_digest([answers, np.arange(len(data)), *(terms.values for terms in figures)])


KIND = Kind(Settings, assess)
