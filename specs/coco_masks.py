"""Reads the polygons and run-length masks of COCO annotations as one category for each pixel."""

import warnings
from collections import defaultdict
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from typing_extensions import TypedDict

from specs.coco import Annotations, parsed
from specs.errors import InputError, MissingLibrary
from specs.files import FilePath
from specs.tables.images import MAX_PIXELS

_Coordinate = Annotated[float, Field(ge=-100_000, le=100_000)]


class _Runs(TypedDict):
    size: tuple[int, int]
    counts: list[Annotated[int, Field(ge=0)]] | Annotated[str, Field(pattern="^[0-o]+$")]


class _Outlined(TypedDict):
    segmentation: Annotated[list[list[_Coordinate]], Field(min_length=1)] | _Runs


class _Outlines(TypedDict):
    annotations: list[_Outlined]


class MaskAnnotations(Annotations):
    def __init__(self, path: FilePath) -> None:
        super().__init__(path)
        entries = parsed(_Outlines, path, "a `segmentation` in each annotation")["annotations"]
        self._path, self._outlines = path, [entry["segmentation"] for entry in entries]
        self._of_image: dict[int, list[int]] = defaultdict(list)
        for at, image in enumerate(self.truth.image.tolist()):
            self._of_image[image].append(at)

    def categories(self, image: int) -> NDArray[np.int32]:
        """[height, width]: positions in `classes`, or -1 for no object. A later object covers an earlier one."""
        width, height = self.size(image) or (0, 0)
        if min(width, height) < 1 or width * height > MAX_PIXELS:
            cause = f"'{self.names[image]}' needs a `width` and a `height`, for at most {MAX_PIXELS:,} pixels"
            raise InputError(cause, self._path, "images")
        found = np.full((height, width), -1, np.int32)
        for at in self._of_image.get(image, ()):
            try:
                found[_covered(self._outlines[at], height, width)] = self.truth.category[at]
            except ValueError as error:
                raise InputError(str(error), self._path, f"annotations[{at}].segmentation") from None
        return found


def _covered(outline: Any, height: int, width: int) -> NDArray[np.bool_]:
    try:
        from pycocotools import mask
    except ImportError:
        raise MissingLibrary("reading COCO's masks is an extra: pip install pycocotools") from None

    warnings.filterwarnings("ignore", category=DeprecationWarning, module="pycocotools")  # its use of NumPy 2
    if isinstance(outline, list):
        if any(len(polygon) < 6 or len(polygon) % 2 for polygon in outline):
            raise ValueError("a polygon is x and y for each of at least 3 corners")
        if max(map(max, outline)) <= 1:
            raise ValueError("the corners are shares of the image, but COCO's are in pixels")
        return np.asarray(mask.decode(mask.merge(mask.frPyObjects(outline, height, width))), bool)
    counts, unfit = outline["counts"], ValueError(f"the runs do not fill an image {height} high and {width} wide")
    if outline["size"] != (height, width) or (isinstance(counts, list) and sum(counts) != height * width):
        raise unfit
    if isinstance(counts, list):
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(width, height).T
    covered = mask.decode({"size": [height, width], "counts": counts})
    if mask.encode(covered)["counts"].decode() != counts:  # the library leaves the rest of a short mask undefined
        raise unfit
    return np.asarray(covered, bool)
