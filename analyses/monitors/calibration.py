"""Joins monitors, and sets their alarm thresholds on healthy runs."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from analyses.binding.logs import agreed_units
from analyses.conformal import lower_threshold, scores_needed, upper_threshold
from analyses.evaluation.figures import Figures
from analyses.judging.finding import Finding, Open
from analyses.monitors.manifest import Calibration, Manifest, Span
from analyses.monitors.monitor import Monitor
from analyses.monitors.quality import CLAUSE, add_description, figure_name
from analyses.monitors.runs import Run, whole_spans
from encoders.network import Floats
from specs.errors import InputError
from specs.plan.document import Places, validate
from specs.plan.settings import BaseSettings, Share

DEFAULT_ALPHA = 0.05
EXCHANGEABLE = "The rate is exact for independent runs; spans of one run depend on each other, so assess it on others."


class Rule(BaseSettings):
    alpha: Annotated[Share, Field(gt=0, lt=1)] | None = None
    """The share of healthy runs or spans that may alarm: 5% by default."""
    span: Span | None = None
    """`run`, the default, or a number of windows."""
    two_sided: bool = False
    """Whether an unusually low score alarms too."""
    percentile: float | None = Field(None, ge=50, le=100)
    """In place of `alpha`: put the threshold at this percentile of the windows' scores."""

    @model_validator(mode="after")
    def _one_rule(self) -> Self:
        if self.percentile is not None and (self.alpha or self.span):
            raise ValueError("give either a percentile, or alpha and a span")
        return self


def combined(monitors: Sequence[Monitor]) -> Monitor:
    """One monitor that alarms when any of these does. It has no thresholds yet."""
    if not monitors:
        raise InputError("give at least one monitor")
    first, manifests = monitors[0], [monitor.manifest for monitor in monitors]
    for other in monitors[1:]:
        if not first.baseline.is_same(other.baseline) or first.window != other.window:
            raise InputError("monitors can be combined only if they have the same baseline and window")
    truths = {tuple(each.truth) for each in manifests if each.truth}
    timings = {(each.period, each.max_gap) for each in manifests if each.period}
    if len(truths) > 1:
        raise InputError("monitors can be combined only if they have the same truth columns")
    period, max_gap = min(timings, default=(None, None))
    units: dict[str, str] = {}
    for each in manifests:
        units = agreed_units(units, each.units, each.detectors[0].name, "another monitor")
    unset = {"low": None, "high": None}
    joined = dict(first.manifest) | {
        "truth": list(min(truths, default=())),
        "period": period,
        "max_gap": max_gap,
        "units": units,
        "lively": sorted({name for each in manifests for name in each.lively}),
        "never_zero": any(each.never_zero for each in manifests),
        "training": sorted({digest for each in manifests for digest in each.training}),
        "detectors": [detector.model_copy(update=unset) for each in manifests for detector in each.detectors],
        "calibration": None,
    }
    models = {name: model for monitor in monitors for name, model in monitor.models.items()}
    return replace(first, manifest=validate(Manifest, joined, Places()), models=models)


def calibrate(monitor: Monitor, runs: Sequence[Run], rule: Rule) -> tuple[Monitor, Finding]:
    """The detectors, and the two sides, share alpha equally."""
    monitor.require_independent(runs, calibration=False)
    scores = [monitor.score_run(run).trusted for run in runs]
    span, sides = rule.span or "run", 2 if rule.two_sided else 1
    alpha = None if rule.percentile else rule.alpha or DEFAULT_ALPHA
    lowest, highest = extremes(scores, span if alpha else 1)
    if not len(highest):
        raise InputError(f"no run has {1 if span == 'run' else span} complete windows of {monitor.window} samples")
    if alpha:
        level = alpha / sides / len(monitor.detectors)
        _require_enough(len(highest), level, span)
        lows = [lower_threshold(column, level) for column in lowest.T]
        highs = [upper_threshold(column, level) for column in highest.T]
    else:
        assert rule.percentile
        lows, highs = np.percentile(highest, [100 - rule.percentile, rule.percentile], axis=0).tolist()
    detectors = [
        detector.model_copy(update={"low": low if rule.two_sided else None, "high": high})
        for detector, low, high in zip(monitor.detectors, lows, highs, strict=True)
    ]
    used = [monitor.digest(run) for run in runs]
    calibration = Calibration(alpha=alpha, span=span, percentile=rule.percentile, runs=used)
    monitor = monitor.with_units_of(runs).changed(detectors=detectors, calibration=calibration)
    return monitor, _finding(monitor, calibration, len(highest), np.concatenate(scores))


def extremes(scores: Sequence[Floats], span: Span) -> tuple[Floats, Floats]:
    """The lowest and the highest scores of each unit, [units, detectors]. Windows without a score are left out."""
    scored = [run[~np.isnan(run[:, 0])] for run in scores]
    units = [whole_spans(run, max(len(run), 1) if span == "run" else span) for run in scored]
    return np.concatenate([run.min(axis=1) for run in units]), np.concatenate([run.max(axis=1) for run in units])


def _require_enough(count: int, level: float, span: Span) -> None:
    if count < scores_needed(level):
        unit, advice = ("runs", "count spans of windows with --span") if span == "run" else ("spans", "shorten them")
        raise InputError(
            f"{count} healthy {unit} are too few for a threshold at level {level:.4g}: give at least "
            f"{scores_needed(level)}, accept a higher alpha, or {advice}"
        )


def _finding(monitor: Monitor, calibration: Calibration, units: int, scores: Floats) -> Finding:
    figures = Figures()
    for detector in monitor.detectors:
        for name, threshold in (("low_threshold", detector.low), ("threshold", detector.high)):
            if threshold is not None:
                figures.add(figure_name(monitor, detector, name), threshold, "exact")
    figures.add_count("runs", len(calibration.runs))
    figures.add_count("calibration_scores", units)
    figures.add_count("unscored_windows", unscored := np.isnan(scores[:, 0]).sum())
    add_description(figures, monitor)
    finding = figures.finding(None, CLAUSE, "split-conformal threshold" if calibration.alpha else "percentile", [])
    summary = f"{calibration.promise()}."
    if unscored:
        summary += f" Beyond that, {unscored} of these {len(scores)} windows cannot be scored, and would alarm."
    finding.grounds = [Open(summary, "statistical")]
    if calibration.span != "run":
        finding.assumptions.append(EXCHANGEABLE)
    return finding
