"""Tree ensembles against every cell on onnxruntime, at the thresholds and one float32 beside them."""

import io
import os
from fractions import Fraction

import numpy as np
import pytest
from onnx import TensorProto, helper

from analyses.engine.decision import Options
from analyses.engine.ranges import output_ranges
from analyses.engine.solve import solve
from analyses.proofs.checker import check
from encoders.evaluate import output_values
from encoders.model import load_model
from specs.errors import UnsupportedModel
from specs.formula import is_met
from specs.query import Query, Region, Row
from tests.support.trees import (
    MODES,
    cell_values,
    first_generation,
    random_trees,
    run_grid,
    second_generation,
    tree_model,
)

SEEDS = range(int(os.environ.get("TREE_SEEDS", 2)))
FEATURES = 3


def classifier(rng, classes=2, outputs=1, least=-1.0, **attributes):
    trees = random_trees(rng, 6, FEATURES, 3, outputs=outputs, least=least)
    return first_generation(trees, "class", classlabels_int64s=range(classes), **attributes)


def regressor(rng, modes=MODES[:4], outputs=1, **attributes):
    return first_generation(random_trees(rng, 6, FEATURES, 3, modes, outputs), **attributes)


def newer(rng, modes=MODES[:4], outputs=1, **attributes):
    return second_generation(random_trees(rng, 6, FEATURES, 3, modes), outputs, **attributes)


def after(operator):
    return helper.make_node(operator, ["y"], ["output"])


def plain(make, **settings):
    return lambda rng: tree_model(make(rng, **settings), FEATURES)


VARIANTS = {
    "sum": plain(regressor, base_values=[0.25]),
    "average": plain(regressor, outputs=2, aggregate_function="AVERAGE", base_values=[0.25, -3.0]),
    "equality": plain(regressor, modes=MODES[:6]),
    "one logit": plain(classifier, post_transform="LOGISTIC", base_values=[-0.5]),
    "positive logit": plain(classifier, least=0.0, post_transform="LOGISTIC", base_values=[-3.0]),
    "one share": plain(classifier, least=0.0),
    "one margin": plain(classifier),
    "two sums": plain(classifier, outputs=2, post_transform="SOFTMAX"),
    "softmax": plain(classifier, classes=3, outputs=3, post_transform="SOFTMAX", base_values=[0.1, 0.0, -0.2]),
    "one against the rest": plain(classifier, classes=3, outputs=3, post_transform="LOGISTIC"),
    "sets": plain(newer, modes=MODES),
    "softmax after": lambda rng: tree_model(newer(rng, outputs=3), FEATURES, after=[after("Softmax")]),
    "newer average": plain(newer, outputs=2, aggregate_function=0),
    "float64": lambda rng: tree_model(newer(rng, dtype=np.float64), FEATURES, element=TensorProto.DOUBLE),
    "log link": lambda rng: tree_model(regressor(rng), FEATURES, after=[after("Exp")]),
}


def decided(model, lower, upper, rows):
    """The status, after the certificate has been checked."""
    region = Region(tuple(map(Fraction, lower)), tuple(map(Fraction, upper)), (tuple(rows),))
    query = Query(model.input_count, model.output_count, (region,))

    def confirm(point):
        return all(is_met(row, [*point.tolist(), *model.replay(point).tolist()]) for row in rows)

    decision = solve(model.network, query, confirm, options=Options(timeout=20, certify=True))
    if decision.status == "holds":
        check(model.network, query, "model", io.BytesIO(decision.certificate))
    return decision.status


def at_least(weights, level, first=FEATURES):
    terms = tuple((first + index, Fraction(-weight)) for index, weight in enumerate(weights) if weight)
    return Row(terms, -Fraction(level))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_verdicts_are_those_of_every_cell(variant, seed):
    rng = np.random.default_rng([seed, *variant.encode()])
    content = VARIANTS[variant](rng)
    model = load_model(content)
    lower, upper = rng.choice(cell_values(0, 0.31), FEATURES), rng.choice(cell_values(0.49, 1), FEATURES)
    points, outputs = run_grid(content, list(map(cell_values, lower, upper)))
    assert np.allclose(output_values(model.network, points), outputs, rtol=1e-5, atol=1e-5)
    unit = np.eye(outputs.shape[1])
    for weights in [unit[0], -unit[-1], *([unit[0] - unit[1]] if len(unit) > 1 else [])]:
        best = float((outputs @ weights).max())
        assert decided(model, lower, upper, [at_least(weights, best - 1e-6)]) == "violated"
        assert decided(model, lower, upper, [at_least(weights, best + 1e-3 * (1 + abs(best)))]) == "holds"


