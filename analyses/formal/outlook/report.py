"""Looks for weaker statements that can be proved, and adds them to an open finding.

The search only proposes them. Each is reported once the requirement's own ledger holds its proof, also in a recheck.
"""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from analyses.claims.argument import AnyClaim, Argument, Claim
from analyses.claims.subject import Subject
from analyses.claims.terms import Box
from analyses.context import Context
from analyses.evidence import Table
from analyses.formal.outlook.parts import shrinking_boxes
from analyses.formal.prover import ENGINE_ALONE, LEAST_CHECK_SECONDS, Prover, Suspects
from analyses.formal.verdict import CHECK_UNFINISHED
from analyses.intervals import binomial
from analyses.judging.finding import Finding
from analyses.judging.ledger import Answer
from analyses.judging.proof import Proof, Standing
from encoders.network import Floats
from specs.errors import EvidenceError

TIME_SHARE, MOST_SECONDS, LEAST_SECONDS = 0.2, 20.0, 0.5  # beyond the timeout; a shorter search is not made
BUDGET_SHARE = 0.05  # for each attempt
SAMPLES, SAMPLED_NUMBERS, SUSPECTS = 3000, 3_000_000, 8
MOST_LIMITS = 4

Option = TypeVar("Option")


@dataclass
class Limit:
    """One of a requirement's limits. A slack moves it by so much, to the easier side."""

    worst: Callable[[Floats], float]  # the value nearest to the limit among some samples
    relaxed: Callable[[Fraction], Argument]
    text: Callable[[Fraction], str]  # the limit with a slack, as a plan says it


