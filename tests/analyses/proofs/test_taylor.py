"""Taylor models against dense samples and onnxruntime, and what the checker must reject of their trees."""

from types import SimpleNamespace

import numpy as np
import pytest

from analyses.claims.slopes import derivative, gradients
from analyses.engine.crew import Crew
from analyses.engine.target import Target
from analyses.engine.taylor_search import TaylorSearch
from analyses.engine.transcript import Transcript
from analyses.proofs.rules import Rules
from analyses.proofs.taylor.models import TaylorModels
from analyses.proofs.taylor.parabolas import parabolas
from encoders.activations import activations
from encoders.builder import NetworkBuilder
from encoders.evaluate import layer_values, neuron_values, output_values, weighted_sums
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import Affine, Error
from encoders.operators import smooth
from encoders.spans import layer_spans
from tests.support.networks import box_query, random_network, row, samples
from tests.support.proofs import listed, mutated, near_miss, rejection, unpacked


def silu(builder, z):
    return builder.product("silu", z, builder.elementwise("silu", "sigmoid", z))


def taylor_proof(network, query, arithmetic="model", budget=1500):
    with Crew(1) as crew:
        search = TaylorSearch(Target(network, query.regions[0], arithmetic, lambda _: False, crew), 0)
        while not search.finished and crew.subproblems < budget:
            search.advance()
    if not search.proved:
        return None
    search.write(transcript := Transcript())
    return unpacked(transcript.take()) + b"E"


def test_an_activation_is_found_as_a_whole_and_only_where_all_neurons_agree():
    builder = NetworkBuilder(3)
    z = builder.affine("z", np.arange(9).reshape(3, 3), builder.inputs)
    outputs = silu(builder, z), builder.product("p", z, builder.elementwise("s", "sigmoid", z[::-1]))
    scaled = builder.elementwise("t", "tanh", builder.combine("scale", [([1, 2, 3], z)]))
    network = builder.build([*outputs, scaled])
    _, _, whole, _, crossed, uneven, last = activations(network)
    assert whole.formula.functions == {"sigmoid", "product"} and list(whole.arguments) == list(z)
    assert crossed is None and uneven is None and list(last.arguments) == list(network.layers[-1].operands)


def test_a_function_of_padding_is_not_taken_for_one_of_its_neighbour():
    builder = NetworkBuilder(2)
    gates = builder.elementwise("s", "sigmoid", np.array([builder.inputs[0], 0]))
    assert activations(builder.build(builder.product("p", builder.inputs, gates)))[-1] is None


@pytest.mark.parametrize("lowering", [smooth.swish, smooth.mish, smooth.elu, smooth.hard_swish, smooth.softsign])
def test_the_slope_of_a_whole_activation_is_its_difference_quotient(lowering):
    math = RoundingBuilder(1, np.float32)
    z = math.affine("z", [[1.0], [-2.0]], math.inputs, 0.1)
    node = SimpleNamespace(math=math, neurons=lambda: z, attribute=lambda name, default: 0.7)
    network, x = math.finish(math.affine("y", [[1.0, 0.4]], lowering(node))), np.linspace(-4, 4, 37)[:, None]
    builder = NetworkBuilder(1)
    forward = derivative(builder, network, builder.inputs, builder.constant("one", [1.0]))
    slopes = builder.build([forward, *gradients(builder, network, builder.inputs, [0], [0])])
    quotient = (output_values(network, x + 1e-6) - output_values(network, x - 1e-6)) / 2e-6
    assert np.allclose(output_values(slopes, x), quotient, atol=1e-6)


