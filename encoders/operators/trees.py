"""The tree ensembles of ai.onnx.ml, as XGBoost, LightGBM and scikit-learn are exported.

Where the standard is vague, above all for two classes, these follow onnxruntime.
"""

from dataclasses import dataclass
from itertools import count as numbers_from

import numpy as np
from numpy.typing import NDArray

from encoders.lowering.node import Lowering, Node, Result
from encoders.network import EXACT, LEAF, ZERO, Ensemble, Error, Floats, Neurons
from encoders.operators.softmax import softmax_of
from specs.errors import UnsupportedModel

Ints = NDArray[np.int64]

MAX_DEPTH = 2000
MAX_LEAF_VALUES = 50_000_000  # nodes times outputs
# In the order of TreeEnsemble's codes.
MODES = ("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ", "BRANCH_MEMBER")
AT_MOST, BELOW, AT_LEAST, ABOVE, EQUAL, UNEQUAL, MEMBER = range(len(MODES))
AGGREGATES = ("AVERAGE", "SUM", "MIN", "MAX")


@dataclass(frozen=True)
class Table:
    """Nodes as the file has them, in one numbering for all trees."""

    roots: Ints
    mode: Ints  # LEAF for a leaf
    feature: Ints
    threshold: Floats
    children: Ints  # [N, 2]: if the test is true, and if it is false
    missing_is_true: NDArray[np.bool_]
    votes: tuple[Ints, Ints, Floats]  # leaf, output and weight
    members: dict[int, Floats]  # by node


def _listed(node: Node, name: str, element: type = np.int64) -> NDArray:
    """An attribute that the first generation gives as a list or, for float64, as a tensor."""
    return np.ravel(np.asarray(node.attribute(f"{name}_as_tensor", node.attribute(name, [])), element))


def _missing_is_true(node: Node, count: int) -> NDArray[np.bool_]:
    given = _listed(node, "nodes_missing_value_tracks_true") == 1
    return np.pad(given[:count], (0, max(count - len(given), 0)))


def _first_generation(node: Node, prefix: str) -> Table:
    """Nodes and leaves are known by their tree's id and their own. A tree's root is its first node."""
    node.ignore("nodes_hitrates", "nodes_hitrates_as_tensor")
    trees, ids = _listed(node, "nodes_treeids"), _listed(node, "nodes_nodeids")
    keys = trees + 1j * ids  # NumPy orders complex numbers as pairs
    order = np.argsort(keys, kind="stable")

    def position(tree: Ints, number: Ints) -> Ints:
        found = order[np.minimum(np.searchsorted(keys[order], tree + 1j * number), len(keys) - 1)]
        if (keys[found] != tree + 1j * number).any():
            node.refuse("it names a node that does not exist")
        return found

    codes = {name: code for code, name in enumerate(MODES[:MEMBER])} | {"LEAF": LEAF}
    if unknown := set(modes := node.attribute("nodes_modes", [])).difference(codes):
        node.refuse(f"the mode {min(unknown)} is not supported")
    mode = np.array([codes[name] for name in modes], np.int64)
    sides = (np.where(mode == LEAF, ids, _listed(node, f"nodes_{side}nodeids")) for side in ("true", "false"))
    children = np.column_stack([position(trees, side) for side in sides])
    roots = np.flatnonzero(np.append(True, trees[1:] != trees[:-1]))
    if len(set(trees[roots].tolist())) < len(roots):
        node.refuse("the nodes of a tree are not listed together")
    leaves = position(_listed(node, f"{prefix}_treeids"), _listed(node, f"{prefix}_nodeids"))
    votes = leaves, _listed(node, f"{prefix}_ids"), _listed(node, f"{prefix}_weights", np.float64)
    tests = _listed(node, "nodes_featureids"), _listed(node, "nodes_values", np.float64)
    return Table(roots, mode, *tests, children, _missing_is_true(node, len(mode)), votes, {})


