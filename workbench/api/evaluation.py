"""The statistical kinds of check, as functions, and two figures without a record."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal, get_args

import numpy as np
from numpy.typing import ArrayLike

from analyses.evaluation.calibration import BINS, expected_error
from analyses.evaluation.scores import as_probabilities
from analyses.evaluation.settings import AttributionMethod
from analyses.evidence import Record
from encoders.network import Floats
from specs.errors import InputError, suggest
from specs.files import FilePath
from specs.tables.cells import CellError
from specs.tables.read import TableSource
from workbench.api.check import check_from_call
from workbench.api.keywords import Amounts, ModelOrDeclaration, Names, Number, Ranges, takes

if TYPE_CHECKING:
    from encoders.model import ModelSource

ColumnTypes = Mapping[str, Literal["number", "category"]]
Task = Literal["classification", "regression"]


@takes("evaluation", table="data")
def evaluate(
    table: TableSource,
    *,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
    label: Names | None = None,
    labels: TableSource | None = None,
    ignore: str | int | Sequence[str | int] | None = None,
    images: FilePath | None = None,
    output: Names | None = None,
    predicted: Names | None = None,
    probabilities: Names | None = None,
    logits: Names | None = None,
    score: str | None = None,
    classes: Sequence[str | int] | None = None,
    positive: str | int | None = None,
    task: Task | None = None,
    where: str | None = None,
    bins: int = 15,
    within: int | Sequence[int] | None = None,
    tolerance: float | None = None,
    slices: Names | None = None,
    require_in_slices: str | None = None,
    training: TableSource | None = None,
    search_slices: Names | None = None,
    smallest_slice: int = 100,
) -> Record:
    """Measure a table of labels and predictions, and judge `require` on the intervals of its figures."""
    return check_from_call(evaluate, locals())


@takes("cross_validation", table="data")
def cross_validation(
    table: TableSource,
    *,
    fold: str = "fold",
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
    label: Names | None = None,
    labels: TableSource | None = None,
    ignore: str | int | Sequence[str | int] | None = None,
    images: FilePath | None = None,
    output: Names | None = None,
    predicted: Names | None = None,
    probabilities: Names | None = None,
    logits: Names | None = None,
    score: str | None = None,
    classes: Sequence[str | int] | None = None,
    positive: str | int | None = None,
    task: Task | None = None,
    where: str | None = None,
    bins: int = 15,
    within: int | Sequence[int] | None = None,
    tolerance: float | None = None,
) -> Record:
    """Measure saved out-of-fold predictions, pooled and fold by fold."""
    return check_from_call(cross_validation, locals())


@takes("fairness", table="data")
def fairness(
    table: TableSource,
    protected: Names,
    *,
    favourable: str | int | None = None,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
    label: Names | None = None,
    labels: TableSource | None = None,
    ignore: str | int | Sequence[str | int] | None = None,
    images: FilePath | None = None,
    output: Names | None = None,
    predicted: Names | None = None,
    probabilities: Names | None = None,
    logits: Names | None = None,
    score: str | None = None,
    classes: Sequence[str | int] | None = None,
    positive: str | int | None = None,
    task: Task | None = None,
    where: str | None = None,
) -> Record:
    """Compare the groups of the `protected` column, or of several combined."""
    return check_from_call(fairness, locals())


@takes("comparison", table="data", baseline="baseline_data")
def comparison(
    table: TableSource,
    baseline: TableSource,
    *,
    baseline_predicted: Names | None = None,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
    label: Names | None = None,
    labels: TableSource | None = None,
    ignore: str | int | Sequence[str | int] | None = None,
    images: FilePath | None = None,
    output: Names | None = None,
    predicted: Names | None = None,
    probabilities: Names | None = None,
    logits: Names | None = None,
    score: str | None = None,
    classes: Sequence[str | int] | None = None,
    positive: str | int | None = None,
    task: Task | None = None,
    where: str | None = None,
) -> Record:
    """Measure the gain over the baseline on the same rows, and test its significance."""
    return check_from_call(comparison, locals())


@takes("token_calibration", table="data")
def token_calibration(
    table: TableSource,
    *,
    sequence: str | None = None,
    label: str | None = None,
    predicted: str | None = None,
    score: str | None = None,
    padding: str | int = "-100",
    bins: int = 15,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
) -> Record:
    """Measure saved token predictions, with intervals that allow for dependence between the tokens of a sequence."""
    return check_from_call(token_calibration, locals())


@takes("drift")
def drift(
    reference: TableSource,
    data: TableSource,
    *,
    columns: Names | None = None,
    tolerance: float = 0.1,
    jointly: bool = False,
    model: ModelOrDeclaration | None = None,
    layer: str | None = None,
    images: FilePath | None = None,
    seed: int = 0,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
) -> Record:
    """Test each column for a change of distribution, corrected for testing many."""
    return check_from_call(drift, locals())


@takes("data_quality")
def data_quality(
    data: TableSource,
    *,
    domain: Ranges | None = None,
    columns: Names | None = None,
    label: str | None = None,
    cells: int = 5,
    rows_per_cell: int = 1,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
) -> Record:
    """Count gaps, repeats and, given the `domain`'s ranges, the cells that have rows."""
    return check_from_call(data_quality, locals())


