"""Runs a detector on image files, and puts its boxes back on each image as it is stored."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from analyses.binding.data import in_threads
from analyses.binding.image_input import ImageInput
from analyses.binding.image_model import ImageModel
from analyses.context import Context
from encoders.axes import shape_text
from encoders.network import Floats
from specs.coco import Annotations, Boxes
from specs.errors import InputError, suggest
from specs.plan.settings import BaseSettings, Share

LEAST_CANDIDATE = 0.001  # the score below which validation tools drop a raw box


class DetectorOutputs(BaseSettings):
    """Which outputs of a model hold its boxes, and in what form."""

    boxes: str = "boxes"
    scores: str = "scores"
    labels: str = "labels"
    """Positions in the model's `classes` or, if it declares none, the annotations' category IDs."""
    rows: str | None = None
    """In place of those three, one output with six numbers a box: its coordinates, its score and its label."""
    candidates: str | None = None
    """Or one raw output, as YOLO's, that has each box's coordinates and then a score for each of the `classes`."""
    objectness: bool = False
    """Whether a candidate's scores start with one that multiplies the others, as in YOLOv5."""
    nms_iou: Annotated[Share, Field(gt=0)] | None = None
    """Non-maximum suppression: a box is dropped if a kept one of its class overlaps it by more than this."""
    format: Literal["xyxy", "yxyx", "xywh", "cxcywh"]
    relative: bool = False
    """Whether coordinates are shares of the input's width and height, and not its pixels."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        if self.candidates and (self.rows or self.nms_iou is None):
            raise ValueError("`candidates` needs the deployed `nms_iou`, and no `rows`")
        if self.objectness and not self.candidates:
            raise ValueError("`objectness` is for `candidates`")
        return self


def detect(
    model: ImageModel, outputs: DetectorOutputs, files: list[Path], annotations: Annotations, context: Context
) -> Boxes:
    single = outputs.rows or outputs.candidates
    tensors = [single] if single else [outputs.boxes, outputs.scores, outputs.labels]
    with context.at("detector"):
        model.require_outputs(tensors)
    known = _class_of_label(model, annotations, context)
    if outputs.candidates and model.declared.classes is None:
        raise context.model_error(model.name, "list the model's `classes` in the order of its scores", "path")

    def run(at: int) -> tuple[list[int], Floats, NDArray[Any]]:
        size, given = model.run(path := files[at], tensors)
        if (stated := annotations.size(at)) not in (None, size):
            cause = f"the image's width and height are {size}, but its boxes were drawn on one of {stated}"
            raise InputError(cause, path)
        if outputs.candidates:
            with context.at("detector"):
                given = _best_of_each(given[0], len(known), outputs.objectness)
        boxes, scores, labels = np.split(np.atleast_1d(given[0]), [4, 5], axis=-1) if outputs.rows else given
        if boxes.shape[-1:] != (4,) or not boxes.size == 4 * scores.size == 4 * labels.size:
            shapes = ", ".join(shape_text(each.shape) for each in given)
            raise context.error(f"expected 4 coordinates, a score and a label for each box, not {shapes}", "detector")
        if ((scores < 0) | (scores > 1)).any():
            raise InputError(f"model '{model.name}' gives a score outside 0 to 1 for this image", path)
        real = scores.ravel() > 0  # outputs of a fixed length are padded with zeros
        names = [f"{label:g}" for label in labels.ravel()[real].tolist()]
        if unknown := sorted(set(names) - known.keys()):
            cause = f"model '{model.name}' gives the label {unknown[0]}, which is no class of the annotations"
            raise InputError(f"{cause}; list the model's `classes` in the order of its labels", path)
        placed = _on_the_file(boxes.reshape(-1, 4)[real].astype(float), outputs, model.image, size)
        if (placed[:, 2:] < 0).any():
            raise InputError(f"as {outputs.format}, a box of model '{model.name}' has a negative size", path)
        scores, labels = scores.ravel()[real], labels.ravel()[real]
        kept = (
            list(range(len(names)))
            if outputs.nms_iou is None
            else _unsuppressed(placed, scores, labels, outputs.nms_iou)
        )
        return [known[names[box]] for box in kept], placed[kept], scores[kept]

    categories, boxes, scores = zip(*in_threads(run, range(len(files)), context), strict=True)
    images = np.repeat(np.arange(len(files)), list(map(len, scores)))
    found = Boxes.detected(images, np.concatenate(categories), np.concatenate(boxes), np.concatenate(scores))
    return found.take(found.category >= 0)


def _best_of_each(output: NDArray[Any], classes: int, objectness: bool) -> list[NDArray[Any]]:
    """The coordinates, score and label of each candidate, whether those are the output's rows or its columns."""
    width, table = 4 + objectness + classes, np.atleast_2d(np.squeeze(output))
    if table.ndim != 2 or table.shape.count(width) != 1:
        parts = f"4 coordinates, {'the objectness, ' * objectness}and a score for each of {classes} classes"
        raise InputError(f"the candidates are {shape_text(output.shape)}; expected one axis of {width}: {parts}")
    table = table if table.shape[1] == width else table.T
    if ((table[:, 4:] < 0) | (table[:, 4:] > 1)).any():
        raise InputError("a candidate has a score outside 0 to 1; export the model with its last sigmoid")
    scores = table[:, -classes:] * (table[:, 4:5] if objectness else 1)
    likely = scores.max(axis=1) >= LEAST_CANDIDATE
    return [table[likely, :4], scores[likely].max(axis=1), scores[likely].argmax(axis=1)]


