"""The `segmentation` check: a class for each pixel, against true masks."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from analyses import intervals
from analyses.binding.data import image_files, in_threads
from analyses.binding.image_model import ImageModel
from analyses.binding.labels import Codes
from analyses.binding.ports import listed
from analyses.context import Context
from analyses.evaluation.classification import allow_for_unseen
from analyses.evaluation.figures import Estimate, Figures
from analyses.evaluation.perception.scenes import SceneSettings, note_unannotated, scenes
from analyses.evaluation.pictures import SHOWN, stored_pixels
from analyses.evaluation.predictions import among
from analyses.evaluation.sample import Sample
from analyses.evaluation.slices import conclude_with_slices
from analyses.evidence import Cell, Table
from analyses.images import image_of
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from encoders.axes import shape_text
from encoders.network import Floats
from specs.coco_masks import MaskAnnotations
from specs.errors import InputError, suggest
from specs.plan.settings import File, OneOrMore
from specs.tables.images import ImageTable, is_image, open_image, with_files
from specs.tables.table import DataTable

LEVELS = 1 << 16
Level = Annotated[int, Field(ge=0, lt=LEVELS)]
Mask = NDArray[np.integer[Any]]  # [height, width]: positions in the classes, or one past them for an ignored pixel
Predictor = Callable[[int, tuple[int, ...]], Mask]  # for a row, and the shape of its true mask


class Settings(SceneSettings):
    """Intersection over union of each class's pixels, summed over the images."""

    data: File
    """The folder of true masks: images of one channel or with a palette, each named as its picture.

    Or COCO annotations with polygons or run-length masks. The one class that they lack is the background.
    """
    predicted: File | None = None
    """The folder of saved masks. Without it, the model is run on `images`."""
    classes: Annotated[list[str] | dict[str, Level], Field(min_length=2, max_length=1000)]
    """The classes for the values 0, 1, ... of a mask, or each with its value. A model may declare another order."""
    ignore: OneOrMore[Level] | None = None
    """Values of true pixels that do not count, such as 255."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.predicted and self.model) or not (self.predicted or self.images):
            raise ValueError("give either saved masks as `predicted`, or `images` to run the model")
        if len(set(self.classes)) < len(self.classes) or len(set(self.levels)) < len(self.levels):
            raise ValueError("a name or a value is used twice in `classes` and `ignore`")
        return self

    @property
    def levels(self) -> list[int]:
        named = self.classes.values() if isinstance(self.classes, dict) else range(len(self.classes))
        return [*named, *(self.ignore or ())]


@dataclass
class Truth:
    names: list[str]
    mask: Callable[[int], Mask]  # for a row
    files: list[Path] = field(default_factory=list)  # where each mask has one
    conditions: dict[str, list[str]] = field(default_factory=dict)


def _painted(settings: Settings, context: Context) -> Truth:
    masks, read = image_files(context, settings.data, "data"), _reader(settings)
    files = list(masks.values())
    return Truth(list(masks), lambda row: read(files[row]), files)


def _outlined(settings: Settings, context: Context) -> Truth:
    annotations, classes = MaskAnnotations(context.source(settings.data)), list(settings.classes)
    used = [annotations.classes[at] for at in np.unique(annotations.truth.category)]
    if unknown := [name for name in used if name not in classes]:
        raise context.error(f"the annotations have '{unknown[0]}'; {suggest(unknown[0], classes)}", "classes")
    spare = [name for name in classes if name not in annotations.classes] or [n for n in classes if n not in used]
    if len(spare) != 1:
        cause = "list one class that the annotations lack, for the pixels of no object"
        raise context.error(cause + (f", not {listed(spare)}" if spare else ""), "classes")
    context.bind(f"data {settings.data.name}", background=spare[0])
    positions = np.array([classes.index(name if name in used else spare[0]) for name in [*annotations.classes, *spare]])
    conditions = {key: cells for key, cells in annotations.attributes().items() if key not in ("file_name", "image")}
    return Truth(annotations.names, lambda row: positions[annotations.categories(row)], conditions=conditions)


def assess(settings: Settings, context: Context) -> Finding:
    true = (_outlined if settings.data.name.lower().endswith(".json") else _painted)(settings, context)
    stems = [name.rpartition(".")[0] if is_image(name) else name for name in true.names]
    sample = scenes(settings, context, {"image": stems} | true.conditions)
    classes, files, kept = list(settings.classes), true.files, np.flatnonzero(sample.kept)
    predict = _saved(settings, context, sample, files) if settings.predicted else _run(settings, context, sample.table)
    context.bind(sample.role, classes=listed(classes), **({"ignored": settings.ignore} if settings.ignore else {}))

    def both(row: int) -> tuple[Mask, Mask]:
        truth = true.mask(row)
        return truth, predict(row, truth.shape)

    counts = np.array(list(in_threads(lambda row: _counts(*both(row), len(classes)), kept.tolist(), context)), float)

    def measured(rows: NDArray[np.intp], confidence: float) -> Figures:
        groups = among(sample.groups, kept[rows])
        figures = sample.figures(len(rows), groups, confidence)
        _add_overlaps(figures, counts[rows], groups, classes)
        return figures

    figures = measured(np.arange(len(kept)), settings.confidence)
    cells: list[list[Cell]] = [
        [name, int(np.count_nonzero(counts[:, 1, at])), *figures.row(f"iou.{name}"), *figures.row(f"recall.{name}")]
        for at, name in enumerate(classes)
    ]
    figures.tables.append(Table("Classes", ["class", "images", "IoU", "low", "high", "recall", "low", "high"], cells))
    wrong = (counts[:, 1] - counts[:, 0]).sum(axis=1) / np.maximum(counts[:, 1].sum(axis=1), 1)
    sample.refuse_unnamed_group(wrong, settings.slices or ())
    headline = ["mean_iou", "pixel_accuracy"]
    finding = conclude_with_slices(figures, settings, sample, measured, "7.4", "segmentation", headline)
    for at in np.argsort(-wrong, kind="stable")[: min(SHOWN, np.count_nonzero(wrong))]:
        photo = sample.table.files[kept[at]] if isinstance(sample.table, ImageTable) else None
        caption = f"{true.names[kept[at]]}: {wrong[at]:.1%} of the pixels are wrong (red)"
        finding.images.append(image_of(_marked(*both(kept[at]), len(classes), photo), caption))
    return finding


def _reader(settings: Settings) -> Callable[[Path], Mask]:
    positions = np.full(LEVELS, -1, np.int16)
    positions[settings.levels] = np.minimum(np.arange(len(settings.levels)), len(settings.classes))

    def read(path: Path) -> Mask:
        values = np.asarray(open_image(path, deep="if grey"))
        if values.ndim == 3 and (values[..., :3] == values[..., :1]).all():
            values = values[..., 0]
        if values.ndim == 3 or values.dtype.kind == "f" or values.min() < 0 or values.max() >= LEVELS:
            raise InputError(
                "a mask has one whole number a pixel, not colours; save it as grey or with a palette", path
            )
        mask = positions[values.astype(np.uint16)]
        if mask.min() < 0:
            raise InputError(f"a pixel is {values[mask < 0][0]:d}, which is in neither `classes` nor `ignore`", path)
        return mask

    return read


def _saved(settings: Settings, context: Context, sample: Sample, truths: list[Path]) -> Predictor:
    assert settings.predicted is not None
    saved = image_files(context, settings.predicted, "predicted")
    files, read = with_files(sample.table, settings.predicted.name, saved, "image").files, _reader(settings)
    note_unannotated(sample, settings.predicted, len(saved) - len(files))
    if any(one.samefile(other) for one, other in zip(files, truths, strict=False)):
        raise context.error("the true masks would be compared with themselves", "predicted")

    def predict(row: int, shape: tuple[int, ...]) -> Mask:
        if (mask := read(files[row])).shape != shape:
            raise InputError(f"the mask is {shape_text(mask.shape)}, but the true one {shape_text(shape)}", files[row])
        return mask

    return predict


def _run(settings: Settings, context: Context, table: DataTable) -> Predictor:
    """Each pixel of the true mask gets the class of the model's nearest one."""
    assert isinstance(table, ImageTable)
    model, classes = ImageModel(context, settings.model), list(settings.classes)
    if sorted(own := model.declared.classes or classes) != sorted(classes):
        raise context.error(f"the classes of model '{model.name}' are {listed(own)}", "classes")
    positions = np.array([classes.index(name) for name in own], np.int16)
    tensors = model.declared.output_ports or model.onnx.all_output_names
    model.require_outputs(tensors)
    if len(tensors) != 1:
        raise context.model_error(model.name, f"name one of {listed(tensors)} with `output_ports`", "path")
    if model.image.steps.crop is not None:
        raise context.model_error(model.name, "a `crop` would leave pixels without a class; only `resize`", "image")

    def predict(row: int, shape: tuple[int, ...]) -> Mask:
        size, (output,) = model.run(table.files[row], tensors)
        if size != shape[::-1]:
            raise InputError(
                f"the image is {shape_text(size[::-1])}, but its mask {shape_text(shape)}", table.files[row]
            )
        with context.at("classes"):
            mask = positions[_decided(np.squeeze(output), len(classes), model)]
        width, height, left, top = model.image.window(*size)
        down = _nearest(shape[0], height, top, model.image.height, mask.shape[0])
        return mask[down][:, _nearest(shape[1], width, left, model.image.width, mask.shape[1])]

    return predict


