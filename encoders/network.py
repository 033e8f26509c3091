"""A model as an immutable graph over one flat vector of neurons.

Neuron 0 is the constant zero, neurons 1..input_count are the `InputLayer`, and each further layer appends its own.
Layers name their operands by neuron number, so reshaping, slicing, padding and skip connections need no layer at all.
"""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encoders.functions import STAIRCASES, WHOLE_THRESHOLDS

Floats = NDArray[np.float64]
Neurons = NDArray[np.int64]

# "model" covers the real-valued network and its floating-point execution; "real" only the first.
Arithmetic = Literal["model", "real"]

ZERO = 0
LEAF = -1
FAINT = 2.0**-100  # far above what underflow leaves of a zero, and far below any value that matters


@dataclass(frozen=True, eq=False)
class Error:
    """A neuron is within `(relative + per_term * terms) * magnitude + absolute` of its layer's formula.

    For an affine layer, magnitude is `sum(|weight * operand|) + |bias|`, and terms counts the operands that can be
    non-zero. For other layers, magnitude is the formula's absolute value and terms is 0.
    `relative` and `absolute` are scalars or have one entry a neuron.

    `is_dot_product` promises more: the runtime only multiplies and adds these very terms, in some order. Then all but
    one `per_term` apply only to the larger of the positive and the negative terms' sums, and an operand up to `FAINT`
    need not count as a term. docs/certificate-format.md has the rule. Code that ignores the promise stays sound.
    """

    relative: float | Floats = 0.0
    absolute: float | Floats = 0.0
    per_term: float = 0.0
    is_dot_product: bool = False

    def at(self, magnitude: Floats, terms: Floats | int) -> Floats:
        return (self.relative + self.per_term * terms) * magnitude + self.absolute

    def __reduce__(self) -> str | tuple[type, tuple[object, ...]]:
        """EXACT is known by its identity, also on a worker."""
        return "EXACT" if self is EXACT else (Error, (self.relative, self.absolute, self.per_term, self.is_dot_product))


EXACT = Error()


def round_to(values: ArrayLike, element_type: type[np.floating]) -> Floats:
    """The nearest values of the element type, as float64; infinite past its range."""
    with np.errstate(over="ignore"):
        return np.asarray(values, np.float64).astype(element_type).astype(np.float64)


