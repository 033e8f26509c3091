"""Where. The usual continuous forms become continuous layers, which keep their slopes; any other gets a step."""

import numpy as np

from encoders.lowering.node import Lowering, Node, Tensor
from encoders.network import Affine, Error, Floats, Neurons, Staircase
from encoders.operators.discrete import chosen_tensor, compared
from encoders.precision import stored

COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def where(node: Node) -> Tensor:
    """No proof where either branch may be undefined, even the one that is not chosen."""
    chosen, other = node.tensor(1), node.tensor(2)
    if not node.is_variable(0):
        choices, variable = node.alike((1, 2))
        node.check_size(np.broadcast(node.constant(0), *choices).shape)
        result = np.where(node.constant(0), *choices)
        return chosen_tensor(node, result, chosen, other) if variable else Tensor(result)
    if (test := node.tensor(0).producer) and test.operator in COMPARISONS:
        for form in (_extreme, _two_slopes, _softplus):
            if (continuous := form(node, *compared(test))) is not None:
                return chosen_tensor(node, continuous, chosen, other)
    chosen_tensor(node, node.neurons(0), chosen, other)  # refuses text before it is taken for numbers
    return chosen_tensor(node, _select(node, node.neurons(0), node.neurons(1), node.neurons(2)), chosen, other)


def _select(node: Node, truth: Neurons, chosen: Neurons, other: Neurons) -> Neurons:
    """The search settles a product by the step that is its factor, so the condition is made one."""
    math = node.math
    if (layer := math.only_layer_of(truth)) is None:
        return math.select(node.name, math.step(node.name, truth, 0.5), chosen, other)
    source, index = layer
    negates = isinstance(source, Affine) and source.weights[0].size == 1 and (source.weights == -1).all()
    if negates and isinstance(source, Affine) and (source.bias == 1).all():
        return _select(node, source.operands[index, 0], other, chosen)
    step = truth if isinstance(source, Staircase) else math.step(node.name, truth, 0.5)
    return math.select(node.name, step, chosen, other)


def _extreme(node: Node, greater: Tensor, lesser: Tensor) -> Neurons | None:
    """A choice between the two compared values."""
    chosen, other, math = node.tensor(1), node.tensor(2), node.math
    for first, second, extreme in ((chosen, other, math.maximum), (other, chosen, math.minimum)):
        if _same(first, greater) and _same(second, lesser):
            return extreme(node.name, np.stack(np.broadcast_arrays(node.neurons(1), node.neurons(2)), axis=-1))
    return None


def _two_slopes(node: Node, greater: Tensor, lesser: Tensor) -> Neurons | None:
    """`where(x > 0, a * x, b * x)` is `b * x + (a - b) * relu(x)`."""
    x, zero, branches = (greater, lesser, (1, 2)) if greater.variable else (lesser, greater, (2, 1))
    if (
        zero.variable
        or zero.array.any()
        or zero.array.size > 1
        or zero.array.ndim > x.array.ndim
        or any(tensor.integer is not None for tensor in (x, *map(node.tensor, branches)))
    ):
        return None
    right, left = (_factor(node.tensor(index), x) for index in branches)
    if right is None or left is None:
        return None
    math = node.math
    for branch in map(node.tensor, branches):
        if branch.variable and not _same(branch, x):
            math.bypass(branch.array)
    roundings = 1 + max(map(math.precision.replacement_roundings, (left, right)))
    terms = [(left, x.array), (right - left, math.apply("relu", x.array))]
    return math.combine(node.name, terms, rounding=math.precision.error(roundings), slack=stored(1))


def _softplus(node: Node, greater: Tensor, lesser: Tensor) -> Neurons | None:
    """PyTorch's `where(beta * x > threshold, x, softplus(beta * x) / beta)`, as its second branch."""
    x, result, math = node.tensor(1), node.tensor(2), node.math
    if not (x.variable and result.variable) or lesser.variable or lesser.array.size != 1:
        return None
    beta, unscaled = _factor(greater, x), result
    if beta is None or beta.size != 1 or beta <= 0:
        return None
    if (division := result.producer) and division.operator == "Div" and not division.is_variable(1):
        if not np.array_equal(division.floats(1).ravel(), beta.ravel()):
            return None
        unscaled = division.tensor(0)
    elif beta != 1:
        return None
    argument = unscaled.producer.tensor(0) if unscaled.producer and unscaled.producer.operator == "Softplus" else None
    if argument is None or not np.array_equal(_factor(argument, x), beta):  # type: ignore[arg-type]
        return None
    for skipped in (result, unscaled, argument):
        if not _same(skipped, x):
            math.bypass(skipped.array)
    jump = Error(
        absolute=2 * float(np.exp(-np.float64(lesser.array.item()))) / beta.item()
    )  # softplus(z) - z < exp(-z)
    if beta == 1:
        return math.combine(node.name, [(1.0, result.array)], slack=jump)
    return math.combine(node.name, [(1.0, result.array)], rounding=math.precision.error(16), slack=jump)


def _factor(tensor: Tensor, x: Tensor) -> Floats | None:
    """The constant c, if the tensor is `c * x` by one operation at most."""
    if not tensor.variable:
        return None if tensor.array.any() else np.zeros(tensor.array.shape)
    if _same(tensor, x):
        return np.array(1.0)
    if (source := tensor.producer) and source.operator == "Neg" and _same(source.tensor(0), x):
        return np.array(-1.0)
    if source and source.operator == "Mul":
        for index in (0, 1):
            if _same(source.tensor(index), x) and not source.is_variable(1 - index):
                return np.asarray(source.floats(1 - index))
    return None


def _same(left: Tensor, right: Tensor) -> bool:
    return left.variable == right.variable and np.array_equal(left.array, right.array)


OPERATORS: dict[str, Lowering] = {"Where": where}
