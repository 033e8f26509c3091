"""Turns what a formula gave on a run into grounds for the judge, with the words for each."""

from types import MappingProxyType

from analyses.binding.logs import Trace
from analyses.judging.observation import Observation
from analyses.traces.stl import figures
from analyses.traces.stl.explain import causes
from analyses.traces.stl.judgement import Satisfaction
from analyses.traces.stl.promises import Fired, has_operator, trigger_of
from analyses.traces.stl.tautology import Ranges, cannot_fail
from analyses.traces.stl.watch import Moment
from specs.expressions.tree import FUTURE, Expression, Operation

UNLIMITED: Ranges = MappingProxyType({})


def run_ground(
    formula: Expression, satisfaction: Satisfaction, trace: Trace, ranges: Ranges = UNLIMITED
) -> Observation:
    """A formula on one run. Of the trace it needs only the name and the way to write a time."""
    return observation(formula, satisfaction, satisfaction.fired, ranges, sentence(formula, satisfaction, trace))


def observation(formula: Expression, worst: Satisfaction, fired: Fired, ranges: Ranges, words: str) -> Observation:
    """A formula on some runs, of which `words` describes the worst."""
    idle = vacuity(formula, fired, ranges) if worst.low > 0 else ""
    failure, pending = (words, "") if worst.high < 0 else ("", "" if worst.low > 0 else words)
    return Observation(chances=0 if idle else 1, met=words, idle=idle, failure=failure, pending=pending)


def vacuity(formula: Expression, fired: Fired, ranges: Ranges = UNLIMITED) -> str:
    """Why a pass on runs that together `fired` these triggers would show nothing; or nothing, if it would."""
    if cannot_fail(formula, ranges):
        return f"Vacuous: no trace could fail '{formula}'."
    for implication, on in fired.items():
        if not on and isinstance(implication, Operation):
            words = f"Vacuous: the trigger '{trigger_of(implication)}' never fired where its response could be judged."
            other = f" If '{implication}' has another trigger, write it as 'trigger -> response'."
            return words + (other if implication.operator == "or" else "")
    return ""


def telling_moment(satisfaction: Satisfaction) -> Moment | None:
    """Where the formula is first violated or first unknown, or where what never happened came nearest."""
    if satisfaction.low > 0 or satisfaction.doubt:
        return None
    violated, watches = satisfaction.high < 0, satisfaction.watches
    moments = [watch.first_violation if violated else watch.first_unknown for watch in watches]
    if violated and not any(moments):
        moments = [watch.nearest_miss for watch in watches]
    return min(filter(None, moments), key=lambda moment: moment.time, default=None)


def sentence(formula: Expression, satisfaction: Satisfaction, trace: Trace) -> str:
    """What one run showed. Anything but a pass names the run."""
    if satisfaction.low > 0:
        if not has_operator(formula, FUTURE):
            return "The formula holds at every sample."
        tail = f", but the last {satisfaction.undecided_tail:.6g} {trace.unit} could not be judged"
        return f"The formula holds{tail if satisfaction.undecided_tail else ''}."
    where = f" in {trace.name}" if trace.name else ""
    if doubt := satisfaction.doubt:
        return f"Undecided{where}: {'' if doubt.time is None else f'at {_when(doubt.time, trace)}, '}{doubt.cause}."
    moment = telling_moment(satisfaction)
    if moment is None and satisfaction.high < 0:
        return f"Violated{where}: '{formula}' is false of the run as a whole."
    if moment is None:
        return f"Undecided{where}: the formula's window is endless, reaches past the end of the run, or has no sample."
    cause = causes(moment)[-1]
    if satisfaction.high > 0:
        hint = "; raise max_gap (--max-gap) if such gaps are acceptable" if " gap " in cause.lack else ""
        return f"Undecided{where}: at {_when(cause.time, trace)}, {cause.lack}{hint}."
    opening = f"First violated{where}"
    if satisfaction.time is None:
        opening = f"Violated{where}, since what must happen never does; it comes nearest"
    later = "" if cause.time == moment.time else f" at {_when(cause.time, trace)}"
    values = f", with {figures.values_text(cause.signals)}" if cause.signals else ""
    truth = "true" if cause.truth > 0 else "false"
    return f"{opening} at {_when(moment.time, trace)}: '{cause.formula}' is {truth}{later}{values}."


def _when(time: float, trace: Trace) -> str:
    return trace.stamp(trace.sample_at(time)) if trace.stamp else f"{time:.13g} {trace.unit}"
