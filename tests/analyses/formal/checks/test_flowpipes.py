"""Closed loops in continuous time, against SciPy's integrator and closed forms."""

import math
from dataclasses import replace

import numpy as np
import pytest
from onnx import helper
from scipy.integrate import solve_ivp

from analyses.claims.flow import flow_of
from analyses.formal.loops.settings import loop_of
from analyses.proofs.flows.certificate import GRID_MAGIC, LEAF, MAGIC, check_flow
from analyses.proofs.flows.flowpipe import Flowpipe
from encoders.model import load_model
from specs.errors import EvidenceError, InputError
from tests.support.checks import checked, prepared
from tests.support.models import dense_model, graph_model, random_layers

HALVING = {"path": dense_model([([[1.0], [-1.0]], [0, 0]), ([[-0.5, 0.5]], [0.0])]), "inputs": "x", "outputs": "u"}
# The held command takes x to 3/4 of itself in each period.
DECAY = {"ode": {"x": "u"}, "period": 0.5, "steps": 4, "initial": {"x": [0.5, 1]}}
TERMS = [
    "sin(a)",
    "cos(2*a)",
    "a*b",
    "a**2",
    "tanh(a)",
    "exp(-a)",
    "1/(2 + a**2)",
    "sqrt(3 + a)",
    "abs(a)",
    "log(4 + a)",
]
NUMPY = {name: getattr(np, name) for name in ("sin", "cos", "tanh", "exp", "sqrt", "abs", "log")}


def stated(settings, model):
    _, parsed, context = prepared("closed_loop", settings, model)
    return flow_of(loop_of(parsed, context), settings.get("steps", 50), for_ever="steps" not in settings)


def random_system(seed):
    rng, states = np.random.default_rng(seed), ["x", "y", "z"][: 2 + seed % 2]

    def term():
        first, second = rng.choice(states, 2)
        text = rng.choice(TERMS).replace("(a", f"({first}").replace("a)", f"{first})").replace("a*", f"{first}*")
        return f"{rng.uniform(-0.4, 0.4):.2f}*" + text.replace("*b", f"*{second}")

    rates = {name: f"-{name}/2 + {term()} + {term()} + {rng.uniform(-0.3, 0.3):.2f}*u + w*cos(time)" for name in states}
    model = dense_model(random_layers(rng, [len(states), 6, 1]), ["Relu", "Tanh", "Sigmoid"][seed % 3])
    low = rng.uniform(-0.5, 0.5, len(states)).round(2)
    settings = {"ode": {name: text.replace("**", "^") for name, text in rates.items()}, "period": 0.25, "steps": 4}
    settings |= {"initial": {name: [at, round(at + 0.1, 2)] for name, at in zip(states, low.tolist(), strict=True)}}
    return rates, settings | {"disturbances": {"w": [-0.02, 0.02]}}, {"path": model, "inputs": states, "outputs": "u"}


def solutions(rates, settings, declared, count, rng):
    """Functions of the time [states], with a disturbance that swings within each period."""
    model, (low, high) = load_model(declared["path"]), np.array(list(settings["initial"].values())).T
    compiled = compile(f"[{', '.join(rates.values())}]", "rates", "eval")
    for _ in range(count):
        state, pieces = np.clip(low + rng.uniform(-1, 2, len(low)) * (high - low), low, high), []
        pace, phase = rng.choice([0, 20]), rng.choice([0, math.pi])
        for step in range(settings["steps"]):
            held = NUMPY | {"u": float(model.run(state[None])[0, 0])}

            def field(time, now, held=held, pace=pace, phase=phase):
                values = dict(zip(rates, now, strict=True)) | {"time": time, "w": 0.02 * math.cos(pace * time + phase)}
                return eval(compiled, held, values)

            span = step / 4, (step + 1) / 4
            pieces.append(solve_ivp(field, span, state, "DOP853", dense_output=True, rtol=1e-11, atol=1e-12).sol)
            state = pieces[-1](span[1])
        yield lambda time, pieces=pieces: pieces[min(int(time * 4), 3)](time)


