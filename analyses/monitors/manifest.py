"""The part of a saved monitor that is not ONNX: its windows, its features and its thresholds."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from analyses.monitors.design import Name, Output, Window
from specs.plan.models import Variables
from specs.plan.settings import BaseSettings

FORMAT, VERSION = "vnv-workbench-monitor", 1
MOST_DETECTORS = 64
Span = Literal["run"] | Annotated[int, Field(ge=1)]


class Detector(BaseSettings):
    """One scoring model. It takes the window of `signals`, oldest sample first, that of `context`, and `tensors`."""

    name: Name
    method: str
    gives: Output
    signals: list[str] = Field(min_length=1)
    context: list[str]
    tensors: list[str]
    parameters: int = 0
    parts: list[str] = []
    """What each value of the model's second output is about: a reconstructed feature, or an error band."""
    edges: list[float] = []
    low: float | None = None
    high: float | None = None
    """It alarms on a score strictly outside these."""


class Calibration(BaseSettings):
    alpha: float | None = Field(default=None, gt=0, lt=1)
    span: Span = "run"
    percentile: float | None = None
    runs: list[str]
    """Digests, by which a run that was used is known again."""

    def promise(self) -> str:
        if self.alpha is None:
            return f"Each threshold is percentile {self.percentile:g} of healthy windows, which promises no rate"
        unit = "runs" if self.span == "run" else f"spans of {self.span} windows"
        return f"On average at most {self.alpha * 100:g}% of healthy {unit} like those of the calibration alarm"


class Manifest(BaseSettings):
    format: Literal["vnv-workbench-monitor"] = "vnv-workbench-monitor"
    version: Literal[1] = 1
    inputs: Variables
    outputs: Variables
    truth: list[str] = []
    window: Window
    period: float | None = Field(default=None, gt=0)
    max_gap: float | None = Field(default=None, gt=0)
    """Both in seconds, where the training runs had times."""
    lively: list[str] = []
    """The signals that never stood still for a whole window in training."""
    never_zero: bool = False
    """Whether no training sample was zero in all the signals. Such a sample is then taken for a lost one."""
    units: dict[str, str] = {}
    """Those that the runs of the training and calibration state for their columns."""
    training: list[str] = []
    detectors: list[Detector] = Field(min_length=1, max_length=MOST_DETECTORS)
    calibration: Calibration | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len({detector.name for detector in self.detectors}) < len(self.detectors):
            raise ValueError("two monitors have the same name; give each a `name` of its own")
        if any((detector.high is None) != (self.calibration is None) for detector in self.detectors):
            raise ValueError("the thresholds do not belong to the calibration; calibrate again")
        if (self.period is None) != (self.max_gap is None):
            raise ValueError("'period' and 'max_gap' go together")
        return self
