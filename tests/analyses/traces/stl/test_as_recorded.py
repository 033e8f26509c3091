import io
import math

import numpy as np
import pytest

import workbench
from analyses.binding.logs import Layout, Needs, Trace, read_traces
from analyses.binding.sampling import Holding
from analyses.traces.stl.offline import judge
from specs.errors import InputError
from specs.expressions.parser import parse_formula

NAN = math.nan


@pytest.fixture
def stl(tmp_path):
    def run(formula, text, **options):
        (tmp_path / "log.csv").write_text(text.replace(" / ", "\n") + "\n")
        return workbench.stl(formula, tmp_path / "log.csv", **options)

    return run


def two_rates(slow, fast=0.0):
    """`b` has a sample in every fourth row."""
    a, b = np.zeros(4 * len(slow)) + fast, np.full(4 * len(slow), NAN)
    b[::4] = slow
    return {"time": np.arange(len(a)) / 4, "a": a, "b": b}


def test_a_fast_signal_is_judged_between_the_samples_of_a_slow_one():
    record = workbench.stl("always(a < b)", two_rates([1] * 6, np.arange(24) == 9))
    assert (record.outcome, record.values["first_violation"]) == ("violated", 2.25)
    assert workbench.stl("always(a < b)", two_rates([1] * 6)).bound["traces"]["held"] == "b"


@pytest.mark.parametrize("lost", [0, 3, 7])
def test_a_lost_sample_of_a_slow_signal_is_not_papered_over(lost):
    log = two_rates(np.where(np.arange(8) == lost, NAN, 1))
    assert workbench.stl("always(a < b)", log).outcome == "inconclusive"
    assert workbench.stl("always(b > 0)", log).outcome == "inconclusive"


@pytest.mark.parametrize("dense", [False, True])
@pytest.mark.parametrize(
    ("kept", "outcome"),
    [
        (lambda row: row % 2 == 0, "holds"),
        (lambda row: np.isin(row % 7, [0, 3]), "holds"),  # every 3.5 rows
        (lambda row: row % 4 != 2, "inconclusive"),
        (lambda row: (row < 10) | (row % 5 == 0), "inconclusive"),
        (lambda row: (row % 2 == 0) | (row > 190), "inconclusive"),
        (lambda row: row != 50, "inconclusive"),
    ],
)
def test_dropouts_are_no_slower_rate(kept, outcome, dense):
    row = np.arange(200)
    log = {"time": row / 100, "x": np.where(kept(row), 1, NAN), "y": row, "unused": np.where(row % 10, NAN, 1)}
    assert workbench.stl("always(x > 0)", log, dense=dense).outcome == outcome


def test_a_slow_signal_may_jitter():
    row = np.arange(5001)
    time = row + np.random.default_rng(0).uniform(-0.35, 0.35, len(row))
    assert workbench.stl("always(x > 0)", {"time": time, "x": np.where(row % 2, NAN, 1), "y": row}).outcome == "holds"


def test_a_held_value_is_not_the_next_sample():
    with pytest.raises(InputError, match="write a window"):
        workbench.stl("eventually(a == 0 and b and next b)", two_rates([0, 1, 0, 0]))


def test_a_stale_value_answers_no_trigger():
    log = two_rates([1, 1, 1, 1, 1, NAN, NAN, NAN, NAN, 1], np.arange(40) == 25)
    assert workbench.stl("always(a -> b)", log, dense=True).outcome == "inconclusive"
    assert workbench.stl("always(a -> b)", log, max_gap=5).outcome == "holds"


@pytest.mark.parametrize("options", [{}, {"dense": True}, {"max_gap": "inf"}])
def test_an_odd_empty_cell_or_a_written_nan_is_still_missing(stl, options):
    assert stl("always(x < 2)", "t,x,y / 0,1,1 / 1,,1 / 2,1,1 / 3,1,1 / 4,1,1", **options).outcome == "inconclusive"
    assert stl("always(x < 2)", "t,x / 0,1 / 1, / 2,1 / 3, / 4,1 / 5, / 6,1", **options).outcome == "inconclusive"
    slow = "t,x,y / 0,1,1 / 1,,1 / 2,NaN,1 / 3,,1 / 4,1,1 / 5,,1 / 6,1,1"
    assert stl("always(x < 2)", slow, **options).outcome == "inconclusive"


