"""Sliding windows over the spatial axes of a tensor [N, C, ...], as convolution and pooling place them."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.node import Node
from encoders.network import Neurons

OUTSIDE = -1


@dataclass(frozen=True)
class Geometry:
    """One entry for each spatial axis."""

    kernel: NDArray
    strides: NDArray
    dilations: NDArray
    before: NDArray
    after: NDArray
    auto_pad: str

    @property
    def spans(self) -> NDArray:
        return (self.kernel - 1) * self.dilations + 1

    def share_padding(self, total: NDArray) -> tuple[NDArray, NDArray]:
        """The padding before and after. An odd one goes at the end only with SAME_UPPER."""
        before = total // 2 if self.auto_pad == "SAME_UPPER" else total - total // 2
        return before, total - before


def read_geometry(node: Node, kernel: tuple[int, ...] = ()) -> Geometry:
    lengths = np.array(node.attribute("kernel_shape", kernel))
    strides, dilations = (np.array(node.attribute(name) or [1] * len(lengths)) for name in ("strides", "dilations"))
    before, after = np.reshape(node.attribute("pads") or [0] * 2 * len(lengths), (2, -1))
    auto_pad = node.require("auto_pad", "NOTSET", "", "VALID", "SAME_UPPER", "SAME_LOWER")
    return Geometry(lengths, strides, dilations, before, after, auto_pad)


def window_coordinates(node: Node, geometry: Geometry, lengths: tuple[int, ...]) -> tuple[list[NDArray], NDArray]:
    """For each axis the coordinates [window, tap], which may lie outside; and where the padding ends."""
    size, strides, before, after = np.array(lengths), geometry.strides, geometry.before, geometry.after
    if geometry.auto_pad.startswith("SAME"):
        last_start = (size - 1) // strides * strides
        before, after = geometry.share_padding(np.maximum(last_start + geometry.spans - size, 0))
    room = size + before + after - geometry.spans
    counts = room // strides + 1
    if node.attribute("ceil_mode", 0):
        counts = -(-room // strides) + 1
        counts -= (counts - 1) * strides >= size + before
    axes = zip(counts, strides, before, geometry.kernel, geometry.dilations, strict=True)
    return [np.arange(n)[:, None] * step - start + np.arange(k) * gap for n, step, start, k, gap in axes], size + after


def gather_windows(node: Node, x: Neurons, coordinates: list[NDArray], fill: int) -> Neurons:
    """[N, C, ...] -> [N, C, *windows, taps], with `fill` wherever a coordinate lies outside."""
    rank = len(coordinates)
    node.math.check_room(0, x.shape[0] * x.shape[1] * math.prod(axis.size for axis in coordinates))
    bordered = np.pad(x, [(0, 0)] * 2 + [(0, 1)] * rank, constant_values=fill)
    index: list[slice | NDArray] = [slice(None), slice(None)]
    for axis, (along, length) in enumerate(zip(coordinates, x.shape[2:], strict=True)):
        others = [other for other in range(2 * rank) if other % rank != axis]
        index.append(np.expand_dims(np.where((along >= 0) & (along < length), along, OUTSIDE), others))
    windows = bordered[tuple(index)]
    return windows.reshape(*windows.shape[: 2 + rank], -1)
