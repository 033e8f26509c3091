"""Judges a live stream, and raises an alarm as soon as a violation is certain."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from analyses.binding.logs import Trace
from analyses.binding.streams import STREAM, States
from analyses.binding.time import PERIODS_FOR_MEDIAN, median_period
from analyses.evidence import plain
from analyses.judging.finding import Finding
from analyses.traces.stl.explain import causes
from analyses.traces.stl.finding import run_figures
from analyses.traces.stl.grounds import UNLIMITED, run_ground
from analyses.traces.stl.judgement import Judgement, Satisfaction
from analyses.traces.stl.spelling import add_absent_states
from analyses.traces.stl.tautology import Ranges
from analyses.traces.stl.trace import Options
from analyses.traces.stl.visitor import HIGH, robustness
from analyses.traces.stl.watch import Moment, Watch, runs
from specs.errors import InputError
from specs.expressions.tree import TEMPORAL, Expression, names, require_known

MAX_KEPT = 2_000_000


@dataclass(frozen=True)
class Alarm:
    """The start of an episode of violation."""

    time: float
    detected: float  # the time of the latest sample when the violation became certain
    robustness: float
    formula: str  # the comparison at fault
    signals: dict[str, float | str]

    def to_json(self) -> dict[str, Any]:
        return {"event": "alarm", **plain(self)}


class Monitor:
    def __init__(
        self, formula: Expression, options: Options | None = None, unit: str = "s", states: States | None = None
    ) -> None:
        self._states = states or {}
        self.formula, self.options, self.unit = formula, options or Options(), unit
        self.samples, self.longest_period = 0, math.inf
        self._judgement = Judgement(formula, unit, self.options.dense)
        self._signals = names(formula)
        self._reported: dict[Watch, set[float]] = {watch: set() for watch in self._judgement.top.essential()}
        self._early, self._latest, self._alarmed = np.empty(0), -math.inf, False
        self._verdict: Satisfaction | None = None

    def extend(self, times: ArrayLike, signals: Mapping[str, Any]) -> list[Alarm]:
        """The next samples. NaN is a missing value."""
        require_known(self.formula, signals, "signal")
        time = np.array(times, dtype=float)
        if not len(time):
            return []
        if not (np.diff(time, prepend=self._latest) > 0).all():
            raise InputError("time must increase from each sample to the next")
        if self._judgement.samples_kept > MAX_KEPT:
            raise InputError(f"the formula needs more than {MAX_KEPT:,} samples at once; give each operator a window")
        if self.samples <= PERIODS_FOR_MEDIAN:
            self._early = np.append(self._early, time[: PERIODS_FOR_MEDIAN + 1])
            self.longest_period = self.options.longest_period(median_period(self._early), self.unit)
        self.samples, self._latest = self.samples + len(time), float(time[-1])
        sure_of_gaps = self.options.max_gap is not None or self.samples > PERIODS_FOR_MEDIAN
        block = Trace(
            time,
            {name: np.array(signals[name], dtype=float) for name in self._signals},
            unit=self.unit,
            states=self._states,
        )
        self._judgement.feed(block, self.longest_period, settle=sure_of_gaps)
        # With a single period there is no telling whether a window spans a gap.
        windowed = any(node.source.operator in TEMPORAL for watch in self._judgement.watches for node in watch.nodes)
        return [] if windowed and self.samples == 2 and not sure_of_gaps else self._alarms()

    def close(self) -> list[Alarm]:
        """End the stream, and give the alarms that only its end makes certain."""
        if not self.samples:
            raise InputError("the stream has no samples")
        nothing = Trace(np.empty(0), dict.fromkeys(self._signals, np.empty(0)), unit=self.unit, states=self._states)
        self._judgement.feed(nothing, self.longest_period)
        alarms = self._alarms()
        self._verdict = self._judgement.close(median_period(self._early))
        return alarms + self._overall(self._verdict.high)

    def verdict(self) -> Satisfaction:
        if self._verdict is None:
            self.close()
        assert self._verdict is not None
        return self._verdict

    def finding(self, ranges: Ranges = UNLIMITED) -> Finding:
        """`ranges` are those of signals that cannot take every value."""
        finding = run_figures(self.formula, self.verdict(), self.unit, self.options, self.longest_period)
        add_absent_states(finding, self.formula, self._states, may_pass=self.verdict().low > 0)
        clock = Trace(np.empty(0), {}, STREAM, self.unit)
        finding.grounds.append(run_ground(self.formula, self.verdict(), clock, ranges))
        return finding

    def _alarms(self) -> list[Alarm]:
        alarms = [alarm for watch in self._reported for alarm in self._episodes(watch)]
        self._alarmed |= bool(alarms)
        if len(self._reported) < len(self._judgement.watches):
            alarms += self._overall(self._judgement.top.bounds(Watch.open_bounds)[1])
        return sorted(alarms, key=lambda alarm: alarm.time)

    def _overall(self, high: float) -> list[Alarm]:
        """The one alarm of a formula that no single instant violates."""
        if high > 0 or self._alarmed:
            return []
        self._alarmed = True
        return [Alarm(float(self._early[0]), self._latest, robustness(high), str(self.formula), {})]

    def _episodes(self, watch: Watch) -> list[Alarm]:
        """An alarm for each run of violated cells that has had none."""
        high, instants = watch.bound(HIGH, watch.fresh), watch.evaluation.timeline.instants[watch.fresh]
        starts, stops = runs(high < 0)
        known = np.array(sorted(self._reported[watch]))
        slack = watch.evaluation.timeline.slack
        new = np.searchsorted(known, instants[starts] - slack) == np.searchsorted(known, instants[stops - 1] + slack)
        if watch.continuing:
            new &= starts > 0
        self._reported[watch] = set(instants[starts].tolist())
        alarms = []
        for start in starts[new]:
            moment = Moment(watch.evaluation, watch.root, watch.fresh.start + int(start))
            cause = causes(moment)[-1]
            alarms.append(Alarm(moment.time, self._latest, robustness(high[start]), cause.formula, cause.signals))
        return alarms
