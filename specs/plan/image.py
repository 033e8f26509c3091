"""How a plan says that a picture becomes a model's input."""

from fractions import Fraction
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from specs.plan.settings import BaseSettings, Exact, OneOrMore

Side = Annotated[int, Field(ge=1, le=16_384)]
Size = Side | tuple[Side, Side]


class ImageDeclaration(BaseSettings):
    """The steps from an image file to the input tensor, in this order: resize, crop, scale, normalise."""

    max_pixel: Literal[1, 255]
    """The value of white before `mean` and `std` apply. Radii, ranges and `mean` and `std` are in this unit."""
    resize: Size | None = None
    """The length of the shorter side, which keeps the proportions; or [height, width], which stretches."""
    letterbox: Annotated[int, Field(ge=0, le=255)] | None = None
    """In place of stretching, keep the proportions and fill the rest of `resize` with this grey, from 0 to 255."""
    interpolation: Literal["nearest", "bilinear", "bicubic", "lanczos", "box"] = "bilinear"
    """Pillow's filter, which smooths as it reduces."""
    crop: Size | None = None
    """The side, or [height, width], of the middle part that is kept."""
    channels: Literal["RGB", "BGR", "gray"] | None = None
    """By default RGB, or gray for an input with one channel."""
    mean: OneOrMore[Exact] = [Fraction(0)]
    """One number, or one for each channel in the model's order. The tensor holds `(pixel - mean) / std`."""
    std: OneOrMore[Exact] = [Fraction(1)]
    axes: Literal["CHW", "HWC"] | None = None
    """Whether the channels come first or last, where the input's shape does not show it."""
    orientation: Literal["exif", "stored"] | None = None
    """Whether a photo is first turned as its EXIF tag says. Libraries differ, so one with such a tag needs this."""

    @model_validator(mode="after")
    def _one_unit(self) -> Self:
        if min(self.std) <= 0:
            raise ValueError("`std` must be above 0")
        in_bytes, in_shares = max(self.mean) > 1, 0 < max(self.mean) < 1 and max(self.std) < 1
        if in_bytes if self.max_pixel == 1 else in_shares:
            other = 255 if in_bytes else 1
            raise ValueError(f"`mean` and `std` are for pixels up to {other}, but `max_pixel` is {self.max_pixel}")
        return self

    @model_validator(mode="after")
    def _has_frame(self) -> Self:
        if self.letterbox is not None and (self.crop is not None or not isinstance(self.resize, tuple)):
            raise ValueError("`letterbox` needs `resize: [height, width]`, and no `crop`")
        return self

    @property
    def size(self) -> tuple[int, int] | None:
        """The height and width that every image ends with, if the steps settle them."""
        if self.crop is not None:
            return (self.crop, self.crop) if isinstance(self.crop, int) else self.crop
        return None if isinstance(self.resize, int) else self.resize
