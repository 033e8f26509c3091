from itertools import product
from pathlib import Path

import numpy as np
import pytest
import yaml

import workbench
from encoders.model import load_model
from specs.errors import InputError
from tests.support.checks import checked
from tests.support.models import dense_model, random_layers

BRAKING = Path(workbench.__file__).parent / "examples" / "braking"
# u = -x / 2, through two ReLUs.
HALVING = {"path": dense_model([([[1.0], [-1.0]], [0, 0]), ([[-0.5, 0.5]], [0.0])]), "inputs": "x", "outputs": "u"}
LINE = {"next": {"x": "x + u + w"}, "disturbances": {"w": [-0.1, 0.1]}, "initial": {"x": [0.5, 1]}}


def enumerated(model, steps):
    """[path, step, state] for a grid of initial states and every sequence of three disturbances."""
    grid = list(product(np.linspace(0.4, 0.6, 7), np.linspace(-0.1, 0.1, 7), *[(-0.05, 0, 0.05)] * steps))
    x, v, *noise = np.array(grid).T
    path = [np.column_stack([x, v])]
    for w in noise:
        x, v = x + 0.3 * v, v + 0.3 * (load_model(model).run(path[-1])[:, 0] - np.sin(x)) + w
        path.append(np.column_stack([x, v]))
    return np.stack(path, axis=1)


@pytest.mark.parametrize("using", ["unrolling", "abstraction"])
@pytest.mark.parametrize("seed", range(3))
def test_agrees_with_exhaustive_enumeration(seed, using):
    model = dense_model(random_layers(np.random.default_rng(seed), [2, 5, 1]))
    paths = enumerated(model, 4)
    lowest = paths[..., 1].min()
    loop = {
        "next": {"x": "x + dt * v", "v": "v + dt * force + w"},
        "let": {"force": "u - sin(x)"},
        "constants": {"dt": 0.3},
        "disturbances": {"w": [-0.05, 0.05]},
        "initial": {"x": [0.4, 0.6], "v": [-0.1, 0.1]},
        "steps": 4,
        "using": using,
    }
    declared = {"path": model, "inputs": ["x", "v"], "outputs": "u"}
    assert checked("closed_loop", {**loop, "safe": f"v > {lowest + 0.002:.4f}"}, declared).outcome == "violated"
    room = 0.01 if using == "unrolling" else 0.3
    record = checked("closed_loop", {**loop, "safe": f"v > {lowest - room:.4f}"}, declared)
    assert (record.outcome, record.clause) == ("holds", "7.2.3.4")

    x0, x1, y0, y1 = np.array(record.plots[0].series[0].cells).T
    x, v = paths[::7, ..., :1], paths[::7, ..., 1:]
    inside = (x0 <= x) & (x <= x1) & (y0 <= v) & (v <= y1)
    assert (inside.any(axis=-1) if using == "abstraction" else inside.diagonal(axis1=1, axis2=2)).all()


@pytest.mark.parametrize(("using", "method"), [("induction", "k-induction"), ("abstraction", "Kripke abstraction")])
def test_safe_for_ever(using, method):
    record = checked("closed_loop", {**LINE, "safe": "-0.3 <= x <= 1.2", "using": using}, HALVING)
    assert (record.outcome, record.method) == ("holds", method)
    assert (record.basis, record.rules) == ("certified", ["induction" if using == "induction" else "Kripke search"])
    assert checked("closed_loop", {**LINE, "safe": "-0.19 <= x <= 1.2", "using": using}, HALVING).outcome == "violated"


def test_a_long_horizon_is_proved_up_to_its_last_step():
    """The worst path drifts by 0.001 a step, so it passes 0.3005 at step 201."""
    loop = {"next": {"x": "x + w + 1e-12 * u"}, "disturbances": {"w": [0, 0.001]}, "initial": {"x": [0, 0.1]}}
    loop |= {"safe": "x < 0.3005", "using": "unrolling"}
    record = checked("closed_loop", {**loop, "steps": 200}, HALVING, certificates="off")
    assert record.outcome == "holds"
    assert record.plots[0].series[0].high == pytest.approx(0.1 + 0.001 * np.arange(201), abs=1e-5)
    assert checked("closed_loop", {**loop, "steps": 201}, HALVING).values["failing_step"] == 201


def test_a_rotation_needs_more_than_one_step_of_induction():
    loop = {"next": {"x": "1.2 * y", "y": "u / 2"}, "initial": {"x": [0, 0.5], "y": [0, 0.5]}}
    record = checked("closed_loop", {**loop, "safe": "abs(x) <= 1 and abs(y) <= 1"}, HALVING)
    assert (record.outcome, record.values["induction_depth"]) == ("holds", 2)


