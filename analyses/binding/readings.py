"""Refuses an expression where the values of its names show that it would not mean what it seems to."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from analyses.binding.columns import refuse_percentage
from specs.errors import InputError
from specs.expressions.numeric import evaluate
from specs.expressions.tree import COMPARISONS, Expression, Name, Number, Operation, names, percent_limits, walk

INEXACT_INTEGERS = (2**53, 2.0**64)  # those of 64 bits that float64 rounds


def refuse_misreadings(expression: Expression, values: Mapping[str, ArrayLike], source: str = "") -> None:
    """`values` has some of the values that each name takes."""
    for name, limit in percent_limits(expression).items():
        refuse_percentage(name, limit, np.asarray(values.get(name, ()), float), source)
    for node in walk(expression):
        match node:
            case Operation(">", (Name(name) as signal, Number(implied=True))) if np.less(values[name], 0).any():
                cause = f"'{name}' stands as a truth value, but is negative at times, which can be true or false"
                raise InputError(f"{cause}; write {signal} != 0 or {signal} > 0", source or None)


def refuse_rounded_integers(formula: Expression, signals: Mapping[str, ArrayLike], source: str) -> None:
    """Identifiers and nanosecond stamps lose their last digits as floats, which must not decide a comparison."""
    low, high = INEXACT_INTEGERS
    for node in walk(formula):
        if not (isinstance(node, Operation) and node.operator in COMPARISONS):
            continue
        if not names(node)[1:] and all(abs(part.value) < low for part in walk(node) if isinstance(part, Number)):
            continue
        for name in names(node):
            size = np.abs(signals[name])
            if (rounded := (size >= low) & (size < high)).any():
                with np.errstate(all="ignore"):
                    margin = np.abs(np.subtract(*(evaluate(side, signals) for side in node.operands)))
                    close = rounded & (margin <= np.spacing(size))
                if close.any():
                    cause = f"'{name}' is above 2^53, where whole numbers lose the digits that decide '{node}'"
                    raise InputError(f"{cause}; subtract an offset in the log", source or None)
