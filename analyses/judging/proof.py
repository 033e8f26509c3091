"""Judges an argument by the answers in a ledger. `Proof.verdict` is the only code that grants `certified`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from analyses.claims.argument import AnyClaim, AnyOf, Argument, ClaimDigest, Lazy, Premise, Rule, Witness
from analyses.evidence import Basis
from analyses.judging.finding import Ground, Verdict
from analyses.judging.ledger import UNDECIDED, Answer, Ledger, Status


@dataclass(frozen=True)
class Standing:
    """What an argument amounts to. A proof has the answers and rules that it uses; any other has the one answer why."""

    status: Status
    answers: tuple[Answer, ...] = ()
    rules: tuple[Rule, ...] = ()

    @property
    def is_final(self) -> bool:
        return self.status in ("holds", "violated")

    @property
    def witness(self) -> Witness | None:
        """The input that violates the requirement."""
        return self.answers[0].witness if self.status == "violated" else None

    @property
    def uncertified(self) -> bool:
        """Whether it is a proof with a claim or a computation that the checker has not confirmed."""
        unchecked = any(answer.certificate is None for answer in self.answers)
        return self.status == "holds" and (unchecked or any(rule.uncertified for rule in self.rules))


OPEN = Standing("undecided", (UNDECIDED,))


def weigh(argument: Argument, ledger: Ledger) -> Standing:
    """Walk an argument. A replayed violation anywhere in it outranks any proof."""
    if isinstance(argument, AnyClaim):
        answer = ledger.answer(argument)
        return Standing(answer.status, (answer,))
    if isinstance(argument, ClaimDigest):
        answer = ledger.answers.get(argument.digest, UNDECIDED)
        return Standing("holds", (answer,)) if answer.status == "holds" else OPEN
    if isinstance(argument, Lazy):
        return OPEN if argument.built is None else weigh(argument.built, ledger)
    if isinstance(argument, Rule):
        basis = weigh(argument.basis, ledger)
        return replace(basis, rules=(argument, *basis.rules)) if basis.status == "holds" else basis
    parts = [weigh(part, ledger) for part in argument.parts]
    return _first(parts, "violated") or (_any_of(parts) if isinstance(argument, AnyOf) else _all_of(parts))


def _first(parts: Sequence[Standing], *statuses: Status) -> Standing | None:
    return next((part for part in parts if part.status in statuses), None)


def _all_of(parts: Sequence[Standing]) -> Standing:
    """It is proved over the reals only if every part is, so `rounding` comes last."""
    if all(part.status == "holds" for part in parts):
        answers = tuple(answer for part in parts for answer in part.answers)
        return Standing("holds", answers, tuple(rule for part in parts for rule in part.rules))
    return _first(parts, "timeout") or _first(parts, "undecided", "vacuous") or _first(parts, "rounding") or OPEN


def _any_of(parts: Sequence[Standing]) -> Standing:
    if proofs := [part for part in parts if part.status == "holds"]:
        return min(proofs, key=lambda proof: proof.uncertified)
    # The last part is the complete one, but an earlier one may have come nearer: a timeout with a note says more.
    nearest = [part for part in parts if part.status == "timeout" and part.answers[0].note]
    return _first([*nearest, *reversed(parts)], "timeout", "rounding") or (parts[-1] if parts else OPEN)


@dataclass(frozen=True, kw_only=True)
class Proof:
    """The requirement holds if its argument is proved and each premise has an example.

    Each text is the sentence to give if it decides.
    """

    argument: Argument
    ledger: Ledger
    premises: Sequence[Premise] = ()
    holds: str
    violated: str  # names the input
    unsettled: str  # suggests a next step

    @cached_property
    def standing(self) -> Standing:
        return weigh(self.argument, self.ledger)

    @cached_property
    def vacuity(self) -> str:
        """Why a proof, if only over the reals, shows nothing; or nothing if it does."""
        for premise in self.premises if self.standing.status in ("holds", "rounding") else ():
            if (status := weigh(premise.denial, self.ledger).status) != "violated":
                return f"{premise.impossible if status == 'holds' else premise.unfound}, so a pass would be vacuous."
        return ""

    def verdict(self) -> Verdict:
        standing = self.standing
        if standing.status == "violated":
            return Verdict("violated", "counterexample", self.violated)
        if self.vacuity or standing.status != "holds":
            return Verdict("inconclusive", "none", self.vacuity or self.unsettled)
        if not (standing.answers or standing.rules):
            return Verdict("inconclusive", "none", "There was nothing to prove, so a pass would be vacuous.")
        basis: Basis = "proved" if standing.uncertified else "certified"
        return Verdict("holds", basis, self.holds, _rule_names(standing), standing.uncertified)


@dataclass(frozen=True)
class CountOfProofs:
    """A ground, such as a `Statistic` of the share of proved points, whose figures count those of `points` that are."""

    ground: Ground
    points: Sequence[Argument]
    ledger: Ledger

    def verdict(self) -> Verdict:
        standings = (weigh(point, self.ledger) for point in self.points)
        counted = _all_of([standing for standing in standings if standing.status == "holds"])
        return replace(
            self.ground.verdict(),
            rules=_rule_names(counted),
            uncertified=counted.uncertified,
            counts_proofs=bool(counted.answers),
        )


@dataclass(frozen=True)
class Rejected:
    """The search gave an answer that its check refused. That is a fault of this program, and no verdict."""

    cause: str

    def verdict(self) -> Verdict:
        return Verdict("error", "none", f"No verdict is given: {self.cause}.")


def _rule_names(standing: Standing) -> tuple[str, ...]:
    return tuple(dict.fromkeys(rule.name for rule in standing.rules))
