"""Image files as the rows of a table: a folder for each class, or a column of paths."""

import glob
import posixpath
import re
import unicodedata
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from specs.errors import InputError
from specs.files import file_sha256
from specs.tables.columns import TextColumn
from specs.tables.table import DataTable

if TYPE_CHECKING:
    from PIL.Image import Image
    from PIL.ImageFile import ImageFile

FORMATS = ("PNG", "JPEG", "BMP", "TIFF", "WEBP", "PPM")
# Those of the second line cannot be read, and are listed so that they are refused and not passed over.
SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".tif", ".tiff", ".webp", ".ppm", ".pgm"),
    *(".gif", ".heic", ".heif", ".avif", ".dcm", ".jp2", ".jxl", ".tga", ".exr"),
)
PATH_NAMES = ("image", "image_path", "file_name", "file", "path", "file_path", "img", "img_path", "image_id")
SPLITS = {"train": "training", "training": "training", "test": "test", "testing": "test"}
SPLITS |= dict.fromkeys(("val", "valid", "validation"), "validation")
MAX_PIXELS = 80_000_000
ORIENTATION_TAG = 0x0112
Depth = Literal["never", "if grey", "always"]  # when an image may have more than 8 bits a channel


class ImageTable(DataTable):
    """Each row has a file, which `image_column` names. No pixels are held."""

    def __init__(self, table: DataTable, image_column: str, files: Sequence[Path], by_class: bool = False) -> None:
        super().__init__(table.source, table.columns, table._columns, table._place, table.headed, table._semicolons)
        self.image_column, self.files = image_column, list(files)
        self.by_class = by_class  # whether the column `label` holds the names of folders

    @cached_property
    def names(self) -> list[str]:
        return self.texts(self.image_column)

    def row_name(self, row: int) -> str:
        return self.names[row]

    @cached_property
    def digests(self) -> NDArray[np.str_]:
        return np.array([file_sha256(path) for path in self.files])


def is_image(name: str) -> bool:
    return name.lower().endswith(SUFFIXES)


def images_below(pattern: str, files: Mapping[str, Path]) -> dict[str, Path]:
    """The images among the files that a folder or pattern stands for, by their paths from where it starts."""
    parts = PurePosixPath(pattern).parts
    is_literal = all(PurePosixPath(name).parts[: len(parts)] == parts for name in files)
    start = len(parts if is_literal else list(takewhile(lambda part: not glob.has_magic(part), parts)))
    named = {posixpath.splitext(name)[0] for name in files if is_image(name)}
    kept = [name for name in files if is_image(name) or _is_unmarked_image(name, files[name], named)]
    names = {name: PurePosixPath(name).parts for name in kept}
    return {"/".join(parts[start:] or parts[-1:]): files[name] for name, parts in names.items()}


def _is_unmarked_image(name: str, path: Path, named: set[str]) -> bool:
    """Downloads often lack a suffix. A file with the stem of one of the `named`, as a camera's raw one, is its twin."""
    from PIL import Image

    if posixpath.splitext(name)[0] in named:
        return False
    try:
        with Image.open(path, formats=FORMATS):
            return True
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return False


def read_folder(source: str, images: Mapping[str, Path]) -> ImageTable:
    """The columns are `image` and, if each file lies in a folder of its class, `label`."""
    names = list(images)
    depths = {name.count("/"): name for name in reversed(names)}
    if len(depths) > 1 or max(depths) > 1:
        odd = depths[max(depths)] if max(depths) > 1 else depths[0]
        remedy = "name the folder that holds one folder for each class, or list the files in a table"
        raise InputError(f"the class of '{odd}' is not clear; {remedy}", source)
    columns = {"image": names} | ({"label": [name.partition("/")[0] for name in names]} if 1 in depths else {})
    table = DataTable(source, list(columns), list(map(TextColumn, columns.values())), lambda row: names[row])
    return ImageTable(table, "image", list(images.values()), by_class=1 in depths)


class FileIndex:
    """Finds a file by the end of its path, as tables and annotations give it: from any folder, or without a suffix."""

    def __init__(self, files: Mapping[str, Path]) -> None:
        self._by_stem: dict[str, list[tuple[list[str], Path]]] = defaultdict(list)
        for name, path in files.items():
            self._by_stem[stem(name)].append((_parts(name), path))

    def matches(self, name: str) -> list[Path]:
        """Those that share the most folders with it. A folder that both have must be the same."""
        wanted, found = _parts(name), defaultdict(list)
        for parts, path in self._by_stem.get(stem(name), ()):
            ours = parts if is_image(name) else [*parts[:-1], stem(parts[-1])]
            shared = min(len(ours), len(wanted))
            if ours[-shared:] == wanted[-shared:]:
                found[shared, len(ours) == len(wanted)].append(path)
        return found[max(found)] if found else []


