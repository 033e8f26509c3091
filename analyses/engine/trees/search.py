"""Decides a query on a network with tree ensembles.

A case's rows become inequalities on the trees' sums, and branch and bound over the features' cells refutes those or
finds cells that meet them. If those hold no violation, a neuron that the inequalities relax is split.
"""

import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from analyses.engine.crew import Stopped
from analyses.engine.decision import Confirm, Decision, Options, Status
from analyses.engine.kernels.trees.layout import FINISHED, FOUND
from analyses.engine.replay import representable_box
from analyses.engine.target import Violation
from analyses.engine.transcript import Transcript
from analyses.engine.trees.candidates import cell_ends, inputs_in
from analyses.engine.trees.forest_search import ForestSearch
from analyses.engine.trees.splitting import choose_split
from analyses.proofs.trees.forest import MOST_NODES, Forest, TooLarge
from analyses.proofs.trees.rows import Impossible, Inequality, Scene
from encoders.network import Arithmetic, Floats, Network, round_to
from specs.query import Case, Query, Region

METHOD = "branch and bound on trees"
CASES_AT_ONCE = 32
TURN_NODES = 1 << 18  # a turn bounds so many subproblems that their forests have about this many nodes
MOST_ROWS = 64
MOST_SPLITS = 60  # on the way to one part of a case
SCENE_AS_SUBPROBLEMS = 10

Proof = Generator[None, None, bool]  # yields to let other cases take a turn; returns whether it succeeded


def decide_trees(network: Network, query: Query, confirm: Confirm, options: Options) -> Decision:
    """As `analyses.engine.driver.decide`."""
    run = _Run(network, query, confirm, options)
    decision = Decision("holds", METHOD)
    try:
        with np.errstate(all="ignore"):
            decision.status = run.decide()
    except Violation as violation:
        decision.status, decision.counterexample = "violated", violation.point
    except Stopped:
        decision.status = "timeout"
    if decision.status == "holds" and options.certify:
        decision.certificate = run.certificate()
    note = run.note if decision.status == "undecided" else ""
    return replace(decision, proved_share=run.share, subproblems=run.subproblems, note=note)


class _Run:
    """Cases take turns, so that a hard one cannot hide a violation in another."""

    def __init__(self, network: Network, query: Query, confirm: Confirm, options: Options) -> None:
        self.network, self.query, self.confirm, self.options = network, query, confirm, options
        self.deadline, self.subproblems, self.note = time.monotonic() + options.timeout, 0, ""
        self._cases: list[_CaseSearch] = []
        self._count = sum(len(region.cases) for region in query.regions)

    @property
    def share(self) -> float:
        return min(sum(case.share for case in self._cases) / self._count, 1.0) if self._count else 1.0

    def spend(self, subproblems: int) -> None:
        self.subproblems += subproblems
        budget = self.options.budget
        if time.monotonic() > self.deadline or (budget is not None and self.subproblems > budget):
            raise Stopped

    def decide(self) -> Status:
        """Try the arithmetic that was asked for, then the reals: a proof only there puts the blame on rounding."""
        self._take_turns(self._start_cases())
        if not (failed := [case for case in self._cases if not case.is_proved]):
            return "holds"
        if self.options.arithmetic == "real":
            return "undecided"
        again = [_CaseSearch(self, self._scene(each.region, "real"), each.region, each.case) for each in failed]
        self._take_turns(iter(again))
        return "rounding" if all(case.is_proved for case in again) else "undecided"

    def certificate(self) -> bytes:
        transcript, cases = Transcript(), iter(self._cases)
        for region in self.query.regions:
            for case in islice(cases, len(region.cases)):
                transcript.extend(case.transcript.take())
            transcript.end_region()
        return transcript.take()

    def _scene(self, region: Region, arithmetic: Arithmetic) -> Scene:
        return Scene.of(self.network, arithmetic, self.query, region)

    def _start_cases(self) -> Iterator["_CaseSearch"]:
        for region in self.query.regions:
            scene = self._scene(region, self.options.arithmetic)
            for case in region.cases:
                self._cases.append(_CaseSearch(self, scene, region, case))
                yield self._cases[-1]

    def _take_turns(self, waiting: Iterator["_CaseSearch"]) -> None:
        active: deque[Iterator[None]] = deque()
        while True:
            active.extendleft(case.run() for case in islice(waiting, int(len(active) < CASES_AT_ONCE)))
            if not active:
                return
            with suppress(StopIteration):
                next(turn := active.popleft())
                active.append(turn)
                if self.options.progress:
                    self.options.progress(self.share)


