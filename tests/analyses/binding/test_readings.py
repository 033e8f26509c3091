"""A limit, a column or a row that can be read in two ways never passes on the easier one."""

import io

import numpy as np
import onnx.parser
import pytest

import workbench
from analyses.binding.units import vary_together
from workbench import InputError

ROWS = 2000
TIME = np.arange(100) / 10


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def labels(rng):
    return rng.integers(0, 2, ROWS)


def test_a_percentage_limits_only_a_share():
    charge, formula = np.linspace(100, 5, 100), "always(charge >= 20%)"
    assert workbench.stl(formula, {"time": TIME, "charge": charge / 100}).outcome == "violated"
    for log in ({"charge": charge}, {"charge (%)": charge / 100 + 0.5}, io.BytesIO(b"time,charge\n0,90\n1,5\n")):
        with pytest.raises(InputError, match="write 20 if it is in percent"):
            workbench.stl(formula, log)
    table = {"y_true": charge / 1000, "y_pred": charge / 700, "charge": charge}
    with pytest.raises(InputError, match="write 20 if it is in percent"):
        workbench.evaluate(table, where="charge > 20%")
    for limit in ("mae <= 5%", "-5% <= bias", "abs(bias) <= 5%"):
        with pytest.raises(InputError, match="not a share"):
            workbench.evaluate(table, require=limit)
    assert workbench.evaluate(table, require="r2 >= 99%").outcome == "violated"


def test_a_setting_cannot_contradict_the_clock():
    log, formula = {"time_s": TIME, "req": TIME == 1, "ack": TIME == 6}, "always(req -> eventually[0,2s] ack)"
    for setting in ({"period": "100ms"}, {"time_unit": "s"}):
        assert workbench.stl(formula, log, **setting).outcome == "violated"
    for setting in ({"period": "10ms"}, {"time_unit": "ms"}):
        with pytest.raises(InputError, match=next(iter(setting))):
            workbench.stl(formula, log, **setting)


def test_a_seed_that_changes_nothing_makes_no_new_run():
    runs = [{"time": TIME, "x": np.sin(TIME), "seed": np.full(100, seed)} for seed in range(60)]
    record = workbench.stl("always(x < 2)", runs, at_least=0.9)
    assert (record.outcome, record.values["runs"]) == ("inconclusive", 1)


def test_diff_flags_a_trigger_that_fires_in_fewer_runs(tmp_path):
    for name, fired in (("old", 3), ("new", 1)):
        runs = np.repeat(np.arange(3), 100)
        log = {"run": runs, "time": np.tile(TIME, 3), "req": 1 * (runs < fired), "x": np.linspace(0, 1, 300)}
        requirement = {"id": "A", "text": "It answers.", "stl": {"formula": "always(req -> x < 2)", "traces": log}}
        workbench.run({"requirements": [requirement]}, tmp_path / name)
    found = workbench.diff(tmp_path / "old", tmp_path / "new")
    assert found.exit_status == 1
    assert any("runs_triggered was 3 and is now 1" in change.reason for change in found)


@pytest.mark.parametrize("column", ["engine_id", "CustomerID", "serial_number", "speaker"])
def test_errors_that_cluster_need_a_group(column, labels, rng):
    units = np.arange(ROWS) % 8
    table = {column: units, "y_true": labels, "y_pred": labels ^ (rng.random(ROWS) < 0.4 * (units == 3))}
    with pytest.raises(InputError, match=f"group: {column}"):
        workbench.evaluate(table, require="accuracy >= 0.9")
    assert workbench.evaluate(table, require="accuracy >= 0.9", group=column).outcome == "inconclusive"
    assert workbench.evaluate(table, require="accuracy >= 0.9", group="none").outcome == "holds"
    assert workbench.evaluate(table | {column: rng.permutation(units)}, require="accuracy >= 0.9").outcome == "holds"


