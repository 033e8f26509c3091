"""The operators of ai.onnx.ml that scikit-learn's scalers, linear models and perceptrons are exported with."""

import numpy as np

from encoders.lowering.discrete import imputed
from encoders.lowering.integers import require_within
from encoders.lowering.node import Lowering, Node, Result
from encoders.network import ZERO, Error, Neurons
from encoders.operators.reductions import REDUCERS
from encoders.operators.shapes import identity
from encoders.operators.softmax import softmax_of
from specs.errors import UnsupportedModel

NORMALISER_ROUNDINGS = 4


def features(node: Node, index: int = 0) -> Neurons:
    """[row, feature], rounded to float32 as these operators do."""
    x = node.math.rescale(node.neurons(index), roundings=int(node.state.mixed))
    return x.reshape(len(x) if x.ndim > 1 else 1, -1)


def scaler(node: Node) -> Neurons:
    x, offset, scale = node.neurons(), np.array(node.attribute("offset", [0.0])), node.attribute("scale", [1.0])
    scaled = node.math.rescale(node.math.rescale(x, shift=-offset), scale, roundings=int(node.state.mixed))
    if node.state.discrete.cuts and np.isfinite(node.state.missing_below(x)).any():
        if min(scale) <= 0:
            node.refuse("it reverses values that may be missing")
        node.state.discrete.carry_missing(x, scaled, np.float32, offset, np.array(scale))
    return scaled


def _linear_scores(node: Node) -> Neurons:
    x = features(node)
    weights = np.reshape(node.attribute("coefficients"), (-1, x.shape[-1]))
    return node.math.rescale(node.math.matrix(weights, x), shift=node.attribute("intercepts") or 0.0)


def linear_regressor(node: Node) -> Neurons:
    node.ignore("targets")
    node.require("post_transform", "NONE")
    return _linear_scores(node)


def linear_classifier(node: Node) -> list[Result]:
    """The scores, not the label."""
    node.ignore("classlabels_ints", "classlabels_strings", "multi_class")
    scores, transform = _linear_scores(node), node.require("post_transform", "NONE", "LOGISTIC", "SOFTMAX")
    if scores.shape[-1] == 1:
        node.refuse("a single row of coefficients is not supported")
    if transform != "NONE":
        scores = node.math.apply("sigmoid", scores) if transform == "LOGISTIC" else softmax_of(node.math, scores)
    return [UnsupportedModel("a label is not continuous: use the scores", place=node.place), scores]


def normaliser(node: Node) -> Neurons:
    """No proof where the norm can be 0."""
    math, x, norm = node.math, features(node), node.require("norm", "MAX", "L1", "L2")
    size = math.maximum(node.name, x) if norm == "MAX" else REDUCERS[f"Reduce{norm}"](math, x)
    inverse = math.apply("reciprocal", size[:, None])
    shares = math.times(x, inverse)
    if norm != "L2":
        return math.rescale(shares, roundings=NORMALISER_ROUNDINGS).reshape(node.neurons().shape)
    # onnxruntime's L2 is sqrt(x * x / sum) with the sign put back. If the quotient underflows it loses up to `lost`,
    # and if the square does, `lost * inverse`. Two terms that cancel add the latter to the relative error.
    lost, relative = 2 * math.precision.tiny**0.5, math.precision.gamma(NORMALISER_ROUNDINGS)
    terms = [(1.0, shares), (lost / relative / 2, inverse), (-lost / relative / 2, inverse)]
    return math.combine(node.name, terms, rounding=Error(relative, lost)).reshape(node.neurons().shape)


def feature_extractor(node: Node) -> Neurons:
    """Constant indices."""
    return np.atleast_2d(node.neurons()[..., node.constant(1).ravel()])


def feature_vectoriser(node: Node) -> Neurons:
    parts = [features(node, index)[:, :width] for index, width in enumerate(node.attribute("inputdimensions"))]
    widths = zip(parts, node.attribute("inputdimensions"), strict=True)
    return np.hstack([np.pad(x, [(0, 0), (0, width - x.shape[1])], constant_values=ZERO) for x, width in widths])


def imputer(node: Node) -> Neurons:
    """Of NaN only, which an input is only where the domain says that it may be missing."""
    values, x = np.array(node.attribute("imputed_value_floats", [np.nan])), node.neurons()
    node.ignore("replaced_value_int64")
    if not np.isnan(replaced := node.attribute("replaced_value_float", 0.0)):
        node.refuse(f"replacing the value {replaced:g} is not continuous")
    return imputed(node, x, np.broadcast_to(values, x.shape))


def encoder(node: Node) -> Neurons:
    """Of text, or of an input that the domain makes a category or a whole number with few values."""
    # Such a node has become a table before it gets here.
    node.refuse("it must read a category or a small whole number; declare that in `domain`, with `values` or `integer`")


def one_hot_encoder(node: Node) -> Neurons:
    """Of a category, or of a whole number that the model computes, such as a bin."""
    x, listed = node.neurons(), np.array(node.attribute("cats_int64s", []), dtype=float)
    if not len(listed) or not (node.tensor(0).integer or node.state.is_whole(x)):
        return encoder(node)
    if len(set(listed)) < len(listed):
        node.refuse("it lists a category twice")
    if not node.attribute("zeros", 1):  # onnxruntime then fails on any other value
        if np.ptp(listed) >= len(listed):
            return encoder(node)
        require_within(node, x, listed.min(), listed.max())
    reached, passed = (node.math.step(node.name, x[..., None], listed + half) for half in (-0.5, 0.5))
    return node.math.combine(node.name, [(1.0, reached), (-1.0, passed)])


def binariser(node: Node) -> Neurons:
    if node.attribute("threshold") is None:
        node.refuse("runtimes differ in their default threshold")
    return node.math.step(node.name, node.neurons(), node.attribute("threshold"))


def zip_map(node: Node) -> Result:
    """Read as its tensor of scores."""
    node.ignore("classlabels_int64s", "classlabels_strings")
    return identity(node)


OPERATORS: dict[str, Lowering] = {
    "ArrayFeatureExtractor": feature_extractor,
    "Binarizer": binariser,
    "CategoryMapper": encoder,
    "FeatureVectorizer": feature_vectoriser,
    "Imputer": imputer,
    "LabelEncoder": encoder,
    "LinearClassifier": linear_classifier,
    "LinearRegressor": linear_regressor,
    "Normalizer": normaliser,
    "OneHotEncoder": one_hot_encoder,
    "Scaler": scaler,
    "ZipMap": zip_map,
}
