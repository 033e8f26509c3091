"""Detection, segmentation and uncertainty, as functions. A `model` is declared as in a plan."""

from collections.abc import Mapping, Sequence
from typing import Literal

from analyses.evidence import Record
from specs.files import FilePath
from specs.tables.read import TableSource
from workbench.api.check import check_from_call
from workbench.api.evaluation import ColumnTypes, Task
from workbench.api.keywords import ModelOrDeclaration, Names, Number, takes


@takes("detection")
def detection(
    data: FilePath,
    detections: FilePath | None = None,
    *,
    model: ModelOrDeclaration | None = None,
    images: FilePath | None = None,
    detector: Mapping[str, object] | None = None,
    iou: Number = 0.5,
    min_score: Number = 0.5,
    classes: Names | None = None,
    conditions: TableSource | None = None,
    where: str | None = None,
    slices: Names | None = None,
    require_in_slices: str | None = None,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
    seed: int = 0,
) -> Record:
    """Measure boxes against COCO annotations: mAP, recall and false alarms, with intervals over images."""
    return check_from_call(detection, locals())


@takes("segmentation")
def segmentation(
    data: FilePath,
    predicted: FilePath | None = None,
    *,
    classes: Sequence[str] | Mapping[str, int],
    ignore: int | Sequence[int] | None = None,
    model: ModelOrDeclaration | None = None,
    images: FilePath | None = None,
    conditions: TableSource | None = None,
    where: str | None = None,
    slices: Names | None = None,
    require_in_slices: str | None = None,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
    seed: int = 0,
) -> Record:
    """Measure masks against true ones: each class's IoU and their mean, with intervals over images."""
    return check_from_call(segmentation, locals())


@takes("coverage")
def coverage(
    data: TableSource,
    *,
    lower: str | None = None,
    upper: str | None = None,
    sets: str | None = None,
    calibration: TableSource | None = None,
    level: Number | None = None,
    model: ModelOrDeclaration | None = None,
    images: FilePath | None = None,
    output: Names | None = None,
    label: Names | None = None,
    labels: TableSource | None = None,
    ignore: str | int | Sequence[str | int] | None = None,
    predicted: Names | None = None,
    probabilities: Names | None = None,
    logits: Names | None = None,
    score: str | None = None,
    classes: Sequence[str | int] | None = None,
    positive: str | int | None = None,
    task: Task | None = None,
    where: str | None = None,
    slices: Names | None = None,
    require_in_slices: str | None = None,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
    seed: int = 0,
) -> Record:
    """Measure the coverage and size of prediction intervals or sets, given or made by conformal calibration."""
    return check_from_call(coverage, locals())


@takes("out_of_distribution")
def out_of_distribution(
    data: TableSource,
    unfamiliar: TableSource,
    calibration: TableSource,
    *,
    false_alarms: Number = 0.05,
    score: str | None = None,
    alarm_when: Literal["high", "low"] = "high",
    model: ModelOrDeclaration | None = None,
    images: FilePath | None = None,
    layer: str | None = None,
    method: Literal["max_probability", "energy", "mahalanobis", "nearest_neighbour"] | None = None,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
    seed: int = 0,
) -> Record:
    """Calibrate an alarm on familiar data, and measure how often it detects unfamiliar data and is false."""
    return check_from_call(out_of_distribution, locals())
