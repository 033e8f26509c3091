"""The tables and plots that explain a verdict on one trace."""

from collections.abc import Sequence

import numpy as np

from analyses.binding.logs import Trace
from analyses.evidence import Plot, Series, Table
from analyses.limits import limit_lines
from analyses.traces.lines import MAX_POINTS, line
from analyses.traces.stl.explain import Cause
from analyses.traces.stl.judgement import Satisfaction
from analyses.traces.stl.visitor import HIGH
from analyses.traces.stl.watch import MAX_EPISODES_LISTED, Moment
from specs.expressions.tree import Expression, names

MAX_SIGNALS = 4


def values_text(signals: dict[str, float | str]) -> str:
    return ", ".join(
        f'{name} = "{value}"' if isinstance(value, str) else f"{name} = {value:.10g}" for name, value in signals.items()
    )


def cause_table(causes: Sequence[Cause], unit: str) -> Table:
    words = {-1: "false", 0: "unknown", 1: "true"}
    return Table(
        "From the formula down to the samples",
        ["Sub-formula", f"Time ({unit})", "Value", "Robustness", "Signals"],
        [
            [cause.formula, cause.time, words[cause.truth], cause.robustness, cause.lack or values_text(cause.signals)]
            for cause in causes
        ],
    )


def _marks(found: Satisfaction, trace: Trace, longest_period: float) -> list[Series]:
    if found.low > 0:
        return []
    marks = []
    if len(gaps := np.flatnonzero(np.diff(trace.time) > longest_period)[:MAX_EPISODES_LISTED]):
        low, high = trace.time[gaps].tolist(), trace.time[gaps + 1].tolist()
        marks.append(Series("vspan", "gap", low=low, high=high, tone="unknown"))
    if found.time is not None:
        starts, ends = zip(*(episode for watch in found.watches for episode in watch.episodes), strict=True)
        marks.append(Series("vspan", "violated", low=list(starts), high=list(ends), tone="bad"))
        marks.append(Series("vline", "first violation", x=[found.time], tone="bad"))
    return marks


def signal_plots(
    formula: Expression, trace: Trace, found: Satisfaction, causes: Sequence[Cause], longest_period: float
) -> list[Plot]:
    """One plot for each signal of numbers, those at fault first."""
    shown = list(dict.fromkeys([*(name for cause in causes for name in cause.signals), *names(formula)]))
    marks, plots = _marks(found, trace, longest_period), []
    for name in [name for name in shown if name in names(formula) and name not in trace.states][:MAX_SIGNALS]:
        series = [line(name, trace.time, trace.signals[name]), *marks, *limit_lines(formula, name)]
        plots.append(Plot(f"{name} in {trace.name or 'the trace'}", series, f"time ({trace.unit})", name))
    return plots


def robustness_plot(violation: Moment) -> Plot:
    evaluation = violation.evaluation
    # Earlier cells may only be there for the sake of a window into the past.
    start = max(violation.valid_from, violation.cell - MAX_POINTS // 4)
    cells = slice(start, min(violation.cell + MAX_POINTS // 2, len(evaluation.timeline) - 1))
    series = [
        line("robustness", evaluation.timeline.instants[cells], evaluation.visit(violation.node, HIGH)[cells]),
        Series("hline", y=[0.0], tone="reference"),
        Series("vline", "first violation", x=[violation.time], tone="bad"),
    ]
    title = "Robustness around the first violation"
    return Plot(title, series, f"time ({evaluation.trace.unit})", "robustness", note=f"Of {violation.node.written}.")
