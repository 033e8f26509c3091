"""The evidence of a calibration, and of runs checked against one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from analyses.binding.logs import Trace
from analyses.context import Context
from analyses.judging.finding import Finding, Open
from analyses.judging.judge import WORST_FIRST
from analyses.judging.observation import Observation
from analyses.traces.conformance import figures
from analyses.traces.conformance.calibration import Calibration
from analyses.traces.conformance.mining import Run, Windows
from analyses.traces.conformance.settings import OTHER_DEVIATIONS
from analyses.traces.conformance.summary import RunSummary, read_formula, signal_ranges, stream_signals
from specs.expressions.tree import Expression, names

CLAUSE = "7.2.1 d"
MUCH_LONGER = 1.5
SHRUNK = "The formula is about the mined coefficients, which the prior draws towards the reference where data is weak."
RUNS_UNLISTED = "The runs checked are not among the calibration runs, which this thresholds file does not list."
METHODS = {
    "exact": "exact steps, Levenberg-Marquardt",
    "backpropagation": "Euler steps, backpropagation",
    "nonlinear": "Runge-Kutta steps, Levenberg-Marquardt",
}


@dataclass(frozen=True)
class Checked:
    run: Run
    windows: Windows
    summary: RunSummary


def examine(
    calibration: Calibration, runs: Sequence[Run], allow_gaps: bool = False, threads: int | None = None
) -> list[Checked]:
    checked = []
    for run, (windows, miner) in zip(runs, calibration.mine(runs, threads), strict=True):
        checked.append(Checked(run, windows, RunSummary(run.name, calibration, miner, allow_gaps)))
        checked[-1].summary.add(windows)
    return checked


def calibration_finding(calibration: Calibration) -> Finding:
    """A measurement, and what every other conformance finding starts from."""
    physics, identifiable = calibration.physics, calibration.identifiable
    level, duration = f"{100 * calibration.alpha:g}%", physics.spelt(calibration.duration)
    linear = bool(calibration.structure.links)
    fit = "are linear" if linear else "apply"
    unlisted = [] if calibration.used else [RUNS_UNLISTED]
    summary = (
        f"Thresholds from {calibration.runs} healthy runs keep false alarms to {level} of runs. The observed states "
        f"identify {len(identifiable)} of {len(physics.coefficients)} degrees of freedom: "
        f"{'; '.join(map(str, identifiable))}."
    )
    return Finding(
        CLAUSE,
        f"coefficient conformance ({METHODS[physics.method if linear else 'nonlinear']}; split-conformal thresholds)",
        [Observation(chances=calibration.runs, met=summary, basis="statistical")],
        required=False,
        values={
            "alpha": calibration.alpha,
            "calibration_runs": calibration.runs,
            "training_runs": calibration.training_runs,
            "delta": calibration.delta,
            "epsilon": calibration.alpha,
            **{f"{score}_threshold": limit for score, limit in calibration.thresholds.items()},
        },
        details={"equations": physics.equations, "window": physics.window, "noise": calibration.noise},
        assumptions=[
            f"A healthy run raises an alarm with probability at most {level}, if it is exchangeable with the "
            f"calibration runs, which last about {duration}. A longer run has more chances to.",
            f"Inputs hold their value between samples, and the equations {fit} over the range of the runs.",
            "An alarm is a detection, not a diagnosis. A fault that leaves the logged signals consistent with the "
            "equations cannot be seen.",
            *unlisted,
        ],
        tables=figures.calibration_tables(calibration),
        plots=[figures.network_plot(calibration)],
    )


def alarm_finding(summaries: Sequence[RunSummary]) -> Finding:
    """Holds only if no run raises an alarm and every run could have."""
    calibration = summaries[0].calibration
    finding = _overview(summaries)
    finding.tables.insert(0, figures.run_table(summaries))
    alarmed = [each for each in summaries if each.first_alarm]
    if not alarmed:
        subject = summaries[0].name if len(summaries) == 1 else f"any of the {len(summaries)} runs"
        blind, windows = finding.values["uninformative_windows"], finding.values["windows"]
        caveat = f"; {blind} of {windows} windows were uninformative" if blind else ""
        met = f"No alarm in {subject}{caveat}."
        finding.grounds += doubts(summaries) or [Observation(chances=int(windows - blind), met=met)]
        return finding
    first = alarmed[0]
    assert first.first_alarm
    scores = " and ".join(
        f"{score} {value:.3g} > {calibration.thresholds[score]:.3g}"
        for score, value in first.first_alarm.scores.items()
    )
    moved = first.first_alarm.moved
    cause = "the fit failed" if math.isnan(moved) else f"{first.first_alarm.coefficient} moved most ({moved:+.0%})"
    reason = f"Alarm in {first.name} at time {calibration.physics.spelt(first.first_alarm.time)}: {scores}; {cause}."
    if len(summaries) > 1:
        by_chance = f"up to {100 * calibration.alpha:g}% of healthy ones do by chance"
        reason = f"{len(alarmed)} of {len(summaries)} runs raise an alarm ({by_chance}). {reason}"
    if (ratio := (first.span[1] - first.span[0]) / calibration.duration) > MUCH_LONGER:
        reason += f" The run is {ratio:.1f} times as long as the calibration runs, so false alarms are likelier."
    finding.values["first_alarm"] = first.first_alarm.time
    finding.grounds.append(Observation(chances=first.informative, met="", failure=reason, basis="statistical"))
    return finding


def runs_finding(checked: Sequence[Checked]) -> Finding:
    finding = alarm_finding([each.summary for each in checked])
    shown = min(checked, key=lambda each: WORST_FIRST.index(each.summary.outcome))
    finding.plots[:0] = figures.run_plots(shown.run, shown.windows, shown.summary)
    return finding


def coefficient_finding(checked: Sequence[Checked], text: str, context: Context) -> Finding:
    """The formula decides, in place of the thresholds."""
    from analyses.traces.stl.finding import formula_finding
    from analyses.traces.stl.second_opinion import SecondOpinion

    summaries = [each.summary for each in checked]
    calibration = summaries[0].calibration
    formula, options = read_formula(text, calibration, summaries[0].allow_gaps)
    unit = calibration.physics.time_unit or "s"
    traces = [
        Trace(each.windows.times, stream_signals(calibration, each.windows), each.run.name, unit)
        for each in checked
        if each.summary.windows
    ]
    if not traces:
        return alarm_finding(summaries)
    second = SecondOpinion.by_default(context)
    finding = formula_finding(formula, traces, options, ranges=signal_ranges(calibration), second=second)
    return temporal_finding(formula, finding, summaries)


def temporal_finding(formula: Expression, temporal: Finding, summaries: Sequence[RunSummary]) -> Finding:
    """The finding of a formula over these runs' coefficient streams, with what is known of the runs."""
    finding = _overview(summaries)
    finding.values = temporal.values | {name: finding.values[name] for name in finding.values if name != "runs"}
    finding.bounds = temporal.bounds
    finding.intervals, finding.details = temporal.intervals, temporal.details | finding.details
    finding.tables[:0], finding.plots[:0] = temporal.tables, temporal.plots
    finding.assumptions[:1] = [*temporal.assumptions, SHRUNK]
    finding.grounds += [*doubts(summaries), *temporal.grounds]
    calibration = summaries[0].calibration
    named = [name for name in names(formula) if name in calibration.reference]
    settled = {name for each in calibration.identifiable if each.powers.keys() <= set(named) for name in each.powers}
    if blind := [name for name in named if name not in settled]:
        known = "; ".join(map(str, calibration.identifiable))
        reason = (
            f"The data does not identify '{blind[0]}', so the prior may be all that holds it. It identifies: {known}."
        )
        finding.grounds.append(Open(reason))
    return finding


