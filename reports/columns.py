"""Fits tables and long words to the printed page. Widths are in units of the font size."""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from reports.fonts import text_width
from reports.status import STATUSES, Json

PAGE_WIDTH = 58.0
_MOST_ROWS, _EXCERPT_ROWS = 50, 20  # of a longer table, only the start is printed
_WIDEST_WORD, _WIDEST_PIECE = 13.0, 7.0  # a word wider than any number breaks into pieces
_WIDEST_COLUMN, _PADDING, _HASH_WIDTH = 60.0, 1.1, 32.0
_BREAK = "\u200b"
_LONG_WORD = re.compile(r"[^ \n]{12,}")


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
        if sum(sizes[member][0] for member in (*groups[-1], index)) > PAGE_WIDTH:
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


def _column_size(cells: Sequence[str | Json | list[Json]]) -> tuple[float, float]:
    """The least width of a column, and the width at which nothing in it wraps."""
    least = most = 1.0
    for cell in cells:
        spans = [{"text": cell, "style": ""}] if isinstance(cell, str) else [cell] if isinstance(cell, dict) else cell
        for span in spans:
            if span["style"] == "hash":
                least = max(least, _HASH_WIDTH)
            else:
                word = max(map(text_width, re.split(f"[ \n{_BREAK}]", span["text"][:300])))
                least = max(least, word * (1.2 if span["style"] in (*STATUSES, "code") else 1))
        most = max(most, sum(text_width(span["text"][:150]) + 1 for span in spans) - 1)
    return least + _PADDING, max(least, min(most, _WIDEST_COLUMN)) + _PADDING


def _share(sizes: Sequence[tuple[float, float]]) -> list[float]:
    """Each column has its least width, and of the rest a share by how much more it could use."""
    least, most = (sum(widths) for widths in zip(*sizes, strict=True))
    if most <= PAGE_WIDTH or most == least:
        return [wanted + max(PAGE_WIDTH - most, 0) / len(sizes) for _, wanted in sizes]
    share = max(PAGE_WIDTH - least, 0) / (most - least)
    return [needed + share * (wanted - needed) for needed, wanted in sizes]
