"""Matches detections with true boxes by COCO's rules, with pycocotools."""

import io
from contextlib import redirect_stdout
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyses.evaluation.predictions import partition
from encoders.network import Floats
from specs.coco import Boxes
from specs.errors import InputError

IOUS = np.linspace(0.5, 0.95, 10)
AREAS = {"": (0, 1e10), "small": (0, 32**2), "medium": (32**2, 96**2), "large": (96**2, 1e10)}
MOST_RANKED = 100  # detections of one class in one image that count for average precision
FALSE, TRUE, IGNORED = range(3)


@dataclass(frozen=True)
class Matches:
    """The detections are sorted by class, and then by falling score."""

    truth: Boxes
    detections: Boxes
    states: NDArray[np.int8]  # [areas, IoUs and then the stated one, detections]: FALSE, TRUE or IGNORED
    ranked: NDArray[np.bool_]  # whether a detection is among the `MOST_RANKED`
    counted: NDArray[np.bool_]  # [areas, true boxes]: those that are to be found
    found_at: Floats  # [areas, true boxes]: the score of its detection at the stated IoU, or -1

    def among(self, images: NDArray[np.bool_]) -> "Matches":
        true, said = images[self.truth.image], images[self.detections.image]
        boxes = self.truth.take(true), self.detections.take(said)
        return Matches(*boxes, self.states[..., said], self.ranked[said], self.counted[:, true], self.found_at[:, true])


def match(truth: Boxes, detections: Boxes, classes: int, iou: float) -> Matches:
    """Only detections that overlap a true box of their class enough are put to the library: no other can match."""
    try:
        from pycocotools import mask
    except ImportError:
        raise InputError("matching boxes is an extra: pip install pycocotools") from None

    detections = detections.take(np.lexsort((detections.image, -detections.score, detections.category)))
    # A cell is one class in one image.
    true_cell, said_cell = (boxes.image * classes + boxes.category for boxes in (truth, detections))
    order, ranked = np.argsort(said_cell, kind="stable"), np.empty(len(detections), bool)
    in_order = said_cell[order]
    ranked[order] = np.arange(len(order)) - np.searchsorted(in_order, in_order) < MOST_RANKED
    cells, codes = np.unique(true_cell, return_inverse=True)
    near, spans = np.zeros(len(detections), bool), np.searchsorted(in_order, [cells, cells + 1]).T
    for true, (start, end) in zip(partition(codes, len(cells)), spans, strict=False):
        if len(said := order[start:end]):
            overlaps = mask.iou(detections.box[said], truth.box[true], truth.crowd[true].astype(np.uint8))
            near[said] = overlaps.max(axis=1) >= min(iou, IOUS[0]) - 1e-9

    ranges = list(AREAS.values())
    states = np.where(_within(detections.area), FALSE, IGNORED).astype(np.int8)[:, None].repeat(len(IOUS) + 1, axis=1)
    found_at = np.full((len(AREAS), len(truth)), -1.0)
    contested = np.isin(true_cell, said_cell[near])
    for result in _evaluated(_entries(truth, true_cell, contested), _entries(detections, said_cell, near), iou):
        area, said, true = ranges.index(result["aRng"]), np.array(result["dtIds"], int) - 1, result["dtMatches"]
        states[area][:, said] = np.where(result["dtIgnore"], IGNORED, np.where(true > 0, TRUE, FALSE))
        hits = states[area, -1, said] == TRUE
        found_at[area, true[-1, hits].astype(int) - 1] = detections.score[said[hits]]
    return Matches(truth, detections, states, ranked, _within(truth.area) & ~truth.crowd, found_at)


def _within(areas: Floats) -> NDArray[np.bool_]:
    return np.array([(low <= areas) & (areas <= high) for low, high in AREAS.values()])


def _entries(boxes: Boxes, cells: NDArray[np.intp], chosen: NDArray[np.bool_]) -> list[dict[str, Any]]:
    """Each cell is an image to the library. IDs count from 1, since it takes 0 for no match."""
    columns = {"id": np.arange(1, len(boxes) + 1), "image_id": cells, "category_id": np.ones(len(boxes), int)}
    columns |= {"bbox": boxes.box, "area": boxes.area, "score": boxes.score, "iscrowd": boxes.crowd}
    rows = zip(*(values[chosen].tolist() for values in columns.values()), strict=True)
    return [dict(zip(columns, row, strict=True)) for row in rows]


def _evaluated(truth: list[dict[str, Any]], detections: list[dict[str, Any]], iou: float) -> list[dict[str, Any]]:
    from pycocotools.coco import COCO
    from pycocotools.cocoeval import COCOeval

    if not detections:
        return []
    images = [{"id": cell} for cell in {entry["image_id"] for entry in detections}]
    with redirect_stdout(io.StringIO()):
        sides = COCO(), COCO()
        for side, entries in zip(sides, (truth, detections), strict=True):
            side.dataset = {"images": images, "categories": [{"id": 1}], "annotations": entries}
            side.createIndex()
        evaluation = COCOeval(*sides, "bbox")
        evaluation.params.iouThrs, evaluation.params.areaRng = np.append(IOUS, iou), list(AREAS.values())
        evaluation.params.maxDets = [len(detections)]  # a false alarm counts however many come before it
        evaluation.evaluate()
    return list(evaluation.evalImgs)
