"""For the checks that do not yet hand a finding to the judge."""

from collections.abc import Iterable

from analyses.binding.logs import Trace
from analyses.evidence import Record
from analyses.judging.judge import judge
from analyses.traces.stl.finding import CLAUSE, CONFIDENCE, formula_finding
from analyses.traces.stl.promises import Fired, trigger_of
from analyses.traces.stl.trace import Options
from specs.expressions.tree import Expression

__all__ = ["CLAUSE", "CONFIDENCE", "assess", "refuse_vacuous"]


def refuse_vacuous(record: Record, fired: Fired) -> None:
    idle = [part for part, happened in fired.items() if not happened]
    if idle and record.outcome == "holds":
        record.outcome = "inconclusive"
        record.reason = f"Vacuous: the trigger '{trigger_of(idle[0])}' never fired where its response could be judged."


def assess(formula: Expression, traces: Iterable[Trace], options: Options | None = None) -> Record:
    return judge(formula_finding(formula, traces, options))
