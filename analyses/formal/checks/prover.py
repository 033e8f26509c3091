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

from analyses.context import Context
from analyses.engine.blackbox import BlackBox, falsify
from analyses.engine.decision import Confirm, Decision, Explained, Options
from analyses.engine.solve import solve
from analyses.formal.checks.claim import Claim, Witness
from analyses.parallel import Map, core_count
from encoders.network import Arithmetic, Floats, Network
from specs.errors import EvidenceError
from specs.query import Query

FIRST_TURN_SECONDS = 1.0
FIRST_TURN_SUBPROBLEMS = 2000  # under a budget
TURN_GROWTH = 4
FEWEST_CHUNKS = 16
CHUNKS_FOR_A_WORKER = 4
CHECKS_AT_ONCE = 1024  # each holds its claim until then
ENGINE_ALONE = "engine"  # a method: no exact solver takes over where the bounds get no tighter
NOTHING_TO_SEARCH = "exact reasoning on the inputs"

Note = TypeVar("Note")
Item = TypeVar("Item")
Check = Callable[[Map], None]  # of one certificate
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


def engine_options(context: Context, **changes: Any) -> Options:
    given = context.options.model_dump(include={"timeout", "budget", "arithmetic", "seed"})
    given |= {"certify": context.options.certificates != "off", "threads": context.threads, "cluster": context.cluster}
    return Options(**{**given, **context.search, **changes})


