"""Numbers and users' text, as every report prints them."""

import re
from collections.abc import Mapping
from typing import Any

from analyses.evidence import Cell, Side
from analyses.outward import rounded

# Controls, surrogates and non-characters, which XML and PDF/A forbid, and the marks that reorder the text after them.
_HIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")
_LAST_NUMBER = re.compile(r"(?<=[\s(\[=])[-+−]?\d[\d.,e+-]*\Z")


def code_point(character: str) -> str:
    return f"[U+{ord(character):04X}]"


def visible(text: str) -> str:
    """The text with each character that would hide, or break a file, spelled as its code point."""
    return _HIDDEN.sub(lambda match: code_point(match[0]), text)


def one_line(text: str) -> str:
    return " ".join(visible(text).split())


def shorten(text: str, length: int) -> str:
    """The start of a number would read as another number, so it goes too."""
    return text if len(text) <= length else _LAST_NUMBER.sub("", text[: length - 1]) + "…"


def cell_text(cell: Cell, digits: int | None = 6, side: Side | None = None) -> str:
    """A value as text. With `digits=None` a number keeps all of its digits. A bound on a `side` is rounded outward."""
    if cell is None:
        return "–"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 1e15:
            return str(int(cell))
        text = repr(cell) if digits is None else f"{rounded(cell, f'.{digits}g', side):.{digits}g}"
        # A share of 0.9999999 must not read as all of it.
        return repr(cell) if text == "1" else text
    return str(cell)


def describe(value: Any, length: int = 400, digits: int | None = None) -> str:
    """JSON data as a short line."""

    def nested(entry: Any) -> str:
        text = describe(entry, length, digits)
        return f"{{{text}}}" if isinstance(entry, dict) else text

    if isinstance(value, dict):
        text = "; ".join(f"{name}: {nested(entry)}" for name, entry in value.items() if entry not in (None, {}))
    elif isinstance(value, list):
        text = "[" + ", ".join(map(nested, value[: length // 2])) + "]"
    else:
        text = cell_text(value, digits)
    return shorten(text, length)


def value_text(record: Mapping[str, Any], name: str) -> str:
    return cell_text(record["values"][name], side=record.get("bounds", {}).get(name))


def time_text(stamp: str) -> str:
    return stamp.replace("T", " ").replace("Z", " UTC")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
