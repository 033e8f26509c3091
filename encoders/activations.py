"""Finds the layers that together apply one function to each of some neurons, as `x * sigmoid(x)` does.

Bounded as a whole, such an activation is far tighter than its parts are. Nothing here depends on an operator's name.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from encoders.builder import NetworkBuilder
from encoders.network import (
    EXACT,
    ZERO,
    Affine,
    Elementwise,
    Ensemble,
    Error,
    Layer,
    Network,
    Neurons,
    Staircase,
    layer_errors,
)
from encoders.spans import layer_spans

MOST_TERMS = 4
MOST_DEPTH = 24


@dataclass(frozen=True, eq=False)
class Formula:
    """A function of one number. `layer` has one neuron, whose operands are `parts`; without one it is that number."""

    layer: Layer | None = None
    parts: tuple["Formula", ...] = ()
    depth: int = 0
    functions: frozenset[str] = field(default_factory=frozenset)  # all that it uses; "product" for a product

    @cached_property
    def is_constant(self) -> bool:
        return self is not ITSELF and all(part.is_constant for part in self.parts)

    def network(self, element_type: type[np.floating]) -> Network:
        builder = NetworkBuilder(1, element_type, rounds_inputs=False)
        built = {ITSELF: builder.inputs[0], NOUGHT: ZERO}

        def neuron(formula: Formula) -> int:
            if formula not in built and (layer := formula.layer):
                operands = np.reshape([neuron(part) for part in formula.parts], layer.operands.shape)
                built[formula] = builder.add(replace(layer, operands=operands))[0]
            return int(built[formula])

        return builder.build([neuron(self)])


ITSELF, NOUGHT = Formula(), Formula()


@dataclass(frozen=True, eq=False)
class Activation:
    """Neuron `i` of a layer is the formula of neuron `arguments[i]`, to within the formula's errors."""

    formula: Formula
    arguments: Neurons


def activations(network: Network) -> list[Activation | None]:
    """For each layer, if it is one. Every elementwise layer is; a constant has the argument `ZERO`."""
    formulas, argument = [ITSELF, NOUGHT], np.arange(network.size)
    number = (argument == ZERO).astype(int)  # of each neuron's formula
    found: list[Activation | None] = []
    for layer, span in layer_spans(network):
        found.append(None)
        if not _is_uniform(layer):
            continue
        operands = layer.operands.reshape(layer.size, -1)
        numbers, arguments = number[operands], argument[operands].max(axis=1)
        parts = tuple(formulas[each] for each in numbers[0])
        is_shared = (argument[operands] == arguments[:, None])[:, [not part.is_constant for part in parts]].all()
        if not (is_shared and (numbers == numbers[0]).all() and max(part.depth for part in parts) < MOST_DEPTH):
            if not isinstance(layer, Elementwise):
                continue
            parts, arguments = (ITSELF,), layer.operands
        own = set() if isinstance(layer, Affine) else {getattr(layer, "function", "product")}
        functions = frozenset(own.union(*(part.functions for part in parts)))
        formulas.append(Formula(_first_neuron(layer), parts, 1 + max(part.depth for part in parts), functions))
        found[-1] = Activation(formulas[-1], arguments)
        # A formula has one neuron for each part, so two that can err in different ways must not be the same part.
        if all(error is EXACT for error in layer_errors(layer, "model")) or len(np.unique(arguments)) == layer.size:
            number[span], argument[span] = len(formulas) - 1, arguments
    return found


def _is_uniform(layer: Layer) -> bool:
    """Whether each neuron does the same to a few operands of its own."""
    if isinstance(layer, Affine):
        is_narrow = layer.weights.shape[1] == 1 and layer.weights.shape[2] <= MOST_TERMS
        return bool(is_narrow and (layer.weights == layer.weights[0]).all() and (layer.bias == layer.bias[0]).all())
    return not isinstance(layer, Staircase | Ensemble)


def _first_neuron(layer: Layer) -> Layer:
    """With the largest errors of any."""

    def largest(error: Error) -> Error:
        ends = float(np.max(error.relative)), float(np.max(error.absolute))
        return EXACT if error is EXACT else Error(*ends, error.per_term)

    if isinstance(layer, Affine):
        errors = largest(layer.rounding), largest(layer.slack)
        return Affine("", layer.weights[:1], layer.operands[:1], layer.bias[:1], *errors)
    return replace(layer, name="", operands=layer.operands[:1], rounding=largest(layer.rounding))