def test_a_failure_beyond_every_horizon_is_not_a_pass():
    loop = {"next": {"x": "x + 0.001 + 0 * u"}, "initial": {"x": [0, 0.1]}, "safe": "abs(x) <= 1"}
    record = checked("closed_loop", loop, HALVING, timeout=1)
    assert record.outcome == "inconclusive"


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"steps": 4}, "holds"),
        ({"steps": 2}, "violated"),
        ({}, "holds"),
        ({"steps": 4, "safe": "x >= 0.2"}, "violated"),
        ({"steps": 8, "safe": "x >= 0.02"}, "holds"),
    ],
)
def test_reach_avoid(changes, outcome):
    """The worst path is 1, 0.6, 0.4, 0.3, and no path jumps below 0.06 on its way into the goal."""
    loop = {**LINE, "safe": "x > -1", "reach": "abs(x) <= 0.32", **changes}
    assert checked("closed_loop", loop, HALVING).outcome == outcome


@pytest.mark.parametrize(
    ("changes", "why"),
    [
        ({"reach": "x >= 0"}, "already meets the goal"),
        ({"safe": "x < 2 or x > 1"}, "true of every state"),
        ({"safe": "x < 2 and (x > 1.5 -> x < 0)"}, "No path meets 'x > 1.5'"),
        ({"safe": "not far > 0 or x < 0", "let": {"far": "x - 1.5"}}, "No path meets 'far > 0'"),
        ({"next": {"x": "x / 2 + w"}}, "depends on the controller"),
        (
            {"next": {"x": "v", "v": "u"}, "initial": {"x": [0, 1], "v": [0, 1]}, "steps": 1},
            "depends on the controller",
        ),
    ],
)
def test_a_loop_that_could_not_have_failed_is_not_a_pass(changes, why):
    record = checked("closed_loop", {**LINE, "safe": "x < 2", "steps": 3, **changes}, HALVING)
    assert record.outcome == "inconclusive" and why in record.reason


@pytest.mark.parametrize("changes", [{"reach": "x <= 0.7"}, {"safe": "x < 0.2 -> x > -1"}])
def test_a_goal_or_a_trigger_that_only_some_paths_need_still_passes(changes):
    assert checked("closed_loop", {**LINE, "safe": "x < 2", "steps": 3, **changes}, HALVING).basis == "certified"


def braking(plan):
    data = yaml.safe_load((BRAKING / plan).read_text())
    model = data["models"]["controller"]
    path = BRAKING / model["path"]
    (settings,) = (each["closed_loop"] for each in data["requirements"] if each["id"] == "BRK-3")
    return checked("closed_loop", settings, {"controller": {**model, "path": path}}, certificates="off"), path


def test_the_braking_controller_never_collides():
    record, _ = braking("plan.yaml")
    assert record.outcome == "holds" and record.values["steps"] >= 50


def test_the_weakened_controllers_crash_replays():
    record, path = braking("weakened.yaml")
    model, (gap, speed, *slopes) = load_model(path), record.counterexample.inputs
    for slope in slopes:
        brake = np.clip(model.replay([(gap - 30) / 30, (speed - 10) / 10])[0], 0, 1)
        gap, speed = gap - 0.1 * speed, max(0, speed - 0.1 * (8 * brake + slope))
    assert record.outcome == "violated" and gap <= 1 and speed > 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"next": {"x": "x + uu"}}, "unknown name 'uu'"),
        ({"next": {"y": "y + u"}}, "nothing gives the controller its input 'x'"),
        ({"let": {"a": "b", "b": "a"}}, "defined by each other"),
        ({"constants": {"u": 1}}, "used twice"),
        ({"initial": {}}, "no initial range"),
        ({"safe": "u > 0"}, "unknown state 'u'"),
    ],
)
def test_mistakes_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        checked("closed_loop", {**LINE, "safe": "x < 2", **changes}, HALVING)


@pytest.mark.parametrize("using", ["unrolling", "induction", "abstraction"])
def test_an_undefined_term_of_the_plant_is_not_hidden_by_a_zero(using):
    # Only a sliver of the initial region leads below zero, so simulation does not see it.
    plant = {"next": {"x": "x + u + drag * sqrt(abs(x - 0.7) - 1e-9)"}, "constants": {"drag": 0}}
    loop = {**plant, "initial": {"x": [0.5, 1]}, "safe": "-2 <= x <= 2", "steps": 2, "using": using}
    assert checked("closed_loop", loop, HALVING, timeout=0.3).outcome != "holds"


@pytest.mark.parametrize("using", ["unrolling", "induction", "abstraction"])
def test_a_state_that_cancels_to_a_constant_must_still_be_defined(using):
    loop = {
        "next": {"x": "0 * log(abs(x - 0.7) - 1e-9)"},
        "initial": {"x": [0.5, 1]},
        "safe": "abs(x) <= 1",
        "steps": 1,
    }
    assert checked("closed_loop", loop | {"using": using}, HALVING, timeout=1).outcome != "holds"