def _second_generation(node: Node) -> Table:
    """Leaves have a numbering of their own, which here follows that of the nodes."""
    node.ignore("nodes_hitrates")
    mode, weights = _listed(node, "nodes_modes"), _listed(node, "leaf_weights", np.float64)
    count, more = len(mode), (0, len(weights))
    sides = [
        _listed(node, f"nodes_{side}nodeids") + count * (_listed(node, f"nodes_{side}leafs") != 0)
        for side in ("true", "false")
    ]
    listed = _listed(node, "membership_values", np.float64)  # a NaN ends each set
    sets = (part[~np.isnan(part)] for part in np.split(listed, np.flatnonzero(np.isnan(listed))))
    return Table(
        _listed(node, "tree_roots"),
        np.pad(mode, more, constant_values=LEAF),
        np.pad(_listed(node, "nodes_featureids"), more),
        np.pad(_listed(node, "nodes_splits", np.float64), more),
        np.pad(np.column_stack(sides), (more, (0, 0))),
        np.pad(_missing_is_true(node, count), more),
        (count + np.arange(len(weights)), _listed(node, "leaf_targetids"), weights),
        dict(zip(np.flatnonzero(mode == MEMBER).tolist(), sets, strict=False)),
    )


def _plain_tests(table: Table, missing_below: Floats) -> tuple[Ints, Floats, Ints, Ints]:
    """With `x <= t` as the only test: feature, threshold and children of each node, and the roots.

    `x < t` becomes `x <= ` the float64 before t. Equality and a missing value take further nodes. Against a set of
    whole numbers, onnxruntime drops the fraction of x and the standard does not. To cover both, each such node has a
    further feature, numbered after the model's, which chooses the branch where they differ.
    """
    mode, is_test = table.mode, table.mode != LEAF
    feature = np.where(is_test, table.feature, LEAF)
    strict = (mode == BELOW) | (mode == AT_LEAST)
    threshold = np.where(is_test, np.where(strict, np.nextafter(table.threshold, -np.inf), table.threshold), 0.0)
    children = np.where(((mode == AT_LEAST) | (mode == ABOVE))[:, None], table.children[:, ::-1], table.children)
    added: list[tuple[int, float, int, int]] = []

    def add(test: tuple[int, float, int, int]) -> int:
        added.append(test)
        return len(mode) + len(added) - 1

    choices = numbers_from(len(missing_below))
    for index in np.flatnonzero(mode >= EQUAL).tolist():
        inside, outside = table.children[index, :: -1 if mode[index] == UNEQUAL else 1].tolist()
        own, rest = int(feature[index]), outside
        members = table.members.get(index, table.threshold[[index]])
        truncates = mode[index] == MEMBER and not (members % 1).any()
        either = add((next(choices), 0.0, outside, inside)) if truncates else outside
        for value in sorted(members.tolist(), reverse=True):
            before = np.nextafter(value, -np.inf)
            if truncates:
                exact = add((own, before, either, add((own, value, inside, either))))
                last = np.nextafter(value + 1, -np.inf) if value >= 0 else value
                rest = add((own, value - 1 if value <= 0 else before, outside, add((own, last, exact, rest))))
            else:
                rest = add((own, before, outside, add((own, value, inside, rest))))
        threshold[index], children[index] = -np.inf, rest
    if added:
        columns = np.array(added)
        feature, threshold = np.append(feature, columns[:, 0].astype(np.int64)), np.append(threshold, columns[:, 1])
        children = np.vstack([children, columns[:, 2:].astype(np.int64)])
    # Such a node first asks whether its value is missing, and leaves its own test to a copy.
    asked = np.flatnonzero(is_test & (missing_below[feature[: len(mode)]] > -np.inf))
    is_true = table.missing_is_true[asked] | (mode[asked] == UNEQUAL)
    copies = len(feature) + np.arange(len(asked))
    feature, threshold, children = (np.concatenate([each, each[asked]]) for each in (feature, threshold, children))
    threshold[asked] = missing_below[feature[asked]]
    children[asked] = np.column_stack([table.children[asked, 1 - is_true], copies])
    return feature, threshold, children, table.roots


