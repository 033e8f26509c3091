import numpy as np
import pytest
from scipy.special import softmax

import workbench
from specs.errors import InputError
from tests.support.models import dense_model


def values_of(seed, rows=400):
    truth, errors = np.random.default_rng(seed).normal(size=(2, rows))
    return {"label": truth, "predicted": truth + errors, "low": truth + errors - 1, "high": truth + errors + 2}


def classes_of(seed, rows=400):
    rng = np.random.default_rng(seed)
    probabilities = softmax(2 * rng.normal(size=(rows, 4)), axis=1)
    return {"label": (probabilities.cumsum(axis=1) < rng.random((rows, 1))).sum(axis=1), "probabilities": probabilities}


def test_saved_intervals_are_measured():
    data = values_of(0)
    values = workbench.coverage(data, lower="low", upper="high").values
    inside = (data["low"] <= data["label"]) & (data["label"] <= data["high"])
    assert (values["coverage"], values["width"]) == pytest.approx((inside.mean(), 3))


def test_a_models_outputs_are_the_ends_and_one_output_of_several_is_evaluated():
    model = {"path": dense_model([([[1.0], [1.0]], [-1, 1])]), "inputs": ["predicted_before"], "outputs": ["lo", "hi"]}
    data = {"predicted_before": np.arange(40) / 7, "label": np.arange(40) / 7 + np.tile([0.5, 1.5], 20)}
    assert workbench.coverage(data, model=model, lower="lo", upper="hi").values["coverage"] == 0.5
    record = workbench.check("evaluation", {"data": data, "model": "m", "output": "lo"}, models={"m": model})
    assert record.values["mae"] == pytest.approx(2)


def test_the_margin_is_the_conformal_rank_of_the_scores():
    test, known = values_of(0), values_of(1, 99)
    plain = workbench.coverage(test, calibration=known, level=0.9).values
    assert plain["width"] / 2 == pytest.approx(np.sort(np.abs(known["predicted"] - known["label"]))[89])
    widened = workbench.coverage(test, lower="low", upper="high", calibration=known, level=0.9).values
    assert widened["margin"] == np.sort(np.maximum(known["low"] - known["label"], known["label"] - known["high"]))[89]


def test_sets_are_calibrated_and_saved_ones_are_read():
    test, known = classes_of(0), classes_of(1, 99)
    values = workbench.coverage(test, calibration=known, level=0.9).values
    assert values["least_probability"] == pytest.approx(np.sort(known["probabilities"][range(99), known["label"]])[9])
    flags = test["probabilities"] >= values["least_probability"]
    assert values["set_size"] == flags.sum(axis=1).mean()
    for sets in (flags, [str(np.flatnonzero(row).tolist()) for row in flags]):
        saved = workbench.coverage({"label": test["label"], "set": sets}, sets="set").values
        assert (saved["coverage"], saved["set_size"]) == (values["coverage"], values["set_size"])


def test_a_calibration_cannot_be_its_own_test_nor_too_small():
    known = values_of(0)
    for test in (known, {name: np.append(column[:100], values_of(1)[name]) for name, column in known.items()}):
        record = workbench.coverage(test, calibration=known, level=0.9, require="coverage >= 0.5")
        assert record.outcome == "inconclusive" and "shares rows" in record.reason
    with pytest.raises(InputError, match="5 independent calibration rows are too few"):
        workbench.coverage(values_of(1), calibration=known | {"run": np.arange(400) % 5}, level=0.9)


@pytest.mark.parametrize(
    "settings", [{}, {"layer": "z0"}, {"layer": "z0", "method": "nearest_neighbour"}, {"method": "energy"}]
)
def test_unfamiliar_rows_are_detected_at_the_calibrated_rate(settings):
    rng = np.random.default_rng(0)
    model = {"path": dense_model([(np.eye(2), [0, 0]), (np.eye(2), [0, 0])]), "outputs": "logits"}
    familiar, known = rng.normal((8, 0), 1, (2, 1000, 2))
    strange = rng.normal(0, 0.5, (200, 2))
    require = "detection_rate >= 0.9 and false_alarm_rate <= 0.15"
    record = workbench.out_of_distribution(
        familiar, strange, known, model=model, false_alarms=0.1, require=require, **settings
    )
    assert record.outcome == "holds" and record.values["false_alarm_rate"] > 0.06 and record.values["roc_auc"] > 0.99


def test_joint_drift_sees_a_change_that_no_column_shows():
    rng = np.random.default_rng(0)
    before, again, after = (rng.multivariate_normal([0, 0], [[1, r], [r, 1]], 400) for r in (0.8, 0.8, -0.8))
    assert workbench.drift(before, after).values["drifted_columns"] == 0
    assert workbench.drift(before, after, jointly=True).values["drifted_columns"] == 1
    assert workbench.drift(before, again, jointly=True).values["drifted_columns"] == 0
    model = dense_model([(np.eye(2), [0, 0]), (np.eye(2), [0, 0])])
    assert workbench.drift(before, after, model=model, layer="z0", require="distance <= 0.1").outcome == "violated"


