"""Injects faults into stretches of healthy runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, model_validator

from analyses.monitors.monitor import Monitor
from analyses.monitors.runs import Run, Windows, sliding
from encoders.network import Floats
from specs.errors import InputError
from specs.expressions.numeric import evaluate
from specs.expressions.parser import parse_arithmetic
from specs.expressions.tree import names
from specs.plan.settings import BaseSettings, OneOrMore

FaultKind = Literal["zero", "dropout", "outlier", "stuck", "bias", "drift", "noise"]
SIZED: tuple[FaultKind, ...] = ("outlier", "bias", "drift", "noise")
SINGLE: tuple[FaultKind, ...] = ("zero", "outlier")
USUAL_LENGTH = 10
NOISE_PERCENTILE = 99.9


class Fault(BaseSettings):
    kind: FaultKind
    name: Annotated[str, Field(pattern=r"^[A-Za-z]\w*$")] | None = None
    """Tells apart faults of one kind."""
    signals: OneOrMore[str] | None = None
    """The columns that it strikes together: by default the baseline's inputs."""
    length: int | None = Field(default=None, ge=1, le=100_000)
    """In samples: 1 for a zero or an outlier, and otherwise 10."""
    size: str | None = None
    """A number, or an expression over the columns. By default, the 99.9th percentile of the runs' own noise."""

    @model_validator(mode="before")
    @classmethod
    def _kind_alone(cls, value: Any) -> Any:
        return {"kind": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _sized(self) -> Self:
        if self.size is not None and self.kind not in SIZED:
            raise ValueError(f"a fault of kind '{self.kind}' has no size")
        return self

    @property
    def label(self) -> str:
        return self.name or self.kind

    @property
    def samples(self) -> int:
        return self.length or (1 if self.kind in SINGLE else USUAL_LENGTH)

    @property
    def size_columns(self) -> tuple[str, ...]:
        return () if self.size is None else names(parse_arithmetic(self.size))


@dataclass(frozen=True)
class Trials:
    """Stretches of healthy runs, in which a fault begins at sample `onset`."""

    fault: Fault
    clean: Floats  # [trials, samples, columns]
    times: Floats  # [trials, samples]
    runs: NDArray[np.intp]
    starts: NDArray[np.intp]  # of each stretch in its run
    onset: int
    struck: list[int]  # the columns
    sizes: Floats
    shapes: Floats  # [trials, length, struck]: the fault at size 1

    def faulty(self, multiple: float = 1.0) -> Floats:
        values = self.clean.copy()
        during = values[:, self.onset : self.onset + self.fault.samples]
        if self.fault.kind in SIZED:
            during[..., self.struck] += multiple * self.sizes[:, None, None] * self.shapes
        else:
            held = self.clean[:, self.onset - 1 : self.onset, self.struck]
            during[..., self.struck] = held if self.fault.kind == "stuck" else 0.0
        return values

    def windows(self, stretches: Floats, window: int) -> Floats:
        """[trials, span, window, columns]: those that the fault reaches."""
        reached = stretches[:, self.onset - window + 1 :]
        return sliding(reached.swapaxes(0, 1), window).transpose(2, 0, 1, 3)


def span_of(fault: Fault, window: int) -> int:
    """How many windows hold a faulty sample."""
    return fault.samples + window - 1


def draw(
    fault: Fault, monitor: Monitor, runs: Sequence[Run], count: int, random: np.random.Generator, lead: int = 0
) -> Trials:
    """Up to `count` distinct positions, among those with complete windows all round. `lead` adds earlier samples."""
    columns, onset = runs[0].columns, monitor.window + lead
    length = onset + span_of(fault, monitor.window)
    free = [np.asarray(sliding(monitor.complete(run), length - monitor.window + 1).all(axis=1)) for run in runs]
    stretches = Windows.of(runs, free, length).drawn(count, random)
    if not stretches:
        raise InputError(f"no run has the {length} complete samples in a row that the fault '{fault.label}' needs")
    count, clean, times = len(stretches), stretches.values(), np.array([each.time for each in stretches])
    struck = [monitor.column(name) for name in fault.signals or monitor.baseline.inputs.names]
    shapes = _shapes(fault, (count, fault.samples, len(struck)), random)
    trials = Trials(fault, clean, times, stretches.numbers, stretches.starts, onset, struck, np.zeros(count), shapes)
    if fault.kind not in SIZED:
        return trials
    if fault.size is None:
        size = noise_size([run.values[:, struck] for run in runs])
    else:
        size = evaluate(parse_arithmetic(fault.size), dict(zip(columns, clean[:, onset].T, strict=True)))
    sizes = np.broadcast_to(size, count).astype(float)
    if not (np.isfinite(sizes) & (sizes > 0)).all():
        raise InputError(f"the fault '{fault.label}' needs a `size` that is above 0 at every position")
    return replace(trials, sizes=sizes)


def noise_size(runs: Sequence[Floats]) -> float:
    """From second differences, in which independent noise has six times its variance and a smooth signal little."""
    sizes = np.concatenate([np.linalg.norm(np.diff(values, 2, axis=0), axis=1) for values in runs]) / np.sqrt(6)
    known = sizes[np.isfinite(sizes)]
    return float(np.percentile(known, NOISE_PERCENTILE)) if len(known) else 0.0


def _shapes(fault: Fault, shape: tuple[int, int, int], random: np.random.Generator) -> Floats:
    """Noise has a root-mean-square length of 1. The others lie along one random direction."""
    trials, length, signals = shape
    if fault.kind == "noise":
        return random.normal(0, signals**-0.5, shape)
    directions = random.normal(size=(trials, 1, signals))
    growth = np.arange(1, length + 1) / length if fault.kind == "drift" else np.ones(length)
    return np.asarray(directions / np.linalg.norm(directions, axis=2, keepdims=True) * growth[:, None])
