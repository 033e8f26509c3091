"""A pass rests on independent units, and could have failed."""

import math

import numpy as np
import pytest
from scipy import special

import workbench
from analyses import intervals
from analyses.evaluation.predictions import Regressed
from specs.errors import InputError
from tests.support.checks import checked, prepared, rechecked
from tests.support.models import dense_model
from workbench.cli import main

RNG = np.random.default_rng(0)
X = RNG.normal(size=600)
LABEL = (X + RNG.normal(size=600) / 3 > 0).astype(int)
SAVED = {
    "x": X,
    "label": LABEL,
    "probability": special.expit(5 * X),
    "sex": np.arange(600) % 2,
    "fold": np.arange(600) % 3,
}
MODEL = {"path": dense_model([([[-2.5], [2.5]], [0, 0])]), "inputs": "x", "outputs": "logits"}
TOKENS = {"labels": RNG.integers(0, 3, (600, 2)), "logits": RNG.normal(size=(600, 2, 3))}
KINDS = {
    "evaluation": (SAVED, {}, {}),
    "cross_validation": (SAVED, {}, {}),
    "fairness": (SAVED, {"protected": "sex"}, {}),
    "comparison": (SAVED | {"old": X > 1}, {"baseline_predicted": "old"}, {}),
    "drift": ({"x": X}, {"reference": {"x": X[:300] + 0.01}}, {}),
    "token_calibration": (TOKENS, {}, {}),
    "attribution": ({"x": X}, {}, MODEL),
    "partial_dependence": ({"x": X}, {}, MODEL),
    "data_quality": (SAVED, {}, {}),
}


def answered(kind, change=lambda data: data, **more):
    data, settings, model = KINDS[kind]
    return checked(kind, {"data": change(data), **settings, **more}, model)


@pytest.mark.parametrize(
    ("kind", "require"),
    [
        ("evaluation", "ece <= 5"),
        ("evaluation", "accuracy >= 0.5 and brier <= 1"),
        ("evaluation", "accuracy_within_1 >= 0.9"),
        ("evaluation", "log_loss <= 50"),
        ("evaluation", "n > 0"),
        ("cross_validation", "lowest.accuracy >= 0"),
        ("cross_validation", "highest.ece <= 5"),
        ("fairness", "demographic_parity_difference <= 10"),
        ("comparison", "accuracy_gain >= -2"),
        ("comparison", "p_value <= 5"),
        ("drift", "drifted_columns <= 1"),
        ("token_calibration", "perplexity >= 1"),
        ("attribution", "share.x >= 0.5"),
        ("partial_dependence", "effect.x >= 0"),
        ("data_quality", "missing <= 5"),
        ("data_quality", "duplicates < 100%"),
    ],
)
def test_a_limit_that_no_model_could_miss_is_no_pass(kind, require):
    record = answered(kind, require=require)
    assert record.outcome == "inconclusive" and "cannot fail" in record.reason


@pytest.mark.parametrize("kind", sorted(KINDS.keys() - {"data_quality"}))
def test_copied_rows_add_nothing(kind):
    once = answered(kind)
    thrice = answered(kind, lambda data: {name: np.concatenate([column] * 3) for name, column in data.items()})
    assert (thrice.values, thrice.intervals) == (once.values, once.intervals)