def _parts(name: str) -> list[str]:
    return posixpath.normpath(unicodedata.normalize("NFC", name).replace("\\", "/")).split("/")


def stem(name: str) -> str:
    """A file's name without its folders and an image's suffix."""
    last = _parts(name)[-1]
    return last.rpartition(".")[0] if is_image(last) else last


def path_column(table: DataTable, index: FileIndex) -> str:
    """The one column that names these files."""
    single = [name for name in table.columns if table.width(name) == 1]
    fitting = [name for name in single if index.matches(table.texts(name)[0])]
    usual = [column for name in PATH_NAMES if (column := table.find(name)) in single and column]
    with_suffix = [name for name in fitting if is_image(table.texts(name)[0])]
    candidates = with_suffix or [name for name in usual if name in fitting] or usual[:1] or fitting
    if not candidates:
        raise table.error("no column names the image files; call it `image` or `file_name`")
    if any(table.texts(other) != table.texts(candidates[0]) for other in candidates[1:]):
        preferred = [name for name in candidates if name in usual]
        if len(preferred) != 1:
            raise table.error(f"both '{candidates[0]}' and '{candidates[1]}' name files; call only one `image`")
        return preferred[0]
    return candidates[0]


def with_files(table: DataTable, folder: str, images: Mapping[str, Path], column: str | None = None) -> ImageTable:
    """For a table with a column of paths, which is found unless it is given."""
    index = FileIndex(images)
    column, files = column or path_column(table, index), []
    named: dict[Path, str] = {}
    places = {path: f"{folder}/{name}" for name, path in images.items()}
    for row, name in enumerate(table.texts(column)):
        if len(found := index.matches(name)) != 1:
            cause = f"'{name}' fits {len(found)} files" if found else f"there is no image '{name}'"
            raise table.error(f"{cause} in '{folder}'", row, column)
        if _differ(first := named.setdefault(found[0], name), name):
            cause = f"'{first}' and '{name}' would be the same file in '{folder}'"
            raise table.error(f"{cause}; as `images`, name the folder that holds both", row, column)
        if (part := _split(name)) and (given := _split(places[found[0]])) and part != given:
            raise table.error(f"'{name}' is among the {part} images, but '{folder}' has the {given} ones", row, column)
        files.append(found[0])
    return ImageTable(table, column, files)


def _differ(one: str, other: str) -> bool:
    """Whether two paths lead through different folders."""
    return any(a != b for a, b in zip(_parts(one)[-2::-1], _parts(other)[-2::-1], strict=False))


def _split(path: str) -> str | None:
    """The part of a data set that a file's folders name. Files of different parts often have the same names."""
    folders = path.replace("\\", "/").lower().split("/")[-2::-1]
    return next((SPLITS[word] for folder in folders if (word := folder.rstrip("0123456789_")) in SPLITS), None)


def open_image(path: Path, deep: Depth = "never") -> "Image":
    """Decoded, as it is stored."""
    from PIL import Image, UnidentifiedImageError

    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # our limit is lower
    too_large = InputError(f"the image is past the limit of {MAX_PIXELS:,} pixels", path)
    try:
        with Image.open(path, formats=FORMATS) as image:
            if image.width * image.height > MAX_PIXELS:
                raise too_large
            if image.format != "MPO" and getattr(image, "is_animated", False):  # a JPEG's other frames are previews
                raise InputError("the file holds several images; save each in a file of its own", path)
            _require_depth(image, deep, path)
            return _as_stored(image)
    except Image.DecompressionBombError:
        raise too_large from None
    except InputError:
        raise
    except UnidentifiedImageError:
        raise InputError(f"this is no image of a format that is read: {', '.join(FORMATS)}", path) from None
    except (OSError, SyntaxError, ValueError) as error:
        raise InputError(f"the image cannot be read: {error}", path) from error


def _require_depth(image: "ImageFile", deep: Depth, path: Path) -> None:
    """White may be 4,095 or 65,535. Of colours, Pillow would silently keep the upper byte."""
    is_deep_grey = image.mode.startswith(("I", "F"))
    is_deep_colour = not is_deep_grey and any(re.search(r";16[BLN]", str(tile[3])) for tile in image.tile)
    if (is_deep_colour and deep != "always") or (is_deep_grey and deep == "never"):
        raise InputError("the image has more than 8 bits a channel; save it with 8, or give arrays as data", path)


def _as_stored(image: "ImageFile") -> "Image":
    """Pillow turns a TIFF by its tag as it decodes it, and no other format."""
    from PIL.Image import Transpose

    orientation = image.getexif().get(ORIENTATION_TAG, 1) if image.format == "TIFF" else 1
    image.load()
    if orientation not in range(2, 9):
        return image
    undoing = ["FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_90", "TRANSVERSE", "ROTATE_270"]
    stored = image.transpose(Transpose[undoing[orientation - 2]])
    stored.getexif()[ORIENTATION_TAG] = orientation
    return stored
