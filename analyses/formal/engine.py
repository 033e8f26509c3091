"""Decides a query: picks strategies from the problem's structure and shares the time between them."""

import os
import time
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace

from analyses.formal.box_search import BoxSearch
from analyses.formal.crew import Crew, Stopped
from analyses.formal.decision import Confirm, Decision, Options
from analyses.formal.falsify import Falsifier
from analyses.formal.kernels import native
from analyses.formal.neuron_search import NeuronSearch
from analyses.formal.split_tree import pass_cost
from analyses.formal.target import Target, Violation
from analyses.formal.transcript import Transcript
from encoders.network import Network
from specs.query import Query

Search = BoxSearch | NeuronSearch

ONLY_BOXES = 5  # up to this many free inputs
BOXES_FIRST = 16
ONLY_NEURONS = 64  # past this many
CHEAP_BOUNDS = 1 << 28  # below this cost, trying a proof first is quicker than trying to falsify first
FALSIFYING_SHARE = 0.08
TICK = 0.1


def decide(network: Network, query: Query, confirm: Confirm, options: Options = Options()) -> Decision:  # noqa: B008
    """Prove that no region has a violation, or find one that `confirm` accepts."""
    if not query.regions:
        return Decision("vacuous")
    native.load()
    deadline = time.monotonic() + options.timeout
    # The search has a thread of its own, so that this one stays free for the clock and for Ctrl-C.
    with Crew(options.threads, options.budget) as crew, ThreadPoolExecutor(1) as background:
        run = _Run(network, query, confirm, options, crew)
        answer = background.submit(run.decide)
        try:
            while (left := deadline - time.monotonic()) > 0 and not wait([answer], min(TICK, left)).done:
                if options.progress:
                    options.progress(run.share)
        finally:
            crew.stop[0] = 1
    return answer.result()


class _Run:
    def __init__(self, network: Network, query: Query, confirm: Confirm, options: Options, crew: Crew) -> None:
        self._network, self._query, self._confirm, self._options, self._crew = network, query, confirm, options, crew
        self._transcript = Transcript()
        self._regions_proved = 0
        self._searches: list[Search] = []
        self._method = "linear bounds"

    @property
    def share(self) -> float:
        partly = max((search.share for search in self._searches if not search.proved), default=0.0)
        return min((self._regions_proved + float(partly)) / len(self._query.regions), 1.0)

    def decide(self) -> Decision:
        decision = Decision("holds")
        try:
            self._decide_regions(decision)
        except Violation as violation:
            decision.status, decision.counterexample = "violated", violation.point
        except Stopped:
            decision.status = "timeout"
        if decision.status == "holds" and self._options.certify:
            decision.certificate = self._transcript.take()
        return replace(decision, method=self._method, proved_share=self.share, subproblems=self._crew.subproblems)

    def _decide_regions(self, decision: Decision) -> None:
        """A region without a proof does not end the run: a later one may have a violation."""
        arithmetic = self._options.arithmetic
        for region in self._query.regions:
            if not region.cases:
                self._transcript.end_region()
            elif not self._prove(Target(self._network, region, arithmetic, self._confirm, self._crew)):
                in_reals = Target(self._network, region, "real", self._confirm, self._crew)
                if arithmetic == "model" and self._prove(in_reals) and decision.status != "undecided":
                    decision.status = "rounding"
                else:
                    decision.status = "undecided"
                self._searches = []
                continue
            self._regions_proved += 1
            self._searches = []

    def _strategies(self, target: Target) -> list[Search]:
        options, free = self._options, len(target.free)
        if os.environ.get("MODE"): return [BoxSearch(target, options.certify, options.seed) if os.environ["MODE"]=="b" else NeuronSearch(target, options.certify)]
        searches: list[Search] = []
        if free <= ONLY_NEURONS:
            searches.append(BoxSearch(target, options.certify, options.seed))
        if free > ONLY_BOXES:
            searches.insert(free <= BOXES_FIRST, NeuronSearch(target, options.certify))
        return searches

    def _prove(self, target: Target) -> bool:
        options = self._options
        falsifier = Falsifier(target, options.seed) if options.falsify else None
        searches = self._searches = self._strategies(target)
        cheap = pass_cost(target) * target.graph.size < CHEAP_BOUNDS
        if falsifier and not cheap:
            falsifier.attempt()
        searches[0].bound_once()
        if options.branch:
            self._alternate(searches, falsifier)
        winner = next((search for search in searches if search.proved), None)
        if winner and options.certify:
            winner.write(self._transcript)
            self._transcript.end_region()
        if falsifier and not winner:
            falsifier.attempt()
            target.offer(falsifier.best)  # rounding alone may make it a violation
        return winner is not None

    def _alternate(self, searches: list[Search], falsifier: Falsifier | None) -> None:
        """Give turns to each search, more to the one that has proved more, until one succeeds or all give up."""
        spent, falsifying = dict.fromkeys(searches, 0.0), 0.0
        while not any(search.proved for search in searches):
            active = [search for search in searches if not search.finished]
            if not active:
                return
            search = min(active, key=lambda search: spent[search] / (0.1 + search.share))
            self._method = search.method
            start = self._clock()
            search.advance()
            spent[search] += self._clock() - start
            if falsifier and not search.proved and falsifying <= FALSIFYING_SHARE * sum(spent.values()):
                start = self._clock()
                falsifier.attempt(search.worst_input if isinstance(search, NeuronSearch) else None)
                falsifying += self._clock() - start if self._options.budget is None else 1000

    def _clock(self) -> float:
        """Under a budget, turns are measured in subproblems, so that every machine takes the same ones."""
        return time.monotonic() if self._options.budget is None else self._crew.subproblems
