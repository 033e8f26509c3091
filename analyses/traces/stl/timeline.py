"""Cuts time into cells, on each of which every sub-formula has one value, and finds the cells that a window meets."""

import math
from dataclasses import dataclass, field

import numpy as np

from analyses.binding.time import Floats
from analyses.binding.units import Indices
from analyses.traces.stl.kernels import count_below

# Times this close are equal: 0.1 + 0.2 is 0.3. One part is relative to the times, the other to the shortest period.
ROUNDING, DRIFT = 2.0**-50, 1e-6


@dataclass
class Timeline:
    """A cell is an instant or an open interval. The last one is all the time after the trace.

    In discrete time the cells are the samples and the gaps. In dense time they leave out nothing.
    """

    instants: Floats  # one time inside each cell
    starts: Floats
    ends: Floats
    slack: float
    unseen: Indices  # the cells without data: gaps, and the last
    samples: Indices | None  # the sample in force at each cell but the last; None where they are numbered alike
    dense: bool = False
    _windows: dict[tuple[float, float, bool], tuple[Indices, Indices]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.instants)

    def sample(self, cell: int) -> int:
        cell = min(cell, len(self) - 2)
        return cell if self.samples is None else int(self.samples[cell])

    def between(self, start: float, end: float) -> slice:
        """The cells that meet [start, end]."""
        first = np.searchsorted(self.ends, start - self.slack)
        return slice(int(first), int(np.searchsorted(self.starts, end + self.slack)))

    def windows(self, low: float, high: float, past: bool) -> tuple[Indices, Indices]:
        """Each cell's window as `first` and `stop`. Windows into the past count from the last cell backwards."""
        if (low, high, past) not in self._windows:
            instants, starts, ends = self.instants, self.starts, self.ends
            if past:
                instants, starts, ends = -instants[::-1], -ends[::-1], -starts[::-1]
            first = count_below(ends, instants, low - self.slack) if low else np.arange(len(self))
            self._windows[low, high, past] = first, count_below(starts, instants, high + self.slack)
        return self._windows[low, high, past]


def _slack_and_gaps(time: Floats, longest_period: float) -> tuple[float, Indices]:
    """How close two times must be to count as equal, and the samples that a gap follows."""
    periods = np.diff(time)
    rounding = ROUNDING * max(abs(time[0]), abs(time[-1])) + 1e-30
    shortest = periods.min(initial=math.inf)
    slack = float(min(rounding + DRIFT * shortest, shortest / 16) if len(periods) else rounding)
    return slack, np.flatnonzero(periods > longest_period + 4 * slack)


def discrete_timeline(time: Floats, longest_period: float) -> Timeline:
    slack, gaps = _slack_and_gaps(time, longest_period)
    instants = np.append(time, time[-1] + 2 * slack)
    starts, ends, samples = instants, np.append(time, math.inf), None
    if len(gaps):
        starts = np.insert(starts, gaps + 1, time[gaps] + 2 * slack)
        ends = np.insert(ends, gaps + 1, time[gaps + 1] - 2 * slack)
        instants = np.insert(instants, gaps + 1, np.nextafter(time[gaps], math.inf))
        samples = np.insert(np.arange(len(time)), gaps + 1, gaps)
    unseen = np.append(gaps + np.arange(1, len(gaps) + 1), len(instants) - 1)
    return Timeline(instants, starts, ends, slack, unseen, samples)


def dense_timeline(time: Floats, longest_period: float, offsets: Floats) -> Timeline:
    """`offsets` are the times from a sample to the instants at which it enters or leaves some window."""
    slack, gaps = _slack_and_gaps(time, longest_period)
    shifted = np.sort(np.add.outer(offsets, time), axis=None)
    shifted = shifted[(shifted > time[0]) & (shifted < time[-1])]
    following = np.searchsorted(time, shifted)
    shifted = shifted[np.minimum(time[following] - shifted, shifted - time[following - 1]) > slack]
    points = np.union1d(time, shifted[np.diff(shifted, prepend=-math.inf) > slack])

    starts, ends = np.repeat(points, 2), np.append(np.repeat(points, 2)[1:], math.inf)
    instants = (starts + ends) / 2
    instants[-1] = time[-1] + 2 * slack
    starts[1::2] = np.minimum(starts[1::2] + 2 * slack, instants[1::2])
    ends[1::2] = np.maximum(ends[1::2] - 2 * slack, instants[1::2])
    samples = np.searchsorted(time, instants[:-1], "right") - 1
    unseen = np.flatnonzero(np.isin(samples, gaps) & (instants[:-1] > time[samples]))
    return Timeline(instants, starts, ends, slack, np.append(unseen, len(instants) - 1), samples, dense=True)