def _may_be_joined_wrongly(table: Table, missing_below: Floats, values: Floats) -> bool:
    """onnxruntime joins a run of `x == a`, else `x == b`, into its first node if the true branches look alike.

    It overlooks where a missing value goes, and all of a leaf but its first weight. `values` are [node, output].
    """
    is_equality = np.isin(table.mode, (EQUAL, MEMBER))
    first = np.flatnonzero(is_equality & is_equality[table.children[:, 1]])
    run = np.array([first, table.children[first, 1]])
    run = run[:, np.equal(*table.feature[run])]
    is_leaf = table.mode == LEAF
    tracks = table.missing_is_true & ~is_leaf & (missing_below[table.feature * ~is_leaf] > -np.inf)
    if not run.size or (values.shape[1] == 1 and not tracks.any() and len(table.votes[0]) == is_leaf.sum()):
        return False
    if np.not_equal(*tracks[run]).any():
        return True
    (leaves, _, weights), first_weight = table.votes, np.full(len(is_leaf), np.nan)
    first_weight[leaves[::-1]] = weights[::-1]
    ends = pairs = table.children[run, 0]
    for _ in range(MAX_DEPTH):
        if is_leaf[ends].all():
            break
        ends = np.where(is_leaf[ends], ends, table.children[ends, 0])
    # Branches whose leftmost leaves start with different weights do not look alike. Any others must be the same.
    pairs = pairs[:, ~(abs(np.subtract(*first_weight[ends])) > 0)]
    contents = np.column_stack([table.mode, table.feature, table.threshold, tracks, values[: len(is_leaf)]])
    for _ in range(MAX_DEPTH):
        pairs = np.unique(pairs[:, np.not_equal(*pairs)], axis=1)
        sets = ((table.members[one], table.members[other]) for one, other in pairs.T if table.mode[one] == MEMBER)
        if np.not_equal(*contents[pairs]).any() or not all(np.array_equal(*both) for both in sets):
            return True
        if not (pairs := table.children[pairs[:, ~is_leaf[pairs[0]]]].reshape(2, -1)).size:
            return False
    return True


def _tree_of_nodes(node: Node, roots: Ints, feature: Ints, children: Ints) -> Ints:
    """Each node's tree; -1 where no root leads to it."""
    tree, nodes, owners = np.full(len(feature), -1), roots, np.arange(len(roots))
    for _ in range(MAX_DEPTH):
        known = tree[nodes]
        tree[nodes] = owners
        if ((tree[nodes] != owners) | ((known >= 0) & (known != owners))).any():
            node.refuse("two of its trees share a node")
        tests = np.flatnonzero(np.bincount(nodes[feature[nodes] != LEAF], minlength=1))
        if not len(tests):
            return tree
        nodes, owners = children[tests].ravel(), tree[tests].repeat(2)
    node.refuse(f"a tree is deeper than the limit of {MAX_DEPTH:,} tests")
    return None


def _summing_error(node: Node, tree: Ints, values: Floats) -> Error:
    """In any order, each partial sum lies between the sum of the negative terms and that of the positive ones."""
    order = np.argsort(tree, kind="stable")
    starts = np.flatnonzero(np.diff(tree[order], prepend=-1))
    rises, falls = (np.maximum.reduceat(np.maximum(sign * values[order], 0), starts) for sign in (1, -1))
    reach, terms = np.maximum(rises.sum(axis=0), falls.sum(axis=0)), np.count_nonzero(rises + falls, axis=0)
    precision = node.math.precision
    if not (reach < precision.limit).all() or terms.max() * precision.unit > 0.1:
        node.refuse("its leaves are not finite, or too large or too many for their sum to be bounded")
    additions = np.maximum(terms - 1, 0) + node.state.mixed  # float64 sums are rounded to float32 at the end
    if not additions.any():
        return EXACT
    return Error(absolute=precision.gamma(additions) * reach * (1 + 2.0**-20) + 2 * terms * precision.tiny)


