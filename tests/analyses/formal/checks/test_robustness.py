import weakref
from fractions import Fraction

import numpy as np
import pytest
import z3
from onnx import helper

from analyses.claims.argument import Claim
from analyses.kinds import kind_named
from encoders.model import load_model
from specs.errors import EvidenceError, InputError
from tests.support.checks import checked, prepared, rechecked
from tests.support.models import dense_model, graph_model, random_layers

# "near" wins where a + 2 b > 0, so a point's exact radius is |a + 2 b| / 3.
WEIGHTS = [[0.0, 0.0], [1.0, 2.0]]
LOGITS = {
    "path": dense_model([(WEIGHTS, [0, 0])]),
    "inputs": ["a", "b"],
    "outputs": "logits",
    "classes": ["far", "near"],
}
SOFTMAX = {
    **LOGITS,
    "outputs": "probabilities",
    "path": graph_model(
        [helper.make_node("Gemm", ["x", "w"], ["z"], transB=1), helper.make_node("Softmax", ["z"], ["y"])],
        {"x": ["batch", 2]},
        constants={"w": WEIGHTS},
    ),
}
DATA = {"b": [0.0, 0.0, 0.3, -0.45], "a": [0.15, -0.6, 0.3, 0.0], "class": ["near", "far", "near", "near"]}


def radii(record):
    return [row[2] for row in sorted(record.tables[-1].rows)]


@pytest.mark.parametrize("model", [LOGITS, SOFTMAX], ids=["logits", "softmax"])
def test_each_points_radius_is_just_below_the_exact_one(model):
    record = checked("robustness", {"data": DATA, "radius": 0.1}, model)
    assert (record.outcome, record.basis) == ("violated", "counterexample")
    assert (record.values["n"], record.values["certified_share"]) == (4, 0.75)
    for found, exact in zip(radii(record), [0.05, 0.2, 0.3, 0.3], strict=True):
        assert 0.94 * exact <= found <= exact
    a, b = record.counterexample.inputs
    assert a + 2 * b <= 1e-6 and max(abs(a - 0.15), abs(b)) <= 0.1


def test_with_labels_a_wrong_point_is_not_robust():
    settings = {"data": DATA, "radius": 0.01, "search_up_to": 0}
    assert checked("robustness", settings, LOGITS).outcome == "holds"
    assert checked("robustness", {**settings, "label": "class"}, LOGITS).values["broken"] == 1


@pytest.mark.parametrize(
    ("settings", "domain", "certified"),
    [
        ({"radius": {"a": 0.2}}, {}, 3),
        ({"radius": {"a": 0.1, "b": 0.3}}, {}, 2),
        ({"radius": "90%", "perturbation": "relative"}, {}, 4),
        ({"radius": 0.25, "perturbation": "brightness"}, {}, 2),
        ({"radius": 0.25, "perturbation": "brightness"}, {"a": [0.1, 1], "b": [0, 1]}, 3),
        ({"radius": 0.1}, {"b": [0, 1]}, 4),
    ],
)
def test_perturbations(settings, domain, certified):
    record = checked("robustness", {"data": DATA, "search_up_to": 0, **settings}, LOGITS, domain)
    assert (record.values["certified"], record.values["undecided"]) == (certified, 0)


def test_brightness_moves_all_inputs_together():
    contrast = {"path": dense_model([([[1.0, -1.0]], [0.0])]), "outputs": "logits"}
    settings = {"data": np.array([[0.5, 0.4]]), "radius": 0.3}
    assert checked("robustness", {**settings, "perturbation": "brightness"}, contrast).outcome == "holds"
    assert checked("robustness", settings, contrast).outcome == "violated"


@pytest.mark.parametrize(("tolerance", "outcome"), [(3.1, "holds"), (2.9, "violated")])
def test_regression_in_units(tolerance, outcome):
    model = {"path": dense_model([([[1.0, 2.0]], [0.0])]), "inputs": ["a", "b"], "outputs": {"name": "y", "std": 10}}
    assert checked("robustness", {"data": DATA, "radius": 0.1, "tolerance": tolerance}, model).outcome == outcome


@pytest.mark.parametrize(("robust", "weak", "outcome"), [(20, 0, "holds"), (5, 0, "inconclusive"), (3, 9, "violated")])
def test_a_share_needs_its_interval(robust, weak, outcome):
    data = {"a": [*np.linspace(1, 2, robust), *np.linspace(0.01, 0.02, weak)], "b": [0.0] * (robust + weak)}
    record = checked("robustness", {"data": data, "radius": 0.1, "at_least": "80%", "search_up_to": 0}, LOGITS)
    assert (record.outcome, record.basis) == (outcome, "statistical")
    assert record.intervals["certified_share"][0] < record.values["certified_share"]


def test_a_model_is_never_guessed_to_be_a_classifier():
    with pytest.raises(InputError, match="say how model 'm' decides"):
        checked("robustness", {"data": DATA, "radius": 0.1}, {"path": LOGITS["path"], "inputs": ["a", "b"]})