@pytest.mark.parametrize("groups", [1, 3, 50, 1500])
def test_independent_errors_do_not_cluster(groups, rng):
    for _ in range(100):
        codes = rng.zipf(1.5, ROWS) % groups
        for errors in (rng.random(ROWS) < 0.001, rng.random(ROWS) < 0.3, rng.lognormal(0, 2, ROWS)):
            assert not vary_together(errors, codes)


@pytest.mark.parametrize(("column", "trained"), [("is_train", True), ("is_test", False), ("in_sample", True)])
def test_flagged_training_rows_do_not_count(column, trained, labels):
    train = np.arange(ROWS) < 1900
    table = {column: train == trained, "y_true": labels, "y_pred": np.where(train, labels, 1 - labels)}
    with pytest.raises(InputError, match="1,900 of the rows are marked as training"):
        workbench.evaluate(table)
    assert workbench.evaluate(table, where=f"{column} != {int(trained)}").values["accuracy"] == 0


@pytest.mark.parametrize("column", ["decision", "pred_at_070"])
def test_a_saved_decision_is_not_passed_over(column, labels, rng):
    scores = 0.5 * labels + rng.uniform(0.01, 0.49, ROWS)
    table = {"y_true": labels, "y_score": scores, column: 1 * (scores > 0.7)}
    with pytest.raises(InputError, match="may be the decision"):
        workbench.evaluate(table)
    assert workbench.evaluate(table, predicted=column).values["recall"] == (scores[labels == 1] > 0.7).mean()
    assert workbench.evaluate(table, probabilities="y_score").values["recall"] == 1


def test_one_coordinate_does_not_stand_for_all(rng):
    x, y = rng.normal(size=(2, ROWS))
    table = {"x_true": x, "y_true": y, "x_pred": x + 9, "y_pred": y + 0.5}
    with pytest.raises(InputError, match="one coordinate"):
        workbench.evaluate(table)
    assert workbench.evaluate(table, label="y_true").values["mae"] == pytest.approx(0.5)


def test_overlap_outlasts_rounding(labels, rng):
    a, b = rng.normal(size=(2, ROWS))
    test = {"a": a[900:1100].round(4), "b": b[900:1100].round(4), "label": labels[:200], "pred": labels[:200]}
    assert workbench.evaluate(test, training={"a": a[:1000], "b": b[:1000]}).values["overlap"] == 0.5


@pytest.mark.parametrize("gap", ["#DIV/0!", "#VALUE!", "\\N", "?"])
@pytest.mark.parametrize("other", ["1.5", "red"])
def test_exported_gaps_are_missing(gap, other):
    assert workbench.data_quality({"a": [gap] * 60 + [other] * 140}).values["missing"] == 0.3


def test_words_at_the_top_do_not_make_numbers_a_category():
    with pytest.raises(InputError, match="'offline' is not a number"):
        workbench.data_quality({"a": ["offline"] * 60 + ["1.5"] * 140})


def test_an_index_with_fractions_can_drift(rng):
    before, after = ({"a": rng.normal(size=ROWS), "index": rng.normal(mean, size=ROWS)} for mean in (0, 3))
    assert workbench.drift(before, after).values["drifted_columns"] == 1


def test_an_empty_list_is_named_as_such(tmp_path):
    requirement = {"id": "A", "text": "It is low.", "stl": {"formula": "always(x < 2)", "traces": {"x": TIME}}}
    with pytest.raises(InputError, match="confidential: the list is empty"):
        workbench.run({"confidential": [], "requirements": [requirement]}, tmp_path)


@pytest.mark.parametrize("saved", [lambda seconds: seconds.astype("m8[s]"), np.vectorize("0 days 00:00:{:02}".format)])
def test_durations_can_drift(saved, rng):
    def table(shortest):
        return {"a": rng.normal(size=ROWS), "wait": saved(rng.integers(shortest, shortest + 20, ROWS))}

    assert workbench.drift(table(0), table(0)).values["drifted_columns"] == 0
    assert workbench.drift(table(0), table(30)).values["distance"] == 1


