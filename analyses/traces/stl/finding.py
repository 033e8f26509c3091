"""The finding of a formula on one run or many."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from analyses import intervals
from analyses.binding.logs import Trace
from analyses.conformal import lower_threshold, scores_needed
from analyses.evidence import Cell, Outcome, Plot, Series, Table
from analyses.judging.finding import Finding, Open
from analyses.judging.statistic import SHARE, Figure, Statistic
from analyses.traces.lines import line
from analyses.traces.stl import figures, grounds
from analyses.traces.stl.explain import causes
from analyses.traces.stl.grounds import UNLIMITED
from analyses.traces.stl.judgement import Satisfaction
from analyses.traces.stl.offline import judge
from analyses.traces.stl.promises import Fired, fired_in_any, trigger_of
from analyses.traces.stl.second_opinion import SecondOpinion
from analyses.traces.stl.spelling import add_absent_states
from analyses.traces.stl.tautology import Ranges
from analyses.traces.stl.trace import Options
from analyses.traces.stl.visitor import robustness
from specs.errors import InputError
from specs.expressions.states import with_states
from specs.expressions.tree import Expression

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
    fired: Fired
    owner: str  # such as its patient; empty if it has none

    @classmethod
    def of(cls, trace: Trace, found: Satisfaction) -> "_Run":
        owner = trace.origin.owner if trace.origin else ""
        return cls(trace.name, len(trace.time), found.low, found.high, found.robustness, found.time, found.fired, owner)

    @property
    def state(self) -> Outcome:
        return "violated" if self.high < 0 else "holds" if self.low > 0 else "inconclusive"

    @property
    def rank(self) -> tuple[int, float]:
        """The worst run comes first."""
        return ("violated", "inconclusive", "holds").index(self.state), self.high


@dataclass(frozen=True)
class _Rate:
    """The share of some runs that satisfy the formula."""

    figure: Figure
    tally: str

    @classmethod
    def of(cls, runs: Sequence[_Run], which: str = "") -> "_Rate":
        """An undecided run counts against the lower end, and for the upper end."""
        satisfied, possibly = np.array([run.low > 0 for run in runs]), np.array([run.high > 0 for run in runs])
        owners, codes = np.unique([run.owner or run.name for run in runs], return_inverse=True)
        groups = codes if len(owners) < len(runs) and any(run.owner for run in runs) else None
        low, high = (intervals.proportion(hits, groups, CONFIDENCE) for hits in (satisfied, possibly))
        figure = Figure(float(satisfied.mean()), SHARE, (low[0], high[1]), len(runs if groups is None else owners))
        tally = f"{satisfied.sum()} of {len(runs)} runs{which} satisfy the formula"
        if groups is not None:
            tally += f"; those with one {runs[0].owner.split(' = ')[0] or 'owner'} are not independent"
        return cls(figure, tally)


def _weakest_rate(runs: Sequence[_Run], at_least: float) -> _Rate:
    """Runs in which a trigger never fired cannot make up for those in which it did, so each has a rate of its own."""
    rates = []
    for implication in runs[0].fired:
        tested = [run for run in runs if run.fired[implication] or run.state == "inconclusive"]
        if 0 < len(tested) < len(runs):
            rates.append(_Rate.of(tested, f" with the trigger '{trigger_of(implication)}'"))
    rates.append(_Rate.of(runs))
    return min(rates, key=lambda rate: (rate.figure.possible[1] >= at_least, rate.figure.possible[0]))


def _add_runs(finding: Finding, runs: Sequence[_Run], rate: _Rate) -> None:
    counts = Counter(run.state for run in runs)
    finding.values |= {"runs": len(runs), "runs_violated": counts["violated"], "runs_undecided": counts["inconclusive"]}
    if runs[0].fired:
        finding.values["runs_triggered"] = min(sum(run.fired[part] for run in runs) for part in runs[0].fired)
    finding.values["satisfaction_rate"] = rate.figure.value
    finding.intervals["satisfaction_rate"] = rate.figure.possible
    if len(runs) >= scores_needed(1 - CONFIDENCE):
        bound = lower_threshold(np.array([run.low for run in runs]), 1 - CONFIDENCE)
        finding.values["robustness_bound"], finding.bounds["robustness_bound"] = robustness(bound), "lower"
        finding.details["robustness_bound"] = f"A new run reaches this robustness with probability {CONFIDENCE:g}."
    finding.assumptions.append("The rate and the bound take the runs as independent draws from the same conditions.")
    ranked = sorted(runs, key=lambda run: run.rank)
    rows: list[list[Cell]] = [[run.name, run.state, run.robustness, run.time] for run in ranked[:MAX_RUNS_LISTED]]
    finding.tables.append(Table("The worst runs", ["Run", "Outcome", "Robustness", "First violation"], rows))
    margins = np.sort([run.robustness for run in runs if math.isfinite(run.robustness)])
    if len(margins):
        series = [line("runs", np.arange(1.0, len(margins) + 1), margins), Series("hline", y=[0.0], tone="reference")]
        finding.plots.append(Plot("Robustness of each decided run", series, "run, worst first", "robustness"))


def run_figures(formula: Expression, found: Satisfaction, unit: str, options: Options, longest: float) -> Finding:
    """The figures of one run, without grounds or plots. Over `longest` without a sample is a gap."""
    finding = Finding(CLAUSE, f"STL robustness in {'dense' if options.dense else 'discrete'} time")
    finding.details = {"formula": str(formula), "time_unit": unit}
    if not math.isnan(found.robustness):
        finding.values["robustness"] = found.robustness
    elif math.isfinite(found.high):
        finding.values["robustness_at_most"] = robustness(found.high)
    if found.time is not None:
        finding.values["first_violation"] = found.time
        finding.values["episodes"] = sum(watch.episode_count for watch in found.watches)
    finding.values["undecided_tail"] = found.undecided_tail
    between = "A value holds until the next sample" if options.dense else "Signals are judged at their samples only"
    gaps = f"over {longest:.6g} {unit} without a sample is a gap" if math.isfinite(longest) else "no gap counts"
    finding.assumptions.append(f"{between}; {gaps}.")
    if moment := grounds.telling_moment(found):
        finding.tables.append(figures.cause_table(causes(moment), unit))
    return finding


def _explained(formula: Expression, found: Satisfaction, trace: Trace, options: Options) -> Finding:
    longest, moment = options.longest_period(trace.usual_period, trace.unit), grounds.telling_moment(found)
    finding = run_figures(formula, found, trace.unit, options, longest)
    if held := trace.origin and trace.origin.held:
        finding.assumptions.append(
            f"At the samples of other signals, each of {', '.join(held)} keeps its last value unless it has a gap. "
            "Its first value also stands for up to one of its periods before it."
        )
    finding.plots = figures.signal_plots(formula, trace, found, causes(moment) if moment else [], longest)
    if moment and found.time is not None:
        finding.plots.append(figures.robustness_plot(moment))
    return finding


def formula_finding(
    formula: Expression,
    traces: Iterable[Trace],
    options: Options | None = None,
    at_least: float | None = None,
    ranges: Ranges = UNLIMITED,
    second: SecondOpinion | None = None,
) -> Finding:
    """Every run must satisfy the formula or, with `at_least`, that share of the runs that put it to the test.

    The worst run is explained. `ranges` are those of signals that cannot take every value, such as a flag.
    """
    options = options or Options()
    runs: list[_Run] = []
    worst: tuple[_Run, Trace, Satisfaction] | None = None
    written, known = formula, defaultdict[str, dict[float, str]](dict)
    for trace in traces:
        formula = with_states(written, trace.states)
        if worst and trace.states.keys() != worst[1].states.keys():
            raise InputError("a signal is text in one log and numbers in another", trace.name)
        for signal, states in trace.states.items():
            known[signal].update(states)
        found = judge(formula, trace, options)
        runs.append(_Run.of(trace, found))
        if worst is None or runs[-1].rank < worst[0].rank:
            worst = runs[-1], trace, found
        if second and second.thorough:
            second.ask(formula, trace, found, worst=worst[1] is trace)
    if worst is None:
        raise InputError("there is no trace to judge")
    _, trace, found = worst
    finding, words = _explained(formula, found, trace, options), grounds.sentence(formula, found, trace)
    finding.values["samples"] = sum(run.samples for run in runs)
    add_absent_states(finding, formula, known, may_pass=found.low > 0 or at_least is not None)
    if second:
        if not second.thorough:
            second.ask(formula, trace, found, worst=True)
        confirmed, finding.details["second_opinion"] = second.recorded()
        finding.values |= {"samples_cross_checked": confirmed} if second.thorough else {}
    fired = fired_in_any(run.fired for run in runs)
    if len(runs) > 1 or at_least is not None:
        rate = _weakest_rate(runs, at_least or 0.0)
        _add_runs(finding, runs, rate)
        tally = f"{sum(run.low > 0 for run in runs)} of {len(runs)} runs satisfy the formula"
        words = f"{tally if at_least is None else rate.tally}.{'' if found.low > 0 else f' {words}'}"
    if at_least is None:
        finding.grounds.append(grounds.observation(formula, found, fired, ranges, words))
        return finding
    idle = grounds.vacuity(formula, fired, ranges)
    if idle:
        finding.grounds.append(Open(idle, "statistical"))
    if not idle or found.high < 0:
        size = f"{CONFIDENCE:.0%} interval"
        finding.grounds.append(Statistic.limit("satisfaction_rate", rate.figure, ">=", at_least, f"{words} ", size))
    return finding
