"""The ways to decide a loop: simulation, a flowpipe, unrolling, k-induction and a finite abstraction."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from analyses.claims.argument import KRIPKE_SEARCH, LINEAR_BOUNDS, NO_PROOF, Argument, Claim, Rule, only_refuting
from analyses.claims.flow import FlowClaim
from analyses.claims.kripke import Kripke, step_network
from analyses.claims.loop import ClosedLoop
from analyses.context import Context
from analyses.formal.loops.abstraction import Labeller, refine
from analyses.formal.loops.gridding import Gridder
from analyses.formal.loops.sampling import Simulator
from analyses.formal.loops.splitting import Splitter
from analyses.formal.prover import SAMPLING, Prover
from encoders.network import Floats
from specs.errors import InputError
from specs.expressions.tree import Expression

DEPTHS = (1, 2, 3, 4, 6, 8, 12, 16)
CERTIFIED_CELLS = 5000  # a larger structure gets a certificate only where the plan requires one
UNROLLING = "bounded model checking"


@dataclass
class Attempt:
    """An argument that the prover has worked on."""

    argument: Argument
    method: str
    values: dict[str, float] = field(default_factory=dict)
    structure: Kripke | None = None
    steps: int | None = None  # of its failing path, where that is shorter than the requirement's


def simulated_claim(
    loop: ClosedLoop, horizon: int, context: Context, name: str, *, arrive: bool
) -> tuple[Claim, Floats, int]:
    """The worst path that simulation finds, cut where it fails: the claim on those steps, the path and their count."""

    def find() -> tuple[int, list[float]]:
        paths, margins = Simulator(loop, horizon, context.options.seed, arrive=arrive).worst_paths()
        path = paths[margins.argmin()].tolist()
        failure = loop.failure(path, horizon, arrive=arrive)
        steps = max(1, failure[0]) if failure else 1
        return steps, path[: len(loop.path_box(steps))]

    steps, path = context.recall(name, find)
    steps = min(steps, horizon)
    return loop.bounded_claim(steps, arrive=arrive and steps == horizon).named(name), np.array(path), steps


def simulate(loop: ClosedLoop, horizon: int, context: Context, prover: Prover, *, arrive: bool) -> Attempt:
    claim, path, steps = simulated_claim(loop, horizon, context, "simulated path", arrive=arrive)
    answer = prover.prove(claim, seconds=0, suspects=[path])
    if answer.status != "violated":
        return Attempt(NO_PROOF, "simulation")
    # In a recheck, this may be the answer that unrolling found for the same claim.
    return Attempt(only_refuting(claim), "simulation" if answer.method == SAMPLING else UNROLLING, steps=steps)


class Flowpipes:
    """The claim that flowpipes prove, and the searches for it. Without `steps`, paths are followed for `horizon`."""

    def __init__(self, loop: ClosedLoop, steps: int | None, horizon: int, name: str, prover: Prover) -> None:
        self.claim, self.prover = FlowClaim.of(loop, horizon, name, for_ever=steps is None), prover
        self.simulator = Simulator(loop, horizon, prover.options.seed, arrive=steps is not None)
        self.splitter = Splitter(self.claim.flow, self.simulator, prover.map)
        self.gridder = Gridder(self.claim.flow, self.simulator)

    def simulate(self) -> Attempt:
        return self._attempt(seconds=0, suspects=self.simulator.failing() if self.prover.options.falsify else ())

    def split(self, most_parts: int | None = None) -> Attempt:
        limit = {"budget": self.prover.budget_within(most_parts)} if most_parts else {}
        return self._attempt(finder=self.splitter, **limit)

    def grid(self) -> Attempt:
        if self.splitter.lost_solution or self.splitter.is_done:  # cells would do no better
            return Attempt(self.claim, "")
        self.gridder.note = self.splitter.note or self.gridder.note
        return self._attempt(finder=self.gridder)

    def _attempt(self, **search: Any) -> Attempt:
        method = self.prover.prove(self.claim, **search).method
        return Attempt(self.claim, "simulation" if method == SAMPLING else method, steps=self.claim.flow.steps)


def unroll(loop: ClosedLoop, steps: int, prover: Prover) -> Attempt:
    argument = loop.by_unrolling(steps)
    prover.decide(argument)
    return Attempt(argument, UNROLLING)


def unroll_start(loop: ClosedLoop, steps: int, prover: Prover) -> Attempt:
    """The first steps of a requirement that is for ever."""
    argument = loop.by_unrolling(steps, arrive=False)
    standing = prover.decide(argument)
    values: dict[str, float] = {"safe_steps": steps} if standing.status == "holds" else {}
    return Attempt(only_refuting(argument) if standing.witness else NO_PROOF, UNROLLING, values)


def induct(loop: ClosedLoop, invariant: Expression, prover: Prover) -> Attempt:
    for depth in DEPTHS:
        try:
            step, argument = loop.by_induction(invariant, depth)
        except InputError:  # the invariant leaves a state unbounded, or has too many cases at this depth
            break
        if prover.prove(step, seconds=prover.seconds / 2).status == "holds":
            prover.decide(argument)
            return Attempt(argument, "k-induction", {"induction_depth": depth})
    return Attempt(NO_PROOF, "k-induction")


def abstract(loop: ClosedLoop, steps: int | None, horizon: int, context: Context, prover: Prover) -> Attempt:
    network, method = step_network(loop), "Kripke abstraction"
    note = context.recall("abstraction", lambda: refine(loop, network, steps, horizon, prover))
    if note is None or not (structure := Kripke.read(loop, steps, note)).satisfies():
        return Attempt(NO_PROOF, method)
    labels: Argument = NO_PROOF
    if context.options.certificates == "require" or len(structure.labels) <= CERTIFIED_CELLS:
        prover.grant(len(structure.labels) / 50 + 10)  # the search is over: this only repeats it
        labels = structure.claim(network).named("transitions")
    standing = prover.decide(labels)
    if standing.status != "holds" and not standing.answers[0].witness and Labeller(loop, network).confirms(structure):
        labels = Rule(LINEAR_BOUNDS, uncertified=True)
    values: dict[str, float] = {"cells": len(structure.labels), "transitions": structure.graph.number_of_edges()}
    if loop.goal is not None:
        values["steps_to_goal"] = structure.longest_path
    return Attempt(Rule(KRIPKE_SEARCH, labels), method, values, structure)
