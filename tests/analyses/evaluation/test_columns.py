"""A column has one type and one role, and a table that leaves them in doubt is refused."""

from itertools import permutations

import numpy as np
import pytest
from scipy import special, stats
from sklearn import metrics

import workbench
from analyses.binding.columns import column_type
from analyses.binding.conditions import rows_meeting
from specs.errors import InputError
from specs.tables.read import read_table

ROWS = np.arange(2000)
LABEL = ROWS % 2


def table(**columns):
    return read_table(columns, "data")


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("site", ROWS % 14, "code"),
        ("site", (ROWS % 40).astype(float), "code"),
        ("age", ROWS % 40, "number"),
        ("age_code", ROWS % 40, "code"),
        ("wait (min)", ROWS % 40, "number"),
        ("age", ROWS % 5, "code"),
        ("load", ROWS % 300, "number"),
        ("gap", ROWS % 3 / 2, "number"),
        ("dependants", ["0", "1", "2"] * 100 + ["3+"], "category"),
        ("gap", ["0.5", "1.5"] * 100 + ["broken"], "number"),
        ("day", ["2024-03-13", "2024-03-14"], "date"),
    ],
)
def test_types(name, values, expected):
    assert column_type(table(**{name: values}), name) == expected


DAYS = ["2023-12-31 23:00", "2024-02-01 00:00", "2024-02-01 12:00", "2024-10-13 08:00"]


@pytest.mark.parametrize(
    "days",
    [
        DAYS,
        np.array(DAYS, "datetime64[s]"),
        ["31/12/2023 23:00", "01/02/2024 00:00", "01/02/2024 12:00", "13/10/2024 08:00"],
        ["Dec 31 2023 23:00", "Feb 1 2024 00:00", "Feb 1 2024 12:00", "Oct 13 2024 08:00"],
    ],
)
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("day >= 2024-02-01", [0, 1, 1, 1]),
        ("day == 2024-02-01", [0, 1, 1, 0]),
        ('"1 Feb 2024" >= day', [1, 1, 1, 0]),
        ("2024-01-01 <= day < 2024-02-01T12:00", [0, 1, 0, 0]),
    ],
)
def test_dates_compare_as_dates(days, condition, expected):
    assert rows_meeting(table(day=days), condition).tolist() == expected


MIXED = {
    "severity": ["low", "High", "medium", "high"],
    "guess": ["low", "high", "low", "low"],
    "kids": ["0", "2", "3+", "2"],
    "high": [0.1, 0.2, 0.3, 0.4],
    "day": DAYS,
    "stamp": [20240101, 20240301, 20240501, 20240901],
}


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("severity == high", [0, 1, 0, 1]),
        ("severity != guess and high < 0.35", [0, 0, 1, 0]),
        ('kids == 2 or kids == "3+"', [0, 1, 1, 1]),
    ],
)
def test_words_are_equal_or_not(condition, expected):
    assert rows_meeting(table(**MIXED), condition).tolist() == expected


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ("severity >= medium", "no order"),
        ("kids > 1", "no order"),
        ("severity + 1 > 2", "not a number"),
        ("severity == 1", "unknown column or value '1'"),
        ("severity == hihg", "did you mean 'high'"),
        ("day >= 2024", "a date is compared with 2024"),
        ("day >= 1/8/2024", "a date is compared with"),
        ('day >= "01/08/2024"', "more than one time"),
        ("day >= 2024-08-01T00:00Z", "time zone"),
        ("stamp >= 2024-08-01", "no column of dates"),
    ],
)
def test_comparisons_without_a_meaning_are_refused(condition, message):
    with pytest.raises(InputError, match=message):
        rows_meeting(table(**MIXED), condition)


def with_a_lost_group(name, values):
    rng = np.random.default_rng(0)
    codes, label = rng.integers(0, values, 20_000), rng.integers(0, 2, 20_000)
    return {name: codes, "label": label, "pred": np.where(codes == 7, 0, label)}


def verdicts(data, name, **settings):
    yield lambda: workbench.evaluate(data, slices=name, require_in_slices="accuracy >= 0.8", **settings).outcome
    yield lambda: workbench.fairness(data, name, require="demographic_parity_difference <= 0.2", **settings).outcome


def test_codes_are_not_quartered():
    assert [verdict() for verdict in verdicts(with_a_lost_group("origin", 20), "origin")] == ["violated"] * 2


@pytest.mark.parametrize(("name", "values"), [("district", 70), ("age", 40)])
def test_quarters_that_hide_a_value_are_refused_until_the_type_is_given(name, values):
    data = with_a_lost_group(name, values)
    for verdict in verdicts(data, name):
        with pytest.raises(InputError, match=f"types: {{{name}: category}}"):
            verdict()
    assert [verdict() for verdict in verdicts(data, name, types={name: "number"})] == ["holds"] * 2
    assert next(verdicts(data, name, types={name: "category"}))() == "violated"


def test_a_quantity_in_whole_numbers_needs_no_key():
    data = with_a_lost_group("age", 45)
    assert [verdict() for verdict in verdicts(data | {"pred": data["label"]}, "age")] == ["holds"] * 2


@pytest.mark.parametrize("names", [["0", "1", "2", "3+"], [0, 1, 2, 3]])
def test_drift_takes_codes_as_categories(names):
    counts = np.array([[100, 50, 100, 50], [50, 100, 50, 100]])
    record = workbench.drift(*({"dependants": np.repeat(names, each)} for each in counts))
    assert record.values["distance"] == pytest.approx(1 / 3)
    assert record.details["smallest_adjusted_p_value"] == pytest.approx(stats.chi2_contingency(counts).pvalue)


