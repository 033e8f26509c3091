"""The evidence of a calibration, and of runs checked against one."""

from collections.abc import Sequence
from dataclasses import dataclass

from analyses.binding.logs import Trace
from analyses.evidence import Outcome, Record
from analyses.traces.conformance import figures
from analyses.traces.conformance.calibration import Calibration
from analyses.traces.conformance.findings import Findings, read_formula, stream_signals
from analyses.traces.conformance.mining import Run, Windows
from specs.expressions.tree import Expression, names

CLAUSE = "7.2.1 d"
MUCH_LONGER = 1.5
SHRUNK = "The formula is about the mined coefficients, which the prior draws towards the reference where data is weak."
RUNS_UNLISTED = "The runs checked are not among the calibration runs, which this thresholds file does not list."
METHODS = {"exact": "exact steps, Levenberg-Marquardt", "backpropagation": "Euler steps, backpropagation"}


@dataclass(frozen=True)
class Checked:
    run: Run
    windows: Windows
    findings: Findings


def examine(
    calibration: Calibration, runs: Sequence[Run], allow_gaps: bool = False, threads: int | None = None
) -> list[Checked]:
    checked = []
    for run, (windows, miner) in zip(runs, calibration.mine(runs, threads), strict=True):
        checked.append(Checked(run, windows, Findings(run.name, calibration, miner, allow_gaps)))
        checked[-1].findings.add(windows)
    return checked


def calibration_record(calibration: Calibration) -> Record:
    """A measurement, and what every other conformance record starts from."""
    physics, identifiable = calibration.physics, calibration.identifiable
    level, duration = f"{100 * calibration.alpha:g}%", physics.spelt(calibration.duration)
    unlisted = [] if calibration.used else [RUNS_UNLISTED]
    return Record(
        "holds",
        "statistical",
        CLAUSE,
        f"Thresholds from {calibration.runs} healthy runs keep false alarms to {level} of runs. The observed states "
        f"identify {len(identifiable)} of {len(physics.coefficients)} degrees of freedom: "
        f"{'; '.join(map(str, identifiable))}.",
        method=f"coefficient conformance ({METHODS[physics.method]}; split-conformal thresholds)",
        required=False,
        values={
            "alpha": calibration.alpha,
            "calibration_runs": calibration.runs,
            "training_runs": calibration.training_runs,
            **{f"{score}_threshold": limit for score, limit in calibration.thresholds.items()},
        },
        details={"equations": physics.equations, "window": physics.window, "noise": calibration.noise},
        assumptions=[
            f"A healthy run raises an alarm with probability at most {level}, if it is exchangeable with the "
            f"calibration runs, which last about {duration}. A longer run has more chances to.",
            "Inputs hold their value between samples, and the equations are linear over the range of the runs.",
            "An alarm is a detection, not a diagnosis. A fault that leaves the logged signals consistent with the "
            "equations cannot be seen.",
            *unlisted,
        ],
        tables=figures.calibration_tables(calibration),
        plots=[figures.network_plot(calibration)],
    )


def alarm_record(findings: Sequence[Findings]) -> Record:
    """Holds only if no run raises an alarm and every run could have."""
    calibration = findings[0].calibration
    record = _summary(findings)
    record.tables.insert(0, figures.run_table(findings))
    alarmed = [each for each in findings if each.first_alarm]
    if not alarmed:
        subject = findings[0].name if len(findings) == 1 else f"any of the {len(findings)} runs"
        blind, windows = record.values["uninformative_windows"], record.values["windows"]
        caveat = f"; {blind} of {windows} windows were uninformative" if blind else ""
        conclude(record, "holds", f"No alarm in {subject}{caveat}.", findings)
        return record
    first = alarmed[0]
    assert first.first_alarm
    scores = " and ".join(
        f"{score} {value:.3g} > {calibration.thresholds[score]:.3g}"
        for score, value in first.first_alarm.scores.items()
    )
    reason = (
        f"Alarm in {first.name} at time {calibration.physics.spelt(first.first_alarm.time)}: {scores}; "
        f"{first.first_alarm.coefficient} moved most ({first.first_alarm.moved:+.0%})."
    )
    if len(findings) > 1:
        by_chance = f"up to {100 * calibration.alpha:g}% of healthy ones do by chance"
        reason = f"{len(alarmed)} of {len(findings)} runs raise an alarm ({by_chance}). {reason}"
    if (ratio := (first.span[1] - first.span[0]) / calibration.duration) > MUCH_LONGER:
        reason += f" The run is {ratio:.1f} times as long as the calibration runs, so false alarms are likelier."
    record.values["first_alarm"] = first.first_alarm.time
    record.outcome, record.basis, record.reason = "violated", "statistical", reason
    return record