def test_log_probabilities_are_no_probabilities():
    text = '<ir_version: 8, opset_import: ["": 13]> g (float[1,2] x) => (float[1,2] y) {y = LogSoftmax(x)}'
    model = {"path": onnx.parser.parse_model(text), "outputs": "probabilities", "classes": ["cat", "dog"]}
    with pytest.raises(InputError, match="logarithms"):
        workbench.check("property", {"then": "cat <= 0.1"}, models={"m": model}, domain={"X": (-2, 2)})


def test_a_signal_is_a_truth_value_only_if_it_is_never_negative():
    flag = 1.0 * (TIME == 3)
    for formula in ("not flag", "flag == false", "flag != true"):
        assert workbench.stl(f"always({formula})", {"time": TIME, "flag": 5 * flag}).outcome == "violated"
        assert workbench.stl(f"always({formula})", {"time": TIME, "flag": 0 * flag}).outcome == "holds"
        for log in ({"time": TIME, "flag": -5 * flag}, io.BytesIO(b"time,flag\n0,0\n1,-5\n")):
            with pytest.raises(InputError, match="write flag != 0 or flag > 0"):
                workbench.stl(f"always({formula})", log)
    assert workbench.stl("always not (flag > 0)", {"time": TIME, "flag": -5 * flag}).outcome == "holds"


def test_true_does_not_pick_one_of_several_codes(labels):
    table = {"y_true": labels, "y_pred": labels, "fault": np.arange(ROWS) % 4}
    with pytest.raises(InputError, match="other values than 0 and 1"):
        workbench.evaluate(table, where="fault == true")


def test_rounding_of_large_integers_decides_no_comparison():
    sent = 2**60 + 10**8 * np.arange(100)
    for formula in ("always(got == sent)", "always(got - sent <= 0)"):
        with pytest.raises(InputError, match=r"above 2\^53"):
            workbench.stl(formula, {"time": TIME, "sent": sent, "got": sent + 1})
    assert workbench.stl("always(got - sent < 5e6)", {"time": TIME, "sent": sent, "got": sent + 1}).outcome == "holds"


@pytest.mark.parametrize("response", ["prev b", "historically[1,2] b", "not once[1,2] not b"])
def test_a_response_before_the_trace_shows_nothing(response):
    formula = f"always(a -> {response})"
    assert workbench.stl(formula, {"time": TIME, "a": TIME == 0, "b": TIME < 0}).outcome == "inconclusive"
    assert workbench.stl(formula, {"time": TIME, "a": TIME == 1, "b": TIME < 0}).outcome == "violated"
    assert workbench.stl(formula, {"time": TIME, "a": TIME == 1, "b": TIME < 1}).outcome == "holds"


def test_a_percentage_limits_only_a_share_in_proofs():
    text = '<ir_version: 8, opset_import: ["" : 17]> g (float[N,1] x) => (float[N,1] y) { y = Relu(x) }'
    model = {"path": onnx.parser.parse_model(text), "inputs": ["charge"], "outputs": ["limit"]}
    loop = {"next": {"charge": "charge - limit / 2"}, "initial": {"charge": [50, 60]}, "steps": 3}
    for kind, settings in [
        ("property", {"then": "limit >= 20%"}),
        ("property", {"given": "charge <= 150%", "then": "limit <= 2"}),
        ("range", {"at_least": "20%"}),
        ("closed_loop", loop | {"safe": "charge >= 20%"}),
    ]:
        with pytest.raises(InputError, match="if it is in percent"):
            workbench.check(kind, settings, models={"m": model}, domain={"charge": (1, 100)})
    shares = {"models": {"m": model}, "domain": {"charge": (0.3, 1)}}
    assert workbench.check("property", {"then": "limit >= 20%"}, **shares).outcome == "holds"
