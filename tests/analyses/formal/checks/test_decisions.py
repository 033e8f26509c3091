"""A pass is about the decision that the model really gives, and could have failed."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from specs.errors import InputError
from tests.support.checks import checked
from tests.support.models import dense_model, graph_model

node = helper.make_node
DOMAIN = {"income": [-2, 2], "sex": [0, 1]}
NAMES = {"inputs": list(DOMAIN)}


def labelled(nodes, constants, label_type=TensorProto.INT64):
    model = graph_model(nodes, {"x": ["batch", 2]}, ["label", "p"], constants)
    model.graph.output[0].type.tensor_type.elem_type = label_type
    return {"path": model, "outputs": "probabilities", **NAMES}


def lender(handicap=None):
    """The scores read only the income. With a handicap, the label takes a threshold of its own for each sex."""
    nodes = [node("MatMul", ["x", "w"], ["z"]), node("Softmax", ["z"], ["p"])]
    constants = {"w": [[-1.0, 1], [0, 0]]}
    if handicap is not None:
        nodes += [node("MatMul", ["x", "g"], ["shift"]), node("Add", ["p", "shift"], ["q"])]
        constants["g"] = [[0.0, 0], [handicap, 0]]
    chosen = node("ArgMax", ["p" if handicap is None else "q"], ["label"], axis=1, keepdims=0)
    return labelled([*nodes, chosen], constants)


def single_score(threshold):
    nodes = [node("MatMul", ["x", "w"], ["z"]), node("Sigmoid", ["z"], ["p"]), node("Greater", ["p", "t"], ["label"])]
    return labelled(nodes, {"w": [[1.0], [0]], "t": threshold}, TensorProto.BOOL)


def label_at(model, point):
    session = onnxruntime.InferenceSession(model["path"].SerializeToString())
    return session.run(["label"], {"x": np.float32([point])})[0].item()


ROWS = {"income": [0.3, 1.5], "sex": [0.2, 0.0]}
ON_DECISIONS = {
    "independence": {"input": "sex", "values": [0, 1]},
    "robustness": {"data": ROWS, "radius": {"sex": 0.5}},
    "noise_tolerance": {"data": {"income": [0.3], "sex": [0.45]}, "at_least": "20%"},
    "counterfactual": {"point": [0.3, 0], "vary": "sex", "at_least": 0.9},
}


@pytest.mark.parametrize("kind", ON_DECISIONS)
def test_the_label_output_is_the_decision(kind):
    follows, unfair, unknown = (checked(kind, ON_DECISIONS[kind], lender(each), DOMAIN) for each in (None, 0.6, 0.0))
    assert (follows.outcome, unfair.outcome, unknown.outcome) == ("holds", "violated", "inconclusive")
    assert "label follows the scores" in follows.rules and "label output 'label'" in unknown.reason
    changed, original = np.array([row[3:] for row in unfair.tables[0].rows[:2]]).T
    assert label_at(lender(0.6), changed) != label_at(lender(0.6), original)
    assert checked(kind, ON_DECISIONS[kind], lender(0.6) | {"label_output": "none"}, DOMAIN).outcome == "holds"


ON_SCORES = {
    "independence": {"input": "sex"},
    "stability": {"radius": 0.01},
    "monotonic": {"output": "Y_1", "increasing_in": "income"},
    "robustness": {"data": ROWS, "radius": 0.01},
    "equivalence": {"reference": "other"},
}


@pytest.mark.parametrize("kind", ON_SCORES)
def test_a_tolerance_on_the_scores_passes_neither_an_unrelated_label_nor_any_probability(kind):
    other = lender()
    other["path"].doc_string = "another export"

    def outcome(model, tolerance):
        settings = {"model": "m", "tolerance": tolerance, **ON_SCORES[kind]}
        return checked(kind, settings, {"m": model, "other": other}, DOMAIN).outcome

    assert (outcome(lender(), 0.1), outcome(lender(), 5)) == ("holds", "inconclusive")
    assert outcome(lender(0.6), 0.1) == ("violated" if kind in ("independence", "equivalence") else "inconclusive")


def test_equal_scores_with_other_thresholds_are_not_equivalent():
    models = {"m": single_score(0.5), "other": single_score(0.7)}
    record = checked("equivalence", {"model": "m", "reference": "other", "tolerance": 0.01}, models, DOMAIN)
    assert len({label_at(model, record.counterexample.inputs) for model in models.values()}) == 2
    assert "their labels are '1' and '0'" in record.reason


def test_the_threshold_is_the_labels_own():
    """The label changes at an income of log(0.7 / 0.3) = 0.847."""
    settings = {"data": {"income": [0.9], "sex": [0.0]}, "radius": 0.1}
    for stated in ({}, {"threshold": 0.7}):
        assert checked("robustness", settings | stated, single_score(0.7)).outcome == "violated"
    for stated in ({"threshold": 0.5}, {"winner": "lowest"}):
        with pytest.raises(InputError, match="label_output: none"):
            checked("robustness", settings | stated, single_score(0.7))


@pytest.mark.parametrize(("outputs", "stated"), [("logits", {}), ("probabilities", {"threshold": 50})])
def test_a_threshold_that_a_probability_never_crosses_is_refused(outputs, stated):
    model = single_score(0.5) | {"label_output": "none", "outputs": outputs}
    with pytest.raises(InputError, match="never crosses"):
        checked("independence", {"input": "income", **stated}, model, DOMAIN)


@pytest.mark.parametrize("kind", ["independence", "counterfactual"])
def test_a_tie_does_not_depend_on_the_order_of_the_classes(kind):
    """The classes tie where sex is 0, and 'yes' wins elsewhere."""
    settings = {"input": "sex", "values": [0, 1]} if kind == "independence" else {"point": [1, 0], "at_least": 0.1}
    records = []
    for order in (1, -1):
        path = dense_model([([[0.0, 0.0], [0.0, 1.0]][::order], [0, 0])])
        model = {"path": path, "outputs": "logits", "classes": ["no", "yes"][::order], **NAMES}
        records.append(checked(kind, settings, model, DOMAIN))
    assert [record.outcome for record in records] == ["violated"] * 2 and records[0].reason == records[1].reason


LINE = {"path": dense_model([([[1.0, 1.0]], [0.0])]), "outputs": "logits", **NAMES}


TWO_LOGITS = {"path": dense_model([([[0.1, 0.0], [0.0, 0.1]], [2.0, 2.0])]), "classes": ["cat", "dog"], **NAMES}


@pytest.mark.parametrize("declared", [{"outputs": "logits"}, {}])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("property", {"then": "cat >= 0.9"}),
        ("property", {"given": "0.5 < dog", "then": "cat > dog - 1"}),
        ("range", {"output": "cat", "at_least": 0.9}),
    ],
)
def test_a_limit_for_a_probability_is_not_proved_of_a_logit(kind, settings, declared):
    """Both logits are near 2, so each class has a probability of about a half."""
    with pytest.raises(InputError, match="reads as a limit on a probability"):
        checked(kind, settings, TWO_LOGITS | declared, DOMAIN)
    assert checked(kind, settings, TWO_LOGITS | {"outputs": ["cat", "dog"]}, DOMAIN).outcome == "holds"


@pytest.mark.parametrize(
    ("tail", "outcome"),
    [
        ([node("Flatten", ["z"], ["y"])], "inconclusive"),
        ([node("Div", ["z", "two"], ["y"])], "inconclusive"),
        ([node("ReduceMean", ["z"], ["y"])], "inconclusive"),
        ([node("ReduceSum", ["z"], ["sum"]), node("Div", ["z", "sum"], ["y"])], "holds"),
        ([node("Sigmoid", ["z"], ["p"]), node("Flatten", ["p"], ["y"])], "holds"),
        ([node("Sigmoid", ["z"], ["p"]), node("Add", ["p", "p"], ["q"]), node("Div", ["q", "two"], ["y"])], "holds"),
    ],
)
def test_reshaped_or_scaled_logits_do_not_pass_as_probabilities(tail, outcome):
    constants = {"w": [[0.1], [0]], "b": [3.0], "two": 2.0}
    path = graph_model([node("Gemm", ["x", "w", "b"], ["z"]), *tail], {"x": [1, 2]}, ["y"], constants)
    model = {"path": path, "outputs": "probabilities", **NAMES}
    assert checked("property", {"then": "Y_0 >= 0.9"}, model, DOMAIN).outcome == outcome


def test_other_limits_on_logits_are_proved():
    settings = {"then": "cat >= 1 and dog > 0 and cat - dog < 0.5"}
    assert checked("property", settings, TWO_LOGITS | {"outputs": "logits"}, DOMAIN).outcome == "holds"
    softmax = lender() | {"outputs": "logits", "classes": ["cat", "dog"]}
    assert checked("property", {"then": "cat <= 0.99"}, softmax, DOMAIN).outcome == "holds"


def test_a_model_is_not_equivalent_to_itself_under_any_name(tmp_path):
    (copy := tmp_path / "copy.onnx").write_bytes(LINE["path"].SerializeToString())
    models = {"m": LINE, "copy": LINE | {"path": copy}, "scaled": LINE | {"outputs": {"name": "y", "std": 1.001}}}
    for reference, outcome in (("m", "inconclusive"), ("copy", "inconclusive"), ("scaled", "holds")):
        record = checked("equivalence", {"model": "m", "reference": reference, "tolerance": 0.01}, models, DOMAIN)
        assert record.outcome == outcome and ("vacuous" in record.reason) == (outcome != "holds")


@pytest.mark.parametrize("width", [1, 2])
def test_unnamed_inputs_of_two_models_are_matched_by_their_ports(width):
    def difference(ports, operands):
        return {"path": graph_model([node("Sub", operands, ["y"])], {port: ["batch", width] for port in ports})}

    settings, one = {"model": "m", "reference": "other", "tolerance": 0.01}, difference("ab", ["a", "b"])
    for operands, outcome in ((["a", "b"], "holds"), (["b", "a"], "violated")):
        models = {"m": one, "other": difference("ba", operands)}
        assert checked("equivalence", settings, models, {"X": [0, 1]}).outcome == outcome


@pytest.mark.parametrize(
    ("right", "wrong", "outcome"),
    [
        ((1, 0), (0, 19), "inconclusive"),
        ((18, 0), (0, 2), "inconclusive"),
        ((4, 4), (6, 6), "inconclusive"),
        ((9, 8), (1, 2), "holds"),
    ],
)
def test_noise_tolerance_needs_most_samples_of_most_classes_to_be_right(right, wrong, outcome):
    """The counts are for the classes 1 and 0."""
    counts = [*right, *wrong]
    income = np.repeat([1, -1, -1, 1], counts) * np.linspace(1, 2, 20)
    data = {"income": income, "sex": np.zeros(20), "y": np.repeat([1, 0, 1, 0], counts)}
    record = checked("noise_tolerance", {"data": data, "label": "y", "at_least": "5%"}, LINE)
    assert (record.outcome, record.values["misclassified"]) == (outcome, sum(wrong))


def share(income, **settings):
    data = {"income": income, "sex": np.zeros(len(income))}
    return checked("robustness", {"data": data, "radius": 0.1, "at_least": 0.9, "search_up_to": 0, **settings}, LINE)


@pytest.mark.parametrize("distinct", [1, 3, 10])
def test_repeated_rows_add_nothing_to_a_share(distinct):
    income = np.random.default_rng(0).uniform(1, 2, distinct)
    once, repeated = share(income), share(np.tile(income, 40))
    assert repeated.outcome == "inconclusive"
    assert repeated.intervals["certified_share"] == pytest.approx(once.intervals["certified_share"])
    assert share(np.tile(income, 40), group="none").outcome == "holds"


def test_points_that_cannot_move_add_nothing_to_a_share():
    data = {"income": np.append(np.zeros(99), 1), "sex": np.linspace(0.1, 0.2, 100)}
    settings = {"data": data, "radius": {"income": "200%"}, "perturbation": "relative", "at_least": 0.9}
    record = checked("robustness", settings, LINE)
    assert record.outcome != "holds" and (record.values["certified"], record.values["certified_share"]) == (99, 0)


def test_the_words_on_a_share_agree_with_its_verdict():
    data = {"income": np.linspace(1, 2, 50), "sex": np.zeros(50)}
    record = checked("robustness", {"data": data, "radius": 0.1, "at_least": 0.9}, lender(0.0))
    assert record.outcome == "inconclusive" and "[0, 1]" in record.reason and "proofs" not in record.details
    assert "cannot fail" in share(data["income"], at_least=0).reason
    assert "row 2" in share(np.array([1.0, 0.01, 2.0]), at_least=1).reason


def policy(chooser="ArgMax", outputs=("action",)):
    """Action 0 below an income of -1. Above it, action 1 for one sex and action 2 for the other."""
    sign = 1 if chooser == "ArgMax" else -1
    nodes = [node("Gemm", ["x", "w", "b"], ["q"]), node(chooser, ["q"], ["action"], axis=1, keepdims=0)]
    constants = {"w": sign * np.array([[-1.0, 0, 0], [0, -0.1, 0.1]]), "b": sign * np.array([-0.95, 0.05, -0.05])}
    model = graph_model(nodes, {"x": ["batch", 2]}, outputs, constants)
    model.graph.output[0].type.tensor_type.elem_type = TensorProto.INT64
    return {"path": model, **NAMES}


@pytest.mark.parametrize("chooser", ["ArgMax", "ArgMin"])
@pytest.mark.parametrize("classes", [None, ["wait", "left", "right"]])
def test_an_action_alone_is_a_decision(chooser, classes):
    model, domain = policy(chooser) | {"classes": classes}, DOMAIN | {"sex": {"values": [0, 1]}}
    record = checked("independence", {"input": "sex"}, model, domain)
    assert record.outcome == "violated"
    assert all(f"'{name}'" in record.reason for name in (classes or "012")[1:])
    for least, outcome in ((0.24, "holds"), (0.26, "violated")):
        settings = {"point": {"income": 0, "sex": 0}, "vary": "income", "at_least": least}
        assert checked("counterfactual", settings, model, domain).outcome == outcome


def test_a_threshold_cannot_merge_two_actions():
    with pytest.raises(InputError, match="is its decision, and no score"):
        checked("independence", {"input": "sex", "threshold": 0.5}, policy(), DOMAIN)


@pytest.mark.parametrize(("income", "outcome"), [(-1.01, "holds"), (-0.99, "violated")])
def test_a_condition_may_name_the_action_beside_its_scores(income, outcome):
    settings = {"given": f"income <= {income}", "then": "action == 0"}
    assert checked("property", settings, policy(outputs=("action", "q")), DOMAIN).outcome == outcome


@pytest.mark.parametrize(("margin", "outcome"), [(0.05, "holds"), (0.01, "violated")])
def test_two_policies_agree_where_one_is_confident(margin, outcome):
    moved = policy()
    moved["path"].graph.initializer[1].CopyFrom(numpy_helper.from_array(np.float32([-0.93, 0.05, -0.05]), "b"))
    settings = {"model": "moved", "reference": "first", "margin": margin}
    assert checked("equivalence", settings, {"moved": moved, "first": policy()}, DOMAIN).outcome == outcome
