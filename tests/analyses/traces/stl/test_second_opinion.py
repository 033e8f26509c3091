import json
import random
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import workbench
from analyses.traces.stl import second_opinion, visitor, watch
from reports.render import REPORT_FILES
from specs.errors import EvidenceError
from tests.support.stl import random_formula
from workbench.cli import main

needs_rtamt = pytest.mark.skipif(not find_spec("rtamt"), reason="rtamt needs a Python below 3.13")
FORMULA = "always(x > 0 -> eventually[0,3](y > 1))"


@pytest.fixture
def plan(tmp_path, monkeypatch):
    for module in ("workbench.api.run", "reports.consistency"):
        monkeypatch.setattr(f"{module}.render_reports", lambda *_: dict.fromkeys(REPORT_FILES, b""))
    monkeypatch.setattr("analyses.known_answers.require_passed", list)
    rows = "".join(f"{at},{int(at % 10 == 0)},{2 * (at % 10 == 2 and at != 20_002)}\n" for at in range(30_000))
    (tmp_path / "log.csv").write_text(f"time,x,y\n{rows}")
    asked = {"id": "R", "text": "It answers.", "stl": {"formula": FORMULA, "traces": "log.csv"}}
    (tmp_path / "plan.yaml").write_text(json.dumps({"requirements": [asked]}))
    return tmp_path


def run(folder):
    status = main(["run", str(folder / "plan.yaml"), "--out", str(folder / "out"), "--jobs", "1", "--no-cache"])
    return status, json.loads((folder / "out/evidence.json").read_text())["records"][0]


@needs_rtamt
@pytest.mark.parametrize("written_with_rtamt", [True, False])
def test_the_record_says_what_was_confirmed_and_rechecks_on_the_other_python(plan, monkeypatch, written_with_rtamt):
    monkeypatch.setattr(second_opinion, "find_spec", lambda name: written_with_rtamt or None)
    status, record = run(plan)
    expected = "10000 of the 30000 samples of log.csv: 15000 to 24999 s, around the deciding instant 20000 s."
    assert status == 1
    assert record["details"]["second_opinion"].endswith(expected if written_with_rtamt else "below 3.13.")
    monkeypatch.setattr(second_opinion, "find_spec", lambda name: not written_with_rtamt or None)
    assert next(each for each in workbench.recheck(plan / "out", jobs=1) if each.id == "R").outcome == "holds"


@needs_rtamt
def test_a_fault_in_a_kernel_ends_the_run_with_status_4(plan, monkeypatch):
    right = visitor.until
    monkeypatch.setattr(
        visitor, "until", lambda left, goal, first, stop: right(left, goal, first, stop * 0 + len(goal))
    )
    status, record = run(plan)
    assert (status, record["outcome"]) == (4, "error")
    assert "stock rtamt disagrees about 'eventually[0,3](y > 1)'" in record["reason"]


@needs_rtamt
def test_a_fault_between_blocks_is_caught(monkeypatch):
    data = {"time": np.arange(70_000), "x": np.r_[1, np.zeros(69_999)], "y": np.r_[np.zeros(69_999), 1]}
    formula = "always(y > 0 -> once(x > 0))"
    assert workbench.stl(formula, data, cross_check=True).values["samples_cross_checked"] == 70_000
    monkeypatch.setattr(watch.Evaluation, "summary", lambda *_: {})
    with pytest.raises(EvidenceError, match="disagrees"):
        workbench.stl(formula, data, cross_check=True)


@needs_rtamt
@pytest.mark.parametrize("seed", range(4))
def test_right_kernels_are_never_contradicted(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(second_opinion, "THOROUGH", (12, 10_000))
    confirmed = 0
    for _ in range(25):
        time = np.cumsum(rng.choices(rng.choice([[1], [1], [1, 1, 2, 5]]), k=rng.randint(1, 30)))
        data = {name: rng.choices([np.nan, *list(range(-1, 4)) * 6], k=len(time)) for name in "xy"}
        formula = rng.choice(["{}", "always({})"]).format(random_formula(rng, 3))
        confirmed += workbench.stl(formula, {"time": time, **data}, cross_check=True).values["samples_cross_checked"]
    assert confirmed > 100


def test_a_verdict_needs_no_rtamt():
    code = "import sys, workbench; sys.modules['rtamt'] = None; r = workbench.stl('always(x > 0)', {'x': [1, 2]})"
    assert subprocess.check_output([sys.executable, "-c", f"{code}; print(r.outcome)"], text=True) == "holds\n"


@needs_rtamt
def test_it_covers_states_changes_and_held_signals():
    log = {"time": range(8), "mode": ["on", "off"] * 4, "y": [0, None, 1, None, 2, None, 3, None]}
    log["y"] = np.array(log["y"], float)
    record = workbench.stl('always(mode == "on" -> rate(y) < 1)', log, cross_check=True)
    assert (record.outcome, record.values["samples_cross_checked"]) == ("holds", 8)


@needs_rtamt
@pytest.mark.parametrize(
    ("formula", "instant", "confirmed"),
    [
        ("eventually(y > 0)", 400, True),
        ("always(y > -2)", 0, True),
        ("always(y >= -1)", 0, False),
        ("always[0,0](y < 2 until[0,500] y > 0)", 0, False),
        ("always[300,300](once(time < 1))", 300, False),
    ],
)
def test_it_says_whether_it_confirms_the_deciding_instant(monkeypatch, formula, instant, confirmed):
    monkeypatch.setattr(second_opinion, "THOROUGH", (50, 100_000))
    log = {"time": np.arange(600), "y": np.where(np.arange(600) == 400, 1, -1)}
    record = workbench.stl(formula, log, cross_check=True)
    assert record.outcome == "holds"
    assert f"deciding instant {instant} s" in record.details["second_opinion"]
    assert ("does not confirm" not in record.details["second_opinion"]) == confirmed


@needs_rtamt
def test_a_fault_in_comparing_states_is_caught(monkeypatch):
    monkeypatch.setitem(visitor.FUNCTIONS, "!=", np.equal)
    with pytest.raises(EvidenceError, match="disagrees"):
        workbench.stl('always(mode != "fault")', {"mode": ["on", "fault"]}, cross_check=True)
