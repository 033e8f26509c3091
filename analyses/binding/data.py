"""Opens a check's data, which may be a table or image files, and runs a model on such files a few at a time."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from analyses.binding.image_input import ImageInput
from analyses.binding.model import BoundModel
from analyses.binding.ports import listed
from analyses.context import Context
from analyses.parallel import core_count
from encoders.network import Floats
from encoders.runtime import BATCH_VALUES
from specs.errors import InputError
from specs.plan.settings import File
from specs.tables.images import ImageTable, images_below, is_image, read_folder, with_files
from specs.tables.read import read_table
from specs.tables.table import MAX_CELLS, DataTable

Item = TypeVar("Item")
Result = TypeVar("Result")
PENDING = 256  # pieces of work that are handed to the threads at a time


def load_table(context: Context, file: File, sheet: str | None = None, images: File | None = None) -> DataTable:
    """An `ImageTable` for a folder or pattern of images, and for a table whose paths lead into the folder `images`."""
    found = context.sources([file])
    if file.content is None and any(map(is_image, found)):
        table = read_folder(file.name, images_below(file.name, found))
        taken = set(table.files)
        if passed_over := [name for name, path in found.items() if path not in taken]:
            context.bind(f"data {file.name}", other_files=f"{len(passed_over):,}, such as {passed_over[0]}")
        return table
    read = read_table(context.source(file), file.name, sheet=sheet)
    return read if images is None else with_files(read, images.name, image_files(context, images, "images"))


def require_named_classes(table: DataTable, classes: Sequence[str] | None) -> None:
    """Loaders number a folder's classes in orders of their own, so no order is assumed."""
    names = table.distinct("label")[0] if isinstance(table, ImageTable) and table.by_class else []
    if classes is None and not all(map(str.isdecimal, names)):
        cause = f"the folders are named {listed(names)}, but the model's classes have no names"
        raise table.error(f"{cause}; list its `classes` in the order of its outputs")


def image_files(context: Context, folder: File, key: str) -> dict[str, Path]:
    """By their paths from the folder. `key` is the setting that names it."""
    if folder.content is not None or not (found := images_below(folder.name, context.sources([folder]))):
        raise context.error("expected a folder or pattern with image files, such as PNG or JPEG", key)
    return found


def image_input(model: BoundModel, context: Context) -> ImageInput:
    if model.image is None:
        raise undeclared_image(model.name, context)
    return model.image


def undeclared_image(model: str, context: Context) -> InputError:
    example = "`image: {resize: 256, crop: 224, max_pixel: 1, mean: 0.5, std: 0.5}`"
    cause = f"the data are image files, so say how one becomes the input of model '{model}', as in {example}"
    return context.model_error(model, cause, "path")


def in_threads(work: Callable[[Item], Result], items: Sequence[Item], context: Context) -> Iterator[Result]:
    """In order. Pillow and onnxruntime release the GIL. The first item runs alone, and loads what the rest share."""
    yield from map(work, items[:1])
    pool = ThreadPoolExecutor(context.threads or core_count())
    try:
        for start in range(1, len(items), PENDING):
            yield from pool.map(work, items[start : start + PENDING])
    finally:
        pool.shutdown(cancel_futures=True)


def image_rows(table: ImageTable, model: BoundModel, context: Context, rows: Iterable[int] | None = None) -> Floats:
    """[rows, inputs] in the engineer's units, all in memory."""
    image = image_input(model, context)
    files = table.files if rows is None else [table.files[row] for row in rows]
    if len(files) > (most := MAX_CELLS // len(model.inputs)):
        cause = f"this check holds its images in memory, and {len(files):,} are past the limit of {most:,} of this size"
        raise table.error(f"{cause}; give fewer, or a `sample` where the check has one")
    context.bind(f"data {table.source}", input_columns=table.image_column)
    values = np.empty((len(files), len(model.inputs)))
    for at, pixels in enumerate(in_threads(image.pixels, files, context)):
        values[at] = image.row(pixels)
    return values


def run_on_images(
    table: ImageTable,
    model: BoundModel,
    context: Context,
    tensors: Sequence[str],
    reduce: Callable[[Floats], NDArray[Any]] = np.asarray,
) -> NDArray[Any]:
    """[rows, values]: those tensors for each file. Only what `reduce` leaves of a batch is kept."""
    image, step = image_input(model, context), max(1, BATCH_VALUES // len(model.inputs))

    def run(start: int) -> NDArray[Any]:
        batch = np.array([image.tensor(image.pixels(path)) for path in table.files[start : start + step]])
        values = model.onnx.run(batch, tensors)
        if not (finite := np.isfinite(values).all(axis=1)).all():
            raise table.error(f"model '{model.name}' gives NaN or infinity", start + int(np.argmin(finite)))
        return reduce(values)

    context.bind(f"data {table.source}", input_columns=table.image_column)
    return np.concatenate(list(in_threads(run, range(0, len(table), step), context)))
