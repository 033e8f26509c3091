"""Convolutions of any rank, as shared weights over gathered windows."""

import math

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.node import Lowering, Node, Tensor
from encoders.network import ZERO, Neurons
from encoders.operators.algebra import add_tensors
from encoders.operators.windows import OUTSIDE, Geometry, gather_windows, read_geometry, window_coordinates


def windows_of(node: Node, x: Neurons, kernel: tuple[int, ...]) -> Neurons:
    """[N, *positions, C, taps]."""
    coordinates, _ = window_coordinates(node, read_geometry(node, kernel), x.shape[2:])
    return np.moveaxis(gather_windows(node, x, coordinates, ZERO), 1, -2)


def convolution(node: Node) -> Neurons:
    """Any rank, groups, dilation and padding; constant weights."""
    x, weights, groups = node.neurons(), node.constant(1), node.attribute("group", 1)
    windows = windows_of(node, x, weights.shape[2:])
    kernels = weights.reshape(groups, len(weights) // groups, -1)
    result = node.math.dot(kernels, windows.reshape(-1, kernels.shape[-1])).reshape(*windows.shape[:-2], -1)
    return _channels_first(node, result)


def transposed_convolution(node: Node) -> Neurons:
    """Any rank, groups, dilation and padding; constant weights."""
    x, weights, groups = node.neurons(), node.constant(1), node.attribute("group", 1)
    geometry, rank = read_geometry(node, weights.shape[2:]), x.ndim - 2
    lengths, before = _transposed_extent(node, geometry, x.shape[2:])
    # Outputs a whole stride apart meet the same taps, so each phase of the stride is a small convolution of its own.
    axes = zip(lengths, before, geometry.kernel, geometry.strides, geometry.dilations, strict=True)
    taps, coordinates = zip(*(_phases(*axis) for axis in axes), strict=True)
    numbers = np.arange(1, weights.size + 1).reshape(weights.shape)
    kernels = np.append(0.0, weights)[gather_windows(node, numbers, list(taps), 0)]  # [C, M / groups, *phases, taps]
    kernels = kernels.reshape(groups, len(weights) // groups, weights.shape[1], -1, kernels.shape[-1])
    kernels = kernels.transpose(3, 0, 2, 1, 4).reshape(-1, weights.shape[1], kernels.shape[1] * kernels.shape[-1])

    windows = np.moveaxis(gather_windows(node, x, list(coordinates), ZERO), 1, -2)  # [N, *positions, C, taps]
    strided = zip(windows.shape[1:], geometry.strides, strict=False)
    split = [part for length, step in strided for part in (length // step, step)]
    order = [0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1]
    by_phase = windows.reshape(len(x), *split, -1).transpose(order)
    result = node.math.dot(kernels, by_phase.reshape(-1, kernels.shape[-1])).reshape(*by_phase.shape[:-1], -1)
    result = result.transpose(np.argsort(order)).reshape(*windows.shape[:-2], -1)
    return _channels_first(node, result[:, *map(slice, lengths)])


def _transposed_extent(node: Node, geometry: Geometry, size: tuple[int, ...]) -> tuple[NDArray, NDArray]:
    """The output's spatial shape, and how much of the full result is cut off before it."""
    full = (np.array(size) - 1) * geometry.strides + geometry.spans + node.attribute("output_padding", 0)
    if stated := node.attribute("output_shape"):
        lengths = np.array(stated[-len(size) :])
    elif geometry.auto_pad.startswith("SAME"):
        lengths = np.minimum(size * geometry.strides, full)
    else:
        return full - geometry.before - geometry.after, geometry.before
    return lengths, geometry.share_padding(np.maximum(full - lengths, 0))[0]


def _phases(length: int, before: int, kernel: int, stride: int, dilation: int) -> tuple[NDArray, NDArray]:
    """Along one axis: the taps [phase, slot] that reach each phase, and the inputs [output, slot] that they read."""
    reaching = [
        [tap for tap in range(kernel) if (phase + before - tap * dilation) % stride == 0] for phase in range(stride)
    ]
    slots = max(map(len, reaching))
    taps = np.array([row + [OUTSIDE] * (slots - len(row)) for row in reaching])
    outputs = np.arange(math.ceil(length / stride) * stride)[:, None]
    output_taps = taps[outputs[:, 0] % stride]
    inputs = (outputs + before - output_taps * dilation) // stride
    return taps, np.where((output_taps == OUTSIDE) | (outputs >= length), OUTSIDE, inputs)


def _channels_first(node: Node, result: Neurons) -> Neurons:
    """[N, ..., C] -> [N, C, ...], with the bias added."""
    if node.has(2):
        result = add_tensors(node.math, Tensor(result, True), node.tensor(2))
    return np.moveaxis(result, -1, 1)


OPERATORS: dict[str, Lowering] = {"Conv": convolution, "ConvTranspose": transposed_convolution}
