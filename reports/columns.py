"""Fits tables and long words to the printed page. Widths are in units of the font size."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import NamedTuple

from reports.fonts import text_width
from reports.status import STATUSES, Json

PAGE_WIDTH = 58.0
_MOST_ROWS, _EXCERPT_ROWS = 50, 20  # of a longer table, only the start is printed
_WIDEST_WORD, _WIDEST_PIECE = 13.0, 7.0  # a word wider than any number breaks into pieces
_WIDEST_COLUMN, _PADDING, _HASH_WIDTH = 60.0, 1.1, 32.0
_BREAK = "\u200b"
_LONG_WORD = re.compile(r"[^ \n]{12,}")


class _Size(NamedTuple):
    """The widths of a column."""

    least: float
    most: float  # nothing wraps
    usual: float


def breakable(text: str) -> str:
    """The text with places to break in each word that is too wide for a column."""
    return _LONG_WORD.sub(lambda match: _BREAK.join(_pieces(match[0])), text)


def _pieces(word: str) -> Iterator[str]:
    if text_width(word) <= _WIDEST_WORD:
        yield word
        return
    start, width = 0, 0.0
    for index, character in enumerate(word):
        due = width + text_width(character) > _WIDEST_PIECE or (width > 3 and word[index - 1] in "_/\\,;=]")
        if due and not unicodedata.category(character).startswith("M"):
            yield word[start:index]
            start, width = index, 0.0
        width += text_width(character)
    yield word[start:]


def paginate(grid: Json) -> Json:
    """The table with column widths; in several parts, each with the first column, if it is wider than the page."""
    rows, note = grid["rows"], grid["note"]
    if (grid["length"] or 0) > _MOST_ROWS:
        rows = rows[:_EXCERPT_ROWS]
        note = f"{note} The first {len(rows)} of {grid['length']:,} rows are shown; evidence.json has all.".strip()
    sizes = [_column_size(cells) for cells in zip(grid["columns"], *rows, strict=True)]
    groups = [[0]] if sizes else []
    for index in range(1, len(sizes)):
        if sum(sizes[member].least for member in (*groups[-1], index)) > PAGE_WIDTH:
            groups.append([0])
        groups[-1].append(index)
    parts = [
        {
            "widths": _share([sizes[index] for index in group]),
            "numeric": [index in grid["numeric"] for index in group],
            "columns": [grid["columns"][index] for index in group],
            "cells": [row[index] for row in rows for index in group],
        }
        for group in groups
    ]
    return {"kind": "grid", "title": grid["title"], "note": note, "parts": parts}


def _column_size(cells: Sequence[str | Json | list[Json]]) -> _Size:
    least, widths = 1.0, []
    for cell in cells:
        spans = [{"text": cell, "style": ""}] if isinstance(cell, str) else [cell] if isinstance(cell, dict) else cell
        least = max([least, *map(_unbroken_width, spans)])
        widths.append(min(text_width(", ".join(span["text"] for span in spans)[:150]), _WIDEST_COLUMN))
    return _Size(least + _PADDING, max(least, *widths) + _PADDING, fmean(widths))


def _unbroken_width(span: Json) -> float:
    if span["style"] == "hash":
        return _HASH_WIDTH
    word = max(map(text_width, re.split(f"[ \n{_BREAK}]", span["text"][:300])))
    return word * (1.2 if span["style"] in (*STATUSES, "code") else 1)


def _share(sizes: Sequence[_Size]) -> list[float]:
    """Where text must wrap, the spare width goes by the usual cell, so that one long cell cannot take it."""
    if (spare := PAGE_WIDTH - sum(size.most for size in sizes)) >= 0:
        return [size.most + spare / len(sizes) for size in sizes]
    spare = max(PAGE_WIDTH - sum(size.least for size in sizes), 0)
    claims = [min(size.most - size.least, size.usual) for size in sizes]
    return [size.least + spare * claim / (sum(claims) or 1) for size, claim in zip(sizes, claims, strict=True)]
