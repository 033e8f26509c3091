"""Traces a verdict down the formula, to the comparisons and samples that it comes from."""

import math
from dataclasses import dataclass

import numpy as np

from analyses.traces.stl.reach import shifts
from analyses.traces.stl.tree import STEPS, is_atom
from analyses.traces.stl.visitor import HIGH, LOW, robustness
from analyses.traces.stl.watch import Moment
from specs.expressions.tree import changes, names

MAX_CAUSES = 12
FALSE, UNKNOWN, TRUE = -1, 0, 1


@dataclass(frozen=True)
class Cause:
    formula: str
    time: float
    truth: int
    robustness: float
    signals: dict[str, float | str]
    lack: str  # for what is unknown: why


def _truths(moment: Moment, cells: slice) -> tuple[np.ndarray, np.ndarray]:
    """The truth at each cell, and the bound that shows it."""
    low, high = (moment.evaluation.visit(moment.node, side)[cells] for side in (LOW, HIGH))
    return (low > 0).astype(int) - (high < 0), np.where(high < 0, high, low)


def _truth(moment: Moment) -> int:
    return int(_truths(moment, slice(moment.cell, moment.cell + 1))[0][0])


def _below(moment: Moment) -> list[Moment]:
    """The operands, each at the cell that matters most, that have a part in this node's truth."""
    evaluation, node, cell = moment.evaluation, moment.node, moment.cell
    operator, truth = node.source.operator, _truth(moment)
    early, late = shifts(node, evaluation.trace.unit)
    found = []
    for index, child in enumerate(node.children):
        cells = slice(cell, cell + 1)
        if operator in STEPS:
            cells = slice(max(0, cell + STEPS[operator]), cell + STEPS[operator] + 1)
        elif early or late:
            start, end = (early, late) if index == len(node.children) - 1 else (min(early, 0), max(late, 0))
            cells = evaluation.timeline.between(moment.time + start, moment.time + end)
        wanted = -truth if operator == "not" or (operator == "implies" and index == 0) else truth
        truths, bounds = _truths(Moment(evaluation, child, cell), cells)
        if len(matching := np.flatnonzero(truths == wanted)):
            # Where every instant of the window failed, the one that came nearest says the most.
            nearest = operator in ("eventually", "once") and truth == FALSE
            chosen = matching[np.argmax(bounds[matching])] if nearest else matching[0]
            found.append(Moment(evaluation, child, cells.start + int(chosen)))
    if operator == "and" and truth == FALSE:
        return [min(found, key=lambda part: evaluation.visit(part.node, HIGH)[part.cell])]
    return found


def _cause(moment: Moment, last: bool) -> Cause:
    trace, timeline, formula = moment.evaluation.trace, moment.evaluation.timeline, moment.node.written
    truths, bounds = _truths(moment, slice(moment.cell, moment.cell + 1))
    seen, sample = moment.cell not in timeline.unseen, timeline.sample(moment.cell)
    used = (*names(formula), *map(str, changes(formula))) if is_atom(formula) and seen else ()
    values = {name: float(trace.signals[name][sample]) for name in used}
    signals: dict[str, float | str] = {
        name: trace.states.get(name, {}).get(value, value) for name, value in values.items()
    }
    lack = ""
    if last and truths[0] == UNKNOWN:
        if moment.cell == len(timeline) - 1:
            lack = "a window reaches past the end of the trace"
        elif not seen:
            lack = f"the samples have a gap of {trace.time[sample + 1] - trace.time[sample]:.6g} {trace.unit}"
        elif missing := [name for name, value in values.items() if math.isnan(value)]:
            lack = f"'{missing[0]}' is missing"
            if (own := trace.sampled.get(missing[0])) is not None and not own[sample]:
                begun = not np.isnan(trace.signals[missing[0]][:sample]).all()
                late = "; if it only starts late, write the like of always[1s,inf](...)"
                lack += ", in a gap between its samples" if begun else late
        else:
            lack = f"'{formula}' is undefined" if is_atom(formula) else f"the window of '{formula}' has no sample"
    time = moment.time if seen else float(trace.time[sample])
    return Cause(str(formula), time, int(truths[0]), robustness(bounds[0]) if truths[0] else math.nan, signals, lack)


def causes(moment: Moment) -> list[Cause]:
    """The sub-formulas that decide this one, from the top down. The last is the one to tell first."""
    found: list[Cause] = []
    pending, leaves = [moment], 0
    while pending and leaves < MAX_CAUSES:
        current = pending.pop()
        timeline = current.evaluation.timeline
        unseen = current.cell == len(timeline) - 1 or (not timeline.dense and current.cell in timeline.unseen)
        below = [] if unseen else _below(current)
        found.append(_cause(current, last=not below))
        pending += reversed(below)
        leaves += not below
    return found
