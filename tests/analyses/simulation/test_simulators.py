import json
import math
import os
import pickle
import sys
import time
from contextlib import closing

import numpy as np
import pytest
import yaml

import workbench
from analyses.binding.logs import Layout, Trace
from analyses.context import Context
from analyses.simulation.campaign import Campaign
from analyses.simulation.check import KIND, Settings
from analyses.simulation.settings import Parameter
from analyses.simulation.signals import TraceReader
from analyses.simulation.simulators import Function
from analyses.simulation.space import Space
from analyses.simulation.trials import TrialJudge
from analyses.simulation.workers import Workers
from analyses.traces.stl.trace import Options
from specs.errors import EvidenceError, InputError
from specs.expressions.parser import parse_formula
from specs.tables.read import read_table
from tests.support.checks import rechecked

FEW = {"search": 0, "explore": 8, "estimate": 0}
SOURCE = """
from helper import SLOPE

def simulate(scenario):
    print("chatter")
    return {"time": [0, 1], "y": [1, 1 - SLOPE * scenario["a"]]}
"""


def test_a_crash_or_a_hang_costs_one_run(tmp_path):
    def simulator(scenario):
        if scenario["a"] == 0:
            os._exit(1)
        if scenario["a"] == 1:
            time.sleep(600)
        return {"time": [0, 1], "y": [1, 1 / (scenario["a"] - 2) + 9]}

    cases = [{"scenario": {"a": a, "seed": 1}} for a in (0, 1, 2, 3, 4)]
    (tmp_path / "cases.json").write_text(json.dumps({"format": "vnv-workbench-cases", "version": 1, "cases": cases}))
    settings = FEW | {"explore": 0, "cases": tmp_path / "cases.json", "run_timeout": 3}
    record = workbench.simulate("always(y > 0)", simulator, {"a": [0, 4]}, **settings)
    assert (record.outcome, record.values["simulations"], record.values["crashes"]) == ("inconclusive", 5, 3)
    causes = [row[-1].split(":")[0] for row in record.tables[1].rows]
    assert causes == ["the simulator's process died", "it had not ended after 3 s", "ZeroDivisionError"]


def test_saved_failures_replay_with_their_seeds(tmp_path):
    def noisy(scenario):
        return {"time": [0], "y": [scenario["a"] + np.random.normal()]}

    saved = tmp_path / "failures.json"
    first = workbench.simulate("y > 0", noisy, {"a": [-1, 1]}, save_failures=saved, **FEW)
    again = workbench.simulate("y > 0", noisy, {"a": [-1, 1]}, cases=saved, seed=5, **FEW | {"explore": 0})
    assert first.basis == "counterexample"
    assert again.details["failures"] == first.details["failures"]


FORGERIES = [
    lambda stored: stored["trials"].pop(),
    lambda stored: stored["trials"][0].clear(),
    lambda stored: stored["worst"].update(trial=stored["worst"]["trial"] + 1),
    lambda stored: stored["worst"]["signals"].update(y=["1.0", "1.0"]),
    lambda stored: stored["trials"][0].__setitem__(slice(2), ["-9.0", "-9.0"]),
    lambda stored: stored.update(version=2),
]


def test_a_file_runs_only_when_allowed(tmp_path, capfd):
    (tmp_path / "sim.py").write_text(SOURCE)
    (tmp_path / "helper.py").write_text("SLOPE = 2")
    given = {"formula": "always(y > 0)", "scenarios": {"a": [0, 1]}, "python": {"file": "sim.py"}, "files": "helper.py"}
    settings = Settings.model_validate(given | FEW)
    with pytest.raises(InputError, match="--allow-code"):
        KIND.answer(settings, Context(folder=tmp_path))
    context = Context(folder=tmp_path, allow_code=True, threads=1)
    record = KIND.answer(settings, context)
    assert (record.outcome, record.values["robustness"], capfd.readouterr().out) == ("violated", -1, "")
    assert "--allow-code" not in rechecked("simulation", settings, record, context)[-1]
    (tmp_path / "helper.py").write_text("SLOPE = 3")
    with pytest.raises(EvidenceError, match="failures is 6, not 4"):
        rechecked("simulation", settings, record, context)

    context.allow_code = False
    assert "--allow-code" in rechecked("simulation", settings, record, context)[-1]
    honest = context.attachments["trials.json"]
    for forge in FORGERIES:
        forge(stored := json.loads(honest))
        context.attachments["trials.json"] = json.dumps(stored).encode()
        with pytest.raises(EvidenceError):
            rechecked("simulation", settings, record, context)


