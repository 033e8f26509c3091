"""Quantised operators. A tensor of integers is neurons that hold those integers, and rounding to them is exact.

An integer kernel is lowered as its float simulation: dequantise, the float operator, quantise. Its errors are wide
enough for both, so where the two can round a near-tie differently, either result is covered.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.matching import moves_behind
from encoders.lowering.node import Lowering, Node, Tensor
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import Error, Floats, Neurons
from encoders.operators import algebra, convolution, matrices, pair_sums, piecewise, pooling, softmax
from encoders.operators.windows import read_geometry, window_coordinates
from encoders.precision import stored
from encoders.protobuf import type_name

BYTES = ("int8", "uint8")
INTEGERS = (*BYTES, "int16", "uint16")
WEIGHTED = ("Conv", "ConvTranspose", "Gemm", "MatMul")
# Between values on one grid, these give values on that grid.
SELECTING = ("GlobalMaxPool", "MaxPool", "Relu")
# onnxruntime may move a pair of Q and DQ across these, or merge them into the next node.
PROPAGATING = (*SELECTING, "Gather", "Pad", "Split")
# Their integer kernels interpolate integers or look values up, and may be a whole step from the simulation.
COARSE = ("QLinearSoftmax", "Resize", "Softmax")
KERNEL_ROUNDINGS = 6  # of a kernel's multiplier, of its sum's conversion to float, and of dequantised operands
BELOW_RANGE, ABOVE_RANGE = " (lower end)", " (upper end)"  # end the names of the ReLUs that saturate a result
LARGEST_SUM = 2**31 - 1
# Which operand is the scale of the result. For the other operators it is operand 3.
RESULT_SCALES = {"QLinearConcat": 0, "QuantizeLinear": 1, "QGemm": 7} | dict.fromkeys(
    ("QLinearAdd", "QLinearConv", "QLinearMatMul", "QLinearMul"), 6
)

ASSUMPTION = (
    "Quantised layers run as ONNX defines them, simulated in float32 or on integer kernels whose accumulators do not "
    "overflow. They requantise to the nearest step with a multiplier as accurate as float32, and saturate."
)


class Grid(NamedTuple):
    """The integer q stands for `(q - zero) * scale`. Both broadcast with the tensor."""

    scale: Floats
    zero: Floats
    element: str

    def same_as(self, other: "Grid") -> bool:
        return self.element == other.element and self.scale.size == 1 and all(map(np.array_equal, self[:2], other[:2]))


def grid_of(node: Node, first: int, shape: tuple[int, ...] = (), element: str = "", axis: int = 0) -> Grid:
    """The scale at operand `first` and the zero point after it: one for all, one along `axis`, or one a block."""
    scale, zero = node.floats(first), node.floats(first + 1, 0.0)
    if not (np.isfinite(scale) & (scale > 0)).all():
        node.refuse("a scale is not a positive number")
    block = node.attribute("block_size", 0)

    def spread(values: Floats) -> Floats:
        if values.size == 1:
            return values.reshape(())
        if block:
            return values.take(np.arange(shape[axis]) // block, axis)
        return values if values.ndim > 1 else values.reshape(-1, *[1] * (len(shape) - 1 - axis % len(shape)))

    return Grid(spread(scale), spread(zero), node.constant(first + 1).dtype.name if node.has(first + 1) else element)


def linear_grid(node: Node) -> Grid:
    """That of a QuantizeLinear or a DequantizeLinear."""
    source, stated = node.tensor(0), node.attribute("output_dtype", 0)
    element = (type_name(stated) if stated else "uint8") if node.operator == "QuantizeLinear" else source.element
    return grid_of(node, 1, source.array.shape, element, node.attribute("axis", 1))


class GridCut(NamedTuple):
    """A tensor that its node rounds to a fixed grid."""

    place: str
    shape: tuple[int, ...]
    grid: Grid
    operands: Sequence[str]  # the names of its scale and zero point
    dtype: np.dtype  # of the scale


def grid_cut(q: Tensor) -> GridCut | None:
    node = q.producer
    if not (node and node.operator in OPERATORS and q.variable and q.element in INTEGERS and q.array.size):
        return None
    first = RESULT_SCALES.get(node.operator, 3)
    if node.operator == "QuantizeLinear":
        grid, source = linear_grid(node), dequantiser(node.tensor(0), SELECTING)
        if source and linear_grid(source).same_as(grid):
            return None
    elif (grid := grid_of(node, first, element="uint8")).element != q.element or grid.scale.size > 1:
        return None  # no QuantizeLinear with these operands gives it
    return GridCut(node.place, q.array.shape, grid, node.proto.input[first : first + 2], node.constant(first).dtype)


def _chain(tensor: Tensor, through: Sequence[str]) -> Iterator[Tensor]:
    """The tensor, then each earlier one that it is made from by moves and by these operators."""
    while True:
        yield from (behind := list(moves_behind(tensor)))
        if not (node := behind[-1].producer) or node.operator not in through:
            return
        tensor = node.tensor(0)


def dequantiser(tensor: Tensor, through: Sequence[str] = ()) -> Node | None:
    """The DequantizeLinear whose values the tensor holds, perhaps moved about or passed `through` these operators."""
    node = [*_chain(tensor, through)][-1].producer
    return node if node and node.operator == "DequantizeLinear" else None


def dequantised(math: RoundingBuilder, q: Tensor, grid: Grid) -> Tensor:
    """`(q - zero) * scale`, which float64 holds exactly for 16 bits."""
    if not q.variable:
        return Tensor((q.array.astype(np.float64) - grid.zero) * grid.scale)
    return Tensor(math.rescale_whole(q.array, grid.scale, grid.zero), True)


def quantised(node: Node, x: Neurons, grid: Grid, slop: float = 0.0) -> Tensor:
    """`clip(round(x / scale) + zero)`, where the kernel's operand of the rounding may be `slop` steps off."""
    if grid.element not in INTEGERS:
        node.refuse(f"activations of type {grid.element} are not supported, only {', '.join(INTEGERS)}")
    math, name, limits = node.math, node.name, np.iinfo(grid.element)
    node.state.assumptions[ASSUMPTION] = None
    is_relu = (grid.zero == limits.min).all()  # the clip at the lower end
    if is_relu and (before := math.argument_of("relu", x)).size:
        math.bypass(x)
        x = before
    steps = math.rescale(x, 1 / grid.scale, grid.zero - limits.min, roundings=2, computed=1)
    if slop:
        math.charge(steps, Error(absolute=slop))
    above = math.elementwise(name if is_relu else name + BELOW_RANGE, "relu", math.whole(name, steps, "round"))
    excess = math.elementwise(name + ABOVE_RANGE, "relu", math.combine(name, [(1.0, above)], limits.min - limits.max))
    return Tensor(math.combine(name, [(1.0, above), (-1.0, excess)], limits.min), True, element=grid.element)


