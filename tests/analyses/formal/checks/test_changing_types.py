"""Graphs whose type changes on the way. Each breaks its limit on onnxruntime only in a corner that samples miss."""

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper

from encoders.evaluate import output_values
from encoders.model import Model
from specs.codings import Coding, Codings
from specs.errors import UnsupportedModel
from tests.support.checks import checked
from tests.support.models import graph_model

FLOAT, DOUBLE, INT8, INT64 = TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.INT8, TensorProto.INT64
BIG, f32 = 2**24, np.float32


def node(operator, sources, result, **settings):
    is_classical = operator in ("OneHotEncoder", "Scaler", "TreeEnsembleRegressor")
    return helper.make_node(operator, sources.split(), [result], domain="ai.onnx.ml" * is_classical, **settings)


def typed(source, result, *nodes, **constants):
    model = graph_model(list(nodes), {"x": [1, 1]})
    model.graph.input[0].type.tensor_type.elem_type, model.graph.output[0].type.tensor_type.elem_type = source, result
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items())
    return model


def stump(source, threshold):
    tree = {"nodes_treeids": [0] * 3, "nodes_nodeids": [0, 1, 2], "nodes_featureids": [0] * 3, "n_targets": 1}
    tree |= {"nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"], "nodes_values": [threshold, 0.0, 0.0]}
    tree |= {"nodes_truenodeids": [1, 0, 0], "nodes_falsenodeids": [2, 0, 0], "target_weights": [1.0, 0.0]}
    return node(
        "TreeEnsembleRegressor", source, "y", target_treeids=[0, 0], target_nodeids=[1, 2], target_ids=[0, 0], **tree
    )


RARE, CHOICE, SUM = node("Greater", "x c", "b"), node("Where", "b p q", "w"), node("Add", "w r", "y")
TO_FLOAT = node("Cast", "w", "y", to=FLOAT)
DEQUANTISED = node("Cast", "b", "k", to=INT8), node("DequantizeLinear", "k p", "w")
SCALED = node("Scaler", "x", "s", offset=[1e8], scale=[1.0])
SINGLES = {"c": 99.9, "p": f32(3), "q": f32(0), "r": f32(BIG)}
CORNERS = {
    "float64 choices": (typed(FLOAT, FLOAT, RARE, CHOICE, TO_FLOAT, c=f32(99.9), p=0.1, q=0.0), [0, 100], 0.1 + 1e-10),
    "float32 choices": (typed(DOUBLE, FLOAT, RARE, CHOICE, SUM, **SINGLES), [0, 100], BIG + 3.5),
    "dequantised": (typed(DOUBLE, FLOAT, RARE, *DEQUANTISED, SUM, **SINGLES), [0, 100], BIG + 3.5),
    "rounded to missing": (typed(FLOAT, FLOAT, SCALED, stump("s", -1e8)), {"range": [3, 3.5], "missing": True}, 0.5),
}


@pytest.mark.parametrize(("model", "extent", "limit"), CORNERS.values(), ids=CORNERS)
def test_a_limit_that_onnxruntime_breaks_by_rounding_is_violated(model, extent, limit):
    dtype = helper.tensor_dtype_to_np_dtype(model.graph.input[0].type.tensor_type.elem_type)
    corner = np.array([[max(extent["range"] if isinstance(extent, dict) else extent)]], dtype)
    assert onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": corner})[0].item() > limit
    declared = {"path": model, "inputs": ["x"], "outputs": ["y"]}
    assert checked("range", {"at_most": limit}, declared, {"x": extent}, timeout=5).outcome == "violated"


def truncating(name):
    result = helper.make_tensor_value_info(name, INT64, None)
    return helper.make_graph([node("Cast", "x", name, to=INT64)], name, [], [result])


BRANCH = node("If", "c", "k", then_branch=truncating("a"), else_branch=truncating("b"))
LISTED_TWICE = node("Floor", "x", "k"), node("OneHotEncoder", "k", "y", cats_int64s=[100, 100])
JOINED = node("ArgMax", "x", "k"), node("Concat", "k c", "w", axis=1)
REFUSED = {
    "body gives integers": typed(FLOAT, FLOAT, BRANCH, node("Div", "k d", "w"), TO_FLOAT, c=True, d=2),
    "a category twice": typed(FLOAT, FLOAT, *LISTED_TWICE),
    "integers outside the limits": typed(FLOAT, FLOAT, *JOINED, TO_FLOAT, c=[[BIG + 3]]),
    "it gives float32": typed(DOUBLE, FLOAT, node("Pow", "c x", "y"), c=f32(2)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_type_that_the_network_cannot_follow_is_refused(cause):
    codings = Codings({0: Coding(whole=True).with_levels(0, 3)} if "body" in cause else {})
    with pytest.raises(UnsupportedModel, match=cause):
        _ = Model(REFUSED[cause].SerializeToString(), "m", {}, codings=codings).network


def test_a_choice_between_two_slopes_keeps_the_wrap_around_of_integers():
    nodes = RARE, node("Mul", "x d", "p"), node("Neg", "x", "q"), CHOICE, TO_FLOAT
    model = typed(INT8, FLOAT, *nodes, c=np.int8(0), d=np.int8(2))
    codings = Codings({0: Coding(whole=True).with_levels(0, 64)})
    network = Model(model.SerializeToString(), "m", {}, codings=codings).network
    assert output_values(network, np.array([[63.0], [64.0]])).ravel().tolist() == [126, -128]
