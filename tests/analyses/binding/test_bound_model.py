"""A plan's model is bound by what its ONNX file says. onnxruntime, fed by port name, is the oracle."""

import gzip
import pickle
from fractions import Fraction
from itertools import permutations

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import TensorProto
from onnx.helper import make_node as node

import workbench
from analyses.binding.model import BoundModel
from analyses.binding.model_inputs import input_rows
from analyses.context import Context
from encoders.problem import load_problem
from specs.errors import InputError
from specs.plan.models import ModelDeclaration
from specs.tables.table import DataTable
from tests.support.models import graph_model
from tests.support.onnx_checks import EXPORTS

ROWS = np.random.default_rng(0).normal(size=(60, 3))


def bound(proto, data=None, context=None, **keys):
    context = context or Context()
    context.models = {"m": ModelDeclaration.model_validate({"path": proto, **keys})}
    return BoundModel.of(context, None, data)


def joining(shapes):
    """y is the ports' values, side by side."""
    flat = [node("Flatten", [name], [f"flat {name}"]) for name in shapes]
    return graph_model([*flat, node("Concat", [each.output[0] for each in flat], ["y"], axis=1)], shapes)


def with_types(proto, **types):
    for value in proto.graph.output:
        value.type.tensor_type.elem_type = types.get(value.name, TensorProto.FLOAT)
    return proto


def table(headed=True, **columns):
    return DataTable("d.csv", list(columns), [np.asarray(each, float) for each in columns.values()], headed=headed)


def rows_of(proto, data, **keys):
    return input_rows(data, bound(proto, data, **keys), Context())


COLUMNS = joining({"gap": ["n", 1], "leadSpeed": ["n", 1], "serving_default_mass:0": ["n", 1]})
MIXED = joining({"state": [1, 2], "speed": [1, 1]})
POLICY = with_types(
    graph_model(
        [
            node("Neg", ["x"], ["logits"]),
            node("ArgMax", ["logits"], ["action"], axis=1),
            node("ReduceMax", ["x"], ["value"]),
        ],
        {"x": [1, 3]},
        ["action", "logits", "value"],
    ),
    action=TensorProto.INT64,
)
DOSE = graph_model(
    [node("ReduceSum", ["x", "time"], ["y"], keepdims=0)], {"x": ["batch", "time", 2]}, constants={"time": [1]}
)


@pytest.mark.parametrize("names", list(permutations(["Gap", "lead_speed", "mass"])))
def test_inputs_bind_to_their_ports_in_any_order_and_spelling(names):
    stds = {"Gap": 1, "lead_speed": 2, "mass": 4}
    model = bound(COLUMNS, inputs=[{"name": name, "std": stds[name]} for name in names])
    assert model.inputs.names == ("Gap", "lead_speed", "mass")
    assert model.run(np.full((1, 3), 4.0)).tolist() == [[4, 2, 1]]


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        ({"inputs": ["speed", {"name": "state", "size": 2}]}, "state_0 state_1 speed"),
        ({"inputs": ["speed", "state_1", "state_2"]}, "state_1 state_2 speed"),
        ({"inputs": ["a", "b", "c"]}, "a b c"),
        ({"inputs": ["a", "b", "speed_mps"]}, "a b speed_mps"),
        ({"inputs": ["v", "a", "b"], "input_ports": ["speed", "state"]}, "a b v"),
    ],
)
def test_ports_of_several_elements(keys, names):
    assert bound(MIXED, **keys).inputs.names == tuple(names.split())


@pytest.mark.parametrize(
    ("proto", "inputs"),
    [
        (MIXED, ["speed", "a", "b"]),
        (MIXED, ["speed_mps", "a", "b"]),
        (COLUMNS, ["mass_kg", "gap_m", "lead_speed_mps"]),
        (joining({"pos": [1, 1], "vel": [1, 1]}), ["velocity", "position_m"]),
        (joining({"position": [1, 1], "velocity": [1, 1]}), ["vel", "pos"]),
        (joining({"x0": [1, 1], "x1": [1, 1], "x2": [1, 1]}), ["x1", "x2", "x3"]),
    ],
)
def test_names_that_half_match_another_order_are_refused(proto, inputs):
    with pytest.raises(InputError, match="is listed where the file has.*`input_ports`"):
        bound(proto, inputs=inputs)


