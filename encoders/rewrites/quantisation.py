"""Rewrites of QuantizeLinear and DequantizeLinear, and of the nodes between them."""

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.matching import before_moves, before_no_ops, constant_step, made_by, moves_behind
from encoders.lowering.node import Node, Tensor
from encoders.network import Error, Floats, Neurons
from encoders.operators import pair_sums
from encoders.operators.dynamic import on_symmetric_range, unpacking_product
from encoders.operators.quantised import (
    BYTES,
    KERNEL_ROUNDINGS,
    LARGEST_SUM,
    PROPAGATING,
    WEIGHTED,
    channel_axis,
    cover_pair_sums,
    dequantiser,
    linear_grid,
    note_accumulators,
    refuse_overhang,
)
from encoders.protobuf import DEFAULT_DOMAINS

TYPED_QUANTISATION = 21  # the first operator set in which QuantizeLinear has `output_dtype`


def cover_integer_kernel(node: Node, result: Neurons) -> Neurons:
    """A product of dequantised operands may run on their integers, and one with dequantised weights on MatMulNBits."""
    if not (source := dequantiser(node.tensor(1))):
        return result
    if _may_be_packed(node, source):
        result = _cover_packed_weights(node, source)
    if not (activations := dequantiser(node.tensor(0), PROPAGATING)):
        return result
    _refuse_scales_across_channels(node, source)
    node.math.charge(result, node.math.precision.error(KERNEL_ROUNDINGS))
    if node.has(2) and not node.is_variable(2):
        _cover_bias(node, node.tensor(2), result)
    if source.is_variable(0):
        if source.tensor(0).element == "int8":
            node.state.assumptions[pair_sums.ASSUMED] = None
        return result
    weights, grid = source.constant(0), linear_grid(source)
    _note_accumulators(node, source)
    if node.tensor(1).producer is source:
        return cover_pair_sums(node, node.operator, result, node.tensor(0), linear_grid(activations), weights, grid)
    pair_sums.assume_none(node, weights)
    return result


def _as_read(product: Node, source: Node, values: NDArray) -> NDArray | None:
    """Values for the weights that `source` dequantises, moved as those are. None if a move drops or repeats some."""
    values = np.broadcast_to(values, source.result.array.shape)
    for moved in [*moves_behind(product.tensor(1))][-2::-1]:
        if moved.array.size != values.size:
            return None
        if moved.producer and moved.producer.operator == "Transpose":
            values = values.transpose(moved.producer.attribute("perm"))
        values = values.reshape(moved.array.shape)
    return values


def _refuse_scales_across_channels(product: Node, source: Node) -> None:
    scale = linear_grid(source).scale
    if scale.size == 1 or source.attribute("block_size", 0) or product.operator == "ConvTranspose":
        return
    if (places := _as_read(product, source, np.arange(scale.size).reshape(scale.shape))) is not None:
        by_channel = np.moveaxis(places, channel_axis(product, product.operator), -1)
        if (by_channel != by_channel[(0,) * (places.ndim - 1)]).any():
            product.refuse(
                f"onnxruntime applies the scales of {source.place} by output channel, which is not their axis"
            )


def _note_accumulators(product: Node, source: Node, bias: Floats | float = 0.0) -> None:
    weights, zero = source.constant(0), linear_grid(source).zero
    moved, moved_zero = (_as_read(product, source, each) for each in (weights, zero))
    if moved is None or moved_zero is None:
        note_accumulators(product, weights, zero, 0, np.abs(bias).max())
    else:
        note_accumulators(product, moved, moved_zero, channel_axis(product, product.operator), bias)


def _may_be_packed(node: Node, source: Node) -> bool:
    """It is not where both operands come straight from 8 bits, or where a Gemm is left to transpose one."""
    if node.operator not in ("Gemm", "MatMul") or source.is_variable(0) or not node.is_variable(0):
        return False
    transposed = [node.tensor(index) for index, flag in enumerate(("transA", "transB")) if node.attribute(flag, 0)]
    if any(each.producer and each.producer.operator == "Transpose" for x in transposed for each in moves_behind(x)):
        node.refuse("onnxruntime may cancel its transposition with a Transpose, and quantise its activations")
    maker = node.tensor(0).producer
    is_narrow = maker and maker.operator == "DequantizeLinear" and maker.tensor(0).element in BYTES
    on_bytes = is_narrow and source.constant(0).dtype.name in BYTES and not source.attribute("block_size", 0)
    return not (transposed or on_bytes)