@pytest.mark.parametrize("seed", range(12))
def test_enclosures_hold_scipys_solutions_at_and_between_samples(seed):
    rates, settings, declared = random_system(seed)
    rng, count = np.random.default_rng(seed), len(rates)
    paths = list(solutions(rates, settings, declared, 5, rng))
    pipe = Flowpipe(stated(settings | {"safe": "x < 9"}, declared), "model")
    now, directions = pipe.start(*pipe.initial[:, None]), np.vstack([np.eye(count), rng.normal(size=(20, count))])
    for _ in range(4):
        with np.errstate(all="ignore"):
            slices = list(pipe.period(now, 2 << seed % 3))
        for now in slices:
            centre, generators = now.states.centre[0, :count], now.states.generators[0, :count]
            reach = abs(directions @ generators).sum(axis=1)
            assert reach[:count].max() < 1
            points = np.array([path(t) for path in paths for t in np.linspace(float(now.start), float(now.end), 3)])
            assert (abs((points - centre) @ directions.T) <= reach + 1e-9).all()


@pytest.mark.parametrize("seed", range(3))
def test_a_violated_loop_is_not_proved_when_nothing_looks_for_counterexamples(seed):
    rates, settings, declared = random_system(seed)
    paths = solutions(rates, settings, declared, 6, np.random.default_rng(seed))
    highest = max(path(time)[0] for path in paths for time in np.linspace(0.6, 0.9, 10))

    def outcome(limit):
        safe = {"safe": f"0.6 <= time <= 0.9 -> x < {limit:.6f}", "using": "flowpipe"}
        kind, parsed, context = prepared("closed_loop", settings | safe, declared, budget=30)
        return kind.answer(parsed, replace(context, search={"falsify": False})).outcome

    assert (outcome(highest - 1e-5), outcome(highest + 0.15)) == ("inconclusive", "holds")


@pytest.mark.parametrize(
    ("requirement", "outcome"),
    [
        ({"at_end": "x <= 0.3165"}, "holds"),  # 0.75^4 = 0.31641
        ({"at_end": "x <= 0.3163"}, "violated"),
        ({"safe": "time >= 1 -> x < 0.563"}, "holds"),
        ({"safe": "time >= 0.99 -> x < 0.563"}, "violated"),
        ({"safe": "time == 1 -> x > 0.28"}, "holds"),
        ({"safe": "time == 1 -> x > 0.2815"}, "violated"),
        ({"safe": "time < 2 or x > 0.16"}, "violated"),
        ({"safe": "x <= 1.2 - 0.3*time"}, "holds"),
        ({"reach": "x < 0.32"}, "holds"),
        ({"reach": "x < 0.31"}, "violated"),
        ({"safe": "time > 2 -> x < 0"}, "inconclusive"),
        ({"at_end": "x > 5 -> x < 0"}, "inconclusive"),
        ({"at_end": "time > 1 or x < 0"}, "inconclusive"),
        ({"ode": {"x": "k*u"}, "parameters": {"k": [1, 2]}, "at_end": "0.03 < x < 0.32"}, "holds"),
        ({"ode": {"x": "k*u"}, "parameters": {"k": [1, 2]}, "at_end": "0.0315 < x"}, "violated"),
        ({"steps": None, "safe": "-0.1 < x < 1.1"}, "holds"),
        ({"steps": None, "safe": "0.001 < x"}, "violated"),
        ({"steps": None, "reach": "x < 0.01"}, "holds"),
    ],
)
def test_a_decay_with_a_closed_form(requirement, outcome):
    record = checked("closed_loop", DECAY | requirement, HALVING, budget=2000)
    assert record.outcome == outcome
    assert record.basis == {"holds": "certified", "violated": "counterexample", "inconclusive": "none"}[outcome]


@pytest.mark.parametrize("using", ["flowpipe", "unrolling", "abstraction"])
def test_a_discrete_plant_takes_time_and_at_end(using):
    loop = DECAY | {"ode": {}, "next": {"x": "x + u/2 + time/100"}, "using": using}  # x ends at 0.34172 at most
    assert checked("closed_loop", loop | {"at_end": "x < 0.36"}, HALVING).basis == "certified"
    assert checked("closed_loop", loop | {"at_end": "x < 0.3417"}, HALVING).values["failing_step"] == 4
    assert checked("closed_loop", loop | {"safe": "time >= 1 -> x < 0.6"}, HALVING).basis == "certified"
    assert checked("closed_loop", loop | {"safe": "time >= 0.5 -> x < 0.6"}, HALVING).values["failing_step"] == 1


