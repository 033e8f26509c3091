"""The checks on two runs of a tree ensemble, against every pair of cells on onnxruntime."""

import os

import numpy as np
import pytest
from onnx import TensorProto, helper

from tests.support.checks import checked
from tests.support.trees import MODES, cell_values, first_generation, random_trees, run_grid, tree_model

SEEDS = range(int(os.environ.get("TREE_SEEDS", 1)))
NAMES = ["a", "b", "c"]
UNIT = dict.fromkeys(NAMES, (0, 1))
SCALER = helper.make_node("Scaler", ["input"], ["x"], domain="ai.onnx.ml", offset=[1.0] * 3, scale=[-0.9] * 3)


def declared(content, outputs=("y",)):
    return {"path": content, "inputs": NAMES, "outputs": list(outputs)}


def regression(trees, **options):
    return tree_model(first_generation(trees), 3, **options)


def verdict(kind, settings, models, domain=UNIT):
    record = checked(kind, settings, models, domain)
    assert record.outcome != "holds" or record.basis == "certified"
    return record.outcome


def assert_tight(kind, settings, models, largest, domain=UNIT):
    """The tolerance must be at least the largest change, and need hardly be more."""
    assert verdict(kind, settings | {"tolerance": largest + 2e-3}, models, domain) == "holds"
    if largest > 2e-3:
        assert verdict(kind, settings | {"tolerance": largest - 1e-3}, models, domain) == "violated"


def grid(content, axes=None):
    axes = axes or [cell_values()] * 3
    return run_grid(content, axes)[1].reshape(*map(len, axes), -1)


def largest_fall(outputs):
    return float((np.maximum.accumulate(outputs) - outputs).max())


@pytest.mark.parametrize("seed", SEEDS)
def test_each_kind_finds_the_largest_change(seed):
    trees = random_trees(np.random.default_rng(seed), 8, 3, 3)
    content, fewer = regression(trees), regression(trees[2:])
    model, outputs = declared(content), grid(content)
    assert_tight("monotonic", {"increasing_in": "a"}, model, largest_fall(outputs))
    assert_tight("independence", {"input": ["a", "b"]}, model, float(np.ptp(outputs, axis=(0, 1)).max()))
    near = abs(np.subtract.outer(cell_values(), cell_values())) < 0.1
    changes = abs(outputs[:, :, None, None] - outputs)[near[:, None, :, None] & near[None, :, None, :]]
    assert_tight("stability", {"radius": {"a": 0.1, "b": 0.1}}, model, float(changes.max()))
    both = {"m": model, "other": declared(fewer)}
    assert_tight("equivalence", {"model": "m", "reference": "other"}, both, float(abs(outputs - grid(fewer)).max()))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("classes", "transform"), [(2, "LOGISTIC"), (3, "SOFTMAX")])
def test_the_change_of_a_probability(classes, transform, seed):
    trees = random_trees(np.random.default_rng(seed), 4, 3, 2, outputs=1 if classes == 2 else 3)
    node = first_generation(trees, "class", classlabels_int64s=range(classes), post_transform=transform)
    model = declared(content := tree_model(node, 3), ["p", "q", "r"][:classes])
    fall, settings = largest_fall(grid(content)[..., 1]), {"output": "q", "increasing_in": "a"}
    assert verdict("monotonic", settings | {"tolerance": min(1.3 * fall + 0.01, 0.99)}, model) == "holds"
    assert not fall or verdict("monotonic", settings | {"tolerance": 0.9 * fall}, model) == "violated"


def rising(rng, count):
    """Trees that never fall as the first feature rises."""
    others = [[("BRANCH_LT", 1 + tree[1], *tree[2:]) for tree in random_trees(rng, 2, 2, 1)] for _ in range(count)]
    return [("BRANCH_LEQ", 0, 0.1 + index / 16, low, [1.5], 0) for index, (low, _) in enumerate(others)]


def test_constrained_trees_are_monotone_through_a_scaler_and_one_small_reversal_is_found():
    trees = rising(np.random.default_rng(0), 10)
    assert verdict("monotonic", {"decreasing_in": "a"}, declared(regression(trees, before=[SCALER]))) == "holds"
    dip = ("BRANCH_LEQ", 0, 0.9, [0.0], ("BRANCH_LEQ", 0, 0.90001, [-3e-6], [0.0], 0), 0)
    assert verdict("monotonic", {"increasing_in": "a"}, declared(regression([*trees, dip]))) == "violated"


@pytest.mark.parametrize("seed", SEEDS)
def test_missing_values_and_categories(seed):
    content = regression(random_trees(np.random.default_rng(seed), 8, 3, 3, MODES[:6]))
    levels = [0, 0.5, 1]
    domain = {
        "a": {"range": [0.4, 1], "missing": True},
        "b": {"values": levels},
        "c": {"range": [0, 1], "integer": True},
    }
    outputs = grid(content, [[*cell_values(0.4), 0.4, np.nan], levels, [0, 1]])
    for limit, outcome in ((outputs.max() + 1e-3, "holds"), (outputs.max() - 1e-3, "violated")):
        assert verdict("range", {"at_most": float(limit)}, declared(content), domain) == outcome
    for axis, name in enumerate(NAMES):
        assert_tight(
            "independence", {"input": name}, declared(content), float(np.ptp(outputs, axis=axis).max()), domain
        )


def test_the_same_trees_differ_where_only_one_model_rounds_its_inputs():
    stump = [("BRANCH_LEQ", 0, 0.5, [1.0], [0.0], 0)]
    single, double = declared(regression(stump)), declared(regression(stump, element=TensorProto.DOUBLE))
    settings = {"model": "m", "reference": "other", "tolerance": 0.5}
    assert checked("equivalence", settings, {"m": single, "other": double}, UNIT, timeout=1).outcome != "holds"


def below(missing_is_true, weight=0.0):
    return "BRANCH_LEQ", 1, 0.5, [0.0, 0.0], [1.0, weight], missing_is_true


@pytest.mark.parametrize(
    ("at_five", "at_six", "outcome"),
    [
        ([1.0, 5.0], [1.0, 0.0], "violated"),
        (below(0, 5.0), below(0), "violated"),
        (below(0, 5.0), below(1, 5.0), "violated"),
        ([2.0, 5.0], [1.0, 0.0], "holds"),
        (below(1, 5.0), below(1, 5.0), "holds"),
    ],
)
def test_equality_tests_that_onnxruntime_joins_are_proved_only_if_that_changes_nothing(at_five, at_six, outcome):
    tree = "BRANCH_EQ", 0, 5.0, at_five, ("BRANCH_EQ", 0, 6.0, at_six, [0.0, 0.0], 0), 0
    content = regression([tree])
    assert (run_grid(content, [[6], [np.nan], [0]])[1][0, 1] > 1) == (outcome == "violated")
    domain = {"a": (0, 1000), "b": {"range": [0, 1], "missing": True}, "c": (0, 1)}
    settings = {"given": "a == 6 and b == missing", "then": "z < 1"}
    assert verdict("property", settings, declared(content, ("y", "z")), domain) == outcome
