"""A record's tables and values, as text."""

from collections.abc import Mapping, Sequence

from analyses.evidence import Cell, Side
from analyses.outward import bound_text, column_side
from reports.content.blocks import Grid, Measures
from reports.content.counterexample import is_counterexample
from reports.content.glossary import gloss
from reports.status import Json
from reports.text import cell_text, shorten, value_text

MOST_ROWS, MOST_COLUMNS = 1000, 40
_FLOAT32_DIGITS = 9  # they tell any two float32 numbers apart
# Their zeros do not mean "none".
_TELLING_ZEROS = ("robustness", "first_violation", "first_alarm", "failing_step", "failing_time")


def measures(record: Json) -> Measures:
    """Several zeros share one line."""
    values, intervals = record["values"], record["intervals"]
    telling = {*intervals, *record.get("bounds", ()), *_TELLING_ZEROS}
    zeros = [name for name, value in values.items() if value == 0 and name not in telling]
    zeros = zeros if len(zeros) > 1 else []
    rows = [
        (gloss(name), value_text(record, name), _interval(intervals.get(name)), name)
        for name in values
        if name not in zeros
    ]
    return Measures(rows, f"Zero: {'; '.join(map(gloss, zeros))}." if zeros else "")


def _interval(ends: Sequence[float] | None) -> str:
    return f"[{cell_text(ends[0], 4, 'lower')}, {cell_text(ends[1], 4, 'upper')}]" if ends else ""


def grid(table: Json, bounds: Mapping[str, Side]) -> Grid:
    """Without the columns that are empty throughout."""
    width = max([len(table["columns"]), *map(len, table["rows"])])
    shown = min(width, MOST_COLUMNS)
    names = [*map(cell_text, table["columns"]), *[""] * shown][:shown]
    rows = [[*row, *[None] * shown][:shown] for row in table["rows"][:MOST_ROWS]]
    cut = f" The first {shown} of {width:,} columns are shown." if width > shown else ""
    columns = [(name, [row[index] for row in rows]) for index, name in enumerate(names)]
    if len(rows) == len(table["rows"]) > 0:
        columns = [(name, cells) for name, cells in columns if any(cell not in (None, "") for cell in cells)]
    numeric = [at for at, (_, cells) in enumerate(columns) if not any(isinstance(cell, str | bool) for cell in cells)]
    texts = [
        list(map(_replayed_text, cells)) if is_counterexample(table) else _texts(cells, column_side(name, bounds))
        for name, cells in columns
    ]
    note, body = (table["note"] + cut).strip(), list(zip(*texts, strict=True))
    return Grid(table["title"], [name for name, _ in columns], body, note, numeric, len(table["rows"]))


def _replayed_text(cell: Cell) -> str:
    """A value just past a round limit must not read as the limit itself."""
    if not isinstance(cell, float) or cell.is_integer():
        return shorten(cell_text(cell), 1000)
    text = f"{cell:.{_FLOAT32_DIGITS}g}"
    return f"≈{text}" if float(text) != cell and text == f"{cell:.6g}" else text


def _texts(cells: Sequence[Cell], side: Side | None) -> list[str]:
    """A column of shares lines up at four decimals, unless one would then read as none or all."""
    shares = [cell for cell in cells if isinstance(cell, float) and 0.001 <= cell <= 0.9999]
    if shares and len(shares) + sum(cell in (None, 0, 1) for cell in cells) == len(cells):
        return [bound_text(cell, ".4f", side) if isinstance(cell, int | float) else cell_text(cell) for cell in cells]
    return [shorten(cell_text(cell, 6, side), 1000) for cell in cells]
