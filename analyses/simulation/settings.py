"""The schema of the `simulation` check."""

from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import Field, field_serializer, model_validator
from pydantic.json_schema import SkipJsonSchema

from analyses.plant import PlantSettings
from specs.plan.settings import BaseSettings, File, Files, OneOrMore, Share, Stricter

MAX_DIMENSIONS = 200
MAX_SIMULATIONS = 1_000_000
MAX_STEPS = 100_000
MOST_DEVIATIONS = 1e12  # a draw is kept as a share of its range, which has only 16 digits
FEWEST_RARE = 20_000
FEWEST_PER_FACTOR = 64

Count = Annotated[int, Field(ge=0, le=MAX_SIMULATIONS)]
Positive = Annotated[float, Field(gt=0)]
Choice = Annotated[int | float | str, Field(union_mode="left_to_right")]  # a plan's reader leaves 1e-3 as text


class Normal(BaseSettings):
    mean: float
    std: Positive


class Parameter(BaseSettings):
    """A range or a list of choices. `[low, high]` is short for a range, and a single value for one choice."""

    range: tuple[float, float] | None = None
    normal: Normal | None = None
    """How likely the range's values are in operation. By default, all equally."""
    choices: Annotated[list[Choice], Field(min_length=1, max_length=100)] | None = None
    weights: list[Positive] | None = None
    """How likely each choice is in operation."""
    points: Annotated[int, Field(ge=1, le=MAX_DIMENSIONS)] | None = None
    """Makes the parameter a signal: this many values, each held for an equal part of the run."""

    @model_validator(mode="before")
    @classmethod
    def _spelt_out(cls, given: Any) -> Any:
        if isinstance(given, list | tuple):
            if len(given) != 2:
                raise ValueError("a range is [low, high]; for a list of values, write {choices: [...]}")
            return {"range": given}
        return {"choices": [given]} if isinstance(given, int | float | str) else given

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.range is None) == (self.choices is None):
            raise ValueError("give either range or choices")
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("a range is [low, high], with the smaller end first")
        if (self.normal and not self.range) or (self.weights and len(self.weights) != len(self.choices or ())):
            raise ValueError("normal goes with a range, and weights with as many choices")
        if self.normal and self.range and self.normal.mean - self.range[0] > MOST_DEVIATIONS * self.normal.std:
            raise ValueError(f"the range may start at most {MOST_DEVIATIONS:g} times std below the mean; narrow it")
        return self

    @property
    def is_fixed(self) -> bool:
        return self.range[0] == self.range[1] if self.range else len(self.choices or ()) == 1

    @property
    def least(self) -> float:
        """Of a parameter that is a number."""
        return min(map(float, self.range or self.choices or ()))

    def value(self, share: float) -> Any:
        """The value that lies this share of the way through."""
        if self.range:
            return min(self.range[1], max(self.range[0], self.range[0] * (1 - share) + self.range[1] * share))
        assert self.choices
        return self.choices[min(int(share * len(self.choices)), len(self.choices) - 1)]

    def share(self, value: Any) -> float:
        if self.choices:
            return (self.choices.index(value) + 0.5) / len(self.choices)
        assert self.range
        if not self.range[0] <= value <= self.range[1]:
            raise ValueError(f"{value} is outside {list(self.range)}")
        return float((value - self.range[0]) / (self.range[1] - self.range[0]))


class Equations(PlantSettings):
    """A state starts at the scenario's value of its name. A disturbance that no scenario sets is random."""

    model: str | None = None
    """The controller in the loop, if there is one."""
    initial: dict[str, str] = {}
    """The first values of the other states, from the scenario's parameters and the constants."""
    steps: Annotated[int, Field(ge=1, le=MAX_STEPS)]
    dt: Positive = 1.0
    """Seconds a step. The equations can use it by this name. With `period`, it is that."""
    samples: Annotated[int, Field(ge=1, le=1000)] = 4
    """With `ode`: at how many instants of each period the formula is judged."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.period is not None and "dt" in self.model_fields_set and self.dt != float(self.period):
            raise ValueError("period and dt are both the time of a step; give one")
        if self.ode and self.steps * self.samples > MAX_STEPS:
            raise ValueError(f"steps times samples may be at most {MAX_STEPS:,}")
        return self


class Python(BaseSettings):
    file: File
    function: str = "simulate"
    """Takes the scenario as a dict, with a `seed`, and returns a table: a data frame or a dict of arrays."""


class Fmu(BaseSettings):
    file: File
    stop_time: Positive | None = None
    """By default, that of the FMU's default experiment."""
    output_interval: Positive | None = None
    """By default, the FMU's own step."""


