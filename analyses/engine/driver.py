"""Decides a query: picks strategies from the problem's structure and shares the time between them."""

import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from analyses.engine.box_search import BoxSearch
from analyses.engine.conflict_search import ConflictSearch, suits_conflict_search
from analyses.engine.crew import Crew, Stopped
from analyses.engine.decision import OTHER_KERNEL, Confirm, Decision, Options, Status
from analyses.engine.falsify import Falsifier
from analyses.engine.grid_search import GridSearch, grid_search
from analyses.engine.guarantees import guaranteed_cases
from analyses.engine.kernels import native
from analyses.engine.lending import Lender
from analyses.engine.neuron_search import NeuronSearch
from analyses.engine.other_kernels import WatchedReplay
from analyses.engine.target import Target, Violation
from analyses.engine.transcript import Transcript
from analyses.parallel import core_count
from encoders.network import Arithmetic, Floats, Network
from specs.query import Query, Region

if TYPE_CHECKING:
    from analyses.engine.taylor_search import TaylorSearch

Search: TypeAlias = "BoxSearch | ConflictSearch | GridSearch | NeuronSearch | TaylorSearch"

MOSTLY_BOXES = 5  # up to this many free inputs
BOXES_FIRST = 16
ONLY_NEURONS = 64  # past this many
CHEAP_BOUNDS = 1 << 28  # below this cost, trying a proof first is quicker than trying to falsify first
FALSIFYING_SHARE = 0.08
STALLED = 4  # a search has stalled when it has run this many times as long as at its last gain
LEAST_GAIN = 0.01  # of what was left to prove. A search that dives ever deeper into one corner gains less
ROUND_AS_SUBPROBLEMS = 100
CONFLICTS_PRIORITY = 2.0
CONFLICTS_SECONDS, CONFLICTS_SUBPROBLEMS = (
    1.0,
    20_000,
)  # its debt at the start: a quick proof never loads HiGHS
REGIONS_AT_ONCE = 8
THREADS_BYTES = 3 << 30  # a large network gets fewer threads, since each needs working memory
BYTES_PER_NEURON = 2048
TICK = 0.1
TAYLOR_AFTER_SECONDS, TAYLOR_AFTER_SUBPROBLEMS = 0.15, 300  # of the first search, since setting it up takes as long
TAYLOR_PRIORITY = 6.0  # past `MOSTLY_BOXES` inputs, where it needs far fewer boxes, and is as quick to check
OUTPACED, OUTPACED_PRIORITY = 4, 0.1  # it loses its priority while linear bounds prove volume so many times as fast


