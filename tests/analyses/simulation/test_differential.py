"""A campaign on the differential equations of a closed loop."""

import math

import numpy as np
import pytest
from onnx import parser
from scipy.integrate import solve_ivp

import workbench
from analyses.runge_kutta import converged
from specs.errors import InputError

NEGATION = '<ir_version: 8, opset_import: ["" : 17]> g (float[N,1] x) => (float[N,1] u) { u = Neg(x) }'
MODELS = {"m": {"path": parser.parse_model(NEGATION), "inputs": ["x"], "outputs": ["u"]}}
FEW = {"search": 0, "explore": 8, "estimate": 0}


def campaign(formula, plant, **scenarios):
    settings = {"formula": formula, "plant": plant, "scenarios": scenarios}
    return workbench.check("simulation", settings | FEW, models=MODELS)


def test_runs_agree_with_scipy_and_do_not_depend_on_each_other():
    def rates(time, state):
        return np.array([state[1], state[2] * (1 - state[0] ** 2) * state[1] - state[0] + math.sin(time), 0 * state[2]])

    starts = np.array([[2.0, 2, 2], [0, 0, 0], [0.1, 5, 100]])
    together = converged(rates, 1.0, starts, 2.0, 4)
    for run, start in enumerate(starts.T):
        exact = solve_ivp(rates, (1, 3), start, "LSODA", [1.5, 2, 2.5, 3], rtol=1e-10, atol=1e-12).y.T
        assert together[..., run] == pytest.approx(exact, abs=1e-4)
        assert (converged(rates, 1.0, start[:, None], 2.0, 4)[..., 0] == together[..., run]).all()


@pytest.mark.parametrize(
    ("rates", "start", "count", "end"),
    [
        (lambda t, x: 0 * x + math.sin(math.tau * 16 * t) ** 2, [0], 4, 0.5),
        (lambda t, x: np.array([5 * x[1], -5 * x[0], 0 * x[2]]), [1e-3, 0, 1e8], 4, 1e-3 * math.cos(5)),
        (lambda t, x: -9 * (x - 1e6), [1e6 + 1], 1, 1e6 + math.exp(-9)),
        (lambda t, x: np.array([575 * x[1], -575 * x[0]]), [1, 0], 220, math.cos(575)),
    ],
    ids=["periodic input", "beside a large state", "offset", "fast oscillation"],
)
def test_steps_that_agree_by_accident_are_halved_further(rates, start, count, end):
    reached = converged(rates, 0.0, np.array(start, float)[:, None], 1.0, count)[-1, 0, 0]
    assert reached - start[0] == pytest.approx(end - start[0], rel=1e-3)


def test_a_signal_in_the_formula_is_the_one_that_was_applied():
    plant = {"ode": {"x": "w"}, "initial": {"x": 0}, "period": 1, "steps": 4}
    record = campaign("always (x + w - scenario.w < x + 0.001)", plant, w={"range": [0, 1], "points": 3})
    assert record.outcome == "holds"


def test_a_failure_between_the_controllers_samples_is_seen():
    ode = {"x": f"{math.tau} * v", "v": f"-{math.tau} * x + 0.001 * u"}
    plant = {"model": "m", "ode": ode, "let": {"seen": "2 * x"}, "initial": {"v": 0}, "period": 1, "steps": 2}
    record = campaign("always (seen > 0)", plant, x=[0.9, 1])
    assert (record.outcome, record.values["robustness"]) == ("violated", pytest.approx(-2, abs=0.01))


def test_a_failure_between_the_judged_instants_bars_a_pass():
    thrown = {"ode": {"x": "v", "v": "-640"}, "initial": {"x": 0}, "period": 0.5, "steps": 1}  # it peaks at v^2 / 1280
    record = campaign("always (x < 1.2)", thrown, v=[40, 41])
    assert (record.outcome, "raise samples" in record.reason) == ("inconclusive", True)
    assert campaign("always (x < 1.2)", thrown | {"samples": 28}, v=[40, 41]).outcome == "violated"
    assert campaign("always (x < 1.32)", thrown, v=[40, 41]).outcome == "holds"


def test_commands_hold_for_a_period_and_a_fallback_replaces_them():
    plant = {"model": "m", "ode": {"x": "u"}, "period": 0.5, "steps": 2}
    assert campaign("always (x > 0)", plant, x=[1, 2]).values["robustness"] == pytest.approx(0.25)
    guarded = plant | {"fallback": {"when": "time >= 0.5", "use": {"u": "0"}}}
    assert campaign("always[0, 1s] (x > 0)", guarded, x=[1, 2]).values["robustness"] == pytest.approx(0.5)


def test_a_solution_that_escapes_does_not_pass():
    record = campaign("always (x > 0)", {"ode": {"x": "x^2"}, "period": 0.5, "steps": 2}, x=[0.1, 3])
    assert record.outcome == "inconclusive"
    assert "'x' cannot be integrated" in record.reason


@pytest.mark.parametrize(
    ("more", "message"),
    [({}, "needs `period`"), ({"period": 1, "dt": 2}, "give one"), ({"period": 1, "next": {"x": "x"}}, "either")],
)
def test_the_timing_must_be_clear(more, message):
    with pytest.raises(InputError, match=message):
        campaign("always (x > 0)", {"ode": {"x": "-x"}, "steps": 2} | more, x=[1, 2])
