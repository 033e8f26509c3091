"""Draws a matrix as shaded cells, with their numbers where those fit."""

import math
from dataclasses import replace

import numpy as np

from analyses.evidence import Cell, Series
from reports.fonts import text_width
from reports.plots.axes import Axis, Floats
from reports.plots.canvas import FONT_SIZE, INK, PALETTE, Canvas, blend, rectangle
from reports.text import cell_text

_SHADES = 24
_MOST_CELLS = 128  # along one side; a larger matrix shows the strongest value of each block


def with_names(series: Series) -> Series:
    """The heatmap with a distinct name for every column and row."""

    def names(given: list[Cell], count: int) -> list[Cell]:
        texts = [cell_text(name, 4) for name in [*given, *range(len(given), count)]]
        distinct = len(set(texts)) == len(texts)
        return [text if distinct else f"{text} ({index})" for index, text in enumerate(texts)]

    columns = max(map(len, series.cells), default=0)
    return replace(series, x=names(series.x, columns), y=names(series.y, len(series.cells)))


def draw_heatmap(canvas: Canvas, series: Series, colour: str, across: Axis, up: Axis) -> None:
    values = np.full((len(series.y), len(series.x)), np.nan)
    for target, row in zip(values, series.cells, strict=False):
        target[: len(row)] = [math.nan if cell is None or isinstance(cell, str) else cell for cell in row]
    if not np.isfinite(values).any():
        return
    top = max([float(np.nanmax(values)), *(end or 0.0 for end in series.high), 0.0])
    strongest = max(top, float(np.nanmax(np.abs(values)))) or 1.0
    # Rounding away from zero keeps a rare confusion apart from none.
    shades = np.nan_to_num(np.sign(values) * np.ceil(np.abs(values) / strongest * _SHADES))
    x, y = across.place(across.coordinates(series.x)), up.place(up.coordinates(series.y))
    width, height = ((axis.end - axis.start) / len(axis.categories) for axis in (across, up))
    _paint(canvas, shades, x - width / 2, y - height / 2, width, height, colour)
    if height >= FONT_SIZE + 1:
        labels = [
            (i, j, cell_text(cell, 3)) for i, row in enumerate(series.cells) for j, cell in enumerate(row) if cell != 0
        ]
        if all(text_width(label) * FONT_SIZE <= width for _, _, label in labels):
            for i, j, label in labels:
                canvas.text(x[j], y[i], label, colour="#fff" if abs(shades[i, j]) > 0.6 * _SHADES else INK)
    _scale(canvas, min(float(np.nanmin(values)), 0.0), top, colour, across.end + 6, up)


def _shade(share: float, colour: str) -> str:
    return blend(colour if share >= 0 else PALETTE[3], 0.06 + 0.94 * abs(share) if share else 0)


def _paint(canvas: Canvas, shades: Floats, x: Floats, y: Floats, width: float, height: float, colour: str) -> None:
    rows, columns = (np.arange(0, count, math.ceil(count / _MOST_CELLS)) for count in shades.shape)
    most, least = (pick.reduceat(pick.reduceat(shades, rows), columns, axis=1) for pick in (np.maximum, np.minimum))
    blocks = np.where(most >= -least, most, least)
    left, top = [*x[columns].tolist(), x[-1] + width], [*y[rows].tolist(), y[-1] + height]
    for shade in sorted(set(blocks[blocks != 0].tolist())):
        cells = np.argwhere(blocks == shade).tolist()
        path = "".join(rectangle(left[j], left[j + 1], top[i], top[i + 1]) for i, j in cells)
        canvas.fill(path, _shade(shade / _SHADES, colour))


def _scale(canvas: Canvas, low: float, high: float, colour: str, x: float, up: Axis) -> None:
    edges = np.linspace(up.start, up.end, _SHADES + 1).tolist()
    strongest = max(high, -low) or 1.0
    for share, top in zip(np.linspace(high / strongest, low / strongest, _SHADES).tolist(), edges, strict=False):
        canvas.fill(rectangle(x, x + 6, top, up.end), _shade(share, colour))
    canvas.text(x + 8, up.start + 3, f"{high:.4g}", anchor="start")
    canvas.text(x + 8, up.end - 3, f"{low:.4g}", anchor="start")
