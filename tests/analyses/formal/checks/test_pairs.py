from fractions import Fraction

import numpy as np
import pytest
from onnx import helper

from analyses.claims.deviation import Deviation
from analyses.claims.monotonic import Monotonicity
from analyses.claims.pairs import varying
from analyses.claims.slopes import derivative, difference, gate_sizes, gradients, ideal
from analyses.claims.stability import by_slopes
from analyses.claims.subject import Subject, float_box
from analyses.engine.bounds import Bounder
from analyses.formal.checks.pairs import rounding_bounds
from analyses.formal.kind import engine_options
from analyses.formal.prover import Prover
from analyses.formal.sampling import samples
from encoders.builder import NetworkBuilder
from encoders.evaluate import output_values
from encoders.functions import FUNCTIONS
from encoders.model import load_model
from encoders.network import ZERO
from specs.errors import InputError
from tests.support.checks import checked, prepared
from tests.support.models import dense_model, graph_model, random_layers

SQUARE = {"X": [-1, 1]}


def small_network(function, rng):
    builder = NetworkBuilder(2, np.float64)
    near_zero, scale = function in ("relu", "asin"), 0.1 if function == "asin" else 0.3
    hidden = builder.affine("a", rng.normal(size=(3, 2)) * scale, builder.inputs, 0.0 if near_zero else 2.5)
    bent = builder.elementwise("f", function, hidden)
    mixed = np.concatenate([bent, builder.product("p", bent[:1], bent[1:2])])
    return builder.build(builder.affine("b", rng.normal(size=(1, 4)), mixed))


@pytest.mark.parametrize("function", FUNCTIONS)
def test_slope_graphs_enclose_the_true_slope_and_change(function):
    rng = np.random.default_rng(3)
    network, points, moves = small_network(function, rng), rng.uniform(-1, 1, (50, 2)), rng.uniform(-0.3, 0.3, (50, 2))

    builder = NetworkBuilder(2, np.float64)
    slope = derivative(builder, network, builder.inputs, np.array([builder.constant("one", [1.0])[0], ZERO]))
    numeric = (output_values(network, points + [1e-6, 0]) - output_values(network, points - [1e-6, 0])) / 2e-6
    assert np.allclose(Bounder(builder.build(slope), "real").outputs(points, points), numeric, rtol=1e-4, atol=1e-6)

    builder = NetworkBuilder(4, np.float64)
    start, move = builder.inputs[:2], builder.inputs[2:]
    end = builder.combine("end", [(1.0, start), (1.0, move)])
    *_, change = difference(builder, (network, network), (start, end), move)
    low, high = Bounder(builder.build(change), "real").outputs(*[np.hstack([points, moves])] * 2)
    true = output_values(network, points + moves) - output_values(network, points)
    assert np.isfinite(high - low).all() and (low <= true + 1e-12).all() and (true <= high + 1e-12).all()


@pytest.mark.parametrize("activation", ["Relu", "Tanh", "Sigmoid"])
def test_a_monotonic_network_is_proved_with_a_small_derived_tolerance(activation):
    layers = [(abs(weights), bias) for weights, bias in random_layers(np.random.default_rng(0), [3, 8, 8, 1])]
    layers[0][0][:, 1] *= -1
    model = {"path": dense_model(layers, activation)}
    record = checked("monotonic", {"increasing_in": ["X_0", "X_2"], "decreasing_in": "X_1"}, model, SQUARE)
    assert record.outcome == "holds" and 0 < record.values["tolerance"] <= 1e-3
    assert checked("monotonic", {"increasing_in": "X_1"}, model, SQUARE).outcome == "violated"


@pytest.mark.parametrize("activation", ["Relu", "Tanh", "Sigmoid"])
def test_the_rounding_graph_encloses_the_runtimes_error(activation):
    rng = np.random.default_rng(0)
    model = load_model(dense_model([(w * 4, b * 100) for w, b in random_layers(rng, [3, 20, 20, 2])], activation))
    network, points = model.network, rng.uniform(-50, 50, (200, 3)).astype(np.float32).astype(float)
    builder = NetworkBuilder(3)
    _, error = difference(builder, (ideal(network), network), (builder.inputs, builder.inputs), np.full(3, ZERO))
    low, high = Bounder(builder.build(error)).outputs(points, points)
    true = model.run(points) - output_values(network, points)
    assert true.any() and (low <= true).all() and (true <= high).all()
    assert np.median(high) < 2000 * np.abs(true).max()


