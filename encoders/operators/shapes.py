"""Operators that only move values about. They add no layer, and work alike on neurons and on constants."""

import math
from collections.abc import Callable
from functools import wraps

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.node import Lowering, Node, Tensor
from encoders.network import ZERO
from encoders.protobuf import type_name

Rearrangement = Callable[[Node, NDArray], NDArray]


def _moving(function: Rearrangement) -> Lowering:
    @wraps(function)
    def lowering(node: Node) -> Tensor:
        source = node.tensor(0)
        return Tensor(np.asarray(function(node, source.array)), source.variable)

    return lowering


def identity(node: Node) -> Tensor:
    return node.tensor(0)


def dropout(node: Node) -> Tensor:
    """Inference mode only."""
    node.ignore("ratio", "seed")
    if node.constant(2, False):
        node.refuse("it is in training mode, so its result is random")
    return node.tensor(0)


def cast(node: Node) -> Tensor:
    """Of a constant, or to a floating-point type."""
    node.ignore("saturate", "round_mode")
    source = node.tensor(0)
    if node.operator == "Cast":
        target = type_name(node.attribute("to"))
    else:
        target = np.dtype(node.math.element_type if node.is_variable(1) else node.constant(1).dtype).name
    if not source.variable:
        if node.is_variable(1) and node.state.mixed:
            node.refuse("its target type is ambiguous in a model that mixes float32 and float64")
        plain = target in ("float32", "float64", "int32", "int64", "bool") and source.array.dtype.kind in "fiub"
        return Tensor(source.array.astype(target) if plain else node.execute()[0])
    if target not in ("float32", "float64"):
        node.refuse(f"a cast to {target} is not supported")
    if not node.state.mixed and target != np.dtype(node.math.element_type).name:
        node.refuse(f"a change to {target} is supported with Cast, not with CastLike")  # only Cast shows its type early
    if node.state.mixed and target == "float32":
        return Tensor(np.where(source.array == ZERO, ZERO, node.math.rescale(source.array, roundings=1)), True)
    return source


@_moving
def reshape(node: Node, x: NDArray) -> NDArray:
    keep_zeros = node.attribute("allowzero", 0)
    lengths = enumerate(node.constant(1).tolist())
    return x.reshape([x.shape[axis] if length == 0 and not keep_zeros else length for axis, length in lengths])


@_moving
def flatten(node: Node, x: NDArray) -> NDArray:
    axis = node.attribute("axis", 1)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@_moving
def squeeze(node: Node, x: NDArray) -> NDArray:
    axes = node.setting("axes", 1, [])
    return x.squeeze(tuple(np.ravel(axes)) or None)


@_moving
def unsqueeze(node: Node, x: NDArray) -> NDArray:
    return np.expand_dims(x, tuple(np.ravel(node.setting("axes", 1))))


@_moving
def transpose(node: Node, x: NDArray) -> NDArray:
    return x.transpose(node.attribute("perm"))


@_moving
def expand(node: Node, x: NDArray) -> NDArray:
    shape = np.broadcast_shapes(x.shape, tuple(node.constant(1)))
    node.check_size(shape)
    return np.broadcast_to(x, shape)


@_moving
def tile(node: Node, x: NDArray) -> NDArray:
    node.check_size((x.size, *node.constant(1).tolist()))
    return np.tile(x, node.constant(1))


@_moving
def slice_(node: Node, x: NDArray) -> NDArray:
    starts, ends = node.setting("starts", 1), node.setting("ends", 2)
    axes, steps = node.setting("axes", 3, range(len(starts))), node.setting("steps", 4, [1] * len(starts))
    index = [slice(None)] * x.ndim
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        index[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(index)]


@_moving
def gather(node: Node, x: NDArray) -> NDArray:
    axis, indices = node.attribute("axis", 0), node.constant(1)
    node.check_size((x.size // max(x.shape[axis], 1), indices.size))
    return np.take(x, indices, axis)


def moved_by_runtime(node: Node, data: tuple[int, ...] = (0,)) -> Tensor:
    """The other operands must be constants."""
    arrays, variable = node.alike(data)
    if not variable:
        return Tensor(node.execute()[0])
    # onnxruntime moves the neuron numbers themselves. They stay below 2**24, so float32 holds them.
    moved = node.execute({index: x.astype(np.float32) for index, x in zip(data, arrays, strict=True)})[0]
    return Tensor(moved.astype(np.int64), True)


def scatter(node: Node) -> Tensor:
    """Constant indices, no reduction."""
    if node.is_variable(0) or node.is_variable(2):
        node.require("reduction", "none")
    return moved_by_runtime(node, (0, 2))


def concat(node: Node) -> Tensor:
    parts, variable = node.alike(range(len(node.operands)))
    node.check_size((sum(part.size for part in parts),))
    return Tensor(np.concatenate([part for part in parts if part.size] or parts, node.attribute("axis")), variable)


def split(node: Node) -> list[Tensor]:
    source, axis, count = node.tensor(0), node.attribute("axis", 0), len(node.proto.output)
    node.ignore("num_outputs")
    lengths = node.setting("split", 1) or [math.ceil(source.array.shape[axis] / count)] * count
    return [Tensor(part, source.variable) for part in np.split(source.array, np.cumsum(lengths)[:-1], axis)]


def pad(node: Node) -> Tensor:
    """All modes."""
    source, mode = node.tensor(0), node.require("mode", "constant", "reflect", "edge", "wrap")
    x, fill = source.array, np.ravel(node.setting("value", 2, 0) or 0)[0]
    widths = np.zeros((x.ndim, 2), int)
    widths[node.setting("axes", 3, slice(None))] = np.reshape(node.setting("pads", 1), (2, -1)).T
    node.check_size(tuple((x.shape + widths.sum(axis=1)).tolist()))
    x = x[tuple(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)]
    if source.variable:
        fill = node.math.constant(node.name, fill)
    options = {"constant_values": fill} if mode == "constant" else {}
    return Tensor(np.pad(x, widths.clip(0), mode, **options), source.variable)


OPERATORS: dict[str, Lowering] = {
    "Concat": concat,
    "DepthToSpace": moved_by_runtime,
    "Dropout": dropout,
    "Expand": expand,
    "Flatten": flatten,
    "GatherElements": moved_by_runtime,
    "GatherND": moved_by_runtime,
    "Identity": identity,
    "Pad": pad,
    "Reshape": reshape,
    "ReverseSequence": moved_by_runtime,
    "ScatterElements": scatter,
    "ScatterND": scatter,
    "Slice": slice_,
    "SpaceToDepth": moved_by_runtime,
    "Split": split,
    "Squeeze": squeeze,
    "Tile": tile,
    "Transpose": transpose,
    "Trilu": moved_by_runtime,
    "Unsqueeze": unsqueeze,
}
