"""Honest mistakes and ordinary exports that must not give a pass or a wrong figure."""

import numpy as np
import pytest
from scipy import special

import workbench
from specs.errors import InputError
from tests.support.checks import checked

RNG = np.random.default_rng(0)
ROWS = np.arange(400)
X = RNG.normal(size=400)
LABEL, SAID = ROWS % 2, np.where(ROWS < 300, ROWS % 2, 0)  # 50 of the last 100 are wrong
SAVED = {"label": LABEL, "predicted": SAID}


@pytest.mark.parametrize("scores", [special.expit(X), special.softmax(np.c_[X, -X], axis=1)])
def test_probabilities_are_not_taken_as_logits(scores):
    with pytest.raises(InputError, match="probabilities already"):
        workbench.evaluate({"label": LABEL, "out": scores}, logits="out")


@pytest.mark.parametrize("old", [LABEL + 1, 2 * LABEL - 1])
def test_a_baseline_that_numbers_its_classes_otherwise_is_not_beaten(old):
    settings = {"data": SAVED | {"old": old}, "baseline_predicted": "old", "require": "accuracy_gain >= 0"}
    with pytest.raises(InputError, match=r"numbered .* here, but 0, 1 in 'label'"):
        checked("comparison", settings, {})


def test_listed_classes_may_differ_between_labels_and_predictions():
    assert workbench.evaluate({"label": LABEL, "predicted": 2 * LABEL}, classes=[0, 1, 2]).values["accuracy"] == 0.5


def test_masked_tokens_do_not_count():
    labels = np.c_[1 + LABEL, 0 * LABEL]
    data = {"labels": labels, "logits": RNG.normal(size=(400, 2, 3)), "attention_mask": labels > 0}
    with pytest.raises(InputError, match="label 0; give it as `padding`"):
        checked("token_calibration", {"data": data}, {})
    assert checked("token_calibration", {"data": data, "padding": "0"}, {}).values["n"] == 400


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_a_narrow_float_meets_the_limit_that_it_prints_as(dtype):
    data = SAVED | {"sigma": np.where(ROWS < 300, 0.1, 0.3).astype(dtype)}
    assert workbench.evaluate(data, where="0.1 <= sigma <= 0.3").values["n"] == 400
    assert checked("data_quality", {"data": data}, {}, {"sigma": (0.1, 0.3)}).values["outside_domain"] == 0


@pytest.mark.parametrize(("where", "rows"), [("night == True", 100), ("night!=true", 300), ("night == false", 300)])
def test_a_flag_compares_with_true_and_false(where, rows):
    assert workbench.evaluate(SAVED | {"night": ROWS >= 300}, where=where).values["n"] == rows


@pytest.mark.parametrize("figure", ["balanced_accuracy", "macro_f1", "worst_recall"])
def test_one_class_says_nothing_of_the_others(figure):
    data = {"label": 0 * ROWS, "predicted": 0 * ROWS}
    assert workbench.evaluate(data, require=f"{figure} >= 0.9").outcome == "inconclusive"


def test_rows_marked_as_training_data_do_not_count_unasked():
    data = SAVED | {"split": np.where(ROWS < 300, "Train", "test")}
    with pytest.raises(InputError, match=r"300 of the rows .* `where: split != train`"):
        workbench.evaluate(data)
    assert workbench.evaluate(data, where="split != train").values["accuracy"] == 0.5
    assert workbench.evaluate(data, slices=["split"]).values["accuracy"] == 0.875


@pytest.mark.parametrize(("key", "names"), [("id", ROWS), ("file", np.array([f"{row}.png" for row in ROWS]))])
def test_files_in_different_orders_are_not_paired(key, names):
    data, labels = {key: names, "predicted": SAID}, {key: names, "label": LABEL}
    assert workbench.evaluate(data, labels=labels).values["accuracy"] == 0.875
    with pytest.raises(InputError, match="another order"):
        workbench.evaluate(data, labels=labels | {key: names[::-1]})
    with pytest.raises(InputError, match="another order"):
        checked("comparison", {"data": data | SAVED, "baseline_data": SAVED | {key: np.roll(names, 2)}}, {})


def test_values_in_different_units_are_not_compared():
    with pytest.raises(InputError, match="different units"):
        workbench.evaluate({"y_true (m)": X, "y_pred (ft)": X + 1})
    assert workbench.evaluate({"y_true (m)": X, "y_pred (new)": X + 1}).values["mae"] == pytest.approx(1)


@pytest.mark.parametrize(
    ("name", "values", "share"),
    [("OrderId", ROWS, 0.5), ("Unnamed: 0", ROWS, 0.5), ("y_pred", X, 0.5), ("heat index", X, 0)],
)
def test_keys_and_predictions_hide_no_duplicates(name, values, share):
    assert checked("data_quality", {"data": {name: values, "x": X[ROWS // 2]}}, {}).values["duplicates"] == share


def test_a_gap_in_the_group_is_missing():
    data = {"x": X, "patient": np.where(ROWS < 100, np.nan, ROWS // 2)}
    assert checked("data_quality", {"data": data}, {}).values["missing"] == 0.25


@pytest.mark.parametrize(
    ("saved", "more"),
    [
        ({"predicted": SAID}, {}),
        ({"predicted": np.array(["out", "in"])[SAID]}, {"favourable": "in"}),
        ({"probability": 0.2 + 0.6 * SAID}, {}),
    ],
)
def test_parity_needs_no_true_labels(saved, more):
    settings = {"data": saved | {"sex": ROWS < 200}, "protected": "sex", **more}
    values = checked("fairness", settings, {}).values
    assert values == {"n": 400, "demographic_parity_difference": 0.25, "disparate_impact_ratio": pytest.approx(0.5)}
    with pytest.raises(InputError, match="no column of true labels"):
        checked("fairness", settings | {"require": "accuracy_difference <= 0.1"}, {})


def test_a_saved_pandas_series_and_the_decision_of_h2o_are_read(tmp_path):
    (labels := tmp_path / "y.csv").write_text(",y_test\n" + "".join(f"{row},{row % 2}\n" for row in ROWS))
    data = {"predict": SAID, "p0": 1 - 0.4 * SAID, "p1": 0.4 * SAID}
    assert workbench.evaluate(data, labels=labels).values["accuracy"] == 0.875