def test_a_lone_port_may_share_its_name_with_any_input():
    assert bound(joining({"x": [1, 2]}), inputs=["y", "x"]).inputs.names == ("y", "x")


@pytest.mark.parametrize(
    ("domain", "given"),
    [({"gap": [0, 1], "leadSpeed": [2, 3], "mass": [4, 5]}, "gap"), ({"X": [2, 3], "X_0": [0, 1]}, "X_0")],
)
def test_ports_that_are_columns_go_by_their_names_and_by_numbers(domain, given):
    def outcome(limit):
        settings = {"given": f"{given} >= 0.5", "then": f"Y_1 - Y_0 <= {limit}"}
        return workbench.check("property", settings, models={"m": COLUMNS}, domain=domain).outcome

    assert (outcome(2.6), outcome(2.4)) == ("holds", "violated")


def test_models_with_their_columns_in_different_orders_are_compared_by_name():
    models = {
        name: graph_model([node("Sub", ports, ["y"])], {port: [1, 1] for port in ports})
        for name, ports in (("m", ["age", "income"]), ("other", ["income", "age"]))
    }
    settings = {"model": "m", "reference": "other", "tolerance": 0.1}
    assert workbench.check("equivalence", settings, models=models, domain={"X": [0, 1]}).outcome == "violated"


def test_a_range_for_no_port_is_refused():
    with pytest.raises(InputError, match="'gapp' is no model's input; did you mean 'gap'"):
        workbench.check("range", {"at_most": 1}, models={"m": COLUMNS}, domain={"X": [0, 1], "gapp": [0, 9]})


@pytest.mark.parametrize(
    ("keys", "expected", "label"),
    [
        ({}, [-1, 3, -2, 2], "action"),
        ({"outputs": ["action"]}, [1], None),
        ({"outputs": ["value"]}, [2], None),
        ({"outputs": ["value", "Action"]}, [1, 2], None),
        ({"outputs": "logits"}, [-1, 3, -2], "action"),
        ({"outputs": ["a", "b", "c"], "output_ports": "logits"}, [-1, 3, -2], "action"),
    ],
)
def test_a_plan_chooses_among_the_outputs(keys, expected, label):
    model = bound(POLICY, **keys)
    assert model.run(np.array([[1.0, -3, 2]])).tolist() == [expected]
    assert pickle.loads(pickle.dumps(model.onnx)).run([[1, -3, 2]]).tolist() == [expected]
    assert (model.label and model.label.tensor) == label
    assert not model.label or model.label.follows_scores == bool(keys)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"outputs": "probabilities"}, "could be any of its outputs logits, value; say which with `output_ports`"),
        ({"outputs": ["chosen_action"], "output_ports": "acton"}, "did you mean 'action'"),
        ({"outputs": ["a", "b", "c", "chosen_action"]}, "'chosen_action' is listed where the file has 'value'"),
        ({"outputs": ["logits"]}, r"has 3 outputs \(in logits\), but the plan names 1"),
        ({"outputs": "logits", "classes": ["a", "b"]}, "has 3 outputs, but the plan names 2 classes"),
        ({"label_output": "logits"}, "no output 'logits' of one value"),
        ({"inputs": ["a", "b", "c"], "input_ports": "z"}, "list each of the file's inputs once: x"),
    ],
)
def test_what_contradicts_the_file_is_refused(keys, cause):
    with pytest.raises(InputError, match=cause):
        bound(POLICY, **keys)


def export(name):
    return onnx.load_from_string(gzip.decompress((EXPORTS / f"sklearn_{name}.onnx.gz").read_bytes()))


def runtime_labels(proto, rows):
    session = onnxruntime.InferenceSession(proto.SerializeToString())
    return list(map(str, session.run(None, {session.get_inputs()[0].name: rows.astype(np.float32)})[0].ravel()))


@pytest.mark.parametrize("name", ["forest", "logistic", "logistic_binary", "mlp_binary", "mlp_classifier"])
def test_an_export_decides_by_its_label_whatever_the_order_of_classes(name):
    proto = export(name)
    for classes in permutations(bound(proto).classes):
        model = bound(proto, outputs="probabilities", classes=classes)
        rows = np.random.default_rng(0).normal(size=(40, len(model.inputs)))
        assert [model.classes[at] for at in model.decisions(rows)] == runtime_labels(proto, rows)
        assert [model.outputs.names[at] for at in model.run(rows).argmax(axis=1)] == runtime_labels(proto, rows)
        assert model.label.follows_scores