@pytest.mark.parametrize(("group", "outcome"), [(None, "inconclusive"), ("Run", "inconclusive"), ("none", "holds")])
def test_the_points_of_one_run_are_not_independent(group, outcome):
    data = {"a": np.linspace(1, 2, 40), "b": np.zeros(40), "Run": np.arange(40) // 20}
    settings = {"data": data, "radius": 0.1, "at_least": 0.9, "search_up_to": 0, "group": group}
    assert checked("robustness", settings, LOGITS).outcome == outcome


def test_an_input_is_not_taken_for_the_run():
    data = {"a": np.linspace(1, 2, 40), "group": np.arange(40) // 20, "note": np.zeros(40)}
    settings = {"data": data, "radius": 0.1, "at_least": 0.9, "search_up_to": 0}
    assert checked("robustness", settings, LOGITS | {"inputs": ["a", "group"]}).outcome == "holds"


@pytest.mark.parametrize(
    ("kind", "settings", "domain"),
    [
        ("robustness", {"radius": {"a": 5}}, {"a": 0.1}),
        ("robustness", {"radius": {"b": "500%"}, "perturbation": "relative"}, {}),
        ("noise_tolerance", {"at_least": "500%"}, {"a": 0.1}),
    ],
)
def test_points_that_cannot_move_are_no_pass(kind, settings, domain):
    record = checked(kind, {"data": np.array([[0.1, 0.0]], np.float32), **settings}, LOGITS, domain)
    assert record.outcome == "inconclusive" and "vacuous" in record.reason


@pytest.mark.parametrize(("low", "outcome"), [(0.5, "violated"), (0.15001, "holds"), (0.15, "holds")])
def test_the_domain_does_not_shield_a_point_that_lies_outside_it(low, outcome):
    settings = {"data": {"a": [0.15], "b": [0.0]}, "radius": {"a": 0.2}}
    assert checked("robustness", settings, LOGITS, {"a": [low, 1]}).outcome == outcome


def test_without_labels_a_sample_on_a_tie_is_not_left_out():
    record = checked("noise_tolerance", {"data": {"a": [1.0, 2.0], "b": [-0.5, 2.0]}, "at_least": "5%"}, LOGITS)
    assert (record.outcome, record.values["misclassified"]) == ("violated", 0)


@pytest.mark.parametrize(
    ("outputs", "classes", "cause"),
    [(["near", "far"], ["far", "near"], "not in its outputs' order"), (["p", "q"], ["x", "y", "near"], "3 classes")],
)
def test_classes_that_contradict_the_outputs_are_refused(outputs, classes, cause):
    model = LOGITS | {"outputs": outputs, "classes": classes}
    with pytest.raises(InputError, match=cause):
        checked("robustness", {"data": DATA, "radius": 0.01, "label": "class"}, model)


@pytest.mark.parametrize("kind", ["robustness", "regression", "noise_tolerance"])
def test_points_proved_together_get_the_sizes_that_z3_confirms(kind):
    rng = np.random.default_rng(4)
    layers = [(w.astype(np.float32), b.astype(np.float32)) for w, b in random_layers(rng, [2, 4, 2])]
    layers[1] = layers[1][0], -layers[1][0] @ np.maximum(layers[0][1], 0)  # so that the classes meet at the origin
    data, model = rng.uniform(-1, 1, (40, 2)), {"path": dense_model(layers), "outputs": "logits"}
    noise = {"at_least": 0.1, "up_to": 0.8, "noise": "independent"}
    radius = {"radius": 0.1, "search_up_to": 8} | ({"tolerance": 0.2} if kind == "regression" else {})
    asked = ("noise_tolerance", noise) if kind == "noise_tolerance" else ("robustness", radius)
    record = checked(asked[0], {"data": data, **asked[1]}, model)
    assert 0 < record.values["broken"] < record.values["certified"] and record.values["undecided"] == 0

    x = z3.Reals("a b")
    hidden = [z3.If(z > 0, z, 0) for z in (layers[0][0].astype(float) @ np.array(x) + layers[0][1].astype(float))]
    y = layers[1][0].astype(float) @ np.array(hidden) + layers[1][1].astype(float)
    for name, status, proved, _ in next(table for table in record.tables if table.title.startswith("Points")).rows[::3]:
        centre = data[int(name.split()[1]) - 1]
        at = load_model(model["path"]).replay(centre)
        moved = z3.Or([z3.Abs(own - value) > 0.2 for own, value in zip(y, at, strict=True)])
        lost = moved if kind == "regression" else y[at.argmax()] <= y[at.argmin()]

        def breaks(size, lost=lost, centre=centre):
            near = [z3.Abs(own - value) <= float(size) for own, value in zip(x, centre, strict=True)]
            return z3.SimpleSolver().check(lost, *near) == z3.sat

        assert not breaks(proved) and (proved == pytest.approx(0.8) or breaks(proved * 1.06))
        assert breaks(0.1) == (status == "broken")


def test_many_points_share_a_certificate_which_fits_no_other_sizes():
    data = {"a": np.linspace(0.5, 1, 300), "b": np.zeros(300)}
    *_, settings, context = prepared("robustness", {"data": data, "radius": 0.01}, LOGITS)
    record = kind_named("robustness").answer(settings, context)
    assert rechecked("robustness", settings, record, context) == ["certificates checked: 3"]
    with pytest.raises(EvidenceError, match="failed its check"):
        rechecked("robustness", settings.model_copy(update={"radius": Fraction(1, 10)}), record, context)


@pytest.mark.parametrize("perturbation", ["independent", "brightness"])
def test_the_claims_of_proved_points_do_not_stay_in_memory(monkeypatch, perturbation):
    alive, built, most = weakref.WeakSet(), Claim.__init__, []

    def counted(claim, *arguments, **keywords):
        built(claim, *arguments, **keywords)
        alive.add(claim)
        most.append(len(alive))

    monkeypatch.setattr(Claim, "__init__", counted)
    monkeypatch.setattr("analyses.formal.checks.size_search.POINTS_IN_A_CLAIM", 2)
    model = {"path": dense_model([([[1.0, 0.0], [0.0, 0.0]], [0.0, 0.0])]), "outputs": "logits"}
    data = np.random.default_rng(0).uniform(1, 2, (20, 2))
    settings = {"data": data, "radius": 0.01, "perturbation": perturbation, "search_up_to": 0}
    record = checked("robustness", settings, model)
    assert (record.basis, record.values["certified"]) == ("certified", 20) and max(most) < 5
