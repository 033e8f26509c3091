"""Neuron splitting for small, sparse ReLU networks, along a tree that was planned from an LP's conflicts."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from analyses.engine.kernels.layout import CHOICE_STEPS, CLOSED, Domain
from analyses.engine.root import narrow_bounds
from analyses.engine.split_tree import SplitTree
from analyses.engine.subproblems import Subproblems
from analyses.engine.target import Target
from analyses.engine.transcript import Transcript
from analyses.engine.workspace import new_domain
from encoders.network import Affine

if TYPE_CHECKING:
    from analyses.engine.conflicts import Node

MOST_NEURONS, WEIGHTS_A_NEURON = 4096, 8  # past these, an LP takes far longer than a backward pass


def suits_conflict_search(target: Target) -> bool:
    size = target.packed.size
    if size > MOST_NEURONS or not target.network.piecewise_linear:
        return False
    uses = (
        np.count_nonzero(layer.weights) * len(layer.operands) // len(layer.weights)
        for layer in target.network.layers
        if isinstance(layer, Affine)
    )
    return bool(sum(uses) <= WEIGHTS_A_NEURON * size)


class ConflictSearch:
    """The plan only proposes. Each of its leaves is bounded, and written down, like those of any tree of splits."""

    method = "neuron splitting, guided by conflicts"
    share, check_shares = 0.0, 1  # nothing is proved until a plan is complete

    def __init__(self, target: Target, certify: bool) -> None:
        self.proved = self.finished = False
        self._target, self._certify, self._bodies = target, certify, list[bytes]()
        self._turns: Iterator[bool] = self._search()

    def advance(self) -> None:
        self.finished = not next(self._turns, False)

    bound_once = advance

    def lend(self, share: float) -> None:
        """The plan is made on one machine."""

    def close(self) -> None:
        """The paused search refers back to this object."""
        self._turns = iter(())

    def write(self, transcript: Transcript) -> None:
        transcript.extend(b"".join(self._bodies))

    def _search(self) -> Iterator[bool]:
        from analyses.engine.conflicts import Conflicts

        target = self._target
        domain = new_domain(target.packed, target.role, target.low, target.high)
        if narrow_bounds(target.packed, domain, target.crew) < target.packed.layer_count:
            return
        roots = SplitTree(target, domain, np.arange(target.rows.case_count), self._certify)
        self._bodies.append(roots.bound_roots())
        for case in roots.open_cases.tolist():
            if not (plan := (yield from Conflicts(target, domain, roots.splitter.slots, case).refute())):
                return
            tree = _PlannedTree(target, domain, case, self._certify, plan)
            self._bodies.append(tree.bound_roots())
            while not tree.finished:
                yield True
                tree.advance()
            if tree.stuck:
                return
            self._bodies.append(tree.body())
        self.proved = True


class _PlannedTree(SplitTree):
    """Below a leaf that its hints do not close, it splits as any other tree does."""

    def __init__(self, target: Target, domain: Domain, case: int, certify: bool, plan: "Node") -> None:
        super().__init__(target, domain, np.array([case]), certify)
        self._plan = plan

    def _bound(self, batch: Subproblems, steps: int) -> None:
        planned = np.array([self._follow_plan(batch, item) for item in range(len(batch))])
        super()._bound(batch, steps)
        forks = (planned >= 0) & (batch.move != CLOSED)
        batch.move[forks], batch.point[forks] = 2 * planned[forks], 0.0

    def _follow_plan(self, batch: Subproblems, item: int) -> int:
        """The pivot that the plan splits next, or -1. A leaf of the plan gets its hints."""
        from analyses.engine.conflicts import Fork

        node, slots, depth = self._plan, self.splitter.slots, batch.depth[item]
        pivots, is_upper = batch.path_pivot[item, :depth] >> 2, batch.path_pivot[item, :depth] & 1
        for upper in is_upper:
            if not isinstance(node, Fork):
                return -1
            node = node.on if upper else node.off
        if isinstance(node, Fork):
            return node.pivot
        slopes = np.divide(node.on_operand, node.on_relu, out=np.zeros(slots.count), where=node.on_relu > 0)
        batch.choices[item] = np.rint(CHOICE_STEPS * slopes.clip(0, 1))
        batch.weights[item, : len(node.weights)] = node.weights
        # A split ReLU is exact, and its multiplier makes up the rest of what the LP passes on.
        passed, exact = (np.bincount(slots.first_pivot, each)[pivots] for each in (node.on_operand, node.on_relu))
        batch.path_multiplier[item, :depth] = passed - is_upper * exact
        return -1
