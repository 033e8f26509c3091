"""Draws a record's raster picture, with its frames."""

import base64
import io

from analyses.evidence import Image
from reports.fonts import fit, text_width
from reports.plots.canvas import DASHED, FONT_SIZE, PALETTE, TONES, Canvas, Picture, rectangle
from reports.text import one_line


def draw_image(image: Image, width: int) -> Picture:
    """Scaled into a square of this side, without smoothing, so that single pixels show."""
    import PIL.Image

    png = base64.b64decode(image.png, validate=True)
    with PIL.Image.open(io.BytesIO(png), formats=["PNG"]) as decoded:
        decoded.load()  # typst would give up the whole report over a damaged one
        scale = width / max(decoded.size)
        right, bottom = decoded.width * scale, decoded.height * scale
    canvas = Canvas(width)
    canvas.shapes.append(
        f'<image width="{right:.2f}" height="{bottom:.2f}" image-rendering="optimizeSpeed" '
        f'href="data:image/png;base64,{base64.b64encode(png).decode()}"/>'
    )
    for frame in image.frames:
        colour = TONES.get(frame.tone, PALETTE[0])
        x0, x1 = (min(max(x * scale, 0), right) for x in (frame.left, frame.right))
        y0, y1 = (min(max(y * scale, 0), bottom) for y in (frame.top, frame.bottom))
        canvas.stroke(rectangle(x0, x1, y0, y1), "#fff", 2.2)
        canvas.stroke(rectangle(x0, x1, y0, y1), colour, 1.2, dashes=DASHED if frame.tone == "reference" else "")
        if label := fit(one_line(frame.label), (width - 4) / FONT_SIZE):
            length = text_width(label) * FONT_SIZE + 3
            x, y = min(x0, width - length), y1 if frame.tone == "reference" else y0 - 10
            y = max(min(y, bottom - 10), 0)
            canvas.fill(rectangle(x, x + length, y, y + 10), colour)
            canvas.text(x + 1.5, y + 5, label, anchor="start", colour="#fff")
    return canvas.picture(bottom)
