"""A plan's `image` bound to a model's input: turns an image file into one row of that input."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from analyses.binding.quantities import Quantities
from encoders.axes import shape_text
from encoders.network import Floats
from encoders.runtime import Port
from specs.errors import InputError
from specs.plan.image import ImageDeclaration

if TYPE_CHECKING:
    from PIL.Image import Image

Pixels = NDArray[np.uint8]  # [height, width, channels], in RGB order
Error = Callable[[str, str], InputError]  # for a cause and a key of the declaration


@dataclass(frozen=True)
class ImageInput:
    """A *row* has the input's elements in the tensor's order, from 0 to `max_pixel`, before `mean` and `std`."""

    steps: ImageDeclaration
    height: int
    width: int
    channels: str  # RGB, BGR or gray
    axes: str  # CHW or HWC

    @classmethod
    def of(cls, steps: ImageDeclaration, ports: tuple[Port, ...], error: Error) -> "ImageInput":
        if len(ports) != 1:
            raise error(f"`image` is for a model with one input, but this one has {len(ports)}", "image")
        port = ports[0]
        takes = f"input '{port.name}' takes {shape_text(port.declared)}"
        readings = _readings(port, steps)
        if not readings:
            given = [f"{steps.size[0]} x {steps.size[1]} pixels"] if steps.size else []
            given += filter(None, [steps.channels, steps.axes])
            advice = "" if steps.size else "; give `resize: [height, width]` or `crop`"
            what = f"an image of {', '.join(given)}" if given else "an image"
            raise error(f"{takes}, which does not fit {what}{advice}", "image")
        if len(readings) > 1 and any(count > 1 for _, count, _, _ in readings):
            raise error(f"{takes}, whose channels could come first or last; say which with `axes`", "image")
        axes, count, height, width = readings[0]
        if {len(steps.mean), len(steps.std)} - {1, count}:
            raise error(f"{takes}, so `mean` and `std` each need one number or {count}", "image")
        if port.dtype.kind != "f" and (steps.max_pixel, set(steps.mean), set(steps.std)) != (255, {0}, {1}):
            raise error(f"{takes} in whole numbers: give `max_pixel: 255`, and no `mean` or `std`", "image")
        if port.dtype.kind != "f" and not np.can_cast(np.uint8, port.dtype):
            raise error(f"input '{port.name}' is {port.dtype}, which cannot hold pixels from 0 to 255", "image")
        return cls(steps, height, width, steps.channels or ("RGB" if count == 3 else "gray"), axes)

    @property
    def depth(self) -> int:
        return 1 if self.channels == "gray" else 3

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.depth, self.height, self.width) if self.axes == "CHW" else (self.height, self.width, self.depth)

    @property
    def range(self) -> tuple[Fraction, Fraction]:
        return Fraction(0), Fraction(self.steps.max_pixel)

    @property
    def positions(self) -> NDArray[np.intp]:
        """[height, width, channels]: where each pixel's red, green and blue, or its grey, are in a row."""
        flat = np.arange(self.depth * self.height * self.width).reshape(self.shape)
        return (flat.transpose(1, 2, 0) if self.axes == "CHW" else flat)[..., self._channel_order]

    @property
    def _channel_order(self) -> slice:
        return slice(None, None, -1 if self.channels == "BGR" else 1)

    def quantities(self) -> Quantities:
        def spread(values: list[Fraction]) -> tuple[Fraction, ...]:
            return tuple(np.broadcast_to(self._by_channel(values, object), self.shape).ravel())

        numbered = Quantities.numbered("X", self.depth * self.height * self.width)
        return replace(numbered, means=spread(self.steps.mean), stds=spread(self.steps.std))

    def _by_channel(self, values: list[Fraction], dtype: Any) -> NDArray[Any]:
        return np.array(values, dtype).reshape((-1, 1, 1) if self.axes == "CHW" else -1)

    def describe(self) -> str:
        steps, parts = self.steps, [f"turned as {self.steps.orientation}"] if self.steps.orientation else []
        if isinstance(steps.resize, int):
            parts.append(f"shorter side resized to {steps.resize} ({steps.interpolation})")
        elif steps.resize:
            parts.append(f"resized to {steps.resize[0]} x {steps.resize[1]} ({steps.interpolation})")
        if steps.letterbox is not None:
            parts.append(f"proportions kept by a border of grey {steps.letterbox}")
        parts.append(f"{'middle ' * bool(steps.crop)}{self.height} x {self.width} pixels")
        parts.append(f"{self.channels} as {self.axes}, from 0 to {steps.max_pixel}")
        for name, values in (("mean", steps.mean), ("std", steps.std)):
            parts.append(f"{name} {', '.join(f'{float(value):g}' for value in values)}")
        return "; ".join(parts)

    def open(self, path: Path) -> "Image":
        """At its own size, upright and in the model's colours."""
        from PIL import ImageOps

        from specs.tables.images import ORIENTATION_TAG, open_image

        image = open_image(path)
        if image.getexif().get(ORIENTATION_TAG) in range(2, 9) and self.steps.orientation != "stored":
            if self.steps.orientation is None:
                cause = "the image has an EXIF tag that turns it, which OpenCV follows and Pillow does not"
                raise InputError(f"{cause}; give the model's `image` an `orientation`: exif or stored", path)
            image = ImageOps.exif_transpose(image)
        image.info.pop("transparency", None)  # dropped like any alpha channel, and then without a warning
        mode = "L" if self.channels == "gray" else "RGB"
        return image if image.mode == mode else image.convert(mode)

    def window(self, width: int, height: int) -> tuple[int, int, int, int]:
        """For an image of this size: its width and height once resized, and the left and top of the part kept.

        Both are rounded as torchvision rounds them. With a letterbox, that part starts outside the image.
        """
        if self.steps.letterbox is not None:
            scale = min(self.width / width, self.height / height)
            width, height = max(1, round(width * scale)), max(1, round(height * scale))
            return width, height, -((self.width - width) // 2), -((self.height - height) // 2)
        if isinstance(side := self.steps.resize, int):
            width, height = (
                (side, int(side * height / width)) if width <= height else (int(side * width / height), side)
            )
        elif side:
            height, width = side
        return width, height, round((width - self.width) / 2), round((height - self.height) / 2)

    def fitted(self, image: "Image", path: Path) -> Pixels:
        """Resized, and cropped or filled."""
        from PIL.Image import Resampling, new

        from specs.tables.images import MAX_PIXELS

        width, height, left, top = self.window(*image.size)
        covers = width >= self.width and height >= self.height and width * height <= MAX_PIXELS
        fits = covers if self.steps.crop else (width, height) == (self.width, self.height)
        if not fits and self.steps.letterbox is None:
            size = f"the image is {height} high and {width} wide{' once resized' * bool(self.steps.resize)}"
            remedy = "state `resize` and `crop` under the model's `image`"
            raise InputError(f"{size}, but the model takes {self.height} by {self.width}; {remedy}", path)
        resized = image.resize((width, height), Resampling[self.steps.interpolation.upper()])
        kept = new(image.mode, (self.width, self.height), (self.steps.letterbox or 0,) * self.depth)
        kept.paste(resized, (-left, -top))
        return np.asarray(kept).reshape(self.height, self.width, self.depth)

    def pixels(self, path: Path) -> Pixels:
        return self.fitted(self.open(path), path)

    def _arranged(self, pixels: Pixels, dtype: type[np.floating]) -> NDArray[Any]:
        ordered = pixels[..., self._channel_order]
        values = np.ascontiguousarray(ordered.transpose(2, 0, 1) if self.axes == "CHW" else ordered, dtype)
        return np.divide(values, 255 // self.steps.max_pixel, out=values)

    def row(self, pixels: Pixels) -> Floats:
        return self._arranged(pixels, np.float64).ravel()

    def tensor(self, pixels: Pixels) -> NDArray[np.float32]:
        """Flat and normalised, in float32 arithmetic as the usual loaders do it."""
        values = self._arranged(pixels, np.float32)
        values -= self._by_channel(self.steps.mean, np.float32)
        values /= self._by_channel(self.steps.std, np.float32)
        return values.ravel()

    def is_unit_of(self, rows: Floats) -> bool:
        """Whether an array's values run from 0 to `max_pixel`."""
        return bool(rows.min() >= 0 and self.steps.max_pixel == (1 if rows.max() <= 1 else 255) >= rows.max())

    def picture(self, row: Floats) -> Floats:
        """[height, width, channels] from 0 to 1, for `analyses.images.image_of`."""
        return np.asarray(row)[self.positions] / self.steps.max_pixel


def _readings(port: Port, steps: ImageDeclaration) -> list[tuple[str, int, int, int]]:
    """The axes, channels, height and width of each way in which the port can hold such an image."""
    declared, found = list(port.declared), []
    free = [isinstance(length, str) for length in declared]
    for axes in [steps.axes] if steps.axes else ["CHW", "HWC"]:
        for count in [1 if steps.channels == "gray" else 3] if steps.channels else [3, 1]:
            sides = (-2, -1) if axes == "CHW" else (-3, -2)
            if len(declared) >= -sides[0] and (steps.size or not all(free[at] and port.shape[at] == 1 for at in sides)):
                height, width = (port.shape[at] for at in sides)
                depth = (1, *port.shape)[-3 if axes == "CHW" else -1]
                if depth == count and port.size == count * height * width and min(height, width) > 1:
                    found.append((axes, count, height, width))
            if steps.size and max(port.shape, default=1) == port.size == count * steps.size[0] * steps.size[1]:
                found.append((axes, count, *steps.size))  # a flat input
    return [each for each in dict.fromkeys(found) if steps.size in (None, each[2:])]


def image_shapes(steps: ImageDeclaration, ports: tuple[Port, ...]) -> dict[str, list[int]]:
    """The shape of a lone input whose height and width are free, if the steps settle them."""
    if len(ports) == 1 and steps.size and len(shape := list(ports[0].shape)) >= 3:
        for sides in (slice(-2, None), slice(-3, -1)):
            if all(isinstance(length, str) for length in ports[0].declared[sides]):
                shape[sides] = steps.size
                return {ports[0].name: shape}
    return {}
