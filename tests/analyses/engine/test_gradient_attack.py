"""A network past the limits of proofs is still attacked, along its gradient."""

import numpy as np
import pytest
from onnx import helper

import workbench
from encoders import builder
from encoders.model import load_model
from tests.support.checks import checked
from tests.support.models import graph_model

SIDE = 12
INPUTS = 2 * SIDE * SIDE
RADIUS = 0.01


def convolutional():
    random = np.random.default_rng(0)
    nodes = [
        helper.make_node("Conv", ["x", "k"], ["z"], pads=[1] * 4, group=2),
        helper.make_node("Relu", ["z"], ["h"]),
        helper.make_node("Conv", ["h", "l"], ["g"], strides=[2, 2]),
        helper.make_node("Flatten", ["g"], ["f"]),
        helper.make_node("MatMul", ["f", "w"], ["y"]),
    ]
    shapes = {"k": (6, 1, 3, 3), "l": (3, 6, 2, 2), "w": (3 * SIDE * SIDE // 4, 2)}
    constants = {name: random.normal(size=shape) for name, shape in shapes.items()}
    return graph_model(nodes, {"x": [1, 2, SIDE, SIDE]}, constants=constants, dtype=np.float32)


@pytest.fixture(autouse=True)
def small_limit(monkeypatch):
    monkeypatch.setattr(builder, "MAX_NEURONS", 1000)


@pytest.fixture
def case():
    """A model, a point, the slopes of output 0 there by onnxruntime, and a rise that no sampling comes near."""
    model, point = load_model(convolutional()), np.random.default_rng(1).integers(64, size=INPUTS) / 64
    steps = np.eye(INPUTS) / 1024
    slopes = (model.run(point + steps) - model.run(point - steps))[:, 0] * 512
    return model, point, slopes, 0.8 * RADIUS * np.abs(slopes).sum()


def test_the_gradient_is_that_of_onnxruntime(case):
    model, point, slopes, _ = case
    assert np.median(np.abs(model.gradient(["y"], point, np.array([1.0, 0.0])) - slopes)) < 0.002 * slopes.std()


@pytest.mark.parametrize(("factor", "outcome"), [(1, "violated"), (2, "inconclusive")])
def test_a_spec_is_refuted_but_never_proved(case, tmp_path, factor, outcome):
    model, point, _, rise = case
    lines = [f"(declare-const {name}_{i} Real)" for name, n in (("X", INPUTS), ("Y", 2)) for i in range(n)]
    for i, x in enumerate(point):
        lines += [f"(assert (>= X_{i} {x - RADIUS:f}))", f"(assert (<= X_{i} {x + RADIUS:f}))"]
    lines.append(f"(assert (>= Y_0 {model.replay(point)[0] + factor * rise:f}))")
    (spec := tmp_path / "rise.vnnlib").write_text("\n".join(lines))
    record = workbench.verify(convolutional(), spec, budget=4)
    assert record.outcome == outcome
    assert outcome == "violated" or "limit of 1,000 neurons" in record.reason


def test_robustness_descends_in_the_engineers_units(case):
    _, point, _, rise = case
    std = np.where(np.arange(INPUTS) % 2, 2.0, 4.0)
    names = [f"x{i}" for i in range(INPUTS)]
    inputs = [{"name": name, "mean": 1, "std": float(each)} for name, each in zip(names, std, strict=True)]
    settings = {
        "data": {name: [1 + each * x] for name, each, x in zip(names, std, point, strict=True)},
        "radius": {name: float(RADIUS * each) for name, each in zip(names, std, strict=True)},
        "tolerance": {"a": float(rise)},
    }
    record = checked("robustness", settings, {"path": convolutional(), "inputs": inputs, "outputs": ["a", "b"]})
    assert (record.outcome, record.basis) == ("violated", "counterexample")


def test_past_the_limit_of_attacks_there_is_no_gradient(monkeypatch):
    monkeypatch.setattr(builder, "MAX_NEURONS", 100)
    assert load_model(convolutional()).gradient(["y"], np.zeros(INPUTS), np.ones(2)) is None
