"""Pixels as the small pictures that a record can hold."""

import base64
import io
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from analyses.evidence import Frame, Image

LONGEST_SIDE = 256  # pixels; a record is attached to the PDF, and must stay small


def image_of(pixels: ArrayLike, caption: str, frames: Sequence[Frame] = ()) -> Image:
    """`pixels` is [height, width] or [height, width, 1 or 3]: bytes, or else numbers from 0 (black) to 1.

    A larger picture is reduced to `LONGEST_SIDE`, and its frames with it.
    """
    import PIL.Image

    array = np.asarray(pixels)
    if array.dtype != np.uint8:
        array = np.rint(255 * np.nan_to_num(array.astype(float)).clip(0, 1)).astype(np.uint8)
    picture = PIL.Image.fromarray(array[..., 0] if array.shape[2:] == (1,) else array)
    picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE), PIL.Image.Resampling.BOX, reducing_gap=None)
    across, down = picture.width / array.shape[1], picture.height / array.shape[0]
    picture.save(png := io.BytesIO(), "PNG")
    scaled = [
        replace(
            each, left=each.left * across, top=each.top * down, right=each.right * across, bottom=each.bottom * down
        )
        for each in frames
    ]
    return Image(caption, base64.b64encode(png.getvalue()).decode(), scaled)
