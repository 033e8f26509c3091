"""Judges what was seen on given traces, runs or points."""

from dataclasses import dataclass
from typing import Literal

from analyses.judging.finding import Verdict


@dataclass(frozen=True, kw_only=True)
class Observation:
    """Each text is the sentence to give if it decides."""

    chances: int  # the occasions on which the requirement could have failed: triggers, windows, runs
    met: str
    idle: str = "Nothing in the data could have broken the requirement, so a pass would be vacuous."
    failure: str = ""  # what broke it, naming the input
    pending: str = ""  # what the data leaves unsettled, such as a trigger that the log ends too soon to answer
    replayed: bool = False  # whether the failure is an input that was run again on the real system
    basis: Literal["observed", "statistical"] = "observed"  # of a pass, or of a failure that was not replayed

    def verdict(self) -> Verdict:
        if self.failure:
            return Verdict("violated", "counterexample" if self.replayed else self.basis, self.failure)
        if self.pending or self.chances < 1:
            return Verdict("inconclusive", "observed", self.pending or self.idle)
        return Verdict("holds", self.basis, self.met)
