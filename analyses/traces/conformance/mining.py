"""Cuts a run into sliding windows and fits the coefficients of each. Files and live streams share this code."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import ArrayLike

from analyses.traces.conformance import kernels, nonlinear
from analyses.traces.conformance.kernels import Floats, Indices, Samples
from analyses.traces.conformance.program import Program
from analyses.traces.conformance.structure import Structure
from specs.errors import InputError

MOST_MEASUREMENTS = 500_000  # in one window
SPARE_MEASUREMENTS = 2  # beyond those that the initial state takes up, in the shortest window
FAULT_SIZE = 0.25  # the relative change of a coefficient that the `change` score weighs against none
INFORMATIVE = 9.0  # a window informs if such a change would show at three standard deviations
ROUNDING = 1 + 1e-6  # of timestamps: it must not decide what is inside a window or a gap


@dataclass(frozen=True)
class Run:
    """Times are in the equations' unit. `signals` has the columns of `Physics.signals`, with NaN where missing."""

    name: str
    times: Floats
    signals: Floats
    fault_time: float | None = None  # in a labelled run, when the fault begins
    units: Mapping[str, str] = field(default_factory=dict)  # of the signals, where the log states them


@dataclass(frozen=True)
class Windows:
    """The coefficient stream: one entry for each window, at the time of its last sample."""

    times: Floats
    coefficients: Floats  # [windows, coefficients]
    deviation: Floats  # the largest relative deviation of a fitted coefficient
    least_deviation: Floats
    mean_deviation: Floats
    change: Floats  # the log odds that the coefficients moved by more than they usually vary
    residual: Floats  # the misfit beyond that variation, about standard normal in a healthy run
    nominal: Floats  # a baseline: the root mean square misfit of the reference itself, in units of the noise
    informative: Floats  # 1 where a fault in the coefficients would show, 0 without enough excitation


@dataclass
class Totals:
    """Sums over windows, for learning and for identifiability."""

    windows: int
    equations: Floats  # [p + 1, p + 1]: information, with the gradient and the squared misfit in the last column
    squares: Floats  # the fits' squared misfit by output, in units of the noise
    freedom: Floats  # the degrees of freedom in `squares`

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(*(getattr(self, member.name) + getattr(other, member.name) for member in fields(self)))


def deviation(coefficients: ArrayLike, reference: ArrayLike) -> Floats:
    """The largest relative deviation of any coefficient from the reference."""
    return np.asarray(np.max(np.abs(np.divide(coefficients, reference) - 1), axis=-1))


