"""A pass shows that it could have failed."""

import io
import json
import random

import numpy as np
import pytest

import workbench
from analyses.binding.logs import Trace
from analyses.traces.stl.offline import judge
from analyses.traces.stl.tautology import cannot_fail
from specs.expressions.parser import parse_formula
from tests.support.stl import random_formula

SPELLINGS = [
    "always(req -> eventually[0,2] ack)",
    "always(not req or eventually[0,2] ack)",
    "always(eventually[0,2] ack or not req)",
    "always(req <= 0 or eventually[0,2] ack)",
    "always(req == 0 or not always[0,2](ack == 0))",
    "always not (req and not eventually[0,2] ack)",
    "always not (req and always[0,2] not ack)",
    "not eventually(req and always[0,2](ack <= 0))",
    "always(req -> (ack < 5 until[0,2] ack))",
    "always(ack < 5 -> (req -> eventually[0,2] ack))",
    "always(ack < 5 and (req -> eventually[0,2] ack))",
]
AT_ONCE = [
    "always(not req or ack)",
    "always(ack or not req)",
    "always(req <= 0 or ack > 0)",
    "always(ack > 0 or req <= 0)",
    "always not (req and not ack)",
    "always not (ack == 0 and req)",
    "not eventually req or eventually[0,5] ack",
    "always(not req) or eventually[0,5] ack",
]


def log(req=(), ack=(), length=10):
    time = np.arange(length)
    return {"time": time, "req": np.isin(time, req) * 1, "ack": np.isin(time, ack) * 1}


def outcome(formula, table):
    """The same from a table and from a stream."""
    rows = (dict(zip(table, map(float, row), strict=True)) for row in zip(*table.values(), strict=True))
    stream = io.BytesIO("\n".join(map(json.dumps, rows)).encode())
    [found] = {workbench.stl(formula, source).outcome for source in (table, stream)}
    return found


def runs(*logs):
    joined = {name: np.concatenate([each[name] for each in logs]) for name in logs[0]}
    return joined | {"run": np.repeat(np.arange(len(logs)), len(logs[0]["time"]))}


@pytest.mark.parametrize("formula", SPELLINGS)
def test_a_trigger_must_fire_and_be_answered(formula):
    assert outcome(formula, log([1], [2])) == "holds"
    assert outcome(formula, log([1, 8], [2, 9])) == "holds"
    assert outcome(formula, log([1], [5])) == "violated"
    assert outcome(formula, log([], [2])) == "inconclusive"
    assert outcome(formula, log([1, 8], [2])) == "inconclusive"
    assert "in the trace: at 8 s, the trigger" in workbench.stl(formula, log([1, 8], [2])).reason


@pytest.mark.parametrize("formula", AT_ONCE)
def test_an_implication_without_a_window_needs_its_trigger(formula):
    assert outcome(formula, log([1], [1])) == "holds"
    assert outcome(formula, log([], [1])) == "inconclusive"


def test_nested_triggers_must_fire_together():
    assert outcome("always(req -> (ack -> time < 99))", log([1], [2])) == "inconclusive"


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("always(req -> always[0,5] ack < 5)", "holds"),
        ("always(req -> next ack < 5)", "holds"),
        ("always(req -> s_next ack < 5)", "inconclusive"),
        ("always eventually[0,4] ack", "holds"),
        ("always(eventually[0,4] ack and (req -> once[0,4] ack < 5))", "holds"),
        ("always[0,6](req -> eventually[0,2] ack)", "holds"),
        ("always[0,10](ack < 5)", "inconclusive"),
        ("always(ack < 5 or ack > 7)", "holds"),
        ("eventually(ack or req > 5)", "holds"),
    ],
)
def test_only_what_is_still_awaited_leaves_the_end_open(formula, expected):
    assert outcome(formula, log([1, 9], [2, 6])) == expected


@pytest.mark.parametrize("formula", [*SPELLINGS, *AT_ONCE[:6]])
def test_runs_that_never_triggered_do_not_make_up_a_rate(formula):
    diluted = workbench.stl(formula, runs(*[log([1])] * 5, *[log()] * 95), at_least=0.8)
    assert (diluted.outcome, diluted.values["satisfaction_rate"]) == ("violated", 0)
    assert "the trace, run 0 at 1 s" in diluted.reason
    assert workbench.stl(formula, runs(*[log([1], [1])] * 5, *[log()] * 95), at_least=0.8).outcome == "inconclusive"
    assert workbench.stl(formula, runs(*[log([1], [1])] * 30, *[log()] * 9), at_least=0.8).outcome == "holds"


def test_each_trigger_has_its_own_rate():
    table = runs(*[log([1])] * 5, *[log()] * 95)
    assert (
        workbench.stl("always(time > 1 -> ack < 5) and always(req -> ack)", table, at_least=0.8).outcome == "violated"
    )


