"""What an open result still says: each statement, pasted into the requirement, must hold by itself."""

import json
import re

import numpy as np
import onnx
import pytest
import yaml
from onnx import TensorProto, helper, numpy_helper

from analyses.context import SEARCHES_FILE
from analyses.kinds import kind_named
from specs.errors import EvidenceError
from tests.support.checks import checked, prepared, rechecked

NAMES = list("abcdef")
DOMAIN = {name: [-1, 1] for name in NAMES}


@pytest.fixture(autouse=True)
def small_maps(monkeypatch):
    monkeypatch.setattr("analyses.formal.checks.proof_map.MOST_BOXES", 8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """y = 3 a + g(x) - g(x), for a random g. So y = 3 a, but bounds see that only on small boxes."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("outlook") / "m.onnx"
    hidden, signs = rng.normal(size=(6, 16)), rng.choice([-0.6, 0.6], 16)
    arrays = {
        "first": np.hstack([hidden, hidden, np.eye(6)[:, :1]]),
        "shift": np.append(np.zeros(32), 2),
        "second": np.concatenate([signs, -signs, [3]])[:, None],
        "back": np.array([-6]),
    }
    steps = [
        ("MatMul", "x", "first"),
        ("Add", "0", "shift"),
        ("Relu", "1"),
        ("MatMul", "2", "second"),
        ("Add", "3", "back"),
    ]
    graph = helper.make_graph(
        [helper.make_node(operator, list(operands), [str(at)]) for at, (operator, *operands) in enumerate(steps)],
        "twins",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["rows", 6])],
        [helper.make_tensor_value_info("4", TensorProto.FLOAT, ["rows", 1])],
        [numpy_helper.from_array(array.astype(np.float32), name) for name, array in arrays.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)
    return {"path": str(path), "inputs": NAMES, "outputs": ["y"]}


@pytest.mark.parametrize(
    ("kind", "settings", "worst"),
    [
        ("range", {"within": [-3.2, 3.2]}, -3),
        ("property", {"given": "b + c <= 0", "then": "y - 0.2 <= 3 * a"}, -0.2),
        ("monotonic", {"increasing_in": "a"}, 0),
        ("stability", {"radius": {"a": 0.1}, "tolerance": 0.5}, 0.3),
    ],
)
def test_an_open_result_gives_statements_that_hold_when_pasted(model, kind, settings, worst):
    record = checked(kind, settings, model, DOMAIN, budget=100)
    assert (record.outcome, record.basis) == ("inconclusive", "none")
    assert "proves nothing" in record.reason and 0.0009 < record.values["sampled_failing_share_at_most"] < 0.003
    _, limit, basis, seen = next(table for table in record.tables if "How near" in table.title).rows[0]
    assert basis == "certified" and seen == pytest.approx(worst, abs=0.02)
    if kind in ("range", "property"):
        relaxed = checked("property", {"given": settings.get("given"), "then": limit}, model, DOMAIN)
    else:
        relaxed = checked(kind, settings | yaml.safe_load(limit), model, DOMAIN)
    part = yaml.safe_load(record.details["proved_part"])
    assert record.details["proved_part"] in record.reason and 0 < record.values["proved_part_share"] < 1
    domain = DOMAIN | part.pop("domain", {})
    assert relaxed.basis == checked(kind, settings | part, model, domain).basis == "certified"


@pytest.mark.parametrize("forged", [{"slacks": ["1/1000", "1/1000"]}, {"part": [["-1", "1/2"], *[["-1", "1"]] * 5]}])
def test_a_statement_without_its_proof_does_not_pass_a_recheck(model, forged):
    _, settings, context = prepared("range", {"within": [-3.2, 3.2]}, model, DOMAIN, budget=100)
    record = kind_named("range").answer(settings, context)
    searches = json.loads(context.attachments[SEARCHES_FILE])
    searches["found"]["outlook"] |= forged
    context.attachments[SEARCHES_FILE] = json.dumps(searches).encode()
    with pytest.raises(EvidenceError, match=re.compile("reason|proved_part")):
        rechecked("range", settings, record, context)
