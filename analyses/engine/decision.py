"""The options of a search, and its result."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Literal

from analyses.parallel import Cluster
from encoders.network import Arithmetic, Floats

Status = Literal["holds", "violated", "vacuous", "timeout", "rounding", "undecided"]

# Replays an input on the original model and formula, and says whether it really is a violation.
Confirm = Callable[[Floats], bool]

OTHER_KERNEL = "an input breaks it as ONNX defines the model"


@dataclass(frozen=True)
class Options:
    """The limits and the switches of one decision."""

    timeout: float = 300.0  # seconds, not counting the one-off compilation of the kernels
    budget: int | None = None  # most subproblems to bound: a limit that is the same on every machine
    arithmetic: Arithmetic = "model"
    falsify: bool = True  # without it, only points that the proof search itself comes upon are tried
    branch: bool = True  # without it, each region is bounded once
    certify: bool = False
    threads: int | None = None  # all cores by default
    seed: int = 0
    progress: Callable[[float], None] | None = None  # told the share proved so far
    cluster: Cluster | None = None  # whose idle workers may help with a hard proof

    def after(self, seconds: float, subproblems: int) -> "Options":
        """With what is left of the time and the budget."""
        budget = None if self.budget is None else max(self.budget - subproblems, 0)
        return replace(self, timeout=max(self.timeout - seconds, 0), budget=budget)


@dataclass
class Decision:
    """`rounding`: proved over the reals, but not for floating point. `undecided`: the method ran out of moves."""

    status: Status
    method: str = ""
    counterexample: Floats | None = None  # an input that `Confirm` accepted
    proved_share: float = 0.0  # of the input volume or, where neurons were split, of the search tree
    subproblems: int = 0
    certificate: bytes | None = field(default=None, repr=False)  # the proof's body, where `certify` asked for it
    check_shares: int = 1  # how many cores the check of that proof would keep busy
    note: str = ""  # why it is undecided
    assumptions: tuple[str, ...] = ()  # of the method