@pytest.mark.parametrize(
    ("function", "low", "high"), [("silu", -30, 9), ("relu", -1, 2), ("log", 0.01, 5), ("sin", 3, 40)]
)
def test_a_parabola_encloses_its_function(function, low, high):
    builder, rng = NetworkBuilder(1, rounds_inputs=False), np.random.default_rng(0)
    z = builder.inputs
    network = builder.build(silu(builder, z) if function == "silu" else builder.elementwise("f", function, z))
    start = rng.uniform(low, high, 600)
    end = np.minimum(start + (high - low) * 10 ** rng.uniform(-5, 0, 600), high)
    with np.errstate(all="ignore"):
        a, b, c, error = parabolas(network, "real", low, high).around(start, start, end)
    s = np.linspace(0, 1, 101)[:, None] * (end - start)
    missed = abs(output_values(network, (start + s).reshape(-1, 1)).reshape(s.shape) - (a + b * s + c * s * s))
    assert np.isfinite(error).mean() > 0.95 and not (missed > error).any()
    assert np.nanmedian(error[end - start < 0.01]) < 1e-3


@pytest.mark.parametrize(
    "operations", [("tanh", "product", "softplus"), ("product", "product"), ("convolution", "sin"), ("log", "maximum")]
)
def test_models_and_bounds_hold_at_samples(operations):
    rng = np.random.default_rng(len(operations[0]))
    network = random_network(rng, 4, operations, width=4)
    rows = [row({4: sign, 5: 0.3, 1: 0.5}, 0.1) for sign in (1, -1)]
    with np.errstate(all="ignore"):
        models = TaylorModels(Rules(network, "model"), box_query(network, -1, [1, 1, -1, 1], rows).regions[0])
        radius = 10 ** rng.uniform(-2.5, 0, (models.batch, 1)) * rng.uniform(0.3, 1, (models.batch, 3))
        centre = (1 - radius) * rng.uniform(-1, 1, radius.shape)
        models.enclose(np.stack([centre - radius, centre + radius], axis=1))
        bounds = np.array([models.least(each)[0] for each in rows])
    computed, gaps = np.concatenate([np.arange(network.size)[stage.span] for stage in models.stages]), []
    for box in range(models.batch):
        u = samples(rng, -1, 1, 3, 300)
        values = neuron_values(network, np.insert(centre[box] + u * radius[box], 2, -1, axis=1))
        line = models.centre[:, box] + u @ models.linear[:, :, box].T
        assert (abs(values - line) <= models.bend[:, box])[:, computed].all()
        y, other = values[:, network.outputs].T
        gaps += ([(sign * y + 0.3 * other + 0.5 * values[:, 2] - 0.1).min() for sign in (1, -1)] - bounds[:, box],)
    assert np.min(gaps) >= 0 and np.quantile(gaps, 0.2) < 0.01


@pytest.mark.parametrize("layer", ["sum", "curve", "product"])
def test_each_layers_rounding_is_charged(layer):
    """The output is 1, give or take a tenth."""
    builder = NetworkBuilder(2)
    errors = {name: Error(relative=0.1 * (name == layer)) for name in ("sum", "curve", "product")}
    x = builder.combine("sum", [(1.0, builder.inputs[:1])], 1.0, rounding=errors["sum"])
    y = builder.elementwise("curve", "exp", builder.inputs[1:], rounding=errors["curve"])
    network = builder.build(builder.product("product", x, y, rounding=errors["product"]))

    def verdict(limit, arithmetic):
        return rejection(
            network, box_query(network, 0, 1e-4, [row({2: 1}, limit)]), b"Q" + listed(-1) + b"E", arithmetic
        )

    assert verdict(0.88, "model") is None and verdict(0.99, "real") is None
    assert "leaves case 0 open" in verdict(0.901, "model")


def test_no_proof_or_mutation_of_one_passes_for_a_false_property():
    rng = np.random.default_rng(3)
    miss = near_miss(rng, ("tanh", "softplus"), taylor_proof, inputs=3)
    assert rejection(miss.network, miss.true, miss.content) is None
    for content in (miss.content, *(mutated(rng, miss.content) for _ in range(60))):
        assert rejection(miss.network, miss.false, content)


