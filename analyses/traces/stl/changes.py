"""Adds `prev(y)` and `rate(y)` to a trace's signals, from each signal's own samples."""

from dataclasses import replace

import numpy as np

from analyses.binding.logs import Trace
from analyses.binding.time import Floats
from specs.expressions.tree import SECONDS, Expression, Name, Operation, changes, names


def too_early(change: Operation) -> str:
    """The name of the signal that is 1 where the change is undefined only for want of an earlier sample."""
    return f"before {change}"


class Changes:
    """Takes the blocks of one trace in turn."""

    def __init__(self, formula: Expression) -> None:
        self._changes = changes(formula)[::-1]  # the inner ones first
        # The last two samples of each one's operand, as rows of time, value, and whether it was too early.
        self._recent = {change: np.array([[np.nan] * 2, [np.nan] * 2, [1.0] * 2]) for change in self._changes}

    def added_to(self, block: Trace) -> Trace:
        if not self._changes:
            return block
        signals = dict(block.signals)
        for change in self._changes:
            signals[str(change)], signals[too_early(change)] = self._computed(change, block, signals)
        return replace(block, signals=signals)

    def _computed(self, change: Operation, block: Trace, signals: dict[str, Floats]) -> tuple[Floats, Floats]:
        (operand,), (name,) = change.operands, names(change)
        if isinstance(operand, Name):
            values, early = signals[name], np.zeros(len(block.time))
        else:
            assert isinstance(operand, Operation)
            values, early = signals[str(operand)], signals[too_early(operand)]
        unknown = np.isnan(signals[name])
        own = block.sampled.get(name, np.ones(len(values), bool)) | unknown
        samples = np.hstack([self._recent[change], [block.time[own], values[own], early[own]]])
        self._recent[change] = samples[:, -2:]
        (time, value, was_early), latest = samples, np.cumsum(own)
        with np.errstate(all="ignore"):
            found = np.diff(value) / (np.diff(time) * float(SECONDS[block.unit]))
        return (found if change.operator == "rate" else value[:-1])[latest], was_early[latest] * ~unknown
