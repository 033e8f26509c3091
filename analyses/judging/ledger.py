"""The Check step for claims. An answer is kept only once its certificate is checked or its counterexample replayed."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO, Literal

from analyses.claims.argument import AnyClaim, Claim, CustomClaim, Witness
from analyses.parallel import Map, chunks
from encoders.network import Arithmetic, Network
from specs.errors import EvidenceError
from specs.query import Query

# `rounding`: proved over the reals, but not for floating point. `undecided`: the method ran out of moves.
Status = Literal["holds", "violated", "vacuous", "timeout", "rounding", "undecided"]
Check = Callable[[Map], None]  # of one certificate


@dataclass(frozen=True)
class Answer:
    """What a search found out about one claim. A broken lemma has a witness, but is `undecided`."""

    status: Status
    method: str = ""
    witness: Witness | None = None
    certificate: bytes | None = field(default=None, repr=False)  # the body of one
    check_shares: int = 1  # how many cores its check would keep busy
    subproblems: int = 0
    note: str = ""  # why it is open
    assumptions: tuple[str, ...] = ()  # of the method
    proved_share: float = 0.0  # of the region, where it is open
    always_rounds_inputs: bool = False  # as certificates of version 1 did, which only widens what they prove

    @property
    def is_final(self) -> bool:
        return self.status in ("holds", "violated")


UNDECIDED = Answer("undecided")


@dataclass
class Ledger:
    """The answers that stand, by their claims' digests. `map` shares out the check of a large certificate."""

    arithmetic: Arithmetic
    map: Map = map
    answers: dict[str, Answer] = field(default_factory=dict, init=False)
    names: dict[str, str] = field(default_factory=dict, init=False)
    _postponed: list[Check] | None = field(default=None, init=False)

    def answer(self, claim: AnyClaim) -> Answer:
        """Claims with one digest share a proof. They may differ in what a violation is, so each replays a witness."""
        answer = self.answers.get(claim.digest, UNDECIDED)
        if answer.witness is None:
            return answer
        if not claim.is_broken_by(answer.witness):
            return UNDECIDED
        return replace(answer, status="violated" if claim.is_violation else "undecided")

    def enter(self, claim: AnyClaim, answer: Answer, deadline: float = math.inf) -> Answer:
        """Keep an answer, or raise `EvidenceError`. A check past the deadline, by `time.time()`, is `TimeoutError`."""
        if answer.status == "violated" and (answer.witness is None or not claim.is_broken_by(answer.witness)):
            raise EvidenceError(f"the counterexample to '{claim.name}' does not replay")
        if answer.status == "holds" and isinstance(claim, CustomClaim) and answer.certificate is not None:
            with _naming(claim.name):
                claim.check(answer.certificate, self.arithmetic, deadline, self.map)
        if answer.status == "holds" and isinstance(claim, Claim):
            if not isinstance(claim.network, Network):
                raise EvidenceError(f"'{claim.name}' is stored as proved, but {claim.network.why}")
            if answer.certificate is not None and claim.query.regions:
                check = partial(_check, claim.name, claim.network, claim.query, self.arithmetic, answer, deadline)
                if self._postponed is None or answer.check_shares > 1:
                    check(self.map)
                else:
                    self._postponed.append(check)
        self._keep(claim.digest, claim.name, answer)
        return self.answer(claim)

    def enter_streamed(self, claim: Claim, method: str, body: BinaryIO, *, exact: bool = False) -> None:
        """Keep a proof whose certificate is checked as it is read, in rational numbers if `exact`, and not retained."""
        from analyses.proofs.checker import check
        from analyses.proofs.exact import check_exactly

        assert isinstance(claim.network, Network)
        (check_exactly if exact else check)(claim.network, claim.query, self.arithmetic, body)
        self._keep(claim.digest, claim.name, Answer("holds", method, certificate=b""))

    def merge(self, other: "Ledger") -> None:
        """Take over what a worker of this run has entered."""
        for digest, answer in other.answers.items():
            self._keep(digest, other.names[digest], answer)

    def _keep(self, digest: str, name: str, answer: Answer) -> None:
        """Nothing but another violation displaces a violation, and nothing open displaces a proof."""
        ranks = {"holds": 1, "violated": 2}
        if ranks.get(answer.status, 0) >= ranks.get(self.answers.get(digest, UNDECIDED).status, 0):
            self.answers[digest], self.names[digest] = answer, name

    @contextmanager
    def checking_together(self, parts: int) -> Iterator[None]:
        """Certificates entered in the block are checked side by side at its end. If one fails, no answer stands."""
        self._postponed = checks = list[Check]()
        try:
            yield
            if checks and sum(self.map(_run_checks, chunks(checks, parts))) != len(checks):
                raise EvidenceError("some certificates were not checked")
        except BaseException:
            self.answers.clear()
            raise
        finally:
            self._postponed = None


def _check(
    name: str, network: Network, query: Query, arithmetic: Arithmetic, answer: Answer, deadline: float, spread: Map
) -> None:
    from analyses.proofs.checker import check_in_shares

    network = replace(network, rounds_inputs=True) if answer.always_rounds_inputs else network
    with _naming(name):
        check_in_shares(network, query, arithmetic, answer.certificate or b"", answer.check_shares, spread, deadline)


@contextmanager
def _naming(name: str) -> Iterator[None]:
    try:
        yield
    except EvidenceError as error:
        raise EvidenceError(f"the certificate of '{name}' failed its check: {error}") from error


def _run_checks(checks: Sequence[Check]) -> int:
    for check in checks:
        check(map)
    return len(checks)
