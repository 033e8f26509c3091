import pytest
from onnx import parser

import workbench
from analyses.context import Context
from analyses.simulation.check import KIND, Settings
from specs.errors import EvidenceError, InputError
from specs.plan.options import RunOptions
from tests.support.checks import rechecked

FALL = {"next": {"height": "height - dt * speed"}, "steps": 10, "dt": 0.5}
NEGATION = '<ir_version: 8, opset_import: ["" : 17]> g (float[N,1] x) => (float[N,1] u) { u = Neg(x) }'
SMALL = {"search": 20, "explore": 16, "estimate": 20}


def test_the_worst_scenario_is_found_and_replays():
    given = {"formula": "always[0,2s](height > 0)", "scenarios": {"height": [9, 20], "speed": [0, 5]}, "plant": FALL}
    settings, context = Settings.model_validate(given | SMALL), Context()
    record = KIND.answer(settings, context)
    assert (record.outcome, record.basis, record.values["robustness"]) == ("violated", "counterexample", -1)
    assert rechecked("simulation", settings, record, context) == ["the campaign was run again"]
    record.details["worst_scenario"] = {"height": 20, "speed": 1, "seed": 0}
    with pytest.raises(EvidenceError):
        rechecked("simulation", settings, record, context)
    assert KIND.answer(settings, Context()).to_json()["values"] == record.to_json()["values"]


def test_a_controller_in_the_loop_with_a_signal_and_noise():
    model = parser.parse_model(NEGATION)
    plant = {
        "model": "m",
        "next": {"x": "x + u + push + noise"},
        "initial": {"x": 0},
        "disturbances": {"noise": [0, 0.1]},
        "steps": 6,
    }
    settings = {"formula": "always(u >= -1.5)", "scenarios": {"push": {"range": [0, 1], "points": 3}}, "plant": plant}
    record = workbench.check(
        "simulation", settings | SMALL, models={"m": {"path": model, "inputs": ["x"], "outputs": ["u"]}}
    )
    assert (record.outcome, record.basis) == ("holds", "statistical")
    assert 0.4 <= record.values["robustness"] < 0.45


@pytest.mark.parametrize(
    ("scenarios", "message"),
    [
        ({"speed": [0, 1]}, "needs a first value"),
        ({"height": [0, 1], "speed": 1, "sped": [0, 1]}, "nothing uses 'sped'"),
        ({"height": [0, 1], "speed": {"choices": ["slow", "fast"]}}, "numbers"),
        ({"height": [0, 1], "speed": {"range": [0, 1], "points": 11}}, "more points than"),
    ],
)
def test_a_scenario_must_fit_the_plant(scenarios, message):
    with pytest.raises(InputError, match=message):
        workbench.check("simulation", {"formula": "always(height > 0)", "scenarios": scenarios, "plant": FALL})


@pytest.mark.parametrize("more", [{}, {"failure_at_most": "1%"}])
def test_a_recheck_refuses_a_pass_that_the_counts_do_not_give(more):
    given = {"formula": "always[0,2s](height > 0)", "scenarios": {"height": [9, 20], "speed": [0, 5]}, "plant": FALL}
    settings, context = Settings.model_validate(given | SMALL | more), Context()
    record = KIND.answer(settings, context)
    assert rechecked("simulation", settings, record, context)
    record.outcome = "holds"
    with pytest.raises(EvidenceError, match="holds"):
        rechecked("simulation", settings, record, context)


def test_a_campaign_that_the_clock_cut_is_repeated_as_far_as_it_got():
    given = {"formula": "always(height > 0)", "scenarios": {"height": [30, 40], "speed": [0, 5]}, "plant": FALL}
    settings, context = Settings.model_validate(given | SMALL), Context(options=RunOptions(timeout=1e-9))
    record = KIND.answer(settings, context)
    assert (record.outcome, record.values["simulations"]) == ("inconclusive", 6)
    context.options = RunOptions(timeout=60)
    assert rechecked("simulation", settings, record, context) == ["the campaign was run again"]


