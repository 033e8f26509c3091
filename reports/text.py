"""Numbers and users' text, as every report prints them."""

import re

from analyses.evidence import Cell

# Controls, surrogates and non-characters, which XML and PDF/A forbid, and the marks that reorder the text after them.
_HIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")


def code_point(character: str) -> str:
    return f"[U+{ord(character):04X}]"


def visible(text: str) -> str:
    """The text with each character that would hide, or break a file, spelled as its code point."""
    return _HIDDEN.sub(lambda match: code_point(match[0]), text)


def one_line(text: str) -> str:
    return " ".join(visible(text).split())


def shorten(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"


def cell_text(cell: Cell, digits: int | None = 6) -> str:
    """A value as text. With `digits=None` a number keeps all of its digits."""
    if cell is None:
        return "–"
    if isinstance(cell, bool):
        return "yes" if cell else "no"
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 1e15:
            return str(int(cell))
        rounded = repr(cell) if digits is None else f"{cell:.{digits}g}"
        # A share of 0.9999999 must not read as all of it.
        return repr(cell) if rounded == "1" else rounded
    return str(cell)


def time_text(stamp: str) -> str:
    return stamp.replace("T", " ").replace("Z", " UTC")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
