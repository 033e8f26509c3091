"""The predictions that are judged must be the ones that the user means."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from sklearn import metrics

import workbench
from specs.errors import InputError
from tests.support.models import dense_model

X = np.linspace(-1, 1, 400)
LABEL = (X > 0).astype(int)
WRONG = {"path": dense_model([([[5.0], [-5.0]], [0, 0])]), "inputs": "x", "outputs": "logits"}
STALE = [{"prediction": LABEL}, {"p_0": 1 - LABEL, "p_1": LABEL}, {"score": LABEL}]


def checked(kind, data, model=WRONG, **settings):
    return workbench.check(kind, {"data": data, **settings}, models={"m": model} if model else {})


@pytest.mark.parametrize("stale", STALE)
@pytest.mark.parametrize("model", [WRONG, WRONG | {"inputs": None}])
def test_saved_predictions_beside_a_models_inputs_are_ambiguous(stale, model):
    with pytest.raises(InputError, match="saved predictions.*model 'm'"):
        checked("evaluation", {"x": X, "label": LABEL} | stale, model, require="accuracy >= 0.9")


def test_either_source_can_be_named():
    data = {"x": X, "label": LABEL, "prediction": LABEL}
    assert checked("evaluation", data, predicted="prediction").values["accuracy"] == 1
    assert workbench.check("evaluation", {"data": data, "model": "m"}, models={"m": WRONG}).values["accuracy"] == 0


def test_saved_predictions_need_no_name_where_no_model_could_be_meant():
    assert checked("evaluation", {"speed": X, "label": LABEL, "prediction": LABEL}).values["accuracy"] == 1
    folds = {"x": X, "label": LABEL, "prediction": LABEL, "fold": np.arange(400) % 4}
    assert checked("cross_validation", folds).values["accuracy"] == 1


def test_one_column_is_never_both_label_and_prediction():
    assert checked("evaluation", {"x": X, "output": LABEL}, label="output").values["accuracy"] == 0
    assert workbench.evaluate({"class": LABEL, "gt": 1 - LABEL}, predicted="class").values["accuracy"] == 0
    for settings in ({}, {"predicted": "output"}):
        with pytest.raises(InputError, match="prediction"):
            workbench.evaluate({"output": LABEL, "answer": 1 - LABEL}, label="output", **settings)


def test_a_named_column_of_scores_outranks_a_usual_name():
    data = {"label": LABEL, "score": 0.1 + 0.8 * LABEL, "new": 0.9 - 0.8 * LABEL}
    assert workbench.evaluate(data, predicted="new").values["accuracy"] == 0


def test_a_models_logged_output_is_not_taken_for_the_truth_beside_it():
    model = {"path": dense_model([([[2.0]], [0])]), "inputs": "x", "outputs": "brake"}
    with pytest.raises(InputError, match="'brake' or 'target'"):
        checked("evaluation", {"x": X, "brake": 2 * X, "target": -X}, model, require="mae < 0.01")
    assert checked("evaluation", {"x": X, "brake": 2 * X, "class": LABEL}, model).values["mae"] < 1e-6


@pytest.mark.parametrize(
    ("columns", "model", "baseline"),
    [
        ({"x": X, "prediction": LABEL}, WRONG, "prediction"),
        ({"p_0": LABEL, "p_1": 1 - LABEL, "pred": LABEL}, None, "pred"),
        ({"probability": 0.9 - 0.8 * LABEL, "old": 0.1 + 0.8 * LABEL}, None, "old"),
    ],
)
def test_a_baselines_column_is_kept_apart_from_the_models(columns, model, baseline):
    record = checked("comparison", {"label": LABEL} | columns, model, baseline_predicted=baseline)
    assert record.values["accuracy_gain"] == -1


def test_a_baselines_file_does_not_get_the_models_predictions():
    with pytest.raises(InputError, match="no column of pred"):
        checked("comparison", {"x": X, "label": LABEL}, baseline_data={"x": X, "label": LABEL, "old": LABEL})


def test_saved_tokens_do_not_stand_in_for_a_model():
    arrays = {"x": X, "labels": np.zeros((400, 2)), "logits": np.tile([9.0, 0], (400, 2, 1))}
    with pytest.raises(InputError, match="saved predictions.*model 'm'"):
        checked("token_calibration", arrays)
    assert checked("token_calibration", arrays, score="logits").values["accuracy"] == 1
    rows = {"sequence": np.arange(400), "label": LABEL, "predicted": LABEL, "confidence": np.ones(400)}
    with pytest.raises(InputError, match="row for each sequence"):
        workbench.check("token_calibration", {"data": rows, "model": "m"}, models={"m": WRONG})


def labelling(scores, labels, classes):
    """A classifier whose label output is the top of other weights than its scores."""
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["scores"]),
        helper.make_node("MatMul", ["x", "v"], ["votes"]),
        helper.make_node("ArgMax", ["votes"], ["top"], axis=1, keepdims=0),
        helper.make_node("ArrayFeatureExtractor", ["classes", "top"], ["picked"], domain="ai.onnx.ml"),
        helper.make_node("Reshape", ["picked", "flat"], ["label"]),
    ]
    constants = {
        "w": np.float32([scores]),
        "v": np.float32([labels]),
        "classes": np.array(classes),
        "flat": np.array([-1]),
    }
    graph = helper.make_graph(
        nodes,
        "classifier",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", 1])],
        [
            helper.make_tensor_value_info("label", TensorProto.STRING, ["n"]),
            helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["n", 2]),
        ],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    return {"path": helper.make_model(graph, opset_imports=opsets, ir_version=8), "inputs": "x", "outputs": "logits"}


def test_the_label_output_decides_and_scores_against_it_are_not_used():
    data = {"x": X, "label": np.where(X > 0.5, "go", "brake")}
    expected = metrics.accuracy_score(data["label"], np.where(X > 0, "go", "brake"))
    agreeing, opposed = (
        checked("evaluation", data, labelling(w, [-1, 1], ["brake", "go"])) for w in ([-2, 2], [2, -2])
    )
    assert (agreeing.values["accuracy"], opposed.values["accuracy"]) == (expected, expected)
    assert agreeing.values["roc_auc"] == 1 and "roc_auc" not in opposed.values


@pytest.mark.parametrize("where", ["model", "check"])
def test_classes_listed_in_another_order_than_the_files_bind_by_name(where):
    model, listed = labelling([-2, 2], [-1, 1], ["brake", "go"]), {"classes": ["go", "brake"]}
    data = {"x": X, "label": np.where(X > 0, "go", "brake")}
    record = (
        checked("evaluation", data, model | listed)
        if where == "model"
        else checked("evaluation", data, model, **listed)
    )
    assert (record.values["accuracy"], record.values["roc_auc"], record.details["positive_class"]) == (1, 1, "brake")