def test_stored_trials_cannot_speak_for_the_equations():
    given = {"formula": "always(height > 0)", "scenarios": {"height": [30, 40], "speed": [0, 5]}, "plant": FALL}
    record = KIND.answer(Settings.model_validate(given | SMALL), context := Context())
    steeper = Settings.model_validate(given | SMALL | {"plant": FALL | {"next": {"height": "height - speed"}}})
    assert record.outcome == "holds"
    with pytest.raises(EvidenceError):
        rechecked("simulation", steeper, record, context)


def test_what_reaches_no_state_is_refused():
    plant, scenarios = FALL | {"let": {"drag": "wind * 2"}}, {"height": [30, 40], "speed": 1, "wind": [0, 1]}
    with pytest.raises(InputError, match="nothing uses 'wind'"):
        simulated("always(height > 0)", scenarios, plant)
    assert simulated("always(height > drag)", scenarios, plant).outcome == "holds"
    model = {"path": parser.parse_model(NEGATION), "inputs": ["height"], "outputs": ["u"]}
    settings = {"formula": "always(height > 0)", "scenarios": {"height": [30, 40], "speed": 1}}
    with pytest.raises(InputError, match="not in the loop"):
        workbench.check("simulation", settings | {"plant": FALL | {"model": "m"}}, models={"m": model})


def test_a_run_whose_state_is_lost_does_not_pass():
    plant = {"next": {"height": "height", "speed": "sqrt(speed - 1)"}, "steps": 4}
    record = simulated("always(height > 0)", {"height": [1, 2], "speed": [0, 5]}, plant)
    assert (record.outcome, "'speed' is not a number at step" in record.reason) == ("inconclusive", True)
    with pytest.raises(InputError, match="not for a plant"):
        simulated("always(height > 0)", {"height": [1, 2], "speed": [0, 5]}, plant, may_end_early=True)


def simulated(formula, scenarios, plant, **more):
    return workbench.check("simulation", {"formula": formula, "scenarios": scenarios, "plant": plant} | SMALL | more)


def test_a_first_value_does_not_stand_in_for_its_state():
    plant, scenarios = FALL | {"initial": {"height": "altitude"}}, {"altitude": [9, 20], "speed": [0, 5]}
    with pytest.raises(InputError, match="'altitude' only starts the state 'height'"):
        simulated("always(altitude > speed)", scenarios, plant)
    with pytest.raises(InputError, match="about the scenario alone"):
        simulated("always(speed < 9)", scenarios, plant)
    assert simulated("always(height <= scenario.altitude + speed)", scenarios, plant).outcome == "holds"
    assert simulated("always(height >= scenario.height)", {"height": [9, 20], "speed": 1}, FALL).outcome == "violated"


def test_a_step_that_the_scenario_sets_is_that_of_the_clock():
    scenarios = {"height": [3, 4], "speed": 1, "dt": {"choices": [0.1, 0.125]}}
    record = simulated("always[0,5s](height > 0)", scenarios, FALL | {"steps": 60})
    assert (record.outcome, record.values["robustness"]) == ("violated", pytest.approx(-2))
    with pytest.raises(InputError, match="above 0"):
        simulated("always(height > 0)", scenarios | {"dt": [0, 1]}, FALL)
    with pytest.raises(InputError, match="stays the same"):
        simulated("always[0,5s](height > 0)", {"height": [3, 4], "speed": 1}, FALL | {"let": {"dt": "0.1"}})


def test_a_window_in_seconds_needs_the_time_of_a_step():
    plant = {"next": {"height": "height - 0.1 * speed"}, "steps": 100}
    given = {"formula": "always[0,10s](height > 0)", "scenarios": {"height": [9, 20], "speed": [0, 5]}} | SMALL
    with pytest.raises(InputError, match="needs 'dt'"):
        workbench.check("simulation", given | {"plant": plant})
    assert workbench.check("simulation", given | {"plant": plant | {"dt": 0.1}}).outcome == "violated"


@pytest.mark.parametrize("body", ["not (speed > 1) or height > 0", "if(speed > 1, height, 1) > 0"])
def test_an_implication_in_any_spelling_is_stored_and_rechecked(body):
    given = {"formula": f"always({body})", "scenarios": {"height": [30, 40], "speed": [0, 5]}, "plant": FALL}
    settings, context = Settings.model_validate(given | SMALL), Context()
    record = KIND.answer(settings, context)
    assert record.outcome == "holds"
    assert rechecked("simulation", settings, record, context) == ["the campaign was run again"]


