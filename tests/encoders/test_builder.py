import numpy as np
import pytest

from encoders.builder import MAX_NEURONS, NetworkBuilder
from encoders.evaluate import input_gradient, neuron_values, output_values
from encoders.model import load_model
from encoders.network import Error
from specs.errors import UnsupportedModel
from tests.support.models import dense_model, random_layers
from tests.support.onnx_checks import EXPORTS


@pytest.mark.parametrize("width", range(1, 10))
def test_maximum_and_minimum_take_one_relu_less_than_their_width(width):
    builder = NetworkBuilder(2 * width)
    x = builder.inputs.reshape(2, width)
    network = builder.build([builder.maximum("max", x), builder.minimum("min", x)])
    points = np.random.default_rng(width).integers(-9, 9, (50, 2, width)).astype(float)
    assert (output_values(network, points.reshape(50, -1)) == np.hstack([points.max(2), points.min(2)])).all()
    assert sum(layer.size for layer in network.layers if hasattr(layer, "function")) == 4 * (width - 1)


def test_embedded_copies_read_their_own_inputs():
    rng = np.random.default_rng(0)
    inner = load_model(dense_model(random_layers(rng, [2, 5, 3]))).network
    builder = NetworkBuilder(2)
    shifted = builder.combine("shift", [(1.0, builder.inputs)], [1.0, 0.0])
    joined = builder.build([builder.embed(inner, builder.inputs), builder.embed(inner, shifted)])
    x = rng.normal(size=(7, 2))
    assert np.allclose(output_values(joined, x), np.hstack([output_values(inner, x), output_values(inner, x + [1, 0])]))


def test_unused_neurons_are_dropped_with_their_errors():
    builder = NetworkBuilder(4)
    x = builder.inputs.reshape(2, 2)
    builder.elementwise("unused", "exp", x)
    y = builder.affine("wide", [[1, 2], [3, 4], [5, 6]], x, [7, 8, 9], rounding=Error(np.arange(6.0)))
    network = builder.build(y[1, [2, 0]])
    assert [(layer.name, layer.size) for layer in network.layers] == [("wide", 2)]
    assert network.layers[0].rounding.relative.tolist() == [3, 5]
    assert output_values(network, np.array([[0.0, 0, 1, 10]])).tolist() == [[74, 28]]


def test_too_many_neurons_are_refused():
    with pytest.raises(UnsupportedModel, match="limit of 5,000,000 neurons"):
        NetworkBuilder(MAX_NEURONS)


@pytest.mark.parametrize("name", ["residual", "decoder", "transformer", "lstm", "physics"])
def test_gradient_matches_finite_differences(name):
    network = load_model(EXPORTS / f"torch_script_{name}.onnx.gz").network
    rng = np.random.default_rng(0)
    x, direction = rng.normal(size=(2, 3, network.input_count))
    seeds = rng.normal(size=(3, network.size))
    gradient = input_gradient(network, neuron_values(network, x), seeds)
    change = neuron_values(network, x + 1e-7 * direction) - neuron_values(network, x - 1e-7 * direction)
    assert np.allclose((gradient * direction).sum(axis=1), (seeds * change).sum(axis=1) / 2e-7, rtol=1e-4)