def _ensemble(node: Node, table: Table, x: Neurons, missing_below: Floats, base: Floats) -> Ensemble:
    """For one row of features. The base values are one more tree, of a single leaf."""
    if np.isnan(table.threshold[(table.mode != LEAF) & (table.mode != MEMBER)]).any():
        node.refuse("a threshold is not a number")
    if min(each.min(initial=0) for each in (table.feature[table.mode != LEAF], table.children, *table.votes[:2])) < 0:
        node.refuse("it has a negative index")
    if table.feature[table.mode != LEAF].max(initial=0) >= len(x):
        node.refuse("it tests a feature that it is not given")
    feature, threshold, children, roots = _plain_tests(table, missing_below)
    if (choices := feature.max() + 1 - len(x)) > 0:
        x = np.append(x, node.math.combine(node.name, [(0.0, np.full(choices, ZERO))], rounding=Error(absolute=1.0)))
    if len(feature) * len(base) > MAX_LEAF_VALUES:
        node.refuse(f"its nodes times its outputs are more than the limit of {MAX_LEAF_VALUES:,}")
    leaves, outputs, weights = table.votes
    if np.bincount(leaves * len(base) + outputs).max(initial=0) > 1 or (feature[leaves] != LEAF).any():
        node.refuse("a weight is given twice, or for a node that is not a leaf")
    values = np.zeros((len(feature) + 1, len(base)))
    values[leaves, outputs], values[-1] = weights, base
    if _may_be_joined_wrongly(table, missing_below, values):
        node.refuse("onnxruntime may merge its tests for equality, although their leaves or missing values differ")
    roots, feature, threshold = np.append(roots, len(feature)), np.append(feature, LEAF), np.append(threshold, 0.0)
    children = np.where((feature == LEAF)[:, None], 0, np.vstack([children, [0, 0]]))
    tree = _tree_of_nodes(node, roots, feature, children)
    kept, renamed = tree >= 0, np.maximum(np.cumsum(tree >= 0) - 1, 0)
    is_read = np.bincount(feature[kept & (feature != LEAF)], minlength=len(x)) > 0
    feature = np.where(feature == LEAF, LEAF, (np.cumsum(is_read) - 1)[feature])
    nodes = tree[kept], feature[kept], threshold[kept], renamed[children[kept]], values[kept]
    return Ensemble(node.name, x[is_read], renamed[roots], *nodes, _summing_error(node, tree[kept], values[kept]))


def _sums(node: Node, table: Table, base: Floats) -> Neurons:
    """[row, output]."""
    x = np.atleast_2d(node.neurons())
    cuts = node.state.missing_below(x)
    if node.state.mixed or node.math.element_type is not np.float32:
        # Two trees that read inputs directly are taken to see them rounded alike, which float64 inputs are not.
        x = node.math.combine(node.name, [(1.0, x)])
    return np.array([node.math.add(_ensemble(node, table, *row, base)) for row in zip(x, cuts, strict=True)])


def _base_values(node: Node, count: int) -> Floats:
    if len(base := _listed(node, "base_values", np.float64)) not in (0, count):
        node.refuse(f"runtimes differ on {len(base)} base value(s) for {count} sum(s)")
    return base if len(base) else np.zeros(count)


def _transformed(node: Node, scores: Neurons, transform: str) -> Neurons:
    if transform == "NONE":
        return scores
    if transform not in ("LOGISTIC", "SOFTMAX") or scores.shape[1] == 1:  # onnxruntime ignores it for one target
        node.refuse(f"post_transform={transform} is not supported for {scores.shape[1]} output(s)")
    return node.math.apply("sigmoid", scores) if transform == "LOGISTIC" else softmax_of(node.math, scores)


