"""Draws states and transitions: on a ring, where no edge runs through a state, or as a matrix when they are many."""

import cmath
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from analyses.evidence import Cell, Plot, Series
from reports.fonts import fit, text_width
from reports.plots.canvas import FONT_SIZE, INK, PALETTE, Canvas, blend
from reports.text import cell_text, one_line

MOST_STATES = 16
_HALF_HEIGHT = 8.0  # of a state's box


def states_of(series: Sequence[Series]) -> list[str]:
    cells = (cell for entry in series for row in entry.cells for cell in row[:2])
    return list(dict.fromkeys(cell_text(cell, None) for cell in cells if cell is not None))


def as_matrix(plot: Plot) -> Plot:
    """A dot for each transition, between axes that list the states in the same order."""
    states: list[Cell] = [*states_of(plot.series)]
    dots = [
        replace(entry, kind="scatter", x=[row[1] for row in entry.cells], y=[row[0] for row in entry.cells])
        for entry in plot.series
    ]
    return replace(plot, series=[Series("heatmap", x=states, y=states), *dots], x_label="to", y_label="from")


def draw_graph(canvas: Canvas, series: Sequence[Series], colours: Sequence[str], top: float) -> float:
    """Returns the height of the picture. Places are complex numbers, x + iy."""
    states = states_of(series)
    across = min(canvas.width / 2 - 85, 50 + 18 * len(states))
    down = 15 + 9 * len(states) if len(states) > 2 else 15
    edges = _edges(series, colours)
    margin = 36 if any(source == target for source, target in edges) else _HALF_HEIGHT + 2  # loops stand outside
    centre = complex(canvas.width / 2, top + down + margin)
    outward = {state: -cmath.exp(2j * math.pi * index / len(states)) for index, state in enumerate(states)}
    places = {state: centre + complex(across * way.real, down * way.imag) for state, way in outward.items()}
    name_width = 20 if len(states) <= 6 else 12 if len(states) <= 10 else 7
    names = {state: fit(one_line(state), name_width) for state in states}
    half_widths = {state: max(text_width(name) * FONT_SIZE / 2 + 4, 9) for state, name in names.items()}

    def border(state: str, towards: complex) -> complex:
        way = towards - places[state]
        return places[state] + way / max(abs(way.real) / (half_widths[state] + 1), abs(way.imag) / (_HALF_HEIGHT + 1))

    captions = []
    for (source, target), (colour, label) in edges.items():
        if source == target:
            way = 1j if outward[source].imag > 0.01 else -1j
            first, second = places[source] + way * 30 - 16, places[source] + way * 30 + 16
            caption = places[source] + way * 31
        else:  # an edge bends inwards, clear of the ring, and to its own left, clear of the edge back
            way = places[target] - places[source]
            bend = 0.2 * (centre - places[source] - way / 2) - 9j * way / abs(way)
            first, second = (places[source] + way * share + bend for share in (1 / 3, 2 / 3))
            caption = places[source] + way * 0.42 + 0.75 * bend
        _arrow(canvas, [border(source, first), first, second, border(target, second)], colour)
        captions.append((caption, fit(label, 16), colour))
    for place, label, colour in captions:
        if label:
            _box(canvas, place, text_width(label) * FONT_SIZE / 2, 4.5, "#fff", "none")
            canvas.text(place.real, place.imag, label, colour=colour)
    for state, place in places.items():
        _box(canvas, place, half_widths[state], _HALF_HEIGHT, blend(PALETTE[0], 0.08), PALETTE[0])
        canvas.text(place.real, place.imag, names[state], colour=INK)
    return centre.imag + down + margin + 2


def _edges(series: Sequence[Series], colours: Sequence[str]) -> dict[tuple[str, str], tuple[str, str]]:
    """The colour and label of each pair of states. Parallel edges join their labels; the last series colours them."""
    labels: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    shown = {}
    for entry, colour in zip(series, colours, strict=True):
        for source, target, *rest in entry.cells:
            if source is not None and target is not None:
                pair = cell_text(source, None), cell_text(target, None)
                shown[pair] = colour
                labels[pair].update((one_line(cell_text(label, 3)), None) for label in rest if label not in (None, ""))
    return {pair: (colour, ", ".join(labels[pair])) for pair, colour in shown.items()}


def _arrow(canvas: Canvas, curve: Sequence[complex], colour: str) -> None:
    def points(places: Sequence[complex]) -> str:
        return " ".join(f"{place.real:.1f} {place.imag:.1f}" for place in places)

    tip, back = curve[-1], cmath.rect(5.5, cmath.phase(curve[-2] - curve[-1]))
    canvas.stroke(f"M{points(curve[:1])}C{points(curve[1:])}", colour, 0.8)
    canvas.fill(f"M{points([tip, tip + back * (1 + 0.4j), tip + back * (1 - 0.4j)])}z", colour)


def _box(canvas: Canvas, centre: complex, half_width: float, half_height: float, fill: str, stroke: str) -> None:
    canvas.shapes.append(
        f'<rect x="{centre.real - half_width:.1f}" y="{centre.imag - half_height:.1f}" width="{2 * half_width:.1f}" '
        f'height="{2 * half_height}" rx="4" fill="{fill}" stroke="{stroke}" stroke-width="0.8"/>'
    )
