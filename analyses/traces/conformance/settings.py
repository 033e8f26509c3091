"""What the user writes: the physics, and how its coefficients are mined."""

import re
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from specs.plan.settings import BaseSettings, OneOrMore, Share

Positive = Annotated[float, Field(gt=0)]
Size = Annotated[Share, Field(ge=1e-6)]
Score = Literal["deviation", "change", "residual"]
SCORES: tuple[Score, ...] = ("deviation", "change", "residual")
OTHER_DEVIATIONS: tuple[Literal["least_deviation", "mean_deviation"], ...] = ("least_deviation", "mean_deviation")
THRESHOLD_SIGNALS = (*(f"{score}_threshold" for score in SCORES), "alarm")


class Physics(BaseSettings):
    """Differential equations with named coefficients. Every duration is in the equations' unit of time."""

    equations: dict[str, str] = Field({}, max_length=32)
    """Each state's rate of change, under `dx/dt`, `x'` or `x`."""
    ode: dict[str, str] = Field({}, exclude=True)
    """Another name for `equations`, as a closed loop and a simulation have it."""
    let: dict[str, str] = Field({}, max_length=256)
    """Named expressions, in any order."""
    initial: dict[str, float] = {}
    """For nonlinear equations: typical values of the states that are not observed, where each fit starts. Else 0."""
    coefficients: dict[str, float] = Field(min_length=1, max_length=64)
    """The nominal value of each coefficient that is fitted."""
    constants: dict[str, float] = {}
    """Named values that are not fitted."""
    inputs: OneOrMore[str] | None = None
    """The logged inputs. Each holds its value until the next sample."""
    observed: OneOrMore[str]
    """The states that the traces measure."""
    window: Positive
    """The duration that one fit covers."""
    reference: Literal["given", "learnt"] = "given"
    """Whether the nominal values are the reference, or a first guess that training runs refine."""
    noise: dict[str, Positive] | None = None
    """The standard deviation of each observed state's sensor. Without it, it is learnt from training runs."""
    variation: dict[str, Size] | None = None
    """Each coefficient's relative standard deviation between healthy runs. Without it, it is learnt."""
    spread: Size = 0.05
    """The relative standard deviation of the prior that holds fitted coefficients near the reference."""
    stride: int | None = Field(None, ge=1)
    """Samples from one fit to the next. By default, a 25th of the window."""
    max_gap: Positive | None = None
    """A longer time without a sample is a gap. By default, three sample periods."""
    method: Literal["exact", "backpropagation"] = "exact"
    """Accurate steps with Levenberg-Marquardt or, for linear equations, Euler steps with backpropagation and Adam."""
    scores: OneOrMore[Score] = list(SCORES)
    """The scores that raise alarms. They share the false-alarm level equally."""
    time_unit: Literal["ms", "s", "min", "h", "d"] | None = None
    """The equations' unit of time. Needed where times are dates, or where a formula has units."""

    @model_validator(mode="before")
    @classmethod
    def _under_either_name(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if bool(given.get("equations")) == bool(given.get("ode")):
            raise ValueError("give the states' rates of change under either 'equations' or 'ode'")
        return given | {"equations": given["ode"], "ode": {}} if given.get("ode") else given

    @field_validator("equations")
    @classmethod
    def _by_state(cls, equations: dict[str, str]) -> dict[str, str]:
        by_state = {
            re.sub(r"^d\s*(.+?)\s*/\s*dt$|^(.+?)\s*['′]$", r"\1\2", key): rate for key, rate in equations.items()
        }
        if len(by_state) < len(equations):
            raise ValueError("a state has two equations")
        return by_state

    @field_validator("inputs", mode="before")
    @classmethod
    def _none_if_empty(cls, inputs: Any) -> Any:
        return inputs or None

    @field_validator("inputs", "observed", "scores")
    @classmethod
    def _distinct(cls, names: list[str] | None) -> list[str] | None:
        if names and not len(set(names)) == len(names) <= 32:
            raise ValueError("expected at most 32 names, each of them once")
        return names

    def spelt(self, time: float) -> str:
        return f"{round(time, 9):.12g} {self.time_unit or ''}".strip()

    @property
    def needs_training(self) -> bool:
        return self.reference == "learnt" or self.noise is None or self.variation is None

    @property
    def signals(self) -> list[str]:
        """The columns that a trace needs: the inputs, then the observed states."""
        return [*(self.inputs or []), *self.observed]