def test_a_failure_between_samples_is_found_and_placed():
    swing = {"ode": {"x": "6.2832*v", "v": "-6.2832*x + u/1000"}, "initial": {"x": [0.9, 1], "v": 0}}
    record = checked("closed_loop", swing | {"period": 1, "steps": 2, "safe": "x > 0"}, HALVING)
    (start, _), time = record.counterexample.inputs, record.values["failing_time"]
    assert 0.25 < time < 0.75
    assert record.counterexample.outputs[0] == pytest.approx(start * math.cos(6.2832 * time), abs=0.02)


@pytest.mark.parametrize("rate", ["4*x^2 + u", "u - 2 + 0*sqrt(x)", "u - 1/x", "u + tan(3*x)"])
def test_a_solution_that_ends_proves_nothing(rate):
    loop = DECAY | {"ode": {"x": rate, "y": "u"}, "initial": {"x": [0.5, 1], "y": 0}, "safe": "y < 1e6 or x > 0"}
    assert checked("closed_loop", loop | {"using": "flowpipe"}, HALVING, budget=12).outcome == "inconclusive"


@pytest.mark.parametrize("rate", ["y^2", "sqrt(x - 0.2)"])
def test_a_solution_that_ends_is_named_at_once(rate):
    changes = {"ode": {"x": "u", "y": rate}, "initial": {"x": [0.5, 1], "y": [0.9, 1]}, "safe": "x < 2 and y > 0"}
    record = checked("closed_loop", DECAY | changes, HALVING, budget=10)
    assert record.outcome == "inconclusive"
    assert "a solution may not exist" in record.reason


@pytest.mark.parametrize(
    ("rate", "exact"),
    [
        ("0.5 - 0.05*sign(y)", 0.9),
        ("if(time >= 1, 1, 0)", 1),
        ("sqrt(max(time - 1, 0))", 2 / 3),
        ("sqrt(abs(time - 1))", 4 / 3),
    ],
)
def test_a_step_may_start_on_a_jump_or_at_the_edge_of_a_guarded_root(rate, exact):
    loop = DECAY | {"ode": {"x": "u", "y": rate}, "initial": {"x": [0.5, 1], "y": 0}, "safe": "x < 2 and abs(y) < 3"}
    for limit, outcome in ((exact + 0.6, "holds"), (exact - 0.01, "violated")):
        assert checked("closed_loop", loop | {"at_end": f"y < {limit}"}, HALVING, budget=60).outcome == outcome


def test_a_disturbance_may_swing_within_a_period():
    """A constant w leaves x at 0 at each sample, and w = sign(sin) takes it to 4 / pi."""
    loop = {"ode": {"x": "w*sin(6.283185*time) + u/1e6"}, "period": 1, "steps": 2, "initial": {"x": 0}}
    loop |= {"disturbances": {"w": [-1, 1]}, "using": "flowpipe"}
    assert checked("closed_loop", loop | {"at_end": "x < 1.27"}, HALVING, budget=6).outcome == "inconclusive"
    assert checked("closed_loop", loop | {"at_end": "x < 1.5"}, HALVING).outcome == "holds"


def test_the_largest_output_chooses_the_action():
    chooser = {"path": dense_model([([[-1.0], [0.0], [1.0]], [0, 0.2, 0])]), "inputs": "x"}
    chooser |= {"outputs": ["up", "stay", "down"]}
    loop = {"ode": {"x": "push + w"}, "period": 0.1, "initial": {"x": [-0.1, 0.1]}, "disturbances": {"w": [-0.5, 0.5]}}
    loop |= {"actions": {"push": {"up": 1, "stay": 0, "down": -1}}}
    assert checked("closed_loop", loop | {"safe": "abs(x) < 0.4"}, chooser).basis == "certified"
    assert checked("closed_loop", loop | {"safe": "abs(x) < 0.22", "steps": 6}, chooser).outcome == "violated"


