import io
import json

import numpy as np
import onnx
import pytest

import workbench
from analyses.monitors import storage
from specs.errors import InputError
from tests.support.models import dense_model
from tests.support.monitors import DESIGN, DEVIATION, PERIOD, SMOOTHER, as_lines, deviations, level_run, level_runs
from tests.support.recorders import write_mdf
from workbench.cli import main

CALM = level_run(300) | {"level": level_run(300)["truth"]}


def changed(samples, value):
    level = CALM["level"].copy()
    level[samples] = value
    return CALM | {"level": level}


def both_ways(path, run, **options):
    events = []
    live = workbench.monitor(path, stream=as_lines(run), on_event=events.append, **options)
    recorded = workbench.monitor(path, run, **options)
    assert live.outcome == recorded.outcome
    assert live.values["unscored_windows"] == recorded.values["unscored_windows"]
    assert live.values["alarms"] == recorded.values["alarms"]
    json.dumps([live.to_json(), recorded.to_json(), events], allow_nan=False)
    return recorded, events


def test_a_calm_run_is_silent(deviation):
    record, events = both_ways(deviation, CALM)
    assert (record.outcome, record.values["windows"], events) == ("holds", 58, [])


def test_an_outlier_raises_one_alarm_at_its_time(deviation):
    record, events = both_ways(deviation, changed(20, 15))
    assert (record.outcome, record.values["alarm_windows"]) == ("violated", 3)
    assert [(event["event"], event["time"]) for event in events] == [("alarm", 20 * PERIOD)]


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (changed(20, np.nan), "a missing value"),
        (changed(slice(20, 24), CALM["level"][20]), "a constant signal"),
        (changed(slice(None), 0), "a constant signal"),
        (changed(20, 1e300), "not a number"),
        ({name: np.delete(values, 20) for name, values in CALM.items()}, "a gap"),
        (CALM | {"time": CALM["time"] / 10}, "another sample rate"),
        (level_run(300, samples=2), "a window needs 3"),
    ],
)
@pytest.mark.parametrize("formula", [None, "always (score < 1)"])
def test_what_cannot_be_scored_is_never_silent(deviation, run, cause, formula):
    record, events = both_ways(deviation, run, formula=formula)
    assert record.outcome == "inconclusive"
    assert events[0]["event"] == "unscored" and cause in events[0]["cause"]


def test_a_short_run_among_others_is_not_passed(deviation):
    for formula in (None, "always (score < 1)"):
        assert workbench.monitor(deviation, [CALM, level_run(1, 2)], formula=formula).outcome == "inconclusive"


@pytest.mark.parametrize("clock", ["time", "sim_time", "SimTime (s)"])
@pytest.mark.parametrize("trained_with_time", [True, False])
def test_a_gap_is_found_whatever_the_clock_is_called(deviation, tmp_path, clock, trained_with_time):
    monitor = storage.load(deviation)
    storage.save(monitor if trained_with_time else monitor.changed(period=None, max_gap=None), tmp_path / "m.zip")
    run = {clock: CALM["time"] + 3600 * (np.arange(60) > 30), "level": CALM["level"]}
    record, events = both_ways(tmp_path / "m.zip", run)
    assert (record.outcome, "a gap" in events[0]["cause"]) == ("inconclusive", True)


def test_a_unit_or_a_period_can_be_given(deviation):
    level = {"level": CALM["level"]}
    assert both_ways(deviation, level | {"time": CALM["time"] * 1000}, time_unit="ms")[0].outcome == "holds"
    outcomes = [both_ways(deviation, level, period=period)[0].outcome for period in ("500ms", "5s")]
    assert outcomes == ["holds", "inconclusive"]


def test_a_formula_that_no_alarm_could_break_is_vacuous(deviation):
    assert both_ways(deviation, changed(20, 15), formula="always (alarm <= 1)")[0].outcome == "inconclusive"


def test_times_in_another_unit_or_none_at_all(deviation):
    for clock in ({"time (ms)": CALM["time"] * 1000}, {}):
        assert both_ways(deviation, clock | {"level": CALM["level"]})[0].outcome == "holds"