def test_runs_of_one_patient_are_not_independent():
    table = runs(*[log([1], [1])] * 60)
    table["patient"] = table["run"] % 3
    assert workbench.stl(SPELLINGS[0], table, at_least=0.9).outcome == "inconclusive"
    assert workbench.stl(SPELLINGS[0], table, at_least=0.9, run="run").outcome == "holds"


@pytest.mark.parametrize(
    "formula",
    [
        "ack < 1",
        "historically(ack < 1)",
        "next(ack < 1)",
        "always(req < 5) and ack < 1",
        "always req < 5 -> ack < 1",
        "req -> eventually[0,2] ack",
    ],
)
def test_the_first_sample_alone_is_no_pass_unless_the_formula_says_so(formula):
    table = log([0, 5], [2])
    assert outcome(formula, table) == "inconclusive"
    assert "always[0,0]" in workbench.stl(formula, table).reason
    if "always" not in formula:
        assert outcome(f"always[0,0]({formula})", table) == "holds"


@pytest.mark.parametrize(
    "formula",
    [
        "always true",
        "always(ack >= ack)",
        "always(abs(ack - req) >= 0)",
        "always(ack^2 + exp(req) > -1)",
        "always(ack > 0 or ack <= 0)",
        "always(req > 0.5 -> req > 0)",
        "always(req -> eventually[0,2] req)",
        "always(req and ack -> once ack)",
        "always eventually[1,2](max(req, ack) >= req)",
        "not eventually(ack > 5 and ack < 3)",
        "eventually req -> eventually req",
    ],
)
def test_a_formula_that_no_trace_could_fail_is_no_pass(formula):
    assert outcome(formula, log([1], [1])) == "inconclusive"
    assert "no trace could fail" in workbench.stl(formula, log([1], [1])).reason


def test_a_known_range_can_make_a_formula_idle():
    formula = parse_formula("always(alarm <= 1)")
    assert cannot_fail(formula, {"alarm": (0, 1)})
    assert not cannot_fail(formula, {})


def test_what_some_trace_violates_is_never_said_to_be_idle():
    rng, violated = random.Random(0), 0
    for _ in range(120):
        formula = parse_formula(random_formula(rng, 2))
        signals = {name: np.array([rng.randint(-1, 4) for _ in range(12)], float) for name in "xy"}
        if judge(formula, Trace(np.arange(12.0), signals)).high < 0:
            violated += 1
            assert not cannot_fail(formula, {}), str(formula)
    assert violated > 20


def test_a_window_that_holds_one_sample_is_no_pass():
    table = {"time_ms": np.arange(0, 5000, 100), "x": np.arange(50)}
    assert outcome("always[0,5](x < 9)", table) == "inconclusive"
    assert outcome("not eventually[0,5](x > 9)", table) == "inconclusive"
    assert outcome("eventually[0,5](x < 9)", table) == "holds"
    assert outcome("always[0,100](x < 9)", table) == "holds"


@pytest.mark.parametrize(
    ("formula", "hollow", "real"),
    [
        ("eventually historically[0,3] ack", log(ack=[0]), log(ack=[4, 5, 6, 7])),
        ("eventually not once[0,3](ack == 0)", log(ack=[0]), log(ack=[0, 1, 2, 3])),
        ("not always once[0,3](ack == 0)", log(ack=[0, 1]), log(ack=[4, 5, 6, 7])),
        ("always(req -> eventually[0,5] historically[0,2] ack)", log([0], [0]), log([0], [1, 2, 3])),
        ("eventually[0,5] fall(ack)", log(), log(ack=[2])),
        ("eventually rise(ack)", log(ack=range(10)), log(ack=[2])),
        ("always(rise(req) -> ack < 5)", log(range(10)), log([3])),
        ("eventually(req -> ack)", log([3], [5]), log([3], [3])),
        ("always(if(req > 0, ack, 1) > 0)", log([], [1]), log([1], [1])),
        ("always(if(req <= 0, 0, abs(ack - 1)) < 0.5)", log([], [1]), log([1], [1])),
        ("always not (if(req > 0, 1, 0) * (1 - ack) > 0)", log([], [1]), log([1], [1])),
    ],
)
def test_a_pass_rests_on_something_that_happened(formula, hollow, real):
    assert (outcome(formula, hollow), outcome(formula, real)) == ("inconclusive", "holds")


@pytest.mark.parametrize(
    "formula", ["always historically[0,3](ack < 5)", "eventually(not req or ack)", "always(ack < if(req > 1, 1, 5))"]
)
def test_a_short_past_or_an_untaken_branch_need_not_bar_a_pass(formula):
    assert outcome(formula, log([3])) == "holds"
