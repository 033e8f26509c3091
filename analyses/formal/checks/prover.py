"""The one way from a claim to the engine, which keeps every answer and checks every certificate.

A check is written once, against a `Prover`. To recheck its record, it runs again on a prover that holds the stored
answers: each claim is rebuilt from the plan and the model, and its certificate or counterexample is judged anew.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import chain
from typing import Any, TypeVar

from analyses.formal.checks.claim import Claim, Witness
from analyses.formal.decision import Confirm, Decision, Map, Options
from analyses.formal.solve import solve
from encoders.network import Floats
from specs.errors import EvidenceError

FIRST_TURN_SECONDS = 1.0
TURN_GROWTH = 4
CHUNKS = 16
ENGINE_ALONE = "engine"  # a method: no exact solver takes over where the bounds get no tighter
NOTHING_TO_SEARCH = "exact reasoning on the inputs"

Note = TypeVar("Note")
Item = TypeVar("Item")
Route = Mapping[str, Callable[[], Claim]]  # claims by name that prove a requirement together, built when first needed


@dataclass(frozen=True)
class Answer:
    """A decision, with the exact point that broke the claim. A certificate in it has passed its check."""

    decision: Decision
    witness: Witness | None = None

    @property
    def status(self) -> str:
        return self.decision.status

    @property
    def is_final(self) -> bool:
        return self.status in ("holds", "violated")


UNDECIDED = Answer(Decision("undecided"))


@dataclass
class Prover:
    options: Options  # its `timeout` is the search time that is left
    method: str = "auto"
    answers: dict[str, Answer] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    map: Map = map  # spreads the check of a large certificate
    stored: Mapping[str, Answer] | None = None  # in a recheck: what takes the place of search, not yet judged

    @property
    def rechecking(self) -> bool:
        return self.stored is not None

    @property
    def seconds(self) -> float:
        return self.options.timeout

    @property
    def certified(self) -> bool:
        """Whether each proof so far has a checked certificate."""
        proofs = [answer.decision for answer in self.answers.values() if answer.status == "holds"]
        return bool(proofs) and all(proof.certificate is not None for proof in proofs)

    def answer(self, name: str) -> Answer:
        return self.answers.get(name, UNDECIDED)

    def grant(self, seconds: float) -> None:
        """Make sure that so much search time is left."""
        self.options = replace(self.options, timeout=max(self.seconds, seconds))

    @contextmanager
    def keeping_back(self, share: float) -> Iterator[None]:
        """Save a share of the time for whatever is tried next."""
        kept = self.seconds * share
        self.spend(kept)
        yield
        self.spend(-kept)

    def accept(self, name: str, method: str) -> Answer:
        """Take a proof by sound bounds that is too large to certify. Its basis stays `proved`."""
        self.answers[name] = Answer(Decision("holds", method))
        return self.answers[name]

    def prove(self, name: str, claim: Claim, **search: Any) -> Answer:
        """Decide a claim that the verdict rests on. The keywords are those of `explore`."""
        if self.answer(name).status == "holds":  # a name always stands for the same claim
            return self.answers[name]
        if self.stored is not None:
            answer = self.stored.get(name, self.answer(name))
            if answer.status == "violated" and not (answer.witness and claim.is_broken_by(answer.witness)):
                raise EvidenceError(f"the counterexample to '{name}' does not replay")
        else:
            answer = self.explore(claim, certify=self.options.certify, **search)
        if answer.status == "holds" and answer.decision.certificate is not None and claim.query.regions:
            self._check(name, claim, answer.decision.certificate, answer.decision.check_shares)
        self.answers[name] = answer
        return answer

    def explore(
        self,
        claim: Claim,
        *,
        seconds: float | None = None,
        suspects: Iterable[Floats] = (),
        method: str | None = None,
        **changes: Any,
    ) -> Answer:
        """Search without keeping the answer. `suspects` are points to try first. A lemma is never `violated`."""
        found: list[Witness] = []

        def confirm(point: Floats) -> bool:
            witness = claim.witness(point)
            found.extend([witness] if witness else [])
            return witness is not None

        granted = self.seconds if seconds is None else min(seconds, self.seconds)
        start = time.monotonic()
        if not claim.query.regions:
            decision = Decision("holds", NOTHING_TO_SEARCH, certificate=b"")
        elif any(map(confirm, suspects)):
            decision = Decision("violated", "sampling")
        elif granted <= 0:
            decision = Decision("timeout")
        else:
            options = replace(self.options, **{"timeout": granted, "certify": False, **changes})
            decision = self._search(
                claim, confirm, method or (self.method if claim.is_violation else ENGINE_ALONE), options
            )
        # What lies beyond the grant is the one-off compilation of the kernels.
        self.spend(min(time.monotonic() - start, granted))
        if decision.status != "violated":
            return Answer(decision)
        return Answer(decision if claim.is_violation else replace(decision, status="undecided"), found[-1])

    def race(self, routes: Sequence[Route], suspects: Callable[[], Iterable[Floats]] = tuple) -> Answer:
        """Give each route ever longer turns until one decides. Failing that, the answer is the last route's."""
        built = [{name: cache(build) for name, build in route.items()} for route in routes]
        latest: dict[int, Answer] = {}
        alive, seconds = list(range(len(routes))), FIRST_TURN_SECONDS
        while alive:
            for number in list(alive):
                answer = latest[number] = self._follow(built[number], seconds if alive[1:] else None, suspects)
                if answer.is_final:
                    return answer
                if self.rechecking or not self.worth_more_time(answer):
                    alive.remove(number)
            seconds *= TURN_GROWTH
        return latest[len(routes) - 1]

    def _follow(self, route: Route, seconds: float | None, suspects: Callable[[], Iterable[Floats]]) -> Answer:
        """The answer to the first claim that is not proved, or else to the last."""
        for name, build in route.items():
            leads = suspects() if build().is_violation and not self.rechecking else ()
            if (answer := self.prove(name, build(), seconds=seconds, suspects=leads)).status != "holds":
                break
        return answer

    def spread(self, mapper: Map, task: "Callable[[Prover, Item], None]", items: Sequence[Item], each: float) -> None:
        """Run a task for each item, perhaps on other machines, with `each` seconds of search for one."""
        if self.rechecking:
            for item in items:
                task(self, item)
            return
        size, start, spent = -(-len(items) // CHUNKS) or 1, time.monotonic(), 0.0
        chunks = [items[first : first + size] for first in range(0, len(items), size)]
        blank = Prover(replace(self.options, timeout=each, cluster=None), self.method)
        for done in chain.from_iterable(mapper(partial(_run_chunk, blank, task), chunks)):
            self.answers |= done.answers
            self.notes |= done.notes
            spent += each - done.seconds
        self.spend(min(spent, time.monotonic() - start))

    def note(self, name: str, find: Callable[[], Note]) -> Note:
        """JSON data that a search chose and that shapes a claim, so that a recheck builds the same claim."""
        if not self.rechecking:
            self.notes[name] = find()
        if name not in self.notes:
            raise EvidenceError(f"the stored proofs lack '{name}'")
        note: Note = self.notes[name]
        return note

    def spend(self, seconds: float) -> None:
        self.options = replace(self.options, timeout=self.seconds - seconds)

    def worth_more_time(self, answer: Answer) -> bool:
        spent = self.options.budget is not None and answer.decision.subproblems >= self.options.budget
        return answer.status == "timeout" and self.seconds > 0 and not spent

    def _check(self, name: str, claim: Claim, certificate: bytes, shares: int) -> None:
        from analyses.proofs.checker import check_in_shares

        try:
            check_in_shares(claim.network, claim.query, self.options.arithmetic, certificate, shares, self.map)
        except EvidenceError as error:
            raise EvidenceError(f"the certificate of '{name}' failed its check: {error}") from error

    def _search(self, claim: Claim, confirm: Confirm, method: str, options: Options) -> Decision:
        if method == ENGINE_ALONE:
            from analyses.formal.engine import decide

            return decide(claim.network, claim.query, confirm, options)
        decision = solve(claim.network, claim.query, confirm, method, options)
        # A violation that no input can meet is a proof. Whether the premises can be met is a claim of its own.
        return Decision("holds", NOTHING_TO_SEARCH) if decision.status == "vacuous" else decision


def _run_chunk(blank: Prover, task: Callable[[Prover, Item], None], items: Sequence[Item]) -> list[Prover]:
    provers = [Prover(blank.options, blank.method) for _ in items]
    for prover, item in zip(provers, items, strict=True):
        task(prover, item)
    return provers