@pytest.mark.parametrize("even", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_no_sample_is_lost_and_each_value_is_the_latest(seed, even):
    random = np.random.default_rng(seed)
    owner, time = random.integers(3, size=90), np.cumsum(random.random(90) < 0.8).astype(float)
    log = {name: np.where(owner == at, np.arange(90.0), NAN) for at, name in enumerate("abc")}
    holding = Holding(max_gap=math.inf, even=even)
    (trace,) = read_traces(log | {"time": time}, "log", Needs(tuple(log)), Layout(run="none"), holding)
    assert (np.diff(trace.time) > 0).all()
    for name, given in log.items():
        values = trace.signals[name]
        assert set(values[~np.isnan(values)]) == set(given[~np.isnan(given)])
        own_time = time[~np.isnan(given)]
        for instant, value in zip(trace.time, values, strict=True):
            if instant > own_time[0] + 0.5:
                assert own_time[own_time < instant - 0.5].max() <= time[int(value)] <= instant + 0.5


EVENTS = "time,x / 0,0 / 1,0 / 2,5 / 2,1 / 3,1 / 4,1 / 4,1"


@pytest.mark.parametrize("dense", [False, True])
def test_the_values_before_and_after_an_event_both_count(stl, dense):
    assert stl("always(x < 4)", EVENTS, dense=dense).values["robustness"] == -1
    assert stl("always[2,4](x == 1)", EVENTS, dense=dense).outcome == "holds"
    assert stl("always[0,2](x < 4)", "time,x / 0,0 / 0,1 / 1,1 / 2,5 / 3,1", dense=dense).outcome == "violated"


def test_times_that_all_repeat_may_be_two_runs(stl):
    log = "time,x / 0,0 / 0,1 / 1,0 / 1,1 / 2,0 / 2,1"
    with pytest.raises(InputError, match="line 3.*repeats.*run: none"):
        stl("always(x < 2)", log)
    assert stl("always(x < 2)", log, run="none").outcome == "holds"


MODES = "time,mode,brake,wanted / 0,cruise,0,cruise / 1,Brake.,7,brake / 2,brake,9,brake / 3,stop,0,brake"


def test_states(stl):
    assert stl('always(mode == "brake" -> brake >= 2)', MODES).values["robustness"] == 5
    assert 'with mode = "stop"' in stl('always("stop" != mode)', MODES).reason
    assert stl("always(mode == wanted)", MODES).values["first_violation"] == 3
    assert stl('always(mode == "fault" -> brake >= 2)', MODES).reason.startswith("Vacuous")
    assert any('"fault"' in line for line in stl('always(mode != "fault")', MODES).assumptions)
    assert stl('always(mode != "fault")', MODES.replace("stop", "")).outcome == "inconclusive"


@pytest.mark.parametrize(
    ("written", "logged", "outcome"),
    [(written, "fault", "inconclusive") for written in ("fualt", "falt", "vault", "faults", "fault_2", "Mode.FAULT")]
    + [
        ("fault", "MODE_FAULT", "inconclusive"),
        ("fualt", "MODE_FAULT", "inconclusive"),
        ("emergency stop", "EmergencyStop", "inconclusive"),
        ("brake", "braking", "inconclusive"),
        ("error", "ERR", "inconclusive"),
        ("E1", "E01", "inconclusive"),
        ("E1", "E2", "holds"),
        ("R", "D", "holds"),
        ("off", "on", "holds"),
        ("invalid", "valid", "holds"),
        ("fault", "NO_FAULT", "holds"),
        ("fault", "default", "holds"),
        ("MODE_FAULT", "MODE_AUTO", "holds"),
    ],
)
def test_a_state_that_the_log_spells_in_another_way_is_no_pass(stl, written, logged, outcome):
    formula, log = f'always(mode != "{written}")', f"time,mode\n0,idle\n1,{logged}\n2,idle"
    assert stl(formula, log).outcome == workbench.stl(formula, io.BytesIO(log.encode())).outcome == outcome


@pytest.mark.parametrize(
    ("formula", "outcome"),
    [
        ('not eventually("stpo" == mode)', "inconclusive"),
        ('always(if(mode == "stpo", 9, brake) < 10)', "inconclusive"),
        ('always(mode != "stpo" and brake < 8)', "violated"),
        ('always(mode == "cruise" or mode == "brake" or mode == "stop" or mode == "stopping")', "holds"),
    ],
)
def test_a_doubtful_state_counts_where_its_absence_helps(stl, formula, outcome):
    assert stl(formula, MODES).outcome == outcome


def test_a_rate_needs_the_unit_of_a_clock_that_may_count_milliseconds():
    log = {"time": [0, 10, 20, 30], "y": [0, 1, 2, 3]}
    with pytest.raises(InputError, match="milliseconds"):
        workbench.stl("always(rate(y) < 50)", log)
    assert workbench.stl("always(rate(y) < 50)", log, time_unit="ms").values["robustness"] == -50


@pytest.mark.parametrize(
    "log",
    [MODES.replace(" / ", "\n"), '{"t": 0, "mode": "go"}\n{"t": 1}\n{"t": 2, "mode": "go"}\n{"t": 3, "mode": "stop"}'],
)
def test_states_in_a_stream(log):
    alarms = []
    workbench.stl('always(mode != "Stop")', io.BytesIO(log.encode()), on_alarm=alarms.append)
    assert [(alarm.time, alarm.signals) for alarm in alarms] == [(3, {"mode": "stop"})]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("always(mode == stop)", "in quotes"),
        ('always(mode == "wanted")', "a state or the column"),
        ("always(mode > 1)", "not a number"),
        ('always(brake != "stop")', "no column 'stop'"),
        ("always(rate(brake + 1) > 0)", "one signal"),
        ("always(prev(abs(brake)) <= brake)", "prev takes one signal"),
    ],
)
def test_what_cannot_be_meant_is_refused(stl, formula, message):
    with pytest.raises(InputError, match=message):
        stl(formula, MODES)


