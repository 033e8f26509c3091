"""The tables and plots of conformance records."""

from collections.abc import Sequence

import numpy as np

from analyses.evidence import Cell, Plot, Series, Table
from analyses.traces.conformance.calibration import Calibration, Detector
from analyses.traces.conformance.mining import Run, Windows
from analyses.traces.conformance.summary import RunSummary
from analyses.traces.lines import line

MOST_LINES = 8
MOST_ROWS = 1000
DEVIATIONS: dict[Detector, str] = {"least_deviation": "least", "mean_deviation": "mean", "deviation": "greatest"}
MEANINGS = {
    "deviation": "largest relative deviation of a fitted coefficient",
    "change": "log odds that the coefficients moved by more than they usually vary",
    "residual": "misfit beyond that variation, in standard deviations",
}


def calibration_tables(calibration: Calibration) -> list[Table]:
    combinations = calibration.identifiable

    def status(name: str) -> str:
        found = [combination for combination in combinations if name in combination.powers]
        return "alone" if any(len(each.powers) == 1 for each in found) else "in a combination" if found else "no"

    return [
        Table(
            "Thresholds",
            ["score", "meaning", "threshold"],
            [[score, MEANINGS[score], limit] for score, limit in calibration.thresholds.items()],
            f"Split-conformal, on the largest score of each of {calibration.runs} healthy runs.",
        ),
        Table(
            "The (delta, epsilon) guarantee",
            ["relative deviation among the coefficients", "median run's peak", "delta", "epsilon"],
            [
                [label, float(np.median(calibration.peaks[name])), calibration.alone(name), calibration.alpha]
                for name, label in DEVIATIONS.items()
                if name in calibration.peaks
            ],
            "With probability at least 1 - epsilon, this deviation of the mined coefficients from the reference stays "
            "within delta throughout a healthy run. Each row holds by itself.",
        ),
        Table(
            "Coefficients",
            ["coefficient", "reference", "relative variation between runs", "identifiable"],
            [[name, value, calibration.variation[name], status(name)] for name, value in calibration.reference.items()],
            "The prior, not the data, shares a change out among the coefficients of a combination.",
        ),
        Table(
            "What the observed states identify",
            ["combination", "magnitude", "relative standard error in one window"],
            [[str(each), each.magnitude(calibration.reference), each.error] for each in combinations],
            f"{len(combinations)} of {len(calibration.reference)} degrees of freedom, near the reference.",
        ),
    ]


def network_plot(calibration: Calibration) -> Plot:
    edges: list[list[Cell]] = [list(edge) for edge in calibration.structure.network().edges(data="label")]
    note = f"One node for each state and input. Observed: {', '.join(calibration.physics.observed)}."
    return Plot("The recurrent network that the equations induce", [Series("graph", cells=edges)], note=note)


def run_table(summaries: Sequence[RunSummary]) -> Table:
    """Runs that need attention come first."""
    scores = list(summaries[0].calibration.thresholds)
    rows: list[list[Cell]] = []
    for each in sorted(summaries, key=lambda each: ["violated", "inconclusive", "holds"].index(each.outcome))[
        :MOST_ROWS
    ]:
        alarm = each.first_alarm
        state = "alarm" if alarm else each.doubt or "conforms"
        time, moved = (alarm.time, f"{alarm.coefficient} {alarm.moved:+.0%}") if alarm else (None, None)
        rows.append([each.name, state, time, moved, *(each.peaks[score] for score in scores)])
    return Table("Runs", ["run", "finding", "first alarm", "moved most", *(f"peak {name}" for name in scores)], rows)


def run_plots(run: Run, windows: Windows, summary: RunSummary) -> list[Plot]:
    """One run: its outputs, its coefficients, and each score against its threshold."""
    calibration, physics = summary.calibration, summary.calibration.physics
    marks = []
    if run.fault_time is not None:
        marks.append(Series("vline", "fault begins", x=[run.fault_time], tone="unknown"))
    if summary.first_alarm:
        marks.append(Series("vline", "first alarm", x=[summary.first_alarm.time], tone="bad"))

    def plot(title: str, y_label: str, series: list[Series]) -> Plot:
        x_label = f"time ({physics.time_unit})" if physics.time_unit else "time"
        return Plot(f"{title}, {run.name}", [*series, *marks], x_label, y_label)

    outputs = list(zip(physics.observed, run.signals.T[-len(physics.observed) :], strict=True))[:MOST_LINES]
    plots = [plot("Observed states", "", [line(name, run.times, values) for name, values in outputs])]
    if not len(windows.times):
        return plots
    moves = 100 * (windows.coefficients / summary.miner.reference - 1)
    shown = np.sort(np.argsort(-np.abs(moves).max(axis=0))[:MOST_LINES])
    lines = [line([*physics.coefficients][index], windows.times, moves[:, index]) for index in shown]
    plots.append(plot("Mined coefficients", "% from the reference", lines))
    for score, limit in calibration.thresholds.items():
        threshold = Series("hline", "threshold", y=[limit], tone="reference")
        plots.append(
            plot(f"The {score} score", score, [line(score, windows.times, getattr(windows, score)), threshold])
        )
    return plots
