"""A requirement is read as the model's file means it, and one that the file's form alone meets does not pass."""

from fractions import Fraction

import numpy as np
import pytest
from onnx.helper import make_node as node

from specs.errors import InputError
from specs.plan.settings import exact_number, written_number
from tests.support.checks import checked
from tests.support.models import dense_model, graph_model

UNIT = {"X": [-1, 1]}
SIGMOID = node("Sigmoid", ["x"], ["p"])
PROBABILITIES = {
    "softmax": graph_model([node("Softmax", ["x"], ["y"])], {"x": [1, 2]}),
    "flattened": graph_model([SIGMOID, node("Flatten", ["p"], ["y"])], {"x": [1, 1]}),
    "both classes": graph_model(
        [SIGMOID, node("Sub", ["one", "p"], ["q"]), node("Concat", ["q", "p"], ["y"], axis=1)],
        {"x": [1, 1]},
        constants={"one": 1.0},
    ),
}


@pytest.mark.parametrize("form", PROBABILITIES)
@pytest.mark.parametrize(
    ("kind", "settings", "outcome"),
    [
        ("property", {"then": "Y_0 < 95"}, "inconclusive"),
        ("range", {"within": [0, 100]}, "inconclusive"),
        ("stability", {"radius": 0.1, "tolerance": 5}, "inconclusive"),
        ("range", {"within": [0.05, 0.95]}, "holds"),
    ],
)
def test_a_probability_is_known_by_its_graph(form, kind, settings, outcome):
    assert checked(kind, settings, {"path": PROBABILITIES[form]}, UNIT).outcome == outcome


def test_a_probability_may_be_scaled_to_percent():
    model = {"path": PROBABILITIES["flattened"], "outputs": [{"name": "percent", "std": 100}]}
    assert checked("range", {"at_most": 95}, model, UNIT).outcome == "holds"


@pytest.mark.parametrize(("lowest", "outcome"), [(-1, "holds"), (-0.0001, "holds"), (0.5, "inconclusive")])
def test_independence_needs_two_decisions(lowest, outcome):
    model = {"path": dense_model([([[1.0, 0.0]], [0.0])]), "outputs": "logits"}
    assert checked("independence", {"input": "X_1"}, model, {"X_0": [lowest, 1], "X_1": [0, 1]}).outcome == outcome


@pytest.mark.parametrize(("scale", "outcome"), [(1, "inconclusive"), (255, "holds")])
def test_images_that_are_scaled_twice_do_not_pass(scale, outcome):
    path = dense_model([(np.ones((1, 16)), [-0.5])])
    model = {"path": path, "inputs": [{"name": "pixel", "size": 16, "std": 255}], "outputs": "logits"}
    settings = {"data": {"pixel": scale * np.random.default_rng(0).random((3, 16))}, "radius": "8/255"}
    assert checked("robustness", settings, model, {"pixel": [0, 255]}).outcome == outcome


@pytest.mark.parametrize("text", ["8/255", "-1 / 3", "0.5/4"])
def test_a_quotient_is_exact_and_is_stored_so(text):
    above, below = text.split("/")
    assert exact_number(written_number(exact_number(text))) == Fraction(above) / int(below)


@pytest.mark.parametrize(
    ("constants", "outcome"),
    [({}, "holds"), ({"dt": 0}, "inconclusive"), ({"gain": 0}, "inconclusive"), ({"gust": 0}, "inconclusive")],
)
def test_a_factor_of_zero_cuts_a_loop(constants, outcome):
    model = {"path": dense_model([([[-1.0]], [0.0])]), "inputs": ["p"], "outputs": ["u"]}
    settings = {
        "next": {"p": "p + dt * (gain * u / 2 - gust * wind)"},
        "constants": {"dt": 0.1, "gain": 1, "gust": 1} | constants,
        "disturbances": {"wind": [-0.1, 0.1]},
        "initial": {"p": [0, 1]},
        "safe": "p < 2",
        "steps": 2,
    }
    assert checked("closed_loop", settings, model).outcome == outcome