def test_outputs_that_are_named_as_classes_bind_to_them():
    assert bound(export("forest"), outputs=["stop", "go", "slow"]).outputs.names == ("go", "slow", "stop")
    for key, names in (("classes", ["stop", "go", "crawl"]), ("outputs", ["p_stop", "p_go", "p_slow"])):
        with pytest.raises(InputError, match="the file's order of classes: go, slow, stop"):
            bound(export("forest"), **{key: names})


@pytest.mark.parametrize(
    ("stored", "names"),
    [
        (["churn", "stay"], ["churned", "stayed"]),
        (["approval", "rejection"], ["approved", "rejected"]),
        (["N", "Y"], ["no", "yes"]),
        (["no", "yes"], ["negative", "positive"]),
        ([0, 1], ["no", "yes"]),
    ],
)
def test_classes_are_renamed_only_in_the_order_that_their_names_suggest(stored, names):
    texts = isinstance(stored[0], str)
    labels = {"classlabels_strings" if texts else "classlabels_ints": stored}
    weights = {"coefficients": [-1.0, 1.0], "intercepts": [0.0, 0.0]}
    linear = node("LinearClassifier", ["x"], ["label", "p"], domain="ai.onnx.ml", **weights, **labels)
    proto = with_types(classifier(linear, width=1), label=TensorProto.STRING if texts else TensorProto.INT64)
    assert bound(proto, classes=names).classes == names
    with pytest.raises(InputError, match="the file's order of classes"):
        bound(proto, classes=names[::-1])


def classifier(*nodes, width=3, **constants):
    proto = graph_model(list(nodes), {"x": ["n", width]}, ["label", "p"], constants)
    return with_types(proto, label=TensorProto.INT64)


def arg_max(source, result="label"):
    return node("ArgMax", [source], [result], axis=1, keepdims=0)


def above(source):
    return node("Greater", [source, "limit"], ["b"]), node("Cast", ["b"], ["label"], to=TensorProto.INT64)


