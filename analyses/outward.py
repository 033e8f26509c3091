"""Prints a guarantee so that it claims no more than was shown: a lower bound rounded down, an upper bound up."""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Decimal, localcontext

from analyses.evidence import Side

_INTERVAL_COLUMNS: dict[str, Side] = {"low": "lower", "high": "upper"}


def rounded(value: float, spec: str, side: Side | None) -> float:
    """The value at the precision of a format such as `.4g`, `.4f` or `.2%`. Without a side it is left as it is."""
    if side is None or not math.isfinite(value):
        return value
    with localcontext(rounding=ROUND_FLOOR if side == "lower" else ROUND_CEILING):
        text = format(Decimal(repr(float(value))), spec)  # the digits that the record's JSON has, so 0.3 stays 0.3
    return float(text.replace("%", "e-2")) + 0.0  # never -0


def bound_text(value: float, spec: str, side: Side | None) -> str:
    return format(rounded(value, spec, side), spec)


def interval_text(ends: Sequence[float], spec: str, form: str = "[{}, {}]") -> str:
    return form.format(bound_text(ends[0], spec, "lower"), bound_text(ends[1], spec, "upper"))


def column_side(name: str, bounds: Mapping[str, Side]) -> Side | None:
    """`bounds` is that of the table's record."""
    return bounds.get(name) or _INTERVAL_COLUMNS.get(name)