def _kernel_slop(math: RoundingBuilder, operator: str, operands: Sequence[Grid], result: Grid) -> float:
    """In steps of the result. An elementwise kernel multiplies its zero points out, so its terms span whole ranges."""
    if not operands or result.element not in INTEGERS:
        return 0.0
    ranges = [float(grid.scale.max()) * 2.0 ** np.iinfo(grid.element).bits for grid in (*operands, result)]
    span = (np.prod(ranges[:-1]) if operator.endswith("Mul") else 0.0) + sum(ranges)
    return float(math.precision.gamma(2 * KERNEL_ROUNDINGS) * span / result.scale.min()) + (operator in COARSE)


def quantize_linear(node: Node) -> Tensor:
    """To 8 or 16 bits, signed or unsigned; per tensor, axis or block."""
    node.ignore("saturate")  # it concerns float8
    node.require("precision", 0)
    x, grid, math = node.tensor(0), linear_grid(node), node.math
    behind = list(_chain(x, SELECTING))
    is_intact = not any(each.element or each.integer is not None for each in behind)  # no cast has moved it
    if is_intact and (source := dequantiser(x, SELECTING)) and linear_grid(source).same_as(grid):
        whole = math.combine(node.name, [(1 / grid.scale, x.array)], grid.zero, slack=stored(1))
        return Tensor(whole, True, element=grid.element)
    *between, producer = (each.producer for each in _chain(x, (*PROPAGATING, "Clip")))
    # onnxruntime drops a Clip whose limits are within epsilon of the grid's.
    clips = sum(each.operator == "Clip" for each in between if each)
    slop = clips * 4 * math.precision.unit / float(grid.scale.min())
    if producer and producer.operator not in WEIGHTED:
        sources = (dequantiser(each, PROPAGATING) for each in producer.operands if isinstance(each, Tensor))
        grids = [_with_type(linear_grid(each), each.tensor(0)) for each in sources if each]
        slop += _kernel_slop(math, producer.operator, [each for each in grids if each.element in INTEGERS], grid)
    return quantised(node, math.narrowed(x.array) if x.element else x.array, grid, slop)  # a quotient in float16