@pytest.mark.parametrize(("use", "end"), [({"up": 100}, 1.3), ({"push": 0.5}, 0.3), ({"up": 100, "twice": 0}, -0.7)])
def test_an_action_follows_what_the_fallback_replaces(use, end):
    chooser = {"path": dense_model([([[-1.0], [1.0]], [0, 2])]), "inputs": "x", "outputs": ["up", "down"]}
    loop = {"ode": {"x": "twice"}, "period": 1, "steps": 1, "initial": {"x": -0.7}, "at_end": f"abs(x - {end}) < 0.01"}
    loop |= {"actions": {"twice": {"up": "2*push", "down": "2*push"}, "push": {"up": 1, "down": -1}}}
    loop |= {"fallback": {"when": "push < 0 and twice < 0", "use": use}}
    assert checked("closed_loop", loop, chooser).basis == "certified"


def failing_near_a_point(*nodes):
    """The nodes lead to y from `gap`, which is below 0 only within 1e-5 of x = 0.3137, where no simulation looks."""
    steps = [("Sub", "x at", "d"), ("Abs", "d", "e"), ("Sub", "e width", "gap"), *nodes]
    made = [
        helper.make_node(kind, reads.split(), [result], **({"axis": 1} if kind == "Concat" else {}))
        for kind, reads, result in steps
    ]
    numbers = {"at": 0.3137, "width": 1e-5, "big": 1e25, "small": 1e-25}
    constants = {name: value for name, value in numbers.items() if any(name in node.input for node in made)}
    return {"path": graph_model(made, {"x": ["batch", 1]}, constants=constants), "inputs": "x"}


def assert_fails_only_near_the_point(loop, models):
    def outcome(initial):
        settings = {"steps": 1, "initial": {"x": initial}, "safe": "abs(x) <= 2"} | loop
        return checked("closed_loop", settings, models, budget=20).outcome

    assert outcome(0.3137) == "violated"
    assert outcome([0, 1]) != "holds"


@pytest.mark.parametrize("using", ["flowpipe", "unrolling", "induction", "abstraction"])
def test_a_monitor_overflows_by_its_own_type(using):
    up_and_down = [("Mul", "r big", "a"), ("Mul", "a big", "b"), ("Mul", "b small", "c"), ("Mul", "c small", "y")]
    guard = failing_near_a_point(("Neg", "gap", "n"), ("Relu", "n", "r"), *up_and_down) | {"outputs": "alarm"}
    precise = HALVING | {"path": dense_model([([[-0.5]], [0.0])], dtype=np.float64)}
    fallback = {"when": "alarm > 200", "monitor": "guard", "use": {"u": 100}}
    loop = {"model": "m", "next": {"x": "x + u"}, "fallback": fallback, "using": using}
    assert_fails_only_near_the_point(loop, {"m": precise, "guard": guard})


@pytest.mark.parametrize("using", ["flowpipe", "unrolling", "induction", "abstraction"])
@pytest.mark.parametrize("cancelled", ["0*v", "tanh(v - v)", "if(v > 0, 0, 0)"])
def test_an_output_that_cancels_must_still_be_defined(using, cancelled):
    model = failing_near_a_point(("Log", "gap", "v"), ("Neg", "x", "u"), ("Concat", "u v", "y"))
    loop = {"next": {"x": f"x + u/2 + {cancelled}"}, "using": using}
    assert_fails_only_near_the_point(loop, model | {"outputs": ["u", "v"]})


@pytest.mark.parametrize("plant", [{"ode": {"x": "1 + u"}}, {"next": {"x": "x + (1 + u) / 10"}}])
@pytest.mark.parametrize("watch", [{"when": "x > 1"}, {"when": "alarm > 1.5", "monitor": "guard"}])
def test_a_fallback_takes_over(plant, watch):
    """Alone, the controller lets x rise to 2. The monitor gives x minus the proposed command."""
    guard = {"path": dense_model([([[1.0, -1.0]], [0.0])]), "inputs": ["x", "u"], "outputs": "alarm"}
    loop = plant | {"model": "m", "period": 0.1, "steps": 40, "initial": {"x": [0, 0.5]}, "safe": "x < 1.3"}
    models = {"m": HALVING, "guard": guard}
    assert checked("closed_loop", loop, models).outcome == "violated"
    assert checked("closed_loop", loop | {"fallback": watch | {"use": {"u": -2}}}, models).basis == "certified"
    assert checked("closed_loop", loop | {"fallback": watch | {"use": {"u": -0.8}}}, models).outcome == "violated"


