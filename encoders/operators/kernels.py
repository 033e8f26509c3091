"""Support vector machines of ai.onnx.ml, with a linear, polynomial, sigmoid or RBF kernel."""

from itertools import combinations

import numpy as np

from encoders.lowering.node import Lowering, Node, Result
from encoders.network import Floats, Neurons
from encoders.operators.classical import features
from specs.errors import UnsupportedModel

HIGHEST_DEGREE = 3  # up to which onnxruntime multiplies, and does not call `pow`


def _kernel(node: Node, vectors: Floats) -> Neurons:
    """[row, vector]: `x.v`, `(gamma x.v + c)^d`, `tanh(gamma x.v + c)` or `exp(-gamma |x - v|^2)`."""
    math, x = node.math, features(node)
    gamma, shift, degree = node.attribute("kernel_params", [0.0, 0.0, 0.0])
    kind = node.require("kernel_type", "LINEAR", "POLY", "SIGMOID", "RBF")
    vectors = vectors.reshape(-1, x.shape[-1])
    if kind == "RBF":
        math.share(x)
        squares = math.apply("square", math.rescale(x[:, None], shift=-vectors))
        return math.apply("exp", math.rescale(math.total(squares), -gamma))
    if kind == "LINEAR":
        return math.matrix(vectors, x)
    inner = math.rescale(math.matrix(vectors, x), gamma, shift)
    if kind == "SIGMOID":
        return math.apply("tanh", inner)
    if degree not in range(1, HIGHEST_DEGREE + 1):
        node.refuse(f"a polynomial kernel of degree {degree:g} is not supported")
    math.share(inner)
    power = inner
    for _ in range(int(degree) - 1):
        power = math.times(power, inner)
    return power


def _floats(node: Node, name: str) -> Floats:
    return np.array(node.attribute(name, []), np.float64)


def regressor(node: Node) -> Neurons:
    """Not of one class."""
    node.require("post_transform", "NONE")
    node.require("one_class", 0)
    if not node.attribute("n_supports", 0):
        node.refuse("it has no support vectors")
    kernel = _kernel(node, _floats(node, "support_vectors"))
    return node.math.rescale(node.math.matrix(_floats(node, "coefficients")[None], kernel), shift=_floats(node, "rho"))


def classifier(node: Node) -> list[Result]:
    """The score of each pair of classes; not the label, and not probabilities."""
    node.ignore("classlabels_ints", "classlabels_strings")
    node.require("post_transform", "NONE")
    counts = node.attribute("vectors_per_class", [])
    if len(counts) < 2 or node.attribute("prob_a") or node.attribute("prob_b"):
        node.refuse("its probabilities come from an iteration; export it with `probability=False`")
    owner = np.repeat(np.arange(len(counts)), counts)
    dual = _floats(node, "coefficients").reshape(len(counts) - 1, len(owner))
    pairs = combinations(range(len(counts)), 2)
    weights = np.array([dual[other - 1] * (owner == one) + dual[one] * (owner == other) for one, other in pairs])
    sums = node.math.matrix(weights, _kernel(node, _floats(node, "support_vectors")))
    scores = node.math.rescale(sums, shift=_floats(node, "rho"))
    if len(counts) == 2:
        node.math.share(scores)
        scores = np.hstack([node.math.rescale(scores, -1.0), scores])
    return [UnsupportedModel("a label is not continuous: use the scores", place=node.place), scores]


OPERATORS: dict[str, Lowering] = {"SVMClassifier": classifier, "SVMRegressor": regressor}