def runs_record(checked: Sequence[Checked]) -> Record:
    record = alarm_record([each.findings for each in checked])
    shown = next(each for each in checked if each.findings.outcome == record.outcome)
    record.plots[:0] = figures.run_plots(shown.run, shown.windows, shown.findings)
    return record


def formula_record(checked: Sequence[Checked], text: str) -> Record:
    """The formula decides, in place of the thresholds."""
    from analyses.traces.stl.record import assess

    findings = [each.findings for each in checked]
    calibration = findings[0].calibration
    formula, options = read_formula(text, calibration, findings[0].allow_gaps)
    unit = calibration.physics.time_unit or "s"
    traces = [
        Trace(each.windows.times, stream_signals(calibration, each.windows), each.run.name, unit)
        for each in checked
        if each.findings.windows
    ]
    return temporal_record(formula, assess(formula, traces, options), findings) if traces else alarm_record(findings)


def temporal_record(formula: Expression, temporal: Record, findings: Sequence[Findings]) -> Record:
    """The record of a formula over these runs' coefficient streams, with what is known of the runs."""
    record = _summary(findings)
    record.values = temporal.values | {name: record.values[name] for name in record.values if name != "runs"}
    record.bounds = temporal.bounds
    record.intervals, record.details = temporal.intervals, temporal.details | record.details
    record.tables[:0], record.plots[:0] = temporal.tables, temporal.plots
    record.assumptions[:1] = [*temporal.assumptions, SHRUNK]
    conclude(record, temporal.outcome, temporal.reason, findings)
    calibration = findings[0].calibration
    named = [name for name in names(formula) if name in calibration.reference]
    settled = {name for each in calibration.identifiable if each.powers.keys() <= set(named) for name in each.powers}
    if record.outcome == "holds" and (blind := [name for name in named if name not in settled]):
        known = "; ".join(map(str, calibration.identifiable))
        reason = (
            f"The data does not identify '{blind[0]}', so the prior may be all that holds it. It identifies: {known}."
        )
        conclude(record, "inconclusive", reason, findings)
    return record


def conclude(record: Record, outcome: Outcome, reason: str, findings: Sequence[Findings]) -> None:
    """Give the record its verdict. Nothing holds while some run could not be checked."""
    doubtful = [each for each in findings if each.doubt]
    if outcome == "holds" and doubtful:
        others = f" So may {len(doubtful) - 1} other runs: see the table of runs." if doubtful[1:] else ""
        outcome, reason = "inconclusive", f"{doubtful[0].name} {doubtful[0].doubt}. It may hide a fault.{others}"
    record.outcome, record.reason = outcome, reason
    record.basis = "none" if outcome == "inconclusive" else "observed"


def _summary(findings: Sequence[Findings]) -> Record:
    calibration = findings[0].calibration
    record = calibration_record(calibration)
    record.required = True
    record.values = {
        "runs": len(findings),
        "alarmed_runs": sum(bool(each.first_alarm) for each in findings),
        "windows": sum(each.windows for each in findings),
        "uninformative_windows": sum(each.windows - each.informative for each in findings),
        "gaps": sum(each.miner.gaps for each in findings),
        **{score: max(each.peaks[score] for each in findings) for score in calibration.thresholds},
        **record.values,
    }
    if findings[0].allow_gaps:
        record.assumptions.append("Gaps are allowed: nothing is known of what happened in them.")
    return record
