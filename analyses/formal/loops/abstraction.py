"""Looks for a grid whose Kripke structure satisfies the requirement, labelling its cells by linear bounds."""

import time
from collections.abc import Sequence
from contextlib import suppress
from operator import le
from typing import Any

import numpy as np

from analyses.claims.kripke import (
    LARGEST_INDEX,
    MOST_CELLS,
    MOST_TRANSITIONS,
    Cell,
    Kripke,
    Label,
    TooLarge,
    cells_between,
    count_transitions,
)
from analyses.claims.loop import ClosedLoop
from analyses.formal.loops.sampling import Simulator
from analyses.formal.prover import Prover
from encoders.network import Floats, Network

COARSEST_CELLS = 8  # across the simulated range of each state
REFINEMENTS = 12


class Labeller:
    """`network` is the loop's `step_network`."""

    def __init__(self, loop: ClosedLoop, network: Network) -> None:
        from analyses.engine.bounds import Bounder

        self._bounder = Bounder(network, loop.controller.arithmetic)
        self._noise = np.nextafter(np.array(loop.noise, dtype=float).reshape(-1, 2).T, [[-np.inf], [np.inf]])

    def labels(self, cells: Sequence[Cell], widths: list[float]) -> list[Label]:
        count, indices = len(widths), np.array(cells)
        sides = (np.hstack([(indices + side) * widths, np.tile(self._noise[side], (len(cells), 1))]) for side in (0, 1))
        least, most = self._bounder.outputs(*sides)
        first, last = np.floor(least[:, :count] / widths), np.ceil(most[:, :count] / widths) - 1
        bounded = np.abs(np.hstack([first, last])).max(axis=1) < LARGEST_INDEX
        first, last = np.where(bounded[:, None], [first, np.maximum(first, last)], 0).astype(int).tolist()
        safe, goal = (bounded & (least[:, count] > 0)).tolist(), (least[:, count + 1] > 0).tolist()
        return list(map(Label, safe, goal, map(tuple, first), map(tuple, last)))

    def confirms(self, structure: Kripke) -> bool:
        """Whether bounds that are computed now bear out every label, since a structure may come from a file."""
        found = self.labels(list(structure.labels), structure.widths)
        return all(map(_bears_out, found, structure.labels.values()))


def _bears_out(new: Label, old: Label) -> bool:
    within = all(map(le, old.first, new.first)) and all(map(le, new.last, old.last))
    return new.safe and (new.goal if old.goal else within)


def first_widths(simulator: Simulator) -> Floats:
    """Powers of two."""
    return np.asarray(2.0 ** np.floor(np.log2(simulator.spans / COARSEST_CELLS)))


def refine(
    loop: ClosedLoop, network: Network, steps: int | None, horizon: int, prover: Prover
) -> dict[str, Any] | None:
    """Halve the cells until the structure satisfies the requirement. Runs of `horizon` steps size the first grid."""
    widths = first_widths(Simulator(loop, horizon, prover.options.seed))
    labeller, start, note = Labeller(loop, network), time.monotonic(), None
    with suppress(TooLarge):
        for level in range(REFINEMENTS):
            structure = Kripke(loop, (widths / 2**level).tolist(), steps, {})
            _label_reachable(structure, labeller, start + prover.seconds)
            if structure.satisfies():
                note = structure.note()
                break
    prover.spend(min(time.monotonic() - start, prover.seconds))
    return note


def _label_reachable(structure: Kripke, labeller: Labeller, deadline: float) -> None:
    """Breadth first from the initial cells, until one may be unsafe."""
    frontier, transitions = set(structure.initial), 0
    for _ in range(MOST_CELLS if structure.steps is None else structure.steps + 1):
        cells = sorted(frontier)
        found = dict(zip(cells, labeller.labels(cells, structure.widths), strict=True))
        structure.labels |= found
        if not all(each.safe for each in found.values()):
            break
        leaving = {each for each in found.values() if not each.goal}
        transitions += count_transitions(found.values())
        if transitions > MOST_TRANSITIONS or len(structure.labels) > MOST_CELLS or time.monotonic() > deadline:
            raise TooLarge
        frontier = {cell for each in leaving for cell in cells_between(each.first, each.last)} - structure.labels.keys()
        if not frontier:
            break
