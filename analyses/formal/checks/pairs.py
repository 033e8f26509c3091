"""Two runs whose outputs must stay close: of one model at two inputs, or of two models at one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from analyses.binding.quantities import Quantities, positions
from analyses.context import Context
from analyses.engine.packing import directed, with_rounded_inputs
from analyses.evidence import Record
from analyses.formal.checks.claim import Claim, Witness
from analyses.formal.checks.graph import Graph, constant, inside, minus, not_finite, term_of, times
from analyses.formal.checks.kind import show_counterexample
from analyses.formal.checks.prover import Answer, Prover, Route
from analyses.formal.checks.slopes import difference, same_shape
from analyses.formal.checks.subject import Box, Subject, float_box, may_be_undefined, samples, with_unit
from encoders.network import Floats, Network
from specs.formula import TRUE, Formula, Linear, all_of, any_of, compare, is_met, weighted_sum
from specs.plan.settings import Exact

SAMPLED_NUMBERS = 40_000
SUSPECTS = 8
MOST_LIMITS = 16


def _not_negative(number: Fraction) -> Fraction:
    if number < 0:
        raise ValueError("must not be negative")
    return number


Amount = Annotated[Exact, AfterValidator(_not_negative)]
Amounts = Amount | dict[str, Amount]  # one for all, or one for each name that it concerns


def amounts(quantities: Quantities, given: Amounts, context: Context, key: str) -> dict[int, Fraction]:
    if not isinstance(given, dict):
        return dict.fromkeys(range(len(quantities)), given)
    if not given:
        raise context.error("expected a number, or a number for at least one name", key)
    return by_element(quantities, given, context, key)


def by_element(
    quantities: Quantities, given: Mapping[str, Fraction], context: Context, key: str
) -> dict[int, Fraction]:
    """An element's own name outranks its group's."""
    groups_first = sorted(given, key=lambda name: name in quantities.names)
    return {index: given[name] for name in groups_first for index in positions(quantities, name, context, key)}


@dataclass
class Pair:
    """The claim's inputs are the first run's, and then any others that the second run needs."""

    subjects: tuple[Subject, Subject]
    box: Box
    second: Sequence[Linear]  # the second run's inputs, over the neurons of the claim's inputs
    tolerances: Mapping[int, Fraction]  # by the first run's output
    constraint: Formula = TRUE  # over the same neurons
    limits: Box | None = None  # of the second run's inputs, where those are computed
    signs: tuple[int, ...] = (1, -1)  # of the changes that are limited
    counterpart: Sequence[int] | None = None  # the second run's output for each of the first's, if in another order

    @cached_property
    def _networks(self) -> tuple[Network, Network]:
        """Where either run's inputs are computed, the claim's stand for real values, which each run rounds."""
        first, second = self.subjects
        copied = all(list(term.values()) == [1] for term in self.second) and first.element_type == second.element_type
        if copied and not (first.is_scaled or second.is_scaled):
            return first.network, second.network
        return first.rounding_network, second.rounding_network

    def _graph(self, input_count: int) -> Graph:
        narrower = min((subject.element_type for subject in self.subjects), key=lambda kind: np.finfo(kind).bits)
        return Graph([""] * input_count, narrower)

    def side_by_side(self) -> tuple[Graph, list[Linear], list[Linear]]:
        graph = self._graph(len(self.box))
        runs = zip(
            self.subjects, (graph.inputs[: len(self.subjects[0].inputs)], self.second), self._networks, strict=True
        )
        one, other = (graph.apply(*run) for run in runs)
        return graph, one, self._matched(other)

    @cached_property
    def joined_claim(self) -> Claim:
        """Complete, but it closes only where the tolerance is wide compared with what the bounds lose."""
        graph, one, other = self.side_by_side()
        too_far = any_of(compare(">", change, constant(limit)) for change, limit in self._changes(one, other))
        violation = all_of([graph.within(self.box), self.constraint, self._within_limits(), too_far])
        return graph.claim(violation, self.is_violation)

    @cached_property
    def difference_claim(self) -> Claim:
        """A lemma for networks of the same shape: tight, since it carries the change through the layers."""
        count = len(self.subjects[0].inputs)
        graph = self._graph(count)
        variables = graph.inputs + graph.anywhere(self._as_run(self.box[count:]))
        second = [
            weighted_sum((factor, variables[neuron - 1]) for neuron, factor in term.items()) for term in self.second
        ]
        inputs, offsets = (
            (graph.builder.inputs, graph.neurons(second)),
            graph.neurons(list(map(minus, second, graph.inputs))),
        )
        one, other = (subject.at_arithmetic(own) for subject, own in zip(self.subjects, self._networks, strict=True))
        before, change = difference(graph.builder, (one, other), inputs, offsets)
        start, unmoved = (subject.output_terms(before.tolist()) for subject in self.subjects)
        moves = zip(unmoved, self.subjects[1].outputs.stds, change, strict=True)
        end = [weighted_sum([(1, base), (std, term_of(move))]) for base, std, move in moves]
        too_far = any_of(graph.exceeds(*each) for each in self._changes(start, self._matched(end)))
        return graph.claim(all_of([graph.within(self.box[:count]), too_far]))

    def _as_run(self, box: Box) -> Box:
        """The engine rounds a claim's inputs for a network that leaves it to, but not terms that stand in for them."""
        subject, network = self.subjects[1], self._networks[1]
        if not box or network is subject.rounding_network:
            return box
        lower, upper = zip(*box, strict=True)
        ends = with_rounded_inputs(network, subject.arithmetic, directed(lower, -np.inf), directed(upper, np.inf))
        return [(Fraction(low), Fraction(high)) for low, high in np.nan_to_num(ends).T.tolist()]

    def _defined_claim(self) -> Claim:
        (first, second), count = self.subjects, len(self.subjects[0].inputs)
        graph = self._graph(count)
        runs = [graph.apply(first, graph.inputs)]
        runs += [] if first is second else [self._matched(graph.apply(second, self.second))]
        outputs = (run[key] for run in runs for key in self.tolerances)
        return graph.claim(all_of([graph.within(self.box[:count]), not_finite(outputs)]))

    def by_lemmas(self, lemmas: Route) -> Route:
        """A lemma leaves out what both runs share. Over the reals no rounding term keeps that in, yet it may be NaN."""
        partial = self.subjects[0].arithmetic == "real" and any(may_be_undefined(own.layers) for own in self._networks)
        return {"defined outputs": self._defined_claim, **lemmas} if partial else lemmas

    def routes(self, lemmas: Route | None = None) -> list[Route]:
        """`lemmas` take the place of the difference."""
        joined: Route = {"two copies": lambda: self.joined_claim}
        if not same_shape(*self._networks):
            return [joined]
        return [self.by_lemmas(lemmas or {"difference": lambda: self.difference_claim}), joined]

    def _matched(self, outputs: list) -> list:
        return outputs if self.counterpart is None else [outputs[index] for index in self.counterpart]

    def _changes(self, one: list[Linear], other: list[Linear]) -> list[tuple[Linear, Fraction]]:
        """Each change that is limited, with its limit."""
        limits = self.tolerances.items()
        return [(times(sign, minus(other[key], one[key])), limit) for key, limit in limits for sign in self.signs]

    def _within_limits(self) -> Formula:
        """Leaving the limits out can only lose a proof, and with many inputs they cost more than they gain."""
        computed = [(term, ends) for term, ends in zip(self.second, self.limits or (), strict=False) if len(term) > 1]
        return all_of(inside(term, *ends) for term, ends in computed) if len(computed) <= MOST_LIMITS else TRUE

    def points(self, witness: Witness) -> tuple[Witness, Witness]:
        second = [
            sum((factor * witness[neuron - 1] for neuron, factor in term.items()), Fraction()) for term in self.second
        ]
        if self.limits:
            second = [min(max(value, low), high) for value, (low, high) in zip(second, self.limits, strict=True)]
        return witness[: len(self.subjects[0].inputs)], second

    def outputs(self, witness: Witness) -> tuple[list[Fraction | float], list[Fraction | float]]:
        one, other = (subject.replay(point) for subject, point in zip(self.subjects, self.points(witness), strict=True))
        return one, self._matched(other)

    def _excess(self, witness: Witness) -> dict[int, Fraction | float]:
        """By how much each output's change passes its tolerance. A change that is not a number passes any."""
        one, other = self.outputs(witness)
        changes = {
            output: max(sign * (other[output] - one[output]) for sign in self.signs) for output in self.tolerances
        }
        return {key: change - self.tolerances[key] if change == change else np.inf for key, change in changes.items()}

    def admits(self, witness: Witness) -> bool:
        return is_met(self.constraint, [0, *witness])

    def is_violation(self, witness: Witness) -> bool:
        return self.admits(witness) and max(self._excess(witness).values()) > 0

    def worst(self, witness: Witness) -> tuple[str, str, float]:
        """The output that passes its tolerance most: its name, its two values in words, and their distance."""
        excess, (one, other) = self._excess(witness), self.outputs(witness)
        output = max(excess, key=excess.__getitem__)
        name, unit = self.subjects[0].outputs.names[output], self.subjects[0].outputs.units[output]
        distance = abs(float(other[output] - one[output]))
        values = f"{with_unit(one[output])} and {with_unit(other[output], unit)}"
        return name, f"{values}, which are {with_unit(distance, unit)} apart", distance

    def sample(self, seed: int) -> tuple[Floats, float]:
        """The samples that come nearest to a violation, and the largest change seen."""
        points = samples(self.box, max(SUSPECTS, SAMPLED_NUMBERS // max(len(self.box), 10)), seed)
        second = [sum(float(factor) * points[:, neuron - 1] for neuron, factor in term.items()) for term in self.second]
        one = self.subjects[0].run(points[:, : len(self.subjects[0].inputs)])
        moved = np.clip(np.column_stack(second), *float_box(self.limits)) if self.limits else np.column_stack(second)
        other = np.array(self._matched(list(self.subjects[1].run(moved).T))).T
        changes = np.max([sign * (other - one)[:, list(self.tolerances)] for sign in self.signs], axis=0)
        excess = (changes - np.array(list(self.tolerances.values()), dtype=float)).max(axis=1)
        return points[np.argsort(np.nan_to_num(-excess, nan=-np.inf))[:SUSPECTS]], float(changes.max())

    def decide(self, prover: Prover, suspects: Floats | None, lemmas: Route | None = None) -> Answer:
        answer = prover.prove("samples", self.joined_claim, seconds=0, suspects=() if suspects is None else suspects)
        return answer if answer.is_final else prover.race(self.routes(lemmas))

    def show(self, record: Record, witness: Witness, titles: tuple[str, str]) -> None:
        (first, second), points = self.subjects, dict(zip(titles, self.points(witness), strict=True))
        record.values["change"] = self.worst(witness)[2]
        if first is second:
            show_counterexample(record, first, points)
        else:
            record.tables.insert(0, second.table(f"The same input on '{second.name}'", {"Value": points[titles[1]]}))
            show_counterexample(record, first, {titles[0]: points[titles[0]]})