def deviations(summaries: Sequence[RunSummary]) -> dict[str, float]:
    """The least, mean and greatest relative deviation among the coefficients, each at its worst in any window."""
    scores = {name: name for name in OTHER_DEVIATIONS} | {"greatest_deviation": "deviation"}
    mined = [each for each in summaries if each.windows]
    return {name: max(each.peaks[score] for each in mined) for name, score in scores.items() if mined}


def doubts(summaries: Sequence[RunSummary]) -> list[Open]:
    """Nothing holds while some run could not be checked."""
    doubtful = [each for each in summaries if each.doubt]
    others = f" So may {len(doubtful) - 1} other runs: see the table of runs." if doubtful[1:] else ""
    return [Open(f"{first.name} {first.doubt}. It may hide a fault.{others}") for first in doubtful[:1]]


def _overview(summaries: Sequence[RunSummary]) -> Finding:
    calibration = summaries[0].calibration
    finding = calibration_finding(calibration)
    finding.required, finding.grounds = True, []
    finding.values = {
        "runs": len(summaries),
        "alarmed_runs": sum(bool(each.first_alarm) for each in summaries),
        "windows": sum(each.windows for each in summaries),
        "uninformative_windows": sum(each.windows - each.informative for each in summaries),
        "gaps": sum(each.miner.gaps for each in summaries),
        **{score: max(each.peaks[score] for each in summaries) for score in calibration.thresholds},
        **deviations(summaries),
        **finding.values,
    }
    if summaries[0].allow_gaps:
        finding.assumptions.append("Gaps are allowed: nothing is known of what happened in them.")
    return finding
