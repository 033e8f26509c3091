"""What a campaign leaves with its evidence, so that a recheck can go through the same campaign again.

That is each trial, in the order in which the campaign asked for them, and the trace of the worst. Scenarios follow from
the seed. A recheck that can run the simulator takes from this only which runs the time allowed.
"""

import json
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from analyses.binding.logs import Trace
from analyses.simulation.signals import Scenario
from analyses.simulation.trials import Bench, Trial, TrialJudge
from specs.errors import EvidenceError, InputError
from specs.expressions.tree import Expression

TRIALS_FILE, TRIALS_FORMAT = "trials.json", {"format": "vnv-workbench-trials", "version": 1}


@dataclass
class Recording:
    """A bench that keeps what it gave."""

    bench: Bench
    trials: list[Trial | None] = field(default_factory=list)

    def __call__(self, scenarios: Sequence[Scenario], seconds: float) -> Sequence[Trial | None]:
        trials = self.bench(scenarios, seconds) if seconds > 0 else [None] * len(scenarios)
        self.trials += [trial and replace(trial, trace=None) for trial in trials]
        return trials

    def content(self, worst: int, trace: Trace) -> bytes:
        """`worst` counts the trials that were made. Floats go as text, since strict JSON has no NaN or infinity."""

        def row(trial: Trial) -> list[Any]:
            fired = list(map(bool, trial.fired.values()))
            extent = [trial.samples, trial.duration, trial.cut, trial.checksum]
            return [repr(trial.low), repr(trial.high), trial.crash, fired, trial.borrowed, trial.unread, *extent]

        signals = {name: list(map(repr, values.tolist())) for name, values in trace.signals.items()}
        content = TRIALS_FORMAT | {
            "trials": [trial and row(trial) for trial in self.trials],
            "worst": {"trial": worst, "unit": trace.unit, "time": trace.time.tolist(), "signals": signals},
        }
        return json.dumps(content, separators=(",", ":")).encode()


def read_trials(content: bytes, judge: TrialJudge) -> list[Trial | None]:
    """The worst trial has its trace, which must give its robustness."""

    def trial(row: list[Any], implications: Iterable[Expression]) -> Trial:
        low, high, crash, fired, borrowed, unread, samples, duration, cut, checksum = row
        triggers = {} if crash else dict(zip(implications, map(bool, fired), strict=True))
        read = Trial(float(low), float(high), str(crash), triggers, tuple(map(str, borrowed)), tuple(map(str, unread)))
        return replace(
            read, samples=int(samples), duration=float(duration), cut=str(cut), checksum=checksum and int(checksum)
        )

    try:
        stored = json.loads(content)
        if any(stored[key] != value for key, value in TRIALS_FORMAT.items()):
            raise ValueError
        worst = stored["worst"]
        signals = {name: np.array(values, float) for name, values in worst["signals"].items()}
        trace = Trace(np.array(worst["time"], float), signals, unit=worst["unit"])
        again = judge({"seed": 0}, trace)
        trials = [None if row is None else trial(row, again.fired) for row in stored["trials"]]
        claimed = list(filter(None, trials))[worst["trial"]]
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError, InputError):
        raise EvidenceError("not a valid record of trials", TRIALS_FILE) from None
    if not (math.isclose(again.low, claimed.low) and math.isclose(again.high, claimed.high)):
        raise EvidenceError("the trace of the worst run does not give its robustness", TRIALS_FILE)
    claimed.trace = trace
    return trials


@dataclass
class Replay:
    """Gives the stored trials or, with a `bench`, makes the same runs again however long they take."""

    trials: Iterator[Trial | None]
    bench: Bench | None = None

    def __call__(self, scenarios: Sequence[Scenario], seconds: float) -> Sequence[Trial | None]:
        stored = list(islice(self.trials, len(scenarios)))
        if len(stored) < len(scenarios):
            raise EvidenceError("the campaign has more runs than these", TRIALS_FILE)
        if self.bench is None:
            return stored
        made = [scenario for scenario, trial in zip(scenarios, stored, strict=True) if trial]
        again = iter(self.bench(made, math.inf))
        return [trial and next(again) for trial in stored]
