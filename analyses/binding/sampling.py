"""Brings signals with clocks of their own, and rows that share a time, onto one increasing time. No sample is lost."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from analyses.binding.time import GAP_PERIODS, Floats, median_period
from specs.expressions.tree import SECONDS
from specs.tables.recordings.channels import steady_period
from specs.tables.table import DataTable, Flags

SPARSE_SHARE = 0.25  # fewer empty cells than this in every column are lost values, and no sign of another rate
FEWEST_SAMPLES = 4  # fewer show no rate
ONE_MISSED = 1.5  # periods between two samples, above which one may be missing
SUSTAINED = 4  # periods in a row that show a rate, in spite of jitter
NEARLY = 1 - 1e-6
EVENT_STEP = 1e-6  # of a period: how long before an event its earlier values are taken to stand


@dataclass(frozen=True)
class Holding:
    """How a signal gets a value at the samples of others: its last sample holds, unless that is stale."""

    max_gap: float | None = None  # for how long; by default, by the signal's own period
    gap_unit: str = ""
    never: Collection[str] = ()  # the signals that stay missing between their samples
    even: bool = False  # whether to keep to the fastest signal's clock, where that loses no sample


@dataclass(frozen=True)
class Samples:
    time: Floats
    signals: dict[str, Floats]
    sampled: dict[str, Flags] = field(default_factory=dict)  # of the signals that are held at some rows
    period: float | None = None  # of the fastest signal, where that is not the rows'

    def only(self, kept: Flags) -> "Samples":
        """A sample in a row that is left out counts for the next one that is kept."""
        if kept.all():
            return self
        sampled = {name: np.diff(np.cumsum(flags)[kept], prepend=0) > 0 for name, flags in self.sampled.items()}
        return Samples(self.time[kept], {name: own[kept] for name, own in self.signals.items()}, sampled, self.period)


def sparse_cells(table: DataTable, signals: Mapping[str, Floats], apart: Collection[str | None]) -> dict[str, Flags]:
    """The rows that sample each signal, if the table has signals at several rates; or else nothing.

    A row in which no column has a value stands for a sample that was lost.
    """
    if not any(np.isnan(values).any() for values in signals.values()):
        return {}
    asked = set(map(table.column, signals))
    columns = [name for name in table.columns if name not in apart and table.width(name) == 1]
    filled = {name: table.sampled(name) for name in columns}
    least = max(2, SPARSE_SHARE * len(table))
    if not any((~filled[name]).sum() >= least and (name in asked or table.is_numeric(name)) for name in columns):
        return {}
    lost = ~np.logical_or.reduce(list(filled.values()))
    return {signal: table.sampled(signal) | lost for signal in signals}


def _period(time: Floats) -> float:
    return median_period(time[np.diff(time, prepend=-np.inf) > 0])


def _shortest_period(time: Floats) -> float:
    """A signal that keeps up a rate anywhere has lost samples wherever it is slower, even if it mostly is."""
    time = time[np.diff(time, prepend=-np.inf) > 0]
    return float(np.min(time[SUSTAINED:] - time[:-SUSTAINED], initial=np.inf)) / SUSTAINED


def held(samples: Samples, holding: Holding, unit: str, certain: bool) -> Samples:
    """`certain`: the file says where each signal was sampled, whereas an empty cell may also be a value that was lost.

    Between two samples that are too far apart a signal is unknown throughout, as in any gap.
    """
    time = samples.time
    clocks = {name: time[flags] for name, flags in samples.sampled.items()}
    periods = {name: _period(clock) for name, clock in clocks.items() if len(clock) >= FEWEST_SAMPLES}
    fastest = min(periods.values(), default=_period(time[np.logical_or.reduce(list(samples.sampled.values()))]))
    # How long before its first sample a signal has that value. Without a rate, that sample may be a change.
    steady = {name: period for name, clock in clocks.items() if (period := steady_period(clock)) < np.inf}
    leads = dict.fromkeys(clocks, min(steady.values(), default=0.0)) | steady
    signals, needed = dict(samples.signals), np.zeros(len(time), bool)
    for name, flags in samples.sampled.items():
        clock, period = clocks[name], periods.get(name, fastest if certain and np.isfinite(fastest) else 0.0)
        needed |= flags
        if flags.all():
            continue
        if name in holding.never:
            longest = last = 0.0
        elif holding.max_gap is not None:
            longest = last = holding.max_gap * float(SECONDS[holding.gap_unit or unit] / SECONDS[unit]) / NEARLY
        elif certain:
            longest = last = GAP_PERIODS * period / NEARLY
        else:
            longest, last = ONE_MISSED * min(period, _shortest_period(clock)), NEARLY * period
        if len(clock):
            latest = np.cumsum(flags) - 1
            stale = np.append(np.diff(clock) > longest, False)[latest] & (time > clock[latest])
            stale |= (time > clock[-1] + last) | (time < clock[0] - NEARLY * min(leads[name], period, longest))
            signals[name] = np.where(stale, np.nan, signals[name][flags][np.maximum(latest, 0)])
        needed |= np.isnan(signals[name])
    # A row of other signals is left out, unless it shows that one of these has fallen silent.
    found = Samples(time, signals, samples.sampled, fastest).only(needed | (not needed.any()))
    found = found.only(~_superseded(found, np.diff(found.time) > 0))
    if holding.even and periods:
        ticks = found.sampled[min(periods, key=periods.__getitem__)]
        unknown = np.isnan(list(found.signals.values())).any(axis=0)
        found = found.only(~_superseded(found, (ticks | unknown)[:-1]))
    return found


def _superseded(samples: Samples, ends: Flags) -> Flags:
    """Of each stretch of rows up to one that `ends` it, those whose samples all last until a later row of it."""
    stretch, superseded = np.append(0, np.cumsum(ends)), np.append(~ends, False)
    for flags in samples.sampled.values():
        rows = np.flatnonzero(flags)
        superseded[rows[1:][np.diff(stretch[rows]) == 0] - 1] = False
    return superseded


def without_copied_rows(samples: Samples) -> Samples:
    """Of rows with one time and the same values, one is enough."""
    kept = np.append(np.diff(samples.time) > 0, True)
    for values in samples.signals.values():
        kept[:-1] |= (values[1:] != values[:-1]) & ~(np.isnan(values[1:]) & np.isnan(values[:-1]))
    return samples.only(kept)


def with_events(samples: Samples) -> Samples:
    """Rows with one time are the values before and after an event. The earlier ones move to just before it.

    At the run's start the later ones move instead, since windows count from there.
    """
    time = samples.time
    rows, steps = np.arange(len(time)), np.diff(time)
    if steps.all():
        return samples
    ahead = np.searchsorted(time, time, "right") - 1 - rows
    shifts = np.where(time == time[0], rows, -ahead)
    step = max(EVENT_STEP * steps[steps > 0].min() / ahead.max(), 64 * np.spacing(np.abs(time).max()))
    sampled = {}
    for name, values in samples.signals.items():  # what an event does not change, it does not sample again
        flags = sampled[name] = samples.sampled.get(name, np.ones(len(time), bool)).copy()
        own = np.flatnonzero(flags)
        flags[own[1:]] = (np.diff(time[own]) > 0) | (values[own[1:]] != values[own[:-1]])
    return Samples(time + step * shifts, samples.signals, sampled, samples.period or _period(time))
