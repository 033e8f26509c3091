"""Fits tables and long words to the printed page. Widths are in units of the font size."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from reports.content.blocks import Grid
from reports.fonts import text_width
from reports.status import STATUSES, Json

PAGE_WIDTH = 58.0
_ROWS, _MINOR_ROWS = (50, 20), (16, 5)  # of a table with more rows than the first, only the second are printed
_WIDEST_WORD, _WIDEST_PIECE = 13.0, 7.0  # a word wider than any number breaks into pieces
_WIDEST_COLUMN, _PADDING, _HASH_WIDTH = 60.0, 1.1, 32.0
_BREAK = "\u200b"
_SHORT_TABLE, _SHORT_CELL = 7, 8  # in rows, and in lines: what is short is kept on one page
_GAP = re.compile(f"[ \n{_BREAK}]")
_MARGIN = 1.25  # for bold type, wide letters and the gap after a column of numbers
_LONG_WORD, _PLAIN = re.compile(r"[^ \n]{12,}"), re.compile(r"[ -~–]*")
_Cell = str | Json | list[Json]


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


def excerpt(grid: Grid) -> Grid:
    most, shown = _MINOR_ROWS if grid.minor else _ROWS
    if (grid.length or 0) <= most:
        return grid
    note = f"{grid.note} The first {shown} of {grid.length:,} rows are shown; evidence.json has all."
    return replace(grid, rows=grid.rows[:shown], note=note.strip())


def paginate(grid: Json) -> Json:
    """The table with column widths; in several parts, each with the first column, if it is wider than the page."""
    sizes = [_column_size(cells) for cells in zip(grid["columns"], *grid["rows"], strict=True)]
    groups = [[0]] if sizes else []
    for index in range(1, len(sizes)):
        if sum(sizes[member].least for member in (*groups[-1], index)) > PAGE_WIDTH:
            groups.append([0])
        groups[-1].append(index)
    parts = [_part(grid, group, _share([sizes[index] for index in group])) for group in groups]
    return {"kind": "grid", "title": grid["title"], "note": grid["note"], "parts": parts}


def _part(grid: Json, columns: list[int], widths: list[float]) -> Json:
    rows = [[row[index] for index in columns] for row in (grid["columns"], *grid["rows"])]
    lines = [max(map(_most_lines, row, widths)) for row in rows]
    return {
        "widths": widths,
        "numeric": [index in grid["numeric"] for index in columns],
        "columns": rows[0],
        "cells": [cell for row in rows[1:] for cell in row],
        "single": [count == 1 for count in lines],  # typst lays out a row twice unless it is told the height
        "tall": max(lines) > _SHORT_CELL,
        "short": sum(lines) <= _SHORT_TABLE + 1,
    }


def _most_lines(cell: _Cell, width: float) -> int:
    """About how many lines the cell takes: 1 only if it is plain Latin text that fits with room to spare."""
    text = _text_of(cell)
    lines = sum(1 + int(_MARGIN * text_width(line) / (width - _PADDING)) for line in text.split("\n"))
    return lines if isinstance(cell, str) and _PLAIN.fullmatch(text) else max(lines, 2)


def _spans(cell: _Cell) -> list[Json]:
    if isinstance(cell, str):
        return [{"text": cell, "style": ""}]
    return [cell] if isinstance(cell, dict) else cell


def _text_of(cell: _Cell) -> str:
    return cell if isinstance(cell, str) else ", ".join(span["text"] for span in _spans(cell))


def _column_size(cells: Sequence[_Cell]) -> _Size:
    least = max([1.0, *(_unbroken_width(span) for cell in cells for span in _spans(cell))])
    widths = [min(text_width(_text_of(cell)[:150]), _WIDEST_COLUMN) for cell in cells]
    return _Size(least + _PADDING, max(least, *widths) + _PADDING, sum(widths) / len(widths))


def _unbroken_width(span: Json) -> float:
    if span["style"] == "hash":
        return _HASH_WIDTH
    word = max(map(text_width, _GAP.split(span["text"][:300])))
    return word * (1.2 if span["style"] in (*STATUSES, "code") else 1)


def _share(sizes: Sequence[_Size]) -> list[float]:
    """Where text must wrap, the spare width goes by the usual cell, so that one long cell cannot take it."""
    if (spare := PAGE_WIDTH - sum(size.most for size in sizes)) >= 0:
        return [size.most + spare / len(sizes) for size in sizes]
    spare = max(PAGE_WIDTH - sum(size.least for size in sizes), 0)
    claims = [min(size.most - size.least, size.usual) for size in sizes]
    return [size.least + spare * claim / (sum(claims) or 1) for size, claim in zip(sizes, claims, strict=True)]
