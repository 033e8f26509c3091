"""Discrete operators against onnxruntime, at their ties too, and proofs about models that use them."""

import itertools

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node as node

import workbench
from analyses.engine.bounds import neuron_bounds
from encoders.evaluate import output_values
from encoders.model import load_model
from specs.errors import UnsupportedModel
from tests.support.checks import checked
from tests.support.models import graph_model
from tests.support.onnx_checks import assert_encloses_runtime
from tests.support.vnnlib import spec_text

TIES = np.array([-2.5, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2], np.float32)
BESIDE = np.concatenate([TIES, *(np.nextafter(TIES[TIES != 0], np.float32(side)) for side in (-9, 9))])
CONSTANTS = {
    "zero": 0.0, "half": 0.5, "tenth": 0.1, "two": 2.0, "twenty": 20.0, "i1": 1, "i3": 3, "levels": [-2.0, 5.0],
    "table": np.arange(24.0).reshape(2, 6, 2), "labels": [7, -3, 40], "back": [2, 0, 1], "first": [0],
}  # fmt: skip
TYPES = {"float": TensorProto.FLOAT, "int": TensorProto.INT64, "byte": TensorProto.INT8, "bool": TensorProto.BOOL}


def program(text, shape=(1, 3), outputs=("y",)):
    """Nodes such as `a=Greater x half`, with `key:value` attributes. The last one's result is cast to y."""
    nodes = []
    for line in text.split(";"):
        name, (operator, *words) = line.split("=")[0].strip(), line.split("=")[1].split()
        settings = {key: TYPES.get(value) or int(value) for key, _, value in (w.partition(":") for w in words) if value}
        nodes.append(node(operator, [word for word in words if ":" not in word], [name], **settings))
    nodes.append(node("Cast", [name], ["y"], to=TensorProto.FLOAT))
    used = {key: value for key, value in CONSTANTS.items() if key in text.replace(";", " ").split()}
    return graph_model(nodes, {"x": list(shape)}, outputs, used)


OTHER = "z=Gather x back axis:1;"
EXACT = [
    *(f"a={name} x" for name in ("Sign", "Floor", "Ceil", "Round", "Hardmax", "ThresholdedRelu")),
    *(
        f"{OTHER} r=Round x; a={name} {operands}"
        for name in ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Equal")
        for operands in ("x half", "half x", "x z", "r two", "half r")
    ),
    *(f"a=Less x half; b=Greater x zero; c={name} a b; d=Not c" for name in ("And", "Or", "Xor")),
    *(f"a=Cast x to:{kind}" for kind in ("int", "byte", "bool")),
    *(
        f"a={name} x axis:{axis} keepdims:{last} select_last_index:{last}"
        for name, axis, last in itertools.product(("ArgMax", "ArgMin"), (0, 1, -1), (0, 1))
    ),
    "a=ArgMax x axis:1; b=Gather labels a",
    "a=Cast x to:int; b=Gather table a axis:1",
    "a=ArgMax x axis:1; b=Gather x a axis:1",
    "a=Cast x to:int; b=OneHot a i3 levels axis:1",
    "a=Cast x to:int; b=Mul a i3; c=Sub b i1; d=Abs c; e=ReduceSum d; f=Transpose e",
    f"{OTHER} a=Less z half; b=Where a two x",
    f"{OTHER} a=Equal z x; i=Cast x to:int; b=Where a i3 i",
]


@pytest.mark.parametrize("text", EXACT)
def test_the_network_gives_what_the_runtime_does_at_ties_and_beside_them(text):
    model = load_model(program(text))
    points = np.vstack([list(itertools.product(TIES[1::2], repeat=3)), np.resize(BESIDE, (len(BESIDE), 3))])
    assert np.allclose(output_values(model.network, points), model.run(points), 1e-12, 1e-12)


@pytest.mark.parametrize(
    "text",
    [
        "a=Greater x zero; b=Mul tenth x; c=Where a x b",
        "a=LessOrEqual x zero; b=Neg x; c=Mul x two; d=Where a b c",
        "a=Less zero x; b=Where a x zero",
        "a=Mul x two; b=Softplus a; c=Div b two; d=Greater a twenty; e=Where d x c",
    ],
)
def test_continuous_choices_keep_their_slopes(text):
    assert_encloses_runtime(program(text), np.linspace(-15, 15, 60))
    assert not load_model(program(text)).network.jumps


@pytest.mark.parametrize("last", ["Div a i3", "MatMul a back", "ReduceMean a", "Pow a i3"])
def test_integer_arithmetic_that_differs_from_real_arithmetic_is_refused(last):
    with pytest.raises(UnsupportedModel, match="not supported on int64"):
        _ = load_model(program(f"i=Cast x to:int; j=Transpose i; a=Transpose j; b={last}")).network


