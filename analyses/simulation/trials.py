"""A run is judged where it was simulated, so that only its verdict has to travel."""

import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from analyses.binding.logs import Trace
from analyses.simulation.signals import Scenario, with_parameters
from analyses.traces.stl.offline import judge
from analyses.traces.stl.trace import Options
from analyses.traces.stl.visitor import robustness
from specs.errors import InputError
from specs.expressions.tree import Expression, names

Rank = tuple[bool, bool, float, int]


@dataclass(slots=True)
class Trial:
    """What one scenario gave. `low` and `high` bound its robustness."""

    low: float = -math.inf
    high: float = math.inf
    crash: str = ""  # why there is no trace
    fired: dict[Expression, bool] = field(default_factory=dict)
    borrowed: tuple[str, ...] = ()  # the formula's names that were taken from the scenario
    unread: tuple[str, ...] = ()  # the scenario's keys that certainly had no part in the run
    samples: int = 0
    duration: float = 0.0
    cut: str = ""  # how the run ended before its time, where the simulator can tell
    checksum: int | None = None  # of the formula's signals, unless they are so plain that runs are equal by nature
    trace: Trace | None = None  # only where this may be the campaign's worst run
    seconds: float = 0.0

    @property
    def failed(self) -> bool:
        return self.high < 0

    @property
    def passed(self) -> bool:
        return self.low > 0

    @property
    def robustness(self) -> float:
        """For an undecided run, the most that it can be."""
        return math.nan if self.crash else robustness(self.low if self.passed else self.high)

    def rank(self, scenario: Scenario) -> Rank:
        """Least for the worst run. The seed breaks ties, so the order in which runs are judged does not matter."""
        return not self.failed, self.passed, self.robustness, scenario["seed"]


# Tries scenarios for about this many seconds at most. None stands for one that there was no time for.
Bench = Callable[[Sequence[Scenario], float], Sequence[Trial | None]]


def _checksum(trace: Trace) -> int | None:
    if all(((values == values[0]) | (values == values.round())).all() for values in trace.signals.values()):
        return None
    return zlib.crc32(b"".join(values.tobytes() for values in (trace.time, *trace.signals.values())))


class TrialJudge:
    def __init__(self, formula: Expression, options: Options) -> None:
        self._formula, self._options, self._names = formula, options, names(formula)
        self._worst: Rank | None = None

    def __call__(self, scenario: Scenario, trace: Trace, cut: str = "") -> Trial:
        borrowed = tuple(name for name in self._names if name not in trace.signals)
        try:
            trace = with_parameters(trace, scenario, borrowed) if borrowed else trace
            verdict = judge(self._formula, trace, self._options)
        except InputError as error:
            return Trial(crash=str(error))
        trial = Trial(verdict.low, verdict.high, fired=verdict.fired, borrowed=borrowed, checksum=_checksum(trace))
        trial.samples, trial.duration, trial.cut = len(trace.time), float(trace.time[-1] - trace.time[0]), cut
        if self._worst is None or trial.rank(scenario) <= self._worst:
            self._worst, trial.trace = trial.rank(scenario), trace
        return trial
