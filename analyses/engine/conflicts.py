"""Finds a small tree of ReLU splits as a SAT solver would: DPLL, with backjumping and restarts, over an LP's conflicts.

Where a network is really a Boolean formula, no split moves the bound until the last one of a conflict. Only the
conflicts that were met so far then tell which splits matter.
"""

from collections.abc import Generator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from analyses.engine.kernels.layout import Domain, Ints, Slots
from analyses.engine.relaxation import NEGLIGIBLE, OFF, ON, Refutation, Relaxation
from analyses.engine.target import Target
from encoders.network import Floats

NODES_A_TURN = 32
WIDE_GAP = 0.25  # as a share of the widest
FIRST_RESTART, RESTART_GROWTH = 64, 1.3  # in nodes


@dataclass(frozen=True)
class Fork:
    """Both sides of a pivot are refuted, given the `sides` of others."""

    sides: Ints
    pivot: int
    off: "Node"
    on: "Node"


Node = Fork | Refutation


class Conflicts:
    """The refutations of one case."""

    def __init__(self, target: Target, domain: Domain, slots: Slots, case: int) -> None:
        self._target, self._slots, self._program = target, slots, Relaxation(target, domain, slots, case)
        self._known: list[Refutation] = []
        self._table = np.zeros((0, slots.pivot_count), np.float32)  # their sides

    def refute(self) -> Generator[bool, None, Node | None]:
        """Start again ever more rarely, since the first splits were chosen with the least knowledge."""
        nodes = FIRST_RESTART
        while (found := (yield from self._descend(nodes))) is False:
            nodes = int(RESTART_GROWTH * nodes)
        return found

    def _descend(self, nodes: int) -> Generator[bool, None, Node | Literal[False] | None]:
        """A depth-first search. False once it has visited so many nodes, and None if some part cannot be refuted."""
        sides = np.zeros(self._slots.pivot_count, np.int64)
        path: list[tuple[int, Node | None]] = []  # each pivot, and the proof of the side that was taken first
        for visit in range(nodes):
            if visit % NODES_A_TURN == 0:
                yield True
            self._target.crew.check()
            self._target.crew.subproblems += 1
            found = self._visit(sides)
            if not isinstance(found, Refutation):
                if not found:
                    return None
                for pivot, side in found:
                    sides[pivot] = side
                    path.append((pivot, None))
                continue
            node: Node = found
            while path:
                pivot, first = path.pop()
                if node.sides[pivot] and first is None:
                    sides[pivot] *= -1
                    path.append((pivot, node))
                    break
                if node.sides[pivot] and first is not None:
                    off, on = (first, node) if sides[pivot] == ON else (node, first)
                    node = Fork(np.sign(off.sides + on.sides), pivot, off, on)
                sides[pivot] = 0
            else:
                return node
        return False

    def _visit(self, sides: Ints) -> Refutation | list[tuple[int, int]]:
        """A refutation, or the next pivots and the sides to take first."""
        split = np.flatnonzero(sides)
        applying = np.flatnonzero((self._table[:, split] != -sides[split]).all(axis=1))
        wanted = self._table[applying] * (sides == 0)
        missing = np.count_nonzero(wanted, axis=1)
        if len(met := applying[missing == 0]):
            return self._known[met[np.count_nonzero(self._table[met], axis=1).argmin()]]
        if len(applying):  # the two-sided rule of Jeroslow and Wang; the less refuted side comes first
            votes = np.exp2(missing.min() - missing)
            off, on = votes @ (wanted == OFF), votes @ (wanted == ON)
            pivot = int((off + on + 2 * np.sqrt(off * on)).argmax())
            return [(pivot, OFF if on[pivot] > off[pivot] else ON)]
        answer = self._program.solve(sides)
        if isinstance(answer, Refutation):
            added = answer.sides.astype(np.float32)
            kept = np.flatnonzero(self._table @ added < added @ added)  # the others now say nothing more
            self._known = [*(self._known[each] for each in kept), answer]
            self._table = np.vstack([self._table[kept], added])
            return answer
        return [] if answer is None else self._broken_relus(answer, sides)

    def _broken_relus(self, values: Floats, sides: Ints) -> list[tuple[int, int]]:
        """Those that a relaxed violation leaves far above their function. A needless split costs nothing."""
        slots = self._slots
        operands = values[slots.pivot_neuron]
        gaps = np.bincount(slots.first_pivot, values[slots.neuron] - np.maximum(operands[slots.first_pivot], 0))
        broken = np.flatnonzero((gaps > 10 * NEGLIGIBLE) & (sides == 0))
        if not len(broken):
            self._target.offer(values[self._target.network.inputs])
        broken = broken[gaps[broken] >= WIDE_GAP * gaps[broken].max(initial=0)]
        return [(pivot, ON if operands[pivot] > 0 else OFF) for pivot in broken.tolist()]