def _cover_packed_weights(node: Node, source: Node) -> Neurons:
    operands = [on_symmetric_range(node, node.neurons()), node.tensor(1), node.tensor(2) if node.has(2) else None]
    span = float(linear_grid(source).scale.max()) * 2**8
    return unpacking_product(node, node.operator, operands, span)


def cover_added_bias(node: Node, result: Neurons) -> Neurons:
    """An addend after a product may become its bias."""
    step = constant_step(node, "Add", "Sum")
    if step and (product := before_moves(step[0]).producer) and product.operator in WEIGHTED:
        _cover_bias(product, step[1], result)
    return result


def _cover_bias(product: Node, bias: Tensor, result: Neurons) -> None:
    """A kernel adds the bias's integers to its sum, whatever their own scale. A float bias is rounded to such."""
    sources = [dequantiser(product.tensor(index), PROPAGATING) for index in (0, 1)]
    if not (sources[0] and sources[1]):
        return
    unit = (linear_grid(sources[0]).scale.max() * linear_grid(sources[1]).scale).ravel()
    values, alpha = bias.array.astype(np.float64).ravel(), product.attribute("alpha", 1.0)
    if unit.size > 1 and values.size not in (1, unit.size):
        unit = unit.max(keepdims=True)
    if (stored := dequantiser(bias)) and stored.constant(0).dtype == np.int32:
        whole = stored.floats(0).ravel()
        gap = np.abs(whole * unit * alpha - values)
    elif ((whole := np.abs(values) / unit) < LARGEST_SUM).all():
        gain = max(abs(alpha), abs(product.attribute("beta", 1.0)))  # on an integer kernel, and off it
        gap = (unit / 2 + np.abs(values) * product.math.precision.gamma(3)) * gain + np.abs(values * (alpha - 1))
    else:
        product.refuse("onnxruntime may round its bias to int32, which cannot hold it")
    if sources[0].tensor(0).element in BYTES and not sources[1].is_variable(0):
        _note_accumulators(product, sources[1], whole)
    product.math.charge(result, Error(absolute=float(gap.max()) * (1 + 2.0**-20)))


def refuse_integer_pooling(node: Node, result: Neurons) -> Neurons:
    if dequantiser(node.tensor(0), PROPAGATING):
        refuse_overhang(node)
    return result


def refuse_lost_sign(node: Node, result: Neurons) -> Neurons:
    """The QuantizeLinear that onnxruntime puts after this node gives uint8, unless it can state another type."""
    source = dequantiser(node.tensor(0))
    if not source or source.has(2) or source.tensor(0).element == "uint8" or linear_grid(source).scale.size > 1:
        return result
    if node.opset < TYPED_QUANTISATION or source.proto.domain not in DEFAULT_DOMAINS:
        node.refuse(f"onnxruntime may quantise its result to uint8: give {source.place} a zero point")
    return result


def refuse_requantised(node: Node, result: Neurons) -> Neurons:
    x = node.tensor(0)
    earlier = made_by(x, "DequantizeLinear")
    if earlier and made_by(earlier.tensor(0), "QuantizeLinear") and linear_grid(earlier).scale.size == 1:
        before, after = linear_grid(earlier), linear_grid(node)
        if before.element == after.element and after.scale.size == 1 and not before.same_as(after):
            node.refuse("onnxruntime merges it with the quantisation just before it, on a third scale: keep only one")
    source, is_scaled = before_moves(x).producer, False
    while source:  # back through all that may be folded into a product, or dropped
        step = constant_step(source, "Add", "Mul", "Sum")
        if not step and source.operator not in (*PROPAGATING, "BatchNormalization", "Clip"):
            break
        is_scaled = is_scaled or source.operator == "Mul"
        source = before_moves(step[0] if step else source.tensor(0)).producer
    has_bias = before_no_ops(x).producer is not source
    if (
        source
        and source.operator in (("Conv",) if is_scaled else WEIGHTED)
        and (source.operator != "MatMul" or has_bias)
    ):
        is_float = not source.is_variable(1) and not dequantiser(source.tensor(1))
        if is_float and dequantiser(source.tensor(0), PROPAGATING):
            node.refuse(
                f"onnxruntime quantises the float weights of {source.place}, since it lies between quantised tensors: "
                "quantise them in the file"
            )
    return result