def _nearest(stored: int, resized: int, start: int, taken: int, answered: int) -> NDArray[np.intp]:
    """Along one axis: for the middle of each stored pixel, the pixel of the model's map that it falls in."""
    return ((2 * np.arange(stored) + 1) * resized - 2 * stored * start) * answered // (2 * stored * taken)


def _decided(output: NDArray[Any], count: int, model: ImageModel) -> Mask:
    """From a score for each class, from positions in the classes, or from one score for the second of two."""
    axes = [axis for axis in (0, -1) if output.ndim == 3 and output.shape[axis] == count]
    if axes:
        return output.argmax(axis=axes[0 if model.image.axes == "CHW" else -1])
    if output.ndim == 2 and output.dtype.kind != "f" and 0 <= output.min() <= output.max() < count:
        return output.astype(np.int16)
    if output.ndim == count == 2 and model.declared.outputs in ("logits", "probabilities"):
        are_logits, are_shares = model.declared.outputs == "logits", -1e-5 <= output.min() <= output.max() <= 1 + 1e-5
        if are_logits == are_shares:  # probabilities that are read as logits would put every pixel in the second class
            found = f"model '{model.name}' gives scores from {output.min():g} to {output.max():g} for an image"
            raise InputError(f"{found}; declare `outputs: {'probabilities' if are_shares else 'logits'}`")
        return (output > (0 if are_logits else 0.5)).astype(np.int16)
    cause = f"model '{model.name}' gives {shape_text(output.shape)}, which is no map of {count} classes"
    raise InputError(f"{cause}; for one score a pixel, declare `outputs: logits` or `outputs: probabilities`")


