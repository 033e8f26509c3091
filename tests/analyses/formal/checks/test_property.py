import numpy as np
import pytest
from onnx import helper

from analyses.engine.decision import Decision
from specs.errors import InputError
from tests.support.checks import checked
from tests.support.models import dense_model, graph_model, random_layers

# brake = 1 - gap / 100 + speed / 40, from a tensor that holds (gap - 100) / 100 and speed / 40.
BRAKE = {
    "path": dense_model([([[-1.0, 1.0]], [0.0])]),
    "inputs": [{"name": "gap", "unit": "m", "mean": 100, "std": 100}, {"name": "speed", "unit": "m/s", "std": 40}],
    "outputs": [{"name": "brake", "unit": "%", "std": 100}],
}
DOMAIN = {"gap": [0, 200], "speed": [0, 40]}
RELU = {"path": graph_model([helper.make_node("Relu", ["x"], ["y"])], {"x": [1, 1]}), "inputs": "x", "outputs": "y"}


@pytest.mark.parametrize(
    ("given", "then", "outcome"),
    [
        ("gap <= 20 and speed >= 10", "brake >= 104", "holds"),
        ("gap <= 20 and speed >= 10", "brake >= 106", "violated"),
        ("gap <= 2 * speed", "brake >= 99", "holds"),
        ("gap <= 3 * speed", "brake >= 99", "violated"),
        ("gap <= 10 or gap >= 190 and speed <= 4", "abs(brake) >= 79", "holds"),
        ("gap <= speed^2 / 16", "brake >= 99", "holds"),
        ("gap <= speed^2 / 12", "brake >= 99", "violated"),
        ("brake >= 150", "gap <= 51", "holds"),
        (None, "gap <= 20 -> brake >= 79", "holds"),
        ("gap == 0.1 and speed == 0.1", "brake <= 100", "violated"),
    ],
)
def test_requirements_in_the_engineers_units(given, then, outcome):
    assert checked("property", {"given": given, "then": then}, BRAKE, DOMAIN).outcome == outcome


@pytest.mark.parametrize(
    ("given", "then"),
    [
        ("gap >= 300", "brake >= 0"),
        ("gap + speed >= 200 and gap + 2 * speed <= 190", "brake >= 0"),
        ("brake >= 500", "gap <= 1"),
        ("gap * speed >= 9000", "brake >= 1000"),
        (None, "speed > 40 -> brake >= 1000"),
        (None, "(speed > 40 -> brake >= 1000) and (gap <= 20 -> brake >= 0)"),
        (None, "not (gap > 500) or brake >= 1000"),
        (None, "gap <= 500 or brake >= 1000"),
        (None, "not (gap > 500 and brake < 1000)"),
        (None, "not (brake > 500) or brake <= 0"),
        (None, "not (brake > 500 and not (brake <= 0))"),
        (None, "gap > 100 -> (gap < 50 -> brake >= 1000)"),
        ("gap > 100", "brake <= 300 and (gap >= 50 or brake >= 1000)"),
        (None, "brake <= 300 and (brake > 0 -> gap <= 500)"),
        (None, "brake >= if(gap > 500, 1000, -200)"),
        (None, "brake >= if(gap <= 500, -200, 1000)"),
        (None, "(gap > 500) iff (brake >= 1000)"),
        (None, "(gap > 500 and brake >= 1000) or (gap <= 500 and brake >= -200)"),
        (None, "brake^2 >= -1"),
        (None, "max(500 - gap, brake - 1000) >= 0"),
        (None, "relu(gap - 500) * (1000 - brake) <= 0"),
    ],
)
def test_a_precondition_that_nothing_meets_is_not_a_pass(given, then):
    record = checked("property", {"given": given, "then": then}, BRAKE, DOMAIN)
    assert (record.outcome, record.basis) == ("inconclusive", "none")
    assert "vacuous" in record.reason


