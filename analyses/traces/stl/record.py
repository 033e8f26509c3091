"""The evidence record of a formula on one trace or many."""

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from analyses.binding.logs import Trace
from analyses.conformal import lower_threshold, scores_needed
from analyses.evidence import Cell, Outcome, Plot, Record, Series, Table
from analyses.intervals import binomial, meets
from analyses.outward import interval_text
from analyses.traces.lines import line
from analyses.traces.stl import figures
from analyses.traces.stl.explain import causes
from analyses.traces.stl.judgement import Verdict
from analyses.traces.stl.offline import judge
from analyses.traces.stl.trace import Options
from analyses.traces.stl.visitor import robustness
from analyses.traces.stl.watch import Moment
from specs.errors import InputError
from specs.expressions.tree import FUTURE, Expression, Operation, walk

CLAUSE = "7.3"
CONFIDENCE = 0.95
MAX_RUNS_LISTED = 20


@dataclass(frozen=True)
class _Run:
    name: str
    samples: int
    low: float
    high: float
    robustness: float
    time: float | None

    @property
    def outcome(self) -> Outcome:
        return "violated" if self.high < 0 else "holds" if self.low > 0 else "inconclusive"

    @property
    def rank(self) -> tuple[int, float]:
        """The worst run comes first."""
        return ("violated", "inconclusive", "holds").index(self.outcome), self.high


def _moment(verdict: Verdict) -> Moment | None:
    """Where the formula is first violated or first unknown, or where what never happened came nearest."""
    if verdict.low > 0:
        return None
    moments = [watch.first_violation if verdict.high < 0 else watch.first_unknown for watch in verdict.watches]
    if verdict.high < 0 and not any(moments):
        moments = [watch.nearest_miss for watch in verdict.watches]
    return min(filter(None, moments), key=lambda moment: moment.time, default=None)


def _when(time: float, trace: Trace) -> str:
    return trace.stamp(trace.sample_at(time)) if trace.stamp else f"{time:.13g} {trace.unit}"


def _finding(formula: Expression, verdict: Verdict, trace: Trace) -> str:
    """What one trace showed, as a sentence without its end."""
    moment = _moment(verdict)
    if verdict.low > 0:
        looks_ahead = any(isinstance(node, Operation) and node.operator in FUTURE for node in walk(formula))
        if not looks_ahead:
            return "The formula holds at the first sample; always(...) would ask for it at every sample"
        tail = f", but the last {verdict.undecided_tail:.6g} {trace.unit} could not be judged"
        return "The formula holds" + (tail if verdict.undecided_tail else "")
    if moment is None:
        if verdict.high < 0:
            return f"The formula is violated: '{formula}' is false of the trace as a whole"
        return "Undecided: the formula's window is endless, reaches past the end of the trace, or has no sample"
    cause = causes(moment)[-1]
    if verdict.high > 0:
        hint = "; raise max_gap (--max-gap) if such gaps are acceptable" if " gap " in cause.lack else ""
        return f"Undecided: at {_when(cause.time, trace)}, {cause.lack}{hint}"
    later = "" if cause.time == moment.time else f" at {_when(cause.time, trace)}"
    values = f", with {figures.values_text(cause.signals)}" if cause.signals else ""
    truth = "true" if cause.truth > 0 else "false"
    opening = (
        "Violated, since what must happen never does; it comes nearest" if verdict.time is None else "First violated"
    )
    return f"{opening} at {_when(moment.time, trace)}: '{cause.formula}' is {truth}{later}{values}"


def verdict_record(formula: Expression, verdict: Verdict, trace: Trace, options: Options, longest: float) -> Record:
    """The record of one verdict, without plots. Of the trace it needs only the way to write a time."""
    outcome = replace(verdict, fired={}).outcome
    record = Record(outcome, "observed", CLAUSE, _finding(formula, verdict, trace) + ".")
    record.method = f"STL robustness in {'dense' if options.dense else 'discrete'} time"
    record.details = {"formula": str(formula), "time_unit": trace.unit}
    if not math.isnan(verdict.robustness):
        record.values["robustness"] = verdict.robustness
    elif math.isfinite(verdict.high):
        record.values["robustness_at_most"] = robustness(verdict.high)
    if verdict.time is not None:
        record.values["first_violation"] = verdict.time
        record.values["episodes"] = sum(watch.episode_count for watch in verdict.watches)
    record.values["undecided_tail"] = verdict.undecided_tail
    between = "A value holds until the next sample" if options.dense else "Signals are judged at their samples only"
    gaps = f"over {longest:.6g} {trace.unit} without a sample is a gap" if math.isfinite(longest) else "no gap counts"
    record.assumptions.append(f"{between}; {gaps}.")
    if moment := _moment(verdict):
        record.tables.append(figures.cause_table(causes(moment), trace.unit))
    refuse_vacuous(record, verdict.fired)
    return record


