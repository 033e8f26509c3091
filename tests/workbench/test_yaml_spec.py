from dataclasses import replace

import numpy as np
import onnx
import pytest

import workbench
from analyses.engine.solve import solve
from specs.errors import InputError
from tests.support.models import dense_model
from workbench.cli import main

HEAD = """\
inputs: [{name: gap_m, unit: m, mean: 100, std: 100}, closing_mps]
outputs: [brake]
domain: {gap_m: [0, 200], closing_mps: [0, 40]}
"""


@pytest.fixture
def files(tmp_path):
    """brake = 1 - gap / 100 + closing / 40"""
    onnx.save(dense_model([([[-1.0, 0.025]], [0.0])]), tmp_path / "model.onnx")

    def write(text):
        (tmp_path / "spec.yaml").write_text(text)
        return str(tmp_path / "model.onnx"), str(tmp_path / "spec.yaml")

    return write


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ("given: gap_m <= 20 and closing_mps >= 10\nthen: brake >= 0.8", 0),
        ("property: {then: brake >= 0.8}", 1),
        ("given: gap_m > 200\nthen: brake >= 0.8", 3),
        ("monotonic: {decreasing_in: gap_m}", 0),
        ("requirements:\n- {id: A, text: a, range: {at_most: 3}}\n- {id: B, text: b, range: {at_least: 0}}", 1),
    ],
)
def test_exit_status(files, body, status):
    assert main(["verify", *files(HEAD + body)]) == status


def test_the_counterexample_is_shown_in_units_and_saved_as_tensors(files, tmp_path):
    record = workbench.verify(*files(HEAD + "then: brake >= -0.9"), counterexample=tmp_path / "found.npz")
    gap, closing = record.counterexample.inputs
    assert gap > 190 and np.allclose(np.load(tmp_path / "found.npz")["x"], [[(gap - 100) / 100, closing]])


def test_bounds_are_in_units_over_the_precondition(files):
    values = workbench.bounds(*files(HEAD + "given: gap_m <= 20\nthen: brake >= 0 or gap_m <= 10")).values
    assert (values["brake_lower"], values["brake_upper"]) == pytest.approx((0.8, 2), abs=1e-4)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "then: brak >= 0", "line 4.*did you mean 'brake'"),
        (HEAD + "given: gap_m <= 20", "'then' is missing"),
        (HEAD + "thenn: brake >= 0", "line 4"),
        (HEAD, "nothing is required"),
        ("inputs: [a]\nthen: a > 0", "line 1.*has 2 inputs"),
        (HEAD + "stl: {formula: always (x > 0), traces: t.csv}", "not a formal check"),
    ],
)
def test_mistakes_name_their_line(files, text, message):
    with pytest.raises(InputError, match=message):
        workbench.verify(*files(text))


def test_a_misspelt_range_is_refused(files):
    with pytest.raises(InputError, match="line 1: 'x_1' is no model's input"):
        workbench.verify(*files("domain: {X: [0, 1], x_1: [0, 500]}\nthen: Y_0 <= 2"))


@pytest.mark.parametrize(("method", "basis"), [("smt", "none"), ("auto", "certified")])
def test_a_spec_that_requires_a_certificate_passes_only_with_one(files, method, basis):
    record = workbench.verify(*files(HEAD + "certificates: require\nthen: brake <= 3"), method=method)
    assert (record.outcome == "holds", record.basis) == (basis == "certified", basis)


def test_a_measurement_does_not_hide_an_open_requirement(files):
    body = """\
requirements:
- {id: A, text: a, abstract_interpretation: {}, domain: {closing_mps: [0, 1.0e+39]}}
- {id: B, text: b, property: {given: gap_m > 200, then: brake >= 0.8}}
"""
    assert main(["verify", *files(HEAD + body)]) == 3


def test_a_failing_loop_is_violated(files):
    loop = "{next: {gap_m: gap_m - w, closing_mps: brake}, disturbances: {w: [0, 5]}, safe: gap_m > 1, steps: 5, "
    body = f"closed_loop: {loop} initial: {{gap_m: [10, 20], closing_mps: 0}}}}"
    assert main(["verify", *files(HEAD + body)]) == 1


def test_a_vnnlib_counterexample_is_not_scaled_again(files, tmp_path):
    names = "(declare-const X_0 Real) (declare-const X_1 Real) (declare-const Y_0 Real)"
    region = "(assert (and (>= X_0 0.5) (<= X_0 0.5) (>= X_1 0) (<= X_1 0) (<= Y_0 0)))"
    (tmp_path / "own.vnnlib").write_text(f"{names}\n{region}")
    workbench.verify(*files(HEAD + "vnnlib: {spec: own.vnnlib}"), counterexample=tmp_path / "found.npz")
    assert np.load(tmp_path / "found.npz")["x"].tolist() == [[0.5, 0.0]]


def test_an_error_from_python_names_its_key_once():
    with pytest.raises(workbench.InputError, match=r"^range: give either"):
        workbench.output_range("model.onnx", domain={})
    with pytest.raises(workbench.InputError, match=r"^range\.within: the range is empty"):
        workbench.output_range("model.onnx", (1, 0), domain={})


def test_progress_never_runs_backwards(files, monkeypatch):
    def restarting(network, query, confirm, method, options):
        for share in (0.5, 0.1, 1.0):
            options.progress(share)
        return solve(network, query, confirm, method, replace(options, progress=None))

    monkeypatch.setattr("analyses.formal.prover.solve", restarting)
    body = "requirements:\n- {id: A, text: a, range: {at_most: 3}}\n- {id: B, text: b, range: {at_least: -3}}"
    shares = []
    assert workbench.verify(*files(HEAD + body), progress=shares.append).outcome == "holds"
    assert shares == sorted(shares) and {0.25, 0.5, 0.75} <= set(shares) and shares[-1] < 1


def test_the_short_form_takes_every_key_of_a_declaration(files):
    keys = "description: the controller\ninput_ports: x\noutput_ports: y\nlabel_output: none\nshapes: {}\n"
    assert workbench.verify(*files(HEAD + keys + "then: brake <= 3")).outcome == "holds"
