import json
from pathlib import Path

import numpy as np
from onnx.helper import make_node

import workbench
from tests.support.models import dense_model, graph_model, random_layers
from tests.support.onnx_checks import EXPORTS
from tests.support.trees import LARGEST_LEAF
from workbench.cli import main


def test_a_perceptron_is_described():
    record = workbench.inspect(dense_model(random_layers(np.random.default_rng(0), [3, 8, 1])))
    assert record.values == {"inputs": 3, "outputs": 1, "nodes": 3, "layers": 3, "neurons": 17, "relu_neurons": 8}
    assert record.details["provable"] and record.details["piecewise_linear"]
    assert [table.rows for table in record.tables] == [
        [["x", "float32", "[batch, 3]", "X_0 to X_2"]],
        [["y", "float32", "[1, 1]", "Y_0"]],
        [["Gemm", 2], ["Relu", 1]],
    ]


def test_a_forest_is_provable_and_its_trees_are_counted():
    record = workbench.inspect(EXPORTS / "sklearn_forest.onnx.gz")
    assert record.details["provable"] and record.values["trees"] == 2


def test_a_model_beyond_proof_says_why(tmp_path, capsys):
    forest = str(tmp_path / "forest.onnx")
    Path(forest).write_bytes(LARGEST_LEAF)
    assert main(["inspect", forest]) == 0
    text = capsys.readouterr().out
    assert "Nothing can be proved (node 'y' (TreeEnsembleRegressor)" in text and "Y_0 to Y_2" in text
    assert main(["inspect", forest, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["details"]["provable"] is False


def test_a_file_that_is_no_model_exits_2(tmp_path, capsys):
    (tmp_path / "m.onnx").write_text("a,b\n1,2\n")
    assert main(["inspect", str(tmp_path / "m.onnx")]) == 2
    assert "m.onnx: this is not an ONNX model" in capsys.readouterr().err


def test_the_binding_is_shown():
    outputs = workbench.inspect(EXPORTS / "sklearn_forest.onnx.gz").tables[1]
    assert "'output_label', which follows from the scores. The classes are go, slow, stop." in outputs.note
    add = [make_node("Add", ["age", "income"], ["y"])]
    inputs = workbench.inspect(graph_model(add, {"age": ["n", 1], "income": ["n", "months"]})).tables[0]
    assert "axis 1 (months) of input 'income'" in inputs.note and '`shapes: {"income": [1, LENGTH]}`' in inputs.note
    inputs = workbench.inspect(graph_model(add, {"age": ["n", 1], "income": ["n", 1]})).tables[0]
    assert [row[-1] for row in inputs.rows] == ["age or X_0", "income or X_1"]
