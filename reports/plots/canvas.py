"""The few SVG shapes that plots are made of. Lengths are in points."""

from dataclasses import dataclass, field
from html import escape

from reports.text import visible

FONT_SIZE = 7.5
INK, MUTED, GRID = "#1b2430", "#5b6675", "#e3e7ec"
TONES = {"good": "#2b8a57", "bad": "#c0322b", "unknown": "#d9981e", "reference": "#6b7685"}
# No green, red or amber: those carry a verdict.
PALETTE = ("#1f5a96", "#8a56b0", "#2ba3c4", "#8c6248", "#d073b0", "#27303d", "#8fa9e0", "#8d8d57")


@dataclass
class Canvas:
    width: float
    shapes: list[str] = field(default_factory=list)

    def stroke(self, path: str, colour: str, width: float = 1.0, *, dashed: bool = False) -> None:
        if path:
            ends = 'stroke-dasharray="4 2.5"' if dashed else 'stroke-linecap="round"'
            self.shapes.append(f'<path d="{path}" fill="none" stroke="{colour}" stroke-width="{width}" {ends}/>')

    def fill(self, path: str, colour: str, opacity: float = 1.0) -> None:
        if path:
            self.shapes.append(f'<path d="{path}" fill="{colour}" fill-opacity="{opacity}"/>')

    def text(
        self, x: float, y: float, text: str, *, anchor: str = "middle", colour: str = MUTED, angle: int = 0
    ) -> None:
        """Text whose line is centred on `y`."""
        if text:
            self.shapes.append(
                f'<text transform="translate({x:.1f} {y:.1f}) rotate({angle})" y="2.6" text-anchor="{anchor}" '
                f'fill="{colour}">{escape(visible(text))}</text>'
            )

    def svg(self, height: float) -> str:
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {self.width:.0f} {height:.0f}" '
            f"font-family=\"'Source Sans Pro', 'DejaVu Sans', 'Noto Sans CJK JP', sans-serif\" "
            f'font-size="{FONT_SIZE}" stroke-linejoin="round">{"".join(self.shapes)}</svg>'
        )


def rectangle(x0: float, x1: float, y0: float, y1: float) -> str:
    """A path that always turns the same way, so that overlapping rectangles do not cancel."""
    return f"M{min(x0, x1):.2f} {min(y0, y1):.2f}H{max(x0, x1):.2f}V{max(y0, y1):.2f}H{min(x0, x1):.2f}z"


def blend(colour: str, share: float) -> str:
    """The colour at this strength over white."""
    return "#" + "".join(f"{round(255 + (channel - 255) * share):02x}" for channel in bytes.fromhex(colour[1:]))