@dataclass
class Miner:
    """Takes one run, whole or in pieces, and keeps only the samples that the next window needs."""

    structure: Structure
    reference: Floats
    noise: Floats
    variation: Floats
    stride: int
    max_gap: float
    spread: float | None  # None fits only the initial states, which is enough for `totals.equations`
    gaps: int = 0
    first_gap: float | None = None
    unfitted: float | None = None  # where the first stretch begins that is as long as a gap, and in no window
    totals: Totals = field(init=False)

    def __post_init__(self) -> None:
        outputs, size = len(self.noise), len(self.reference) + 1
        self.totals = Totals(0, np.zeros((size, size)), np.zeros(outputs), np.zeros(outputs))
        self._model = (self.structure.terms if self.structure.links else self.structure.program)(self.reference)
        self._times, self._signals = np.empty(0), np.empty((0, len(self.structure.physics.signals)))
        self._dropped = 0
        self._fitted_until = -np.inf
        self._heard = np.full(outputs, np.nan)  # when each output last had a value
        self._in_gap = False
        self._covered_until = np.nan

    def feed(self, times: Floats, signals: Floats, *, last: bool = False) -> Windows:
        """The windows that these samples complete. With `last`, the run ends here and its last sample gets one."""
        kept, outputs = len(self._times), len(self.noise)
        times, signals = np.concatenate([self._times, times]), np.concatenate([self._signals, signals])
        # The state cannot be carried over a stretch whose inputs are unknown: windows start afresh after it.
        restarts = np.zeros(len(times), dtype=bool)
        restarts[1:] = (np.diff(times) > self.max_gap * ROUNDING) | np.isnan(signals[:-1, :-outputs]).any(axis=1)
        self._note_gaps(times[kept:], signals[kept:, -outputs:], restarts[kept:])
        index = np.arange(len(times))
        starts = np.maximum(
            np.searchsorted(times, times - self.structure.physics.window * ROUNDING),
            np.maximum.accumulate(index * restarts),
        )
        due = ((index + self._dropped) % self.stride == 0) | np.append(restarts[1:], last)[: len(times)]
        ends = np.flatnonzero(due & (times > self._fitted_until))
        windows = self._fit(times, signals, starts[ends], ends + 1)
        if len(times):
            self._note_unfitted(times, times[starts[np.searchsorted(times, windows.times)]], windows.times, last)
        self._fitted_until = times[ends[-1]] if len(ends) else self._fitted_until
        first = int(starts[-1]) if len(times) else 0
        self._times, self._signals, self._dropped = times[first:], signals[first:], self._dropped + first
        return windows

    def _note_gaps(self, times: Floats, outputs: Floats, restarts: np.ndarray) -> None:
        if not len(times):
            return
        before = np.where(np.isnan(self._heard), times[0], self._heard)
        heard = np.maximum.accumulate(np.vstack([before, np.where(np.isnan(outputs), -np.inf, times[:, None])]))
        in_gap = restarts | (times - heard[:-1].min(axis=1) > self.max_gap * ROUNDING)
        openings = times[in_gap & ~np.append(self._in_gap, in_gap[:-1])]
        if len(openings) and self.first_gap is None:
            self.first_gap = float(openings[0])
        self.gaps, self._heard, self._in_gap = self.gaps + len(openings), heard[-1], bool(in_gap[-1])

    def _note_unfitted(self, times: Floats, begins: Floats, ends: Floats, last: bool) -> None:
        """Without any gap, samples can be too sparse to fill a window, or for the stride to reach them all."""
        before = np.append(times[0] if np.isnan(self._covered_until) else self._covered_until, ends)
        missed = before[np.append(begins, times[-1] if last else -np.inf) - before > self.max_gap * ROUNDING]
        if len(missed) and self.unfitted is None:
            self.unfitted = float(missed[0])
        self._covered_until = before[-1]

    def _fit(self, times: Floats, signals: Floats, starts: Indices, stops: Indices) -> Windows:
        outputs, states = len(self.noise), len(self.structure.states)
        if len(starts) and (stops - starts).max() * outputs > MOST_MEASUREMENTS:
            raise InputError(f"a window holds more than {MOST_MEASUREMENTS:,} measurements; shorten it, or decimate")
        present = ~np.isnan(signals[:, -outputs:])
        running = np.vstack([np.zeros(outputs), np.cumsum(present, axis=0)])
        counts = running[stops] - running[starts]
        usable = counts.sum(axis=1) >= states + SPARE_MEASUREMENTS
        starts, stops, counts = starts[usable], stops[usable], counts[usable]
        freedom = counts.sum(axis=1) - states
        known = np.where(np.isnan(signals), 0.0, signals)
        inputs = np.column_stack([known[:, :-outputs], np.ones(len(times))])
        samples = Samples(*map(np.ascontiguousarray, (times, inputs, known[:, -outputs:], present / self.noise)))
        exact, prior = self.structure.physics.method == "exact", (self.spread or 1.0) ** -2
        faulty = np.hypot(self.variation, FAULT_SIZE)
        task = samples, starts, stops, prior, self.variation, faulty, exact and bool(self.spread)
        if isinstance(self._model, Program):
            fits = nonlinear.fit_windows(self._model, *task)
        else:
            fits = kernels.fit_windows(self._model, *task)
            if self.spread and not exact:
                kernels.backpropagate(self._model, samples, starts, stops, prior, fits.unknowns)
        with np.errstate(all="ignore"):
            equations = fits.pooled + np.triu(fits.pooled, 1).T
            self.totals += Totals(len(starts), equations, fits.squares, freedom / (freedom + states) @ counts)
            coefficients = self.reference * np.exp(fits.unknowns[:, states:])
            moves = np.abs(coefficients / self.reference - 1)
            scores = (
                deviation(coefficients, self.reference),
                moves.min(axis=1),
                moves.mean(axis=1),
                fits.change,
                _as_normal(fits.residual, freedom),
                np.sqrt(np.abs(fits.nominal) / freedom),
            )
        # A fit that failed stays at the reference. It must raise an alarm by every score, which NaN would not.
        failed = ~(np.isfinite(fits.nominal) & np.isfinite(fits.excitation))
        largest, least, mean, change, residual, nominal = np.where(failed | ~np.isfinite(scores), np.inf, scores)
        coefficients[failed] = np.nan
        informative = (fits.excitation * FAULT_SIZE**2 >= INFORMATIVE).astype(float)
        return Windows(times[stops - 1], coefficients, largest, least, mean, change, residual, nominal, informative)


def _as_normal(squares: Floats, freedom: Floats) -> Floats:
    """The Wilson-Hilferty map of a chi-square value, which lets short and long windows share a threshold."""
    variance = 2 / (9 * freedom)
    return np.asarray((np.cbrt(np.abs(squares) / freedom) - 1 + variance) / np.sqrt(variance))