@dataclass
class Prover:
    options: Options  # its `timeout` is the search time that is left
    method: str = "auto"
    answers: dict[str, Answer] = field(default_factory=dict)
    notes: dict[str, Any] = field(default_factory=dict)
    map: Map = map  # spreads the check of a large certificate
    stored: Mapping[str, Answer] | None = None  # in a recheck: what takes the place of search, not yet judged
    _postponed: list[Check] | None = field(default=None, init=False)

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

    def budget_within(self, most: int) -> int:
        return min(most, self.options.budget or most)

    def budget_for(self, points: int) -> int | None:
        """For a claim that stands for so many of the data's points."""
        return None if self.options.budget is None else self.options.budget * points

    def time_for(self, seconds: float) -> float:
        """The time for a side search. Under a budget it has all there is, or a slow machine would find less."""
        return seconds if self.options.budget is None else max(seconds, self.seconds)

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
            if answer.status == "holds" and isinstance(claim.network, BlackBox):
                raise EvidenceError(f"'{name}' is stored as proved, but {claim.network.why}")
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
            decision = _without_regions(claim.network)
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
        alive, length = list(range(len(routes))), 1
        while alive:
            for number in list(alive):
                turn = self._turn(length, len(alive) - alive.index(number)) if alive[1:] else {}
                answer = latest[number] = self._follow(built[number], turn, suspects)
                if answer.is_final:
                    return answer
                if self.rechecking or not self.worth_more_time(answer, turn.get("budget")):
                    alive.remove(number)
            length *= TURN_GROWTH
        return latest[len(routes) - 1]

    def _turn(self, length: int, waiting: int) -> dict[str, Any]:
        """A turn starts afresh, so where no much longer round could follow, the waiting routes share all the time."""
        if self.options.budget is not None:
            return {"budget": self.budget_within(FIRST_TURN_SUBPROBLEMS * length)}
        seconds, share = FIRST_TURN_SECONDS * length, self.seconds / waiting
        return {"seconds": share if share < (TURN_GROWTH - 1) * seconds else seconds}

    def _follow(self, route: Route, turn: Mapping[str, Any], suspects: Callable[[], Iterable[Floats]]) -> Answer:
        """The answer to the first claim that is not proved, or else to the last."""
        for name, build in route.items():
            leads = suspects() if build().is_violation and not self.rechecking else ()
            if (answer := self.prove(name, build(), suspects=leads, **turn)).status != "holds":
                break
        return answer

    def spread(self, mapper: Map, task: "Callable[[Prover, Item], None]", items: Sequence[Item], each: float) -> None:
        """Run a task for each item, perhaps on other machines, with `each` seconds of search for one."""
        if self.rechecking:
            for first in range(0, len(items), CHECKS_AT_ONCE):
                with self._checking_together(mapper):
                    for item in items[first : first + CHECKS_AT_ONCE]:
                        task(self, item)
            return
        start, spent = time.monotonic(), 0.0
        blank = Prover(replace(self.options, timeout=each, cluster=None), self.method)
        for done in chain.from_iterable(mapper(partial(_run_chunk, blank, task), self._chunks(items))):
            self.answers |= done.answers
            self.notes |= done.notes
            spent += each - done.seconds
        self.spend(min(spent, time.monotonic() - start))

    def _chunks(self, items: Sequence[Item]) -> list[Sequence[Item]]:
        """Each is sent with a copy of the model, so there are only enough to keep all workers busy."""
        cluster = self.options.cluster
        workers = max(len(cluster.idle_workers()) if cluster else 0, self.options.threads or core_count())
        size = -(-len(items) // max(FEWEST_CHUNKS, CHUNKS_FOR_A_WORKER * workers)) or 1
        return [items[first : first + size] for first in range(0, len(items), size)]

    @contextmanager
    def _checking_together(self, mapper: Map) -> Iterator[None]:
        """Certificates that are met in the block are checked side by side at its end."""
        self._postponed = checks = list[Check]()
        try:
            yield
        finally:
            self._postponed = None
        if sum(mapper(_run_checks, self._chunks(checks))) != len(checks):
            raise EvidenceError("some certificates were not checked")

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

    def worth_more_time(self, answer: Answer, turn: int | None = None) -> bool:
        """`turn` is the part of the budget that the answer had, if not all of it."""
        budget = self.options.budget
        spent = budget is not None and (turn or answer.decision.subproblems) >= budget
        return answer.status == "timeout" and self.seconds > 0 and not spent

    def _check(self, name: str, claim: Claim, certificate: bytes, shares: int) -> None:
        assert isinstance(claim.network, Network)
        check = partial(
            _check_certificate, name, claim.network, claim.query, self.options.arithmetic, certificate, shares
        )
        if self._postponed is None or shares > 1:
            check(self.map)
        else:
            self._postponed.append(check)

    def _search(self, claim: Claim, confirm: Confirm, method: str, options: Options) -> Decision:
        if isinstance(claim.network, BlackBox):
            return falsify(claim.network, claim.query, confirm, options)
        if method == ENGINE_ALONE:
            from analyses.engine.driver import decide

            return decide(claim.network, claim.query, confirm, options)
        decision = solve(claim.network, claim.query, confirm, method, options)
        # A violation that no input can meet is a proof. Whether the premises can be met is a claim of its own.
        return Decision("holds", NOTHING_TO_SEARCH) if decision.status == "vacuous" else decision


def _check_certificate(
    name: str, network: Network, query: Query, arithmetic: Arithmetic, certificate: bytes, shares: int, mapper: Map
) -> None:
    from analyses.proofs.checker import check_in_shares

    try:
        check_in_shares(network, query, arithmetic, certificate, shares, mapper)
    except EvidenceError as error:
        raise EvidenceError(f"the certificate of '{name}' failed its check: {error}") from error


def _run_checks(checks: Sequence[Check]) -> int:
    for check in checks:
        check(map)
    return len(checks)


def _without_regions(network: Network | BlackBox) -> Decision:
    if isinstance(network, BlackBox):  # whose outputs need not even be numbers
        return Explained("undecided", note=f"{network.why}, and the requirement leaves no input to try")
    return Decision("holds", NOTHING_TO_SEARCH, certificate=b"")


def _run_chunk(blank: Prover, task: Callable[[Prover, Item], None], items: Sequence[Item]) -> list[Prover]:
    provers = [Prover(blank.options, blank.method) for _ in items]
    for prover, item in zip(provers, items, strict=True):
        task(prover, item)
    return provers
