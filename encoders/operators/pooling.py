"""Pooling and resizing."""

import itertools
from functools import reduce

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.node import Lowering, Node
from encoders.network import ZERO, Neurons
from encoders.operators.shapes import moved_by_runtime
from encoders.operators.windows import OUTSIDE, gather_windows, read_geometry, window_coordinates

RESIZE_TAPS = {"linear": 2, "cubic": 4}
RESIZE_ROUNDINGS = 8  # of the weights, which onnxruntime may form in another order for other values


def max_pool(node: Node) -> Neurons:
    """Without the output of indices."""
    node.ignore("storage_order")
    x = np.where(node.math.is_masked(node.neurons()), OUTSIDE, node.neurons())
    coordinates, _ = window_coordinates(node, read_geometry(node), x.shape[2:])
    return window_maxima(node, gather_windows(node, x, coordinates, OUTSIDE))


def window_maxima(node: Node, windows: Neurons) -> Neurons:
    """The largest along the last axis, leaving out the entries that are OUTSIDE."""
    inside = windows.max(axis=-1, keepdims=True)  # padding never wins, so any real entry can stand in for it
    if (inside == OUTSIDE).any():
        node.refuse("a window lies wholly in the padding")
    return node.math.maximum(node.name, np.where(windows == OUTSIDE, inside, windows))


def average_pool(node: Node) -> Neurons:
    x = node.neurons()
    coordinates, padded_ends = window_coordinates(node, read_geometry(node), x.shape[2:])
    if node.attribute("count_include_pad", 0):
        counted = [along < end for along, end in zip(coordinates, padded_ends, strict=True)]
    else:
        counted = [(along >= 0) & (along < end) for along, end in zip(coordinates, x.shape[2:], strict=True)]
    counts = reduce(np.multiply.outer, [taps.sum(axis=1) for taps in counted])
    return node.math.divide(node.math.total(gather_windows(node, x, coordinates, ZERO)), counts)


def global_pool(node: Node) -> Neurons:
    x = node.neurons()
    flat = x.reshape(*x.shape[:2], -1)
    pooled = node.math.maximum(node.name, flat) if node.operator == "GlobalMaxPool" else node.math.mean(flat)
    return pooled.reshape(x.shape[:2] + (1,) * (x.ndim - 2))


def resize(node: Node) -> Neurons:
    """Nearest, linear or cubic, with onnxruntime's own weights; no antialiasing or cropping."""
    node.require("antialias", 0)
    if node.attribute("coordinate_transformation_mode") == "tf_crop_and_resize":
        node.refuse("coordinate_transformation_mode=tf_crop_and_resize is not supported")
    mode, x = node.require("mode", "nearest", *RESIZE_TAPS), node.neurons()
    if mode == "nearest":
        return moved_by_runtime(node).array
    weights, operands = _interpolation(node, x, RESIZE_TAPS[mode])
    sums = node.math.dot(weights.reshape(-1, 1, weights.shape[-1]), operands.reshape(-1, weights.shape[-1]))
    return node.math.rescale(sums.reshape(weights.shape[:-1]), roundings=RESIZE_ROUNDINGS)


def _interpolation(node: Node, x: Neurons, taps: int) -> tuple[NDArray, Neurons]:
    """The weights and operands [..., K] of each output, read off onnxruntime's responses to impulse trains (combs).

    An output reads at most one impulse of a train whose period is `taps`. Impulses of height 1 give its weight, and
    impulses as high as their coordinate then tell which one it is.
    """

    def response(values: NDArray) -> NDArray:
        return node.execute({0: np.broadcast_to(values, x.shape).astype(np.float32)})[0].astype(np.float64)

    grid: tuple[NDArray, ...] = np.indices(x.shape, sparse=True)

    def is_unchanged(axis: int) -> bool:
        """Each output stays at its coordinate, and takes nothing at all from its neighbours."""
        ramp, odd = response(grid[axis]), grid[axis] % 2
        if ramp.shape[axis] != x.shape[axis] or np.abs(ramp - grid[axis]).max() > 1e-3:
            return False
        return not (response(odd) * (1 - odd)).any() and not (response(1 - odd) * odd).any()

    periods = [1 if is_unchanged(axis) else min(taps, length) for axis, length in enumerate(x.shape)]
    weights, operands = [], []
    for phases in itertools.product(*map(range, periods)):
        comb = reduce(np.multiply, [along % n == phase for along, n, phase in zip(grid, periods, phases, strict=True)])
        weights.append(weight := response(comb))
        sources = [
            np.rint(response(comb * along) / np.where(weight == 0, np.inf, weight)).astype(int) for along in grid
        ]
        operands.append(np.where(weight == 0, ZERO, x[*sources]))
    return np.stack(weights, axis=-1), np.stack(operands, axis=-1)


OPERATORS: dict[str, Lowering] = {
    "AveragePool": average_pool,
    "GlobalAveragePool": global_pool,
    "GlobalMaxPool": global_pool,
    "MaxPool": max_pool,
    "Resize": resize,
    "Upsample": resize,
}