def test_the_search_finds_a_weak_pair_and_does_not_blame_luck():
    rng = np.random.default_rng(0)
    columns = {name: rng.choice(list("abcd"), 4000) for name in ("site", "light", "lens")}
    weak = (columns["site"] == "a") & (columns["light"] == "b")

    def searched(rate):
        data = columns | {"label": np.arange(4000) % 2, "predicted": (np.arange(4000) + (rng.random(4000) > rate)) % 2}
        return workbench.evaluate(data, search_slices=list(columns), require="worst_slice_accuracy >= 0.9")

    planted, even = searched(0.97 - 0.3 * weak), searched(0.9)
    assert planted.outcome == "violated" and planted.tables[-1].rows[0][0] == "site = a and light = b"
    assert even.outcome == "inconclusive" and even.values["worst_slice_accuracy"] < 0.88
    assert searched(0.99).outcome == "holds"


@pytest.mark.parametrize(("labels", "ignored"), [([0, 1, -1, 1], -1), (["no", "yes", "Unsure", "yes"], "unsure")])
def test_an_ignored_label_is_no_class(labels, ignored):
    predicted = [labels[at] for at in (0, 1, 1, 0)]
    values = workbench.evaluate({"label": labels * 10, "predicted": predicted * 10}, ignore=ignored).values
    assert (values["n"], values["accuracy"], values["balanced_accuracy"]) == (30, pytest.approx(2 / 3), 0.75)


def test_protected_columns_together_show_what_each_hides():
    sex, region = np.arange(800) % 2, np.arange(800) // 2 % 2
    data = {"sex": sex, "region": region, "y_pred": sex ^ region}
    gaps = [
        workbench.fairness(data, each).values["demographic_parity_difference"] for each in ("sex", ["sex", "region"])
    ]
    assert gaps == [0, 1]


def test_a_weak_one_of_many_codes_is_not_hidden_in_a_quarter():
    rows = np.arange(33_000)
    data = {"depot": rows // 110, "label": rows % 2, "predicted": np.where(rows // 110 == 17, 0, rows % 2)}
    assert workbench.evaluate(data, search_slices="depot").values["worst_slice_accuracy"] == 0.5


@pytest.mark.parametrize(
    ("column", "known", "settings"),
    [("engine", np.arange(400) % 100, {"group": "engine"}), ("patient", range(400), {})],
)
def test_a_group_cannot_be_in_the_calibration_and_in_the_test(column, known, settings):
    def outcome(first):
        test, other = values_of(0) | {column: first + np.arange(400) % 100}, values_of(1) | {column: np.array(known)}
        return workbench.coverage(test, calibration=other, level=0.9, require="coverage >= 0.6", **settings).outcome

    assert (outcome(0), outcome(1000)) == ("inconclusive", "holds")


@pytest.mark.parametrize(("shared", "outcome"), [(0, "holds"), (400, "inconclusive")])
def test_equal_scores_do_not_hide_rows_of_the_calibration(shared, outcome):
    known, fresh = np.random.default_rng(0).normal(size=(2, 1000, 2))
    sets, require = (np.vstack([known[:shared], fresh[shared:]]), fresh + 9, known), "false_alarm_rate <= 0.1"
    near = {"model": dense_model([(np.eye(2), [20, 20])] * 2), "layer": "z0", "method": "nearest_neighbour"}
    assert workbench.out_of_distribution(*sets, require=require, **near).outcome == outcome
    saturated = ({"s": each[:, 0].clip(0.3)} for each in sets)
    assert workbench.out_of_distribution(*saturated, score="s", require=require).outcome == outcome


def test_scores_at_a_floor_are_no_copies():
    familiar, known = ({"s": each} for each in np.random.default_rng(0).normal(size=(2, 100)))
    strange = {"s": np.r_[familiar["s"] + 9, np.full(50, 0.123456)]}
    assert workbench.out_of_distribution(familiar, strange, known, score="s").values["detection_rate"] == 2 / 3


def test_scores_and_sets_that_cluster_by_a_column_need_a_group():
    (familiar, known), engine = np.random.default_rng(0).normal(size=(2, 500)), np.arange(500) % 5
    with pytest.raises(InputError, match="group: engine_id"):
        strange = {"s": 4 + engine + familiar / 9, "engine_id": engine}
        workbench.out_of_distribution({"s": familiar}, strange, {"s": known}, score="s")
    with pytest.raises(InputError, match="group: engine_id"):
        sets = {"label": np.arange(500) % 2, "set": np.where(engine, "0;1", "0"), "engine_id": engine}
        workbench.coverage(sets, sets="set")


@pytest.mark.parametrize("spelled", [lambda x: x * 1e-9, lambda x: np.vstack([x, -9999 - np.arange(12).reshape(6, 2)])])
def test_joint_drift_is_seen_whatever_the_scale_or_the_outliers(spelled):
    rng = np.random.default_rng(0)
    before, after = (spelled(rng.multivariate_normal([0, 0], [[1, r], [r, 1]], 1000)) for r in (0.8, -0.8))
    assert workbench.drift(before, after, jointly=True, require="distance <= 0.3").outcome == "violated"