@dataclass(frozen=True)
class InputLayer:
    """From a query's input variables x, which are real numbers, to the input neurons r, which the other layers read.

    r is x rounded to `element_type`, perhaps flushed to zero, or x itself, since a proof covers the reals too.
    """

    element_type: type[np.floating] | None  # None where r is always x

    @property
    def error(self) -> Error:
        """`|x - r| <= relative * |r| + absolute`."""
        if self.element_type is None:
            return EXACT
        precision = np.finfo(self.element_type)
        return Error(float(precision.eps), float(precision.tiny))

    def rounded_ends(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The extremes of a rounded x in [low, high]. Rounding is monotone, so representable ends do not move."""
        if self.element_type is None:
            return low, high
        low, high, tiny = round_to(low, self.element_type), round_to(high, self.element_type), self.error.absolute
        return np.where((low > 0) & (low < tiny), 0.0, low), np.where((high < 0) & (high > -tiny), 0.0, high)

    def bounds(self, low: Floats, high: Floats) -> tuple[Floats, Floats]:
        """The bounds of r for x in [low, high]."""
        least, most = self.rounded_ends(low, high)
        return np.minimum(low, least), np.maximum(high, most)


@dataclass(frozen=True, eq=False)
class Affine:
    """Neuron `p * C + c` is `weights[p % G, c] @ neurons[operands[p]] + bias[p * C + c]`.

    A dense layer has one position, a convolution shares its weights between positions, and a scaling, a sum or a
    sparse matrix has weights of its own at each position.
    """

    name: str
    weights: Floats  # [G, C, K], where G divides P
    operands: Neurons  # [P, K]; ZERO pads
    bias: Floats  # [P * C]
    rounding: Error = EXACT  # of floating-point execution
    slack: Error = EXACT  # of stored coefficients that float64 cannot hold exactly; added in both arithmetics

    @property
    def size(self) -> int:
        return len(self.bias)

    def magnitudes(self, sizes: Floats) -> Floats:
        """`sum(|weight| * size) + |bias|` [P * C], given a bound on the size of every neuron of the network."""
        groups, _, width = self.weights.shape
        sums = np.einsum("gck,pgk->pgc", np.abs(self.weights), sizes[self.operands].reshape(-1, groups, width))
        return np.asarray(sums.ravel() + np.abs(self.bias))


@dataclass(frozen=True, eq=False)
class Elementwise:
    """One function of each operand. ReLU is the only piecewise-linear one: max, clip and abs are built from it."""

    name: str
    function: str  # a key of encoders.functions.FUNCTIONS
    operands: Neurons  # [n]
    rounding: Error = EXACT

    def __post_init__(self) -> None:
        if self.function == "relu" and self.rounding is not EXACT:
            raise ValueError("a ReLU is exact; give the error to an affine layer after it")

    @property
    def size(self) -> int:
        return len(self.operands)


@dataclass(frozen=True, eq=False)
class Staircase(Elementwise):
    """A step or a rounding to a whole number: `function` is a key of STAIRCASES.

    It is exact. An operand that may fall on either side of a jump says so by its own error.
    """

    thresholds: Floats = field(kw_only=True)  # [n]: where each neuron goes from 0 to 1

    def __post_init__(self) -> None:
        if self.rounding is not EXACT:
            raise ValueError("a staircase is exact; give the error to an affine layer before it")
        if not (self.thresholds == WHOLE_THRESHOLDS.get(self.function, self.thresholds)).all():
            raise ValueError(f"'{self.function}' cannot have these thresholds")

    def values(self, operands: Floats) -> Floats:
        """[..., n] -> [..., n]. An undefined operand gives NaN."""
        return np.where(np.isnan(operands), np.nan, STAIRCASES[self.function](operands, self.thresholds))


@dataclass(frozen=True, eq=False)
class Product:
    """The product of two operands."""

    name: str
    operands: Neurons  # [n, 2]
    rounding: Error = EXACT

    @property
    def size(self) -> int:
        return len(self.operands)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """Neuron `c` is the sum, over the decision trees, of `values[leaf, c]` at the leaf that the operands lead to.

    Node `n` goes to `children[n, 0]` if `neurons[operands[feature[n]]] <= threshold[n]`, and else to `children[n, 1]`.
    Several nodes of one tree may have the same child.
    """

    name: str
    operands: Neurons  # [F]
    roots: NDArray[np.int64]  # [T]
    tree: NDArray[np.int64]  # [N], the position of each node's root
    feature: NDArray[np.int64]  # [N]; LEAF for a leaf
    threshold: Floats  # [N]
    children: NDArray[np.int64]  # [N, 2]
    values: Floats  # [N, C]; 0 but for leaves
    rounding: Error = EXACT  # absolute only

    @property
    def size(self) -> int:
        return self.values.shape[1]


Layer = Affine | Elementwise | Product | Ensemble


def opposite_pairs(layer: Layer) -> Neurons:
    """[(later, earlier), pair]: places in the layer that hold exactly `a - b` and `b - a`, as a softmax's do."""
    none = np.zeros((2, 0), np.int64)
    if not (isinstance(layer, Affine) and layer.rounding is layer.slack is EXACT and layer.weights.shape[1:] == (1, 2)):
        return none
    if layer.bias.any() or (layer.weights != [1, -1]).any():
        return none
    first, second = layer.operands.T.astype(np.int64)
    ends = np.minimum(first, second) << 32 | np.maximum(first, second)
    _, first_seen, group = np.unique(ends, return_index=True, return_inverse=True)
    earlier = first_seen[group]
    later = np.flatnonzero(first != first[earlier])
    return np.array([later, earlier[later]])


def layer_errors(layer: Layer, arithmetic: Arithmetic) -> tuple[Error, Error]:
    """The rounding and the slack that count in this arithmetic. A neuron's error is their sum."""
    return EXACT if arithmetic == "real" else layer.rounding, layer.slack if isinstance(layer, Affine) else EXACT


@dataclass(frozen=True, eq=False)
class Network:
    """Layers in topological order. A layer's name is that of the ONNX node that it comes from."""

    input_count: int
    layers: tuple[Layer, ...]
    outputs: Neurons
    element_type: type[np.floating] = np.float32  # callers round the inputs to it, and overflow is judged by it
    rounds_inputs: bool = True  # False where each model in the network has its own layer for that

    def input_layer(self, arithmetic: Arithmetic) -> InputLayer:
        return InputLayer(self.element_type if self.rounds_inputs and arithmetic == "model" else None)

    @cached_property
    def starts(self) -> tuple[int, ...]:
        """The first neuron of each layer, and last the number of neurons."""
        return tuple(accumulate((layer.size for layer in self.layers), initial=1 + self.input_count))

    @property
    def size(self) -> int:
        return self.starts[-1]

    @property
    def inputs(self) -> Neurons:
        return np.arange(1, 1 + self.input_count)

    @property
    def variables(self) -> Neurons:
        """The neuron behind each variable of a query. An input variable differs from its neuron by `InputLayer`."""
        return np.concatenate([self.inputs, self.outputs])

    @property
    def jumps(self) -> bool:
        """Whether it has a staircase or trees, so that no slope bounds its change."""
        return any(isinstance(layer, Staircase | Ensemble) for layer in self.layers)

    @property
    def has_trees(self) -> bool:
        return any(isinstance(layer, Ensemble) for layer in self.layers)

    @property
    def piecewise_linear(self) -> bool:
        return all(
            isinstance(layer, Affine) or (isinstance(layer, Elementwise) and layer.function == "relu")
            for layer in self.layers
        )
