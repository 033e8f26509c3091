"""Compares a stored record with the one that a recheck built again. Both are JSON data."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from analyses.evidence import Record

Json = Mapping[str, Any]

# Another processor may sum in another order. A number near zero takes its scale from its interval or its neighbours.
RELATIVE_TOLERANCE, ABSOLUTE_TOLERANCE, SHARE_OF_INTERVAL, SHARE_OF_LARGEST = 1e-3, 1e-6, 1e-2, 1e-5
_DECIMAL = re.compile(r"(-?\d+\.\d+(?:e[-+]?\d+)?|-?\d+e[-+]\d+)")
_VERDICT = ("outcome", "basis", "required")
_SCOPE = ("proofs", "arithmetic")  # the details that say how far a proof goes
# The plan gives the ID, and the hashes are compared with the files themselves.
_OTHER_FIELDS = [key for key in Record.__dataclass_fields__ if key not in (*_VERDICT, "values", "id", "hashes")]


def differences(stored: Json, again: Json) -> Iterator[str]:
    """In any field, as between two records from the same code."""
    yield from contradictions(stored, again)
    for name in sorted(stored["values"].keys() ^ again["values"].keys()):
        yield from _differences(name, stored["values"].get(name), again["values"].get(name))
    for key in _OTHER_FIELDS:
        was, now = (sorted(each[key]) if key == "intervals" else each.get(key) for each in (stored, again))
        yield from _differences(key, was, now)


def contradictions(stored: Json, again: Json) -> Iterator[str]:
    """In what both state as fact. Another release may word a result differently, and give other figures beside it."""
    for key in _VERDICT:
        yield from _differences(f"its '{key}'", stored[key], again[key])
    for name in (name for name in stored["values"] if name in again["values"]):
        low, high = again["intervals"].get(name, (0, 0))
        floor = 0 if name == "failure_probability" else ABSOLUTE_TOLERANCE  # a rare one lies below the tolerance
        margin = max(floor, SHARE_OF_INTERVAL * (high - low))
        yield from _differences(name, stored["values"][name], again["values"][name], margin)
        if name in stored["intervals"] and name in again["intervals"]:
            ends = stored["intervals"][name], again["intervals"][name]
            yield from _differences(f"the interval of {name}", *ends, margin)
    for key in (key for key in _SCOPE if stored["outcome"] == "holds" and key in again["details"]):
        yield from _differences(f"details.{key}", stored["details"].get(key), again["details"][key])
    if stored["counterexample"] and again["counterexample"]:
        for key in ("inputs", "outputs"):
            yield from _differences(
                f"counterexample.{key}", stored["counterexample"][key], again["counterexample"][key]
            )


def _differences(place: str, stored: Any, found: Any, margin: float = ABSOLUTE_TOLERANCE) -> Iterator[str]:
    if stored == found and type(stored) is type(found):
        return
    if isinstance(stored, dict) and isinstance(found, dict) and stored.keys() == found.keys():
        for key in stored:
            yield from _differences(f"{place}.{key}", stored[key], found[key], margin)
    elif isinstance(stored, list) and isinstance(found, list) and len(stored) == len(found):
        largest = max((abs(each) for each in found if isinstance(each, float)), default=0.0)
        for index, pair in enumerate(zip(stored, found, strict=True)):
            yield from _differences(f"{place}[{index}]", *pair, max(margin, SHARE_OF_LARGEST * largest))
    elif not _agree(stored, found, margin):
        yield f"{place} is {_shown(found)}, not {_shown(stored)}"


def _agree(stored: Any, found: Any, margin: float) -> bool:
    """Whole numbers are counts, and must be equal. Decimals may differ by rounding, inside a text too."""
    if isinstance(stored, str) and isinstance(found, str):
        was, now = _DECIMAL.split(stored), _DECIMAL.split(found)
        decimals = zip(was[1::2], now[1::2], strict=False)
        return was[::2] == now[::2] and all(_agree(float(old), float(new), margin) for old, new in decimals)
    if type(stored) not in (int, float) or type(found) not in (int, float):
        return False
    if stored % 1 == found % 1 == 0:
        return bool(stored == found)
    return math.isclose(stored, found, rel_tol=RELATIVE_TOLERANCE, abs_tol=margin)


def _shown(value: Any) -> str:
    text = "absent" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
    return text if len(text) <= 200 else f"{text[:200]}..."
