"""Seeded random tree ensembles as ONNX models, and every cell of their inputs on onnxruntime."""

from itertools import product

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER")
TRANSFORMS = ("NONE", "SOFTMAX", "LOGISTIC")
THRESHOLDS = np.float32([0.1, 0.3, 0.5, 0.7])


def random_trees(rng, count, features, depth, modes=MODES[:4], outputs=1, least=-1.0):
    """A tree is a leaf's weights, or (mode, feature, threshold, if true, if false, whether NaN makes it true)."""

    def grow(left):
        if not left or (left < depth and rng.random() < 0.15):
            return rng.uniform(least, 1, outputs).astype(np.float32).tolist()
        test = str(rng.choice(modes)), int(rng.integers(features)), float(rng.choice(THRESHOLDS))
        return (*test, grow(left - 1), grow(left - 1), int(rng.integers(2)))

    return [grow(depth) for _ in range(count)]


def first_generation(trees, prefix="target", **attributes):
    """A node from x to y: a regressor or, with the prefix `class`, a classifier."""
    nodes, votes = [], []

    def add(number, tree, first):
        nodes.append(None)
        position = len(nodes) - 1
        if isinstance(tree, list):
            votes.extend((number, position - first, output, weight) for output, weight in enumerate(tree))
            nodes[position] = number, position - first, "LEAF", 0, 0.0, 0, 0, 0
        else:
            children = [add(number, child, first) for child in tree[3:5]]
            nodes[position] = number, position - first, *tree[:3], *children, tree[5]
        return position - first

    for number, tree in enumerate(trees):
        add(number, tree, len(nodes))
    names = [
        "treeids",
        "nodeids",
        "modes",
        "featureids",
        "values",
        "truenodeids",
        "falsenodeids",
        "missing_value_tracks_true",
    ]
    attributes |= {f"nodes_{name}": column for name, column in zip(names, zip(*nodes, strict=True), strict=True)}
    attributes |= {
        f"{prefix}_{name}": each
        for name, each in zip(("treeids", "nodeids", "ids", "weights"), zip(*votes, strict=True), strict=True)
    }
    if prefix == "class":
        return helper.make_node("TreeEnsembleClassifier", ["x"], ["label", "y"], domain="ai.onnx.ml", **attributes)
    attributes["n_targets"] = 1 + max(vote[2] for vote in votes)
    return helper.make_node("TreeEnsembleRegressor", ["x"], ["y"], domain="ai.onnx.ml", **attributes)


def second_generation(trees, outputs=1, dtype=np.float32, also_in_sets=THRESHOLDS[-1], **attributes):
    """Tree k gives its leaves' first weight to output k % outputs."""
    nodes, leaves = [], []

    def add(number, tree):
        if isinstance(tree, list):
            leaves.append((number % outputs, tree[0]))
            return len(leaves) - 1, 1
        nodes.append(None)
        position = len(nodes) - 1
        nodes[position] = MODES.index(tree[0]), *tree[1:3], *add(number, tree[3]), *add(number, tree[4]), tree[5]
        return position, 0

    roots = [add(number, tree)[0] for number, tree in enumerate(trees)]
    names = [
        "modes",
        "featureids",
        "splits",
        "truenodeids",
        "trueleafs",
        "falsenodeids",
        "falseleafs",
        "missing_value_tracks_true",
    ]
    attributes |= {f"nodes_{name}": column for name, column in zip(names, zip(*nodes, strict=True), strict=True)}
    attributes["leaf_targetids"], attributes["leaf_weights"] = zip(*leaves, strict=True)
    if members := [value for node in nodes if node[0] == 6 for value in (node[2], also_in_sets, np.nan)]:
        attributes["membership_values"] = members
    for name in {"nodes_modes", "nodes_splits", "leaf_weights", "membership_values"} & attributes.keys():
        attributes[name] = numpy_helper.from_array(np.array(attributes[name], np.uint8 if "modes" in name else dtype))
    attributes |= {"n_targets": outputs, "tree_roots": roots}
    return helper.make_node("TreeEnsemble", ["x"], ["y"], domain="ai.onnx.ml", **attributes)


def tree_model(node, features, before=(), after=(), constants=(), element=TensorProto.FLOAT):
    """`before` leads from `input` to `x`, and `after` from `y` to `output`."""
    result = element if node.op_type == "TreeEnsemble" else TensorProto.FLOAT
    graph = helper.make_graph(
        [*before, node, *after],
        "trees",
        [helper.make_tensor_value_info("input" if before else "x", element, [None, features])],
        [helper.make_tensor_value_info("output" if after else "y", result, None)],
        [numpy_helper.from_array(np.float32(value), name) for name, value in dict(constants).items()],
    )
    opsets = [
        helper.make_opsetid("", 17),
        helper.make_opsetid("ai.onnx.ml", 5 if node.op_type == "TreeEnsemble" else 3),
    ]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10).SerializeToString()


def cell_values(low=0.0, high=1.0):
    """The ends of a range, and each threshold in it with the float32 on either side."""
    near = [np.nextafter(THRESHOLDS, -1), THRESHOLDS, np.nextafter(THRESHOLDS, 1), np.float32([low, high])]
    return [value for value in np.unique(np.concatenate(near)).tolist() if low <= value <= high]


def run_grid(model, axes):
    """Every combination of these values of the inputs, and the outputs there."""
    session, points = onnxruntime.InferenceSession(model), np.array(list(product(*axes)))
    (port,) = session.get_inputs()
    rows = points.astype(np.float64 if "double" in port.type else np.float32)
    return points, session.run(None, {port.name: rows})[0].astype(np.float64)


# An ensemble that only runs: three outputs of three inputs, each the largest of its leaves.
LARGEST_LEAF = tree_model(
    first_generation(random_trees(np.random.default_rng(0), 4, 3, 2, outputs=3), aggregate_function="MAX"), 3
)