def dip(width, depth):
    """y = x, but for a fall of `depth` over `width` from x = 0.3."""
    fall = 1 + depth / width
    return {"path": dense_model([([[1.0]] * 3, [2.0, -0.3, -0.3 - width]), ([[1.0, -fall, fall]], [0.0])])}


def test_a_dip_that_sampling_steps_over_is_found():
    record = checked("monotonic", {"increasing_in": "X_0"}, dip(0.001, 0.004), SQUARE)
    assert record.outcome == "violated" and record.values["change"] > record.values["tolerance"]
    assert record.tables[0].rows[0][3] < record.tables[0].rows[0][4]


@pytest.mark.parametrize(("tolerance", "outcome"), [(0.06, "holds"), (0.04, "violated")])
def test_a_stated_tolerance_is_the_largest_reversal(tolerance, outcome):
    settings = {"increasing_in": "X_0", "tolerance": tolerance}
    assert checked("monotonic", settings, dip(0.1, 0.05), SQUARE).outcome == outcome


@pytest.mark.parametrize("step", ["Floor", "Round"])
@pytest.mark.parametrize(("tolerance", "outcome"), [(None, "violated"), (2, "holds")])
def test_a_derived_tolerance_excuses_no_reversal_beside_a_step(step, tolerance, outcome):
    """y = step(1000.1 b) - 0.3 a falls along a everywhere, by far less than its spread."""
    nodes = [
        helper.make_node("MatMul", ["x", "steep"], ["scaled"]),
        helper.make_node(step, ["scaled"], ["stairs"]),
        helper.make_node("Gemm", ["x", "gentle", "stairs"], ["y"]),
    ]
    constants = {"steep": np.array([[0], [1000.1]]), "gentle": np.array([[-0.3], [0]])}
    model = {"path": graph_model(nodes, {"x": [1, 2]}, constants=constants)}
    assert checked("monotonic", {"increasing_in": "X_0", "tolerance": tolerance}, model, SQUARE).outcome == outcome


def test_rounding_that_swamps_the_output_is_not_passed_off_as_a_tolerance():
    """x + 3e6 - 3e6 - 0.99 x rises over the reals, and is a sawtooth in float32."""
    model = dense_model([([[1.0], [0.0], [1.0]], [3e6, 3e6, 2.0]), ([[1.0, -1.0, -0.99]], [0.0])])
    assert checked("monotonic", {"increasing_in": "X_0"}, {"path": model}, SQUARE, timeout=3).outcome == "violated"


def beside_a_strong_input(bend, before, after):
    """y = 1000 b, summed in 256 parts, plus a line in a whose slope changes at `bend`."""
    hidden = [[0.0, 1.0]] * 256 + [[1.0, 0.0]] * 2
    layers = [(hidden, [0.0] * 257 + [-bend]), ([[1000 / 256] * 256 + [before, after - before]], [0.0])]
    return {"path": dense_model(layers)}, {"X_0": [0, 1], "X_1": [0.1, 1]}


@pytest.mark.parametrize(
    ("shape", "outcomes"),
    [
        ((0.5, -0.005, -0.005), {"violated"}),
        ((0.9, 0.005, -0.005), {"violated"}),
        ((0.5, -1e-7, -1e-7), {"violated", "inconclusive"}),
        ((0.5, 0.005, 0.0), {"holds"}),
        ((0.5, 0.0, 0.0), {"holds"}),
    ],
)
def test_only_a_stated_tolerance_excuses_a_fall_that_is_not_rounding(shape, outcomes):
    model, domain = beside_a_strong_input(*shape)
    record = checked("monotonic", {"increasing_in": "X_0"}, model, domain, timeout=3)
    assert record.outcome in outcomes and record.values["tolerance"] > 0.005
    assert checked("monotonic", {"increasing_in": "X_0", "tolerance": 0.1}, model, domain).outcome == "holds"


def test_an_input_that_cannot_move_makes_monotonicity_vacuous():
    assert checked("monotonic", {"increasing_in": "X_0"}, dip(0.1, 0.05), {"X_0": 0.5}).outcome == "inconclusive"


