"""A spec speaks of real inputs and the model reads them rounded. Every method must agree with onnxruntime on that."""

from fractions import Fraction

import numpy as np
import pytest
from onnx import helper

import workbench
from analyses.claims.builder import rows_network
from analyses.engine.bounds import Bounder
from analyses.engine.solve import METHODS
from encoders.builder import NetworkBuilder
from encoders.model import load_model
from encoders.network import InputLayer
from tests.support.checks import checked
from tests.support.models import dense_model, graph_model
from tests.support.networks import row
from tests.support.vnnlib import spec_text

RELU = graph_model([helper.make_node("Relu", ["x"], ["y"])], {"x": [1, 1]})
IDENTITY = graph_model([helper.make_node("Identity", ["x"], ["y"])], {"x": [1, 1]})
CHAIN = dense_model([([[1.0]], [0.0]), ([[1.0]], [0.0])])


def status(model, box, goal, method):
    record = workbench.verify(model, spec_text([box], 1, goal), method=method, timeout=20)
    return record.details["status"]


def near_a_boundary(seed):
    """A model that copies positive inputs, a box of a few floats, and a real input in it that rounding moves far."""
    rng = np.random.default_rng(seed)
    model, sign = load_model((RELU, IDENTITY, CHAIN)[seed % 3]), (1, -1)[seed % 2]
    centre = np.float32(rng.uniform(1.1, 1.9) * 2.0 ** rng.integers(0, 32))
    step = float(np.spacing(centre))
    x = float(centre) - sign * step * rng.uniform(0.3, 0.49)
    box = [(x, x), (x - 3 * step, x + 3 * step), sorted((x, float(centre)))][seed // 3 % 3]
    moved = sign * (model.replay(np.array([x])).item() - x)
    assert moved > step / 4
    return model, box, sign, moved, step


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(9))
def test_no_method_proves_what_a_rounded_input_breaks(seed, method):
    model, box, sign, moved, step = near_a_boundary(seed)
    change = "(- Y_0 X_0)" if sign > 0 else "(- X_0 Y_0)"
    assert status(model, box, f"(> {change} {moved * 0.9:.30f})", method) != "holds"
    if method != "cegar" or seed % 3 == 2:  # it takes only chains of dense layers
        assert status(model, box, f"(> {change} {step * 1000:.30f})", method) == "holds"


@pytest.mark.parametrize("seed", range(9))
def test_the_bounds_of_a_map_hold_the_real_input(seed):
    model, box, sign, moved, step = near_a_boundary(seed)
    bounder = Bounder(rows_network(model.network, [row({0: -sign, 1: sign}, 0)]))
    _, most = bounder.outputs(*np.reshape(box, (2, 1, 1)))
    assert moved <= most[0, 0] < 100 * step


@pytest.mark.parametrize("method", ["auto", "smt"])
def test_a_false_property_is_proved_neither_whole_nor_on_its_map(method):
    model = {"path": RELU, "inputs": ["x"], "outputs": ["y"]}
    record = checked("property", {"then": "y <= x + 1", "method": method}, model, {"x": [1.6e9, 1.8e9]})
    assert record.outcome != "holds"
    assert record.values["proved_share"] == 0


@pytest.mark.parametrize("method", ["auto", "smt"])
@pytest.mark.parametrize(
    ("box", "goal"),
    [((0, 1), "(< Y_0 0)"), ((-1, 2), "(> Y_0 2)"), ((3, 3), "(> Y_0 X_0)"), ((0.1, 1), "(< Y_0 0.1)")],
)
def test_rounding_is_monotone_so_ties_at_the_ends_still_close(box, goal, method):
    assert status(RELU, box, goal, method) == "holds"


def test_a_requirements_rows_and_layers_read_one_real_input():
    """The product is `2 (x + relu(-x))`, whose sign is lost if only one of its two terms reads x rounded."""
    model = {"path": RELU, "inputs": ["x"], "outputs": ["y"]}
    then = "2 * max(x, 0) * 1 >= 0 and y <= 2"
    assert checked("property", {"then": then}, model, {"x": [-1, 1]}).outcome == "holds"


@pytest.mark.parametrize("element_type", [np.float32, np.float64])
def test_the_layer_encloses_every_rounding(element_type):
    rng, layer = np.random.default_rng(0), InputLayer(element_type)
    real = rng.normal(size=500) * 10.0 ** rng.integers(-48, 36, 500)
    low, high = layer.bounds(real, real)
    for x, read, least, most in zip(real, real.astype(element_type).tolist(), low, high, strict=True):
        assert least <= min(x, read) <= max(x, read) <= most
        assert abs(Fraction(x) - Fraction(read)) <= layer.error.relative * abs(read) + layer.error.absolute


def test_a_model_that_reads_the_inputs_makes_them_rounded():
    network, builder = load_model(RELU).network, NetworkBuilder(1, rounds_inputs=False)
    assert not builder.build(builder.embed(network, builder.combine("copy", [(1.0, builder.inputs)]))).rounds_inputs
    assert builder.build(builder.embed(network, builder.inputs)).rounds_inputs