def _with_type(grid: Grid, q: Tensor) -> Grid:
    return grid if q.variable else grid._replace(element=q.array.dtype.name)


def dequantize_linear(node: Node) -> Tensor:
    """Weights may also have 4 or 32 bits."""
    q, grid, stated = node.tensor(0), linear_grid(node), node.attribute("output_dtype", 0)
    element = type_name(stated) if stated else node.constant(1).dtype.name
    if element not in ("float16", "float32") or (q.variable and q.element not in INTEGERS):
        node.refuse("it must take the result of a quantised operator or a constant, and give float32 or float16")
    values = dequantised(node.math, q, grid)
    if not q.variable:
        return Tensor(np.asarray(values.array, element))
    return replace(values, element="float16" if element == "float16" else "")


def as_quantised(operand: Tensor) -> Tensor:
    """Integers of 8 or 16 bits from elsewhere, such as a model's input, as a quantised operator reads them."""
    if operand.integer is None or operand.integer.name not in INTEGERS:
        return operand
    return Tensor(operand.array, True, operand.producer, operand.integer.name)


def with_operands(node: Node, operands: Sequence[Tensor | None], operator: str = "") -> Node:
    """The node, attributes included, as a float operator would see it."""
    view = copy(node)
    view.operands, view.operator = operands, operator or node.operator
    return view


def note_accumulators(node: Node, weights: NDArray, zero: Floats, channels: int, bias: Floats | float = 0.0) -> None:
    """Refuse 8-bit weights whose int32 sums can wrap around."""
    node.state.assumptions[ASSUMPTION] = None
    if weights.dtype.name not in BYTES:
        return
    sums = np.moveaxis(np.abs(weights - zero), channels, 0).reshape(weights.shape[channels], -1).sum(axis=1)
    sizes = np.abs(bias).ravel()
    if (255 * sums + (sizes if sizes.size == sums.size else sizes.max()) > LARGEST_SUM).any():
        node.refuse("an integer kernel's int32 sums can overflow")


def cover_pair_sums(node: Node, operator: str, sums: Neurons, x: Tensor, own: Grid, q: NDArray, grid: Grid) -> Neurons:
    """For the product of x, which is dequantised from its `own` grid, with the stored weights q."""
    if x.variable and own.element in BYTES and own.scale.size == own.zero.size == 1:
        step, lowest = float(own.scale), float((np.iinfo(own.element).min - own.zero) * own.scale)
        by_channel = np.moveaxis(np.broadcast_to(grid.scale, q.shape), channel_axis(node, operator), 0)
        scale = by_channel.reshape(len(by_channel), -1).max(axis=1)
        return pair_sums.cover_static(node, operator, sums, x.array, step, lowest, q, scale)
    pair_sums.assume_none(node, q)
    return sums


def channel_axis(node: Node, operator: str) -> int:
    """The weights' axis of output channels."""
    return {"Conv": 0, "ConvTranspose": 1, "Gemm": -1 + node.attribute("transB", 0), "MatMul": -1}[operator]


def weighted(node: Node, operator: str, operands: Sequence[Tensor | None]) -> Neurons:
    """The float operator on dequantised operands, with the errors of an integer kernel too."""
    result = PRODUCTS[operator](with_operands(node, operands, operator))
    node.math.charge(result, node.math.precision.error(KERNEL_ROUNDINGS))
    return result


def _operand(node: Node, index: int, axis: int = 0) -> tuple[Tensor, Grid]:
    """An operand that its scale and zero point follow."""
    q = node.tensor(index)
    grid = _with_type(grid_of(node, index + 1, q.array.shape, q.element, axis), q)
    if grid.element not in INTEGERS or (q.variable and q.element not in INTEGERS):
        node.refuse("its operands must be the results of quantised operators, or constants")
    return dequantised(node.math, q, grid), grid


