"""How far a run can be from the ideal network. A proof about the ideal network's slopes needs this beside it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property

import numpy as np

from analyses.formal.checks.claim import Claim
from analyses.formal.checks.graph import Graph, outside, term_of, times
from analyses.formal.checks.slopes import difference, ideal
from analyses.formal.checks.subject import Box, Subject, float_box
from encoders.network import ZERO, Network
from specs.formula import Linear, all_of, any_of

ROOM = 1.01  # so that a proof with a certificate closes as the bounds did
NO_BOUND = 1e300


@dataclass
class Deviation:
    subject: Subject
    network: Network  # one of the subject's
    box: Box

    @cached_property
    def _graph(self) -> tuple[Graph, list[Linear]]:
        graph = Graph(self.subject.inputs.names, self.subject.element_type)
        inputs, networks = graph.builder.inputs, (ideal(self.network), self.subject.at_arithmetic(self.network))
        _, change = difference(graph.builder, networks, (inputs, inputs), np.full(len(inputs), ZERO))
        return graph, [times(std, term_of(own)) for std, own in zip(self.subject.outputs.stds, change, strict=True)]

    def bounds(self, outputs: Sequence[int]) -> list[float]:
        """Limits that `claim` can prove, in the outputs' units."""
        from analyses.engine.bounds import Bounder

        graph, deviations = self._graph
        chosen = [deviations[output] for output in outputs]
        if not any(chosen):
            return [0.0] * len(chosen)
        bounder = Bounder(graph.network(chosen), self.subject.arithmetic)
        largest = np.abs(bounder.outputs(*(ends[None] for ends in float_box(self.box)))).max(axis=(0, 1))
        return [min(bound * ROOM, NO_BOUND) for bound in largest.tolist()]

    def claim(self, limits: Mapping[int, Fraction]) -> Claim:
        graph, deviations = self._graph
        too_far = any_of(outside(deviations[output], -limit, limit) for output, limit in limits.items())
        return graph.claim(all_of([graph.within(self.box), too_far]))
