"""Quantisation whose scale is found at run time: dynamic quantisation, and kernels for quantised weights alone.

The scale depends on the inputs, so the rounding is a bounded error: half a step of the largest scale on the region.
"""

import numpy as np

from encoders.lowering.node import Lowering, Node, Tensor
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import Floats, Neurons
from encoders.operators import pair_sums
from encoders.operators.quantised import Grid, channel_axis, dequantised, grid_of, note_accumulators, weighted

PENDING = "dynamically quantised"  # the element type of what has no meaning until its scale is multiplied in
SQUARINGS = 4
FLOOR = 2.0**-400  # keeps the roots' slopes finite
FLOAT_SHARE = 1 + 2.0**-10  # the float32 roundings of a scale and of a quotient of at most 255
INTEGER_PRODUCTS = {"ConvInteger": "Conv", "MatMulInteger": "MatMul"}
ASSUMPTION = "A dynamically quantised model is run on one input at a time, since the rows of a batch share a scale."


def _largest(math: RoundingBuilder, x: Neurons) -> Neurons:
    """At least the largest magnitude along the last axis: the 16-norm, which unlike a maximum has nothing to split."""
    name = math.name
    x = math.combine(name, [(1.0, x)])  # as the operand of a curve, an affine neuron gets linear bounds
    for _ in range(SQUARINGS):
        x = math.elementwise(name, "square", x)
    total = math.elementwise(name, "relu", math.affine(name, np.ones((1, x.shape[-1])), x))
    x = math.combine(name, [(1.0, total)], FLOOR)
    for _ in range(SQUARINGS):
        x = math.elementwise(name, "sqrt", x)
    return x


def _within(math: RoundingBuilder, x: Neurons, size: Neurons, share: float) -> Neurons:
    """Each of x, give or take `share * size`."""
    noise = math.noise(np.broadcast_to(size, x.shape), share * FLOAT_SHARE, in_reals=True)
    return math.combine(math.name, [(1.0, x), (1.0, noise)])


def on_own_range(node: Node, x: Neurons) -> Tensor:
    """DynamicQuantizeLinear and back: 255 steps from `min(x, 0)` to `max(x, 0)`, and within half a step of x."""
    math, flat = node.math, x.reshape(1, -1)
    node.state.assumptions[ASSUMPTION] = None
    if math.argument_of("relu", x).size:
        width = _largest(math, flat)
    else:
        sides = math.apply("relu", math.combine(node.name, [([[1.0], [-1.0]], flat)]))
        width = math.affine(node.name, np.ones((1, 2)), _largest(math, sides).T)
    return Tensor(_within(math, x, width.reshape(()), 1 / 510), True)


def on_symmetric_range(node: Node, x: Neurons) -> Tensor:
    """As MatMulNBits may take its activations: each block of a row on 127 steps up to its largest magnitude."""
    return Tensor(_within(node.math, x, _largest(node.math, x), 1 / 254), True)


def dynamic_quantize_linear(node: Node) -> list[Tensor]:
    """Into MatMulInteger or ConvInteger and a product with the scale, or into DequantizeLinear."""
    return [_pending() for _ in node.proto.output]


def _pending() -> Tensor:
    return Tensor(np.empty(0, np.int64), True, element=PENDING)


def _quantiser(node: Node, index: int, output: int) -> Node | None:
    """The DynamicQuantizeLinear of which this operand is that output."""
    source = node.tensor(index).producer if node.has(index) else None
    found = (
        source and source.operator == "DynamicQuantizeLinear" and source.proto.output[output] == node.proto.input[index]
    )
    return source if found else None


def continue_pending(node: Node) -> Tensor:
    """Any reader of a pending tensor. The last node of `Cast(product(q, w)) * (scale * c)` lowers all of it."""
    if node.operator == "DequantizeLinear" and (source := _quantiser(node, 0, 0)):
        node.ignore("axis")
        if source is _quantiser(node, 1, 1) is _quantiser(node, 2, 2):
            return on_own_range(node, source.neurons())
    elif node.operator in INTEGER_PRODUCTS or (node.operator == "Cast" and node.attribute("to") == 1):
        node.unread.clear()  # a convolution reads them later, and has no others
        return _pending()
    elif node.operator == "Mul":
        if not (node.is_variable(0) and node.is_variable(1)):
            return _pending()
        for cast, scaling in ((node.tensor(index).producer, node.tensor(1 - index).producer) for index in (0, 1)):
            product = cast.tensor(0).producer if cast and cast.operator == "Cast" else None
            if product and product.operator in INTEGER_PRODUCTS and scaling and scaling.operator == "Mul":
                position = int(scaling.is_variable(1))
                source = _quantiser(product, 0, 0)
                if source and source is _quantiser(product, 2, 2) is _quantiser(scaling, position, 1):
                    return _scaled_product(product, source.neurons(), scaling.floats(1 - position))
    return node.refuse("it reads a dynamically quantised tensor other than as a dense layer or a convolution does")