def decide(network: Network, query: Query, confirm: Confirm, options: Options = Options()) -> Decision:  # noqa: B008
    """Prove that no region has a violation, or find one that `confirm` accepts."""
    if not query.regions:
        return Decision("vacuous")
    native.load_for(network)
    if network.has_trees:
        from analyses.engine.trees.search import decide_trees

        return decide_trees(network, query, confirm, options)
    deadline = time.monotonic() + options.timeout
    threads = min(options.threads or core_count(), max(1, THREADS_BYTES // (BYTES_PER_NEURON * network.size)))
    # The search has a separate thread, so that this one stays free for the clock and for Ctrl-C.
    with Crew(threads, options.budget) as crew, ThreadPoolExecutor(1) as background:
        run = _Run(network, query, replay := WatchedReplay(network, query, confirm), options, crew)
        decision = background.submit(run.decide)
        try:
            while (left := deadline - time.monotonic()) > 0 and not wait([decision], min(TICK, left)).done:
                if options.progress:
                    options.progress(run.share)
        finally:
            crew.stop[0] = 1
    result = decision.result()
    return replace(result, note=OTHER_KERNEL) if replay.seen and result.status in ("timeout", "undecided") else result


def _is_outpaced(search: Search, spent: dict[Search, float]) -> bool:
    """Only boxes are compared: their share is a volume too, while one easy split of a neuron counts as half."""
    rivals = (each for each in spent if isinstance(each, BoxSearch))
    return any(each.share * spent[search] > OUTPACED * search.share * spent[each] for each in rivals)


class _Run:
    """Regions take turns, so that a hard one cannot hide a violation in another."""

    def __init__(self, network: Network, query: Query, confirm: Confirm, options: Options, crew: Crew) -> None:
        self._network, self._query, self._confirm, self._options, self._crew = network, query, confirm, options, crew
        self._shares = np.zeros(len(query.regions))
        self._proofs = [b""] * len(query.regions)
        self._failures: set[Status] = set()
        self._method = "linear bounds"
        self._searching = self._falsifying = 0.0
        self._check_shares = 1
        # Under a budget, the outcome must not depend on the cluster.
        self._lender = Lender(options.cluster, network) if options.cluster and options.budget is None else None

    @property
    def share(self) -> float:
        return float(np.clip(self._shares, 0.0, 1.0).mean())

    def decide(self) -> Decision:
        decision = Decision("holds")
        try:
            self._take_turns()
            decision.status = "undecided" if "undecided" in self._failures else next(iter(self._failures), "holds")
        except Violation as violation:
            decision.status, decision.counterexample = "violated", violation.point
        except Stopped:
            decision.status = "timeout"
        finally:
            if self._lender:
                self._lender.close()
        helpers = len(self._lender.helpers) if self._lender else 0
        method = f"{self._method}, on {1 + helpers} workers" if helpers else self._method
        if decision.status == "holds" and self._options.certify:
            from analyses.proofs.certificate import MOST_SHARES

            decision.certificate = b"".join(self._proofs)
            decision.check_shares = min(self._check_shares, MOST_SHARES)
        return replace(decision, method=method, proved_share=self.share, subproblems=self._crew.subproblems)

    def _take_turns(self) -> None:
        waiting = map(self._decide_region, range(len(self._query.regions)))
        active: list[Iterator[bool]] = []
        while True:
            if len(active) < REGIONS_AT_ONCE:
                active += islice(waiting, 1)
            if not active:
                return
            active = [region for region in active if next(region, False)]

    def _decide_region(self, index: int) -> Iterator[bool]:
        """Try the arithmetic that was asked for, then the reals: a proof only there puts the blame on rounding."""
        region, asked, proof = self._query.regions[index], self._options.arithmetic, None
        if guaranteed := guaranteed_cases(self._network, region, asked):
            region = region.without(set(guaranteed))
        if region.cases:
            # Once a region has failed, it only remains to find a violation or a proof over the reals.
            attempts: list[Arithmetic] = ["real"] if asked == "real" or self._failures else [asked, "real"]
            for arithmetic in attempts:
                if proof := (yield from self._prove(region, arithmetic, index if arithmetic == asked else None)):
                    break
            if not proof or arithmetic != asked:
                self._failures.add("rounding" if proof else "undecided")
                return
        self._shares[index] = 1.0
        if self._options.certify:
            transcript = Transcript()
            if index == 0 and any(layer.rounding.is_dot_product for layer in self._network.layers):
                transcript.dot_product_rule()
            if guaranteed:
                transcript.guaranteed(guaranteed)
            if proof:
                proof.write(transcript)
                self._check_shares = max(self._check_shares, proof.check_shares)
            transcript.end_region()
            self._proofs[index] = transcript.take()

    def _strategies(self, target: Target, neurons: NeuronSearch) -> dict[Search, float]:
        """The searches to run, in order, and each one's priority for time before it has proved anything."""
        options, free = self._options, len(target.free)
        if free > ONLY_NEURONS:
            return {neurons: 1.0}
        boxes = BoxSearch(target, options.certify, options.seed)
        if options.branch and (grid := grid_search(target, options.certify)):
            return {neurons: 0.1, grid: 1.0, boxes: 0.1}
        if (
            free <= MOSTLY_BOXES and not self._network.jumps
        ):  # neuron splitting still weighs rows against each other, which boxes cannot
            return {boxes: 1.0, neurons: 0.05}
        return {boxes: 0.1, neurons: 0.1} if free <= BOXES_FIRST else {neurons: 0.1, boxes: 0.1}

    def _taylor_search(self, target: Target) -> dict[Search, float]:
        if self._network.piecewise_linear or len(target.free) > BOXES_FIRST:
            return {}
        from analyses.engine.taylor_search import TaylorSearch, suits_taylor_models

        priority = TAYLOR_PRIORITY if len(target.free) > MOSTLY_BOXES else 0.3
        return {TaylorSearch(target, self._options.seed): priority} if suits_taylor_models(target) else {}

    def _prove(
        self, region: Region, arithmetic: Arithmetic, index: int | None = None
    ) -> Generator[bool, None, "Search | None"]:
        """The search that succeeded, if one does. Its progress counts as that of the region with this index."""
        target = Target(self._network, region, arithmetic, self._confirm, self._crew, self._query.whole)
        certify = self._options.certify
        with closing(NeuronSearch(target, certify)) as neurons, closing(ConflictSearch(target, certify)) as conflicts:
            searches = self._strategies(target, neurons)
            if len(target.free) > MOSTLY_BOXES and suits_conflict_search(target):
                searches[conflicts] = CONFLICTS_PRIORITY
            return (yield from self._alternate(target, searches, index))

    def _alternate(
        self, target: Target, searches: dict[Search, float], index: int | None
    ) -> Generator[bool, None, "Search | None"]:
        """Give turns to each search, more to the one that has proved more, until one succeeds or all give up."""
        falsifier = Falsifier(target, self._options.seed)
        if target.pass_cost * target.packed.size > CHEAP_BOUNDS:
            self._falsify_if_due(falsifier)
        search = first = next(iter(searches))
        spent = dict.fromkeys(searches, self._turn(search.bound_once))
        debt = CONFLICTS_SECONDS if self._options.budget is None else CONFLICTS_SUBPROBLEMS
        spent |= {each: debt for each in searches if isinstance(each, ConflictSearch)}
        gained_at, gained = dict(spent), dict[Search, float]()
        taylor_after = TAYLOR_AFTER_SECONDS if self._options.budget is None else TAYLOR_AFTER_SUBPROBLEMS
        taylor: dict[Search, float] = {}
        while not (proof := next((each for each in searches if each.proved), None)):
            if spent[first] > taylor_after:
                taylor_after, taylor = np.inf, self._taylor_search(target)
                for added in taylor:
                    spent[added] = gained_at[added] = 0.0
            for added, weight in taylor.items():
                searches[added] = OUTPACED_PRIORITY if _is_outpaced(added, spent) else weight
            if index is not None:
                self._shares[index] = max(each.share for each in searches)
            active = [each for each in searches if not each.finished and self._options.branch]
            # Where even the smallest box cannot be closed, no other search will do better, unless it is on a jump.
            boxes_failed = any(isinstance(each, BoxSearch) and each.finished for each in searches)
            if not active or (boxes_failed and not self._network.jumps):
                if self._options.falsify:
                    falsifier.attempt()
                    target.offer(falsifier.best)  # rounding alone may make it a violation
                return None
            self._falsify_if_due(falsifier, search.worst_input if isinstance(search, NeuronSearch) else None)
            # One easy split can prove half. That earns no time once the search has stalled and been overtaken.
            best = max(each.share for each in active)
            earning = [each for each in active if each.share == best or spent[each] <= STALLED * gained_at[each]]
            priority = {each: searches[each] + (each.share if each in earning else 0.0) for each in active}
            if self._lender:
                self._lender.lend(max(priority, key=priority.__getitem__), target)
            search = min(active, key=lambda each: spent[each] / priority[each])
            self._method = search.method
            before = gained[search] = min(search.share, gained.get(search, 1.0))  # a restart lowers it
            spent[search] += self._turn(search.advance)
            if search.share > before + LEAST_GAIN * (1 - before):
                gained_at[search], gained[search] = spent[search], search.share
            yield True
            if self._lender:
                self._lender.collect()
        return proof

    def _turn(self, step: Callable[[], None]) -> float:
        start = self._clock()
        step()
        taken = self._clock() - start
        self._searching += taken
        return taken

    def _falsify_if_due(self, falsifier: Falsifier, hint: Floats | None = None) -> None:
        if self._options.falsify and self._falsifying <= FALSIFYING_SHARE * self._searching:
            start = self._clock()
            falsifier.attempt(hint)
            self._falsifying += self._clock() - start if self._options.budget is None else ROUND_AS_SUBPROBLEMS

    def _clock(self) -> float:
        """Under a budget, turns are measured in subproblems, so that every machine takes the same ones."""
        return time.monotonic() if self._options.budget is None else self._crew.subproblems
