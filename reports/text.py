"""Numbers and users' text, as every report prints them."""

import re
import unicodedata

from analyses.evidence import Cell

# Controls, surrogates and non-characters, which XML and PDF/A forbid, and the marks that reorder the text after them.
_HIDDEN = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]")
_WIDTHS = {**dict.fromkeys(" .,:;'|!iIjl()[]ft", 0.3), **dict.fromkeys("mwMW%@…—", 0.86)}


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


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def text_width(text: str) -> float:
    """A generous estimate of the printed width, in units of the font size."""
    return sum(
        _WIDTHS.get(character)
        or (1.0 if unicodedata.east_asian_width(character) in "WF" else 0.66 if character.isupper() else 0.54)
        for character in text
    )


def fit(text: str, width: float) -> str:
    """The text cut in the middle to a width in units of the font size: names mostly differ at their ends."""
    kept, fitted = min(len(text) - 1, int(width * 3.4)), text
    while text_width(fitted) > width and kept > 0:
        fitted = text[: (kept + 1) // 2] + "…" + text[len(text) - kept // 2 :]
        kept -= 1
    return fitted
