"""The `detection` check: boxes against COCO annotations."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from analyses.binding.image_model import ImageModel
from analyses.binding.ports import listed
from analyses.context import Context
from analyses.evaluation.figures import Figures
from analyses.evaluation.perception import detection
from analyses.evaluation.perception.detector import DetectorOutputs, detect
from analyses.evaluation.perception.matching import TRUE, Matches, match
from analyses.evaluation.perception.scenes import SceneSettings, scenes
from analyses.evaluation.pictures import SHOWN, stored_pixels
from analyses.evaluation.predictions import among
from analyses.evaluation.sample import Sample
from analyses.evaluation.slices import conclude_with_slices
from analyses.evidence import Frame, Tone
from analyses.images import image_of
from analyses.judging.finding import Finding, Open
from analyses.kinds import Kind
from specs.coco import Annotations, Boxes
from specs.errors import suggest
from specs.plan.settings import File, OneOrMore, Share
from specs.tables.images import ImageTable

HEADLINE = ["map", "recall", "false_alarms_per_image"]
MOST_FRAMES = 40


class Settings(SceneSettings):
    """Mean average precision, and recall and false alarms at a stated overlap and confidence."""

    data: File
    """COCO annotations."""
    detections: File | None = None
    """Saved detections, in COCO's format for results."""
    detector: DetectorOutputs | None = None
    """In their place, how to read the outputs of the model."""
    iou: Annotated[Share, Field(gt=0)] = 0.5
    """The intersection over union at which a box is found, for all figures but average precision."""
    min_score: Share = 0.5
    """The confidence from which a detection counts, for all figures but average precision."""
    classes: OneOrMore[str] | None = None
    """The categories that count. By default all."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        runs = self.detector is not None and self.images is not None
        if (self.detections is None) != runs or (self.detections and (self.model or self.detector)):
            raise ValueError("give either saved `detections`, or `images` and a `detector` to run the model")
        return self


def assess(settings: Settings, context: Context) -> Finding:
    annotations = Annotations(_path(context, settings.data, "data"))
    sample, count = scenes(settings, context, annotations.attributes()), len(annotations.names)
    detections, pixels = _detections(settings, context, annotations, sample)
    silent = np.count_nonzero(sample.kept & (np.bincount(detections.image, minlength=count) == 0))
    classes = list(dict.fromkeys(settings.classes or annotations.classes))
    if unknown := [name for name in classes if name not in annotations.classes]:
        raise context.error(f"unknown class '{unknown[0]}'; {suggest(unknown[0], annotations.classes)}", "classes")
    positions = np.array([classes.index(name) if name in classes else -1 for name in annotations.classes])
    renamed = (replace(boxes, category=positions[boxes.category]) for boxes in (annotations.truth, detections))
    truth, detections = (boxes.take((boxes.category >= 0) & sample.kept[boxes.image]) for boxes in renamed)
    matches, kept = match(truth, detections, len(classes), settings.iou), np.flatnonzero(sample.kept)
    context.bind(sample.role, classes=listed(classes), iou=settings.iou, min_score=settings.min_score)

    def measured(rows: NDArray[np.intp], confidence: float) -> Figures:
        images, units = kept[rows], np.zeros(count, np.intp)
        groups = among(sample.groups, images)
        units[images] = np.unique(images if groups is None else groups, return_inverse=True)[1]
        figures, part = sample.figures(len(images), groups, confidence), matches.among(np.isin(range(count), images))
        detection.add_average_precision(figures, part, classes, units, context.options.seed)
        detection.add_operating_point(figures, part, classes, units, images, settings.min_score)
        return figures

    errors = _errors(matches, count, settings.min_score)
    sample.refuse_unnamed_group(errors.sum(axis=0)[kept], settings.slices or ())
    figures = measured(np.arange(len(kept)), settings.confidence)
    detection.show(figures, matches, classes, len(kept), settings.min_score)
    figures.assumptions.append("The annotations mark every object of these classes, and nothing else.")
    if settings.detections is not None:
        figures.assumptions.append(
            f"The detector was run on every image, and all boxes from {settings.min_score:g} on were saved. "
            f"{silent:,} of the images have none."
        )
    finding = conclude_with_slices(figures, settings, sample, measured, "7.4", "object detection", HEADLINE)
    finding.seed = context.options.seed
    if finding.required and not figures.values["detections"]:
        finding.grounds.append(Open(f"Nothing is detected from {settings.min_score:g} on, so a pass would be vacuous."))
    if isinstance(table := sample.table, ImageTable):
        for at in np.argsort(-errors.sum(axis=0), kind="stable")[: min(SHOWN, errors.any(axis=0).sum())]:
            caption = f"{table.names[at]}: {errors[0, at]} missed, {errors[1, at]} false"
            frames = _frames(matches.among(np.arange(count) == at), classes, settings.min_score)
            finding.images.append(image_of(pixels(table.files[at]), caption, frames))
    return finding


def _path(context: Context, file: File, key: str) -> Path:
    if file.content is not None:
        raise context.error("expected the path of a JSON file", key)
    return context.source(file)


def _detections(
    settings: Settings, context: Context, annotations: Annotations, sample: Sample
) -> tuple[Boxes, Callable[[Path], NDArray[np.uint8]]]:
    """Also how to read the pixels that the boxes refer to."""
    if settings.detections is not None:
        return annotations.detections(_path(context, settings.detections, "detections")), stored_pixels
    assert settings.detector is not None and isinstance(sample.table, ImageTable)
    model = ImageModel(context, settings.model)
    found = detect(model, settings.detector, sample.table.files, annotations, context)
    return found, lambda path: np.asarray(model.image.open(path))


def _errors(matches: Matches, images: int, min_score: float) -> NDArray[np.intp]:
    """[2, images]: the objects that are missed, and the false alarms."""
    missed = matches.truth.image[matches.counted[0] & (matches.found_at[0] < min_score)]
    false = matches.detections.image[detection.false_alarms(matches, min_score)]
    return np.array([np.bincount(each, minlength=images) for each in (missed, false)])


def _frames(matches: Matches, classes: list[str], min_score: float) -> list[Frame]:
    """Of one image: false alarms, missed objects and right detections, in that order of priority."""

    def frames(boxes: Boxes, tone: Tone, label: str) -> list[Frame]:
        rows = zip(boxes.box.tolist(), boxes.category, boxes.score, strict=True)
        return [Frame(x, y, x + w, y + h, label.format(classes[at], p), tone) for (x, y, w, h), at, p in rows]

    said, found = matches.detections, matches.found_at[0] >= min_score
    return [
        *frames(said.take(detection.false_alarms(matches, min_score)), "bad", "{} {:.2f}"),
        *frames(matches.truth.take(matches.counted[0] & ~found), "reference", "missed {}"),
        *frames(said.take((matches.states[0, -1] == TRUE) & (said.score >= min_score)), "good", ""),
    ][:MOST_FRAMES]


KIND = Kind(Settings, assess)