@pytest.mark.parametrize(
    ("text", "inside", "outside"),
    [
        ("a=Cast x to:byte", 127.5, 128),
        ("a=Cast x to:int; b=Mul a a", 4000, 5000),
        ("a=Cast x to:int; b=Gather table a axis:1", 5.5, 6),
    ],
)
def test_nothing_is_bounded_where_an_integer_may_leave_its_range(text, inside, outside):
    network = load_model(program(text)).network
    assert np.isfinite(neuron_bounds(network, [0] * 3, [inside] * 3)).all()
    assert not np.isfinite(neuron_bounds(network, [0] * 3, [outside] * 3)).all()


def verified(tmp_path, model, then, given="a >= -1", outputs="[y]"):
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    domain = "domain: {a: [-1, 1], b: [-1, 1], c: [-1, 1]}"
    (tmp_path / "s.yaml").write_text(f"inputs: [a, b, c]\noutputs: {outputs}\n{domain}\ngiven: {given}\nthen: {then}\n")
    record = workbench.verify(tmp_path / "m.onnx", tmp_path / "s.yaml", timeout=20, certificate=tmp_path / "proof")
    return record.basis


@pytest.mark.parametrize("policy", ["a=ArgMax x axis:1", "p=Softmax x; a=ArgMax p axis:1"])
def test_a_policy_is_certified_to_take_exactly_one_action(tmp_path, policy):
    assert verified(tmp_path, program(policy), "y == 1", "b >= a + 0.001 and b >= c + 0.001") == "certified"
    assert verified(tmp_path, program(policy), "y == 1", "b >= a - 0.001 and b >= c + 0.001") == "counterexample"


def test_a_policy_is_certified_never_to_take_an_action_between_two_others(tmp_path):
    policy = program("a=ArgMax x axis:1")
    assert verified(tmp_path, policy, "y != 1", "2 * b <= a + c - 0.01") == "certified"
    assert verified(tmp_path, policy, "y != 1", "2 * b <= a + c + 0.01") == "counterexample"


def test_the_huber_loss_is_bounded_tightly(tmp_path):
    huber = "a=Abs x; t=Less a half; s=Mul x x; l=Sub a half; m=Mul half half; k=Add l m; h=Where t s k; r=ReduceSum h"
    assert verified(tmp_path, program(huber), "y <= 2.251") == "certified"
    assert verified(tmp_path, program(huber), "y <= 2.249") == "counterexample"


@pytest.mark.parametrize("operator", ["Asin", "Acos", "Atanh"])
def test_inverse_functions_are_bounded_up_to_the_end_of_their_domain_and_not_past_it(operator):
    model, end = program(f"a={operator} x"), 0.999 if operator == "Atanh" else 1
    assert_encloses_runtime(model, np.linspace(-0.999, 0.999, 30_000))
    network = load_model(model).network
    assert np.isfinite(neuron_bounds(network, [-end] * 3, [end] * 3)).all()
    assert not np.isfinite(neuron_bounds(network, [0] * 3, [1.001] * 3)).all()


def with_a_sampled_output():
    return program("noise=RandomNormalLike x; sampled=Add x noise; t=Tanh x; s=ReduceSum t", outputs=("sampled", "y"))


def test_a_random_output_blocks_only_a_vnnlib_spec_that_reads_it():
    box = [(-1, 1)] * 3
    assert workbench.verify(with_a_sampled_output(), spec_text(box, 4, "(>= Y_3 2.3)")).outcome == "holds"
    assert workbench.verify(with_a_sampled_output(), spec_text(box, 4, "(>= Y_3 2.2)")).outcome == "violated"
    with pytest.raises(UnsupportedModel, match="RandomNormalLike"):
        workbench.verify(with_a_sampled_output(), spec_text(box, 4, "(>= Y_3 2.3)", "(>= Y_2 0)"))


@pytest.mark.parametrize(
    ("kind", "settings", "outcome"),
    [
        ("property", {"then": "y <= 2.3"}, "holds"),
        ("property", {"then": "y <= 2.2"}, "violated"),
        ("range", {"output": "y", "at_most": 2.3}, "holds"),
        ("monotonic", {"output": "y", "increasing_in": "X_0"}, "holds"),
        ("stability", {"radius": 0.1, "tolerance": {"y": 0.4}}, "holds"),
    ],
)
def test_a_random_output_does_not_block_a_check_of_another(kind, settings, outcome):
    model = {"path": with_a_sampled_output(), "outputs": ["s0", "s1", "s2", "y"]}
    assert checked(kind, settings, model, domain={"X": [-1, 1]}).outcome == outcome


def test_a_check_of_every_output_does_not_leave_out_a_random_one():
    with pytest.raises(UnsupportedModel, match="RandomNormalLike"):
        checked(
            "range", {"at_most": 100, "given": "Y_3 >= 0"}, {"path": with_a_sampled_output()}, domain={"X": [-1, 1]}
        )
