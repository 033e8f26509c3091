"""What a check hands to the judge: its figures and pictures, and the grounds that a verdict may rest on."""

from dataclasses import dataclass, field
from typing import Any, Protocol

from analyses.evidence import Basis, Counterexample, Image, Outcome, Plot, Side, Table


@dataclass(frozen=True)
class Verdict:
    """On one ground. Only this package makes one."""

    outcome: Outcome
    basis: Basis
    reason: str
    rules: tuple[str, ...] = ()  # the steps of a proof that no checker saw
    uncertified: bool = False  # whether it rests on a proof that has no checked certificate
    counts_proofs: bool = False  # whether it is about a number of proofs, such as a share of robust points


class Ground(Protocol):
    """One thing that must be so for the requirement to hold, with the facts that were found about it."""

    def verdict(self) -> Verdict: ...


@dataclass(frozen=True)
class Open:
    """Something that bars a pass without being a violation, or the summary of a check that only measures."""

    reason: str
    basis: Basis = "none"

    def verdict(self) -> Verdict:
        return Verdict("inconclusive", self.basis, self.reason)


@dataclass
class Finding:
    """A record before it is judged. The fields that it shares with `Record` are described there."""

    clause: str
    method: str
    grounds: list[Ground] = field(default_factory=list)
    required: bool = True
    compared: dict[str, str] = field(default_factory=dict)  # for each side of a comparison, a hash of its content
    values: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)
    details: dict[str, Any] = field(default_factory=dict)
    assumptions: list[str] = field(default_factory=list)
    hashes: dict[str, str] = field(default_factory=dict)
    seed: int | None = None
    counterexample: Counterexample | None = None
    tables: list[Table] = field(default_factory=list)
    plots: list[Plot] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    bounds: dict[str, Side] = field(default_factory=dict)
