import numpy as np
import pytest
from onnx import helper
from sklearn.inspection import partial_dependence
from sklearn.neural_network import MLPRegressor

import workbench
from encoders.model import load_model
from specs.errors import InputError
from tests.support.models import dense_model, graph_model, random_layers

ROWS = np.random.default_rng(1).normal(size=(200, 3))


def network(activation="Relu", biases=1):
    layers = random_layers(np.random.default_rng(0), [3, 8, 8, 2])
    return dense_model([(weights, biases * bias) for weights, bias in layers], activation, np.float64)


def test_saliency_is_the_slope_on_the_runtime():
    model = load_model(network("Tanh"))
    slopes = [(model.run(ROWS + step) - model.run(ROWS - step))[:, 1] / 2e-6 for step in 1e-6 * np.eye(3)]
    found = workbench.attribute(model, ROWS, method="saliency", output=1)
    np.testing.assert_allclose(found, np.abs(slopes).T, atol=1e-6)


@pytest.mark.parametrize("method", ["integrated_gradients", "shap"])
def test_attributions_add_up_to_the_change_from_the_baseline(method):
    if method == "shap":
        pytest.importorskip("shap")
    model, baseline = load_model(network("Tanh")), [0.5, 0, -1]
    found = workbench.attribute(model, ROWS[:5], method=method, output=0, baseline=baseline)
    np.testing.assert_allclose(found.sum(axis=1), (model.run(ROWS[:5]) - model.run([baseline]))[:, 0], atol=1e-6)


@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_relevance_is_conserved_without_biases(activation):
    model = network(activation, biases=0)
    found = workbench.attribute(model, ROWS, method="lrp")
    np.testing.assert_allclose(found.sum(axis=1), load_model(model).run(ROWS).max(axis=1), atol=1e-5)


def test_relevance_explains_the_score_before_the_softmax():
    nodes = [helper.make_node("MatMul", ["x", "w"], ["z"]), helper.make_node("Softmax", ["z"], ["y"])]
    model = graph_model(nodes, {"x": [1, 2]}, constants={"w": [[1.0, 2.0], [3.0, -4.0]]})
    np.testing.assert_allclose(workbench.attribute(model, [[5, 1]], method="lrp", output=1), [[10, -4]])


def test_lime_recovers_a_linear_model():
    pytest.importorskip("lime")
    found = workbench.attribute(dense_model([([[2, 0, -1]], [1])]), ROWS[:4], method="lime")
    np.testing.assert_allclose(found, np.tile([2, 0, -1] * ROWS[:4].std(axis=0), (4, 1)), atol=0.03)


@pytest.mark.parametrize("method", ["saliency", "integrated_gradients", "lrp"])
def test_a_requirement_gates_on_an_inputs_share(method):
    model = {"path": dense_model([([[3, 1, 0]], [0])]), "inputs": ["a", "b", "z"]}
    data = dict(zip("abz", ROWS.T, strict=True))

    def outcome(require, **changes):
        return workbench.attribution(model, data | changes, method=method, require=require).outcome

    assert outcome("share.z <= 5% and share.a >= 60% and faithfulness >= 90%") == "holds"
    assert outcome("share.b <= 5%") == "violated"
    assert outcome("share.b <= 5%", b=np.zeros(200)) == "inconclusive"
    marks = workbench.attribution(model, data, method=method, require="share.b <= 5%").plots[0].series[-1]
    assert (marks.label, marks.x, marks.y) == ("limit", ["b"], [0.05])


def test_an_image_gets_maps():
    nodes = [helper.make_node("Flatten", ["x"], ["flat"]), helper.make_node("MatMul", ["flat", "w"], ["y"])]
    weights = np.zeros((3, 4, 5))
    weights[1, 2, 3] = 1
    model = graph_model(nodes, {"x": [1, 3, 4, 5]}, constants={"w": weights.reshape(-1, 1)})
    record = workbench.attribution(model, np.random.default_rng(0).random((20, 3, 4, 5)))
    assert np.argwhere(record.plots[-1].series[0].cells).tolist() == [[2, 3]]


def test_several_outputs_need_a_choice():
    with pytest.raises(InputError, match="say which `output`"):
        workbench.attribution(network(), ROWS)


@pytest.mark.filterwarnings("ignore:Stochastic Optimizer")
def test_partial_dependence_agrees_with_scikit_learn():
    fitted = MLPRegressor(hidden_layer_sizes=8, max_iter=5, random_state=0).fit(ROWS, ROWS[:, 0] ** 2)
    model = dense_model([(weights.T, bias) for weights, bias in zip(fitted.coefs_, fitted.intercepts_, strict=True)])
    expected = partial_dependence(fitted, ROWS, [1], percentiles=(0, 1), grid_resolution=15)["average"][0]
    record = workbench.partial_dependence(model, ROWS, inputs="X_1")
    np.testing.assert_allclose(record.plots[0].series[1].y, expected, atol=1e-5)
    assert record.values["rise.X_1"] == pytest.approx(expected[-1] - expected[0], abs=1e-5)
    low, high = record.intervals["effect.X_1"]
    assert low < np.ptp(expected) < high


@pytest.mark.parametrize(
    ("activation", "method", "expected"),
    [
        ("Relu", "saliency", [1.548342, 0.9528, 0.705199]),
        ("Relu", "integrated_gradients", [0.703912, 0.755779, 1.318489]),
        ("Relu", "lrp", [0.774171, 0.9528, 1.410398]),
        ("Tanh", "saliency", [0.092597, 0.148047, 0.106276]),
        ("Tanh", "integrated_gradients", [0.421199, 0.298392, 0.350357]),
        ("Tanh", "lrp", [0.559555, 0.214668, 0.272239]),
    ],
)
def test_values_that_captum_gives_for_the_same_weights(activation, method, expected):
    found = workbench.attribute(network(activation), [0.5, -1, 2], method=method, output=1)
    assert found.tolist() == pytest.approx(expected, abs=2e-6)
