"""How much each input contributes to one output, for each row.

All take `inputs` [rows, n] as the tensor holds them and `targets` [rows], the output to explain, and give [rows, n].
"""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from analyses.binding.labels import Codes
from analyses.evaluation.settings import AttributionMethod
from encoders.evaluate import input_gradient, neuron_values, pull_back
from encoders.model import Model
from encoders.network import Affine, Elementwise, Floats, Network
from specs.errors import InputError

PATH_STEPS = 50
STABILISER = 1e-9
BATCH_VALUES = 1 << 21  # neuron values held at once
LIME_SAMPLES = 1000
SQUASHING = ("Softmax", "LogSoftmax", "Sigmoid")


def attribute(
    model: Model, inputs: Floats, targets: Codes, method: AttributionMethod, baseline: Floats, seed: int = 0
) -> Floats:
    """`baseline` [n] stands for an input that is absent. SHAP and LIME only run the model, so they take any."""
    if method == "shap":
        return shap_values(model, inputs, targets, baseline, seed)
    if method == "lime":
        return lime_weights(model, inputs, targets, seed)
    if any(operator.startswith("TreeEnsemble") for operator in model.operators):
        raise InputError(f"a tree ensemble has no gradients for '{method}'; use 'shap' or 'lime'", model.name)
    if method == "lrp":
        return _in_batches(relevance, model.network_for(_before_squashing(model)), inputs, targets)
    if method == "saliency":
        return np.abs(_in_batches(gradient, model.network, inputs, targets))
    return integrated_gradients(model.network, inputs, targets, baseline)


def gradient(network: Network, inputs: Floats, targets: Codes) -> Floats:
    return input_gradient(network, neuron_values(network, inputs), _seeds(network, targets))


def integrated_gradients(network: Network, inputs: Floats, targets: Codes, baseline: Floats) -> Floats:
    """Sundararajan's path integral from the baseline, by Gauss-Legendre quadrature."""
    nodes, weights = np.polynomial.legendre.leggauss(PATH_STEPS)
    path, total = inputs - baseline, np.zeros(inputs.shape)
    for node, weight in zip((nodes + 1) / 2, weights / 2, strict=True):
        total += weight * _in_batches(gradient, network, baseline + node * path, targets)
    return total * path


def relevance(network: Network, inputs: Floats, targets: Codes) -> Floats:
    """LRP's basic rule. Relevance passes a function unchanged, and a product gives half to each factor.

    The pass carries relevance divided by value, which goes through an affine layer as a gradient does.
    """
    values = np.ascontiguousarray(neuron_values(network, inputs).T)
    ratios = np.ascontiguousarray(_seeds(network, targets).T)
    for layer, start in zip(network.layers[::-1], network.starts[-2::-1], strict=True):
        own = slice(start, start + layer.size)
        if isinstance(layer, Elementwise):
            operands = values[layer.operands]
            np.add.at(
                ratios, layer.operands, ratios[own] * values[own] / (operands + np.copysign(STABILISER, operands))
            )
        else:
            pull_back(layer, values, ratios[own] if isinstance(layer, Affine) else ratios[own] / 2, ratios)
    return ratios[network.inputs].T * inputs


def shap_values(model: Model, inputs: Floats, targets: Codes, baseline: Floats, seed: int) -> Floats:
    """Kernel SHAP against the baseline."""
    shap, values = _extra("shap"), np.empty(inputs.shape)
    state = np.random.get_state()  # the library draws from NumPy's global generator
    np.random.seed(seed % 2**32)
    try:
        for target in np.unique(targets):
            explainer = shap.KernelExplainer(_one_output(model, target), baseline[None])
            values[targets == target] = explainer.shap_values(inputs[targets == target], l1_reg=False, silent=True)
    finally:
        np.random.set_state(state)
    return values


def lime_weights(model: Model, inputs: Floats, targets: Codes, seed: int) -> Floats:
    """The slopes of a local linear fit, for one standard deviation of each input among these rows."""
    explainer = _extra("lime.lime_tabular").LimeTabularExplainer(
        inputs,
        mode="regression",
        discretize_continuous=False,
        sample_around_instance=True,
        feature_selection="none",
        random_state=seed % 2**32,
    )
    weights = np.zeros(inputs.shape)
    for row, (point, target) in enumerate(zip(inputs, targets, strict=True)):
        fit = explainer.explain_instance(point, _one_output(model, target), num_samples=LIME_SAMPLES + 2 * len(point))
        for position, weight in fit.as_map()[1]:
            weights[row, position] = weight
    return weights


def _extra(module: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError("SHAP and LIME are an extra: pip install shap lime") from None


def _one_output(model: Model, target: Any) -> Callable[[Floats], Floats]:
    return lambda rows: model.run(rows)[:, target]


def _before_squashing(model: Model) -> list[str]:
    """LRP explains a score before its softmax or sigmoid, whose value does not vanish with its input."""
    squashed = {node.output[0]: node.input[0] for node in model.proto.graph.node if node.op_type in SQUASHING}
    return [squashed.get(name, name) for name in model.output_names]


def _seeds(network: Network, targets: Codes) -> Floats:
    seeds = np.zeros((len(targets), network.size))
    seeds[np.arange(len(targets)), network.outputs[targets]] = 1
    return seeds


def _in_batches(
    method: Callable[[Network, Floats, Codes], Floats], network: Network, inputs: Floats, targets: Codes
) -> Floats:
    step = max(1, BATCH_VALUES // network.size)
    return np.concatenate(
        [method(network, inputs[at : at + step], targets[at : at + step]) for at in range(0, len(inputs), step)]
    )
