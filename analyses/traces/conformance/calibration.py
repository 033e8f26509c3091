"""Sets split-conformal thresholds on healthy runs, and stores them with all that a later check needs."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, reduce
from operator import add
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from analyses.binding.reuse import digest, require_distinct, require_unused
from analyses.binding.time import GAP_PERIODS
from analyses.conformal import scores_needed, upper_threshold
from analyses.parallel import core_count
from analyses.traces.conformance.envelope import Envelope
from analyses.traces.conformance.identifiability import Combination, identifiable
from analyses.traces.conformance.kernels import Floats
from analyses.traces.conformance.learning import learn
from analyses.traces.conformance.mining import Miner, Run, Windows
from analyses.traces.conformance.settings import OTHER_DEVIATIONS, SCORES, Physics, Positive, Score
from analyses.traces.conformance.structure import Structure
from specs.errors import InputError
from specs.files import FilePath, read_bytes, read_text, sha256
from specs.plan.document import LARGEST_DOCUMENT, Places, validate
from specs.plan.settings import BaseSettings

FORMAT = "vnv-workbench-conformance"
FITS_A_WINDOW = 25
FEWEST_TRAINING_RUNS = 3
PERIOD_TOLERANCE = 1.25

Detector = Literal["deviation", "change", "residual", "nominal", "envelope", "least_deviation", "mean_deviation"]
WINDOW_SCORES: tuple[Detector, ...] = (*SCORES, "nominal")


class Detection(BaseSettings):
    """All that turns a run into a coefficient stream."""

    physics: Physics
    reference: dict[str, float]
    noise: dict[str, Positive]
    variation: dict[str, Positive]
    period: Positive
    stride: int = Field(ge=1)
    max_gap: Positive

    @cached_property
    def structure(self) -> Structure:
        return Structure(self.physics)

    def miner(self) -> Miner:
        reference = np.array([self.reference[name] for name in self.physics.coefficients])
        variation = np.array([self.variation[name] for name in self.physics.coefficients])
        noise = np.array([self.noise[state] for state in self.physics.observed])
        return Miner(self.structure, reference, noise, variation, self.stride, self.max_gap, self.physics.spread)

    def mine(self, runs: Sequence[Run], threads: int | None = None) -> list[tuple[Windows, Miner]]:
        """Each run's coefficient stream, and the miner that knows its gaps."""

        def whole(run: Run) -> tuple[Windows, Miner]:
            self.require_period(run.name, run.times)
            miner = self.miner()
            return miner.feed(run.times, run.signals, last=True), miner

        with ThreadPoolExecutor(threads or core_count()) as pool:
            return list(pool.map(whole, runs))

    def require_period(self, name: str, times: Floats) -> None:
        """Thresholds do not carry over to another rate, which is most often another unit of time."""
        period = float(np.median(np.diff(times))) if len(times) > 2 else self.period
        if not 1 / PERIOD_TOLERANCE <= period / self.period <= PERIOD_TOLERANCE:
            raise InputError(
                f"samples are {period:g} apart, and {self.period:g} in the calibration runs; "
                "use the same unit of time and rate, or calibrate again",
                name,
            )