@pytest.mark.parametrize(
    ("given", "then"),
    [
        ("gap <= 5", "gap <= 6"),
        (None, "speed <= 40"),
        (None, "abs(brake) >= 0"),
        (None, "brake >= 1 or brake < 1"),
        ("brake >= 50", "brake >= 49"),
        (None, "true"),
    ],
)
def test_what_no_model_could_fail_is_not_a_pass(given, then):
    record = checked("property", {"given": given, "then": then}, BRAKE, DOMAIN)
    assert record.outcome == "inconclusive"
    assert "is true whatever the model gives" in record.reason


@pytest.mark.parametrize(
    "then",
    [
        "gap > 20 or brake >= 79",
        "not (gap <= 20 and brake < 79)",
        "brake <= 300 or brake >= 400",
        "not (brake > 300 and brake < 400)",
        "brake >= if(gap <= 20, 79, -101)",
        "abs(brake) >= 0 and brake <= 300",
        "abs(brake - 333.3) >= 0.001",
        "brake / 1e9 <= 1e9",
        "sqrt((brake - 400)^2 + (gap - 50)^2 + 1) >= 2",
        "sin(brake / 1000) <= 0.9999",
    ],
)
def test_a_requirement_that_could_have_failed_passes_in_any_spelling(then):
    assert checked("property", {"then": then}, BRAKE, DOMAIN).outcome == "holds"


def test_a_timeout_suggests_a_next_step_and_claims_no_full_proof(monkeypatch):
    monkeypatch.setattr("analyses.formal.prover.solve", lambda *_: Decision("timeout"))
    record = checked("property", {"then": "brake <= 300"}, BRAKE, DOMAIN)
    assert record.outcome == "inconclusive" and "proved_share" not in record.values
    assert "Raise `timeout`" in record.reason and "100%" not in record.reason


def test_a_failure_names_its_input_however_many_there_are():
    model = {"path": dense_model([([[1.0] * 30], [0.0])])}
    record = checked("property", {"then": "Y_0 <= 20 + X_25"}, model, {"X": [0, 1]})
    assert f"X_25 = {record.counterexample.inputs[25]:.6g} (the counterexample has all 30 inputs)" in record.reason


def test_a_counterexample_is_shown_in_units_with_the_share_proved():
    record = checked("property", {"given": "gap <= 100", "then": "brake <= 100"}, BRAKE, DOMAIN)
    (gap, speed), (brake,) = record.counterexample.inputs, record.counterexample.outputs
    assert brake == pytest.approx(100 - gap + 2.5 * speed, abs=1e-3) and brake > 100
    assert record.tables[0].rows[0] == ["gap", "input", "m", gap]
    assert 0.48 < record.values["proved_share"] <= 0.5
    assert 0.48 < record.values["failing_share"] <= 0.5
    assert 0.74 < record.values["proved_share_of_domain"] <= 0.75
    assert record.plots[0].x_label == "gap (m)"


def test_the_map_of_many_inputs_never_overstates():
    model = dense_model(random_layers(np.random.default_rng(1), [4, 12, 1]))
    record = checked("range", {"at_most": 0.2}, {"path": model}, {"X": [-1, 1]})
    from encoders.model import load_model

    true_share = (load_model(model).run(np.random.default_rng(0).uniform(-1, 1, (20_000, 4))) <= 0.2).mean()
    assert true_share - 0.25 < record.values["proved_share"] < true_share + 0.01
    assert np.mean(record.plots[0].series[0].cells) == pytest.approx(record.values["proved_share"], abs=0.002)


def test_the_callers_rounding_of_a_scaled_input_is_covered():
    """In float32, 16777217 - 16777216 is 0, though it is 1 over the reals."""
    model = {**RELU, "inputs": {"name": "x", "mean": 2**24}}
    arguments = ("property", {"then": "y >= 0.5"}, model, {"x": [2**24 + 1, 2**24 + 8]})
    assert checked(*arguments, timeout=2).outcome == "inconclusive"
    assert checked(*arguments, arithmetic="real").outcome == "holds"