def run(**settings):
    return KIND.answer(Settings.model_validate(FEW | settings), Context(allow_code=True, threads=1))


def test_a_command_gets_values_as_plain_arguments():
    command = ["printf", "time,y,note\\n0,%s,%s\\n", "{a}", "{road}"]
    record = run(formula="y > 1", scenarios={"a": [0.5, 3], "road": "wet and $cold"}, command=command)
    assert (record.outcome, record.values["robustness"], record.values["crashes"]) == ("violated", -0.5, 0)
    with pytest.raises(InputError, match="none of the first 8 runs.*no column 'z'"):
        run(formula="z > 1", scenarios={"a": [0, 3]}, command=command)


def test_a_command_must_read_its_scenario():
    def answered(script):
        return run(
            formula="always(y > 0)", scenarios={"speed": [1, 2]}, command=["sh", "-c", f"{script}; echo y; echo 1"]
        )

    assert "never read 'speed'" in answered("true {sped}").reason
    assert [answered(each).outcome for each in ("true {speed}", "cat /dev/stdin > /dev/null")] == ["holds", "holds"]


READINGS = {
    "by key": (lambda s: s["speed"], True),
    "with a default": (lambda s: s.get("speed", 1), True),
    "unpacked": (lambda s: (lambda **given: 0)(**s), True),
    "copied": (dict, True),
    "merged": (lambda s: {} | s, True),
    "as JSON": (json.dumps, True),
    "as YAML": (yaml.safe_dump, True),
    "pickled": (lambda s: pickle.loads(pickle.dumps(s)), True),
    "formatted": ("{speed}".format_map, True),
    "misspelt": (lambda s: s.get("sped", 1), False),
    "only asked for": (lambda s: "speed" in s, False),
}


@pytest.mark.parametrize(("reading", "is_read"), READINGS.values(), ids=READINGS)
def test_a_function_is_seen_to_read_its_scenario(reading, is_read):
    simulator = Function(reading)
    simulator.prepare()
    assert simulator({"speed": 3}).unread == (() if is_read else ("speed",))


def test_a_parameter_that_a_function_never_reads_bars_a_pass():
    def simulator(scenario):
        return {"time": [0, 1], "gap": [9, 9 - scenario.get("sped", 1)]}

    record = workbench.simulate("always(gap > 2)", simulator, {"speed": [1, 30]}, **FEW)
    assert (record.outcome, "never read 'speed'" in record.reason) == ("inconclusive", True)


TIMES = {
    "a solver gives up": (lambda a: np.arange(4 if a > 0.7 else 11), "inconclusive"),
    "the last sample is lost": (lambda a: np.arange(10 if a > 0.7 else 11) / 10, "inconclusive"),
    "only the first sample": (lambda a: np.arange(1 if a > 0.7 else 11), "inconclusive"),
    "each run has its own end": (lambda a: np.arange(5 + 100 * a), "holds"),
    "each run has its own step": (lambda a: np.arange(0, 10, 0.1 + a), "holds"),
    "as many longer steps": (lambda a: np.arange(11) * (1 + (a > 0.5)), "holds"),
}


@pytest.mark.parametrize(("times", "outcome"), TIMES.values(), ids=TIMES)
def test_a_trace_that_ends_before_the_others_does_not_pass(times, outcome):
    formula = parse_formula("always(y > 0)")
    judged, space = TrialJudge(formula, Options()), Space({"a": Parameter(range=(0, 1))})

    def bench(scenarios, _):
        return [judged(each, Trace(time := 1.0 * times(each["a"]), {"y": 1 + 0 * time})) for each in scenarios]

    for may_end_early in (False, True):
        campaign = Campaign(formula, space, bench, 0, math.inf, may_end_early)
        campaign.conduct([], 0, 32, 0)
        assert all(run.passed for run in campaign.runs) == (may_end_early or outcome == "holds")


