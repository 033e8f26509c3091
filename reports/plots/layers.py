"""Draws each kind of series that lives on two axes. Detail finer than the page can show is merged, never lost."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from analyses.evidence import Cell, Series
from reports.plots.axes import Axis, Floats
from reports.plots.canvas import DASHED, DASHES, INK, Canvas, blend, rectangle

_GRAIN = 0.5  # points: marks closer than this look the same
_FEW = 16  # marks, which are quicker to draw than to merge
_THINNEST = 0.8  # a failing region stays visible, however small
AREA_STRENGTHS = {"good": 0.25, "unknown": 0.85, "bad": 0.9}  # light, middling and dark without colour


@dataclass
class Layer:
    """A series as coordinates: arrays of one length, NaN where absent. A box spans x to `right`, `low` to `high`."""

    series: Series
    colour: str
    x: Floats
    right: Floats
    y: Floats
    low: Floats
    high: Floats

    def placed(self, across: Axis, up: Axis) -> "Layer":
        xs, ys = across.place(np.array([self.x, self.right])), up.place(np.array([self.y, self.low, self.high]))
        return Layer(self.series, self.colour, xs[0], xs[1], ys[0], ys[1], ys[2])


def columns_of(series: Series) -> tuple[Sequence[Cell], ...]:
    """The values behind a layer's x, right, y, low and high."""
    if series.kind == "boxes":
        x, right, low, high = ([row[index] for row in series.cells] for index in range(4))
        return x, right, [], low, high
    if series.kind == "heatmap":
        return series.x, [], series.y, [], []
    if series.kind == "vspan":
        return series.low, series.high, [], [], []
    if series.kind == "hline":
        return [], [], series.y, [], []
    if series.kind == "vline":
        return series.x, [], [], [], []
    return series.x or range(max(len(series.y), len(series.low))), [], series.y, series.low, series.high


def make_layer(series: Series, colour: str, across: Axis, up: Axis) -> Layer:
    columns = columns_of(series)
    arrays = np.full((len(columns), max(map(len, columns))), np.nan)
    for index, column in enumerate(columns):
        if len(column):
            arrays[index, : len(column)] = (across if index < 2 else up).coordinates(column)
    return Layer(series, colour, *arrays)


def arrange_bars(layers: Sequence[Layer]) -> None:
    """Give bars their width, side by side where series share an x."""
    places = [set(layer.x[np.isfinite(layer.x + layer.y)].tolist()) for layer in layers]
    distinct = sorted(set().union(*places))
    shared = len(distinct) < sum(map(len, places))
    room = 0.82 * (np.diff(distinct).min() if len(distinct) > 1 else 1)
    width = room / len(layers) if shared else room
    for index, layer in enumerate(layers):
        layer.x = layer.x - room / 2 + (index * width if shared else 0)
        layer.right = layer.x + width


def _known(*arrays: Floats) -> Floats:
    """One row for each index at which no array has a gap."""
    rows = np.array(arrays).T
    return rows[np.isfinite(rows).all(axis=1)]


def _distinct(rows: Floats, grain: float = _GRAIN) -> list[list[float]]:
    """One of each set of rows that would look the same."""
    if len(rows) <= _FEW:
        return rows.tolist()
    cells = np.round(rows / grain)
    order = np.lexsort(cells.T)
    first = np.append(True, np.diff(cells[order], axis=0).any(axis=1))
    return rows[np.sort(order[first])].tolist()


def _strips(x: Floats, *ys: Floats) -> tuple[Floats, np.ndarray, np.ndarray]:
    """The known points; where each run of them within one narrow strip starts; and which runs follow a gap."""
    (present,) = np.isfinite(sum(ys, x)).nonzero()
    strip = np.floor(x[present] / _GRAIN)
    after_gap, moved = np.ones((2, len(present)), dtype=bool)
    after_gap[1:], moved[1:] = present[1:] - present[:-1] > 1, strip[1:] != strip[:-1]
    (starts,) = (after_gap | moved).nonzero()
    return np.array([x, *ys]).T[present], starts, after_gap[starts]


def _trace(x: Floats, y: Floats, *, stepped: bool) -> str:
    """A line through the first, the extreme and the last points of each strip."""
    points, starts, after_gap = _strips(x, y)
    if not len(points):
        return ""
    ends = np.concatenate([starts[1:], [len(points)]]) - 1
    by_height = np.lexsort((points[:, 1], starts.repeat(ends - starts + 1)))
    kept, fresh = np.zeros((2, len(points)), dtype=bool)
    kept[[starts, ends, by_height[starts], by_height[ends]]] = fresh[starts[after_gap]] = True
    onward = "H%.1fV%.1f" if stepped else "L%.1f %.1f"
    anew = "M%.1f %.1fh.01"  # a lone sample shows as a dot
    return "".join([anew if new else onward for new in fresh[kept].tolist()]) % tuple(points[kept].ravel().tolist())


