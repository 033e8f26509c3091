import numpy as np
import pytest
from onnx import TensorProto, helper

import workbench
from encoders.model import load_model
from specs.errors import UnsupportedModel
from tests.support.models import graph_model
from tests.support.vnnlib import spec_text

STEPS = {
    **{name: helper.make_node(name, ["x", "one"], ["s"], "step") for name in ("Greater", "LessOrEqual", "Equal")},
    **{name: helper.make_node(name, ["x"], ["s"], "step") for name in ("Floor", "Ceil", "Round", "Sign")},
    "bool": helper.make_node("Cast", ["x"], ["s"], "step", to=TensorProto.BOOL),
    "int": helper.make_node("Cast", ["x"], ["s"], "step", to=TensorProto.INT32),
}


def stepping(name):
    nodes = [STEPS[name], helper.make_node("Cast", ["s"], ["y"], to=TensorProto.FLOAT)]
    return load_model(graph_model(nodes, {"x": [1]}, constants={"one": [1.0]}))


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("box", [(-1.4, -1.1), (1.6, 1.9), (0, 0)])
def test_a_step_that_cannot_switch_is_the_constant_that_the_runtime_gives(name, box):
    value = stepping(name).replay(np.array(box[:1]))[0]
    assert workbench.verify(stepping(name), spec_text([box], 1, f"(> Y_0 {value + 0.5})")).outcome == "holds"
    assert workbench.verify(stepping(name), spec_text([box], 1, f"(< Y_0 {value - 0.5})")).outcome == "holds"
    assert workbench.verify(stepping(name), spec_text([box], 1, f"(= Y_0 {value})")).outcome == "violated"


@pytest.mark.parametrize("name", STEPS)
def test_a_step_that_may_switch_is_refused(name):
    with pytest.raises(UnsupportedModel, match="node 'step'"):
        workbench.verify(stepping(name), spec_text([(-2, 2)], 1, "(>= Y_0 9)"))
