"""Two runs whose outputs must stay close: of one model at two inputs, or of two models at one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from analyses.claims.argument import MEAN_VALUE, AllOf, AnyOf, Argument, Claim, Lazy, Rule, Witness
from analyses.claims.black_box import BlackBox
from analyses.claims.builder import ClaimBuilder
from analyses.claims.parent import Match, beside
from analyses.claims.slopes import difference, ideal, jumps_along, same_shape, sloped
from analyses.claims.subject import Subject, float_box, may_be_undefined
from analyses.claims.terms import Box, Range, constant, inside, minus, not_finite, term_of, times
from encoders.directed import directed, outward
from encoders.network import Floats, Network
from encoders.precision import coarsest
from specs.codings import WHOLE_NUMBER, Codings
from specs.formula import TRUE, Formula, Linear, all_of, any_of, compare, is_met, renumbered, weighted_sum
from specs.query import Query
from specs.reduction import to_query

if TYPE_CHECKING:
    from analyses.claims.closeness import ClosenessClaim

MOST_LIMITS = 16
FEW_INPUTS = 5

Failure = Callable[[list[Linear], list[Linear]], Formula]  # over the outputs of the two runs


@dataclass
class Pair:
    """sign (second run - first run) <= tolerance, for each limited output and each sign.

    The claim's inputs are the first run's, and then any others that the second run needs.
    """

    subjects: tuple[Subject, Subject]
    box: Box
    second: Sequence[Linear]  # the second run's inputs, over the neurons of the claim's inputs
    tolerances: Mapping[int, Fraction]  # by the first run's output
    constraint: Formula = TRUE  # over the same neurons
    limits: Box | None = None  # of the second run's inputs, where those are computed
    signs: tuple[int, ...] = (1, -1)
    counterpart: Sequence[int] | None = None  # the second run's output for each of the first's, if in another order
    rising: int | None = None  # an input that `constraint` keeps from falling, if it is the only one that differs
    is_ideal: bool = False  # whether the networks are taken without their errors
    matches: Sequence[Match] = ()  # where the first model is a compressed twin of the second

    def argument(self, lemmas: Argument | None = None) -> Argument:
        """Two copies, or lemmas that are tighter where the networks have one shape. By default, their difference."""
        if self.closeness:
            return AnyOf((AllOf((Lazy(self.finite_outputs), self.closeness)), self.copies))
        if self.matches:
            return AnyOf((Rule(MEAN_VALUE, Lazy(lambda: self.beside_parent)), self.copies))
        if not self.has_difference:
            return self.copies
        return AnyOf((self.defined(lemmas or Rule(MEAN_VALUE, Lazy(lambda: self.difference))), self.copies))

    @property
    def tightest(self) -> Claim:
        """The first claim of the default argument."""
        return self.beside_parent if self.matches else self.difference if self.has_difference else self.copies

    @cached_property
    def has_difference(self) -> bool:
        """Whether the change is worth carrying through the layers: any steps read only the inputs."""
        if self.subjects[0].opaque or not same_shape(*self.networks):
            return False
        if self.subjects[0] is not self.subjects[1]:
            return not any(network.jumps for network in self._sloped)
        return not jumps_along(self._sloped[0], ())

    def defined(self, lemmas: Argument) -> Argument:
        """A lemma leaves out what both runs share. Over the reals no rounding term keeps that in, yet it may be NaN."""
        if self.subjects[0].arithmetic == "real" and any(may_be_undefined(each.layers) for each in self.networks):
            return AllOf((self.finite_outputs().named("defined outputs"), lemmas))
        return lemmas

    def side_by_side(self, failure: Failure, is_violation: Callable[[Witness], bool]) -> Claim:
        """No two runs meet `failure`. This is self-composition: one network that holds a copy for each run."""

        def replays(witness: Witness) -> bool:
            return is_met(self.constraint, [0, *witness]) and self._admits(witness) and is_violation(witness)

        claims = self._builder(len(self.box))
        admitted = [claims.within(self.box), self.constraint]
        if self.subjects[0].opaque:
            return Claim(*self._black_box([*admitted, self._within_limits()], failure), replays).restricted(
                self.codings
            )
        if self.subjects[0] is self.subjects[1] and self.networks[0].has_trees:
            one, other, known = self._twins(claims)
            shared = [one[key] for key in self.tolerances if one[key] == other[key]]  # these cancel, even as NaN
        else:
            runs = zip(self.subjects, (claims.inputs[: self._count], self.second), self.networks, strict=True)
            one, other = (claims.apply(*run) for run in runs)
            known, shared = self._within_limits(), []
        fails = failure(one, self._matched(other))
        violation = all_of([*admitted, known, any_of([fails, not_finite(shared)]) if shared else fails])
        return claims.claim(violation, replays).restricted(self.codings)

    def _twins(self, claims: ClaimBuilder) -> tuple[list[Linear], list[Linear], Formula]:
        """The outputs of two runs of a model with trees, and what is known of the values before those."""
        from analyses.claims.twins import embed_twice, kept_order

        network, second = self.networks[0], claims.neurons(self.second)
        runs = embed_twice(claims.builder, network, claims.builder.inputs[: self._count], second)
        limited = zip(second.tolist(), self.limits or (), strict=False)
        known = [inside(term_of(neuron), *ends) for neuron, ends in limited if neuron > len(self.box)]
        if self.rising is not None:
            known.append(kept_order(network, runs, self.rising, self.box[: self._count]))
        one, other = (self.subjects[0].output_terms(run[network.outputs].tolist()) for run in runs)
        return one, other, all_of(known)

    @cached_property
    def codings(self) -> Codings:
        """Of the claim's inputs. A second value of an input has that input's, and a whole number's offset is whole."""
        own = self.subjects[0].inputs.codings
        found = dict(own)
        for index, coding in own.items() if len(self.box) > self._count else ():
            if (extra := max(self.second[index]) - 1) >= self._count:
                if len(self.second[index]) == 1:
                    found[extra] = coding
                elif coding.whole:
                    found[extra] = WHOLE_NUMBER
        return Codings(found)

    def _admits(self, witness: Witness) -> bool:
        """Whether an offset leaves a value that the input takes: a missing one stays, and no other goes missing."""
        first, second = self.points(witness)
        moved = (index for index in self.subjects[0].inputs.codings if len(self.second[index]) > 1)
        return all(
            first[index] == second[index] or min(first[index], second[index]) >= missing.lowest
            for index in moved
            if (missing := self.codings[index].missing)
        )

    def _black_box(self, admitted: list[Formula], failure: Failure) -> tuple[BlackBox, Query]:
        """For models that can only be run."""
        first, count, width = self.subjects[0], len(self.box), len(self.subjects[0].outputs)
        outputs = [term_of(1 + count + index) for index in range(2 * width)]
        violation = all_of([*admitted, failure(outputs[:width], outputs[width:])])
        query = to_query(renumbered(violation, range(-1, count + 2 * width)), count, 2 * width)
        return first.black_box(lambda points: np.hstack(self.run(points))), query

    @cached_property
    def copies(self) -> Claim:
        """Complete, but it closes only where the tolerance is wide compared with what the bounds lose."""
        claim = self.side_by_side(self._too_far, lambda witness: max(self.excess(witness).values()) > 0)
        return claim.named("two copies")

    @cached_property
    def beside_parent(self) -> Claim:
        """A lemma for a model and its parent, whose layers differ but whose activations match."""
        return self.matched_runs(self._too_far)

    @cached_property
    def closeness(self) -> "ClosenessClaim | None":
        """A lemma in place of `beside_parent`, for plain networks with more inputs than that can split."""
        is_aligned = list(self.second) == [term_of(1 + index) for index in range(len(self.box))]
        if not (self.matches and is_aligned) or sum(low < high for low, high in self.box) <= FEW_INPUTS:
            return None
        from analyses.claims.closeness import ClosenessClaim, with_activations
        from analyses.proofs.adjoint.chain import NoChain
        from analyses.proofs.adjoint.tree import Closeness

        (twin, parent), keys = self.networks, list(self.tolerances)
        places = [self._matched(list(range(len(parent.outputs))))[key] for key in keys]
        own, other = (list(zip(each.outputs.means, each.outputs.stds, strict=True)) for each in self.subjects)
        if self.codings or [own[key] for key in keys] != [other[place] for place in places]:
            return None
        closeness = Closeness(
            with_activations(parent, (match.parent for match in self.matches), places),
            with_activations(twin, (match.twin for match in self.matches), keys),
            np.array(outward(*zip(*self.box, strict=True))),
            directed([self.tolerances[key] / abs(own[key][1]) for key in keys], -np.inf),
        )
        try:
            closeness.difference(self.subjects[0].arithmetic)
        except NoChain:
            return None
        return ClosenessClaim(closeness)

    def matched_runs(self, failure: Failure) -> Claim:
        """As `side_by_side`, with the first run's matched activations written as the second's plus their change."""
        claims, (twin, parent) = self._builder(self._count), self.networks
        inputs = claims.neurons(self.second), claims.builder.inputs
        runs = beside(claims.builder, (parent, twin), inputs, self.matches)[::-1]
        one, other = (subject.output_terms(run.tolist()) for subject, run in zip(self.subjects, runs, strict=True))
        violation = all_of([claims.within(self.box), failure(one, self._matched(other))])
        return claims.claim(violation).named("beside its parent").restricted(self.codings)

    def _too_far(self, one: list[Linear], other: list[Linear]) -> Formula:
        return any_of(compare(">", change, constant(limit)) for change, limit in self._changes(one, other))

    @cached_property
    def difference(self) -> Claim:
        """A lemma for networks of the same shape: tight, since it carries the change through the layers."""
        claims = self._builder(self._count)
        variables = claims.inputs + claims.anywhere(self._as_run(self.box[self._count :]))
        second = [
            weighted_sum((factor, variables[neuron - 1]) for neuron, factor in term.items()) for term in self.second
        ]
        inputs = claims.builder.inputs, claims.neurons(second)
        offsets = claims.neurons(list(map(minus, second, claims.inputs)))
        one, other = map(Subject.at_arithmetic, self.subjects, self._sloped)
        before, change = difference(claims.builder, (one, other), inputs, offsets)
        start, unmoved = (subject.output_terms(before.tolist()) for subject in self.subjects)
        moves = zip(unmoved, self.subjects[1].outputs.stds, change, strict=True)
        end = [weighted_sum([(1, base), (std, term_of(move))]) for base, std, move in moves]
        too_far = any_of(claims.exceeds(*each) for each in self._changes(start, self._matched(end)))
        claim = claims.claim(all_of([claims.within(self.box[: self._count]), too_far])).named("difference")
        return claim.restricted(self.subjects[0].inputs.codings)

    def finite_outputs(self) -> Claim:
        """Each model's limited outputs are finite numbers on the first run's box."""
        (first, second), claims = self.subjects, self._builder(self._count)
        runs = [claims.apply(first, claims.inputs)]
        runs += [] if first is second else [self._matched(claims.apply(second, self.second))]
        outputs = (run[key] for run in runs for key in self.tolerances)
        return claims.claim(all_of([claims.within(self.box[: self._count]), not_finite(outputs)]))

    def points(self, witness: Witness) -> tuple[Witness, Witness]:
        """The inputs of each run."""
        second = [
            sum((factor * witness[neuron - 1] for neuron, factor in term.items()), Fraction()) for term in self.second
        ]
        if self.limits:
            second = [min(max(value, low), high) for value, (low, high) in zip(second, self.limits, strict=True)]
        return witness[: self._count], second

    def outputs(self, witness: Witness) -> tuple[list[Fraction | float], list[Fraction | float]]:
        """Those of each run, replayed on onnxruntime."""
        one, other = (subject.replay(point) for subject, point in zip(self.subjects, self.points(witness), strict=True))
        return one, self._matched(other)

    def excess(self, witness: Witness) -> dict[int, Fraction | float]:
        """By how much each output's change passes its tolerance. A change that is not a number passes any."""
        one, other = self.outputs(witness)
        changes = {key: max(sign * (other[key] - one[key]) for sign in self.signs) for key in self.tolerances}
        return {key: change - self.tolerances[key] if change == change else np.inf for key, change in changes.items()}

    def run(self, points: Floats) -> tuple[Floats, Floats]:
        """[rows, the claim's inputs] -> [rows, outputs] of each run, on onnxruntime."""
        other = np.column_stack(self._matched(list(self.subjects[1].run(self.second_points(points)).T)))
        return self.subjects[0].run(points[:, : self._count]), other

    def second_points(self, points: Floats) -> Floats:
        """[rows, the claim's inputs] -> [rows, the second run's inputs]."""
        second = [sum(float(factor) * points[:, neuron - 1] for neuron, factor in term.items()) for term in self.second]
        return np.clip(np.column_stack(second), *float_box(self.limits)) if self.limits else np.column_stack(second)

    @property
    def _count(self) -> int:
        return len(self.subjects[0].inputs)

    @cached_property
    def networks(self) -> tuple[Network, Network]:
        """Where either run's inputs are computed, the claim's stand for real values, which each run rounds."""
        first, second = self.subjects
        copied = all(list(term.values()) == [1] for term in self.second) and first.element_type == second.element_type
        direct = copied and not (first.inputs.is_scaled or second.inputs.is_scaled) and self._round_alike()
        one, other = (each.network if direct else each.rounding_network for each in self.subjects)
        return (ideal(one), ideal(other)) if self.is_ideal else (one, other)

    def _round_alike(self) -> bool:
        """Whether one neuron can be an input of both runs. A port that is wider than the network's type rounds less."""
        first, second = self.subjects
        exact = 2 ** (np.finfo(first.element_type).nmant + 1)  # it holds every whole number up to this

        def is_wider(port: np.dtype, ends: Range) -> bool:
            return max(map(abs, ends)) > exact if port.kind in "iu" else port.kind == "f" and port > first.element_type

        ports = zip(self.second, second.input_types, strict=True)
        sources = ((max(term) - 1, port) for term, port in ports if first is not second)
        return all(
            is_wider(first.input_types[at], self.box[at]) == is_wider(port, self.box[at]) for at, port in sources
        )

    @cached_property
    def _sloped(self) -> list[Network]:
        return list(map(sloped, self.subjects, self.networks))

    def _builder(self, input_count: int) -> ClaimBuilder:
        return ClaimBuilder([""] * input_count, coarsest(subject.element_type for subject in self.subjects))

    def _as_run(self, box: Box) -> Box:
        """The ranges after the second network's input layer, for terms that stand in for its inputs."""
        network = self.networks[1]
        if not box or not network.rounds_inputs:
            return box
        ends = network.input_layer(self.subjects[1].arithmetic).bounds(*outward(*zip(*box, strict=True)))
        return [(Fraction(low), Fraction(high)) for low, high in np.nan_to_num(ends).T.tolist()]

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


def varying(subject: Subject, box: Box, inputs: Sequence[int], tolerances: Mapping[int, Fraction]) -> Pair:
    """Two runs that differ only in these inputs. The second run's values of them come last in the claim's."""
    extra = {index: position for position, index in enumerate(inputs, len(box))}
    second = [term_of(1 + extra.get(index, index)) for index in range(len(box))]
    return Pair((subject, subject), [*box, *(box[index] for index in inputs)], second, tolerances)