@pytest.mark.parametrize(
    ("formula", "outcome"),
    [
        ("always eventually[0, 2] (alarm < 0.5)", "holds"),
        ("always eventually[0, 1] (alarm < 0.5)", "violated"),
        ("always (alarm < 0.5 implies abs(smooth - truth) < 0.2)", "holds"),
        ("always (abs(smooth - truth) < 0.2)", "violated"),
    ],
)
def test_a_formula_sees_alarms_outputs_and_columns(deviation, formula, outcome):
    assert both_ways(deviation, changed(20, 15), formula=formula)[0].outcome == outcome


def test_a_stream_gives_each_score_before_its_next_row(deviation):
    run, events = level_run(301), []

    def lines():
        for number, line in enumerate(as_lines(run)):
            assert sum(event["event"] == "window" for event in events) == max(number - 3, 0)
            yield line

    workbench.monitor(deviation, stream=lines(), on_event=events.append, windows=True)
    scores = [event["signals"]["score"] for event in events if event["event"] == "window"]
    assert scores == pytest.approx(deviations(run), abs=1e-5)


def test_a_log_as_a_spreadsheet_saves_it(deviation, tmp_path):
    header, *rows = (line.replace(",", ";").replace(".", ",") for line in as_lines(changed(20, 15)))
    (tmp_path / "log.csv").write_text("\r\n".join(["Tank 4", "", header.upper(), *rows, ";;"]), encoding="utf-8-sig")
    assert workbench.monitor(deviation, tmp_path / "log.csv").values == both_ways(deviation, changed(20, 15))[0].values


def test_a_stream_whose_time_runs_backwards_is_refused(deviation):
    with pytest.raises(InputError, match="line 3"):
        workbench.monitor(deviation, stream=["time,level", "1,10", "0,10"])


def test_the_command_from_training_to_a_stream(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    onnx.save(SMOOTHER, "smoother.onnx")
    (tmp_path / "design.yaml").write_text("baseline: smoother.onnx\ninputs: [level]\nepochs: 5\n")
    for folder, runs in {"train": level_runs(0, 4), "calibrate": level_runs(10, 4), "test": level_runs(20, 4)}.items():
        (tmp_path / folder).mkdir()
        for number, run in enumerate(runs):
            (tmp_path / folder / f"{number}.csv").write_text("\n".join(as_lines(run)))
    assert main(["monitor", "train", "design.yaml", "train", "-o", "a.zip"]) == 0
    assert main(["monitor", "train", "design.yaml", "train", "-o", "b.zip", "--name", "b", "--seed", "1"]) == 0
    assert main(["monitor", "calibrate", "a.zip", "calibrate"]) == 2
    assert "--span" in capsys.readouterr().err
    assert main(["monitor", "calibrate", "a.zip", "calibrate", "--span", "3", "--with", "b.zip", "-o", "m.zip"]) == 0
    capsys.readouterr()
    assert main(["monitor", "assess", "m.zip", "test", "--faults", "zero", "bias=2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["values"]["detection_rate.bias"] == 1
    assert main(["monitor", "run", "m.zip", "test/0.csv", "--formula", "always (b.score < 50)"]) == 0
    capsys.readouterr()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO("\n".join(as_lines(changed(20, 15))).encode())))
    assert main(["monitor", "run", "m.zip"]) == 1
    assert [json.loads(line)["event"] for line in capsys.readouterr().out.splitlines()] == ["alarm", "end"]


@pytest.mark.parametrize("formula", [None, "always (alarm < 1)"])
def test_a_faulty_run_cannot_pass_by_the_threshold_that_it_set(deviation, tmp_path, formula):
    path, faulty = tmp_path / "spoilt.zip", changed(20, 15)
    workbench.calibrate_monitor(deviation, [*level_runs(100, 19), faulty], path)
    with pytest.raises(InputError, match="calibrated the monitor"):
        workbench.monitor(path, faulty, formula=formula)
    assert workbench.monitor(path, faulty, formula="always (smooth < 11)").outcome == "violated"


def test_a_formula_in_seconds_refuses_milliseconds_since_1970(deviation):
    run = CALM | {"time": 1.7e12 + 1000 * CALM["time"]}
    for source in ({"runs": run}, {"stream": as_lines(run)}):
        with pytest.raises(InputError, match="too late for seconds"):
            workbench.monitor(deviation, formula="always[0,10s] (level < 20)", **source)


@pytest.mark.parametrize("line_end", ["\r", "\r\n"])
def test_stdin_may_have_any_line_ends(deviation, monkeypatch, line_end):
    content = line_end.join(as_lines(changed(20, 15))).encode("utf-8-sig")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content), encoding="ascii", newline="\n"))
    assert main(["monitor", "run", str(deviation)]) == 1