@pytest.mark.parametrize(
    ("settings", "outcome"),
    [({"within": [0, 2]}, "holds"), ({"at_most": 1.99}, "violated"), ({"at_least": 1, "given": "x >= 1.5"}, "holds")],
)
def test_range_includes_its_ends(settings, outcome):
    assert checked("range", settings, RELU, {"x": [-1, 2]}).outcome == outcome


def test_the_requirement_reads_the_real_input_and_the_model_the_rounded_one():
    """In float32, 0.1 becomes 0.10000000149."""
    identity = {**RELU, "path": graph_model([helper.make_node("Identity", ["x"], ["y"])], {"x": [1, 1]})}
    assert checked("range", {"at_most": 0.1}, identity, {"x": [0, 0.1]}, timeout=1).outcome != "holds"
    settings = {"given": "x * x <= 0.01", "then": "y <= 0.1000000001"}
    assert checked("property", settings, RELU, {"x": [0, 1]}, timeout=1).outcome != "holds"
    assert checked("property", {**settings, "then": "y <= 0.1001"}, RELU, {"x": [0, 1]}).outcome == "holds"


def test_an_output_that_is_not_a_number_is_never_a_pass():
    model = {**RELU, "path": graph_model([helper.make_node("Sqrt", ["x"], ["y"])], {"x": [1, 1]})}
    assert checked("range", {"within": [0, 5]}, model, {"x": [-1, 2]}, timeout=2).outcome == "violated"


@pytest.mark.parametrize(
    ("settings", "domain", "message"),
    [
        ({"then": "brak >= 0"}, DOMAIN, "did you mean 'brake'"),
        ({"then": "brake >= 0"}, {"gap": [0, 1]}, "'speed' has no lower bound"),
        ({"then": "floor(brake) >= 0"}, DOMAIN, "cannot use 'floor"),
    ],
)
def test_mistakes_are_named(settings, domain, message):
    with pytest.raises(InputError, match=message):
        checked("property", settings, BRAKE, domain)


@pytest.mark.parametrize(
    "then",
    [
        "0 * log(-1) <= 1",
        "log(x) - log(x) <= 1",
        "y + 0 * sqrt(x) <= 5",
        "0 / x <= 1",
        "max(x, sqrt(x)) >= -2",
        "x^0.5 <= x^0.5",
        "not not (sqrt(x) == sqrt(x))",
        "x >= -2 -> log(x) <= log(x)",
    ],
)
def test_a_term_that_cancels_must_still_be_defined(then):
    assert checked("property", {"then": then}, RELU, {"x": [-1, 1]}, timeout=0.3).outcome != "holds"


@pytest.mark.parametrize(
    "then", ["x <= 0.5 or log(x) - log(x) + y <= 2", "sqrt(x^2 + y^2) <= 2", "y / (x + 2) <= 1", "x^3 / 2 <= 1 + y"]
)
def test_a_term_need_only_be_defined_where_it_counts(then):
    assert checked("property", {"then": then}, RELU, {"x": [-1, 1]}).outcome == "holds"


ROOT = {"path": graph_model([helper.make_node("Sqrt", ["x"], ["y"])], {"x": [1, 1]}), "inputs": "x", "outputs": "y"}


@pytest.mark.parametrize("then", ["y == y", "0 * y <= 1", "max(y, 0) >= 0", "max(-x, y) >= 0", "2 * y - y - y <= 1"])
def test_an_output_that_is_nan_meets_no_comparison_even_where_it_cancels(then):
    assert checked("property", {"then": then}, ROOT, {"x": [-1, 1]}, timeout=5).outcome == "violated"
    record = checked("property", {"then": then, "given": "x >= 0.5"}, ROOT, {"x": [-1, 1]})
    assert (
        record.outcome == "holds"
        if then in ("y == y", "max(-x, y) >= 0")
        else "true whatever the model gives" in record.reason
    )


def test_an_input_named_like_an_output_is_refused():
    model = {"path": RELU["path"], "inputs": "Y_0"}
    with pytest.raises(InputError, match="'Y_0' is both an input and an output"):
        checked("property", {"then": "Y_0 >= -1"}, model, {"Y_0": [-5, 5]})
