"""The few SVG shapes that plots are made of. Lengths are in points."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache

FONT_SIZE = 7.5
INK, MUTED, GRID = "#1b2430", "#5b6675", "#e3e7ec"
TONES = {"good": "#2b8a57", "bad": "#c0322b", "unknown": "#d9981e", "reference": "#6b7685"}
# No green, red or amber: those carry a verdict.
PALETTE = ("#1f5a96", "#8a56b0", "#2ba3c4", "#8c6248", "#d073b0", "#27303d", "#8fa9e0", "#8d8d57")

# So that series can be told apart without colour, each colour has its own dashes for lines and strength for bars.
DASHED = "4 2.5"
DASHES = dict(
    zip(PALETTE[1:], ("7 2", "1.2 1.6", "6 1.5 1.2 1.5", "2.5 1.5", "11 3", "1.2 3.5", "7 4 2 4"), strict=True)
)
DASHES[TONES["unknown"]] = "2 2"
STRENGTHS = dict(zip(PALETTE, (0.85, 0.3, 0.75, 0.1, 0.55, 1.0, 0.4, 0.75), strict=True))


@dataclass
class Label:
    """A line of text whose middle is at height `y`."""

    x: float
    y: float
    text: str
    anchor: str
    colour: str
    angle: int


@dataclass
class Picture:
    """The labels stay apart from the SVG: inside it, typst cannot set text that mixes scripts."""

    width: float
    height: float
    svg: str
    labels: list[Label]


@dataclass
class Canvas:
    width: float
    shapes: list[str] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)

    def stroke(self, path: str, colour: str, width: float = 1.0, *, dashes: str = "") -> None:
        if path:
            ends = f'stroke-dasharray="{dashes}"' if dashes else 'stroke-linecap="round"'
            self.shapes.append(f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}" {ends}/>')

    def fill(self, path: str, colour: str, opacity: float = 1.0) -> None:
        if path:
            self.shapes.append(f'<path d="{path}" fill="{colour}" fill-opacity="{opacity}"/>')

    def dots(self, places: Sequence[Sequence[float]], colour: str, size: float, *, rimmed: bool = False) -> None:
        """Failures are crosses, and what is unknown is a ring. A rim sets a mark apart from an area of its colour."""
        shape, width = "h.01", size
        if colour == TONES["bad"]:
            side = round(size + 0.6, 1)
            shape, width = f"m{-side / 2} {-side / 2}l{side} {side}m0 {-side}l{-side} {side}", round(size / 3, 1)
        path = "".join(f"M{x:.1f} {y:.1f}{shape}" for x, y in places)
        if rimmed:
            self.stroke(path, "#fff", width + 1.6)
        self.stroke(path, colour, width)
        if colour == TONES["unknown"]:
            self.stroke(path, "#fff", size / 2)

    def bars(self, path: str, colour: str) -> None:
        self.fill(path, blend(colour, STRENGTHS.get(colour, 0.8)))
        self.stroke(path, colour, 0.4)

    def text(
        self, x: float, y: float, text: str, *, anchor: str = "middle", colour: str = MUTED, angle: int = 0
    ) -> None:
        if text:
            self.labels.append(Label(round(10 * x) / 10, round(10 * y) / 10, text, anchor, colour, angle))

    def picture(self, height: float) -> Picture:
        height = math.ceil(height)
        svg = (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.width} {height}" stroke-linejoin="round">'
            f"{''.join(self.shapes)}</svg>"
        )
        return Picture(self.width, height, svg, self.labels)


def rectangle(x0: float, x1: float, y0: float, y1: float) -> str:
    """A path that always turns the same way, so that overlapping rectangles do not cancel."""
    return f"M{min(x0, x1):.2f} {min(y0, y1):.2f}H{max(x0, x1):.2f}V{max(y0, y1):.2f}H{min(x0, x1):.2f}z"


@lru_cache(1024)
def blend(colour: str, share: float) -> str:
    """The colour at this strength over white."""
    return "#" + "".join(f"{round(255 + (channel - 255) * share):02x}" for channel in bytes.fromhex(colour[1:]))