def _regression(node: Node, table: Table, aggregate: str, transform: str) -> Neurons:
    base = _base_values(node, node.attribute("n_targets", 1))
    if aggregate == "SUM":
        return _transformed(node, _sums(node, table, base), transform)
    if aggregate != "AVERAGE":
        node.refuse(f"aggregate_function={aggregate} is not supported")
    mean = node.math.divide(_sums(node, table, np.zeros(len(base))), len(table.roots))
    return _transformed(node, node.math.rescale(mean, shift=base, roundings=int(node.state.mixed)), transform)


def regressor(node: Node) -> Neurons:
    """Sums and averages."""
    settings = node.attribute("aggregate_function", "SUM"), node.attribute("post_transform", "NONE")
    return _regression(node, _first_generation(node, "target"), *settings)


def ensemble(node: Node) -> Neurons:
    """Sums and averages, without a post_transform."""
    if node.attribute("post_transform", 0):
        node.refuse("onnxruntime and the standard differ on its post_transform; use a Sigmoid or Softmax node after it")
    return _regression(node, _second_generation(node), AGGREGATES[node.attribute("aggregate_function", 1)], "NONE")


def _is_always_voted(table: Table, output: int) -> bool:
    """Whether some tree has a weight for this class in every leaf."""
    leaves, outputs, _ = table.votes
    is_silent = table.mode == LEAF
    is_silent[leaves[outputs == output]] = False
    return not np.logical_or.reduceat(is_silent, table.roots).all()


def _two_classes(node: Node, table: Table, transform: str) -> Neurons:
    """Exporters give one sum s, which onnxruntime turns into two scores."""
    math, (_, outputs, weights) = node.math, table.votes
    if not _is_always_voted(table, outputs.max()) or (outputs.any() and _listed(node, "base_values", float).size):
        node.refuse("runtimes differ on two classes with these votes and base values")
    if outputs.any():
        return _transformed(node, _sums(node, table, np.zeros(2)), transform)
    total = _sums(node, table, _base_values(node, 1))
    if transform == "LOGISTIC":
        # sigmoid(-s) = 1 - sigmoid(s), which keeps a comparison of the two scores a condition on one neuron.
        second = math.apply("sigmoid", total)
        error = Error(absolute=2 * math.precision.of_function("sigmoid").absolute)
        return np.hstack([math.combine(node.name, [(-1.0, second)], 1.0, rounding=error), second])
    if transform != "NONE":
        node.refuse(f"post_transform={transform} is not supported for two classes with one sum")
    if (weights < 0).any():
        return np.hstack([math.combine(node.name, [(-1.0, total)]), total])
    rounding = math.precision.error(1 + 2 * node.state.mixed)
    return np.hstack([math.combine(node.name, [(-1.0, total)], 1.0, rounding=rounding), total])


def classifier(node: Node) -> list[Result]:
    """The scores, not the label."""
    count = len(node.attribute("classlabels_int64s", [])) or len(node.attribute("classlabels_strings", []))
    node.ignore("classlabels_strings")
    table, transform = _first_generation(node, "class"), node.attribute("post_transform", "NONE")
    if count < 2:
        node.refuse("a classifier of one class is not supported")
    if count == 2:
        scores = _two_classes(node, table, transform)
    else:
        scores = _transformed(node, _sums(node, table, _base_values(node, count)), transform)
    return [UnsupportedModel("a label is not continuous: use the scores", place=node.place), scores]


OPERATORS: dict[str, Lowering] = {
    "TreeEnsemble": ensemble,
    "TreeEnsembleClassifier": classifier,
    "TreeEnsembleRegressor": regressor,
}
SINGLE_RESULTS = ("TreeEnsembleClassifier", "TreeEnsembleRegressor")  # float32, whatever they read