class _CaseSearch:
    def __init__(self, run: _Run, scene: Scene, region: Region, case: Case) -> None:
        self._run, self._whole, self.region, self.case = run, scene, region, case
        self.transcript, self.is_proved, self.share = Transcript(), False, 0.0

    def run(self) -> Iterator[None]:
        if not self._whole.known.is_defined:
            self._run.note = "a value may be undefined or overflow"
            self._offer(self._whole.lower / 2 + self._whole.upper / 2)
            return
        try:
            self._whole = self._whole.within(self.case)
            self.is_proved = yield from self._prove(self._whole, 0)
        except TooLarge:
            self._run.note = f"the trees unfold to more than the limit of {MOST_NODES:,} nodes"

    def _prove(self, scene: Scene, depth: int) -> Proof:
        self._run.spend(SCENE_AS_SUBPROBLEMS if depth else 0)
        failed = None
        try:
            rows = scene.inequalities(self.case)
        except Impossible:
            self.transcript.by_intervals()
            self.share += 0.5**depth
            return True
        for transcript, forests in self._attempts(scene, rows):
            for chosen in forests:
                if failed := (yield from self._refute(scene, chosen, transcript, 0.5**depth / len(forests))):
                    at_cells = self._try(scene, *failed, rows)
                    break
            else:
                self.transcript.extend(transcript.take())
                self.share += 0.5**depth
                return True
        if not failed:
            self._offer(scene.known.low[scene.network.inputs] / 2 + scene.known.high[scene.network.inputs] / 2)
        if not self._run.options.branch:
            return False
        if depth < MOST_SPLITS and (split := choose_split(self._whole, scene, self.case, at_cells if failed else None)):
            self.transcript.split_neuron(*split)
            below, above = scene.halves(*split)
            return all([(yield from self._prove(below, depth + 1)), (yield from self._prove(above, depth + 1))])
        if failed:
            yield from self._look_further(scene, *failed, rows)
        return False

    def _attempts(self, scene: Scene, rows: list[Inequality]) -> Iterator[tuple[Transcript, list[list[Inequality]]]]:
        """Each way to close a scene: the start of its section, and the rows of the forests that must all be refuted.

        The first row on the trees comes alone before all rows do, since two copies cancel best for it.
        """
        if alternatives := scene.alternatives(self.case):
            (transcript := Transcript()).begin_alternatives()
            yield transcript, [[row] for row in alternatives]
        on_trees = [index for index, row in enumerate(rows) if max(row.atoms) > scene.network.input_count]
        known = self._on_features
        every = (on_trees + [at for at, row in enumerate(rows) if at not in on_trees and row not in known])[:MOST_ROWS]
        for chosen in filter(None, [on_trees[:1] if every[1:] and not scene.limits else [], every]):
            (transcript := Transcript()).begin_forest(np.array(chosen))
            yield transcript, [[rows[index] for index in chosen]]

    @cached_property
    def _on_features(self) -> list[Inequality]:
        """The inequalities from rows on neurons before the trees. Cells and links say as much."""
        network, first = self._whole.network, self._whole.first_sum
        rows = (
            row for row in self.case if all(network.input_count < network.variables[v] < first for v, _ in row.terms)
        )
        return self._whole.inequalities(tuple(rows))

    def _refute(
        self, scene: Scene, rows: list[Inequality], transcript: Transcript, share: float
    ) -> Generator[None, None, tuple[Forest, ForestSearch] | None]:
        """None if no cells meet the rows. Otherwise the search, which has stopped at such cells."""
        forest, before = Forest(scene, self.case, rows), self.share
        search = ForestSearch(forest, transcript if self._run.options.certify else None)
        while (status := (yield from self._advance(search, forest))) not in (FINISHED, FOUND):
            self.share = before + search.share * share
        self.share = before
        return None if status == FINISHED else (forest, search)

    def _look_further(
        self, scene: Scene, forest: Forest, search: ForestSearch, rows: list[Inequality]
    ) -> Iterator[None]:
        """Where only rounding is left to blame, other cells may still hold a violation that replays."""
        search.ask_for_more()
        while (status := (yield from self._advance(search, forest))) != FINISHED:
            if status == FOUND:
                self._try(scene, forest, search, rows)
                search.ask_for_more()

    def _advance(self, search: ForestSearch, forest: Forest) -> Generator[None, None, int]:
        options = self._run.options
        status, spent = search.advance(max(TURN_NODES // len(forest.parent), 1) if options.branch else 1)
        if status != FINISHED:
            self._run.spend(spent)
            yield
        else:
            self._run.subproblems += spent
        return status if options.branch or status == FINISHED else FOUND

    def _try(self, scene: Scene, forest: Forest, search: ForestSearch, rows: list[Inequality]) -> Scene:
        """Replay inputs in the candidate's cells. If none is a violation, return the scene of those cells."""
        cells, picked = forest.cells, search.candidate
        ends = zip(*(each.tolist() for each in cell_ends(cells, picked)), strict=True)
        at_cells = replace(scene, limits=dict(zip(cells.neuron[picked].tolist(), ends, strict=True)))
        mixed = any(min(row.atoms) <= scene.network.input_count < max(row.atoms) for row in rows)
        known = (at_cells if mixed else scene).known
        for point in inputs_in(scene, cells, picked, rows, known.low / 2 + known.high / 2):
            self._offer(point)
        return at_cells

    def _offer(self, point: Floats) -> None:
        element_type = self._whole.network.element_type
        runnable = round_to(np.clip(point, *representable_box(self.region, element_type)), element_type)
        if np.isfinite(runnable).all() and self._run.confirm(runnable):
            raise Violation(runnable)
