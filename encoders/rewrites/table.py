"""The rewrites that onnxruntime's CPU provider makes at its default level, in releases 1.22 to 1.32.

The names of the optimisers are those of its source, in core/optimizer/graph_transformer_utils.cc.
"""

from collections.abc import Callable
from typing import NamedTuple

from encoders.lowering.node import Node
from encoders.network import Neurons
from encoders.rewrites import constants, normalisation, padding, products, quantisation
from encoders.rewrites.refusal import RuntimeDiffers
from specs.errors import UnsupportedModel


class Rewrite(NamedTuple):
    """`check` sees each node of these `operators` with its neurons, and refuses it or returns the neurons to use.

    A rewrite without a check is covered by the errors that the operators always have.
    """

    name: str
    optimisers: str
    change: str
    cover: str
    operators: tuple[str, ...] = ()
    check: Callable[[Node, Neurons], Neurons] | None = None


REWRITES = (
    Rewrite(
        "addends moved into sums",
        "MatMulAddFusion, GemmSumFusion, ConvAddFusion, ConvAddActivationFusion, NchwcTransformer",
        "A bias or a skip connection joins the dot product before it.",
        "The addend and the terms are charged each other's roundings.",
    ),
    Rewrite(
        "scales folded into weights",
        "ConvMulFusion, ConvBNFusion, MatmulBNFusion, NchwcTransformer",
        "Weights are multiplied by a later scale in advance.",
        "Both orders are covered, with underflow. Weights that would overflow are refused.",
        ("BatchNormalization", "Mul"),
        products.cover_folded_weights,
    ),
    Rewrite(
        "BatchNormalization on another axis",
        "MatmulBNFusion",
        "Older releases scale a MatMul's columns, even if a Reshape or Transpose has made another axis the channels.",
        "Refused.",
        ("BatchNormalization",),
        products.refuse_channels_across_columns,
    ),
    Rewrite(
        "scalars moved across MatMul",
        "MatMulScaleFusion",
        "Scalars before and after a MatMul become one factor after it.",
        "Each sum pays for the scalars' roundings. Overflow and underflow of the unscaled product are covered. Scalars "
        "whose own product leaves the type's range are refused.",
        ("Div", "MatMul", "Mul"),
        products.cover_moved_scale,
    ),
    Rewrite(
        "Transpose merged into a product",
        "GemmTransposeFusion, MatmulTransposeFusion",
        "A Transpose is lost before a product with a vector. Older releases read `perm=[0, 1]` as a swap.",
        "Those two forms are refused. All others are exact.",
        ("Gemm", "MatMul", "Transpose"),
        products.refuse_misread_transpose,
    ),
    Rewrite(
        "lookalikes of a normalisation",
        "LayerNormFusion, SimplifiedLayerNormFusion",
        "`x / sqrt(mean(x^p) + e) * g` becomes the standard kernel, whatever the exponent, `keepdims`, the order of "
        "operands, or the form of `e`.",
        "Refused unless it is the standard formula, with one float32 epsilon.",
        ("Mul",),
        normalisation.refuse_lookalike,
    ),
    Rewrite(
        "LayerNorm in one pass",
        "LayerNormFusion",
        "A spelt-out LayerNorm becomes a kernel that may take the variance as E[x²] − E[x]².",
        "The variance has the errors of LayerNormalization.",
        ("Add",),
        normalisation.cover_one_pass,
    ),
    Rewrite(
        "skip connection merged into LayerNorm",
        "SkipLayerNormFusion, BiasSkipLayerNormFusion, EmbedLayerNormFusion",
        "The Adds before a LayerNormalization, of embeddings too, are reordered, and its `axis` is taken to be the "
        "last.",
        "Both orders are covered. Another axis is refused.",
        ("LayerNormalization",),
        normalisation.cover_skip_connection,
    ),
    Rewrite(
        "Pad merged into pooling",
        "PadFusion",
        "A Pad of zeros becomes the next node's own padding, which MaxPool ignores (up to 1.31), and which changes "
        "what `ceil_mode` does.",
        "MaxPool may give either maximum; after a ReLU they are the same. Windows that would be dropped or counted "
        "differently are refused.",
        ("AveragePool", "MaxPool"),
        padding.cover_folded_pad,
    ),
    Rewrite(
        "GELU kernels",
        "GeluFusion, FastGeluFusion, BiasGeluFusion, QuickGeluFusion",
        "The formula becomes a kernel with constants of its own, if the model's are nearly the same, such as 1.41421.",
        "The difference is charged as rounding. An exponent that is nearly 3 is refused.",
        ("Pow",),
        constants.refuse_near_cube,
    ),
    Rewrite(
        "nearly neutral constants dropped",
        "NoopElimination",
        "A float64 addend or factor goes if it is 0 or 1 in float32.",
        "The difference is charged as rounding.",
        ("Add", "Sub"),
        constants.cover_dropped_addend,
    ),
    Rewrite(
        "attention masks rounded",
        "AttentionFusion",
        "BERT's or GPT-2's attention becomes a kernel that casts the mask to integers, and divides by the root of a "
        "head's size if the model's divisor is nearly that.",
        "Refused unless the mask is a constant of 0s and 1s. A divisor that is nearly the root is refused.",
        ("Softmax",),
        products.refuse_misread_attention,
    ),
    Rewrite(
        "quantised products on integer kernels",
        "QDQSelectorActionTransformer, QDQS8ToU8Transformer, MatMulIntegerToFloatFusion, DynamicQuantizeMatMulFusion",
        "Dequantised operands are multiplied as integers, and an int32 bias is added whatever its own scale. Where "
        "only the weights are quantised, MatMulNBits quantises the activations too. On x86 without VNNI, sums of two "
        "products saturate at 16 bits.",
        "Both roundings of a near-tie are covered, both readings of the bias, half a step of each activation, and "
        "[what saturates](quantised-models.md#saturating-sums). Scales on another axis than the output channels are "
        "refused.",
        ("Conv", "ConvTranspose", "Gemm", "MatMul"),
        quantisation.cover_integer_kernel,
    ),
    Rewrite(
        "quantised averages on integer kernels",
        "QDQSelectorActionTransformer",
        "With `count_include_pad`, the part of a window that `ceil_mode` adds is counted too.",
        "Refused where there is such a part.",
        ("AveragePool",),
        quantisation.refuse_integer_pooling,
    ),
    Rewrite(
        "float biases quantised",
        "WeightBiasQuantization",
        "The float bias of a quantised product is rounded to int32.",
        "Half a step of it is charged as rounding.",
        ("Add", "Sum"),
        quantisation.cover_added_bias,
    ),
    Rewrite(
        "quantisation added or merged",
        "WeightBiasQuantization, DoubleQDQPairsRemover, ClipQuantFusion, ReluQuantFusion",
        "Float weights between quantised tensors are quantised, also once a Pad, a scale or an addend has been folded "
        "in. Two quantisations in a row become one.",
        "Those two forms are refused. The others keep the values.",
        ("QuantizeLinear",),
        quantisation.refuse_requantised,
    ),
    Rewrite(
        "quantisation repeated after a move",
        "QDQPropagationTransformer",
        "Dequantised values that are moved or pooled are quantised again. Without a zero point, and before operator "
        "set 21, that is to uint8, so negative values become 0.",
        "That form is refused, unless the values were uint8. The others keep the values.",
        ("MaxPool", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"),
        quantisation.refuse_lost_sign,
    ),
    Rewrite(
        "reciprocals turned into divisions",
        "DivMulFusion",
        "`1 / x * y` becomes `y / x`.",
        "A division is always charged as a reciprocal and a product.",
    ),
    Rewrite(
        "activations merged into kernels",
        "ConvActivationFusion, GemmActivationFusion, FuseReluClip",
        "An activation runs inside the kernel before it, or a ReLU inside a Clip.",
        "The formula and its accuracy stay.",
    ),
    Rewrite(
        "values moved or shared",
        "ConstantFolding, ConstantSharing, CommonSubexpressionElimination, TransposeOptimizer, ReshapeFusion, "
        "GatherToSliceFusion, GatherSliceToSplitFusion, SliceConcatToSpaceToDepthFusion, NotWhereFusion, and the "
        "removal of Identity, Dropout, Cast, Slice, Expand and Unsqueeze",
        "Values keep their formulas, though sums may change their order.",
        "Any order of summation is covered.",
    ),
)

_CHECKS = {
    operator: [rewrite.check for rewrite in REWRITES if rewrite.check and operator in rewrite.operators]
    for row in REWRITES
    for operator in row.operators
}


def cover_rewrites(node: Node) -> Neurons:
    """The neurons of a node that has just been lowered, covering every way in which onnxruntime may run it."""
    result = node.result.array
    try:
        for check in _CHECKS.get(node.operator, ()):
            result = check(node, result)
    except UnsupportedModel as refusal:
        raise RuntimeDiffers(refusal.cause, place=node.place) from refusal
    return result
