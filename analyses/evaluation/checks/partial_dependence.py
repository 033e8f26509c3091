"""The `partial_dependence` check: how an output moves, on average over the data, as one input sweeps its range."""

from itertools import combinations

import numpy as np
from pydantic import Field

from analyses import intervals
from analyses.context import Context
from analyses.evaluation.conclusion import conclude
from analyses.evaluation.figures import Figures
from analyses.evaluation.probe import Probe
from analyses.evaluation.settings import ExplanationSettings
from analyses.evidence import Plot, Series
from analyses.judging.finding import Finding
from analyses.judging.statistic import ANY_NUMBER, NOT_NEGATIVE
from analyses.kinds import Kind
from encoders.network import Floats
from specs.plan.settings import OneOrMore

MOST_INPUTS = 24


class Settings(ExplanationSettings):
    """The mean output as each input is set to values across its range in the domain, or else in the data."""

    inputs: OneOrMore[str] | None = None
    """By default all."""
    points: int = Field(15, ge=2, le=50)


def assess(settings: Settings, context: Context) -> Finding:
    probe = Probe(settings, context)
    subject, figures = probe.subject, probe.figures()
    output = 1 if probe.output is None and subject.model.scores and len(subject.outputs) == 2 else probe.output
    if output is None:
        raise context.error(f"say which `output` to follow: {', '.join(subject.outputs.names[:12])}")
    chosen = [
        at
        for name in settings.inputs or subject.inputs.names[: MOST_INPUTS + 1]
        for at in subject.input_indices(name, "inputs")
    ]
    if len(chosen) > MOST_INPUTS:
        raise context.error(f"choose at most {MOST_INPUTS} `inputs`")
    ranges = subject.inputs.ranges(context.domain)
    for at in chosen:
        column, name, coding = probe.data[:, at], subject.inputs.names[at], subject.inputs.codings.get(at)
        low, high = map(float, ranges[at] or (np.nanmin(column), np.nanmax(column)))
        if low == high:
            figures.add(f"rise.{name}", np.nan, None, ANY_NUMBER)
            figures.add(f"effect.{name}", np.nan, None, NOT_NEGATIVE)
            continue
        seen = np.unique(column[(low <= column) & (column <= high)])
        discrete = 1 < len(seen) <= settings.points and (seen[0], seen[-1]) == (low, high)
        grid = seen if discrete else np.linspace(low, high, settings.points)
        if coding and coding.is_category:
            grid = np.array([level for level in coding.levels if low <= level <= high], dtype=float)
        elif coding and coding.whole:
            grid = np.unique(np.clip(np.rint(grid), np.ceil(low), np.floor(high)))
        curves = np.array([_outputs_at(probe, at, value)[:, output] for value in grid])
        _add_changes(figures, name, curves, probe)
        lows, highs = zip(*(intervals.mean(curve, probe.groups, figures.confidence) for curve in curves), strict=True)
        means = curves.mean(axis=1).tolist()
        series = [Series("band", "mean", grid.tolist(), low=list(lows), high=list(highs))]
        series.append(Series("line", "mean", grid.tolist(), means))
        if coding and coding.labels:
            series = [Series("bar", "mean", list(map(coding.word, grid)), means, low=list(lows), high=list(highs))]
        x_label = f"{name} ({unit})" if (unit := subject.inputs.units[at]) else name
        figures.plots.append(Plot(f"Partial dependence on {name}", series, x_label, subject.outputs.names[output]))
    figures.assumptions.append("Where inputs depend on each other, some of the swept rows do not occur in use.")
    effects = sorted(
        (name for name in figures.values if name.startswith("effect.")), key=lambda name: -figures.values[name]
    )
    finding = conclude(figures, settings, context, "Annex B", "partial dependence", effects[:3])
    finding.seed = probe.seed
    return finding


def _outputs_at(probe: Probe, position: int, value: float) -> Floats:
    rows = probe.rows.copy()
    rows[:, position] = value
    return probe.subject.run(rows)


def _add_changes(figures: Figures, name: str, curves: Floats, probe: Probe) -> None:
    """`rise` is from the curve's first point to its last, and `effect` from its lowest to its highest."""
    means, level = curves.mean(axis=1), figures.confidence
    most = 1 if probe.subject.model.scores == "probabilities" else np.inf
    figures.add(
        f"rise.{name}",
        means[-1] - means[0],
        intervals.skewed_mean(curves[-1] - curves[0], probe.groups, level),
        (-most, most),
    )
    pairs = list(combinations(curves, 2))
    high = max(abs(end) for one, other in pairs for end in intervals.skewed_mean(one - other, probe.groups, level))
    widest = curves[means.argmax()] - curves[means.argmin()]
    low, _ = intervals.skewed_mean(widest, probe.groups, intervals.jointly(len(pairs), level))
    figures.add(f"effect.{name}", np.ptp(means), (max(0.0, low), high), (0, most))


KIND = Kind(Settings, assess, measures_domain=True)