@pytest.mark.parametrize("formula", ["always (fault < 1)", "always (fault -> alarm)"])
def test_a_formula_on_the_log_sees_the_rows_before_the_first_window(deviation, formula):
    rows = np.arange(len(CALM["level"]))
    run = changed(20, 15) | {"fault": 1.0 * (rows == 20) * ("alarm" in formula)}
    assert both_ways(deviation, run, formula=formula)[0].outcome == "holds"
    assert both_ways(deviation, run | {"fault": run["fault"] + (rows == 1)}, formula=formula)[0].outcome == "violated"


def test_a_recording_with_a_slow_state_beside_the_monitored_signal(deviation, tmp_path):
    log = tmp_path / "log.jsonl"
    rows = [
        {"time": time, "level": level}
        for time, level in zip(CALM["time"].tolist(), changed(20, 15)["level"], strict=True)
    ]
    rows += [{"time": (at + 0.3) * PERIOD, "mode": "test" if 15 <= at < 25 else "duty"} for at in range(0, 59, 5)]
    log.write_text("\n".join(map(json.dumps, sorted(rows, key=lambda row: row["time"]))))
    assert workbench.monitor(deviation, log, formula='always(alarm -> mode == "test")').outcome == "holds"
    assert workbench.monitor(deviation, log, formula='always(alarm -> mode == "duty")').outcome == "violated"
    recorded = write_mdf(tmp_path / "log", {"tank": (CALM["time"], {"level": changed(20, 15)["level"]})})
    assert workbench.monitor(deviation, recorded).values == workbench.monitor(deviation, changed(20, 15)).values


def test_a_monitor_keeps_the_units_of_its_runs(tmp_path):
    def in_unit(run, unit):
        return {"time": run["time"], f"level ({unit})": run["level"], "truth": run["truth"]}

    path, design = tmp_path / "m.zip", DESIGN | {"imported": {"path": DEVIATION, "gives": "score"}}
    workbench.train_monitor(design, [in_unit(run, "cm") for run in level_runs(0, 2)], path)
    workbench.calibrate_monitor(path, level_runs(100, 19))
    assert both_ways(path, in_unit(CALM, "cm"))[0].outcome == "holds"
    metres = in_unit(CALM | {"level": changed(20, 15)["level"] / 100}, "m")
    for use in (workbench.monitor, workbench.assess_monitor, workbench.calibrate_monitor):
        with pytest.raises(InputError, match="'level' is in m here, but in cm"):
            use(path, metres)
    with pytest.raises(InputError, match="'level' is in m here, but in cm"):
        workbench.monitor(path, stream=as_lines(metres))


@pytest.mark.parametrize(("first", "outcome"), [(1, "inconclusive"), (30, "inconclusive"), (60, "holds")])
def test_a_short_window_finds_a_gap_in_a_stream_without_a_trained_period(tmp_path, first, outcome):
    path, mean = tmp_path / "m.zip", dense_model([(np.full((1, 2), 0.5), np.zeros(1))])
    design = {"baseline": mean, "inputs": ["level"], "tensors": [], "imported": {"path": mean, "gives": "score"}}
    workbench.train_monitor(design, {"level": level_run(0)["level"]}, path)
    workbench.calibrate_monitor(path, {"level": level_run(1)["level"] + 9}, percentile=100)
    run = CALM | {"time": CALM["time"] + 3600 * (np.arange(60) >= first)}
    assert workbench.monitor(path, run).outcome == workbench.monitor(path, stream=as_lines(run)).outcome == outcome
