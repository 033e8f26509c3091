"""Takes a case's rows back through the layers after the trees, to linear rows that every violation must meet.

Sums are exact. A term is `{neuron: coefficient}`, and an atom is a neuron that is not linear in its operands here.
"""

import heapq
import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import NamedTuple

import numpy as np

from analyses.proofs.cases import rounded
from analyses.proofs.lines import TINY, curve_lines
from analyses.proofs.rules import is_relu
from analyses.proofs.trees.intervals import LIBRARY_ERROR, Intervals, enclose, layer_range
from encoders.functions import FUNCTIONS
from encoders.network import ZERO, Affine, Arithmetic, Elementwise, Ensemble, Floats, Layer, Network, layer_errors
from encoders.prune import narrow
from encoders.spans import layer_spans
from specs.formula import weighted_sum
from specs.query import Case, Query, Region, Row

Term = Mapping[int, Fraction]
Limits = Mapping[int, tuple[float, float]]  # the range to which some neurons are confined

ANYWHERE = -math.inf, math.inf
PIECES, REFINEMENTS = 256, 4  # for finding where a function first meets a limit
MOST_NESTED = 6  # functions that one row is taken through
MOST_CURVES = 64  # in one row
SAFETY = Fraction(2**-40)  # covers a few float64 operations and logarithms


class Impossible(Exception):
    """No input meets the rows."""


class Form(NamedTuple):
    """A value that is within `radius` of `atoms + centre`."""

    atoms: Term
    centre: Fraction
    radius: Fraction


class Inequality(NamedTuple):
    """`atoms <= bound`, over inputs and the neurons of ensembles."""

    atoms: Term
    bound: Fraction


class Contrast(NamedTuple):
    """`b * lower - a * upper <= bound`, for two neurons and positive a and b."""

    upper: int
    a: Fraction
    lower: int
    b: Fraction
    bound: Fraction

    @staticmethod
    def of(two: Term, bound: Fraction) -> "Contrast | None":
        upper, lower = sorted(two, key=two.__getitem__)
        return Contrast(upper, -two[upper], lower, two[lower], bound) if two[upper] < 0 < two[lower] else None