@dataclass
class Outlook:
    """A requirement as this module needs it. Points are those of `claim`, which replays a violation."""

    subject: Subject
    claim: Claim
    box: Box  # of the model's inputs
    draw: Callable[[Floats], Floats]  # points, from uniform numbers in [0, 1] as [points, twice the inputs]
    fails: Callable[[Floats], np.ndarray]
    drawn: str  # what the points are
    limits: Sequence[Limit]
    guide: Callable[[], Claim] | None  # on `box`: its bounds show where a proof is easy
    within: Callable[[Box], Argument]
    setting: Callable[[Box], str]  # what confines the requirement to a part
    admits: Callable[[Floats], np.ndarray] | None = None  # which of the model's inputs meet the premise
    _found: Any = field(default=None, init=False)

    def prepare(self, context: Context, prover: Prover) -> None:
        """Search. A violation that turns up goes to the ledger, so the caller must weigh its argument again."""
        self._found = context.recall("outlook", lambda: None if context.stored is not None else self._search(prover))

    def _search(self, prover: Prover) -> dict[str, Any]:
        count = min(SAMPLES, SAMPLED_NUMBERS // len(self.box))
        points = self.draw(np.random.default_rng(prover.options.seed).random((count, 2 * len(self.box))))
        failing = points[self.fails(points)]
        attempts, limits = _Attempts(prover, self.claim), self.limits[:MOST_LIMITS]
        attempts.refute(failing[:SUSPECTS])
        found: dict[str, Any] = {"samples": len(points), "failing": len(failing), "slacks": [], "part": None}
        found["worst"] = [limit.worst(points) if len(points) else None for limit in limits]
        if not attempts.is_worthwhile or not len(points):
            return found
        outputs = np.nan_to_num(self.subject.run(points[:, : len(self.box)]), posinf=0.0, neginf=0.0)
        slacks = [Fraction()] * (len(self.limits) > 1) + _ladder(float(np.ptp(outputs, axis=0).max()) or 1.0)
        for limit in limits:
            slack = attempts.first(slacks, limit.relaxed, 0.4 / len(limits))
            found["slacks"].append(None if slack is None else str(slack))
        if self.guide and not (self.subject.inputs.codings or self.subject.network.has_trees):
            boxes = shrinking_boxes(self.guide(), self.box, prover.options, self.admits, attempts.late(0.3))
            if part := attempts.first(boxes, self.within, 0.6):
                found["part"] = [[str(end) for end in ends] for ends in part]
        return found

    def add_to(self, finding: Finding, prover: Prover) -> None:
        proof, found = finding.grounds[0], self._found
        assert isinstance(proof, Proof)
        if not found or proof.standing.status != "timeout":
            return
        rows, sentences = list[list[Any]](), []
        for limit, worst, slack in zip(
            self.limits, found["worst"], found["slacks"] or [None] * MOST_LIMITS, strict=False
        ):
            basis = slack and _basis(prover, limit.relaxed(Fraction(slack)))
            rows.append([limit.text(Fraction()), limit.text(Fraction(slack)) if basis else "none", basis or "", worst])
            if basis:
                seen = "" if worst is None else f" (worst value seen: {worst:.4g})"
                sentences.append(f"{basis.capitalize()}: `{limit.text(Fraction(slack))}`{seen}.")
        if rows:
            columns = ["Required", "Best limit proved", "Its basis", "Worst value seen"]
            finding.tables.append(Table("How near a proof came", columns, rows, "The worst value is from samples."))
        if found["part"]:
            sentences += self._describe_part(finding, prover, [(Fraction(a), Fraction(b)) for a, b in found["part"]])
        if count := found["samples"]:
            most = binomial(found["failing"], count, 0.9)[1]
            finding.values["sampled_failing_share_at_most"] = most
            sentences.append(
                f"By sampling, which proves nothing: {found['failing']} of {count} uniformly drawn {self.drawn} fail, "
                f"so at most {math.ceil(most * 1e4) / 100:g}% do, with 95% confidence."
            )
        finding.grounds[0] = replace(proof, unsettled=" ".join([proof.unsettled, *sentences]))

    def _describe_part(self, finding: Finding, prover: Prover, part: Box) -> list[str]:
        sides = list(zip(part, self.box, strict=True))
        if not all(low <= start <= end <= high for (start, end), (low, high) in sides):
            raise EvidenceError("the part that is stored as proved does not lie in the domain")
        if not (basis := _basis(prover, self.within(part))):
            return []
        share = float(math.prod((end - start) / (high - low) for (start, end), (low, high) in sides if low < high))
        finding.values["proved_part_share"], finding.details["proved_part"] = share, self.setting(part)
        return [f"It is {basis} with `{self.setting(part)}`, which keeps {100 * share:.2g}% of the inputs' box."]


def has_outlook(subject: Subject, standing: Standing) -> bool:
    """Whether the search ran out of time. Where only the check did, the whole proof is nearer than any part."""
    return standing.status == "timeout" and not subject.opaque and standing.answers[0].note != CHECK_UNFINISHED


def _basis(prover: Prover, argument: Argument) -> str:
    standing = prover.decide(argument, seconds=0)
    return "" if standing.status != "holds" else "proved" if standing.uncertified else "certified"


def _ladder(spread: float) -> list[Fraction]:
    """Round amounts, from about a thousandth of the spread to fifty times it."""
    exponent = math.floor(math.log10(spread))
    return [step * Fraction(10) ** power for power in range(exponent - 3, exponent + 2) for step in (1, 2, 5)]


class _Attempts:
    """Short searches. Only the proofs that will be reported go to the requirement's ledger, which checks them."""

    def __init__(self, prover: Prover, claim: Claim) -> None:
        self._prover, self._claim = prover, claim
        self._seconds = min(TIME_SHARE * prover.timeout, MOST_SECONDS)
        self.is_worthwhile = self._seconds >= LEAST_SECONDS and prover.method == "auto"

    def refute(self, points: Sequence[Floats] | Floats) -> None:
        if any(map(self._claim.witness, points)):
            self._prover.prove(self._claim, suspects=points, seconds=0)

    def late(self, share: float) -> Callable[[], bool]:
        """Never under a budget, which must give the same result on every machine."""
        end = time.monotonic() + share * self._seconds
        return lambda: self._prover.options.budget is None and time.monotonic() > end

    def first(self, options: Sequence[Option], argument: Callable[[Option], Argument], share: float) -> Option | None:
        """The first that can be proved in a share of the time, by bisection, since each is easier than the last."""
        prover, (low, high), best = self._prover, (0, len(options)), None
        budget = prover.options.budget and math.ceil(BUDGET_SHARE * prover.options.budget)
        seconds = prover.timeout if budget else share * self._seconds / max(len(options).bit_length(), 1)
        while low < high and prover.ledger.answer(self._claim).status != "violated":
            draft = _Draft(replace(prover.options, timeout=seconds, budget=budget, cluster=None, progress=None))
            standing = draft.decide(argument(options[middle := (low + high) // 2]))
            if standing.witness:
                self.refute([np.array(standing.witness, dtype=float)])
            if standing.status == "holds":
                high, best = middle, draft
            else:
                low = middle + 1
        if best is None:
            return None
        deadline = math.inf if budget else time.time() + max(self._seconds, LEAST_CHECK_SECONDS)
        try:
            for claim, answer in best.proofs:  # without names, which would stand in for the requirement's own claims
                prover.ledger.enter(claim.named(""), answer, deadline)
        except TimeoutError:
            return None
        return options[high]


@dataclass
class _Draft(Prover):
    """Takes only the quickest route of an argument, and leaves its certificates unchecked."""

    proofs: list[tuple[Claim, Answer]] = field(default_factory=list)

    def _race(self, routes: Sequence[Argument], suspects: Suspects, search: Mapping[str, Any]) -> None:
        for route in routes[:1]:
            self.decide(route, suspects, **search)

    def _settle(self, claim: AnyClaim, search: Mapping[str, Any]) -> Answer:
        answer = self.explore(claim, certify=self.options.certify, method=ENGINE_ALONE, **search)
        if answer.status == "holds" and isinstance(claim, Claim):
            self.proofs.append((claim, answer))
        return self.ledger.enter(claim, replace(answer, certificate=None))
