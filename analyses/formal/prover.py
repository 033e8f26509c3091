"""Shares the search time between the claims of an argument. Nothing here is trusted: the ledger checks what is found.

A kind of check is written once, against a `Prover`. A recheck gives it a `StoredProver`, whose answers come from the
archive: each claim is rebuilt from the plan and the model, and its certificate or counterexample is checked anew.
"""

import math
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from itertools import chain
from typing import Any, TypeVar

from analyses.claims.argument import NO_PROOF, AllOf, AnyClaim, AnyOf, Argument, Claim, CustomClaim, Lazy, Rule, Witness
from analyses.claims.black_box import BlackBox
from analyses.engine.decision import Confirm, Decision, Options
from analyses.engine.solve import solve
from analyses.formal.verdict import CHECK_UNFINISHED
from analyses.judging.ledger import UNDECIDED, Answer, Ledger
from analyses.judging.proof import Standing, weigh
from analyses.parallel import Map, chunks, spans, worker_count
from encoders.network import Floats, Network
from specs.errors import EvidenceError

FIRST_TURN_SECONDS = 1.0
FIRST_TURN_SUBPROBLEMS = 2000  # under a budget
TURN_GROWTH = 4
REFUTING_WEIGHT = 0.25  # in a race, of a route that can prove nothing
EXAMPLE_SECONDS = 10.0
LEAST_CHECK_SECONDS = 2.0  # so that a small proof that is found at the last moment is not lost
FEWEST_CHUNKS = 16
CHUNKS_FOR_A_WORKER = 4
CHECKS_AT_ONCE = 1024  # each holds its claim until then
ENGINE_ALONE = "engine"  # a method: no exact solver takes over where the bounds get no tighter
SAMPLING = "sampling"
NOTHING_TO_SEARCH = "exact reasoning on the inputs"

Item = TypeVar("Item")
Result = TypeVar("Result")
Suspects = Callable[[], Iterable[Floats]]  # points to try before any search
Finder = Callable[[Confirm, Options], Decision]  # the search for a `CustomClaim`


