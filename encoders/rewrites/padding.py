"""A Pad of zeros that onnxruntime turns into the padding of the pooling after it."""

import numpy as np

from encoders.lowering.matching import before_moves
from encoders.lowering.node import Node
from encoders.network import ZERO, Neurons
from encoders.operators.pooling import window_maxima
from encoders.operators.windows import OUTSIDE, gather_windows, read_geometry, window_coordinates


def cover_folded_pad(node: Node, result: Neurons) -> Neurons:
    pad = before_moves(node.tensor(0)).producer
    if not pad or pad.operator != "Pad" or pad.attribute("mode", "constant") != "constant":
        return result
    if np.any(pad.setting("value", 2, 0)):
        return result
    math, x, ceil_mode = node.math, node.neurons(), node.attribute("ceil_mode", 0)
    coordinates, padded_ends = window_coordinates(node, read_geometry(node), x.shape[2:])
    windows = gather_windows(node, x, coordinates, OUTSIDE)
    if (ceil_mode or node.operator == "MaxPool") and (windows <= ZERO).all(axis=-1).any():
        node.refuse(f"a window holds only the zeros of {pad.place}, which onnxruntime may leave out")
    if node.operator == "AveragePool":
        overhangs = any(along.max() >= end for along, end in zip(coordinates, padded_ends, strict=True))
        if overhangs and not node.attribute("count_include_pad", 0):
            node.refuse(f"after {pad.place}, onnxruntime may count the part of a window that ceil_mode adds")
        return result
    padded = (windows == ZERO).any(axis=-1)
    if not padded.any() or math.argument_of("relu", x[x != ZERO]).size:
        return result
    # Without the zeros, a window's maximum is lower by relu(-m), where m is the largest of its other entries.
    others = window_maxima(node, np.where(windows == ZERO, OUTSIDE, windows)[padded])
    drop = math.apply("relu", math.combine(node.name, [(-1.0, others)]))
    lowered = result.copy()
    lowered[padded] = math.combine(node.name, [(1.0, result[padded]), (-1.0, math.apply("relu", math.noise(drop, 1)))])
    return lowered
