import numpy as np
import pytest

from analyses.engine.bounds import Bounder, enclosing_lines, neuron_bounds
from encoders.builder import NetworkBuilder
from encoders.evaluate import neuron_values, output_values
from encoders.functions import FUNCTIONS
from encoders.network import Error
from tests.support.networks import OPERATIONS, random_network, samples


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "relu"])
def test_lines_enclose_their_function(name):
    rng, function = np.random.default_rng(0), FUNCTIONS[name]
    tested = 0
    for _ in range(600):
        low = rng.choice([0.0, rng.normal(), 10 * rng.normal(), np.pi * rng.integers(-4, 4) / 2])
        high = low + rng.choice([0.0, 1e-12, 1e-6, 0.1, 1.0, 3.0, 30.0]) * rng.random()
        low, high = (low / 12, high / 12) if function.limit == 1 else (low, high)
        below, above = enclosing_lines(name, low, high)
        outside = max(-low, high) > function.limit
        if outside or (function.pole and low <= 0 <= high) or (function.positive and low < 0):
            assert not below and not above
            continue
        z = np.linspace(low, high, 400)
        assert below and above
        assert all((slope * z + intercept <= function.value(z)).all() for slope, intercept in below), (low, high)
        assert all((slope * z + intercept >= function.value(z)).all() for slope, intercept in above), (low, high)
        tested += 1
    assert tested > 100


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "relu"])
def test_lines_close_in_quadratically(name):
    below, above = enclosing_lines(name, 0.7, 0.701)
    assert min(s * 0.7005 + i for s, i in above) - max(s * 0.7005 + i for s, i in below) < 1e-6


@pytest.mark.parametrize("operation", OPERATIONS)
@pytest.mark.parametrize("radius", [1e-3, 0.3, 1.0])
def test_bounds_enclose_every_neuron(operation, radius):
    rng = np.random.default_rng(1)
    network = random_network(rng, 3, ("relu", operation, "relu", "tanh"))
    centre = rng.normal(size=3)
    values = neuron_values(network, samples(rng, centre - radius, centre + radius, 3))
    plain = neuron_bounds(network, centre - radius, centre + radius, "real", optimise=False)
    low, high = neuron_bounds(network, centre - radius, centre + radius, "real")
    assert np.isfinite(low).all() and np.isfinite(high).all()
    assert (low <= values).all() and (values <= high).all()
    assert (plain[0] <= low).all() and (high <= plain[1]).all()


@pytest.mark.parametrize("operation", OPERATIONS)
def test_many_boxes_are_enclosed_and_small_ones_tightly(operation):
    rng = np.random.default_rng(2)
    network = random_network(rng, 2, (operation, "relu"), outputs=11)
    centres, radii = rng.normal(size=(40, 2)), np.geomspace(1e-6, 1, 40)[:, None]
    low, high = Bounder(network, "real").outputs(centres - radii, centres + radii)
    for box in range(40):
        values = output_values(network, samples(rng, centres[box] - radii[box], centres[box] + radii[box], 2, 100))
        assert (low[box] <= values).all() and (values <= high[box]).all()
    assert (high - low)[0].max() < 1e-4


@pytest.mark.parametrize(("function", "low", "high"), [("log", 0, 1), ("sqrt", -1e-9, 1), ("reciprocal", -1, 1)])
def test_an_undefined_function_has_no_bounds(function, low, high):
    builder = NetworkBuilder(1)
    network = builder.build(builder.elementwise("f", "tanh", builder.elementwise("f", function, builder.inputs)))
    assert [end[-1] for end in neuron_bounds(network, [low], [high], "real")] == [-np.inf, np.inf]


def test_overflow_blocks_bounds_in_float32_only():
    builder = NetworkBuilder(1)
    huge = builder.elementwise("exp", "exp", builder.inputs, rounding=Error(1e-7))
    network = builder.build(builder.elementwise("tanh", "tanh", huge))
    assert neuron_bounds(network, [0], [100], "model")[1][-1] == np.inf
    assert neuron_bounds(network, [0], [100], "real")[1][-1] == pytest.approx(1)


def test_an_error_larger_than_its_operand_is_enclosed():
    builder = NetworkBuilder(1)
    network = builder.build(builder.affine("noisy", [[1.0]], builder.inputs, slack=Error(3.0)))
    low, high = neuron_bounds(network, [1], [2], "real")
    assert low[-1] <= -4 and high[-1] >= 8


@pytest.mark.parametrize("shrink", ["weights", "square", "exp"])
def test_a_value_that_underflows_float64_is_not_taken_for_zero(shrink):
    builder = NetworkBuilder(1)
    x = builder.inputs
    for _ in range({"weights": 4, "square": 1, "exp": 0}[shrink]):
        x = builder.affine("down", [[1e-90 if shrink == "weights" else 1e-180]], x)
    if shrink != "weights":
        x = builder.elementwise("down", shrink, builder.affine("far", [[-828.0]], x) if shrink == "exp" else x)
    x = builder.elementwise("relu", "relu", x)  # about 1e-360
    for _ in range(4):
        x = builder.affine("up", [[1e90]], x)
    assert neuron_bounds(builder.build(x), [1], [1], "real")[1][-1] >= 1