@pytest.mark.parametrize(
    ("moves", "cause"),
    [
        ([0, -1], "ends before"),
        ([-1, -1], "after its end"),
        ([], "ends before"),
        ([2], "not exist"),
        ([-2], "not exist"),
    ],
)
def test_a_faulty_tree_is_rejected(moves, cause):
    network = random_network(np.random.default_rng(0), 2, ("tanh",))
    query = box_query(network, -1, 1, [row({2: 1}, -100)])
    assert rejection(network, query, b"Q" + listed(0, -1, -1) + b"E") is None
    assert cause in rejection(network, query, b"Q" + listed(*moves) + b"E")


@pytest.mark.parametrize(("function", "cause"), [("log", "undefined"), ("step", "no Taylor models")])
def test_a_pole_or_a_jump_is_rejected(function, cause):
    builder = NetworkBuilder(1)
    x = builder.inputs
    network = builder.build(builder.step("f", x) if function == "step" else builder.elementwise("f", function, x))
    assert cause in rejection(network, box_query(network, -1, 1, [row({1: -1}, -100)]), b"Q" + listed(-1) + b"E")


@pytest.mark.parametrize("twins", ["curves", "sums", "constants"])
def test_neurons_that_compute_the_same_keep_errors_of_their_own(twins):
    """Each is near 1, give or take a tenth. Taken for one neuron, their difference would be 0."""
    builder, error = NetworkBuilder(1), Error(relative=0.1)
    x = builder.inputs.repeat(2)
    if twins == "curves":
        pair = builder.elementwise("twins", "exp", x, rounding=error)
    else:
        pair = builder.combine("twins", [(1.0, x * (twins == "sums"))], 1.0, rounding=error)
    gap = builder.combine("gap", [(1.0, pair[:1]), (-1.0, pair[1:]), (1.0, builder.inputs)])
    network = builder.build(builder.elementwise("y", "tanh", gap))

    def verdict(limit):
        return rejection(network, box_query(network, 0, 1e-4, [row({1: 1}, limit)]), b"Q" + listed(-1) + b"E")

    assert "leaves case 0 open" in (verdict(-0.19) or "") and verdict(-0.22) is None


@pytest.mark.parametrize("seed", range(6))
def test_bounds_hold_whichever_way_each_neuron_errs(seed):
    rng, builder = np.random.default_rng(seed), NetworkBuilder(2)

    def error():
        return Error(*(10 ** rng.uniform(-5, -2, 2)))

    x = builder.inputs
    for function in rng.choice(["silu", "relu", "tanh", "pairs"], 2):
        z = builder.affine("z", rng.normal(size=(3, len(x))), x, rng.normal(size=3), rounding=error())
        if function == "relu":
            x = builder.elementwise("f", "relu", z)
            continue
        x = builder.elementwise("f", "tanh" if function == "tanh" else "sigmoid", z, rounding=error())
        if function != "tanh":
            x = builder.product("p", z if function == "silu" else np.roll(z, 1), x, rounding=error())
    network = builder.build(builder.affine("y", rng.normal(size=(1, 3)), x, rounding=error()))
    with np.errstate(all="ignore"):
        models = TaylorModels(Rules(network, "model"), box_query(network, -1, 1).regions[0])
        radius = 10 ** rng.uniform(-4, 0, (models.batch, 1)).repeat(2, axis=1)
        centre = (1 - radius) * rng.uniform(-1, 1, radius.shape)
        models.enclose(np.stack([centre - radius, centre + radius], axis=1))
        low, high = models.least(row({2: 1}, 0))[0], -models.least(row({2: -1}, 0))[0]
    values = np.zeros((network.size, 500 * models.batch))
    values[network.inputs] = (centre + radius * samples(rng, -1, 1, 2, 500)[:, None]).reshape(-1, 2).T
    for layer, span in layer_spans(network):
        exact = layer_values(layer, values)
        size = abs(exact)
        if isinstance(layer, Affine):
            size = weighted_sums(abs(layer.weights), layer.operands, abs(values)) + abs(layer.bias)[:, None]
        values[span] = exact + rng.choice([-1, 1], exact.shape) * layer.rounding.at(size, 0)
    y = values[network.outputs[0]].reshape(500, -1)
    assert (low <= y).all() and (y <= high).all() and np.min((high - low) / np.ptp(y, axis=0)) < 2
