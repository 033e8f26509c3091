import pytest

from specs.errors import InputError
from tests.support.checks import checked
from tests.support.models import dense_model
from tests.support.vnnlib import spec_text

# The plan's scaling and domain would give other answers.
SUM = {"path": dense_model([([[1, 1]], [0])]), "inputs": [{"name": "x", "size": 2, "std": 100}]}
NETWORK = "(declare-network {0} (declare-input {0}X real [2]) (declare-output {0}Y real [1]))"


def answer(tmp_path, text):
    (tmp_path / "spec.vnnlib").write_text(text)
    return checked("vnnlib", {"spec": tmp_path / "spec.vnnlib"}, SUM, {"x": (0, 0.1)})


@pytest.mark.parametrize(
    ("assertions", "outcome"),
    [
        (["(>= Y_0 2.5)"], "holds"),
        (["(>= Y_0 1.5)"], "violated"),
        (["(>= X_0 2)"], "inconclusive"),
        (["(> X_0 X_1)", "(< X_0 X_1)"], "inconclusive"),
    ],
)
def test_outcomes(tmp_path, assertions, outcome):
    record = answer(tmp_path, spec_text([(0, 1), (0, 1)], 1, *assertions))
    assert record.outcome == outcome
    if outcome == "violated":
        assert sum(record.counterexample.inputs) == pytest.approx(record.counterexample.outputs[0])
        assert record.counterexample.outputs[0] >= 1.5


def test_version_2_with_one_network(tmp_path):
    text = "(vnnlib-version <2.0>)" + NETWORK.format("f")
    assertions = "(assert (<= 0 fX[0] 1)) (assert (== fX[0] fX[1])) (assert (>= fY[0] 2))"
    assert answer(tmp_path, text + assertions).counterexample.inputs == pytest.approx([1, 1])
    with pytest.raises(InputError, match="several networks"):
        answer(tmp_path, text + NETWORK.format("g") + assertions)