@pytest.mark.parametrize("name", ["trial", "episode_id", "Patient No"])
def test_a_few_runs_are_a_few_units(name):
    data = {name: np.arange(600) // 60, "label": LABEL, "pred": LABEL}
    record = workbench.evaluate(data, require="accuracy >= 0.95")
    assert (record.outcome, record.values["groups"]) == ("inconclusive", 10)
    assert workbench.evaluate({"label": LABEL, "pred": LABEL}, require="accuracy >= 0.95").outcome == "holds"


def test_rows_with_other_labels_are_no_copies():
    scores = np.tile(special.expit(X), 2)
    assert workbench.evaluate({"probability": scores}, labels=np.append(LABEL, 1 - LABEL)).values["accuracy"] == 0.5


def test_a_column_of_unrepeated_patients_is_no_input():
    record = checked(
        "evaluation", {"data": {"patient_id": np.arange(600), "a": X, "label": LABEL}}, MODEL | {"inputs": None}
    )
    assert record.values["accuracy"] == np.mean((X > 0) == LABEL)


@pytest.mark.parametrize("setting", ["require: ", "require: ''", "slices: label\n    require_in_slices: "])
def test_a_blank_requirement_is_refused(tmp_path, capsys, setting):
    (tmp_path / "d.csv").write_text("label,pred\n0,1\n1,0\n")
    (tmp_path / "plan.yaml").write_text(
        f"requirements:\n- id: R\n  text: t\n  evaluation:\n    data: d.csv\n    {setting}\n"
    )
    assert main(["run", str(tmp_path / "plan.yaml"), "--out", str(tmp_path / "out"), "--jobs", "1"]) == 2
    assert "condition" in "".join(capsys.readouterr())


def test_a_table_is_not_compared_with_itself():
    data, order = {"x": X, "kind": np.where(LABEL, "a", "b")}, RNG.permutation(600)
    shuffled = {"id": np.arange(600), "kind": data["kind"][order], "x": X[order].astype(np.float32)}
    record = workbench.drift(data, shuffled, require="distance <= 0.2")
    assert record.outcome == "inconclusive" and "are the same" in record.reason
    excerpt = {name: column[100:] for name, column in data.items()}
    assert "one of the reference's" in workbench.drift(data, excerpt, require="distance <= 0.2").reason
    assert workbench.drift(data, data | {"x": -X}, require="distance <= 0.2").outcome == "holds"


def test_a_model_is_not_compared_with_its_copy():
    swapped = {"label": LABEL, "p_1": SAVED["probability"], "p_0": 1 - SAVED["probability"]}
    settings = {"data": {"x": X, "label": LABEL}, "require": "accuracy_gain >= -5%"}
    records = [
        checked("comparison", settings | {"baseline": "m"}, MODEL),
        checked("comparison", settings | {"model": "new", "baseline": "old"}, {"new": MODEL, "old": MODEL}),
        checked("comparison", settings | {"data": SAVED, "baseline_data": swapped}, {}),
        checked("comparison", settings | {"data": SAVED | {"old": X > 0}, "baseline_predicted": "old"}, {}),
    ]
    assert [(record.outcome, "are the same" in record.reason) for record in records] == [("inconclusive", True)] * 4
    softer = MODEL | {"path": dense_model([([[-1.0], [1.0]], [0, 0])])}
    models = {"new": MODEL, "old": softer}
    assert checked("comparison", settings | {"model": "new", "baseline": "old"}, models).outcome == "holds"


@pytest.mark.parametrize("clause", ["and overlap <= 100%", "and overlap > 0", "or overlap <= 1%"])
def test_only_a_limit_on_the_overlap_lifts_its_guard(clause):
    record = workbench.evaluate(SAVED, training={"x": X[:300]}, require=f"accuracy >= 0.8 {clause}")
    assert record.outcome == "inconclusive" and "not limited" in record.bound["training"]["overlap"]


def test_the_lowest_fold_has_an_interval():
    data = {"label": np.ones(50), "pred": np.ones(50), "fold": np.arange(50) % 5}
    record = workbench.cross_validation(data, require="lowest.accuracy >= 0.95")
    assert record.outcome == "inconclusive"
    assert record.intervals["lowest.accuracy"] == pytest.approx(intervals.binomial(10, 10))


def test_one_class_alone_is_no_balance():
    assert (
        workbench.data_quality({"x": X, "label": np.ones(600)}, require="smallest_class >= 0.3").outcome == "violated"
    )


@pytest.mark.parametrize("rows", [30, 300])
@pytest.mark.parametrize(
    ("draw", "rmse", "mae"),
    [
        (lambda rng, rows: rng.lognormal(0, 1, rows), math.e, math.sqrt(math.e)),
        (lambda rng, rows: rng.standard_t(3, rows), math.sqrt(3), 2 * math.sqrt(3) / math.pi),
        (lambda rng, rows: rng.normal(size=rows) * np.where(rng.random(rows) < 0.05, 5, 1), 2.2**0.5, 0.9575),
    ],
    ids=["lognormal", "Student", "outliers"],
)
def test_mean_errors_keep_their_level_on_heavy_tails(draw, rmse, mae, rows):
    rng, truth = np.random.default_rng(0), np.arange(rows) / 7
    found = [workbench.evaluate({"y": truth, "pred": truth + draw(rng, rows)}).intervals for _ in range(150)]
    for name, value in (("rmse", rmse), ("mae", mae)):
        assert np.mean([ends[name][1] < value for ends in found]) <= 0.05, name


def test_log_loss_allows_for_a_sure_mistake_that_was_not_drawn():
    record = workbench.evaluate({"label": LABEL[:100], "probability": np.where(LABEL[:100], 0.9999, 0.0001)})
    assert record.intervals["log_loss"][1] > 0.03 * -math.log(0.0001)  # 3% of mistakes are missed once in 20 times


def test_a_part_does_not_pay_for_the_groups_of_the_whole():
    whole = Regressed(truth=X[:, None], predicted=X[:, None], outputs=["y"], groups=np.arange(600) // 2)
    assert whole.take(np.array([598, 7, 599])).groups.tolist() == [1, 0, 1]


def test_a_recheck_takes_the_stored_timings_on_trust():
    kind, settings, context = prepared("resources", {"runs": 30, "require": "latency_ms <= 1000"}, MODEL)
    record = kind.answer(settings, context)
    assert record.outcome == "holds" and "timings" in rechecked("resources", settings, record, context)[0]


def test_words_have_no_order_of_their_own():
    with pytest.raises(InputError, match="need.* their order"):
        workbench.evaluate({"label": ["low", "mid", "high"], "pred": ["low", "low", "mid"]}, within=1)