@dataclass(frozen=True)
class Scene:
    """One box of inputs, where some neurons may be confined further."""

    network: Network
    arithmetic: Arithmetic
    lower: Floats  # of the input neurons
    upper: Floats
    whole: frozenset[int]  # the input neurons that take only whole numbers
    pieces: Mapping[int, Floats]  # [2, k] for some input neurons: ranges that hold all their values
    limits: Limits  # from splits
    given: Limits = field(default_factory=dict)  # from a case's rows

    @staticmethod
    def of(network: Network, arithmetic: Arithmetic, query: Query, region: Region) -> "Scene":
        def as_neurons(lower: Iterable[Fraction], upper: Iterable[Fraction]) -> Floats:
            ends = (np.array([rounded(end, side) for end in ends]) for ends, side in ((lower, -1), (upper, 1)))
            return np.array(network.input_layer(arithmetic).bounds(*ends))

        lower, upper = list(region.lower), list(region.upper)
        for index in query.whole:
            lower[index], upper[index] = Fraction(math.ceil(lower[index])), Fraction(math.floor(upper[index]))
        pieces = {index + 1: as_neurons(*zip(*own, strict=True)) for index, own in query.pieces if own}
        box, whole = as_neurons(lower, upper), frozenset(index + 1 for index in query.whole)
        return Scene(network, arithmetic, box[0], box[1], whole, pieces, {})

    @cached_property
    def known(self) -> Intervals:
        limits = [*self.given.items(), *self.limits.items()]
        return enclose(self.network, self.arithmetic, self.lower[:, None], self.upper[:, None], limits).of_box(0)

    @property
    def first_sum(self) -> int:
        """The first neuron of an ensemble."""
        return next(span.start for layer, span in layer_spans(self.network) if isinstance(layer, Ensemble))

    def within(self, case: Case) -> "Scene":
        """Each row on a single neuron before the trees confines that neuron."""
        given: dict[int, tuple[float, float]] = {}
        for term, bound in (self.on_neurons(row) for row in case if len(row.terms) == 1):
            ((neuron, factor),) = term.items()
            if neuron < self.first_sum and factor:
                end, (low, high) = rounded(bound / factor, 1 if factor > 0 else -1), given.get(neuron, ANYWHERE)
                end = (math.floor(end) if factor > 0 else math.ceil(end)) if neuron in self.whole else end
                given[neuron] = (low, min(high, end)) if factor > 0 else (max(low, end), high)
        return replace(self, given=given) if given else self

    def halves(self, neuron: int, point: float) -> tuple["Scene", "Scene"]:
        low, high = self.limits.get(neuron, ANYWHERE)
        below, above = (math.floor(point), math.floor(point) + 1) if neuron in self.whole else (point, point)
        first, second = ({**self.limits, neuron: ends} for ends in ((low, min(high, below)), (max(low, above), high)))
        return replace(self, limits=first), replace(self, limits=second)

    def place(self, neuron: int) -> tuple[Layer | None, int]:
        """The neuron's layer, which is None for an input, and its position there."""
        index = int(np.searchsorted(self.network.starts, neuron, side="right")) - 1
        return (None, neuron - 1) if index < 0 else (self.network.layers[index], neuron - self.network.starts[index])

    def function(self, neuron: int) -> tuple[str, int]:
        """The name of the function that an elementwise neuron computes, and its operand."""
        layer, index = self.place(neuron)
        return (layer.function, int(layer.operands[index])) if isinstance(layer, Elementwise) else ("", ZERO)

    def least(self, term: Term) -> Fraction:
        low, high = self.known.low, self.known.high
        return sum((a * Fraction(low[n] if a > 0 else high[n]) for n, a in term.items()), Fraction())

    def expand(self, term: Term) -> Form:
        """Substitute each affine neuron, and each ReLU whose operand keeps its sign."""
        left, atoms, centre, radius = dict(term), {}, Fraction(), Fraction()
        waiting = sorted(-neuron for neuron in left)
        while waiting:
            neuron = -heapq.heappop(waiting)
            factor, (layer, index) = left.pop(neuron), self.place(neuron)
            if not factor or self.known.low[neuron] == self.known.high[neuron]:
                centre += factor * Fraction(self.known.low[neuron])
                continue
            if isinstance(layer, Affine):
                position, channel = divmod(index, layer.weights.shape[1])
                weights = layer.weights[position % len(layer.weights), channel].tolist()
                parts = list(zip(layer.operands[position].tolist(), weights, strict=True))
                centre += factor * Fraction(layer.bias[index])
                radius += abs(factor) * Fraction(self.known.error[neuron])
            elif layer and is_relu(layer) and self.known.low[layer.operands[index]] >= 0:
                parts = [(int(layer.operands[index]), 1.0)]
            else:
                atoms[neuron], parts = factor, []
            for operand, weight in parts:
                if operand not in left:
                    heapq.heappush(waiting, -operand)
                left[operand] = left.get(operand, 0) + factor * Fraction(weight)
        return Form(atoms, centre, radius)

    def on_neurons(self, row: Row) -> tuple[Term, Fraction]:
        """A row as `term <= bound`. Its input variables are real numbers, which differ from the input neurons."""
        term: dict[int, Fraction] = {}
        bound, error, variables = row.bound, self.network.input_layer(self.arithmetic).error, self.network.variables
        for variable, factor in row.terms:
            neuron = int(variables[variable])
            term[neuron] = term.get(neuron, 0) + factor
            if 0 < neuron <= self.network.input_count:
                reach = max(-self.known.low[neuron], self.known.high[neuron])
                bound += abs(factor) * (
                    Fraction(float(error.relative)) * Fraction(reach) + Fraction(float(error.absolute))
                )
        return term, bound

    def inequalities(self, case: Case) -> list[Inequality]:
        """What follows from the case and the limits. Raises `Impossible` if intervals refute them."""
        if self.known.is_empty:
            raise Impossible
        rows = [self.on_neurons(row) for row in case]
        if any(row.strict and self.least(term) >= bound for row, (term, bound) in zip(case, rows, strict=True)):
            raise Impossible
        for neuron, (low, high) in self.limits.items():
            rows += [
                ({neuron: Fraction(sign)}, Fraction(end)) for sign, end in ((-1, -low), (1, high)) if end < math.inf
            ]
        return [each for term, bound in rows for each in self._implied(term, bound, MOST_NESTED)]

    def _implied(self, term: Term, bound: Fraction, depth: int) -> Iterator[Inequality]:
        atoms, centre, radius = self.expand(term)
        if self.least(term) > bound or (room := bound - centre + radius - self.least(atoms)) < 0:
            raise Impossible
        bound += radius - centre
        curves = self._curves(atoms)
        if linear := {n: a for n, a in atoms.items() if n not in curves}:
            yield Inequality(linear, bound - self.least(curves))
        if not depth or len(curves) > MOST_CURVES:
            return
        if len(curves) == 2 and (contrast := Contrast.of(curves, bound - self.least(linear))):
            if ordered := self._softmax_order(contrast):
                yield from self._implied(*ordered, depth - 1)
                return
            if apart := self._operand_gap(contrast):
                yield from self._implied(*apart, depth - 1)
        if len(curves) > 1 and (lines := self._lines(curves)):
            yield from self._implied(weighted_sum([(1, linear), (1, lines[0])]), bound - lines[1], depth - 1)
        for neuron, factor in curves.items():
            # With all other atoms at their least, this one can use the whole room.
            for operand, sign, end in self._operand_limits(neuron, factor, self.least({neuron: factor}) + room):
                yield from self._implied({operand: Fraction(sign)}, Fraction(sign * end), depth - 1)

    def _lines(self, curves: Term) -> tuple[Term, Fraction] | None:
        """A term over the operands, and a constant, whose sum is at most that of these smooth functions."""
        parts, constant = [], Fraction()
        for neuron, factor in curves.items():
            name, operand = self.function(neuron)
            if name not in FUNCTIONS or name == "relu":
                return None
            ends = self.known.low[[operand]], self.known.high[[operand]]
            slope, intercept = curve_lines(FUNCTIONS[name], *ends, LIBRARY_ERROR)[1, int(factor < 0), :, 0].tolist()
            if not math.isfinite(slope + intercept):
                return None
            size = max(-self.known.low[neuron], self.known.high[neuron]) + abs(slope) * np.abs(ends).max()
            error = Fraction(self.known.error[neuron]) + Fraction(size + abs(intercept) + TINY) * SAFETY
            parts.append((factor * Fraction(slope), {operand: Fraction(1)}))
            constant += factor * Fraction(intercept) - abs(factor) * error
        return weighted_sum(parts), constant

    def _operand_limits(self, neuron: int, factor: Fraction, bound: Fraction) -> Iterator[tuple[int, int, float]]:
        """From `factor * f(z) <= bound` to `sign * z <= sign * end`: pieces at each end of z's range are ruled out."""
        layer, index = self.place(neuron)
        if not isinstance(layer, Elementwise) or -self.least({neuron: -factor}) <= bound:
            return
        alone = replace(narrow(layer, np.arange(layer.size) == index), operands=np.zeros(1, np.int64))
        operand, limit = int(layer.operands[index]), rounded(bound / abs(factor), 1)
        ends = float(self.known.low[operand]), float(self.known.high[operand])
        for sign, (start, stop) in ((-1, ends), (1, ends[::-1])):
            near, far = start, stop
            for _ in range(REFINEMENTS):
                edges = np.append(near, np.linspace(near, far, PIECES + 1))  # the first piece is the end alone
                pieces = np.minimum(edges[:-1], edges[1:])[None], np.maximum(edges[:-1], edges[1:])[None]
                least, most = layer_range(alone, self.arithmetic, *pieces)[:2]
                is_out = (least[0] if factor > 0 else -most[0]) > limit
                if is_out.all() or not is_out[0]:
                    near = far if is_out[0] else near
                    break
                near, far = edges[is_out.argmin() :][:2].tolist()
            if near != start:
                yield operand, sign, near

    def alternatives(self, case: Case) -> list[Inequality]:
        """Inequalities of which every violation meets one, if a row asks that a share of a softmax differ in two runs.

        Such a share is `sigmoid(-log(sum(exp(d))))`, and that logarithm rises by no more than the largest d does.
        """
        for term, bound in map(self.on_neurons, case):
            atoms, centre, radius = self.expand(term)
            if len(atoms) == 2 and (contrast := Contrast.of(atoms, bound - centre + radius)):
                lower, upper = (self._exponents(neuron)[0][1:] for neuron in (contrast.lower, contrast.upper))
                if len(lower) == len(upper) > 0 and (distance := self._logit_distance(contrast)):
                    found = [
                        Inequality(weighted_sum([(1, d.atoms), (-1, e.atoms)]), e.centre - d.centre - distance)
                        for d, e in zip(upper, lower, strict=True)
                    ]
                    if all(row.atoms and not self._curves(row.atoms) for row in found):
                        return found
        return []

    def _curves(self, atoms: Term) -> Term:
        return {n: a for n, a in atoms.items() if not isinstance(self.place(n)[0], Ensemble | None)}

    def _logit_distance(self, contrast: Contrast) -> Fraction | None:
        """How far the logit of the upper neuron's formula must lie above that of the lower one's, if a = b.

        For a gap c > 0 and a lower value p, it is `logit(p + c) - logit(p)`. That is convex in p, and least at
        p = (1 - c) / 2 or at the nearer end of p's range.
        """
        (upper, a, lower, b, bound), known = contrast, self.known
        above, below = Fraction(known.error[upper]), Fraction(known.error[lower])
        gap = -bound / a - above - below
        p = min(max((1 - gap) / 2, Fraction(known.low[lower]) - below), Fraction(known.high[lower]) + below)
        if a != b or gap <= 0 or p <= 0 or p + gap >= 1:
            return None
        return Fraction(math.log1p(min(gap / (p * (1 - p - gap)), Fraction(2**500)))) * (1 - SAFETY)

    def _log_distance(self, contrast: Contrast) -> Fraction | None:
        """The same for logarithms: `log(p + c) - log(p)`, which is least at the top of p's range."""
        (upper, a, lower, b, bound), known = contrast, self.known
        above, below = Fraction(known.error[upper]), Fraction(known.error[lower])
        gap, p = -bound / a - above - below, Fraction(known.high[lower]) + below
        if a != b or gap <= 0 or p <= 0:
            return None
        return Fraction(math.log1p(rounded(min(gap / p, Fraction(2**500)), -1))) * (1 - SAFETY)

    def _operand_gap(self, contrast: Contrast) -> tuple[Term, Fraction] | None:
        """From a least `f(u) - f(v)` to a least `u - v`, where f is the sigmoid or the exponential."""
        (first, u), (second, v) = self.function(contrast.upper), self.function(contrast.lower)
        measure = {"sigmoid": self._logit_distance, "exp": self._log_distance}.get(first)
        if first == second and measure and (distance := measure(contrast)):
            return weighted_sum([(1, {v: Fraction(1)}), (-1, {u: Fraction(1)})]), -distance
        return None

    def _softmax_order(self, contrast: Contrast) -> tuple[Term, Fraction] | None:
        """From `b p - a q <= bound`, for two shares of one softmax, to a greatest t = log(p / q), which is linear.

        With the errors taken into a, b and the bound, `p (b - a exp(-t)) <= bound`.
        """
        upper, a, lower, b, bound = contrast
        (own, own_error), (other, other_error) = self._exponents(lower), self._exponents(upper)
        shift = next((each for each in other if own and _sorted(_shifted(own, each)) == _sorted(other)), None)
        if shift is None or self.known.low[lower] <= 0:
            return None
        a, b = a * (1 + other_error[0]), b * (1 - own_error[0])
        bound += 2 * (a * other_error[1] + b * own_error[1])
        smallest = (Fraction(self.known.low[lower]) - own_error[1]) / (1 + own_error[0])
        if smallest <= 0 or (left := b - (bound / smallest if bound > 0 else bound)) <= 0:
            return None
        most = Fraction(math.log(rounded(a / left, 1)))
        return shift.atoms, most + (1 + abs(most)) * SAFETY - shift.centre

    def _exponents(self, neuron: int) -> tuple[list[Form], tuple[Fraction, Fraction]]:
        """For a neuron `1 / (exp(0) + sum(exp(d)))` in which only the division rounds: 0 and each d, and its error."""
        (name, operand), (layer, _index) = self.function(neuron), self.place(neuron)
        nothing: tuple[list[Form], tuple[Fraction, Fraction]] = [], (Fraction(), Fraction())
        if name != "reciprocal" or layer is None or (total := self.expand({operand: Fraction(1)}))[1:] != (1, 0):
            return nothing
        forms = [Form({}, Fraction(), Fraction())]
        for power, factor in total.atoms.items():
            name, exponent = self.function(power)
            forms.append(self.expand({exponent: Fraction(1)}))
            if name != "exp" or factor != 1 or self.known.error[power] or forms[-1].radius:
                return nothing
        rounding = layer_errors(layer, self.arithmetic)[0]
        relative, absolute = (Fraction(float(np.max(part))) for part in (rounding.relative, rounding.absolute))
        return (forms, (relative, absolute)) if relative < 0.5 else nothing


def _shifted(forms: list[Form], shift: Form) -> list[Form]:
    sums = (weighted_sum([(1, form.atoms), (1, shift.atoms)]) for form in forms)
    return [Form(atoms, form.centre + shift.centre, form.radius) for atoms, form in zip(sums, forms, strict=True)]


def _sorted(forms: list[Form]) -> list[tuple[list[tuple[int, Fraction]], Fraction]]:
    return sorted((sorted(form.atoms.items()), form.centre) for form in forms)
