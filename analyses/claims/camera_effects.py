"""What happens to a camera's picture: the definition of each effect, by which counterexamples are replayed.

A picture is [height, width, channels], from 0 (black) to 1. `camera_layers` states the same function as layers.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

import numpy as np
from scipy import ndimage

from encoders.network import Floats

Range = tuple[Fraction, Fraction]
Setting = Mapping[str, float]  # a value for each parameter that is in use

# In the order in which they apply, each with the value at which it changes nothing.
NEUTRAL = {"shift_x": 0, "shift_y": 0, "rotation": 0, "zoom": 1, "patch": 0, "blur": 0, "haze": 0}
NEUTRAL |= {"contrast": 1, "brightness": 0}
LIMITS = {"translation": (-4096, 4096), "rotation": (-180, 180), "zoom": (0.25, 4), "patch": (0, 4096), "blur": (0, 16)}
LIMITS |= {"haze": (0, 1), "contrast": (0, 4), "brightness": (-1, 1), "patch_shade": (0, 1)}
GEOMETRY = ("shift_x", "shift_y", "rotation", "zoom")
LUMA = (0.299, 0.587, 0.114)  # ITU-R BT.601
BLUR_REACH = 3  # standard deviations


@dataclass(frozen=True)
class Camera:
    """`ranges` has the parameters in use. A patch adds its middle, `patch_x` and `patch_y`, and its `patch_shade`."""

    ranges: Mapping[str, Range]
    beyond_edge: Literal["nearest", "black"] = "nearest"

    @cached_property
    def blur_radius(self) -> int:
        """One kernel size serves the whole range, so that the picture changes continuously."""
        return math.ceil(BLUR_REACH * self.ranges["blur"][1])

    def apply(self, original: Floats, setting: Setting) -> Floats:
        at, picture = {**NEUTRAL, **setting}, original
        if any(at[name] != NEUTRAL[name] for name in GEOMETRY):
            picture = self._moved(picture, at)
        if at["patch"]:
            down, across = map(_coverage, picture.shape, (at["patch_y"], at["patch_x"]), [at["patch"]] * 2)
            picture = picture + np.outer(down, across)[..., None] * (at["patch_shade"] - picture)
        if at["blur"]:
            picture = ndimage.gaussian_filter(picture, at["blur"], mode="nearest", radius=self.blur_radius, axes=(0, 1))
        picture = picture + at["haze"] * (1 - picture)
        picture = picture + (at["contrast"] - 1) * (picture - mean_grey(original)) + at["brightness"]
        return np.asarray(picture.clip(0, 1))

    def _moved(self, picture: Floats, at: Setting) -> Floats:
        """Shifted right and down, then turned anticlockwise and enlarged about the middle. Sampled bilinearly."""
        cos, sin = (function(math.radians(at["rotation"])) / at["zoom"] for function in (math.cos, math.sin))
        matrix, middle = np.array([[cos, sin], [-sin, cos]]), (np.array(picture.shape[:2]) - 1) / 2
        offset = middle - matrix @ middle - (at["shift_y"], at["shift_x"])
        mode = "nearest" if self.beyond_edge == "nearest" else "grid-constant"
        planes = (
            ndimage.affine_transform(plane, matrix, offset, order=1, mode=mode) for plane in picture.transpose(2, 0, 1)
        )
        return np.stack(list(planes), axis=-1)


def mean_grey(picture: Floats) -> float:
    """About which the contrast changes, as in Pillow and torchvision."""
    return float((picture @ LUMA if picture.shape[2] == len(LUMA) else picture).mean())


def _coverage(pixels: int, middle: float, side: float) -> Floats:
    """The share of each row or column that a patch covers. Pixel i reaches from i to i + 1."""
    starts = np.arange(pixels)
    return np.asarray((np.minimum(starts + 1, middle + side / 2) - np.maximum(starts, middle - side / 2)).clip(0))
