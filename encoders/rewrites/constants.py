"""Constants that onnxruntime takes for others that are nearly the same."""

import numpy as np

from encoders.lowering.matching import constant_step
from encoders.lowering.node import Node
from encoders.network import Error, Neurons
from encoders.precision import MATCHING


def cover_dropped_addend(node: Node, result: Neurons) -> Neurons:
    step = constant_step(node, "Add", "Sub")
    if step and (addend := step[1].array).size == 1 and addend.any() and not addend.astype(np.float32).any():
        node.math.charge(result, Error(absolute=abs(addend.item())))
    return result


def refuse_near_cube(node: Node, result: Neurons) -> Neurons:
    if not node.is_variable(1) and node.constant(1).size == 1 and 0 < abs(node.floats(1).item() / 3 - 1) < MATCHING:
        node.refuse("onnxruntime may take this exponent for the 3 in GELU's formula")
    return result
