"""Comparisons, logic, roundings and choices of an index, all built from steps. None of them has an error."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from encoders.functions import LARGEST_WHOLE
from encoders.lowering.integers import TRUTH, integer_tensor, limits, require_within
from encoders.lowering.node import Lowering, Node, Tensor
from encoders.network import Error, Neurons
from encoders.operators import shapes
from encoders.operators.softmax import share_error
from encoders.protobuf import type_name


def _truth(x: Neurons) -> Tensor:
    return Tensor(x, True, integer=TRUTH)


def _opposite(node: Node, truth: Neurons) -> Neurons:
    return node.math.combine(node.name, [(-1.0, truth)], 1.0)


def _exceeds(node: Node, x: Neurons, threshold: ArrayLike, strict: bool) -> Neurons:
    """`x > threshold`, or `>=`. For a whole x the jump moves to the middle between two values."""
    threshold = np.asarray(threshold, np.float64)
    if np.isnan(threshold).any():
        node.refuse("it compares with NaN")
    if node.state.is_whole(x).all() and (np.abs(threshold) < LARGEST_WHOLE).all():
        threshold = np.floor(threshold) + 0.5 if strict else np.ceil(threshold) - 0.5
    largest = np.finfo(np.float64).max / 4  # stands for infinity, which no proof lets an operand come near
    return node.math.step(node.name, x, threshold.clip(-largest, largest), strict=strict)


def _equals(node: Node, x: Neurons, value: ArrayLike) -> Neurons:
    terms = [(1.0, _exceeds(node, x, value, strict=False)), (-1.0, _exceeds(node, x, value, strict=True))]
    return node.math.combine(node.name, terms)


def _difference(node: Node, left: Neurons, right: Neurons) -> Neurons:
    return node.math.combine(node.name, [(1.0, left), (-1.0, right)])


def compared(node: Node) -> tuple[Tensor, Tensor]:
    """The operand that a true comparison has as the greater, and the other."""
    first, second = node.tensor(0), node.tensor(1)
    return (first, second) if node.operator.startswith("Greater") else (second, first)


def compare(node: Node) -> Tensor:
    (greater, lesser), strict = compared(node), not node.operator.endswith("OrEqual")
    if not lesser.variable:
        return _truth(_exceeds(node, greater.array, lesser.array, strict))
    if not greater.variable:
        return _truth(_opposite(node, _exceeds(node, lesser.array, greater.array, not strict)))
    return _truth(_exceeds(node, _difference(node, greater.array, lesser.array), 0, strict))


def equal(node: Node) -> Tensor:
    x, other = sorted((node.tensor(0), node.tensor(1)), key=lambda tensor: not tensor.variable)
    if other.variable:
        return _truth(_equals(node, _difference(node, x.array, other.array), 0))
    return _truth(_equals(node, x.array, other.array))


def logic(node: Node) -> Tensor:
    if node.operator == "Not":
        return _truth(_opposite(node, node.neurons()))
    count = node.math.combine(node.name, [(1.0, node.neurons(0)), (1.0, node.neurons(1))])
    if node.operator == "Xor":
        return _truth(_equals(node, count, 1))
    return _truth(node.math.step(node.name, count, 1.5 if node.operator == "And" else 0.5))


def sign(node: Node) -> Tensor:
    steps = [(1.0, _exceeds(node, node.neurons(), 0, strict)) for strict in (False, True)]
    return Tensor(node.math.combine(node.name, steps, -1.0), True, integer=node.tensor(0).integer)


def to_whole(node: Node) -> Neurons:
    x = node.neurons()
    return x if node.state.is_whole(x).all() else node.math.whole(node.name, x, node.operator.lower())


def thresholded_relu(node: Node) -> Neurons:
    x = node.neurons()
    return node.math.product(node.name, _exceeds(node, x, node.attribute("alpha", 1.0), strict=True), x)


def _truncated(node: Node, x: Neurons) -> Neurons:
    """Towards zero: `relu(floor(x)) - relu(-ceil(x))`."""
    if node.state.is_whole(x).all():
        return x
    math = node.math
    down, up = math.whole(node.name, x, "floor"), math.whole(node.name, x, "ceil")
    return _difference(node, math.apply("relu", down), math.apply("relu", math.combine(node.name, [(-1.0, up)])))


def cast(node: Node) -> Tensor:
    """To float32, float64, bool or an integer type. Only Cast may mix the first two."""
    source = node.tensor(0)
    if node.operator == "Cast":
        target = type_name(node.attribute("to"))
    else:
        like = node.tensor(1)
        target = like.array.dtype.name if not like.variable else "float" if like.integer is None else like.integer.name
    whole_types = ["bool", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64))]
    if not source.variable and target in whole_types and node.is_variable(1):
        return Tensor(source.array.astype(target))
    if not source.variable or target not in whole_types:
        result = shapes.cast(node)
        return replace(result if source.integer is None else source, integer=None)
    node.ignore("saturate", "round_mode")
    x, dtype = source.array, np.dtype(target)
    if source.integer is not None:
        (low, high), (least, most) = limits(node, source.integer), limits(node, dtype)
        if least <= low and high <= most:
            return replace(source, integer=dtype)
    if dtype == TRUTH:
        return _truth(_opposite(node, _equals(node, x, 0)))
    return integer_tensor(node, _truncated(node, x), dtype)


def _winners(node: Node, x: Neurons, first_wins: bool) -> Neurons:
    """[..., n]: 1 for the largest entry along the last axis, and 0 for the others. It beats each of them."""
    math, count = node.math, x.shape[-1]
    math.check_room(x.size * count // 2)
    earlier, later = np.triu_indices(count, 1)
    later_wins = _exceeds(node, _difference(node, x[..., later], x[..., earlier]), 0, strict=first_wins)
    if count <= 2:
        return np.concatenate([_opposite(node, later_wins), later_wins], axis=-1)
    duel = np.zeros((count, count), np.int64)
    duel[earlier, later] = duel[later, earlier] = np.arange(len(later))
    others = ~np.eye(count, dtype=bool)
    duels, signs = duel[others].reshape(count, -1), (2.0 * np.tri(count) - 1)[others].reshape(count, -1)
    terms = [(signs[:, rival], later_wins[..., duels[:, rival]]) for rival in range(count - 1)]
    return math.step(node.name, math.combine(node.name, terms, np.arange(count)[::-1]), count - 1.5)


def _ranked(node: Node, axis: int) -> Neurons:
    """The operand or, for the largest of a Softmax, its logits: they have the same order, but for rounding."""
    x, source = node.neurons(), node.tensor(0).producer
    if node.operator == "ArgMin" or node.tensor(0).element or not source or source.operator != "Softmax":
        return x
    along = source.attribute("axis", -1 if node.opset >= 13 else 1) % x.ndim
    if along != axis or (node.opset < 13 and axis != x.ndim - 1) or node.math.is_masked(source.neurons()).any():
        return x
    node.math.bypass(x)
    logits = source.neurons()
    blur = Error(absolute=2 * share_error(node.math, np.moveaxis(logits, axis, -1)).relative)
    return node.math.combine(node.name, [(1.0, logits)], rounding=blur)


def _best(node: Node, axis: int, first_wins: bool = True) -> Neurons:
    """`_winners` of the operand, with that axis moved to the end."""
    x = np.moveaxis(_ranked(node, axis % node.neurons().ndim), axis, -1)
    if x.shape[-1] == 1:
        node.math.keep(x)
        return node.math.constant(node.name, np.ones(x.shape))
    return _winners(node, node.math.combine(node.name, [(-1.0, x)]) if node.operator == "ArgMin" else x, first_wins)


def arg_extreme(node: Node) -> Tensor:
    axis = node.attribute("axis", 0)
    winners = _best(node, axis, not node.attribute("select_last_index", 0))
    count = winners.shape[-1]
    index = winners[..., 1:] if count == 2 else node.math.affine(node.name, [np.arange(count)], winners)
    index = np.moveaxis(index, -1, axis) if node.attribute("keepdims", 1) else index[..., 0]
    return Tensor(index, True, integer=np.dtype(np.int64))


def hardmax(node: Node) -> Neurons:
    """Before operator set 13, only along the last axis."""
    axis, rank = node.attribute("axis", -1 if node.opset >= 13 else 1), node.neurons().ndim
    if node.opset < 13 and axis % rank != rank - 1:
        node.refuse(f"axis={axis} is not supported")
    return np.moveaxis(_best(node, axis), -1, axis)


def _hits(node: Node, index: Neurons, count: int) -> Neurons:
    """[..., count]: 1 at the place that each index names, which counts from the end if it is negative."""
    node.math.check_room(2 * index.size * count)
    beyond = _exceeds(node, index[..., None], np.arange(-count, count + 1), strict=False)
    ends = [(1.0, beyond[..., :count]), (-1.0, beyond[..., 1 : count + 1])]
    return node.math.combine(node.name, [*ends, (1.0, beyond[..., count:-1]), (-1.0, beyond[..., count + 1 :])])


def _typed_like(node: Node, x: Neurons, source: Tensor) -> Tensor:
    """Neurons that hold some of the values of a tensor."""
    if source.variable:
        return Tensor(x, True, integer=source.integer)
    if source.array.dtype.kind == "f":
        node.takes_type_of(source.array)
        return Tensor(x, True)
    low, high = limits(node, source.array.dtype)
    if not ((low <= source.array) & (source.array <= high)).all():
        node.refuse(f"it has integers outside the limits of {low:,.0f} and {high:,.0f}")
    return Tensor(x, True, integer=source.array.dtype)


def chosen_tensor(node: Node, x: Neurons, *sources: Tensor) -> Tensor:
    """Neurons that each hold a value of one of these tensors, which have one type."""
    if any(source.array.dtype.kind not in "fiub" for source in sources):
        node.refuse("it chooses among texts")
    return [_typed_like(node, x, source) for source in sources][0]  # noqa: RUF015 - each of them is checked


def one_hot(node: Node) -> Tensor:
    """Constant depth and values."""
    hits = _hits(node, _truncated(node, node.neurons()), int(node.constant(1).item()))
    off, on = node.floats(2)
    if (off, on) != (0, 1):
        hits = node.math.combine(node.name, [(on, hits), (off, _opposite(node, hits))])
    return chosen_tensor(node, np.moveaxis(hits, -1, node.attribute("axis", -1)), node.tensor(2))


def gather(node: Node) -> Tensor:
    """No proof where an index may lie outside the axis."""
    data = node.tensor(0)
    if not node.is_variable(1):
        moved = shapes.gather(node)
        assert isinstance(moved, Tensor)
        return replace(moved, integer=data.integer)
    math, index, axis = node.math, node.neurons(1), node.attribute("axis", 0) % data.array.ndim
    count, rows = data.array.shape[axis], np.moveaxis(chosen_tensor(node, data.array, data).array, axis, -1)
    require_within(node, index, -count, count - 1)
    hits = _hits(node, index.ravel(), count)
    if data.variable:
        picked = math.affine(
            node.name, np.ones((1, count)), math.product(node.name, hits[:, None], rows.reshape(-1, count))
        )
    else:
        picked = math.affine(node.name, rows.reshape(-1, count), hits)
    picked = np.moveaxis(picked.reshape(index.size, *rows.shape[:-1]), 0, axis)
    return chosen_tensor(node, picked.reshape((*rows.shape[:axis], *index.shape, *rows.shape[axis:-1])), data)


# These know the types of their operands, and say that of their result.
OPERATORS: dict[str, Lowering] = {
    **dict.fromkeys(["And", "Not", "Or", "Xor"], logic),
    **dict.fromkeys(["ArgMax", "ArgMin"], arg_extreme),
    **dict.fromkeys(["Cast", "CastLike"], cast),
    **dict.fromkeys(["Ceil", "Floor", "Round"], to_whole),
    **dict.fromkeys(["Greater", "GreaterOrEqual", "Less", "LessOrEqual"], compare),
    "Equal": equal,
    "Gather": gather,
    "Hardmax": hardmax,
    "OneHot": one_hot,
    "Sign": sign,
    "ThresholdedRelu": thresholded_relu,
}