@pytest.mark.parametrize("seed", range(3))
def test_stability_agrees_with_dense_sampling(seed):
    model = dense_model(random_layers(np.random.default_rng(seed), [2, 10, 10, 1]))
    grid = np.stack(np.meshgrid(*[np.linspace(-1, 1, 201)] * 2, indexing="ij"), axis=-1)
    values = load_model(model).run(grid.reshape(-1, 2)).reshape(201, 201)
    largest = np.abs(values[2:] - values[:-2]).max()
    declared = {"path": model, "inputs": [{"name": "a", "mean": 50, "std": 50}, "b"]}
    for factor, outcome in ((1.1, "holds"), (0.9, "violated")):
        settings = {"radius": {"a": 1}, "tolerance": factor * largest}
        assert checked("stability", settings, declared, {"a": [0, 100], "b": [-1, 1]}).outcome == outcome


def test_stability_ignores_what_happens_outside_the_domain():
    model = {"path": dense_model([([[1.0], [1.0]], [2.0, -1.0]), ([[1.0, 100.0]], [0.0])])}
    assert checked("stability", {"radius": 0.1, "tolerance": 0.11}, model, SQUARE).outcome == "holds"


def test_a_rounded_copy_is_equivalent_within_its_true_gap():
    layers = random_layers(np.random.default_rng(0), [3, 12, 12, 2])
    models = {"full": dense_model(layers), "half": dense_model([(w.astype(np.float16), b) for w, b in layers])}
    points = np.random.default_rng(1).uniform(-1, 1, (20_000, 3))
    gap = np.abs(load_model(models["full"]).run(points) - load_model(models["half"]).run(points)).max()
    for factor, outcome in ((1.6, "holds"), (0.9, "violated")):
        settings = {"model": "half", "reference": "full", "tolerance": factor * gap}
        declared = {name: {"path": model} for name, model in models.items()}
        assert checked("equivalence", settings, declared, SQUARE).outcome == outcome


def test_equivalence_matches_names_and_units_across_architectures():
    metres = {"path": dense_model([([[1.0, 2.0]], [0.0])]), "inputs": ["a", "b"], "outputs": "y"}
    scaled = {
        "path": dense_model([([[20.0, 1.0]], [30.0]), ([[0.5]], [-15.0])]),
        "inputs": [{"name": "b", "std": 10}, "a"],
        "outputs": {"name": "y", "std": 2},
    }
    settings, domain = {"model": "one", "reference": "other", "tolerance": 1e-3}, {"a": [-1, 1], "b": [-5, 5]}
    assert checked("equivalence", settings, {"one": metres, "other": scaled}, domain).outcome == "holds"
    assert (
        checked("equivalence", settings, {"one": metres, "other": scaled}, domain | {"b": [-20, 5]}).outcome
        == "violated"
    )


@pytest.mark.parametrize(
    "model",
    [
        {"path": dense_model([([[-1.0]], [0.0])]), "outputs": {"name": "time", "mean": 1e9}},
        {"path": dense_model([([[-1.0]], [1e9])], dtype=np.float64)},
    ],
)
def test_a_large_offset_does_not_widen_the_derived_tolerance(model):
    assert checked("monotonic", {"increasing_in": "X_0"}, model, SQUARE).outcome == "violated"
    assert checked("monotonic", {"decreasing_in": "X_0"}, model, SQUARE).outcome == "holds"


def with_a_root(gap):
    """y = a + sqrt(|b - 0.3| + gap), which a negative gap makes NaN on a sliver."""
    nodes = [
        helper.make_node("Split", ["x"], ["a", "b"], axis=1, num_outputs=2),
        helper.make_node("Sub", ["b", "middle"], ["offset"]),
        helper.make_node("Abs", ["offset"], ["distance"]),
        helper.make_node("Add", ["distance", "gap"], ["operand"]),
        helper.make_node("Sqrt", ["operand"], ["root"]),
        helper.make_node("Add", ["a", "root"], ["y"]),
    ]
    return {"path": graph_model(nodes, {"x": [1, 2]}, constants={"middle": 0.3, "gap": gap})}


@pytest.mark.parametrize("arithmetic", ["model", "real"])
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("monotonic", {"increasing_in": "X_0"}),
        ("stability", {"radius": {"X_0": 0.1}, "tolerance": 0.2}),
        ("independence", {"input": "X_0", "tolerance": 3}),
        ("equivalence", {"reference": "other", "tolerance": 0.2}),
    ],
)
def test_a_nan_that_both_runs_share_is_no_pass(kind, settings, arithmetic):
    for gap in (-1e-6, 0.5):
        models = {name: with_a_root(gap) for name in ("one", "other")}
        models["other"]["path"].doc_string = "another export"
        record = checked(kind, {"model": "one", **settings}, models, SQUARE, arithmetic=arithmetic, timeout=5)
        assert (record.outcome == "holds") == (gap > 0)