class Calibration(Detection):
    """The content of a thresholds file."""

    format: Literal["vnv-workbench-conformance"]
    version: Literal[1]
    alpha: float = Field(gt=0, lt=1)
    thresholds: dict[Score, float]
    """Those of the scores that raise alarms, each at an equal share of `alpha`."""
    peaks: dict[Detector, list[float]]
    """Each calibration run's largest score."""
    duration: float
    """The median calibration run's."""
    training_runs: int
    envelope: Envelope
    identifiable: list[Combination]
    used: list[str] = []
    """The digests of the calibration and training runs."""
    units: dict[str, str] = {}
    """Those that these runs state for their signals."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        physics = self.physics
        if not (
            self.reference.keys() == self.variation.keys() == physics.coefficients.keys()
            and all(self.reference.values())
            and all(self.reference.keys() >= combination.powers.keys() for combination in self.identifiable)
            and self.noise.keys() == set(physics.observed)
            and self.thresholds.keys() == set(physics.scores)
            and self.peaks.keys() >= {*WINDOW_SCORES, "envelope"}
            and len(self.envelope.means) == len(self.envelope.deviations) == 2 * len(physics.observed)
        ):
            raise ValueError("the stored values do not belong to the stored physics; calibrate again")
        return self

    @property
    def runs(self) -> int:
        return len(self.peaks["deviation"])

    def require_unseen(self, runs: Sequence[Run]) -> None:
        require_unused(digests(runs), dict.fromkeys(self.used, "helped to set the thresholds"))

    def alone(self, detector: Detector) -> float:
        """The threshold that one score would have with all of `alpha` to itself."""
        return upper_threshold(self.peaks[detector], self.alpha)

    @property
    def delta(self) -> float:
        """With probability 1 - `alpha`, no coefficient mined from a healthy run is further from the reference."""
        return self.alone("deviation")

    def alarms(self, windows: Windows) -> np.ndarray:
        return np.any([getattr(windows, score) > limit for score, limit in self.thresholds.items()], axis=0)

    def to_text(self) -> str:
        return self.model_dump_json(indent=1) + "\n"

    def save(self, path: FilePath) -> None:
        """A slip of the shell must not turn a run or the physics into thresholds."""
        target = Path(path)
        if target.is_file() and target.stat().st_size and f'"{FORMAT}"'.encode() not in read_bytes(path):
            raise InputError("exists and is not a thresholds file; choose another name", path)
        target.write_text(self.to_text(), encoding="utf-8")

    @classmethod
    def load(cls, path: FilePath) -> "Calibration":
        advice = "not a thresholds file; `workbench conformance calibrate` writes one"
        try:
            data = json.loads(read_text(path, LARGEST_DOCUMENT))
        except (ValueError, RecursionError) as error:
            raise InputError(f"{advice} ({error})", path) from None
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise InputError(advice, path)
        if data.get("version") != 1:
            raise InputError(f"format version {data.get('version')} is unknown; this release reads version 1", path)
        calibration = validate(cls, data, Places(path))
        Structure(calibration.physics, Places(path).error)
        return calibration


def digests(runs: Sequence[Run]) -> list[tuple[str, str]]:
    return [(run.name, digest(run.signals)) for run in runs]


def units_of(runs: Sequence[Run]) -> dict[str, str]:
    return {signal: unit for run in runs for signal, unit in run.units.items()}


_latest: dict[str, Calibration] = {}


def calibrate(
    structure: Structure, runs: Sequence[Run], training: Sequence[Run], alpha: float, threads: int | None = None
) -> Calibration:
    """A healthy run like `runs` raises any alarm at all with probability at most `alpha`."""
    # A plan's requirements often share one calibration.
    arrays = ([sha256(run.times.tobytes() + run.signals.tobytes()) for run in part] for part in (runs, training))
    key = repr((structure.physics, alpha, units_of([*runs, *training]), *arrays))
    if (calibration := _latest.get(key)) is None:
        calibration = _calibrate(structure, runs, training, alpha, threads)
        _latest.clear()
        _latest[key] = calibration
    return calibration


def _calibrate(
    structure: Structure, runs: Sequence[Run], training: Sequence[Run], alpha: float, threads: int | None
) -> Calibration:
    physics = structure.physics
    runs, training = _split(physics, runs, training, alpha)
    detection = _detection(structure, runs, training)
    mined = detection.mine(runs, threads)
    for run, (windows, miner) in zip(runs, mined, strict=True):
        if not len(windows.times) or not miner.totals.freedom.all():
            raise InputError("too few samples of the observed states for a single window", run.name)
        if not np.isfinite([getattr(windows, score) for score in WINDOW_SCORES]).all():
            raise InputError("the model overflows within a window; check signs, units and the window", run.name)
    if not any(windows.informative.any() for windows, _ in mined):
        raise InputError(
            "no window of any calibration run says anything about the coefficients; give runs in which the inputs "
            "move the observed states, or a longer window"
        )
    totals = reduce(add, (miner.totals for _, miner in mined))
    envelope = Envelope.of(training or runs, np.array([*detection.noise.values()]))
    peaks: dict[Detector, list[float]] = {"envelope": [envelope.excess(run).max() for run in runs]}
    for score in (*WINDOW_SCORES, *OTHER_DEVIATIONS):
        peaks[score] = [getattr(windows, score).max() for windows, _ in mined]
    return Calibration(
        **{name: getattr(detection, name) for name in Detection.model_fields},
        format="vnv-workbench-conformance",
        version=1,
        alpha=alpha,
        thresholds={score: upper_threshold(peaks[score], alpha / len(physics.scores)) for score in physics.scores},
        peaks=peaks,
        duration=np.median([np.ptp(run.times) for run in runs]),
        training_runs=len(training),
        envelope=envelope,
        identifiable=identifiable(totals.equations[:-1, :-1] / totals.windows, list(physics.coefficients)),
        used=[own for _, own in digests([*runs, *training])],
        units=units_of([*runs, *training]),
    )


def _split(
    physics: Physics, runs: Sequence[Run], training: Sequence[Run], alpha: float
) -> tuple[Sequence[Run], Sequence[Run]]:
    """The runs that set the thresholds, and those to learn from. A run that did both would void the guarantee."""
    single = scores_needed(alpha)
    needed = scores_needed(alpha / len(physics.scores))
    aside = FEWEST_TRAINING_RUNS if physics.needs_training and not training else 0
    if len(runs) < needed + aside:
        learning = f" ({aside} of them to learn from)" if aside else ""
        fewer = f"; with a single entry in `scores`, {single + aside} would do" if physics.scores[1:] else ""
        raise InputError(
            f"too few distinct calibration runs ({len(runs)}) to keep false alarms to {100 * alpha:g}% of runs: "
            f"give at least {needed + aside}{learning}, or raise alpha{fewer}"
        )
    named = digests(runs)
    require_unused(named, {own: f"is the same as the training run {name}" for name, own in digests(training)})
    require_distinct(named)
    if not aside:
        return runs, training
    count = max(aside, min(len(runs) // 5, len(runs) - needed))
    chosen = set(np.linspace(0, len(runs) - 1, count).astype(int).tolist())
    return [run for index, run in enumerate(runs) if index not in chosen], [runs[index] for index in sorted(chosen)]


def _detection(structure: Structure, runs: Sequence[Run], training: Sequence[Run]) -> Detection:
    physics = structure.physics
    steps = np.concatenate([np.diff(run.times) for run in runs])
    if not len(steps):
        raise InputError("every calibration run has a single sample; check which column tells the runs apart")
    period = float(np.median(steps))
    samples = round(physics.window / period)
    if samples < 2:
        raise InputError(f"a window of {physics.window:g} is too short for samples {period:g} apart; check the units")
    stride = physics.stride or max(1, min(samples, max(len(run.times) for run in runs)) // FITS_A_WINDOW)
    if stride > samples:
        raise InputError(f"a stride of {stride} would skip samples; a window has only {samples}")
    max_gap = physics.max_gap or GAP_PERIODS * period
    reference, noise, variation = learn(structure, training, samples, max_gap)
    return Detection(
        physics=physics,
        reference=dict(zip(physics.coefficients, reference.tolist(), strict=True)),
        noise=dict(zip(physics.observed, noise.tolist(), strict=True)),
        variation=dict(zip(physics.coefficients, variation.tolist(), strict=True)),
        period=period,
        stride=stride,
        max_gap=max_gap,
    )
