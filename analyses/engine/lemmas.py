"""Tightens hidden neurons by a small branch and bound each.

In a deep network the slack of one layer's bounds multiplies through all later ones. A few splits for each bound,
layer by layer, can remove what no tuning of slopes can.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from analyses.engine.kernels import native
from analyses.engine.kernels.layout import AFFINE, CLOSED, FEEDS_CURVE, LANES, Domain, EncloseJob, Ints, Reals, Rows
from analyses.engine.root import neurons_to_tighten
from analyses.engine.subproblems import Splitter, Subproblems
from analyses.engine.target import Target
from analyses.engine.transcript import Transcript
from analyses.engine.workspace import new_work, open_neurons
from analyses.parallel import spans

ROOT_STEPS = 20
TABLE_BYTES = 128 << 20
WRITTEN_AT_ONCE = 256
MARGIN = 2.0**-26  # a claim stays this far short of its bound, so that the checker's roundoff cannot matter


@dataclass(frozen=True)
class Effort:
    """The size of the branch and bound for one bound of one neuron."""

    rounds: int
    leaves: int  # the worst so many of each bound are split in a round

    @property
    def nodes(self) -> int:
        return 1 + 2 * self.rounds * self.leaves

    def lemmas_at_once(self, slot_count: int) -> int:
        """How many trees fit in memory, in whole blocks."""
        return LANES * (TABLE_BYTES // (LANES * self.nodes * (slot_count + 20 * self.rounds + 64)))


def prove_lemmas(
    target: Target, domain: Domain, effort: Effort, transcript: Transcript | None
) -> Generator[bool, None, bool]:
    """Narrow the domain, yielding between batches. Returns whether every layer is still defined."""
    packed = target.packed
    work = new_work(packed, domain, target.crew.stop)
    if transcript:
        transcript.begin_lemmas()
    for layer in range(packed.layer_count):
        if not native.run(EncloseJob(work, layer)):
            return False
        neurons = neurons_to_tighten(packed, domain, layer)
        if packed.kind[layer] != AFFINE or not len(neurons):
            continue
        earlier = open_neurons(packed, domain)
        if not len(earlier := earlier[earlier < packed.start[layer]]):
            continue
        # Lemma 2i bounds neuron i from below, and lemma 2i + 1 from above. One that feeds only ReLUs is done at 0.
        signs, sides = np.tile([1.0, -1.0], len(neurons)), np.repeat(neurons, 2)
        far_end = np.where(signs > 0, domain.high[sides], -domain.low[sides])
        goals = np.where(domain.role[sides] >= FEEDS_CURVE, far_end, 0.0)
        numbers = np.arange(len(sides) + 1)
        splitter = Splitter(
            target, domain, Rows(len(sides), len(sides), numbers, numbers, sides, signs, -goals), earlier
        )
        for span in spans(len(sides), effort.lemmas_at_once(len(earlier))):
            lemmas = numbers[span]
            forest = _Forest(splitter, lemmas, effort)
            for _ in range(effort.rounds):
                yield True
                forest.grow()
            bounded, sign = sides[lemmas], signs[lemmas]
            claims = forest.bounds() - MARGIN * np.maximum(abs(domain.low[bounded]), abs(domain.high[bounded]))
            points = sign * (claims + goals[lemmas])
            gains = np.flatnonzero(np.where(sign > 0, points > domain.low[bounded], points < domain.high[bounded]))
            if transcript and len(gains):
                transcript.lemmas(2 * bounded[gains] + (sign[gains] < 0), points[gains], earlier)
                forest.write(gains, transcript)
            for end, side in ((domain.low, gains[sign[gains] > 0]), (domain.high, gains[sign[gains] < 0])):
                end[bounded[side]] = points[side]
    if transcript:
        transcript.end_round()
    return True


class _Forest:
    """A best-first tree for each lemma. Node n of tree t is row `t * effort.nodes + n` of one table."""

    def __init__(self, splitter: Splitter, lemmas: Ints, effort: Effort) -> None:
        self._splitter, self._effort, self._used = splitter, effort, 1
        self._table = splitter.roots(np.repeat(lemmas, effort.nodes), effort.rounds + 1)
        self._first_child = np.zeros(len(self._table), np.int64)
        # A leaf's bound or an ancestor's, whichever is higher. Infinite for other nodes.
        self._leaf_bounds = np.full((len(lemmas), effort.nodes), np.inf)
        roots = np.arange(len(lemmas)) * effort.nodes
        self._add(roots, self._table[roots], -np.inf, ROOT_STEPS)

    def bounds(self) -> Reals:
        return self._leaf_bounds.min(axis=1)

    def grow(self) -> None:
        nodes, leaves = self._effort.nodes, self._effort.leaves
        worst = np.argsort(self._leaf_bounds[:, : self._used], axis=1, kind="stable")[:, :leaves]
        starts = np.arange(len(worst))[:, None] * nodes
        parents, places = starts + worst, starts + self._used + 2 * np.arange(worst.shape[1])
        stable = np.repeat((self.bounds() > 0).reshape(-1, 2).any(axis=1), 2)
        inherited = self._leaf_bounds.ravel()[parents]
        chosen = (inherited <= 0) & (self._table.move[parents] >= 0) & ~stable[:, None]
        parents, places = parents[chosen], places[chosen]
        self._used += 2 * leaves
        if len(parents):
            self._first_child[parents], self._leaf_bounds.ravel()[parents] = places, np.inf
            children = (places[:, None] + np.arange(2)).ravel()
            self._add(children, self._table.children(parents), np.repeat(inherited[chosen], 2), self._splitter.steps)

    def write(self, trees: Ints, transcript: Transcript) -> None:
        """Each tree ends wherever a node's bound is enough without its children's."""
        stack, bounds = trees * self._effort.nodes, self.bounds()
        while len(stack):
            rows = stack[-WRITTEN_AT_ONCE:]
            batch = self._table[rows]
            enough = batch.bound >= bounds[rows // self._effort.nodes]
            batch.move[enough] = CLOSED
            self._splitter.write(batch, transcript)
            children = self._first_child[rows[~enough], None] + np.arange(2)
            stack = np.concatenate([stack[:-WRITTEN_AT_ONCE], children.ravel()])

    def _add(self, rows: Ints, batch: Subproblems, inherited: Reals | float, steps: int) -> None:
        self._splitter.bound(batch, steps)
        self._table[rows] = batch
        self._leaf_bounds.ravel()[rows] = np.maximum(batch.bound, inherited)
