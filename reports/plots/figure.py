"""Lays out one plot: legend, axes and layers."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from analyses.evidence import Cell, Plot, Series
from reports.fonts import fit, text_width
from reports.plots.axes import Axis, make_axis
from reports.plots.canvas import FONT_SIZE, GRID, INK, MUTED, PALETTE, TONES, Canvas, Picture, blend, rectangle
from reports.plots.graph import MOST_STATES, as_matrix, draw_graph, states_of
from reports.plots.heatmap import draw_heatmap, with_names
from reports.plots.layers import AREA_STRENGTHS, PAINTERS, Layer, arrange_bars, columns_of, dashes_of, make_layer
from reports.text import counted, one_line

FULL_WIDTH, HALF_WIDTH = 492, 240
_HEIGHT, _MOST_LEGEND_ENTRIES = 92, 16
_LONGEST_SLANTED, _SLANT = 12, 0.71  # in font sizes; the cosine of 45 degrees
_TONE_ORDER = {"good": -1, "unknown": 1, "bad": 2}  # a failure is never painted over


def needs_full_width(plot: Plot) -> bool:
    return any(
        (series.kind == "graph" and len(states_of(plot.series)) > 4)
        or (series.kind == "heatmap" and not series.high and max(map(len, series.cells), default=0) > 10)
        or (series.kind == "bar" and len(series.x) > 8 and isinstance(series.x[0], str))
        for series in plot.series
    )


def draw(plot: Plot, width: int = FULL_WIDTH) -> Picture:
    """The plot without its title and note."""
    canvas = Canvas(width)
    automatic = itertools.cycle(PALETTE)
    by_label: dict[str | int, str] = {}  # a band takes the colour of the line of the same name
    colours = []
    for index, series in enumerate(plot.series):
        key = series.label or index
        if series.tone == "auto" and key not in by_label:
            by_label[key] = next(automatic)
        colours.append(TONES.get(series.tone) or by_label[key])
    top = _legend(canvas, plot.series, colours)
    if any(series.kind == "graph" for series in plot.series):
        if len(states_of(plot.series)) <= MOST_STATES:
            return canvas.picture(draw_graph(canvas, plot.series, colours, top))
        plot, colours = as_matrix(plot), [MUTED, *colours]
    return canvas.picture(_chart(canvas, plot, colours, top))


def _chart(canvas: Canvas, plot: Plot, colours: Sequence[str], top: float) -> float:
    """Returns the height of the picture."""
    plot = replace(plot, series=[with_names(series) if series.kind == "heatmap" else series for series in plot.series])
    matrix = any(series.kind == "heatmap" for series in plot.series)
    columns = [columns_of(series) for series in plot.series]
    xs, ys = ([column for entry in columns for column in entry[part]] for part in (slice(2), slice(2, None)))
    across, up = make_axis(xs, log=plot.log_x, named=matrix), make_axis(ys, log=plot.log_y, named=matrix)
    layers = [make_layer(series, colour, across, up) for series, colour in zip(plot.series, colours, strict=True)]
    _choose_ranges(layers, across, up, is_share=plot.y_label.startswith("share "))
    height = min(max(_HEIGHT, (12 if canvas.width > HALF_WIDTH else 5) * len(up.categories)), 300)
    up.start, up.end = (top, top + height) if matrix else (top + height, top)
    ticks, labels = up.ticks(int(height / 9) if up.categories else 5)
    levels = up.place(ticks).tolist()
    left = _vertical_axis(canvas, up, levels, labels, plot.y_label)
    across.start, across.end = left, canvas.width - (44 if matrix else 10)
    if matrix:
        across.end = min(across.end, left + max(height * 1.4, 34 * len(across.categories)))
    bottom = _horizontal_axis(canvas, across, top + height, plot.x_label)
    if not up.categories:
        canvas.stroke("".join(f"M{across.start:.1f} {y:.1f}H{across.end:.1f}" for y in levels), GRID, 0.5)
    order = ["heatmap", *PAINTERS]
    for layer in sorted(layers, key=lambda one: (order.index(one.series.kind), _TONE_ORDER.get(one.series.tone, 0))):
        if layer.series.kind == "heatmap":
            draw_heatmap(canvas, layer.series, layer.colour, across, up)
        else:
            PAINTERS[layer.series.kind](canvas, layer.placed(across, up), across, up)
    canvas.stroke(rectangle(across.start, across.end, up.start, up.end), "#aab3bf", 0.5)
    if unseen := _not_positive(xs, across) + _not_positive(ys, up):
        canvas.text(across.end, bottom + 4, f"{counted(unseen, 'value')} ≤ 0 off the log scale", anchor="end")
    return bottom + 10 if unseen else bottom


def _choose_ranges(layers: Sequence[Layer], across: Axis, up: Axis, *, is_share: bool) -> None:
    bars = [layer for layer in layers if layer.series.kind == "bar"]
    if bars:
        arrange_bars(bars)
    kinds = {layer.series.kind for layer in layers}
    xs = np.concatenate([[], *(array for layer in layers for array in (layer.x, layer.right))])
    ys = np.concatenate([[], *(array for layer in layers for array in (layer.y, layer.low, layer.high))])
    if bars:  # a bar starts at 0, or on a log scale well below the least value
        ys = np.append(ys, np.nanmin(ys, initial=np.inf) - 0.5 if up.log else 0.0)
    elif is_share and not up.log:  # or a fall from 100% to 99% would look like a collapse
        ys = np.append(ys, [0.0, 1.0])
    is_map = "boxes" in kinds and not kinds & {"hline", "vline"}  # it fills its frame, which would hide a limit
    across.cover(xs, 0.03 if kinds & {"scatter", "bar", "vline"} and not is_map else 0.0)
    up.cover(ys, 0.0 if is_map else 0.05)


def _not_positive(columns: Sequence[Sequence[Cell]], axis: Axis) -> int:
    return sum(int((np.array(column, dtype=float) <= 0).sum()) for column in columns) if axis.log else 0


def _vertical_axis(canvas: Canvas, up: Axis, places: list[float], labels: list[str], title: str) -> float:
    """Returns the width that the labels take."""
    labels = [fit(label, canvas.width / 4 / FONT_SIZE) if up.categories else label for label in labels]
    left = (18 if title else 6) + max(map(text_width, labels), default=0) * FONT_SIZE
    for y, label in zip(places, labels, strict=True):
        canvas.text(left - 4, y, label, anchor="end")
    title = fit(one_line(title), abs(up.end - up.start) / FONT_SIZE + 2)
    canvas.text(5, (up.start + up.end) / 2, title, colour=INK, angle=-90)
    return left


def _horizontal_axis(canvas: Canvas, across: Axis, y: float, title: str) -> float:
    """Returns the lower edge of the labels."""
    length = across.end - across.start

    def room(labels: list[str]) -> float:
        return (length / max(len(labels), 1) - 2) / FONT_SIZE

    def crowded(labels: list[str]) -> bool:
        return max(map(text_width, labels), default=0) > room(labels)

    for most in [max(int(length / 11), 1)] if across.categories else [8, 6, 4, 3, 2]:
        coordinates, labels = across.ticks(most)
        if not crowded(labels):
            break
    slanted = bool(across.categories) and crowded(labels) and room(labels) < _LONGEST_SLANTED
    places, depth = across.place(coordinates).tolist(), FONT_SIZE
    for x, label in zip(places, labels, strict=True):
        if slanted:
            label = fit(label, min(_LONGEST_SLANTED, x / FONT_SIZE / _SLANT))
            canvas.text(x, y + 6, label, anchor="end", angle=-45)
            depth = max(depth, 2 + text_width(label) * FONT_SIZE * _SLANT)
        else:
            label = fit(label, room(labels)) if across.categories else label
            half = text_width(label) * FONT_SIZE / 2
            canvas.text(min(max(x, half), canvas.width - half), y + 8, label)
    canvas.stroke("".join(f"M{x:.1f} {y:.1f}v2.5" for x in places), "#aab3bf", 0.5)
    y += 7 + depth
    canvas.text((across.start + across.end) / 2, y + 5, fit(one_line(title), length / FONT_SIZE), colour=INK)
    return y + (12 if title else 0)


def _legend(canvas: Canvas, series: Sequence[Series], colours: Sequence[str]) -> float:
    """Returns the height that the legend takes."""
    entries: dict[tuple[str, str], Series] = {}
    for entry, colour in zip(series, colours, strict=True):
        if entry.label:
            entries.setdefault((entry.label, colour), entry)
    x, y = 0.0, 6.0
    for index, ((label, colour), entry) in enumerate(entries.items()):
        last = index == _MOST_LEGEND_ENTRIES
        label = f"and {len(entries) - index} more" if last else fit(one_line(label), canvas.width / FONT_SIZE - 3)
        width = 20 + text_width(label) * FONT_SIZE
        if x and x + width > canvas.width:
            x, y = 0.0, y + 10
        canvas.text(x + 15, y, label, anchor="start", colour=INK)
        if last:
            break
        _swatch(canvas, entry, colour, x + 1, y)
        x += width
    return y + 9 if entries else 5.0


def _swatch(canvas: Canvas, series: Series, colour: str, x: float, y: float) -> None:
    if series.kind == "scatter":
        canvas.dots([(x + 6, y)], colour, 4.4)
    elif series.kind in ("line", "step", "hline", "vline", "graph"):
        canvas.stroke(
            f"M{x:.1f} {y}h12", colour, 1.2, dashes="" if series.kind == "graph" else dashes_of(series, colour)
        )
    elif series.kind == "bar":
        canvas.bars(rectangle(x + 2, x + 11, y - 3, y + 3), colour)
    else:
        strength = 0.25 if series.kind in ("band", "vspan") else AREA_STRENGTHS.get(series.tone, 0.75)
        canvas.fill(rectangle(x + 2, x + 11, y - 3, y + 3), blend(colour, strength))
