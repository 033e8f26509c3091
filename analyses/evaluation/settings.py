"""What the plans of the statistical checks have in common."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from analyses.binding.columns import DeclaredType
from specs.plan.settings import BaseSettings, File, OneOrMore, Share, Stricter

AttributionMethod = Literal["saliency", "integrated_gradients", "lrp", "shap", "lime"]


def _usable(confidence: float) -> float:
    if not 0.5 <= confidence < 1:
        raise ValueError("expected a confidence of at least 50% and below 100%")
    return confidence


def _not_blank(condition: str | None) -> str | None:
    if condition is not None and not condition.strip():
        raise ValueError("expected a condition, such as accuracy >= 0.9")
    return condition


Requirement = Annotated[str | None, AfterValidator(_not_blank), Stricter.NARROWER]
Confidence = Annotated[Share, AfterValidator(_usable)]


class JudgedSettings(BaseSettings):
    require: Requirement = None
    """A condition on the figures, judged on their intervals. Without one, the check only measures."""
    confidence: Annotated[Confidence, Stricter.HIGHER] = 0.95
    """The level of the intervals."""


class SliceSettings(JudgedSettings):
    slices: OneOrMore[str] | None = None
    """Columns or conditions that divide the rows; each part gets figures of its own."""
    require_in_slices: Requirement = None
    """A condition on the figures that every slice must meet."""

    @model_validator(mode="after")
    def _has_slices(self) -> Self:
        if self.require_in_slices and not self.slices:
            raise ValueError("`require_in_slices` needs `slices`")
        return self


class DataSettings(JudgedSettings):
    data: File
    sheet: str | None = None
    """The worksheet, if a workbook has several tables."""
    group: str | None = None
    """The column that ties dependent rows, such as the run. Usual names are found; `none` means no column."""
    types: dict[str, DeclaredType] | None = None
    """Whether a column of numbers is a `number` or a `category`, where its values leave that in doubt."""


class PredictionSettings(DataSettings):
    """Where the predictions are. A column with a usual name is found without being named here."""

    model: str | None = None
    """The model to run on the data. It may be left out if the data has either saved predictions or a model's inputs."""
    images: File | None = None
    """The folder of the image files that a column of `data` names. `data` may also be a folder for each class."""
    output: OneOrMore[str] | None = None
    """Of a regression model's outputs, those that are measured."""
    label: OneOrMore[str] | None = None
    """The column of true classes, or those of true values."""
    ignore: OneOrMore[str] | None = None
    """True labels whose rows do not count, such as -1 or `unlabelled`."""
    labels: File | None = None
    """A file of its own that has the labels, row for row."""
    predicted: OneOrMore[str] | None = None
    """The column of predicted classes, or those of predicted values."""
    probabilities: OneOrMore[str] | None = None
    """A column for each class, or one for the positive class of two."""
    logits: OneOrMore[str] | None = None
    """As `probabilities`, before the softmax or the sigmoid."""
    score: str | None = None
    """The column with the probability of the predicted class: its confidence."""
    classes: list[str] | None = Field(None, min_length=2)
    """The classes in their order, which is also that of unnamed scores."""
    positive: str | None = None
    """Which of two classes is the event."""
    task: Literal["classification", "regression"] | None = None
    """By default, values that are not whole numbers mean regression."""
    where: str | None = None
    """A condition on the columns: only rows that meet it count."""


class MeasureSettings(PredictionSettings):
    bins: int = Field(15, ge=1, le=1000)
    within: OneOrMore[Annotated[int, Field(ge=0)]] | None = None
    """Also count a prediction as right when it is at most this many classes off: `accuracy_within_1`."""
    tolerance: Annotated[float | None, Stricter.LOWER] = Field(None, ge=0)
    """For regression, the error that `within_tolerance` allows."""


class ExplanationSettings(DataSettings):
    model: str | None = None
    output: str | None = None
    """The output or class to explain."""
    rows: int = Field(500, ge=2, le=100_000)
    """At most this many rows are drawn from the data."""
