"""Input splitting with second-order Taylor models, for smooth networks. It bounds with the checker's own code."""

from functools import cached_property
from typing import Any

import numpy as np

from analyses.engine.target import Target
from analyses.engine.transcript import Transcript
from analyses.proofs.rules import Rules
from analyses.proofs.taylor.models import TaylorModels, has_taylor_models
from analyses.proofs.taylor.tree import MOST_MOVES, MOST_ROWS
from encoders.activations import activations
from encoders.network import Affine, Floats
from specs.errors import EvidenceError
from specs.query import Case, Row

MOST_CASES = 16
MOST_WEIGHTS, MOST_LAYERS = 1 << 20, 200  # so that setting up, which cannot be stopped, is brief
DEPTH_PER_INPUT = 12
TRIAL_BATCHES = 48  # before the size of the whole tree is judged by the share proved
BOXES_A_CHECK_SHARE = 16_384
ROOM = 0.01  # of a bound's errors, so that the check closes a box on a machine that sums in another order
FIRST_LAYER_BLAME = 1.5
ALL_ROWS_EVERY = 8  # batches; the others try only the rows that have closed a box


def suits_taylor_models(target: Target) -> bool:
    """Whether most activations are smooth: a parabola follows a kink worse than two lines do."""
    network, cases = target.network, target.region.cases
    if not has_taylor_models(network, len(target.free)) or len(cases) > MOST_CASES or not all(cases):
        return False
    weights = sum(layer.size * layer.weights.shape[2] for layer in network.layers if isinstance(layer, Affine))
    if weights > MOST_WEIGHTS or len(network.layers) > MOST_LAYERS:
        return False
    smooth, kinked = np.zeros((2, network.size), bool)
    for found in filter(None, activations(network)):
        smooth[found.arguments] |= bool(found.formula.functions - {"relu"})
        kinked[found.arguments] |= "relu" in found.formula.functions
    return bool(smooth.sum() > (kinked & ~smooth).sum())


class TaylorSearch:
    """Takes the cases in turn. A tree is searched depth-first in random order, so `share` grows about evenly."""

    method = "input splitting with Taylor models"

    def __init__(self, target: Target, seed: int) -> None:
        self.share, self.finished, self.proved = 0.0, False, False
        self._target, self._random = target, np.random.default_rng(seed)
        self._trees: list[list[tuple[int, int]]] = []  # for each node, its move and its first child
        self._waiting: list[tuple[int, int, Floats]] = []  # node, depth and box
        self._tree_share, self._batches = 0.0, 0
        self._useful_rows: set[int] = set()

    @cached_property
    def _models(self) -> TaylorModels:
        return TaylorModels(Rules(self._target.network, self._target.arithmetic), self._target.region)

    @cached_property
    def _blas(self) -> Any:
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    @property
    def check_shares(self) -> int:
        return sum(map(len, self._trees)) // BOXES_A_CHECK_SHARE

    def bound_once(self) -> None:
        self.advance()

    def lend(self, share: float) -> None:
        return None

    def advance(self) -> None:
        cases = self._target.region.cases
        with np.errstate(all="ignore"), self._blas.limit(limits=1):
            try:
                models = self._models
            except (EvidenceError, OverflowError):  # the whole region has no bounds
                self.finished = True
                return
            if not self._waiting:
                self._trees.append([(0, 0)])
                self._waiting, self._tree_share, self._useful_rows = [(0, 0, models.whole_box)], 0.0, set()
            self._visit(models, cases[len(self._trees) - 1], self._trees[-1])
        self.share = (len(self._trees) - 1 + self._tree_share) / len(cases)
        self.proved = not self._waiting and len(self._trees) == len(cases)
        trial = 2 * TRIAL_BATCHES * models.batch
        is_too_large = len(self._trees[-1]) > trial + self._tree_share * (MOST_MOVES - 2 * trial)
        self.finished |= self.proved or is_too_large
        self._target.crew.check()

    def _visit(self, models: TaylorModels, case: Case, tree: list[tuple[int, int]]) -> None:
        batch, children = self._waiting[-models.batch :], []
        del self._waiting[-models.batch :]
        models.enclose(np.array([box for *_, box in batch]))
        self._batches += 1
        tried = (self._batches % ALL_ROWS_EVERY and self._useful_rows) or range(min(len(case), MOST_ROWS))
        rows, axes = _closing_rows(models, {number: case[number] for number in sorted(tried)})
        self._useful_rows.update(rows[rows >= 0].tolist())
        for (node, depth, box), row, axis in zip(batch, rows.tolist(), axes.tolist(), strict=False):
            if row >= 0:
                tree[node] = -1 - row, 0
                self._tree_share += 0.5**depth
                continue
            self.finished |= depth > DEPTH_PER_INPUT * len(models.free)
            lower, upper = box.copy(), box.copy()
            lower[1, axis] = upper[0, axis] = 0.5 * (box[0, axis] + box[1, axis])
            children += [(len(tree), depth + 1, lower), (len(tree) + 1, depth + 1, upper)]
            tree[node] = axis, len(tree)
            tree += [(0, 0), (0, 0)]
        self._waiting += [children[at] for at in self._random.permutation(len(children))]
        self._target.crew.subproblems += len(batch)

    def write(self, transcript: Transcript) -> None:
        transcript.taylor_trees([_preorder(tree) for tree in self._trees])


def _preorder(tree: list[tuple[int, int]]) -> np.ndarray:
    moves, waiting = [], [0]
    while waiting:
        move, child = tree[waiting.pop()]
        moves.append(move)
        waiting += [child + 1, child] if move >= 0 else []
    return np.array(moves)


def _closing_rows(models: TaylorModels, tried: dict[int, Row]) -> tuple[np.ndarray, np.ndarray]:
    """For each box, a row that closes it or -1, and the input to halve."""
    rows, scores = np.full(models.batch, -1), np.zeros((len(models.free), models.batch))
    for number, row in tried.items():
        bound, weight = models.least(row)
        rows[(rows < 0) & (bound > ROOM * (abs(weight) * models.error).sum(axis=0))] = number
        blame = _blame(models, weight)
        scores += blame / blame.sum(axis=0)
    widths = models.swing[models.free] / np.ptp(models.whole_box, axis=0)[:, None]
    return rows, np.where((scores > 0).any(axis=0) & np.isfinite(scores).all(axis=0), scores, widths).argmax(axis=0)


def _blame(models: TaylorModels, weight: Floats) -> Floats:
    """Each input's part [input, box] in what the bound loses.

    Most of that is the bend that later layers inherit, so it goes to the inputs as they move the first activations.
    """
    scores = 0.05 * abs(weight[models.free]) * models.swing[models.free]
    lost, first = 0.0, None
    for stage, formula in models.formulas.items():
        own, swing, bend = abs(weight[stage.span]), models.swing, models.bend
        for x, y in ((stage.x, stage.y), (stage.y, stage.x))[: 1 if stage.curve else 2]:
            gap = own * (
                abs(formula.by_both) * (swing[x] + bend[x]) * (bend[y] + swing[y] / 8) + models.error[stage.span]
            )
            sizes = abs(models.linear[x])
            scores = scores + np.einsum("nb,nib->ib", gap / (swing[x] + 1e-300), sizes)
            lost = lost + gap.sum(axis=0)
            if first is None and sizes.any():
                first = sizes.sum(axis=0)
    return scores if first is None else scores + FIRST_LAYER_BLAME * lost * first / first.sum(axis=0)
