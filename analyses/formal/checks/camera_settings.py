"""The settings of the `camera` check, and the camera that they describe."""

from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from analyses.binding.image_input import ImageInput
from analyses.claims.camera_effects import LIMITS, NEUTRAL, Camera
from analyses.formal.checks.pairs import Amounts
from analyses.formal.checks.points import DataSettings
from specs.plan.settings import Exact, Share, Stricter, exact_number

Ends = tuple[Exact, Exact]
Extent = Annotated[Ends, Stricter.WIDER]
NONE, UNCHANGED = (Fraction(0), Fraction(0)), (Fraction(1), Fraction(1))
SHARES, FACTORS = ("haze", "brightness", "patch_shade"), ("zoom", "contrast")


class Settings(DataSettings):
    translation: Extent = NONE
    """In pixels of the model's input, across and down independently: 2 stands for [-2, 2]."""
    rotation: Extent = NONE
    """In degrees anticlockwise about the middle: 5 stands for [-5, 5]."""
    zoom: Extent = UNCHANGED
    """A factor about the middle: 10% stands for [0.9, 1.1]."""
    patch: Extent = NONE
    """The side in pixels of a square that covers the image at any position: 4 stands for [0, 4]."""
    blur: Extent = NONE
    """The standard deviation in pixels of a Gaussian blur: 1 stands for [0, 1]."""
    haze: Extent = NONE
    """The share of white that is mixed in: 20% stands for [0, 0.2]."""
    contrast: Extent = UNCHANGED
    """A factor about the image's mean grey: 20% stands for [0.8, 1.2]."""
    brightness: Extent = NONE
    """The share of white that is added: 10% stands for [-0.1, 0.1]."""
    patch_shade: Extent = NONE
    """The patch's grey, from 0 (black) to 1 (white): one, or a range."""
    beyond_edge: Literal["nearest", "black"] = "nearest"
    """What comes into view as the image moves: the nearest pixel of its edge, or black."""
    tolerance: Annotated[Amounts | None, Stricter.LOWER] = None
    """For regression: how far every output may move, or how far each named one may."""
    at_least: Annotated[Share, Stricter.HIGHER_BELOW_ONE] = 1.0
    """Below 100%, this is about the population behind the data, and the share's interval must meet it."""
    prove: bool = True
    """If false, an image counts once it passes its trials, which prove nothing about other settings."""
    trials: Annotated[int, Stricter.HIGHER] = Field(100, ge=20, le=100_000)
    """How many settings are tried on each image."""

    @field_validator(*LIMITS, mode="before", json_schema_input_type=Exact | Ends)
    @classmethod
    def _as_range(cls, given: Any, info: ValidationInfo) -> tuple[Fraction, Fraction]:
        name, written = str(info.field_name), given if isinstance(given, list | tuple) else [given]
        if written is given and len(written) != 2:
            raise ValueError("expected one number, or [lowest, highest]")
        if name not in (*SHARES, *FACTORS) and any("%" in str(end) for end in written):
            raise ValueError(f"this is in {'degrees' if name == 'rotation' else 'pixels'}, not a percentage")
        (least, most), low, high = LIMITS[name], exact_number(written[0]), exact_number(written[-1])
        if written is not given and name != "patch_shade":
            if high < 0:
                raise ValueError("one number is the largest change, and not negative; or give [lowest, highest]")
            neutral = NEUTRAL.get(name, 0)
            low, high = Fraction(0) if least == neutral else neutral - high, neutral + high
        if low > high:
            raise ValueError("the lowest value comes first")
        if not least <= low <= high <= most:
            what = "factors" if name in FACTORS else "shares of white" if name in SHARES else "values"
            cause = f"this asks for {what} from {float(low):g} to {float(high):g}"
            raise ValueError(f"{cause}, but they can lie from {least:g} to {most:g}")
        return low, high

    @model_validator(mode="after")
    def _shade_has_patch(self) -> Self:
        if self.patch == NONE != self.patch_shade:
            raise ValueError("`patch_shade` needs a `patch`")
        return self

    def camera(self, image: ImageInput) -> Camera:
        given = dict(self) | {"shift_x": self.translation, "shift_y": self.translation}
        ranges = {name: given[name] for name, neutral in NEUTRAL.items() if given[name] != (neutral, neutral)}
        if "patch" in ranges:
            ranges |= {
                "patch_x": (Fraction(0), Fraction(image.width)),
                "patch_y": (Fraction(0), Fraction(image.height)),
            }
            ranges["patch_shade"] = self.patch_shade
        return Camera(ranges, self.beyond_edge)