@pytest.mark.parametrize(
    ("scenarios", "message"),
    [
        ({"a": [2, 1]}, "smaller end"),
        ({"a": [1, 2, 3]}, "choices"),
        ({"a": 1}, "must vary"),
        ({"seed": [0, 1]}, "seed"),
    ],
)
def test_a_bad_space_is_refused(scenarios, message):
    with pytest.raises(InputError, match=message):
        workbench.simulate("y > 0", dict, scenarios)


@pytest.mark.parametrize("header", ["Gap", "gap (m)", "distance"])
@pytest.mark.parametrize("formula", ["always(gap > 2)", "always(gap > 2 and speed < 50)", "always(gap > speed)"])
def test_a_first_value_does_not_stand_in_for_a_signal_of_another_name(header, formula):
    table = read_table({"time": [0, 1], header: [100, -1], "speed": [9, 9]})
    with pytest.raises(InputError, match="no column 'gap'.*scenario.gap for the parameter 'gap'"):
        TraceReader(parse_formula(formula), ["gap"], Layout())(table)


@pytest.mark.parametrize("formula", ["always(gap > 2 and speed < 50)", "always(scenario.gap > 2)"])
def test_no_demand_may_be_about_the_scenario_alone(formula):
    with pytest.raises(InputError, match="about the scenario alone"):
        TraceReader(parse_formula(formula), ["gap"], Layout())(read_table({"time": [0, 1], "speed": [9, 9]}))


def test_a_signal_and_its_first_value_in_one_formula():
    command = ["printf", "time,gap,speed\\n0,%s,1\\n1,50,1\\n", "{gap}"]
    record = run(formula="always(gap > scenario.gap / 2)", scenarios={"gap": [90, 130]}, command=command, explore=16)
    assert (record.outcome, record.values["robustness"]) == ("violated", -15)


def test_a_parameter_does_not_fill_in_for_a_column_that_some_runs_lack():
    def simulator(scenario):
        return {"speed": [1, 1]} | ({"gap": [9, 9]} if scenario["gap"] > 110 else {})

    with pytest.raises(InputError, match="only some runs have a column 'gap'"):
        workbench.simulate("always(gap > speed)", simulator, {"gap": [90, 130]}, **FEW)


def test_a_crash_among_quick_runs_loses_none_and_repeats_none(tmp_path):
    def simulator(scenario):
        with open(tmp_path / "calls", "a") as calls:
            print(scenario["a"], file=calls)
        if scenario["a"] in (150, 151, 290):
            os._exit(1)
        return {"y": [scenario["a"]]}

    formula = parse_formula("y >= 0")
    workers = Workers(
        Function(simulator), TraceReader(formula, ["a"], Layout()), TrialJudge(formula, Options()), None, 2, 60
    )
    with closing(workers):
        trials = workers([{"a": a, "seed": a} for a in range(300)], math.inf)
    assert [a for a, trial in enumerate(trials) if trial.robustness != a] == [150, 151, 290]
    assert sorted(map(int, (tmp_path / "calls").read_text().split())) == list(range(300))


def test_the_time_can_be_given_its_unit():
    settings = {"formula": "eventually[0, 2s](y > 1)", "scenarios": {"a": [2, 3]}}
    settings["command"] = ["printf", "time,y\\n0,0\\n1000,0\\n2000,%s\\n", "{a}"]
    assert run(**settings, time_unit="ms").outcome == "holds"


def test_a_parameter_is_not_taken_for_the_time():
    assert run(formula="y < T", scenarios={"T": [2, 3]}, command=["printf", "t,y\\n0,1\\n"]).outcome == "holds"


def test_false_in_a_plan_is_false_in_code():
    def brake(scenario):
        return {"time": [0, 1], "gap": [30.5, 30.5 - (0 if scenario["assist"] else scenario["speed"])]}

    def judged(assist, **simulator):
        scenarios, few = {"speed": [40, 50], "assist": assist}, {"search": 0, "explore": 0, "estimate": 2}
        settings = {"formula": "always(gap > 0)", "scenarios": scenarios} | few | simulator
        return workbench.check("simulation", settings, allow_code=True)

    assert judged("false", python=brake).outcome == "violated"
    with pytest.raises(InputError, match="'off' is text"):
        judged("off", python=brake)
    program = "import json; print('time,gap\\n0,1\\n1,%d' % (1 if json.loads(input())['assist'] else -1))"
    assert judged("False", command=[sys.executable, "-c", program]).outcome == "violated"
