"""What the user writes to get a monitor: the baseline, what the monitor sees, and how it is made."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from specs.plan.models import Variables
from specs.plan.settings import BaseSettings, File, OneOrMore

LONGEST_WINDOW = 10_000
MOST_BANDS = 100

Method = Literal["forecaster", "autoencoder", "classifier", "paper-2", "paper-10", "paper-autoencoder"]
Output = Literal["score", "reconstruction", "probabilities"]
Name = Annotated[str, Field(pattern=r"^[A-Za-z]\w{0,63}$")]
Window = Annotated[int, Field(ge=1, le=LONGEST_WINDOW)]


class Imported(BaseSettings):
    path: File
    """An ONNX model that takes the monitor's features, in their own units."""
    gives: Output
    """One score, a reconstruction of the features, or the probabilities of ordered error bands."""
    edges: list[float] = []
    """For probabilities: the errors at which one band ends and the next begins."""


class Design(BaseSettings):
    baseline: File
    """The ONNX model to watch."""
    inputs: Variables
    """The columns that the baseline reads. It takes their newest samples, oldest first, as many as fit."""
    outputs: Variables | None = None
    """Names for the baseline's outputs: by default Y_0, Y_1, ..."""
    truth: OneOrMore[str] | None = None
    """A column of true values for each output. The distance to them is the baseline's error."""
    estimates: bool = False
    """Whether the baseline's outputs estimate the signals, one each, and so are scaled with them."""
    window: Window | None = None
    """How many samples the monitor sees: by default as many as the baseline."""
    signals: OneOrMore[str] | None = None
    """The columns to watch: by default the baseline's inputs."""
    context: list[str] = []
    """Columns that say what to expect of the signals, such as a range or a mode."""
    tensors: list[str] | None = None
    """The baseline's output or hidden tensors that it sees: by default the outputs, and for a forecaster none."""
    max_gap: Annotated[float, Field(gt=0)] | None = None
    """The most seconds between samples with none missing: by default 1.5 times the median."""
    name: Name = "monitor"
    """Tells apart the monitors of a combination."""
    method: Method | None = None
    """By default `forecaster` or, for a window of one sample, `autoencoder`."""
    bands: int = Field(2, ge=2, le=MOST_BANDS)
    """For `classifier`: the number of equal-count error bands."""
    epochs: int | None = Field(None, ge=1, le=100_000)
    """By default 40, and for the paper's presets 200 on each run."""
    imported: Imported | None = None
    """A monitor that was trained elsewhere, in place of a method."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.imported and (self.method or self.epochs):
            raise ValueError("an imported monitor is not trained again; leave out 'method' and 'epochs'")
        if self.method in ("classifier", "paper-2", "paper-10") and not self.truth:
            raise ValueError("a classifier learns the baseline's error; name the 'truth' columns")
        if any(each.size > 1 for each in self.inputs) and self.estimates:
            raise ValueError("with 'estimates', name each input")
        if self.estimates and any(each.mean or each.std != 1 for each in self.outputs or []):
            raise ValueError("with 'estimates', the baseline's outputs must be in the signals' own units")
        seen = [*(self.signals or []), *self.context]
        if len(set(seen)) < len(seen):
            raise ValueError("a column stands twice in 'signals' and 'context'")
        return self
