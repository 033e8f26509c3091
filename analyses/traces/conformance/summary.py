"""What a run's coefficient stream says, gathered in constant memory so that a live stream can use it too."""

import math
from dataclasses import dataclass, field

import numpy as np

from analyses.binding.logs import Needs
from analyses.evidence import Outcome
from analyses.traces.conformance.calibration import Calibration
from analyses.traces.conformance.kernels import Floats
from analyses.traces.conformance.mining import Miner, Windows
from analyses.traces.conformance.settings import OTHER_DEVIATIONS, SCORES, THRESHOLD_SIGNALS, Score
from analyses.traces.stl.trace import Options
from specs.errors import InputError
from specs.expressions.parser import parse_formula
from specs.expressions.tree import Expression, names, require_known


@dataclass(frozen=True)
class Alarm:
    """The first window of a stretch in which a score is above its threshold."""

    time: float
    scores: dict[Score, float]  # those above their thresholds
    coefficient: str  # the one that moved most, which need not be the one at fault
    moved: float  # relative to its reference


@dataclass
class RunSummary:
    name: str
    calibration: Calibration
    miner: Miner
    allow_gaps: bool = False
    windows: int = 0
    informative: int = 0
    alarming: int = 0
    first_alarm: Alarm | None = None
    peaks: dict[str, float] = field(default_factory=lambda: dict.fromkeys((*SCORES, *OTHER_DEVIATIONS), -math.inf))
    span: tuple[float, float] = (math.inf, -math.inf)
    _raised: bool = False

    def add(self, windows: Windows) -> list[Alarm]:
        """Take the next windows, and give the alarms that begin in them."""
        if not len(windows.times):
            return []
        raised = self.calibration.alarms(windows)
        beginnings = np.flatnonzero(raised & ~np.append(self._raised, raised[:-1])).tolist()
        alarms = [self._alarm(windows, at) for at in beginnings]
        self._raised, self.first_alarm = bool(raised[-1]), self.first_alarm or next(iter(alarms), None)
        self.windows += len(raised)
        self.informative += int(windows.informative.sum())
        self.alarming += int(raised.sum())
        self.peaks = {score: max(peak, float(getattr(windows, score).max())) for score, peak in self.peaks.items()}
        self.span = min(self.span[0], float(windows.times[0])), float(windows.times[-1])
        return alarms

    def _alarm(self, windows: Windows, at: int) -> Alarm:
        scores = {score: float(getattr(windows, score)[at]) for score in self.calibration.thresholds}
        above = {score: scores[score] for score, limit in self.calibration.thresholds.items() if scores[score] > limit}
        moves = windows.coefficients[at] / self.miner.reference - 1
        most = int(np.abs(moves).argmax())
        return Alarm(
            float(windows.times[at]), above, [*self.calibration.physics.coefficients][most], float(moves[most])
        )

    @property
    def doubt(self) -> str:
        """Why silence would not show that the run conforms, or nothing if it would."""
        if not self.windows or not self.miner.totals.freedom.all():
            return "has too few samples of the observed states for a single window"
        if not self.informative:
            return "is uninformative: nothing in it excites the system, so a change of coefficients would not show"
        if self.miner.gaps and not self.allow_gaps:
            count, first = self.miner.gaps, self.calibration.physics.spelt(self.miner.first_gap or 0.0)
            return f"has {count} gap{'s' if count > 1 else ''}, from time {first}, and gaps are not allowed"
        if self.miner.unfitted is not None and not self.allow_gaps:
            first = self.calibration.physics.spelt(self.miner.unfitted)
            return f"has a gap between its windows, from time {first}: the samples there are too sparse to fit"
        return ""

    @property
    def outcome(self) -> Outcome:
        return "violated" if self.first_alarm else "inconclusive" if self.doubt else "holds"


def stream_signals(calibration: Calibration, windows: Windows) -> dict[str, Floats]:
    """The signals that a formula over the coefficient stream can name."""
    return {
        **{name: getattr(windows, name) for name in OTHER_DEVIATIONS},
        **dict(zip(calibration.physics.coefficients, windows.coefficients.T, strict=True)),
        **{score: getattr(windows, score) for score in SCORES},
        **{f"{score}_threshold": np.full(len(windows.times), limit) for score, limit in calibration.thresholds.items()},
        "informative": np.where(np.isinf(windows.deviation), np.nan, windows.informative),  # unknown if the fit failed
        "alarm": calibration.alarms(windows) * 1.0,
    }


def signal_ranges(calibration: Calibration) -> dict[str, tuple[float, float]]:
    """Of the signals that cannot take every value. A fitted coefficient keeps its sign."""
    least = 1e-300
    nominal = calibration.physics.coefficients
    signs = {name: (least, math.inf) if value > 0 else (-math.inf, -least) for name, value in nominal.items()}
    sizes = dict.fromkeys(("deviation", *OTHER_DEVIATIONS), (0.0, math.inf))
    return sizes | signs | {"alarm": (0.0, 1.0), "informative": (0.0, 1.0)}


def rests_on_thresholds(formula: str | None) -> bool:
    return formula is None or not set(names(parse_formula(formula))).isdisjoint(THRESHOLD_SIGNALS)


def read_formula(text: str, calibration: Calibration, allow_gaps: bool) -> tuple[Expression, Options]:
    """The formula, and the options under which the step from one window to the next is no gap."""
    formula, physics = parse_formula(text), calibration.physics
    nothing = calibration.miner().feed(np.empty(0), np.empty((0, len(physics.signals))))
    require_known(formula, stream_signals(calibration, nothing), "signal")
    if Needs.of(formula).unit and not physics.time_unit:
        raise InputError("the formula has units of time, but the physics has no time_unit")
    return formula, Options(max_gap=math.inf if allow_gaps else calibration.stride * calibration.max_gap)