def _unsuppressed(boxes: Floats, scores: NDArray[Any], labels: NDArray[Any], iou: float) -> list[int]:
    """Greedy non-maximum suppression within each class. Resizing changes no overlap, so the file's boxes will do."""
    starts, ends, areas, kept = boxes[:, :2], boxes[:, :2] + boxes[:, 2:], boxes[:, 2] * boxes[:, 3], []
    order = np.argsort(-scores, kind="stable")
    for label in np.unique(labels):
        rest = order[labels[order] == label]
        while len(rest):
            best, rest = rest[0], rest[1:]
            kept.append(int(best))
            shared = (np.minimum(ends[best], ends[rest]) - np.maximum(starts[best], starts[rest])).clip(0).prod(axis=1)
            rest = rest[shared <= iou * (areas[best] + areas[rest] - shared)]
    return kept


def _class_of_label(model: ImageModel, annotations: Annotations, context: Context) -> dict[str, int]:
    """A class of the model's that is not annotated gets -1, and is not measured."""
    if (classes := model.declared.classes) is None:
        return annotations.class_at
    for name in (annotations.classes[at] for at in np.unique(annotations.truth.category)):
        if name not in classes:
            raise context.model_error(model.name, f"the annotations have '{name}'; {suggest(name, classes)}", "classes")
    positions = {annotations.classes[at]: at for at in [*range(len(annotations.classes)), *annotations.truth.category]}
    return {str(label): positions.get(name, -1) for label, name in enumerate(classes)}


def _on_the_file(boxes: Floats, outputs: DetectorOutputs, image: ImageInput, size: tuple[int, int]) -> Floats:
    """Left, top, width and height, with the crop, the letterbox and the resizing undone."""
    first, second = (boxes[:, [1, 0]], boxes[:, [3, 2]]) if outputs.format == "yxyx" else (boxes[:, :2], boxes[:, 2:])
    extent = second if outputs.format.endswith("wh") else second - first
    corner = first - extent / 2 if outputs.format == "cxcywh" else first
    unit = (image.width, image.height) if outputs.relative else (1, 1)
    width, height, left, top = image.window(*size)
    return np.hstack([corner * unit + (left, top), extent * unit]) * np.tile(np.divide(size, (width, height)), 2)
