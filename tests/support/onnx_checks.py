"""Checks of an imported network against onnxruntime."""

from pathlib import Path

import numpy as np
from onnx import helper

from encoders.deviation import deviations
from encoders.evaluate import neuron_values
from encoders.model import load_model
from tests.support.models import graph_model

EXPORTS = Path(__file__).parents[1] / "encoders" / "exports"


def single_node(operator, shape, *constants, dtype=np.float32, **attributes):
    """y = operator(x, *constants), where None leaves an operand out."""
    names = ["" if value is None else f"c{index}" for index, value in enumerate(constants)]
    given = {name: value for name, value in zip(names, constants, strict=True) if name}
    node = helper.make_node(operator, ["x", *names], ["y"], **attributes)
    return graph_model([node], {"x": shape}, constants=given, dtype=dtype)


def assert_encloses_runtime(source, inputs=None, widest=1e-3):
    """onnxruntime stays within the worst-case error of the network's value, which is at most `widest` of its size.

    Returns the largest share of that error that onnxruntime uses.
    """
    model = load_model(source)
    network = model.network
    if inputs is None:
        inputs = np.random.default_rng(1).normal(size=(24, model.input_count))
    inputs = np.reshape(inputs, (-1, model.input_count)).astype(network.element_type).astype(float)
    values = neuron_values(network, inputs)
    expected, radii = values[:, network.outputs], deviations(network, values)[:, network.outputs]
    assert np.isfinite(radii).all()
    assert radii.max() <= widest * max(1.0, np.abs(expected).max())
    alone = np.array([model.replay(row) for row in inputs[:24]])
    gaps = np.abs(model.run(inputs) - expected)
    assert (gaps <= radii).all()
    assert (np.abs(alone - expected[:24]) <= radii[:24]).all()
    return (gaps / np.maximum(radii, 1e-300)).max()