def _scaled_product(node: Node, x: Neurons, scale: Floats) -> Tensor:
    operator, weights, zero = INTEGER_PRODUCTS[node.operator], node.constant(1), node.floats(3, 0.0)
    channels = channel_axis(node, operator)
    if operator == "MatMul" and scale.size > 1 and not scale.size == scale.shape[-1] == weights.shape[-1]:
        node.refuse("onnxruntime takes its scale as one for each column, which it is not")
    zero = zero.reshape(-1, *[1] * (weights.ndim - 1)) if operator == "Conv" else zero
    note_accumulators(node, weights, zero, channels)
    sums = weighted(node, operator, [on_own_range(node, x), Tensor(weights - zero)])
    return Tensor(node.math.rescale(_cover_pair_sums(node, sums, x, 1.0), scale, roundings=2), True)


def _cover_pair_sums(node: Node, sums: Neurons, x: Neurons, scale: Floats | float) -> Neurons:
    math, weights = node.math, node.constant(1)
    if weights.ndim != 2 or not pair_sums.can_saturate(weights):
        pair_sums.assume_none(node, weights)
        return sums
    node.state.assumptions[pair_sums.COVERED] = None
    if not math.argument_of("relu", x).size:
        depth = _largest(math, math.apply("relu", math.combine(node.name, [(-1.0, x.reshape(1, -1))])))
        x = math.combine(node.name, [(1.0, x), (1.0, depth.reshape(()))])
    clipped = math.affine(node.name, pair_sums.dynamic_shares(weights.T), x)
    return math.disturbed(sums, math.noise(clipped, scale * FLOAT_SHARE))


def integer_product(node: Node) -> Tensor:
    """Of a dynamically quantised tensor."""
    node.refuse("it is supported only after DynamicQuantizeLinear")


def dynamic_matmul(node: Node) -> Tensor:
    grid = grid_of(node, 2, node.constant(1).shape, axis=-1)
    note_accumulators(node, node.constant(1), grid.zero, -1)
    weights = dequantised(node.math, node.tensor(1), grid)
    sums = weighted(node, "MatMul", [on_own_range(node, node.neurons()), weights])
    return _with_bias(node, _cover_pair_sums(node, sums, node.neurons(), grid.scale.ravel()), 4)


def _with_bias(node: Node, sums: Neurons, index: int) -> Tensor:
    return Tensor(node.math.rescale(sums, 1.0, node.floats(index, 0.0)), True)


def _unpacked(packed: np.ndarray, bits: int, rows: int) -> Floats:
    """Numbers of so many bits, the lowest first in each byte."""
    parts = packed.reshape(rows, -1, 1) >> np.arange(0, 8, bits) & (2**bits - 1)
    return np.asarray(parts.reshape(rows, -1), np.float64)


def matmul_of_packed_weights(node: Node) -> Tensor:
    """2, 4 or 8 bits, computed in float32 or with activations in int8."""
    depth, width, block = (node.attribute(name) for name in ("K", "N", "block_size"))
    bits, level = node.require("bits", 4, 2, 8), node.require("accuracy_level", 0, 1, 4)
    if node.has(4) or node.tensor(0).element:
        node.refuse("neither `g_idx` nor float16 is supported")
    blocks, zero = np.arange(depth) // block, node.constant(3, np.full((width, depth), 2.0 ** (bits - 1)))
    zero = _unpacked(zero, bits, width) if zero.dtype == np.uint8 else zero.reshape(width, -1)
    grid = Grid(node.floats(2).reshape(width, -1)[:, blocks].T, zero[:, blocks].T, "")
    weights = dequantised(node.math, Tensor(_unpacked(node.constant(1), bits, width)[:, :depth].T), grid)
    x = on_symmetric_range(node, node.neurons()) if level == 4 else node.tensor(0)
    span = float(np.abs(grid.scale).max()) * 2**bits
    return _with_bias(node, unpacking_product(node, "MatMul", [x, weights], span), 5)


def unpacking_product(node: Node, operator: str, operands: list[Tensor | None], span: float) -> Neurons:
    """MatMulNBits may sum the zero points apart, so that its rounding goes by the weights' whole `span`."""
    math, x = node.math, node.as_neurons(operands[0] or node.tensor(0))
    sums, terms = weighted(node, operator, operands), x.shape[-1]
    size = np.broadcast_to(_largest(math, x), sums.shape)
    noise = math.noise(size, 2 * span * terms * math.precision.gamma(terms + 4))
    return math.disturbed(sums, noise)


OPERATORS: dict[str, Lowering] = {
    "ConvInteger": integer_product,
    "DynamicQuantizeLinear": dynamic_quantize_linear,
    "DynamicQuantizeMatMul": dynamic_matmul,
    "MatMulInteger": integer_product,
    "MatMulNBits": matmul_of_packed_weights,
}