def stump(weights, transform, voted=0):
    tree = {"nodes_treeids": [0] * 3, "nodes_nodeids": [0, 1, 2], "nodes_featureids": [0] * 3}
    tree |= {"nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "nodes_values": [0.0] * 3}
    tree |= {"nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0], "post_transform": transform}
    tree |= {"class_treeids": [0, 0], "class_nodeids": [1, 2], "class_ids": [voted] * 2, "class_weights": weights}
    outputs = ["label", "p"]
    return node("TreeEnsembleClassifier", ["x"], outputs, domain="ai.onnx.ml", classlabels_int64s=[3, 7], **tree)


SOFTMAX, SIGMOID = node("Softmax", ["x"], ["p"]), node("Sigmoid", ["x"], ["p"])
LABELS = {
    "argmax of the logits": (classifier(SOFTMAX, arg_max("x")), True),
    "looked up": (classifier(SOFTMAX, arg_max("p", "i"), node("Gather", ["t", "i"], ["label"]), t=[9, 2, 5]), True),
    "shifted for one class": (classifier(SOFTMAX, node("Add", ["p", "k"], ["q"]), arg_max("q"), k=[0.3, 0, 0]), False),
    "argmax of the negatives": (classifier(node("Mul", ["x", "k"], ["p"]), arg_max("x"), k=-1.0), False),
    "argmin": (classifier(SOFTMAX, node("ArgMin", ["p"], ["label"], axis=1)), False),
    "divided by the highest": (classifier(node("Normalizer", ["x"], ["p"], domain="ai.onnx.ml"), arg_max("x")), False),
    "ties by saturation": (
        classifier(node("Identity", ["x"], ["p"]), node("Sigmoid", ["x"], ["s"]), arg_max("s")),
        False,
    ),
    "forest": (classifier(stump([0.2, 0.9], "NONE")), True),
    "votes for the second class": (classifier(stump([0.2, 0.9], "NONE", 1)), False),
    "boosting": (classifier(stump([-0.2, 0.3], "LOGISTIC")), True),
    "boosting without a negative leaf": (classifier(stump([0.2, 0.9], "LOGISTIC")), False),
}


@pytest.mark.parametrize(("proto", "follows"), LABELS.values(), ids=LABELS)
def test_a_label_follows_the_scores_only_where_the_graph_shows_it(proto, follows):
    model = bound(proto, outputs="logits")
    decisions = model.decisions(ROWS)
    assert [model.classes[at] if model.classes else str(at) for at in decisions] == runtime_labels(proto, ROWS)
    assert model.label.follows_scores == follows
    assert not follows or (decisions == model.run(ROWS).argmax(axis=1)).all()


@pytest.mark.parametrize(
    ("width", "table", "follows"), [(128, None, True), (129, None, False), (2, [9, 127], True), (2, [9, 265], False)]
)
def test_a_label_that_a_cast_wraps_around_does_not_follow_the_scores(width, table, follows):
    chosen = node("Gather", ["t", "i"], ["j"]) if table else node("Identity", ["i"], ["j"])
    casts = node("Cast", ["j"], ["k"], to=TensorProto.INT8), node("Cast", ["k"], ["label"], to=TensorProto.INT64)
    proto = classifier(SOFTMAX, arg_max("x", "i"), chosen, *casts, width=width, t=table or [0])
    model = bound(proto, outputs="logits")
    assert (model.onnx.run(np.eye(width), ["label"]).ravel().tolist() == (table or list(range(width)))) == follows
    assert model.label.follows_scores == follows
    behind = model.onnx.classifier_graph.scores_behind("label", lambda name: model.onnx.port(name).shape)
    assert (behind is not None) == follows


@pytest.mark.parametrize(("source", "limit", "threshold"), [("p", 0.75, 0.75), ("x", 0.0, 0.5), ("x", 1.0, None)])
def test_the_threshold_of_a_single_score_is_the_graphs(source, limit, threshold):
    label = bound(classifier(SIGMOID, *above(source), width=1, limit=limit), outputs="probabilities").label
    assert (label.follows_scores, label.threshold) == (threshold is not None, threshold and Fraction(threshold))


def test_a_computed_label_is_matched_with_the_classes_by_value():
    proto = classifier(SOFTMAX, arg_max("p", "i"), node("Add", ["i", "k"], ["label"]), k=1)
    assert (bound(proto, outputs="logits", classes=[1, 2, 3]).decisions(ROWS) == ROWS.argmax(axis=1)).all()
    with pytest.raises(InputError, match="'label' gives 3, which is not one of its classes"):
        bound(proto, outputs="logits", classes=["a", "b", "c"]).decisions(ROWS)


def test_two_possible_labels_need_a_choice():
    proto = classifier(SOFTMAX, arg_max("p"), node("ArgMin", ["p"], ["worst"], axis=1))
    proto.graph.output.append(onnx.helper.make_tensor_value_info("worst", TensorProto.INT64, None))
    with pytest.raises(InputError, match="could be 'label' or 'worst'; say which with `label_output`"):
        bound(proto, outputs="logits")
    assert (bound(proto, outputs="logits", label_output="worst").decisions(ROWS) == ROWS.argmin(axis=1)).all()
    assert bound(proto, outputs="logits", label_output="none").label is None


@pytest.mark.parametrize(
    "keys",
    [
        {"shapes": {"x": [1, 5, 2]}},
        {"inputs": [{"name": "dose", "size": 10}]},
        {"data": table(doses=np.ones((4, 5, 2)), label=np.ones(4))},
    ],
)
def test_a_free_axis_gets_its_length_and_the_record_shows_it(keys):
    context = Context()
    model = pickle.loads(pickle.dumps(bound(DOSE, context=context, **keys)))
    assert model.run(np.ones((20, 10))).tolist() == [[5, 5]] * 20
    assert context.bound["model m"]["free_lengths"] == ["axis 1 (time) of input 'x' is of length 5"]


@pytest.mark.parametrize(
    ("proto", "keys"),
    [
        (DOSE, {}),
        (DOSE, {"inputs": ["a", "b"]}),
        (DOSE, {"data": table(a=[1], b=[2])}),
        (joining({"x": ["n", "height", "width"]}), {"inputs": [{"name": "pixel", "size": 12}]}),
        (joining({"x": ["steps", "batch", 2]}), {}),
        (graph_model([node("CumSum", ["x", "a"], ["y"])], {"x": [None, 2]}, constants={"a": 0}), {}),
    ],
)
def test_a_free_axis_without_one_reading_is_refused(proto, keys):
    with pytest.raises(InputError, match="of input 'x' has a free length.*add `shapes: "):
        bound(proto, **keys)


def test_a_proof_is_for_the_stated_length():
    def outcome(steps):
        model = {"path": DOSE, "shapes": {"x": [1, steps, 2]}}
        return workbench.check("range", {"at_most": 2.5}, models={"m": model}, domain={"X": [0, 1]}).outcome

    assert (outcome(2), outcome(3)) == ("holds", "violated")
    with pytest.raises(InputError, match=r"takes \[batch, time, 2\], not \[1, 2, 5\]"):
        bound(DOSE, shapes={"x": [1, 2, 5]})


def dose_spec(count):
    lines = [f"(declare-const X_{at} Real) (assert (>= X_{at} 0)) (assert (<= X_{at} 1))" for at in range(count)]
    return "\n".join([*lines, "(declare-const Y_0 Real) (declare-const Y_1 Real) (assert (>= Y_0 2.5))"])


def test_the_size_of_a_vnnlib_spec_states_the_length():
    assert [workbench.verify(DOSE, dose_spec(count), threads=1).outcome for count in (4, 6)] == ["holds", "violated"]
    assert load_problem(DOSE, dose_spec(2)).free_lengths == ["axis 1 (time) of input 'x' is of length 1"]
    with pytest.raises(InputError, match=r"5 inputs do not give one length to axis 1 \(time\)"):
        load_problem(DOSE, dose_spec(5))


@pytest.mark.parametrize("names", list(permutations(["GAP (m)", "lead speed", "mass", "note"])))
def test_columns_bind_to_ports_in_any_order(names):
    values = {"GAP (m)": [1], "lead speed": [2], "mass": [3], "note": [4]}
    data = table(**{name: values[name] for name in names})
    assert rows_of(COLUMNS, data).tolist() == rows_of(COLUMNS, data, inputs=["a", "b", "c"]).tolist() == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("proto", "data", "keys"),
    [
        (COLUMNS, table(mass=[3], a=[1], b=[2]), {}),
        (COLUMNS, table(mass_kg=[3], gap_m=[1], lead_speed_mps=[2]), {}),
        (COLUMNS, table(False, a=[3], b=[1], c=[2]), {"inputs": ["mass", "gap", "leadSpeed"]}),
        (joining({"in": [1, 3]}), table(f1=[1], f10=[3], f2=[2]), {}),
    ],
)
def test_columns_never_bind_by_position_against_the_names(proto, data, keys):
    with pytest.raises(InputError, match="order.*`inputs`"):
        rows_of(proto, data, **keys)


def test_numbered_columns_still_fit_ports_that_have_names():
    assert rows_of(COLUMNS, table(X_2=[3], note=[4], X_0=[1], X_1=[2])).tolist() == [[1, 2, 3]]


def test_columns_whose_names_say_nothing_bind_by_position():
    assert rows_of(COLUMNS, table(a=[1], b=[2], c=[3])).tolist() == [[1, 2, 3]]


IMAGES = np.arange(2 * 3 * 4 * 4).reshape(2, 3, 4, 4)


@pytest.mark.parametrize("shape", [["n", 3, 4, 4], ["n", 3, "height", "width"]])
@pytest.mark.parametrize("stored", [IMAGES, IMAGES.transpose(0, 2, 3, 1)], ids=["NCHW", "NHWC"])
def test_images_reach_the_model_with_their_channels_where_it_wants_them(shape, stored):
    assert (rows_of(joining({"x": shape}), table(images=stored)) == IMAGES.reshape(2, -1)).all()


def test_axes_may_be_joined_but_not_regrouped():
    assert (rows_of(joining({"x": [1, 48]}), table(images=IMAGES)) == IMAGES.reshape(2, -1)).all()
    with pytest.raises(InputError, match=r"each row is \[3, 4, 4\], but input 'x' takes \[1, 4, 3, 4\]"):
        rows_of(joining({"x": [1, 4, 3, 4]}), table(images=IMAGES))