@dataclass
class Prover:
    options: Options  # its `timeout` is the time that is left
    method: str = "auto"
    map: Map = map
    ledger: Ledger = field(init=False)
    examples: set[str] = field(default_factory=set, init=False)  # the digests of the claims that deny a premise
    timeout: float = field(init=False)  # as it was at the start
    deadline: float = field(init=False)  # of the whole requirement. A check may run past its claim's turn, until then

    def __post_init__(self) -> None:
        self.ledger, self.deadline = Ledger(self.options.arithmetic, self.map), time.time() + self.seconds
        self.timeout = self.seconds

    @property
    def seconds(self) -> float:
        return self.options.timeout

    def spend(self, seconds: float) -> None:
        self.options = replace(self.options, timeout=self.seconds - seconds)

    def grant(self, seconds: float) -> None:
        """Make sure that so much time is left."""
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

    def worth_more_time(self, standing: Standing, turn: int | None = None) -> bool:
        """`turn` is the part of the budget that the argument had, if not all of it."""
        if standing.status != "timeout" or self.seconds <= 0:
            return False
        return self.options.budget is None or (turn or standing.answers[0].subproblems) < self.options.budget

    def standing(self, argument: Argument) -> Standing:
        return weigh(argument, self.ledger)

    def decide(self, argument: Argument, suspects: Suspects = tuple, **search: Any) -> Standing:
        """Work on an argument. The keywords are those of `explore`, for each claim.

        The parts of an `AllOf` are taken in order, until one is not proved. Those of an `AnyOf` race.
        """
        if isinstance(argument, AnyClaim):
            self.prove(argument, suspects=_on_demand(suspects) if argument.is_violation else (), **search)
        elif isinstance(argument, Lazy | Rule):
            self.decide(argument.force() if isinstance(argument, Lazy) else argument.basis, suspects, **search)
        elif isinstance(argument, AnyOf):
            self._race(argument.parts, suspects, search)
        elif isinstance(argument, AllOf):
            for part in argument.parts:
                if self.decide(part, suspects, **search).status != "holds":
                    break
        return self.standing(argument)

    def _race(self, routes: Sequence[Argument], suspects: Suspects, search: Mapping[str, Any]) -> None:
        """Give each route ever longer turns until one decides. Within a limit of the caller's, each gets one turn."""
        limited = "seconds" in search or "budget" in search
        alive, length = list(routes), 1
        while alive:
            for route in list(alive):
                turn = self._turn(length, alive[alive.index(route) :]) if alive[1:] and not limited else {}
                standing = self.decide(route, suspects, **search, **turn)
                if standing.is_final:
                    return
                if limited or not self.worth_more_time(standing, turn.get("budget")):
                    alive.remove(route)
            length *= TURN_GROWTH

    def _turn(self, length: int, waiting: Sequence[Argument]) -> dict[str, Any]:
        """A turn starts afresh, so where no much longer round could follow, the waiting routes share all the time."""
        if self.options.budget is not None:
            return {"budget": self.budget_within(FIRST_TURN_SUBPROBLEMS * length)}
        weights = list(map(_weight, waiting))
        seconds, share = FIRST_TURN_SECONDS * length * weights[0], self.seconds * weights[0] / sum(weights)
        return {"seconds": share if share < (TURN_GROWTH - 1) * seconds else seconds}

    def prove(self, claim: AnyClaim, **search: Any) -> Answer:
        """Decide one claim, unless that is done, and enter the answer. The keywords are those of `explore`."""
        known = self.ledger.answer(claim)
        return known if known.is_final else self._settle(claim, search)

    def find_example(
        self, denial: AnyClaim, suspects: Iterable[Floats] = (), method: str = "auto", **search: Any
    ) -> Answer:
        """Look for an input that meets a premise, as a violation of its denial. This search has its own time."""
        self.grant(EXAMPLE_SECONDS)
        self.examples.add(denial.digest)
        return self.prove(denial, suspects=suspects, method=method, **search)

    def _settle(self, claim: AnyClaim, search: Mapping[str, Any]) -> Answer:
        answer = self.explore(claim, certify=self.options.certify, **search)
        if answer.certificate:
            import_module("analyses.proofs.checker")  # outside the time limit, like the kernels
        start, deadline = time.monotonic(), max(self.deadline, time.time() + max(self.seconds, LEAST_CHECK_SECONDS))
        try:
            return self.ledger.enter(claim, answer, deadline)
        except TimeoutError:
            return self.ledger.enter(claim, Answer("timeout", answer.method, note=CHECK_UNFINISHED))
        finally:
            self.spend(time.monotonic() - start)

    def explore(
        self,
        claim: AnyClaim,
        *,
        seconds: float = math.inf,
        suspects: Iterable[Floats] = (),
        method: str | None = None,
        finder: Finder | None = None,
        **changes: Any,
    ) -> Answer:
        """Search without entering the answer, which is then no evidence. `changes` are to the engine's options."""
        found: list[Witness] = []

        def confirm(point: Floats) -> bool:
            if (witness := claim.witness(point)) is not None:
                found.append(witness)
            return witness is not None

        granted, start = max(min(seconds, self.seconds), 0), time.monotonic()
        if isinstance(claim, Claim) and not claim.query.regions:
            decision = _without_regions(claim.network)
        elif any(map(confirm, suspects)):
            decision = Decision("violated", SAMPLING)
        elif not granted:
            decision = Decision("timeout")
        else:
            options = replace(self.options, **{"timeout": granted, "certify": False, **changes})
            method = method or (self.method if claim.is_violation else ENGINE_ALONE)
            if isinstance(claim, CustomClaim):
                decision = finder(confirm, options) if finder else _search_custom(claim, confirm, options)
            else:
                decision = _search(claim, confirm, method, options)
        # What lies beyond the grant is the one-off compilation of the kernels.
        self.spend(min(time.monotonic() - start, granted))
        answer = _as_answer(decision)
        if decision.status != "violated":
            return answer
        return replace(answer, status="violated" if claim.is_violation else "undecided", witness=found[-1])

    def spread(self, task: "Callable[[Prover, Item], Result]", items: Sequence[Item], each: float) -> list[Result]:
        """Run a task for each item, perhaps on other machines, with `each` seconds for one. Their answers are kept."""
        if not items:
            return []
        start, spent, results = time.monotonic(), 0.0, []
        options, deadline = replace(self.options, timeout=each, cluster=None), time.time() + self.seconds
        run_chunk = partial(_run_chunk, options, self.method, max(self.deadline, deadline), task)
        for worker, result in chain.from_iterable(self.map(run_chunk, chunks(items, self._chunk_count))):
            self.ledger.merge(worker.ledger)
            self.examples |= worker.examples
            spent += each - worker.seconds
            results.append(result)
        self.spend(min(spent, time.monotonic() - start))
        return results

    @property
    def _chunk_count(self) -> int:
        """Each chunk is sent with a copy of the model, so there are only enough to keep all workers busy."""
        return max(FEWEST_CHUNKS, CHUNKS_FOR_A_WORKER * worker_count(self.options.threads, self.options.cluster))


