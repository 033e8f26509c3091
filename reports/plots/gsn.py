"""Draws an argument in Goal Structuring Notation as an indented tree, which fits a page however wide it is."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from reports.fonts import fit, text_width
from reports.plots.canvas import DASHED, FONT_SIZE, INK, MUTED, Canvas, Picture, blend, rectangle
from reports.plots.figure import FULL_WIDTH
from reports.status import COLOURS, Status
from reports.text import one_line

_ROW, _BOX, _ROWS_IN_A_STRIP = 38, 29, 2
_RIGHT, _CIRCLE, _OVAL = 292, 318, 448  # the boxes' right edge, and the centres of what stands beside them


@dataclass
class Node:
    """A goal or a strategy. It supports the nearest earlier node that is less deep."""

    depth: int
    title: str
    text: str
    status: Status | None = None
    by_review: bool = False
    is_strategy: bool = False
    undeveloped: bool = False
    evidence: Sequence[str] = ()  # up to two lines
    is_challenged: bool = False  # the evidence is against it
    assumed: Sequence[str] = ()  # up to two lines

    def verdict(self) -> str:
        return "holds by review, not by proof" if self.by_review and self.status == "holds" else self.status or ""

    def in_words(self) -> str:
        facts = [self.verdict(), "undeveloped" * self.undeveloped, *self.evidence]
        return ", ".join(filter(None, [f"Level {self.depth + 1}: {self.title}", *facts]))


def draw_strips(nodes: Sequence[Node]) -> list[tuple[Picture, str]]:
    """Pictures that join top to bottom, so that a page can end between any two, each with what it shows in words."""
    indent = min(16, 150 / max(1, *(node.depth for node in nodes)))
    passing: list[set[int]] = [set()]  # from the last row up: the depths of the nodes that a line runs on to
    for node in reversed(nodes):
        passing.append({depth for depth in passing[-1] if depth < node.depth} | ({node.depth} - {0}))
    strips = []
    for start in range(0, len(nodes), _ROWS_IN_A_STRIP):
        canvas, shown = Canvas(FULL_WIDTH), nodes[start : start + _ROWS_IN_A_STRIP]
        for row, node in enumerate(shown):
            _links(canvas, node, row * _ROW, indent, passing[len(nodes) - 1 - start - row])
            _box(canvas, node, 1 + node.depth * indent, row * _ROW + 1)
            _beside(canvas, node, row * _ROW + 1)
        strips.append((canvas.picture(len(shown) * _ROW), ". ".join(node.in_words() for node in shown)))
    return strips


def _links(canvas: Canvas, node: Node, top: float, indent: float, passing: set[int]) -> None:
    def trunk(depth: int) -> float:
        return 1 + (depth - 0.7) * indent

    lines = [f"M{trunk(depth):.1f} {top + (_BOX + 1) * (depth > node.depth)}V{top + _ROW}" for depth in sorted(passing)]
    if node.depth:
        lines.append(f"M{trunk(node.depth):.1f} {top}v{_BOX / 2 + 1}")
        _arrow(canvas, trunk(node.depth), 1 + node.depth * indent + 2 * node.is_strategy, top + _BOX / 2 + 1)
    canvas.stroke("".join(lines), INK, 0.6)


def _box(canvas: Canvas, node: Node, left: float, top: float) -> None:
    colour = COLOURS[node.status] if node.status else INK
    slanted = f"M{left + 4:.1f} {top}H{_RIGHT}l-4 {_BOX}H{left:.1f}z"
    outline = slanted if node.is_strategy else rectangle(left, _RIGHT, top, top + _BOX)
    _shape(canvas, outline, colour, blend(colour, 0.06))
    if node.undeveloped:
        _shape(canvas, f"M{(left + _RIGHT) / 2:.1f} {top + _BOX}l5 3.8l-5 3.8l-5 -3.8z", INK, "#fff")
    start, verdict = left + 4 + 3 * node.is_strategy, node.verdict()
    room = (_RIGHT - 4 - start) / FONT_SIZE
    canvas.text(start, top + 6, fit(one_line(node.title), room - text_width(verdict) - 1), anchor="start", colour=INK)
    canvas.text(_RIGHT - 4, top + 6, verdict, anchor="end", colour=colour)
    first, rest = _broken(one_line(node.text), room)
    second, rest = _broken(rest, room - 1)
    for index, line in enumerate([first, second + "…" * bool(rest)]):
        canvas.text(start, top + 14.5 + 8.5 * index, line, anchor="start")


def _beside(canvas: Canvas, node: Node, top: float) -> None:
    if node.evidence:
        colour = COLOURS["violated"] if node.is_challenged else INK
        _shape(canvas, _ellipse(_CIRCLE, top + 20, 9, 9), colour, "#fff")
        canvas.text(_CIRCLE, top + 20, "Sn", colour=colour)
        if node.is_challenged:
            canvas.stroke(f"M{_CIRCLE - 9} {top + 20}H{_RIGHT}", colour, 0.8, dashes=DASHED)
            canvas.stroke(f"M{_RIGHT + 5} {top + 17}l-5 3l5 3", colour, 0.8)
        else:
            _arrow(canvas, _RIGHT, _CIRCLE - 9, top + 20)
        for index, line in enumerate(node.evidence):
            canvas.text(_CIRCLE + 12, top + 16 + 8.5 * index, fit(line, 10), anchor="start", colour=(INK, MUTED)[index])
    if node.assumed:
        _shape(canvas, _ellipse(_OVAL, top + 14, 40, 14), INK, "#fff")
        _arrow(canvas, _RIGHT, _OVAL - 34, top + 6.5, fill="#fff")
        canvas.text(_OVAL + 39, top + 26, "A", colour=INK)
        for index, line in enumerate(node.assumed):
            canvas.text(_OVAL, top + 14 + 8.5 * (index - (len(node.assumed) - 1) / 2), line)


def _arrow(canvas: Canvas, start: float, end: float, y: float, fill: str = INK) -> None:
    """A filled head means "supported by", and a hollow one "in the context of"."""
    canvas.stroke(f"M{start:.1f} {y}H{end:.1f}", INK, 0.6)
    _shape(canvas, f"M{end:.1f} {y}l-5 -2.2v4.4z", INK, fill)


def _shape(canvas: Canvas, path: str, colour: str, fill: str) -> None:
    canvas.shapes.append(f'<path d="{path}" fill="{fill}" stroke="{colour}" stroke-width="0.7"/>')


def _ellipse(x: float, y: float, across: float, down: float) -> str:
    return f"M{x - across} {y}a{across} {down} 0 1 0 {2 * across} 0a{across} {down} 0 1 0 {-2 * across} 0z"


def _broken(text: str, width: float) -> tuple[str, str]:
    """The line that fits a width in units of the font size, and the rest."""
    if text_width(text[:200]) <= width:
        return text[:200], text[200:]
    count = sum(end <= width for end in accumulate(map(text_width, text[:200])))
    cut = space if (space := text.rfind(" ", 0, count + 1)) > count / 2 else count
    return text[:cut], text[cut:].lstrip()
