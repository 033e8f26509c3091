import pytest

import workbench
from specs.errors import InputError
from tests.support.models import dense_model


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "specs").mkdir()
    for name, count in (("two.onnx", 2), ("three.onnx", 3)):
        (tmp_path / name).write_bytes(dense_model([([[1.0] * count], [0.0])]).SerializeToString())


def verify(tmp_path, text):
    (tmp_path / "specs" / "spec.yaml").write_text(text)
    return workbench.verify("two.onnx", "specs/spec.yaml")


def test_a_range_beyond_the_last_input_is_refused(tmp_path):
    domain, cause = {"X": [0, 1], "X_2": [0, 9]}, "'X_2' is no model's input; they are numbered from X_0 to X_1"
    with pytest.raises(InputError, match=f"line 2.*{cause}"):
        verify(tmp_path, f"then: Y_0 < 5\ndomain: {domain}")
    with pytest.raises(InputError, match=cause):
        workbench.check("range", {"at_most": 5}, models={"m": "two.onnx"}, domain=domain)
    requirement = {"id": "a", "text": "b", "domain": domain, "range": {"model": "m", "at_most": 5}}
    with pytest.raises(InputError, match=cause):
        workbench.run({"models": {"m": "two.onnx"}, "requirements": [requirement]}, "out", jobs=1)
    plan = {"models": {"m": "two.onnx", "wider": "three.onnx"}, "requirements": [requirement]}
    assert [record.outcome for record in workbench.run(plan, "out", jobs=1)] == ["holds"]


def test_a_missing_range_says_where_to_give_it(tmp_path):
    with pytest.raises(InputError, match="'X_0' has no lower bound; give it a range in `domain`"):
        verify(tmp_path, "then: Y_0 < 5")


def test_a_yaml_spec_names_the_model_as_typed(tmp_path):
    text = "domain: {X: [0, 1]}\nthen: Y_0 < 5"
    assert set(verify(tmp_path, text).hashes) == {"two.onnx", "spec.yaml"}
    (tmp_path / "two.onnx").write_text("damaged")
    with pytest.raises(InputError, match=r"^two\.onnx: "):
        verify(tmp_path, text)


@pytest.mark.parametrize("inputs", [None, ["gap", "speed"]])
def test_the_points_of_a_formal_check_excuse_no_stray_name(tmp_path, inputs):
    (tmp_path / "points.csv").write_text("gap,speed\n0,0\n")
    with pytest.raises(InputError, match="'sped' is no model's input"):
        workbench.robustness("two.onnx", "points.csv", 0.1, tolerance=1, inputs=inputs, domain={"sped": (0, 1)})
