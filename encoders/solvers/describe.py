"""Precondition, network and negated postcondition as one `Condition`, pruned by the bounds of the neurons."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from encoders.functions import STAIRCASES
from encoders.network import (
    Affine,
    Arithmetic,
    Elementwise,
    Floats,
    InputLayer,
    Layer,
    Network,
    Staircase,
    layer_errors,
)
from encoders.solvers.condition import MARGIN, Condition, Constraint, Number
from encoders.solvers.envelopes import Curve, Envelopes
from specs.errors import UnsupportedModel
from specs.query import Query, Region, Row

MAX_COEFFICIENTS = 5_000_000
MAX_JUMPS = 4096  # of one neuron
# Computed bounds are rounded outward, which loses a tie such as a probability of at most 1.
RANGES: dict[str | None, tuple[float, ...]] = {
    "sigmoid": (0.0, 1.0),
    **dict.fromkeys(("tanh", "erf", "sin", "cos"), (-1.0, 1.0)),
    **dict.fromkeys(("softplus", "exp", "sqrt", "square"), (0.0,)),
}
ABSENT = -1  # in place of the variable of a neuron that is always zero, or that nothing reads


def require_encodable(network: Network) -> None:
    """To be called before the bounds are computed, which takes minutes on a network past the limit."""
    count = sum(layer.size * layer.operands.size // len(layer.operands) for layer in network.layers)
    if count > MAX_COEFFICIENTS:
        raise UnsupportedModel(f"the solver encoding needs {count:,} coefficients; the limit is {MAX_COEFFICIENTS:,}")


def describe(
    network: Network, query: Query, bounds: tuple[Floats, Floats], arithmetic: Arithmetic, envelopes: Envelopes
) -> Condition:
    """A condition that has a solution if the query has a violation. Each neuron is within its error of its formula.

    `bounds` [neurons] enclose every neuron, in this arithmetic, over the hull of the query's regions.
    """
    if network.has_trees:
        raise UnsupportedModel("a tree ensemble cannot be written for a solver")
    return _Description(network, query, bounds, arithmetic, envelopes).condition


class _Description:
    def __init__(
        self, network: Network, query: Query, bounds: tuple[Floats, Floats], arithmetic: Arithmetic, curves: Envelopes
    ) -> None:
        self.condition = Condition()
        self._network, self._envelopes, self._arithmetic = network, curves, arithmetic
        self._type = network.element_type if arithmetic == "model" else np.float64
        self._limit = float(np.finfo(self._type).max)
        self._lower, self._upper = bounds
        self._magnitude = np.maximum(-self._lower, self._upper)
        self._variable = np.full(network.size, ABSENT)
        needed = self._needed(query)
        self._add_inputs(network.input_layer(arithmetic), *query.hull())
        for layer, start in zip(network.layers, network.starts, strict=False):
            errors = self._errors(layer, start).tolist()
            for index in np.flatnonzero(needed[start : start + layer.size]).tolist():
                self._add_neuron(layer, index, start + index, errors[index])
        self._terms = [*self.condition.inputs, *self._add_outputs(needed)]
        self.condition.choose([option for region in query.regions for option in self._options(region)])

    def _needed(self, query: Query) -> np.ndarray:
        """The neurons that the property depends on, which leaves out whatever only feeds a dead ReLU."""
        network, alive = self._network, self._magnitude > 0
        mentioned = {term[0] for region in query.regions for case in region.cases for row in case for term in row.terms}
        needed = np.zeros(network.size, bool)
        needed[network.variables[sorted(mentioned)]] = True
        for layer, start in zip(network.layers[::-1], network.starts[-2::-1], strict=True):
            wanted = (needed & alive)[start : start + layer.size]
            needed[layer.operands[wanted.reshape(len(layer.operands), -1).any(axis=1)]] = True
        return needed & alive

    def _errors(self, layer: Layer, start: int) -> Floats:
        """How far each neuron can be from its formula, rounded up."""
        rounding, slack = layer_errors(layer, self._arithmetic)
        reach, terms = self._magnitude[start : start + layer.size], np.zeros(layer.size)
        with np.errstate(all="ignore"):
            if isinstance(layer, Affine):
                reach = layer.magnitudes(self._magnitude)
                terms = np.count_nonzero(self._magnitude[layer.operands], axis=1).repeat(layer.weights.shape[1])
            else:  # the bounds are those of the rounded value, and the error is relative to the exact one
                reach = (reach + rounding.absolute) / np.maximum(1 - np.asarray(rounding.relative), 0)
            if not np.all(np.maximum(reach, self._magnitude[start : start + layer.size]) <= self._limit):
                raise UnsupportedModel(f"node '{layer.name}' may overflow or be undefined on the input region")
        return (rounding.at(reach, terms) + slack.at(reach, terms)) * (1 + 2.0**-24)  # covers the float64 sums above

    def _add_inputs(self, layer: InputLayer, lower: Sequence[Fraction], upper: Sequence[Fraction]) -> None:
        """The query's rows read the real input X_i, and the network's layers its neuron R_i."""
        least, most = (ends.tolist() for ends in layer.rounded_ends(np.array(lower, float), np.array(upper, float)))
        for index, (low, high) in enumerate(zip(lower, upper, strict=True)):
            if max(-low, high) > self._limit:
                raise UnsupportedModel(f"the bounds of input {index} overflow {np.dtype(self._type)}")
            variable = real = self.condition.declare(f"X_{index}", low, high)
            self.condition.inputs.append(real)
            if layer.element_type:
                variable = self.condition.declare(f"R_{index}", min(low, least[index]), max(high, most[index]))
                error = float(
                    layer.error.relative * self.condition.variables[variable].magnitude + layer.error.absolute
                )
                self.condition.parts.append(Constraint([variable, real], [1.0, -1.0], 0.0, error=error, defines=True))
            if low or high:
                self._variable[1 + index] = variable

    def _declare(self, neuron: int, least: float = -math.inf, most: float = math.inf) -> int:
        low, high = max(float(self._lower[neuron]), least), min(float(self._upper[neuron]), most)
        self._variable[neuron] = variable = self.condition.declare(f"N_{neuron}", low, high)
        return variable

    def _present(self, neuron: int) -> int:
        """The variable of an operand, which a curve needs even where it is always zero."""
        variable = int(self._variable[neuron])
        return (
            self.condition.declare(f"Z_{len(self.condition.variables)}", 0.0, 0.0) if variable == ABSENT else variable
        )

    def _add_neuron(self, layer: Layer, index: int, neuron: int, error: float) -> None:
        if isinstance(layer, Affine):
            position, channel = divmod(index, layer.weights.shape[1])
            weights = layer.weights[position % len(layer.weights), channel]
            operands = self._variable[layer.operands[position]]
            kept = (weights != 0) & (operands != ABSENT)
            variables, factors = [self._declare(neuron), *operands[kept].tolist()], [1.0, *(-weights[kept]).tolist()]
            bias = float(layer.bias[index])
            self.condition.parts.append(Constraint(variables, factors, bias, error=error, defines=True))
        elif isinstance(layer, Staircase):
            self._add_staircase(layer, index, neuron)
        elif isinstance(layer, Elementwise) and layer.function == "relu" and not error:
            self._add_relu(neuron, int(layer.operands[index]))
        else:
            function = layer.function if isinstance(layer, Elementwise) else None
            arguments = tuple(map(self._present, np.atleast_1d(layer.operands[index]).tolist()))
            variable = self._declare(neuron, *(() if error else RANGES.get(function, ())))
            self._envelopes.add(Curve(function, variable, arguments, error), self.condition)

    def _add_relu(self, neuron: int, operand: int) -> None:
        low, high, x = float(self._lower[operand]), float(self._upper[operand]), int(self._variable[operand])
        if high <= 0 or x == ABSENT:
            return
        if low >= 0:
            self._variable[neuron] = x
            return
        y = self._declare(neuron)
        self.condition.parts += [
            Constraint([y], [-1.0], 0.0, defines=True),
            Constraint([y, x], [-1.0, 1.0], 0.0, defines=True),
            [[Constraint([y], [1.0], 0.0, excess=high)], [Constraint([y, x], [1.0, -1.0], 0.0, excess=-low)]],
        ]

    def _add_staircase(self, layer: Staircase, index: int, neuron: int) -> None:
        """At each jump from k to k + 1, operand and value are on the same side. That leaves only whole values."""
        least, most = int(self._lower[neuron]), int(self._upper[neuron])
        if most - least > MAX_JUMPS:
            raise UnsupportedModel(f"node '{layer.name}' takes more than {MAX_JUMPS:,} values on the input region")
        x, y, threshold = self._present(int(layer.operands[index])), self._declare(neuron), layer.thresholds[index]
        clearance = 2.0**-10 * self.condition.variables[x].magnitude  # a solution on a jump would not survive rounding
        for level in range(least, most):
            jump = float(threshold + level)
            tie_rises = bool(STAIRCASES[layer.function](jump, threshold) > level)
            below = [
                Constraint([y], [1.0], level, excess=most - level),
                Constraint([x, MARGIN], [1.0, clearance], jump, tie_rises),
            ]
            above = [
                Constraint([y], [-1.0], -level - 1, excess=level + 1 - least),
                Constraint([x, MARGIN], [-1.0, clearance], -jump, not tie_rises),
            ]
            self.condition.parts.append([below, above])

    def _add_outputs(self, needed: np.ndarray) -> list[int]:
        outputs = self._variable[self._network.outputs].tolist()
        for index, source in enumerate(outputs):
            if source != ABSENT and needed[self._network.outputs[index]]:
                known = self.condition.variables[source]
                outputs[index] = named = self.condition.declare(f"Y_{index}", known.lower, known.upper)
                self.condition.parts.append(Constraint([named, source], [1.0, -1.0], 0.0, error=0.0, defines=True))
        return outputs

    def _options(self, region: Region) -> list[list[Constraint]]:
        box = [
            Constraint([variable], [sign], end if sign > 0 else -end)
            for variable, low, high in zip(self.condition.inputs, region.lower, region.upper, strict=True)
            for known in [self.condition.variables[variable]]
            for sign, end, outer in ((-1.0, low, known.lower), (1.0, high, known.upper))
            if end is not outer and end != outer
        ]
        return [box + [self._row(row) for row in case] for case in region.cases]

    def _row(self, row: Row) -> Constraint:
        """A row that is strict or names an output must be met with the margin; the others only shape the region."""
        named = [(self._terms[variable], factor) for variable, factor in row.terms]
        terms: list[tuple[int, Number]] = [term for term in named if term[0] != ABSENT]
        if row.strict or any(variable >= self._network.input_count for variable, _ in row.terms):
            sizes = (math.fabs(factor) * self.condition.variables[variable].magnitude for variable, factor in terms)
            reach = sum(sizes) + abs(row.bound)
            terms.append((MARGIN, math.ldexp(1.0, math.frexp(reach)[1])))
        return Constraint([v for v, _ in terms], [factor for _, factor in terms], row.bound, row.strict)
