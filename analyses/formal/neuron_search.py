"""Neuron splitting, in stages of growing cost: default bounds, a short search, tuned bounds, the full search."""

from collections.abc import Iterator

import numpy as np

from analyses.formal.kernels.layout import Ints
from analyses.formal.root import narrow_bounds
from analyses.formal.split_tree import SplitTree
from analyses.formal.target import Target
from analyses.formal.transcript import Transcript
from analyses.formal.workspace import new_domain, open_neurons

TUNING_STEPS = (15,)


class NeuronSearch:
    method = "neuron splitting"

    def __init__(self, target: Target, certify: bool) -> None:
        self.share, self.proved, self.finished, self.stuck = 0.0, False, False, 0
        self.worst_input = target.low
        self._target = target
        self._transcript = Transcript() if certify else None
        self._domain = new_domain(target.graph, target.role, target.low, target.high)
        self._stages = self._search()

    def bound_once(self) -> None:
        self.advance()

    def advance(self) -> None:
        self.finished = not next(self._stages, False)

    def write(self, transcript: Transcript) -> None:
        if self._transcript:
            transcript.extend(self._transcript.take())

    def _search(self) -> Iterator[bool]:
        target, graph = self._target, self._target.graph
        cases = np.arange(target.rows.case_count)
        for steps in (0, *TUNING_STEPS):
            transcript = self._transcript if steps else None
            if narrow_bounds(graph, self._domain, target.crew, steps, transcript) < graph.layer_count:
                break
            tree = SplitTree(target, self._domain, cases, self._transcript is not None)
            self._keep(tree.bound_roots())
            cases = tree.open_cases
            # Tuning the bounds costs about as much as this many subproblems: try those first.
            trial = np.inf if steps == TUNING_STEPS[-1] else len(open_neurons(graph, self._domain)) // 2
            end = target.crew.subproblems + trial
            while not tree.finished and target.crew.subproblems < end:
                self._note(tree, cases)
                yield True
                tree.advance()
            self._note(tree, cases)
            if tree.finished and not tree.stuck:
                self._keep(tree.body())
                self.proved = True
                return
        self.stuck = 1
        target.offer(self.worst_input)

    def _note(self, tree: SplitTree, cases: Ints) -> None:
        self.share = 1.0 - (len(cases) - tree.closed_share) / self._target.rows.case_count
        self.worst_input = tree.worst_input

    def _keep(self, body: bytes) -> None:
        if self._transcript:
            self._transcript.extend(body)