def test_the_difference_covers_the_second_input_as_it_is_rounded():
    """In float32, [1e8 + 3, 1e8 + 5] reaches the model as 1e8 or 1e8 + 8."""
    relu = {"path": graph_model([helper.make_node("Relu", ["x"], ["y"])], {"x": [1, 1]})}
    asked = "independence", {"input": "X_0", "tolerance": 6}, relu, {"X": [1e8 + 3, 1e8 + 5]}
    subject = Subject.of(context := prepared(*asked)[-1], None)
    pair = varying(subject, subject.box(context), [0], {0: Fraction(6)})
    assert Prover(engine_options(context, timeout=1)).explore(pair.difference).status != "holds"
    assert checked(*asked).outcome == "violated"


@pytest.mark.parametrize(
    ("one", "other", "cause"),
    [
        ({"outputs": {"name": "h", "unit": "m"}}, {"outputs": {"name": "h", "unit": "ft"}}, "in m in one model"),
        ({"inputs": {"name": "X_0", "unit": "m"}}, {"inputs": {"name": "X_0", "unit": "ft"}}, "in ft in one model"),
        ({"classes": ["ok", "bad"]}, {"classes": ["bad", "ok"]}, "different orders"),
    ],
)
def test_equal_numbers_that_mean_different_things_are_not_equivalent(one, other, cause):
    models = {"one": dip(0.1, 0.05) | one, "other": dip(0.1, 0.05) | other}
    with pytest.raises(InputError, match=cause):
        checked("equivalence", {"model": "one", "reference": "other", "tolerance": 0.1}, models, SQUARE)


def convolution_with_a_skip(rng):
    nodes = [
        helper.make_node("Conv", ["x", "kernel"], ["features"], pads=[1, 1], group=2),
        helper.make_node("Tanh", ["features"], ["bent"]),
        helper.make_node("Mul", ["bent", "x"], ["gated"]),
        helper.make_node("Add", ["gated", "x"], ["joined"]),
        helper.make_node("MaxPool", ["joined"], ["y"], kernel_shape=[2]),
    ]
    model = graph_model(nodes, {"x": [1, 2, 3]}, constants={"kernel": rng.normal(size=(2, 1, 3))}, dtype=np.float32)
    return load_model(model).network