@pytest.mark.parametrize(
    "log",
    [
        "Time,y / 0 sec,0 / 0.1 sec,0 / 0.2 sec,3 / 0.3 sec,9",
        "Time;y / 0 ms;0 / 100ms;0 / 0,2 s;3 / 0.005 min;9",
        "time,y / 0 days 00:00:00,0 / 0 days 00:00:00.100000,0 / 0 days 00:00:00.200000,3 / 0 days 00:00:00.300000,9",
        "time,y / -1 days +23:59:59.900000,0 / 0 days 00:00:00,0 / 0 days 00:00:00.1,3 / 0 days 00:00:00.2,9",
        "%time,y / 1700000000000000000,0 / 1700000000100000000,0 / 1700000000200000000,3 / 1700000000300000000,9",
        "time,y / ,- / 0 s,0 / 0.1 s,0 / 0.2 s,3 / 0.3 s,9",
        "time,y / -,- / 0,0 / 0.1,0 / 0.2,3 / 0.3,9",
        "time,y / ----,--- / 0,0 / 0.1,0 / 0.2,3 / 0.3,9",
        "time,y / ms,--- / 0,0 / 100,0 / 200,3 / 300,9",
    ],
)
def test_times_as_tools_write_them(stl, log):
    formula, stream = "eventually[0,0.2s](y > 1)", io.BytesIO(log.replace(" / ", "\n").encode())
    assert stl(formula, log).values["robustness"] == workbench.stl(formula, stream).values["robustness"] == 2


RAMP = {"time (ms)": [0, 500, 1000, 2000], "y": [1, 2, 4, 5], "x": [9, 0, 0, 0]}