@pytest.mark.parametrize("seed", SEEDS)
def test_rows_on_several_outputs_and_on_inputs(seed):
    rng = np.random.default_rng(seed)
    content = plain(regressor, outputs=2)(rng)
    model, box = load_model(content), ([0.0] * FEATURES, [1.0] * FEATURES)
    points, outputs = run_grid(content, [cell_values()] * FEATURES)
    floor = float(np.quantile(outputs[:, 1], 0.8)) + 1e-4
    for given, is_given in (
        (at_least([0, 1], floor), outputs[:, 1] >= floor),
        (at_least([-1, -1], -0.55, first=0), points[:, :2].sum(axis=1) <= 0.55),
    ):
        best = float(outputs[is_given, 0].max())
        assert decided(model, *box, [given, at_least([1], best - 1e-6)]) == "violated"
        assert decided(model, *box, [given, at_least([1], best + 1e-3)]) == "holds"
    best = float((outputs[:, 0] + 2 * points[:, 2]).max())
    assert decided(model, *box, [at_least([2, 1], best - 1e-3, first=2)]) == "violated"
    assert decided(model, *box, [at_least([2, 1], best + 1e-3, first=2)]) == "holds"


@pytest.mark.parametrize("seed", SEEDS)
def test_features_that_are_scaled_or_mixed(seed):
    node = regressor(np.random.default_rng(seed))
    scaler = helper.make_node("Scaler", ["input"], ["x"], domain="ai.onnx.ml", offset=[-0.1] * 3, scale=[0.7, 0.9, 0.3])
    mixing = {"before": [helper.make_node("MatMul", ["input", "w"], ["x"])], "constants": {"w": np.eye(3) * 0.6 + 0.11}}
    for content in (tree_model(node, FEATURES, [scaler]), tree_model(node, FEATURES, **mixing)):
        model, box = load_model(content), ([0.0] * FEATURES, [1.0] * FEATURES)
        best = float(run_grid(content, [np.linspace(0, 1, 41)] * FEATURES)[1].max())
        assert decided(model, *box, [at_least([1], best - 1e-6)]) == "violated"
        assert decided(model, *box, [at_least([1], 6.0)]) == "holds"


def stump(mode, threshold, *others):
    return load_model(tree_model(first_generation([(mode, 0, threshold, [1.0], [0.0], 0), *others]), 1))


def test_an_input_that_rounds_onto_a_threshold_is_covered():
    """No real number of the region is below 0.5 + 1e-9, but the model reads the least of them as 0.5."""
    model, is_one = stump("BRANCH_LEQ", 0.5), [at_least([1], 0.5, first=1)]
    assert decided(model, [Fraction(1, 2) + Fraction(1, 10**9)], [1], is_one) != "holds"
    assert decided(model, [float(np.nextafter(np.float32(0.5), 1))], [1], is_one) == "holds"


def test_a_sum_that_only_float32_makes_too_large_is_found():
    small = [float(np.float32(0.6 * 2.0**-23))]  # each addition to 1 rounds up
    model = stump("BRANCH_LEQ", 0.5, *[("BRANCH_LEQ", 0, 0.5, small, [0.0], 0)] * 10)
    assert decided(model, [0], [1], [at_least([1], 1 + 8 * 2.0**-23, first=1)]) == "violated"


def test_a_single_tree_is_exact():
    above = Row(((1, Fraction(-1)),), Fraction(-1), strict=True)
    assert decided(stump("BRANCH_LT", 0.5), [0], [1], [above]) == "holds"


def test_output_ranges_are_nearly_attained():
    content = VARIANTS["sum"](np.random.default_rng(0))
    outputs = run_grid(content, [cell_values()] * FEATURES)[1]
    region = Region((Fraction(0),) * FEATURES, (Fraction(1),) * FEATURES, ())
    (low,), (high,) = output_ranges(load_model(content).network, [region], "model")
    assert outputs.min() - 0.01 < low <= outputs.min() and outputs.max() <= high < outputs.max() + 0.01


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (plain(regressor, aggregate_function="MAX"), "aggregate_function=MAX"),
        (plain(regressor, post_transform="PROBIT"), "post_transform=PROBIT"),
        (plain(newer, outputs=2, post_transform=1), "the standard differ"),
        (plain(classifier, base_values=[0.1, 0.2]), "runtimes differ"),
        (plain(classifier, outputs=2, base_values=[0.1, 0.2]), "runtimes differ"),
    ],
)
def test_forms_without_one_meaning_are_refused(make, cause):
    with pytest.raises(UnsupportedModel, match=cause):
        _ = load_model(make(np.random.default_rng(0))).network


def test_both_readings_of_a_set_of_whole_numbers_are_covered():
    """onnxruntime finds 2.5 in the set {2, 7}, and the standard does not."""
    content = tree_model(second_generation([("BRANCH_MEMBER", 0, 2.0, [1.0], [0.0], 0)], also_in_sets=7), 1)
    model, is_one, is_zero = load_model(content), at_least([1], 0.5, first=1), at_least([-1], -0.5, first=1)
    assert decided(model, [2.25], [2.75], [is_one]) != "holds" != decided(model, [2.25], [2.75], [is_zero])
    assert decided(model, [3], [6.5], [is_one]) == "holds" == decided(model, [2], [2], [is_zero])