@pytest.mark.parametrize(("operator", "end"), [("Floor", 1.4), ("Round", 0.9), ("Ceil", 0.9), ("Sign", 1.4)])
def test_a_controller_that_jumps(operator, end):
    """It reads 1.6 to 1.9 once, and its output is taken from x for half a unit of time."""
    model = graph_model([helper.make_node(operator, ["x"], ["y"])], {"x": ["batch", 1]})
    declared = {"path": model, "inputs": "x", "outputs": "u"}
    loop = {"ode": {"x": "-u"}, "period": 0.5, "steps": 1, "initial": {"x": [1.6, 1.9]}}
    assert checked("closed_loop", loop | {"at_end": f"x < {end + 0.001}"}, declared).basis == "certified"
    assert checked("closed_loop", loop | {"at_end": f"x < {end - 0.001}"}, declared).outcome == "violated"


def test_the_plots_show_the_tube_the_limit_and_the_runs():
    (plot,) = checked("closed_loop", DECAY | {"safe": "x > 0.1"}, HALVING).plots
    band, runs, limit = plot.series
    assert (band.x[-1], limit.y, runs.label) == (2, [0.1], "simulated runs")
    assert 0.1 < min(band.low) <= 0.5 * 0.75**4


@pytest.mark.parametrize(
    ("changes", "certificate"),
    [
        ({}, b""),
        ({}, MAGIC),
        ({}, MAGIC + bytes([0, LEAF])),
        ({}, MAGIC + bytes([LEAF, LEAF])),
        ({}, MAGIC + bytes([1, LEAF, LEAF])),
        ({}, MAGIC + bytes([255])),
        ({}, GRID_MAGIC + bytes([0])),
        ({}, GRID_MAGIC + bytes([255, 250])),
        ({}, GRID_MAGIC + bytes([0, 0])),
        ({}, GRID_MAGIC + bytes([0, 200])),
        ({"safe": "x > 0.16"}, MAGIC + bytes([0, LEAF, LEAF])),
        ({"safe": "x > 0.16"}, GRID_MAGIC + bytes([0, 248])),
        ({"safe": "x < 0.9999"}, MAGIC + bytes([0, LEAF, LEAF])),
        ({"at_end": "x < 0.3"}, GRID_MAGIC + bytes([0, 248])),
        ({"reach": "x < 0.3"}, GRID_MAGIC + bytes([0, 248])),
        ({"steps": None, "period": 0.01}, MAGIC + bytes([LEAF])),
        ({"steps": None, "period": 0.01}, GRID_MAGIC + bytes([0, 248])),
    ],
)
def test_the_checker_rejects(changes, certificate):
    loop = DECAY | {"safe": "x > 0.1"}
    for sound in (MAGIC + bytes([0, LEAF, LEAF]), GRID_MAGIC + bytes([0, 248])):
        check_flow(stated(loop, HALVING), "model", sound, math.inf)
    flow = stated({key: value for key, value in (loop | changes).items() if value is not None}, HALVING)
    with pytest.raises(EvidenceError):
        check_flow(flow, "model", certificate, math.inf)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"next": {"x": "x"}}, "either `next` or `ode`"),
        ({"period": None}, "needs `period`"),
        ({"safe": None}, "say what is required"),
        ({"steps": None, "at_end": "x < 1"}, "need `steps`"),
        ({"reach": "x < 1", "at_end": "x < 1"}, "not both"),
        ({"using": "induction"}, "needs `next`"),
        ({"parameters": {"x": [0, 1]}}, "used twice"),
        ({"actions": {"a": {"u": 1}}}, "two or more outputs"),
        ({"fallback": {"when": "x > 1", "use": {"v": 0}}}, "no output or action"),
    ],
)
def test_bad_settings_are_named(changes, message):
    with pytest.raises(InputError, match=message):
        checked("closed_loop", DECAY | {"safe": "x > 0.1"} | changes, HALVING)
