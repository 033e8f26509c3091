"""Neuron splitting. Short searches alternate with ever costlier tightening of the bounds that they start from."""

from collections.abc import Generator, Iterator
from typing import Literal

import numpy as np

from analyses.engine.kernels.layout import FEEDS_CURVE, RELU
from analyses.engine.lemmas import Effort, prove_lemmas
from analyses.engine.lending import Loan
from analyses.engine.root import TUNING_STEPS, narrow_bounds
from analyses.engine.split_tree import SplitTree
from analyses.engine.target import Target
from analyses.engine.transcript import Transcript
from analyses.engine.workspace import new_domain, open_neurons

# How the hidden neurons are bounded: by CROWN, by alpha-CROWN, or by a branch and bound for each bound.
Stage = Literal["default slopes", "tuned slopes"] | Effort
STAGES: tuple[Stage, ...] = (
    "default slopes",
    "tuned slopes",
    Effort(8, 2),
    Effort(16, 4),
    Effort(24, 12),
    Effort(40, 32),
)
WORTHWHILE = 0.93  # tightening goes on while a stage leaves at most this share of the worst bound
NEURONS_A_CHECK_SHARE = 1 << 28  # a few seconds of the checker's time
LEAVES_A_NEURON = 32  # each share repeats the root's bounds, which take a few passes for each neuron


class NeuronSearch:
    """Runs a `SplitTree` after each of the STAGES. `share` is the part of the latest tree that is closed."""

    method = "neuron splitting"

    def __init__(self, target: Target, certify: bool) -> None:
        self.share, self.proved, self.finished = 0.0, False, False
        self.worst_input = target.low
        self._target = target
        self._transcript = Transcript() if certify else None
        self._domain = new_domain(target.packed, target.role.copy(), target.low, target.high)
        self._tree: SplitTree | None = None  # the one in work
        self._turns: Iterator[bool] = self._search()

    @property
    def check_shares(self) -> int:
        size, visited = self._target.packed.size, self._tree.visited if self._tree else 0
        return visited // max(LEAVES_A_NEURON * size, NEURONS_A_CHECK_SHARE // size)

    def advance(self) -> None:
        self.finished = not next(self._turns, False)

    bound_once = advance  # the first turn bounds the roots and splits nothing

    def lend(self, share: float) -> Loan | None:
        return self._tree.lend(share) if self._tree else None

    def close(self) -> None:
        """The paused search refers back to this object, a cycle that would keep the model in memory."""
        self._turns = iter(())

    def write(self, transcript: Transcript) -> None:
        if self._transcript:
            transcript.extend(self._transcript.take())

    def _search(self) -> Iterator[bool]:
        target, crew = self._target, self._target.crew
        cases, previous = np.arange(target.rows.case_count), -np.inf
        for stage, following in zip(STAGES, [*STAGES[1:], None], strict=True):
            self._tree = None
            if not (yield from self._tighten(stage)):
                break
            tree = self._tree = SplitTree(target, self._domain, cases, self._transcript is not None)
            self._keep(tree.bound_roots())
            fruitless = isinstance(stage, Effort) and tree.worst_bound < WORTHWHILE * previous
            too_large = isinstance(following, Effort) and not following.lemmas_at_once(tree.splitter.slots.count)
            last = fruitless or too_large or following is None
            cases, previous = tree.open_cases, tree.worst_bound
            # First spend on the search a part of what the next stage would cost.
            end = np.inf if last or not following else crew.subproblems + self._cost(following) // 3
            while True:
                self.share = 1.0 - (len(cases) - tree.closed_share) / target.rows.case_count
                self.worst_input = tree.splitter.worst_input
                if tree.finished or crew.subproblems >= end:
                    break
                yield True
                tree.advance()
            if tree.finished and not tree.stuck:
                self._keep(tree.body())
                self.proved = True
                return
            if last or (tree.stuck and stage != "default slopes"):
                break
        target.offer(self.worst_input)

    def _tighten(self, stage: Stage) -> Generator[bool, None, bool]:
        target = self._target
        if isinstance(stage, Effort):
            return (yield from prove_lemmas(target, self._domain, stage, self._transcript))
        if stage == "tuned slopes":
            # A ReLU that is always on hands its operand's bounds to a curve, and a refresh leaves those at intervals.
            role, is_relu = self._domain.role, target.packed.kind.repeat(np.diff(target.packed.start)) == RELU
            relus = target.packed.start[0] + np.flatnonzero(is_relu)
            role[target.packed.first[relus[role[relus] >= FEEDS_CURVE]]] |= FEEDS_CURVE
        steps, transcript = (TUNING_STEPS, self._transcript) if stage == "tuned slopes" else (0, None)
        return narrow_bounds(target.packed, self._domain, target.crew, steps, transcript) == target.packed.layer_count

    def _cost(self, stage: Stage) -> int:
        """In subproblems. Bounds that follow no open neuron cost nothing."""
        packed = self._target.packed
        neurons = open_neurons(packed, self._domain)
        later = np.count_nonzero(packed.first[neurons] > neurons[0]) if len(neurons) else 0
        return 2 * int(later) * (stage.nodes // 2 if isinstance(stage, Effort) else 1)

    def _keep(self, body: bytes) -> None:
        if self._transcript:
            self._transcript.extend(body)