def refuse_vacuous(record: Record, fired: dict[Expression, bool]) -> None:
    idle = [part for part, happened in fired.items() if not happened and isinstance(part, Operation)]
    if idle and record.outcome == "holds":
        record.outcome = "inconclusive"
        record.reason = f"Vacuous: the trigger '{idle[0].operands[0]}' never fired where its response could be judged."


def _add_rates(record: Record, runs: list[_Run], at_least: float | None) -> None:
    """An undecided run counts against the rate's lower end, and for its upper end."""
    counts, total = Counter(run.outcome for run in runs), len(runs)
    record.values |= {"runs": total, "runs_violated": counts["violated"], "runs_undecided": counts["inconclusive"]}
    record.values["satisfaction_rate"] = counts["holds"] / total
    low = binomial(counts["holds"], total, CONFIDENCE)[0]
    high = binomial(total - counts["violated"], total, CONFIDENCE)[1]
    record.intervals["satisfaction_rate"] = (low, high)
    if total >= scores_needed(1 - CONFIDENCE):
        bound = lower_threshold(np.array([run.low for run in runs]), 1 - CONFIDENCE)
        record.values["robustness_bound"], record.bounds["robustness_bound"] = robustness(bound), "lower"
        record.details["robustness_bound"] = f"A new run reaches this robustness with probability {CONFIDENCE:g}."
    record.assumptions.append("The rate and the bound take the runs as independent draws from the same conditions.")
    tally = f"{counts['holds']} of {total} runs satisfy the formula"
    if at_least is not None:
        record.outcome, record.basis = meets((low, high), ">=", at_least), "statistical"
        between = interval_text((low, high), ".2%", "between {} and {}")
        record.reason = f"{tally}: the rate is {between}, and must be at least {at_least:.2%}."
    elif record.outcome == "holds":
        record.reason = tally + "."
    else:
        record.reason = f"{tally}. In {min(runs, key=lambda run: run.rank).name}: {record.reason}"


def _add_runs(record: Record, runs: list[_Run]) -> None:
    ranked = sorted(runs, key=lambda run: run.rank)
    rows: list[list[Cell]] = [[run.name, run.outcome, run.robustness, run.time] for run in ranked[:MAX_RUNS_LISTED]]
    record.tables.append(Table("The worst runs", ["Run", "Outcome", "Robustness", "First violation"], rows))
    margins = np.sort([run.robustness for run in runs if math.isfinite(run.robustness)])
    if len(margins):
        series = [
            line("runs", np.arange(1.0, len(margins) + 1), margins),
            Series("hline", y=[0.0], tone="reference"),
        ]
        record.plots.append(Plot("Robustness of each decided run", series, "run, worst first", "robustness"))


def assess(
    formula: Expression, traces: Iterable[Trace], options: Options | None = None, at_least: float | None = None
) -> Record:
    """Every run must satisfy the formula or, with `at_least`, that share of such runs. The worst is explained."""
    options = options or Options()
    runs: list[_Run] = []
    fired: dict[Expression, bool] = {}
    worst: tuple[_Run, Trace, Verdict] | None = None
    for trace in traces:
        verdict = judge(formula, trace, options)
        runs.append(_Run(trace.name, len(trace.time), verdict.low, verdict.high, verdict.robustness, verdict.time))
        fired |= {part: happened or fired.get(part, False) for part, happened in verdict.fired.items()}
        if worst is None or runs[-1].rank < worst[0].rank:
            worst = runs[-1], trace, verdict
    if worst is None:
        raise InputError("there is no trace to judge")
    _, trace, verdict = worst
    longest = options.longest_period(trace.time, trace.unit)
    record = verdict_record(formula, replace(verdict, fired={}), trace, options, longest)
    record.values["samples"] = sum(run.samples for run in runs)
    moment = _moment(verdict)
    record.plots = figures.signal_plots(formula, trace, verdict, causes(moment) if moment else [], longest)
    if moment and verdict.time is not None:
        record.plots.append(figures.robustness_plot(moment))
    if len(runs) > 1 or at_least is not None:
        _add_rates(record, runs, at_least)
        _add_runs(record, runs)
    refuse_vacuous(record, fired)
    return record