@pytest.mark.parametrize("function", [*FUNCTIONS, "convolution"])
def test_gradients_match_finite_differences(function):
    rng = np.random.default_rng(3)
    network = convolution_with_a_skip(rng) if function == "convolution" else small_network(function, rng)
    count, outputs = network.input_count, range(len(network.outputs))
    builder, points = NetworkBuilder(count, np.float64), rng.uniform(-1, 1, (50, count))
    slopes = builder.build(gradients(builder, network, builder.inputs, outputs, range(network.input_count)))
    steps = 1e-6 * np.eye(count)
    numeric = [output_values(network, points + step) - output_values(network, points - step) for step in steps]
    expected = np.stack(numeric, axis=-1).reshape(len(points), -1) / 2e-6
    assert np.allclose(Bounder(slopes, "real").outputs(points, points), expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("activation", ["Relu", "Tanh"])
def test_slopes_prove_stability_just_above_the_largest_change_and_never_below_it(activation):
    """Each output is judged in its own unit. The lemmas get no help from the search for a counterexample."""
    outputs = [{"name": "p", "mean": 5, "std": 30}, "q"]
    model = {"path": dense_model(random_layers(np.random.default_rng(1), [3, 8, 8, 2]), activation), "outputs": outputs}
    model["inputs"], domain = [{"name": "a", "mean": 50, "std": 50}, "b", "c"], {"a": [0, 100], "b": [-1, 1], "c": 0.3}
    subject = Subject.of(context := prepared("abstract_interpretation", {}, model, domain)[-1], None)
    box, reach = subject.box(context), {0: Fraction(1, 2), 1: Fraction(1, 50)}
    points = samples(box, 20_000, 0)
    ends = (np.clip(points + [0.5, sign * 0.02, 0], *float_box(box)) for sign in (-1, 1))
    largest = np.max([np.abs(subject.run(end) - subject.run(points)).max(axis=0) for end in ends], axis=0)
    deviation = Deviation(subject, subject.rounding_network, box)
    rounding = dict(enumerate(map(Fraction, rounding_bounds(deviation, [0, 1]))))
    for factors, holds in (((1.1, 1.1), True), ((0.99, 1.1), False), ((1.1, 0.99), False)):
        prover, tolerances = Prover(engine_options(context)), dict(enumerate(map(Fraction, largest * factors)))
        assert (prover.decide(by_slopes(deviation, reach, tolerances, rounding)).status == "holds") == holds


def test_rounding_counts_against_stability():
    """x + 3e6 - 3e6 moves in steps of 0.25 in float32."""
    model = {"path": dense_model([([[1.0], [0.0]], [3e6, 3e6]), ([[1.0, -1.0]], [0.0])])}
    settings = {"radius": 0.01, "tolerance": 0.1}
    assert checked("stability", settings, model, SQUARE).outcome == "violated"


def numeric_slopes(network, points, axis):
    step = 1e-7 * np.eye(network.input_count)[axis]
    return (output_values(network, points + step) - output_values(network, points - step)) / 2e-7


def slope_network(network, axis, gates):
    builder = NetworkBuilder(network.input_count, np.float64)
    direction = np.where(np.arange(network.input_count) == axis, builder.constant("one", [1.0])[0], ZERO)
    return builder.build(derivative(builder, network, builder.inputs, direction, gates))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("shape", ["two layers", "three layers", "positive weights", "convolution"])
def test_gates_keep_the_slope_and_enclose_it_on_boxes(shape, sign):
    rng = np.random.default_rng(5)
    layers = random_layers(rng, [3, 12, 12, 2] if shape == "two layers" else [3, 8, 8, 8, 2])
    layers = [(abs(weights) if shape == "positive weights" else weights, bias) for weights, bias in layers]
    network = load_model(dense_model(layers)).network
    if shape == "convolution":
        nodes = [
            helper.make_node("Conv", ["x", "first"], ["sums"], pads=[1, 1]),
            helper.make_node("Relu", ["sums"], ["features"]),
            helper.make_node("Conv", ["features", "second"], ["mixed"]),
            helper.make_node("Relu", ["mixed"], ["rectified"]),
            helper.make_node("Sigmoid", ["rectified"], ["y"]),
        ]
        kernels = {"first": rng.normal(size=(4, 1, 3)), "second": rng.normal(size=(2, 4, 2))}
        network = load_model(graph_model(nodes, {"x": [1, 1, 3]}, constants=kernels)).network
    gates, points = gate_sizes(network, 1, 1, sign), rng.uniform(-1, 1, (300, 3))
    bounder, true = Bounder(slope_network(network, 1, gates), "real"), numeric_slopes(network, points, 1)
    assert gates.any() and np.allclose(bounder.outputs(points, points), true, atol=1e-5)
    low, high = bounder.outputs(points - rng.random(points.shape) / 2, points + rng.random(points.shape) / 2)
    assert (low <= true + 1e-5).all() and (true - 1e-5 <= high).all()


def test_gates_tighten_the_bound_on_their_side():
    network = load_model(dense_model(random_layers(np.random.default_rng(0), [4, 24, 24, 1]))).network
    centres = np.random.default_rng(1).uniform(-1, 1, (200, 4))
    plain, rising, falling = (
        np.mean(Bounder(slope_network(network, 0, gates), "real").outputs(centres - 0.3, centres + 0.3), axis=(1, 2))
        for gates in (None, gate_sizes(network, 0, 0, 1), gate_sizes(network, 0, 0, -1))
    )
    assert plain[0] < rising[0] and falling[1] < plain[1]


@pytest.mark.parametrize("seed", range(4))
def test_the_slopes_claim_is_proved_with_room_and_never_for_less_than_the_steepest_fall(seed):
    model = {"path": dense_model(random_layers(np.random.default_rng(seed), [2, 6, 6, 1]))}
    subject = Subject.of(context := prepared("abstract_interpretation", {}, model, SQUARE)[-1], None)
    deviation, sign = Deviation(subject, subject.network, subject.box(context)), 1 if seed % 2 else -1
    fall = -2 * (sign * numeric_slopes(subject.network, samples(deviation.box, 50_000, 0), 0)).min()
    for factor, holds in ((1.5, True), (0.99, False)):
        stated = Monotonicity(subject, deviation.box, 0, 0, sign, Fraction(factor * fall), Fraction(), deviation)
        assert (Prover(engine_options(context)).prove(stated.slope_claim).status == "holds") == holds