def _counts(truth: Mask, said: Mask, classes: int) -> NDArray[np.intp]:
    """[3, classes]: the pixels that are right, that are of the class, and that are said to be."""
    pairs = np.bincount((truth.astype(np.int32) * (classes + 1) + said).ravel(), minlength=(classes + 1) ** 2)
    confusion = pairs.reshape(classes + 1, -1)[:classes]
    return np.array([confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)[:classes]])


def _add_overlaps(figures: Figures, counts: Floats, groups: Codes | None, classes: list[str]) -> None:
    right, true, said = counts.transpose(1, 0, 2)
    union, level = true + said - right, figures.confidence
    figures.add_share("mean_iou", *_mean_ratio(right, union, groups, level))
    allow_for_unseen(figures, "mean_iou", np.count_nonzero(union.any(axis=0)) / len(classes))
    totals = right.sum(axis=1, keepdims=True), true.sum(axis=1, keepdims=True)
    figures.add_share("pixel_accuracy", *_mean_ratio(*totals, groups, level))
    for at, name in enumerate(classes):
        for measure, whole in (("iou", union), ("recall", true)):
            estimate = _mean_ratio(right[:, [at]], whole[:, [at]], groups, level)
            figures.add_share(f"{measure}.{name}", *estimate, on_request=True)


def _mean_ratio(parts: Floats, wholes: Floats, groups: Codes | None, confidence: float) -> Estimate:
    """The mean over columns of sum(parts) / sum(wholes), both [images, columns], by the delta method."""
    present = wholes.any(axis=0)
    if not present.any():
        return math.nan, (0, 1)
    parts, wholes = parts[:, present], wholes[:, present]
    ratios = parts.sum(axis=0) / wholes.sum(axis=0)
    influence = ((parts - ratios * wholes) / wholes.mean(axis=0)).mean(axis=1)
    # The weight of a typical unit in each column: a class in a few large regions has few units, whatever its pixels.
    weights = [intervals.typical_weight(column, groups) for column in wholes.T]
    shared = intervals.typical_weight((wholes / wholes.sum(axis=0)).sum(axis=1), groups)
    value, step = float(ratios.mean()), max(max(weights) / len(weights), min(weights), shared)
    return value, intervals.clipped(
        intervals.around(value, influence, groups, (value * step, (1 - value) * step), confidence)
    )


def _marked(truth: Mask, said: Mask, classes: int, photo: Path | None) -> Floats:
    """The picture, or else the true mask, with the wrong pixels in red."""
    pixels = None if photo is None else stored_pixels(photo) / 255
    if pixels is None or pixels.shape[:2] != truth.shape:
        pixels = np.repeat(truth[..., None] / classes, 3, axis=2)
    return np.where(((truth != said) & (truth < classes))[..., None], 0.3 * pixels + (0.7, 0, 0), pixels)


KIND = Kind(Settings, assess)
