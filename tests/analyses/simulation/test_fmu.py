import math
import shutil
from pathlib import Path

import pytest

from analyses.context import Context
from analyses.simulation.check import KIND, Settings
from analyses.simulation.fmu import MockUp
from analyses.simulation.settings import Fmu, Parameter
from specs.errors import InputError

pytest.importorskip("fmpy")
pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="the FMU is compiled from C")

UNITS = {"FMI 2": {}, "FMI 3": {"version": 3}, "model exchange": {"exchange": True}}
each_unit = pytest.mark.parametrize("unit", UNITS.values(), ids=UNITS)


@pytest.fixture
def tank(tmp_path, monkeypatch):
    from tests.support.fmu import build_tank

    monkeypatch.chdir(tmp_path)
    return lambda **unit: build_tank(tmp_path, **unit)


def simulated(path, scenario, signals=("level",), **settings):
    parameters = {
        name: Parameter(choices=value, points=len(value)) if isinstance(value, list) else Parameter(choices=[value])
        for name, value in scenario.items()
    }
    return MockUp(Path(path), Fmu(file=path, **settings), parameters, signals)(scenario)


def answered(path, formula, scenarios, **settings):
    given = {
        "formula": formula,
        "scenarios": scenarios,
        "fmu": {"file": path},
        "search": 0,
        "explore": 8,
        "estimate": 0,
    }
    return KIND.answer(Settings.model_validate(given | settings), Context(allow_code=True, threads=1))


def level_after(early, late, leak):
    return (early * math.exp(-leak) + late) / leak * (1 - math.exp(-leak))


@pytest.mark.parametrize("unit", [{}, {"exchange": True}])
def test_an_fmu_agrees_with_its_closed_form(tank, unit):
    scenarios = {"leak": [0.5, 2], "inflow": {"range": [0, 1], "points": 2}}
    record = answered(tank(**unit), "always[2,2](level < 0.6)", scenarios, search=20)
    assert (record.outcome, record.values["crashes"], record.values["undecided"]) == ("violated", 0, 0)
    for case in record.details["failures"]["cases"]:
        level = level_after(*case["scenario"]["inflow"], case["scenario"]["leak"])
        assert case["robustness"] == pytest.approx(0.6 - level, abs=1e-3 if unit else 1e-9)


@each_unit
def test_signals_span_the_run_from_its_start_time(tank, unit):
    path = tank(start=100, stop=102, **unit)
    for signal in ({"inflow": [3, 1]}, {"inflow": 1, "valves": [3, 1]}):
        run = simulated(path, signal | {"leak": 0.5})
        assert (run.table["time"][0], run.cut) == (100, "")
        assert run.table["level"][-1] == pytest.approx(level_after(3, 1, 0.5), rel=1e-3)
    with pytest.raises(InputError, match="starts at time 100"):
        simulated(path, {"leak": 1}, stop_time=10)


@each_unit
@pytest.mark.parametrize("quits", [0.55, 1.85, 1.95])
def test_a_unit_that_stops_early_says_so(tank, unit, quits):
    assert "the unit stopped at time" in simulated(tank(**unit), {"quits": quits}).cut


def test_a_run_that_stops_early_can_fail_but_not_pass(tank):
    path, scenarios = tank(), {"quits": [0.5, 3], "inflow": 1}
    record = answered(path, "always(level < 2)", scenarios)
    assert (record.outcome, "may_end_early" in record.reason) == ("inconclusive", True)
    assert answered(path, "always(level < 2)", scenarios, may_end_early=True).outcome == "holds"
    assert answered(path, "always(level < 0.3)", scenarios | {"quits": [0.5, 1]}).outcome == "violated"


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        ({"leak": [1, 2]}, "cannot follow a signal"),
        ({"level": [1, 2]}, "cannot follow a signal"),
        ({"guess": 1}, "only a first guess"),
        ({"pulse": 1}, "the unit gives it its value"),
        ({"deaf": 1}, "never took the value 1 for 'deaf'"),
        ({"valves": 1.5}, "never took the value 1.5"),
        ({"inflow": list(range(50))}, "fewer `points`"),
        ({"stalls": 1}, "could not take the step from time 1"),
    ],
)
def test_a_scenario_that_is_not_applied_gives_no_trace(tank, scenario, message):
    with pytest.raises(InputError, match=message):
        simulated(tank(variable_step=False), scenario)


def test_a_whole_number_takes_no_range(tank):
    path = tank()
    with pytest.raises(InputError, match="`choices`"):
        MockUp(path, Fmu(file=path), {"valves": Parameter(range=(1, 3))}, ["level"]).prepare()


def test_the_units_own_step_is_kept(tank):
    assert len(simulated(tank(step=0.001), {"leak": 1}).table["time"]) == 2001
    run = simulated(tank(step=0.3, variable_step=False), {"leak": 1})
    assert (run.table["time"][-1], run.cut) == (pytest.approx(1.8), "")
    with pytest.raises(InputError, match="give output_interval"):
        simulated(tank(step=1e-6), {"leak": 1})


def test_what_happens_at_an_event_between_two_samples_is_seen(tank):
    record = answered(tank(exchange=True), "always(pulse < 0.5)", {"leak": [1, 2]})
    assert (record.outcome, record.values["failures"]) == ("violated", 8)


@pytest.mark.parametrize("formula", ["always(leak < 3)", "always(level < 5 and inflow <= 1)"])
def test_a_formula_on_what_the_scenario_set_is_refused(tank, formula):
    with pytest.raises(InputError, match="about the scenario alone"):
        answered(tank(), formula, {"leak": [0.5, 2], "inflow": {"range": [0, 1], "points": 2}})
