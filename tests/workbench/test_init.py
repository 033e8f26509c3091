import re
from pathlib import Path

import numpy as np
import onnx
import pytest

import workbench
from tests.support.models import dense_model, graph_model, random_layers
from workbench.cli import main
from workbench.pipeline.plan import load_plan

SOFTMAX = graph_model([onnx.helper.make_node("Softmax", ["input:0"], ["y"])], {"input:0": [1, 20]})
PLAN = Path("plans/plan.yaml")


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def starter(model):
    onnx.save(model, "my model: v2.onnx")
    assert main(["init", "my model: v2.onnx", "--out", str(PLAN)]) == 0
    return PLAN.read_text()


def with_domain(text, ends):
    return re.sub(r"(?m)^# (?=domain:|  \w)", "", text).replace("LOWEST, HIGHEST", ends)


def with_examples(text):
    return re.sub(r"(?m)^  # (?=- id|  \w)", "  ", text)


@pytest.mark.parametrize("model", [dense_model(random_layers(np.random.default_rng(0), [3, 4, 2])), SOFTMAX])
def test_a_starter_plan_runs_claims_nothing_and_is_never_overwritten(model):
    text = starter(model)
    run = workbench.run(PLAN, "evidence", jobs=1)
    assert run.exit_status == 0 and [record.required for record in run] == [False]
    assert main(["init", "my model: v2.onnx", "--out", str(PLAN)]) == 2
    assert PLAN.read_text() == text
    PLAN.write_text(with_examples(with_domain(text, "0, 1")))
    assert len(load_plan(PLAN).checks) == 5


def test_nothing_is_proved_until_the_user_states_a_domain():
    """The output is in [0, 1] on a guess such as [0, 1], but not on the real domain."""
    text = starter(dense_model([([[0.5]], [0.25])]))
    text = with_examples(text[: text.index("  # - id: R-2")])
    for plan, status in ((text, 2), (with_domain(text, "LOWEST, HIGHEST"), 2), (with_domain(text, "-5, 5"), 1)):
        PLAN.write_text(plan)
        assert main(["run", str(PLAN), "--jobs", "1"]) == status


def test_the_schema_is_not_silently_printed_where_a_file_was_asked_for(capsys):
    assert main(["init", "--schema", "--out", "schema.json"]) == 2
    assert "--schema > FILE" in capsys.readouterr().err


def test_a_starter_plan_binds_ports_whose_names_cannot_be_written():
    starter(graph_model([onnx.helper.make_node("Sub", ["0", "x"], ["y"])], {"0": [1, 1], "x": [1, 1]}))
    (record,) = workbench.run(PLAN, "evidence", jobs=1)
    assert record.bound["model my_model_v2"]["inputs"] == ["0 [1, 1]: x", "x [1, 1]: x1x"]


def test_the_length_of_a_free_axis_is_never_guessed():
    text = starter(graph_model([onnx.helper.make_node("Relu", ["x"], ["y"])], {"x": ["batch", "time"]}))
    assert main(["run", str(PLAN), "--jobs", "1"]) == 2
    PLAN.write_text(text.replace("LENGTH", "7"))
    assert main(["run", str(PLAN), "--jobs", "1"]) == 0
