"""A monitor: turns windows of a log into scores and alarms."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyses.binding import reuse
from analyses.binding.logs import Needs
from analyses.binding.quantities import Quantities
from analyses.binding.time import median_period
from analyses.monitors.baseline import Baseline
from analyses.monitors.manifest import Detector, Manifest
from analyses.monitors.runs import BLOCK_VALUES, Run, sliding
from analyses.parallel import spans
from encoders.model import Model
from encoders.network import Floats
from specs.errors import InputError, suggest

SCORE, PARTS = "monitor_score", "monitor_parts"  # the outputs of a detector's model
UNTRAINED_GAP_PERIODS = 3  # for a monitor that learnt from runs without times
MISSING, GAP, UNDEFINED, CONSTANT, ZEROS = range(1, 6)
BLINDNESS = {  # why a window's score says nothing of its health
    MISSING: "a missing value",
    GAP: "a gap or another sample rate",
    UNDEFINED: "a score that is not a number",
    CONSTANT: "a constant signal",
    ZEROS: "a sample of nothing but zeros",
}

Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Scores:
    values: Floats  # [windows, detectors]; NaN where there is none
    blind: NDArray[np.int8]  # 0, or a key of BLINDNESS
    beyond: Flags  # [windows, detectors]

    @property
    def trusted(self) -> Floats:
        """The values, with NaN for each blind window."""
        return np.where(self.blind[:, None] > 0, np.nan, self.values)

    @property
    def any_beyond(self) -> Flags:
        return np.asarray(self.beyond.any(axis=1))

    @property
    def alarms(self) -> Flags:
        """A window that cannot be scored is never taken for a healthy one."""
        return self.any_beyond | (self.blind > 0)


@dataclass(frozen=True)
class Monitor:
    """Windows are [windows, samples, columns], and their columns start with `columns`."""

    manifest: Manifest
    watched: Model
    models: Mapping[str, Model]  # by detector

    @property
    def window(self) -> int:
        return self.manifest.window

    @property
    def detectors(self) -> list[Detector]:
        return self.manifest.detectors

    @cached_property
    def baseline(self) -> Baseline:
        seen = tuple(name for detector in self.detectors for name in detector.tensors)
        return Baseline(self.watched, Quantities.of(self.manifest.inputs), Quantities.of(self.manifest.outputs), seen)

    @cached_property
    def signals(self) -> list[str]:
        return list(dict.fromkeys(name for detector in self.detectors for name in detector.signals))

    @cached_property
    def columns(self) -> list[str]:
        context = (name for detector in self.detectors for name in detector.context)
        return list(dict.fromkeys([*self.signals, *self.baseline.inputs.names, *context]))

    @property
    def needs(self) -> Needs:
        return Needs(tuple(self.columns), time=False, units=self.manifest.units)

    def with_units_of(self, runs: Sequence[Run]) -> "Monitor":
        stated = {name: unit for run in runs for name, unit in run.units.items()}
        return self.changed(units=stated | self.manifest.units)

    @cached_property
    def limits(self) -> Floats:
        """[2, detectors]"""
        lows = [-np.inf if each.low is None else each.low for each in self.detectors]
        return np.array([lows, [np.inf if each.high is None else each.high for each in self.detectors]])

    @cached_property
    def lively(self) -> list[int]:
        return [index for index, name in enumerate(self.signals) if name in self.manifest.lively]

    @cached_property
    def _column_numbers(self) -> dict[str, int]:
        return {name: index for index, name in enumerate(self.columns)}

    @cached_property
    def scored_columns(self) -> set[str]:
        """Those on which a score depends, if only through the baseline."""
        seen = {name for detector in self.detectors for name in (*detector.signals, *detector.context)}
        return seen.union(self.baseline.inputs.names if self.baseline.seen else ())

    def column(self, name: str) -> int:
        if name not in self._column_numbers:
            raise InputError(f"neither the monitor nor the baseline reads '{name}'; {suggest(name, self.columns)}")
        return self._column_numbers[name]

    def changed(self, **changes: Any) -> "Monitor":
        return replace(self, manifest=self.manifest.model_copy(update=changes))

    def shares_all_inputs(self, detector: Detector) -> bool:
        """Whether it sees nothing from outside but what the baseline sees."""
        return set(self.baseline.inputs.names).issuperset([*detector.signals, *detector.context])

    def labels(self, detector: Detector) -> list[str]:
        ages = ["" if age == 0 else f"[-{age}]" for age in reversed(range(self.window))]
        logged = [name + age for columns in (detector.signals, detector.context) for age in ages for name in columns]
        return [*logged, *self.baseline.labels(detector.tensors)]

    def baseline_inputs(self, windows: np.ndarray) -> np.ndarray:
        """This and `features` only rearrange, so they can also tell the proofs where each value comes from."""
        return self._flat(windows[:, -self.baseline.samples :], self.baseline.inputs.names)

    def features(self, detector: Detector, windows: np.ndarray, tensors: np.ndarray) -> np.ndarray:
        seen = tensors[:, self.baseline.positions(detector.tensors)]
        return np.hstack([self._flat(windows, detector.signals), self._flat(windows, detector.context), seen])

    def tensors(self, windows: Floats) -> Floats:
        return np.concatenate([self.baseline.subject.run(self.baseline_inputs(block)) for block in _blocks(windows)])

    def outputs(self, windows: Floats) -> Floats:
        return self.baseline.outputs_in(self.tensors(windows))

    def seen_tensors(self, windows: Floats) -> Floats:
        """The baseline runs only if a detector looks at it."""
        return self.tensors(windows) if self.baseline.seen else np.empty((len(windows), 0))

    def parts(self, detector: Detector, windows: Floats) -> Floats:
        """Each feature's squared reconstruction error, or each band's probability."""
        features = self.features(detector, windows, self.seen_tensors(windows))
        return self.models[detector.name].run(features, [PARTS])

    def score(self, windows: Floats, gaps: Flags | None = None) -> Scores:
        values = np.concatenate([self._values(block) for block in _blocks(windows)])
        blind = np.concatenate([self.blindness(block) for block in _blocks(windows)])
        if gaps is not None:
            blind[gaps] = GAP
        blind[~np.isfinite(values).all(axis=1) & (blind != MISSING) & (blind != GAP)] = UNDEFINED
        values[(blind > 0) & (blind <= UNDEFINED)] = np.nan
        return Scores(values, blind, (values < self.limits[0]) | (values > self.limits[1]))

    def alarms_on(self, window: Floats) -> bool:
        return bool(self.score(window[None]).alarms[0])

    def score_run(self, run: Run) -> Scores:
        return self.score(sliding(run.values, self.window), self.gaps(run))

    def blindness(self, windows: Floats) -> NDArray[np.int8]:
        blind = np.zeros(len(windows), np.int8)
        signals = windows[:, :, : len(self.signals)]
        if self.manifest.never_zero:
            blind[all_zero(signals).any(axis=1)] = ZEROS
        if self.window > 1:
            still = standing_still(signals)
            blind[still.all(axis=1) | still[:, self.lively].any(axis=1)] = CONSTANT
        blind[~np.isfinite(windows[:, :, : len(self.columns)]).all(axis=(1, 2))] = MISSING
        return blind

    def gaps(self, run: Run) -> Flags:
        """The windows in which two samples are too far apart, or by the same factor too close."""
        if not run.timed or len(run) < max(self.window, 2):
            return np.zeros(max(len(run) - self.window + 1, 0), bool)
        period = self.manifest.period or median_period(run.time)
        longest, steps = self.manifest.max_gap or UNTRAINED_GAP_PERIODS * period, np.diff(run.time)
        shortest = period * period / longest if self.manifest.period else 0
        wrong = np.concatenate([[0], np.cumsum((steps > longest) | (steps < shortest))])
        return np.asarray(wrong[self.window - 1 :] > wrong[: len(run) - self.window + 1])

    def complete(self, run: Run) -> Flags:
        """The windows that can be scored and have a value in each of the run's columns."""
        windows = sliding(run.values, self.window)
        return np.asarray((self.blindness(windows) == 0) & ~self.gaps(run) & np.isfinite(windows[:, -1]).all(axis=1))

    def digest(self, run: Run) -> str:
        return reuse.digest(run.take(self.baseline.inputs.names))

    def require_unseen(self, runs: Sequence[Run], *, calibration: bool) -> None:
        uses = dict.fromkeys(self.manifest.training, "trained the monitor")
        if calibration and self.manifest.calibration:
            uses |= dict.fromkeys(self.manifest.calibration.runs, "calibrated the monitor")
        reuse.require_unused(((run.name, self.digest(run)) for run in runs), uses)

    def require_independent(self, runs: Sequence[Run], *, calibration: bool) -> None:
        """A rate means nothing on the runs that shaped the monitor, or on one run counted twice."""
        self.require_unseen(runs, calibration=calibration)
        reuse.require_distinct((run.name, self.digest(run)) for run in runs if self.complete(run).any())

    def _values(self, windows: Floats) -> Floats:
        tensors = self.seen_tensors(windows)
        return np.hstack(
            [self.models[each.name].run(self.features(each, windows, tensors), [SCORE]) for each in self.detectors]
        )

    def _flat(self, windows: np.ndarray, columns: Sequence[str]) -> np.ndarray:
        chosen = windows[:, :, [self._column_numbers[name] for name in columns]]
        return chosen.reshape(len(windows), windows.shape[1] * len(columns))


def standing_still(windows: Floats) -> Flags:
    """[windows, columns]"""
    return np.asarray((windows == windows[:, :1]).all(axis=1))


def all_zero(samples: Floats) -> Flags:
    return ~np.asarray(samples.any(axis=-1))


def _blocks(windows: Floats) -> list[Floats]:
    """Overlapping windows are a view, and only a block of them is ever copied."""
    return [windows[span] for span in spans(len(windows), BLOCK_VALUES // math.prod(windows.shape[1:]))] or [windows]
