"""Reads boxes in COCO's format: a file of annotations, and a file of detections."""

from collections import Counter
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, NotRequired, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, TypeAdapter, ValidationError
from typing_extensions import TypedDict

from specs.errors import InputError
from specs.files import FilePath, read_text

FEWEST_TO_TELL = 10  # fewer boxes may look like corners by chance
Key = int | str
_Finite = Annotated[float, Field(allow_inf_nan=False)]
_Length = Annotated[_Finite, Field(ge=0)]


class _Image(TypedDict):
    __pydantic_config__ = ConfigDict(extra="allow")  # type: ignore[misc]
    id: Key
    file_name: NotRequired[str]
    width: NotRequired[int | None]
    height: NotRequired[int | None]


class _Category(TypedDict):
    id: Key
    name: str


class _Box(TypedDict):
    image_id: Key
    category_id: Key
    bbox: tuple[_Finite, _Finite, _Length, _Length]


class _Annotation(_Box):
    area: NotRequired[_Length | None]
    iscrowd: NotRequired[bool | None]


class _Detection(_Box):
    score: Annotated[float, Field(ge=0, le=1)]


class _Annotations(TypedDict):
    images: Annotated[list[_Image], Field(min_length=1)]
    categories: Annotated[list[_Category], Field(min_length=1)]
    annotations: list[_Annotation]


@dataclass(frozen=True)
class Boxes:
    image: NDArray[np.intp]  # positions among the images
    category: NDArray[np.intp]  # and among the classes
    box: NDArray[np.float64]  # [boxes, 4]: left, top, width and height in pixels
    area: NDArray[np.float64]
    score: NDArray[np.float64]  # 1 for the truth
    crowd: NDArray[np.bool_]  # a region of many objects, in which a detection is neither right nor wrong

    def __len__(self) -> int:
        return len(self.image)

    def take(self, rows: NDArray[Any]) -> Self:
        return replace(self, **{member.name: getattr(self, member.name)[rows] for member in fields(self)})

    @classmethod
    def detected(cls, image: Any, category: Any, box: Any, score: Any) -> Self:
        box = np.array(box, float).reshape(-1, 4)
        keys = np.array(image, np.intp), np.array(category, np.intp)
        return cls(*keys, box, box[:, 2] * box[:, 3], np.array(score, float), np.zeros(len(box), bool))


class Annotations:
    """The images are in the order of their IDs, by which COCO's evaluation breaks ties."""

    def __init__(self, path: FilePath) -> None:
        data = parsed(_Annotations, path, "COCO annotations, with `images`, `annotations` and `categories`")
        self.images = sorted(data["images"], key=lambda image: (isinstance(image["id"], str), image["id"]))
        self.names = [image.get("file_name", str(image["id"])) for image in self.images]
        self.classes = [category["name"] for category in data["categories"]]
        self._image_at = _positions([image["id"] for image in self.images], "image's `id`", path)
        self.class_at = _positions([category["id"] for category in data["categories"]], "category's `id`", path)
        _positions(self.names, "`file_name`", path)
        entries = data["annotations"]
        boxes = self._boxes(entries, [1] * len(entries), path, "annotations")
        areas = [entry.get("area") or area for entry, area in zip(entries, boxes.area.tolist(), strict=True)]
        crowds = np.array([bool(entry.get("iscrowd")) for entry in entries], bool)
        self.truth = replace(boxes, area=np.array(areas, float), crowd=crowds)
        _positions([self.classes[at] for at in np.unique(self.truth.category)], "category's `name`", path)
        self._require_sizes_in_pixels(path)

    def _require_sizes_in_pixels(self, path: FilePath) -> None:
        """Corners that are read as sizes give larger boxes, which overlap more, so every figure would rise."""
        sizes = np.array([self.size(at) or (np.inf, np.inf) for at in range(len(self.images))])[self.truth.image]
        first, second = self.truth.box[:, :2], self.truth.box[:, 2:]
        expected = "COCO's are [left, top, width, height] in pixels"
        if len(first) and self.truth.box.max() <= 1:
            raise InputError(f"the boxes are shares of the image, but {expected}", path, "annotations")
        leaves = (first + second > sizes + 1).any(axis=1)
        if leaves.any() and ((first <= second) & (second <= sizes + 1)).all() and len(first) >= FEWEST_TO_TELL:
            cause = f"this box leaves its image, and all would fit as two corners, but {expected}"
            raise InputError(cause, path, f"annotations[{np.argmax(leaves)}].bbox")

    def size(self, image: int) -> tuple[int, int] | None:
        """Its width and height, if the file gives them."""
        width, height = (self.images[image].get(key) for key in ("width", "height"))
        return (width, height) if width and height else None

    def attributes(self) -> dict[str, list[str]]:
        """The names, and what else the file says of its images, also under `attributes` or `extra`."""
        flat = [
            {**next((image[key] for key in ("attributes", "extra") if isinstance(image.get(key), dict)), {}), **image}
            for image in self.images
        ]
        keys = {key for image in flat for key, value in image.items() if isinstance(value, str | int | float)}
        others = sorted(keys - {"id", "file_name"})
        return {"file_name": self.names} | {key: [str(image.get(key, "")) for image in flat] for key in others}

    def detections(self, path: FilePath) -> Boxes:
        entries = parsed(list[_Detection], path, "a list of COCO detections")
        return self._boxes(entries, [entry["score"] for entry in entries], path, "")

    def _boxes(self, entries: list[Any], scores: list[Any], path: FilePath, within: str) -> Boxes:
        def positions(key: str, known: dict[str, int]) -> list[int]:
            found = [known.get(str(entry[key]), -1) for entry in entries]
            if -1 in found:
                at = found.index(-1)
                cause = (
                    f"the annotations list no {key} {entries[at][key]}; theirs are {', '.join(list(known)[:6])}, ..."
                )
                raise InputError(cause, path, f"{within}[{at}]")
            return found

        keys = positions("image_id", self._image_at), positions("category_id", self.class_at)
        return Boxes.detected(*keys, [entry["bbox"] for entry in entries], scores)


def _positions(keys: list[Any], what: str, path: FilePath) -> dict[str, int]:
    if repeated := [key for key, count in Counter(map(str, keys)).items() if count > 1]:
        raise InputError(f"the {what} {repeated[0]} is used twice", path)
    return {str(key): at for at, key in enumerate(keys)}


def parsed(schema: Any, path: FilePath, expected: str) -> Any:
    try:
        return TypeAdapter(schema).validate_json(read_text(path))
    except ValidationError as invalid:
        error = invalid.errors(include_input=False)[0]
        place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in error["loc"]).lstrip(".")
        raise InputError(f"expected {expected}: {error['msg']}", path, place or None) from None
