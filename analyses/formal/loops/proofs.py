"""Three ways to prove a loop: unrolling, k-induction and a finite abstraction."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from analyses.formal.checks.prover import UNDECIDED, Answer, Prover
from analyses.formal.loops.kripke import Kripke, TooLarge, step_network
from analyses.formal.loops.sampling import random_paths, state_array
from analyses.formal.loops.system import System
from encoders.network import Network
from specs.errors import InputError
from specs.expressions.tree import Expression

DEPTHS = (1, 2, 3, 4, 6, 8, 12, 16)
COARSEST_CELLS = 8  # across the simulated range of each state
REFINEMENTS = 12
CERTIFIED_CELLS = 5000  # a larger structure gets a certificate only where the plan requires one


@dataclass
class Attempt:
    answer: Answer
    method: str
    values: dict[str, float] = field(default_factory=dict)
    structure: Kripke | None = None


def unroll(system: System, steps: int, prover: Prover, *, arrive: bool = True) -> Attempt:
    routes = [{"paths": partial(system.bounded_claim, steps, arrive=arrive)}]
    if system.noise:
        routes.insert(
            0, {"paths under any noise": partial(system.bounded_claim, steps, choose_noise=False, arrive=arrive)}
        )
    return Attempt(prover.race(routes), "bounded model checking")


def induct(system: System, invariant: Expression, prover: Prover) -> Attempt:
    for depth in DEPTHS:
        try:
            base, step = system.induction_claims(invariant, depth)
        except InputError:  # the invariant leaves a state unbounded, or has too many cases at this depth
            break
        answer = prover.prove(f"induction step {depth}", step, seconds=prover.seconds / 2)
        if answer.status == "holds":
            return Attempt(prover.prove(f"induction base {depth}", base), "k-induction", {"induction_depth": depth})
    return Attempt(UNDECIDED, "k-induction")


def abstract(system: System, steps: int | None, horizon: int, prover: Prover, *, always_certify: bool) -> Attempt:
    """`horizon` is how far to simulate, to size the first grid."""
    network, method = step_network(system), "Kripke abstraction"
    note = prover.note("abstraction", lambda: _refine(system, network, steps, horizon, prover))
    if note is None:
        return Attempt(UNDECIDED, method)
    structure = Kripke.read(system, steps, note)
    labels = structure.labels
    if not structure.satisfies():
        return Attempt(UNDECIDED, method)
    answer = UNDECIDED
    if always_certify or len(labels) <= CERTIFIED_CELLS:
        prover.grant(len(labels) / 50 + 10)  # the search is over: this only repeats it
        answer = prover.prove("transitions", structure.claim(network))
    if answer.status != "holds" and not answer.witness:
        answer = prover.accept("transitions", "linear bounds")
    values = {"cells": len(labels), "transitions": structure.graph.number_of_edges()}
    values |= {"steps_to_goal": structure.longest_path} if system.goal is not None else {}
    return Attempt(answer, method, dict(values), structure)


def _refine(system: System, network: Network, steps: int | None, horizon: int, prover: Prover) -> dict | None:
    """Halve the cells until the structure satisfies the requirement."""
    states = state_array(system, random_paths(system, horizon, 50, prover.options.seed), horizon)
    with np.errstate(all="ignore"):
        spans = np.ptp(states, axis=(0, 1))
        widths = 2.0 ** np.floor(np.log2(np.where(np.isfinite(spans) & (spans > 0), spans, 1.0) / COARSEST_CELLS))
    start, note = time.monotonic(), None
    with suppress(TooLarge):
        for level in range(REFINEMENTS):
            structure = Kripke.explore(system, network, (widths / 2**level).tolist(), steps, start + prover.seconds)
            if structure.satisfies():
                note = structure.note()
                break
    prover.spend(min(time.monotonic() - start, prover.seconds))
    return note
