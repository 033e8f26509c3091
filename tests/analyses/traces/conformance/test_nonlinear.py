import numpy as np
import pytest
from onnx import parser
from scipy.integrate import solve_ivp
from scipy.optimize import least_squares

import workbench
from analyses.traces.conformance.program import execute
from analyses.traces.conformance.settings import Physics
from analyses.traces.conformance.structure import Structure
from specs.expressions.numeric import FUNCTIONS, evaluate
from specs.expressions.parser import parse_arithmetic
from specs.expressions.tree import Operation, walk
from tests.analyses.traces.conformance.test_fitting import miner_of
from tests.support.conformance import SPRING

PLANT = {"ode": {"x": "v", "v": "force - pull - c * v"}, "let": {"pull": "k * sin(x)"}}
PENDULUM = {key: value for key, value in SPRING.items() if key not in ("equations", "constants")} | PLANT
EXPRESSIONS = [
    *(f"{name}(x)" for name in "abs sqrt exp log sign floor ceil relu sigmoid".split()),  # noqa: SIM905
    *(f"{name}(x)" for name in "sin cos tan asin acos atan sinh cosh tanh".split()),  # noqa: SIM905
    *(f"if(x {sign} v, x, 2)" for sign in ("<", "<=", ">", ">=", "==", "!=")),
    *(f"if(x < 0 {joint} not v < 0, 1, v)" for joint in ("and", "or", "->", "iff", "xor")),
    *("atan2(x, v)", "min(x, v, 0.3)", "max(log(x), v)", "clip(x, -1, v)", "-x^2 - v^3 / x", "if(true or false, x, v)"),
]


def test_every_function_agrees_with_numpy():
    x, v = (each.ravel() for each in np.meshgrid(*[[-1.5, -0.4, 0, 0.4, 2]] * 2))
    for text in EXPRESSIONS:
        physics = Physics(**PENDULUM | {"ode": PLANT["ode"] | {"x": text}})
        program = Structure(physics).program([4, 0.6])
        registers = np.repeat(program.values[:, None], len(x), axis=1)
        registers[:2] = x, v
        execute(program.code, registers)
        expected = evaluate(parse_arithmetic(text), {"x": x, "v": v})
        np.testing.assert_allclose(registers[program.rates[0]], expected, 1e-12, err_msg=text)
    nodes = (node for text in EXPRESSIONS for node in walk(parse_arithmetic(text)))
    assert {node.operator for node in nodes if isinstance(node, Operation)} >= FUNCTIONS.keys() - {"*"}


def swing(start, k, c, times, force, drift=0.0):
    def rates(time, state, push):
        return [state[1], push + drift * time - k * np.sin(state[0]) - c * state[1]]

    path = [start]
    for begin, end, push in zip(times, times[1:], force, strict=False):
        path.append(solve_ivp(rates, (begin, end), path[-1], args=(push,), rtol=1e-8, atol=1e-10).y[:, -1])
    return np.array(path)[:, 0]


def test_the_fit_is_scipys_optimum_with_uneven_steps_missing_values_and_the_time():
    random = np.random.default_rng(0)
    times, force = np.cumsum(random.uniform(0.1, 0.4, 14)), random.normal(0, 2, 14)
    x = random.normal(swing([2, -1], 5, 0.4, times, force, 0.3), 0.01)
    x[[0, 7]] = np.nan

    def misfits(unknowns):
        predicted = swing(unknowns[:2], *[4, 0.6] * np.exp(unknowns[2:]), times, force, 0.3)
        return [*np.nan_to_num(predicted - x) / 0.01, *unknowns[2:] / 0.05]

    expected = [4, 0.6] * np.exp(least_squares(misfits, [2, -1, 0.2, -0.3], xtol=1e-5).x[2:])
    miner = miner_of(PENDULUM, let={"pull": "k * sin(x) - 0.3 * time"})
    windows = miner.feed(times, np.column_stack([force, x]), last=True)
    assert windows.coefficients[-1] == pytest.approx(expected, rel=2e-3)
    moves = abs(expected / [4, 0.6] - 1)
    found = windows.least_deviation[-1], windows.mean_deviation[-1], windows.deviation[-1]
    assert found == pytest.approx((moves.min(), moves.mean(), moves.max()), abs=3e-3)


def test_equations_that_are_undefined_on_a_run_raise_an_alarm():
    miner = miner_of(PENDULUM, let={"pull": "k * sqrt(x)"})
    windows = miner.feed(0.2 * np.arange(8), np.full((8, 2), -1.0), last=True)
    assert np.isposinf([windows.deviation, windows.change, windows.residual]).all()


def runs(count, seed, k=4.0):
    """Swings too wide for `sin(x)` to be `x`, by SciPy."""
    random, times = np.random.default_rng(seed), 0.2 * np.arange(21)
    k, c = np.array([[k], [0.6]]) * np.exp(random.normal(0, 0.02, (2, count)))

    def rates(time, state):
        x, v = state.reshape(2, count)
        return np.append(v, 1 - k * np.sin(x) - c * v)

    start = np.append(random.uniform(1, 2.5, count), np.zeros(count))
    paths = solve_ivp(rates, (0, 4), start, t_eval=times, rtol=1e-8).y[:count]
    return [{"time": times, "force": np.ones(21), "x": random.normal(path, 0.01)} for path in paths]


def test_delta_bounds_the_deviation_of_new_runs():
    record = workbench.conformance(physics=PENDULUM, calibration=runs(99, 0), alpha=0.2)
    miner = lambda: miner_of(PENDULUM)  # noqa: E731
    peaks = [
        miner().feed(r["time"], np.column_stack([r["force"], r["x"]]), last=True).deviation.max() for r in runs(200, 1)
    ]
    assert record.values["epsilon"] == 0.2
    assert 0.68 <= np.mean(np.array(peaks) <= record.values["delta"]) <= 0.92


def test_one_plant_serves_a_proof_a_campaign_and_conformance():
    negation = '<ir_version: 8, opset_import: ["" : 17]> g (float[N,1] x) => (float[N,1] u) { u = Neg(x) }'
    models = {"m": {"path": parser.parse_model(negation), "inputs": ["v"], "outputs": ["force"]}}
    loop = PLANT | {"constants": {"k": 4, "c": 0.6}, "period": 0.1, "steps": 5, "model": "m"}
    starts = {"x": [1, 1.1], "v": [0, 0.1]}
    proof = workbench.check("closed_loop", loop | {"initial": starts, "safe": "x > 0.5"}, models=models)
    campaign = {"plant": loop, "scenarios": starts, "formula": "always (x > 0.5)", "search": 0, "estimate": 0}
    assert (proof.outcome, workbench.check("simulation", campaign, models=models).outcome) == ("holds", "holds")
    stiff = workbench.conformance(runs(1, 2, k=5), physics=PENDULUM, calibration=runs(99, 0), alpha=0.2)
    assert stiff.outcome == "violated"
    assert "k moved most" in stiff.reason
    assert stiff.values["least_deviation"] < stiff.values["mean_deviation"] < stiff.values["greatest_deviation"]
