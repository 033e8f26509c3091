"""The saturation of 16-bit sums in onnxruntime's x86 kernels for signed weights, on processors without VNNI.

They multiply activations as bytes from 0 to 255 by the stored weights, and clip each sum of two neighbouring products
to 16 bits. Other kernels do not. So what the clips can take off is an error, which is zero on a region where no pair
comes that far.
"""

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.node import Node
from encoders.network import ZERO, Floats, Neurons
from encoders.operators.convolution import windows_of

LARGEST_PAIR = 2**15 - 2  # one less than int16 holds, for the rounding of the coefficients
LARGEST_BYTE = 255
MOST_PAIRS = 1 << 18  # of a node, at all of its positions
FLOAT_SHARE = 1 + 2.0**-10  # the roundings of the scales
PAIR_RANGE = " (pair sums)"  # ends the name of the ReLUs that give what is clipped

COVERED = "16-bit sums of pairs of products saturate only as in onnxruntime's x86 kernels, or not at all."
ASSUMED = (
    "The kernels do not saturate 16-bit sums of pairs of products. Those of onnxruntime can on x86 without VNNI, "
    "since signed weights pass 7 bits: quantise with `reduce_range` or unsigned weights, or check the target."
)
ADVICE = "its 16-bit sums may saturate on this processor: quantise with `reduce_range` or unsigned weights"


def can_saturate(weights: NDArray) -> bool:
    """In some order of pairing."""
    return weights.dtype == np.int8 and 2 * LARGEST_BYTE * np.abs(weights.astype(int)).max(initial=0) > LARGEST_PAIR


def assume_none(node: Node, weights: NDArray) -> None:
    """For a product that is not covered."""
    if can_saturate(weights):
        node.state.assumptions[ASSUMED] = None


def _in_pairs(values: NDArray, filler: int) -> NDArray:
    """[..., K] -> [..., K / 2, 2]."""
    padding = [(0, 0)] * (values.ndim - 1) + [(0, values.shape[-1] % 2)]
    return np.pad(values, padding, constant_values=filler).reshape(*values.shape[:-1], -1, 2)


def _as_summed(node: Node, operator: str, x: Neurons, weights: NDArray) -> tuple[Neurons, NDArray] | None:
    """Operands [..., group, K] and weights [channel, K] in the kernel's order. A convolution has its channels last."""
    if operator == "Conv":
        windows, groups = windows_of(node, x, weights.shape[2:]), node.attribute("group", 1)
        grouped = windows.reshape(*windows.shape[:-2], groups, -1, windows.shape[-1]).mT
        return grouped.reshape(*grouped.shape[:-2], -1), np.moveaxis(weights, 1, -1).reshape(len(weights), -1)
    if operator == "ConvTranspose" or weights.ndim != 2:
        return None
    rows = x.T if node.attribute("transA", 0) else x
    return rows[..., None, :], weights if node.attribute("transB", 0) else weights.T


def cover_static(
    node: Node, operator: str, sums: Neurons, x: Neurons, step: float, lowest: float, weights: NDArray, scale: Floats
) -> Neurons:
    """`sums`, give or take what is clipped. The byte b stands for `lowest + b * step` in x; `scale` is by channel."""
    if not can_saturate(weights):
        return sums
    math, summed = node.math, _as_summed(node, operator, x, weights)
    if summed is None:
        node.state.assumptions[ASSUMED] = None
        return sums
    operands, pairs = _in_pairs(summed[0], ZERO), _in_pairs(summed[1].astype(np.float64), 0)
    is_large = LARGEST_BYTE * np.abs(pairs.sum(axis=-1)) > LARGEST_PAIR  # so both have one sign
    width = int(is_large.sum(axis=1).max())
    node.state.assumptions[ASSUMED if sums.size * width > MOST_PAIRS else COVERED] = None
    if not 0 < sums.size * width <= MOST_PAIRS:
        return sums
    channel, pair = np.nonzero(is_large)
    sizes, read = (
        np.abs(pairs[channel, pair]) / step,
        operands[..., channel * operands.shape[-3] // len(pairs), pair, :],
    )
    terms = [(sizes[:, side], read[..., side]) for side in (0, 1)]
    beyond = math.combine(node.name, terms, -lowest * sizes.sum(axis=1) - LARGEST_PAIR)
    clipped = np.full((*beyond.shape[:-1], len(pairs), width), ZERO)
    slot = is_large.cumsum(axis=1)[channel, pair] - 1
    clipped[..., channel, slot] = math.elementwise(node.name + PAIR_RANGE, "relu", beyond)
    unit = step * scale * abs(node.attribute("alpha", 1.0)) * FLOAT_SHARE
    noise = math.noise(math.total(clipped), unit)
    return math.disturbed(sums, np.moveaxis(noise, -1, 1) if operator == "Conv" else noise)


def dynamic_shares(weights: NDArray) -> Floats:
    """[channel, K]: times the operands' heights t above the low end of their range, at least what is clipped.

    With a range of width W, a byte is at most 255 t / W + 1. So weights of sizes a and b lose at most
    a t + b t' - 127.4 W, and W is at least the mean (a t + b t') / (a + b).
    """
    pairs = _in_pairs(weights.astype(np.float64), 0)
    totals = np.abs(pairs.sum(axis=-1, keepdims=True))
    shares = np.where(LARGEST_BYTE * totals > LARGEST_PAIR, 1 - 127.4 / totals.clip(1), 0.0)
    return np.asarray((np.abs(pairs) * shares).reshape(len(weights), -1)[:, : weights.shape[1]])
