"""The Attention operator. Most exporters write attention out as MatMul and Softmax instead."""

import numpy as np

from encoders.lowering.node import Lowering, Node, Tensor
from encoders.network import Neurons
from encoders.operators.algebra import add_tensors
from encoders.operators.matrices import matrix_product
from encoders.operators.softmax import softmax_of

SCALE_ROUNDINGS = 6  # the standard multiplies both queries and keys by the scale's square root


def attention(node: Node) -> Neurons:
    """Grouped heads, causal and constant masks; no cache."""
    math = node.math
    node.require("softcap", 0)
    node.ignore("qk_matmul_output_mode")
    if any(node.has(index) for index in range(4, len(node.operands))):
        node.refuse("a cache of keys and values is not supported")
    heads = [node.attribute(name) for name in ("q_num_heads", "kv_num_heads", "kv_num_heads")]
    queries, keys, values = (_by_head(node.neurons(index), count) for index, count in enumerate(heads))
    keys, values = (np.repeat(x, queries.shape[1] // x.shape[1], axis=1) for x in (keys, values))
    stated = node.attribute("scale")
    scores = matrix_product(math, Tensor(queries, True), Tensor(keys.mT, True))
    scale = queries.shape[-1] ** -0.5 if stated is None else stated
    scores = math.rescale(scores, scale, roundings=SCALE_ROUNDINGS, computed=int(stated is None))
    shares = softmax_of(math, add_tensors(math, Tensor(scores, True), Tensor(_mask(node, scores.shape))))
    result = matrix_product(math, Tensor(shares, True), Tensor(values, True))
    return result if node.neurons().ndim == 4 else result.swapaxes(1, 2).reshape(len(result), result.shape[2], -1)


def _by_head(x: Neurons, heads: int) -> Neurons:
    """[batch, head, token, feature]."""
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, -1).swapaxes(1, 2)


def _mask(node: Node, shape: tuple[int, ...]) -> np.ndarray:
    mask = node.constant(3, np.zeros(shape[-1]))
    if mask.shape[-1] != shape[-1]:
        node.refuse("a mask shorter than the keys is not supported")
    mask = np.where(mask, 0.0, -np.inf) if mask.dtype == bool else mask
    return np.where(np.tri(shape[-2], shape[-1]), mask, -np.inf) if node.attribute("is_causal", 0) else mask


OPERATORS: dict[str, Lowering] = {"Attention": attention}