@pytest.mark.parametrize(
    ("formula", "outcome", "robustness"),
    [
        ("always(y > prev(y))", "holds", 1),
        ("always(rate(y) <= 3)", "violated", -1),
        ("always(abs(rate(rate(y))) < 5)", "holds", 1),
        ("always(y - prev(prev(y)) >= 3)", "holds", 0),
        ("always(rate(y) > 0 and x < 5)", "violated", -4),
        ("always(rate(y) > 3 -> x < 1)", "holds", 1),
        ("eventually(rate(y) > 3)", "holds", 1),
        ("eventually[0,1s](rate(y) < 1)", "violated", -1),
        ("always[0,0](rate(y) > 0)", "inconclusive", None),
        ("always(x -> eventually[0,1s](rate(y) < 0))", "inconclusive", None),
        ("always(prev(x) -> y > 0)", "holds", 1),
    ],
)
def test_changes(formula, outcome, robustness):
    record = workbench.stl(formula, RAMP)
    assert (record.outcome, record.values.get("robustness")) == (outcome, robustness)


def test_a_change_is_between_a_signals_own_samples():
    assert workbench.stl("always(rate(b) + a == 2)", two_rates([0, 2, 4, 6, 8])).outcome == "holds"
    assert workbench.stl("always(b - prev(b) > a)", two_rates([0, 2, 4, 6, 8])).values["robustness"] == 2


@pytest.mark.parametrize("y", [[1], [NAN, 1, 1], [1, NAN, 1], [1, 1, NAN]])
def test_a_change_of_a_missing_value_is_unknown(y):
    assert workbench.stl("always(rate(y) < 1)", {"time": range(len(y)), "y": y}).outcome == "inconclusive"


@pytest.mark.parametrize("block", [1, 2, 7, 1000])
def test_changes_agree_with_numpy_across_blocks(block):
    random = np.random.default_rng(block)
    time, y = np.cumsum(random.uniform(1, 2, 60)), random.normal(size=60)
    second = np.diff(np.diff(y) / np.diff(time)) / np.diff(time)[1:]
    found = judge(parse_formula("always(rate(rate(y)) < 9)"), Trace(time, {"y": y}), block=block)
    assert found.robustness == pytest.approx(9 - second.max())


def test_another_signals_event_does_not_hide_a_sample(stl):
    log = "time,a,b / 0,0, / 0,,0 / 1,1, / 1,,0 / 2,,1 / 2,,2 / 2,1, / 3,3, / 3,,2 / 4,4, / 4,,2 / 5,5, / 5,,2"
    assert stl("always(rate(a) > 0.5 and b < 9)", log).values["robustness"] == -0.5


def test_a_length_of_time_needs_a_unit_where_the_logs_suggest_several(stl):
    formula, cells = "eventually[0,200](y > 0)", "time,y / 0 ms,0 / 500 ms,0 / 1000 ms,1"
    for attempt in (
        lambda: stl(formula, cells),
        lambda: stl("always(y < 2)", cells, max_gap=200),
        lambda: workbench.stl(formula, io.BytesIO(cells.replace(" / ", "\n").encode())),
        lambda: stl(formula, "time,y / 00:00:00,0 / 00:00:01,1", time_unit="ms"),
        lambda: workbench.stl(formula, [{"time_ms": [0, 100], "y": [0, 1]}, {"time": [0, 1], "y": [0, 1]}]),
    ):
        with pytest.raises(InputError, match="could count ms or s"):
            attempt()
    assert stl("eventually[0,200ms](y > 0)", cells).outcome == "violated"


def test_logs_must_agree_on_a_signals_unit():
    with pytest.raises(InputError, match="'v' is in m/s here, but in km/h"):
        workbench.stl("always(v < 50)", [{"v (km/h)": [40, 41]}, {"v (m/s)": [30, 31]}])


@pytest.mark.parametrize("units", ["mW MW", "MOhm mohm", "mΩ MΩ"])
def test_milli_is_not_mega(units):
    with pytest.raises(InputError, match="nothing is converted"):
        workbench.stl("always(v < 50)", [{f"v ({unit})": [40, len(unit)]} for unit in units.split()])


@pytest.mark.parametrize("units", ["m/s M/S", "MPH mph", "Metres metres", "kW KW"])
def test_other_letter_case_is_the_same_unit(units):
    assert workbench.stl("always(v < 50)", [{f"v ({unit})": [40, 41]} for unit in units.split()]).outcome == "holds"