def _error_bars(canvas: Canvas, layer: Layer, x: Floats, colour: str) -> None:
    if not layer.series.low:
        return
    bars = _distinct(_known(x, layer.low, layer.high), 1.0)
    path = "".join(f"M{at - 1.5:.1f} {low:.1f}h3h-1.5V{high:.1f}h-1.5h3" for at, low, high in bars)
    canvas.stroke(path, colour, 0.6)


def dashes_of(series: Series, colour: str) -> str:
    return DASHED if series.kind in ("hline", "vline") or series.tone == "reference" else DASHES.get(colour, "")


def _line(canvas: Canvas, layer: Layer, across: Axis, up: Axis) -> None:
    _error_bars(canvas, layer, layer.x, layer.colour)
    path = _trace(layer.x, layer.y, stepped=layer.series.kind == "step")
    thin = layer.series.tone == "reference" or len(layer.x) > 1000
    dashes = (
        dashes_of(layer.series, layer.colour) if np.isfinite(layer.x[1:] + layer.y[1:] + layer.y[:-1]).any() else ""
    )
    canvas.stroke(path, layer.colour, 0.8 if thin else 1.2, dashes=dashes)


def _scatter(canvas: Canvas, layer: Layer, across: Axis, up: Axis) -> None:
    _error_bars(canvas, layer, layer.x, layer.colour)
    size = 4.4 if len(layer.x) <= 60 else 2.8 if len(layer.x) <= 600 else 2.0
    dots = _distinct(_known(layer.x, layer.y), size * 0.7)
    canvas.dots(dots, layer.colour, size, rimmed=len(dots) <= 60)


def _bars(canvas: Canvas, layer: Layer, across: Axis, up: Axis) -> None:
    base = up.start if up.log or up.categories else float(up.place(np.zeros(1))[0])
    bars = _distinct(_known(layer.x, np.maximum(layer.right, layer.x + _GRAIN), layer.y))
    canvas.bars("".join(rectangle(x, right, base, y) for x, right, y in bars), layer.colour)
    _error_bars(canvas, layer, (layer.x + layer.right) / 2, INK)


def _band(canvas: Canvas, layer: Layer, across: Axis, up: Axis) -> None:
    points, starts, after_gap = _strips(layer.x, layer.low, layer.high)
    if not len(points):
        return
    edges = points[:, 1:]
    top, bottom = np.minimum.reduceat(edges.min(axis=1), starts), np.maximum.reduceat(edges.max(axis=1), starts)
    path = []
    for piece in np.split(np.column_stack([points[starts, 0], top, bottom]), np.flatnonzero(after_gap)[1:]):
        outline = [*piece[:, :2].tolist(), *piece[::-1, ::2].tolist()]
        path.append("M" + " ".join(f"{x:.1f} {y:.1f}" for x, y in outline) + "z")
    canvas.fill("".join(path), layer.colour, 0.2)


def _horizontal_rules(canvas: Canvas, layer: Layer, across: Axis, up: Axis) -> None:
    path = "".join(f"M{across.start:.1f} {y:.1f}H{across.end:.1f}" for (y,) in _distinct(_known(layer.y)))
    canvas.stroke(path, layer.colour, 0.8, dashes=DASHED)


def _vertical_rules(canvas: Canvas, layer: Layer, across: Axis, up: Axis) -> None:
    path = "".join(f"M{x:.1f} {up.start:.1f}V{up.end:.1f}" for (x,) in _distinct(_known(layer.x)))
    canvas.stroke(path, layer.colour, 0.8, dashes=DASHED)


def _spans(canvas: Canvas, layer: Layer, across: Axis, up: Axis) -> None:
    """A span without one of its ends runs to the edge."""
    left, right = np.nan_to_num(layer.x, nan=across.start), np.nan_to_num(layer.right, nan=across.end)
    rows = np.column_stack([left, np.maximum(right, left + _THINNEST)])[np.isfinite(layer.x) | np.isfinite(layer.right)]
    canvas.fill("".join(rectangle(x0, x1, up.start, up.end) for x0, x1 in _distinct(rows)), layer.colour, 0.2)


def _boxes(canvas: Canvas, layer: Layer, across: Axis, up: Axis) -> None:
    least, strength = 0.0 if layer.series.tone == "good" else _THINNEST, AREA_STRENGTHS.get(layer.series.tone, 0.75)
    right, high = np.maximum(layer.right, layer.x + least), np.minimum(layer.high, layer.low - least)
    rows = _distinct(_known(layer.x, right, layer.low, high), _GRAIN / 2)
    canvas.fill("".join(rectangle(*row) for row in rows), blend(layer.colour, strength))


# In the order of drawing: areas lie below lines.
PAINTERS: dict[str, Callable[[Canvas, Layer, Axis, Axis], None]] = {
    "boxes": _boxes,
    "vspan": _spans,
    "band": _band,
    "bar": _bars,
    "hline": _horizontal_rules,
    "vline": _vertical_rules,
    "step": _line,
    "line": _line,
    "scatter": _scatter,
}
