import numpy as np
import pytest
from onnx import TensorProto, helper

import workbench
from encoders.model import load_model
from tests.support.models import graph_model
from tests.support.vnnlib import spec_text

STEPS = {
    **{name: helper.make_node(name, ["x", "one"], ["s"], "step") for name in ("Greater", "LessOrEqual", "Equal")},
    **{name: helper.make_node(name, ["x"], ["s"], "step") for name in ("Floor", "Ceil", "Round", "Sign")},
    "bool": helper.make_node("Cast", ["x"], ["s"], "step", to=TensorProto.BOOL),
    "int": helper.make_node("Cast", ["x"], ["s"], "step", to=TensorProto.INT32),
}


def stepping(name):
    """Mod has no network, so only a constant step leaves a model that can be proved."""
    unsupported = helper.make_node("Mod", ["t", "large"], ["y"], fmod=1)
    nodes = [STEPS[name], helper.make_node("Cast", ["s"], ["t"], to=TensorProto.FLOAT), unsupported]
    return load_model(graph_model(nodes, {"x": [1]}, constants={"one": [1.0], "large": [100.0]}))


@pytest.mark.parametrize("name", STEPS)
@pytest.mark.parametrize("box", [(-1.4, -1.1), (1.6, 1.9), (0, 0)])
def test_a_step_that_cannot_switch_is_the_constant_that_the_runtime_gives(name, box):
    value = stepping(name).replay(np.array(box[:1]))[0]
    assert workbench.verify(stepping(name), spec_text([box], 1, f"(> Y_0 {value + 0.5})")).outcome == "holds"
    assert workbench.verify(stepping(name), spec_text([box], 1, f"(< Y_0 {value - 0.5})")).outcome == "holds"
    assert workbench.verify(stepping(name), spec_text([box], 1, f"(= Y_0 {value})")).outcome == "violated"


@pytest.mark.parametrize("name", STEPS)
def test_a_step_that_may_switch_stays(name):
    assert workbench.verify(stepping(name), spec_text([(-2, 2)], 1, "(>= Y_0 9)"), budget=2).outcome == "inconclusive"