def _linear_product(node: Node, operator: str, bias_at: int, result_at: int) -> Tensor:
    channels = channel_axis(node, operator)
    (x, x_grid), (weights, grid) = _operand(node, 0), _operand(node, 3, channels)
    if not weights.variable:
        note_accumulators(node, node.constant(3), grid.zero, channels, node.floats(bias_at, 0.0))
    bias = None
    if node.has(bias_at):
        bias = Tensor(node.floats(bias_at) * (x_grid.scale * grid.scale).ravel() * node.attribute("alpha", 1.0))
    result = weighted(node, operator, [x, weights, bias])
    if bias:
        node.math.charge(result, stored(3), slack=True)
    if not weights.variable:
        result = cover_pair_sums(node, operator, result, x, x_grid, node.constant(3), grid)
    return quantised(node, result, grid_of(node, result_at)) if node.has(result_at) else Tensor(result, True)


def linear_matmul(node: Node) -> Tensor:
    return _linear_product(node, "MatMul", 8, 6)


def linear_convolution(node: Node) -> Tensor:
    node.require("channels_last", 0)
    return _linear_product(node, "Conv", 8, 6)


def linear_gemm(node: Node) -> Tensor:
    return _linear_product(node, "Gemm", 6, 7)


def _simulated(lowering: Callable[[Node], Neurons], operator: str, count: int = 1) -> Lowering:
    """An operator whose `count` operands and result each have a scale and a zero point."""

    def lower(node: Node) -> Tensor:
        node.require("channels_last", 0)
        operands, grids = zip(*(_operand(node, 3 * index) for index in range(count)), strict=True)
        view, grid = with_operands(node, operands, operator), grid_of(node, 3 * count, element=grids[0].element)
        view.opset = node.attribute("opset", node.opset)
        return quantised(node, lowering(view), grid, _kernel_slop(node.math, node.operator, grids, grid))

    return lower


def refuse_overhang(node: Node) -> None:
    """QLinearAveragePool counts the part of a window that `ceil_mode` adds as padding, and AveragePool does not."""
    coordinates, padded_ends = window_coordinates(node, read_geometry(node), node.tensor(0).array.shape[2:])
    overhangs = any(along.max() >= end for along, end in zip(coordinates, padded_ends, strict=True))
    if overhangs and node.attribute("count_include_pad", 0):
        node.refuse("on integers, onnxruntime also counts the part of a window that ceil_mode adds")


def _average_pool(node: Node) -> Neurons:
    refuse_overhang(node)
    return pooling.average_pool(node)


def _softmax(node: Node) -> Neurons:
    """Its `axis` is the last by default, whatever its `opset`."""
    if node.attribute("axis") is None:
        return softmax.softmax_of(node.math, node.neurons())
    return softmax.softmax(node)


def linear_concat(node: Node) -> Tensor:
    grid, parts = grid_of(node, 0), []
    for index in range(2, len(node.operands), 3):
        x, own = _operand(node, index)
        slop = _kernel_slop(node.math, node.operator, [own], grid)
        parts.append(
            node.neurons(index) if own.same_as(grid) else quantised(node, node.as_neurons(x), grid, slop).array
        )
    return Tensor(np.concatenate(parts, node.attribute("axis")), True, element=grid.element)


PRODUCTS: dict[str, Callable[[Node], Neurons]] = {
    "Conv": convolution.convolution,
    "Gemm": matrices.gemm,
    "MatMul": matrices.matmul,
}

OPERATORS: dict[str, Lowering] = {
    "DequantizeLinear": dequantize_linear,
    "QGemm": linear_gemm,
    "QLinearAdd": _simulated(algebra.add, "Add", 2),
    "QLinearAveragePool": _simulated(_average_pool, "AveragePool"),
    "QLinearConcat": linear_concat,
    "QLinearConv": linear_convolution,
    "QLinearGlobalAveragePool": _simulated(pooling.global_pool, "GlobalAveragePool"),
    "QLinearLeakyRelu": _simulated(piecewise.leaky_relu, "LeakyRelu"),
    "QLinearMatMul": linear_matmul,
    "QLinearMul": _simulated(algebra.multiply, "Mul", 2),
    "QLinearSigmoid": _simulated(lambda node: node.math.apply("sigmoid", node.neurons()), "Sigmoid"),
    "QLinearSoftmax": _simulated(_softmax, "Softmax"),
    "QuantizeLinear": quantize_linear,
}