@takes("attribution")
def attribution(
    model: ModelOrDeclaration,
    data: TableSource,
    *,
    method: AttributionMethod = "integrated_gradients",
    baseline: Amounts = "mean",
    output: str | None = None,
    rows: int = 500,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
    seed: int = 0,
) -> Record:
    """Give each input's share of the attributions. `model` may be declared as in a plan."""
    return check_from_call(attribution, locals())


@takes("partial_dependence")
def partial_dependence(
    model: ModelOrDeclaration,
    data: TableSource,
    *,
    domain: Ranges | None = None,
    inputs: Names | None = None,
    points: int = 15,
    output: str | None = None,
    rows: int = 500,
    require: str | None = None,
    confidence: Number = 0.95,
    sheet: str | None = None,
    group: str | None = None,
    types: ColumnTypes | None = None,
    seed: int = 0,
) -> Record:
    """Sweep each input over its range. `model` may be declared as in a plan."""
    return check_from_call(partial_dependence, locals())


@takes("resources")
def resources(
    model: ModelOrDeclaration,
    *,
    data: TableSource | None = None,
    runs: int = 1000,
    require: str | None = None,
    confidence: Number = 0.95,
) -> Record:
    """Time the model on onnxruntime, in a process of its own."""
    return check_from_call(resources, locals())


def attribute(
    model: "ModelSource",
    inputs: ArrayLike,
    *,
    method: AttributionMethod = "integrated_gradients",
    output: int | None = None,
    baseline: ArrayLike = 0.0,
    seed: int = 0,
) -> Floats:
    """Each input's contribution to an output, by default each row's largest, in the shape of `inputs`.

    `inputs` has rows along its first axis, as the tensor holds them. `baseline` is one row, or one number.
    """
    from analyses.evaluation import attributions
    from encoders.model import load_model

    if method not in get_args(AttributionMethod):
        raise InputError(f"unknown method '{method}'; {suggest(method, get_args(AttributionMethod))}")
    loaded, given = load_model(model), np.atleast_2d(np.asarray(inputs, dtype=np.float64))
    outputs = loaded.run(given)
    rows, absent = given.reshape(len(given), loaded.input_count), np.ravel(baseline).astype(np.float64)
    if not len(rows) or len(absent) not in (1, rows.shape[1]) or not np.isfinite(rows - absent).all():
        raise InputError("expected some rows of finite inputs, and one row or one number as the baseline")
    if output is not None and not 0 <= output < outputs.shape[1]:
        raise InputError(f"there is no output {output}: they are numbered from 0 to {outputs.shape[1] - 1}")
    targets = outputs.argmax(axis=1) if output is None else np.full(len(rows), output)
    values = attributions.attribute(loaded, rows, targets, method, np.broadcast_to(absent, rows.shape[1]), seed)
    return values.reshape(np.shape(inputs))


def calibration_error(probabilities: ArrayLike, labels: ArrayLike, *, bins: int = BINS) -> float:
    """Top-label ECE over equal-width bins. `evaluate` gives it with its interval and noise floor.

    `probabilities` is [rows, classes], or [rows] for class 1 of two. `labels` count the classes from 0.
    """
    scores, truth = np.asarray(probabilities), np.asarray(labels)
    if scores.ndim not in (1, 2) or truth.shape != scores.shape[:1] or not scores.size:
        raise InputError(f"expected some rows with one label each, but the shapes are {scores.shape} and {truth.shape}")
    if bins < 1 or not {scores.dtype.kind, truth.dtype.kind} <= set("biuf"):
        raise InputError("expected numbers as probabilities and labels, and at least one bin")
    scores = scores.astype(np.promote_types(scores.dtype, np.float32), copy=False).reshape(len(truth), -1)
    classes = max(2, scores.shape[1])
    if not (truth.min() >= 0 and truth.max() < classes) or (truth.dtype.kind == "f" and (truth % 1).any()):
        row = int(np.argmin(np.isin(truth, np.arange(classes))))
        raise InputError(f"unknown label {truth[row]}; the classes are 0 to {classes - 1}", "labels", f"row {row + 1}")
    try:
        return expected_error(as_probabilities(scores, logits=False), truth, bins)
    except CellError as error:
        raise InputError(error.cause, "probabilities", f"row {error.row + 1}") from None