def test_a_campaign_of_identical_runs_is_no_pass():
    def fall(scenario):
        speed = ({"speed": 1.5} | dict(scenario))["speed"]
        return {"time": [0, 1, 2], "height": [9, 9 - speed, 9 - 2 * speed], "crashed": [0, 0, 0]}

    misspelt = workbench.simulate("always(height > 0)", fall, {"Speed": [0, 5]}, **SMALL)
    assert misspelt.outcome == "inconclusive" and "made no difference" in misspelt.reason
    assert workbench.simulate("always(height > 0)", fall, {"speed": [0, 4]}, **SMALL).outcome == "holds"
    assert workbench.simulate("always(crashed == 0)", fall, {"speed": [0, 4]}, **SMALL).outcome == "holds"


def _simulated(formula, update, start, **plant):
    plant = {"next": {"x": update}, "steps": 10, **plant}
    return workbench.check("simulation", {"formula": formula, "scenarios": {"x": start}, "plant": plant} | SMALL)


def test_a_step_has_one_length():
    with pytest.raises(InputError, match="give it once"):
        _simulated("always(x > 0)", "x - dt", [0.5, 0.6], dt=0.1, constants={"dt": 0.01})
    assert _simulated("always(x > 0)", "x - dt", [0.5, 0.6], dt=0.1, constants={"dt": 0.1}).outcome == "violated"


def test_an_undefined_condition_picks_no_branch():
    assert _simulated("always(x < 9)", "if(sqrt(x) > 5, 99, x)", [-1, 1]).outcome == "inconclusive"
    assert _simulated("always(x < 9)", "if(x > 0 and sqrt(x) > 5, 99, x)", [-1, 1]).outcome == "holds"


@pytest.mark.parametrize(("formula", "update"), [("always(x >= 20%)", "x - 2"), ("always(x > 0)", "if(x < 20%, 0, x)")])
def test_a_percentage_limits_only_a_share(formula, update):
    with pytest.raises(InputError, match="write 20 if it is in percent"):
        _simulated(formula, update, [10, 30])


def test_runs_with_a_trigger_are_counted_for_diff():
    counts = [_simulated("always(x > 1 -> x < 9)", "x", start).values for start in ([2, 3], [0, 2])]
    assert counts[0]["runs_triggered"] == counts[0]["simulations"] > counts[1]["runs_triggered"] > 0


def test_a_state_that_becomes_infinite_does_not_pass():
    assert _simulated("always(x > 0)", "x / floor(1 / x)", [0.5, 2]).outcome == "inconclusive"


def test_a_controller_does_not_hide_an_undefined_input():
    graph = "g (float[N,1] s) => (float[N,1] u) { z = Constant<value=float{0}>() c = Greater(s, z) u = Cast<to=1>(c) }"
    model = {"path": parser.parse_model(NEGATION.partition("g (")[0] + graph), "inputs": ["s"], "outputs": ["u"]}
    plant = {"model": "m", "next": {"x": "x + u"}, "let": {"s": "sqrt(x)"}, "steps": 3}
    for start, outcome in (([-2, 1], "inconclusive"), ([0, 1], "holds")):
        settings = {"formula": "always(x < 9)", "scenarios": {"x": start}, "plant": plant}
        assert workbench.check("simulation", settings | SMALL, models={"m": model}).outcome == outcome


def test_the_equations_keep_time_in_the_given_unit():
    given = {"formula": "always[0,2s](x > 0)", "scenarios": {"x": [1, 2]}, "time_unit": "ms"}
    plant = {"next": {"x": "x - dt / 1000"}, "dt": 100, "steps": 30}
    assert workbench.check("simulation", given | SMALL | {"plant": plant}).values["robustness"] == pytest.approx(-1)


def test_a_range_too_wide_to_draw_from_is_refused():
    with pytest.raises(InputError, match="narrow it"):
        _simulated("always(x < 2)", "x", {"range": [-1e30, 1e30], "normal": {"mean": 5, "std": 1}})