@pytest.mark.parametrize(
    ("columns", "key"),
    [
        ({"target": LABEL, "Label": ROWS % 3 == 0, "Score": np.full(2000, 0.8)}, "label"),
        ({"actual": LABEL, "class": 1 - LABEL, "pred": LABEL}, "label"),
        ({"y_true": LABEL, "Label": 1 - LABEL, "Score": np.full(2000, 0.8)}, "predicted"),
        ({"label": LABEL, "pred": LABEL, "prediction": 1 - LABEL}, "predicted"),
        ({"label": LABEL, "prob": 0.1 + 0.8 * LABEL, "y_pred_proba": 0.9 - 0.8 * LABEL}, "probabilities"),
    ],
)
def test_two_columns_for_one_role_are_refused(columns, key):
    with pytest.raises(InputError, match=f"`{key}`"):
        workbench.evaluate(columns)


@pytest.mark.parametrize(
    "beside", [{"target": LABEL}, {"x": ROWS % 5, "y": ROWS % 3}, {"class": np.where(ROWS % 3, "car", "van")}]
)
def test_a_usual_name_that_cannot_be_the_label_is_no_rival(beside):
    assert workbench.evaluate({"label": LABEL, "pred": LABEL} | beside).values["accuracy"] == 1


@pytest.mark.parametrize("name", ["y_pred_proba", "Predicted Probability", "pred_prob", "predict_proba", "yProba"])
def test_a_probability_is_known_by_its_usual_names(name):
    scores = np.random.default_rng(0).beta(1 + LABEL, 2 - LABEL)
    record = workbench.evaluate({"y_true": LABEL, "y_pred": scores > 0.5, name: scores})
    assert record.values["roc_auc"] == pytest.approx(metrics.roc_auc_score(LABEL, scores))


def test_a_score_that_no_threshold_explains_is_the_confidence():
    scores = np.random.default_rng(0).uniform(0.5, 1, 2000)
    record = workbench.evaluate({"target": LABEL, "prediction_label": LABEL, "prediction_score": scores})
    assert record.values["ece"] == pytest.approx(1 - scores.mean())


def test_no_prediction_is_left_out_without_a_word():
    record = workbench.evaluate({"label": LABEL, "pred": LABEL, "xgb_proba": LABEL / 2, "speed": LABEL})
    assert record.details["columns"]["not read"] == ["xgb_proba"] and "'xgb_proba'" in " ".join(record.assumptions)


def test_rounding_explains_a_probability_a_little_off():
    exact = special.softmax(3 * np.random.default_rng(0).normal(size=(2000, 5)), axis=1).astype(np.float32)
    bfloat16 = ((exact.view(np.uint32) + 0x8000) & 0xFFFF0000).view(np.float32)
    assert np.abs(bfloat16.sum(axis=1) - 1).max() > 2e-3
    for scores in (bfloat16, bfloat16.round(4), np.eye(5)[ROWS % 3] * (1 + 2e-7) - 1e-7):
        record = workbench.evaluate({"label": ROWS % 5, "probabilities": scores}, group="none")
        assert record.values["accuracy"] == metrics.accuracy_score(ROWS % 5, scores.argmax(axis=1))
        assert record.values["ece"] == pytest.approx(workbench.calibration_error(scores, ROWS % 5), abs=1e-6)
    for scores in (exact * 0.995, np.eye(5)[ROWS % 3] * 1.005 - 0.001):
        with pytest.raises(InputError, match="probabilit"):
            workbench.evaluate({"label": ROWS % 5, "probabilities": scores})


@pytest.mark.parametrize("steps", [255, 256])
@pytest.mark.parametrize("classes", [3, 100])
def test_a_quantised_softmax_is_evaluated(classes, steps):
    exact = special.softmax(3 * np.random.default_rng(0).normal(size=(len(ROWS), classes)), axis=1)
    scores, labels = np.float32(np.round(exact * steps).clip(0, 255) / steps), exact.argmax(axis=1)
    assert np.abs(scores.sum(axis=1) - 1).max() > 3e-3
    record = workbench.evaluate({"label": labels, "probabilities": scores}, group="none")
    assert record.values["accuracy"] == pytest.approx(metrics.accuracy_score(labels, scores.argmax(axis=1)), abs=0.01)
    with pytest.raises(InputError, match="not to 1"):
        workbench.evaluate({"label": labels, "probabilities": np.round(special.expit(exact) * steps) / steps})


@pytest.mark.parametrize("classes", [["2", "9", "10"], ["cat", "dog", "fox"]])
def test_a_tie_does_not_depend_on_the_order_of_columns_or_classes(classes):
    scores = np.array([[0.4, 0.4, 0.2], [0.2, 0.4, 0.4], [0.4, 0.2, 0.4]])[ROWS % 3]
    labels = np.array(classes)[ROWS % 7 % 3]
    expected = metrics.accuracy_score(labels, np.array(classes)[scores.argmax(axis=1)])
    for order in permutations(range(3)):
        data = {"label": labels} | {f"p_{classes[at]}": scores[:, at] for at in order}
        for settings in ({}, {"classes": classes[::-1]}):
            assert workbench.evaluate(data, **settings).values["accuracy"] == expected