class Settings(BaseSettings):
    formula: Annotated[str, Stricter.NARROWER]
    """What every run must satisfy, in signal temporal logic."""
    scenarios: Annotated[dict[str, Parameter], Field(min_length=1)]
    """The parameters of a scenario, by name."""

    plant: Equations | None = None
    """A simulator written as equations."""
    python: Python | SkipJsonSchema[Callable[[dict[str, Any]], Any]] | None = None
    """A simulator that is a Python function."""
    command: OneOrMore[str] | None = None
    """A simulator that is a program and its arguments. It gets the scenario as JSON on stdin and for each `{name}`,
    and prints a table."""
    fmu: Fmu | None = None
    """A simulator that is a Functional Mock-up Unit."""
    files: Files | None = None
    """Other files that the simulator needs. They are copied into the folder in which it runs."""
    run_timeout: Annotated[Positive, Stricter.NEUTRAL] = 60.0
    """Seconds after which one run counts as hung."""
    time: str | None = None
    """The time column of the simulator's table, if its name is not a usual one."""
    time_unit: str | None = None
    """The unit of that column, if its name does not say: s, ms, us, ns, min, h or d."""
    max_gap: str | None = None
    """The longest time between samples that is no gap. By default, three median periods."""
    may_end_early: bool = False
    """Whether a run that stops before the others, or before an FMU's stop time, can pass."""

    search: Count = 200
    """Simulations that look for the least robustness."""
    explore: Count = 128
    """Simulations spread over the space and its boundary."""
    estimate: Count = 300
    """Independent random simulations, from which the failure probability is estimated."""
    rare: Count = 0
    """At most this many simulations estimate a failure probability that is too small for `estimate`. 100000 reach
    about 1e-8."""
    sensitivity: Count = 0
    """At most this many simulations give Sobol indices, which say what drives the margin."""
    cases: File | None = None
    """A `failures.json` of an earlier campaign, whose scenarios are run first."""
    failure_at_most: Annotated[Share | None, Stricter.LOWER] = None
    """The failure probability that is acceptable, judged on its interval. By default, any failure is a violation."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(simulator is not None for simulator in (self.plant, self.python, self.command, self.fmu)) != 1:
            raise ValueError("give exactly one simulator: plant, python, command or fmu")
        if self.plant and self.may_end_early:
            raise ValueError("equations stop early only by failing, so `may_end_early` is not for a plant")
        dimensions = sum(parameter.points or 1 for parameter in self.scenarios.values() if not parameter.is_fixed)
        if not 1 <= dimensions <= MAX_DIMENSIONS:
            raise ValueError(f"between 1 and {MAX_DIMENSIONS} values of a scenario must vary, not {dimensions}")
        if "seed" in self.scenarios:
            raise ValueError("each run gets its own 'seed'; give the parameter another name")
        if 0 < self.rare < FEWEST_RARE:
            raise ValueError(f"an honest interval for a rare failure needs rare to be at least {FEWEST_RARE}")
        needed = FEWEST_PER_FACTOR * (sum(not parameter.is_fixed for parameter in self.scenarios.values()) + 3)
        if 0 < self.sensitivity < needed:
            raise ValueError(f"Sobol indices of these parameters need sensitivity to be at least {needed}")
        tests = self.search or self.explore or self.cases or self.sensitivity
        if not (self.estimate or self.rare or (self.failure_at_most is None and tests)):
            raise ValueError("nothing would answer the requirement; raise estimate above 0")
        return self

    @field_serializer("python", mode="wrap")
    def _named(self, simulator: Any, standard: Callable[[Any], Any]) -> Any:
        return getattr(simulator, "__name__", "function") if callable(simulator) else standard(simulator)