def first_of_axis(shape, axis):
    """y is the sum of the first entry along an axis."""
    nodes = [node("Gather", ["x", "first"], ["part"], axis=axis), node("ReduceSum", ["part"], ["y"])]
    groups = [{"name": name, "size": int(np.prod(shape)) // 2} for name in ("speed", "gap")]
    return {"path": graph_model(nodes, {"x": shape}, constants={"first": [0]}), "inputs": groups}


@pytest.mark.parametrize(("shape", "axis"), [([1, 4, 2], 2), ([1, 2, 4], 1)])
def test_groups_follow_the_axis_of_the_features(shape, axis):
    model, domain = first_of_axis(shape, axis), {"speed": [0, 1], "gap": [10, 20]}
    assert checked("range", {"at_most": 4.1}, model, domain).outcome == "holds"
    assert checked("range", {"at_least": 1}, model, domain).outcome == "violated"
    data = {"x": np.random.default_rng(0).random((2, *shape[1:]))}
    for name, outcome in (("speed", "violated"), ("gap", "holds")):
        assert checked("robustness", {"data": data, "radius": {name: 1}, "tolerance": 3.5}, model).outcome == outcome


def test_an_array_for_each_feature_is_not_laid_end_to_end():
    data = {"speed": np.zeros((2, 4)), "gap": np.ones((2, 4))}
    with pytest.raises(InputError, match="speed_0"):
        checked("robustness", {"data": data, "radius": 1, "tolerance": 9}, first_of_axis([1, 4, 2], 2))


def test_groups_on_a_square_port_are_refused():
    with pytest.raises(InputError, match="could follow its first axis or its last"):
        checked("range", {"at_most": 9}, first_of_axis([1, 2, 2], 2), {"speed": [0, 1], "gap": [0, 1]})


HEADS = graph_model([node("Neg", ["x"], ["steer"]), node("Relu", ["x"], ["brake"])], {"x": [1, 1]}, ["steer", "brake"])


@pytest.mark.parametrize(
    ("kind", "settings", "outcome"),
    [
        ("property", {"then": "brake >= -0.5"}, "holds"),
        ("property", {"then": "steer >= -0.5"}, "violated"),
        ("range", {"output": "steer", "given": "brake <= 0.4", "at_least": -0.5}, "holds"),
        ("monotonic", {"output": "steer", "increasing_in": "X_0"}, "violated"),
    ],
)
def test_unlisted_outputs_go_by_their_ports(kind, settings, outcome):
    assert checked(kind, settings, {"path": HEADS}, UNIT).outcome == outcome


def test_unlisted_outputs_go_by_their_classes():
    settings = {"coefficients": [1.0, -1.0], "intercepts": [0.0, 0.0], "classlabels_strings": ["stop", "go"]}
    proto = graph_model(
        [node("LinearClassifier", ["x"], ["label", "y"], domain="ai.onnx.ml", **settings)], {"x": [1, 1]}
    )
    for then, outcome in (("stop > go", "holds"), ("go > 0", "violated")):
        assert checked("property", {"then": then}, {"path": proto}, {"X": [1, 2]}).outcome == outcome


def test_default_names_in_another_order_are_refused():
    with pytest.raises(InputError, match="'Y_1' is listed where the file has Y_0"):
        checked("range", {"at_most": 2}, {"path": HEADS, "outputs": ["Y_1", "Y_0"]}, UNIT)


def test_equivalence_does_not_cross_ports_unasked():
    def models(**keys):
        return {
            one: {
                "path": graph_model([node("Sub", [one, two], ["y"])], {one: [1, 1], two: [1, 1]}),
                "inputs": ["p", "q"],
                **keys,
            }
            for one, two in ("ab", "ba")
        }

    settings, domain = {"model": "a", "reference": "b", "tolerance": 0.01}, {"p": [0, 1], "q": [0, 1]}
    with pytest.raises(InputError, match="'b' of one model would be matched with 'a'"):
        checked("equivalence", settings, models(), domain)
    assert checked("equivalence", settings, models(input_ports=["a", "b"]), domain).outcome == "violated"


MIXED = graph_model([SIGMOID, node("Neg", ["x"], ["steer"])], {"x": [1, 1]}, ["p", "steer"])


@pytest.mark.parametrize(
    ("kind", "settings", "outcome"),
    [
        ("range", {"within": [-100, 100]}, "inconclusive"),
        ("range", {"output": "p", "at_most": 95}, "inconclusive"),
        ("range", {"output": "steer", "at_most": 95}, "holds"),
        ("stability", {"radius": 0.1, "tolerance": {"p": 5}}, "inconclusive"),
        ("stability", {"radius": 0.1, "tolerance": {"p": 0.1, "steer": 5}}, "holds"),
        ("monotonic", {"output": "p", "decreasing_in": "X_0", "tolerance": 5}, "inconclusive"),
    ],
)
def test_one_head_can_be_a_probability(kind, settings, outcome):
    assert checked(kind, settings, {"path": MIXED}, UNIT).outcome == outcome


@pytest.mark.parametrize(("declared", "outcome"), [("probabilities", "inconclusive"), ("logits", "holds")])
def test_logits_do_not_pass_as_probabilities(declared, outcome):
    model = {"path": dense_model([([[1.0], [2.0]], [-5.0, 0.0])]), "outputs": declared}
    assert checked("property", {"then": "Y_0 <= 0.1"}, model, UNIT).outcome == outcome


@pytest.mark.parametrize(("radius", "outcome"), [(0.4, "holds"), (0.6, "violated")])
def test_a_softmax_decides_undeclared(radius, outcome):
    settings = {"data": np.array([[1.0, 0.0]]), "radius": radius}
    assert checked("robustness", settings, {"path": PROBABILITIES["softmax"]}).outcome == outcome


@pytest.mark.parametrize(
    ("last", "threshold", "domain", "outcome"),
    [
        ("Tanh", 5, {}, "inconclusive"),
        ("Relu", -1, {}, "inconclusive"),
        ("Neg", 50, UNIT, "inconclusive"),
        ("Neg", 50, {}, "holds"),
        ("Tanh", 0.7, UNIT, "holds"),
    ],
)
def test_a_threshold_must_be_within_reach(last, threshold, domain, outcome):
    model = {"path": graph_model([node(last, ["x"], ["y"])], {"x": [1, 1]})}
    settings = {"data": np.array([[0.2]]), "radius": 0.1, "threshold": threshold}
    assert checked("robustness", settings, model, domain).outcome == outcome


@pytest.mark.parametrize(
    ("divisor", "std", "domain", "outcome"),
    [
        (1, 1, {}, "inconclusive"),
        (255, 255, {}, "inconclusive"),
        (1, 1, {"pixel": [0, 255]}, "holds"),
        (1, 255, {}, "holds"),
        (255, 1, {}, "holds"),
    ],
)
def test_images_in_a_doubtful_scale_need_a_domain(divisor, std, domain, outcome):
    inputs = [{"name": "pixel", "size": 16, "std": std}]
    model = {"path": dense_model([(np.ones((1, 16)), [-0.01])]), "inputs": inputs, "outputs": "logits"}
    settings = {"data": {"pixel": np.random.default_rng(0).integers(0, 256, (3, 16)) / divisor}, "radius": 0.03}
    assert checked("robustness", settings, model, domain).outcome == outcome


def test_numbered_classes_are_not_renamed_crosswise():
    settings = {"coefficients": [-1.0, 1.0], "intercepts": [0.0, 0.0], "classlabels_ints": [0, 1]}
    path = graph_model(
        [node("LinearClassifier", ["x"], ["label", "y"], domain="ai.onnx.ml", **settings)], {"x": [1, 1]}
    )
    for keys in ({"outputs": ["p1", "p0"]}, {"classes": [True, False]}):
        with pytest.raises(InputError, match="is listed where the file has class 0"):
            checked("range", {"at_most": 9}, {"path": path, **keys}, UNIT)
    rising = {"output": "True", "increasing_in": "X_0"}
    assert checked("monotonic", rising, {"path": path, "classes": [False, True]}, UNIT).outcome == "holds"


def test_a_port_stands_for_its_elements():
    model = {"path": graph_model([node("Sub", ["state", "speed"], ["y"])], {"state": [1, 2], "speed": [1, 1]})}
    domain = {"state": [0, 1], "speed": [10, 20]}
    assert checked("range", {"within": [-20.1, -8.9]}, model, domain).outcome == "holds"
    assert checked("range", {"at_most": -8.9}, model, domain | {"X_1": [0, 2]}).outcome == "violated"
    near_the_end = {"data": np.array([[1.0, 1.0, 10.0]]), "radius": {"state": 5}, "tolerance": 1.1}
    assert checked("robustness", near_the_end, model, domain).outcome == "holds"


def test_a_scaler_in_the_file_is_not_repeated():
    path = graph_model(
        [node("Scaler", ["x"], ["y"], domain="ai.onnx.ml", offset=[55.2], scale=[1 / 26.1])], {"x": [1, 1]}
    )

    def outcome(**scaling):
        model = {"path": path, "inputs": [{"name": "income", **scaling}]}
        return checked("range", {"at_most": 1}, model, {"income": [10, 100]}).outcome

    assert (outcome(), outcome(std=1000)) == ("violated", "holds")
    with pytest.raises(InputError, match="scaled twice"):
        outcome(mean=55, std=26)