@dataclass
class StoredProver(Prover):
    """A stored answer only proposes. It is found by its claim's digest or, failing that, by the claim's name.

    An archive of version 1 has no digests, and another machine's libm may move a folded constant by a last bit.
    """

    by_digest: Mapping[str, Answer] = field(default_factory=dict)
    by_name: Mapping[str, Answer] = field(default_factory=dict)
    unrepeated: list[str] = field(default_factory=list, init=False)  # the names of the claims taken on trust

    def worth_more_time(self, standing: Standing, turn: int | None = None) -> bool:
        return False

    def _settle(self, claim: AnyClaim, search: Mapping[str, Any]) -> Answer:
        answer = self.by_digest.get(claim.digest) or self.by_name.get(claim.name)
        if answer is None:  # an earlier release asked for fewer examples
            return super()._settle(claim, search) if claim.digest in self.examples else UNDECIDED
        entered = self.ledger.enter(claim, answer)
        if answer.status == "holds" and answer.certificate is None:
            again = self.explore(claim, method=search.get("method"), finder=search.get("finder"), budget=None)
            if again.witness is not None:
                raise EvidenceError(f"'{claim.name}' is stored as proved, but a search finds it false")
            if again.status != "holds":
                self.unrepeated.append(claim.name)
        return entered

    def spread(self, task: Callable[[Prover, Item], Result], items: Sequence[Item], each: float) -> list[Result]:
        results = []
        for span in spans(len(items), CHECKS_AT_ONCE):
            with self.ledger.checking_together(self._chunk_count):
                results += [task(self, item) for item in items[span]]
        return results


def _weight(route: Argument) -> float:
    parts = route.parts if isinstance(route, AllOf) else ()
    if NO_PROOF in parts:
        return REFUTING_WEIGHT
    return max((part.weight for part in parts if isinstance(part, CustomClaim)), default=1.0)


def _on_demand(suspects: Suspects) -> Iterator[Floats]:
    yield from suspects()


def _search(claim: Claim, confirm: Confirm, method: str, options: Options) -> Decision:
    if isinstance(claim.network, BlackBox):
        from analyses.engine.blackbox import falsify

        return falsify(claim.network, claim.query, confirm, options)
    if method == ENGINE_ALONE:
        from analyses.engine.driver import decide

        return decide(claim.network, claim.query, confirm, options)
    decision = solve(claim.network, claim.query, confirm, method, options)
    # A violation that no input can meet is a proof. Whether the premises can be met is a claim of its own.
    return Decision("holds", NOTHING_TO_SEARCH) if decision.status == "vacuous" else decision


def _search_custom(claim: CustomClaim, confirm: Confirm, options: Options) -> Decision:
    """Any other `CustomClaim` needs a finder."""
    from analyses.claims.ball import BallClaim
    from analyses.claims.closeness import ClosenessClaim
    from analyses.engine.adjoint_search import AdjointSearch
    from analyses.engine.ball_search import decide_ball

    if isinstance(claim, ClosenessClaim):
        if (key := (options.arithmetic, options.certify)) not in claim.searches:
            claim.searches[key] = AdjointSearch(claim.closeness, *key)
        return claim.searches[key].decide(options)
    if not (isinstance(claim, BallClaim) and isinstance(claim.box.network, Network)):
        return Decision("undecided")
    return decide_ball(claim.box.network, claim.box.query.regions[0], claim.ball, confirm, options)


def _without_regions(network: Network | BlackBox) -> Decision:
    if isinstance(network, BlackBox):  # whose outputs need not even be numbers
        return Decision("undecided", note=f"{network.why}, and the requirement leaves no input to try")
    return Decision("holds", NOTHING_TO_SEARCH, certificate=b"")


def _as_answer(decision: Decision) -> Answer:
    answer = Answer(
        decision.status, decision.method, None, decision.certificate, decision.check_shares, decision.subproblems
    )
    return replace(answer, proved_share=decision.proved_share, note=decision.note, assumptions=decision.assumptions)


def _run_chunk(
    options: Options, method: str, deadline: float, task: Callable[[Prover, Item], Result], items: Sequence[Item]
) -> list[tuple[Prover, Result]]:
    done = []
    for item in items:
        worker = Prover(options, method)
        worker.deadline = deadline
        done.append((worker, task(worker, item)))
    return done
