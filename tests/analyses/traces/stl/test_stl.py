import io
import json
import os
import threading

import numpy as np
import pytest

import workbench
from specs.errors import InputError
from workbench.cli import main

NAN = float("nan")


def trace(x, y=None, time=None):
    return {"time": np.arange(len(x)) if time is None else time, "x": x, "y": x if y is None else y}


def as_csv(columns):
    return "\n".join([",".join(columns), *(",".join(map(str, row)) for row in zip(*columns.values(), strict=True))])


@pytest.mark.parametrize(
    ("formula", "data", "outcome", "robustness"),
    [
        ("always(8 - x - y >= 6 / 3 * 2)", trace([1, 2]), "holds", 0),
        ("always(x < 2)", trace([1, 2]), "violated", 0),
        ("always(x != 3)", trace([1, NAN, 3]), "violated", 0),
        ("always(x != 3)", trace([1, NAN, 2]), "inconclusive", None),
        ("always(if(x > 0, 1, 2) > 0)", trace([1, NAN]), "inconclusive", None),
        ("always(sqrt(x) >= 0)", trace([1, -1]), "inconclusive", None),
        ("always(x > 0 or y > 0)", trace([NAN, 2, -1], [2, -1, 2]), "holds", 2),
        ("always(x > 0)", trace([1, 1, 1, 1], time=[0, 1, 2, 9]), "inconclusive", None),
        ("always[0,2](x > 0)", trace([1, 1, 1, 1], time=[0, 1, 2, 9]), "holds", 1),
        ("always[0,7](x > 0)", trace([1, 1, 1]), "inconclusive", None),
        ("always[0.2,0.4](x > 0)", trace([-1, -1]), "inconclusive", None),
        ("always(always[0.2,0.4](x > 0))", trace([-1, -1, -1]), "inconclusive", None),
        ("always[0,0.3](x > 0)", trace([1, 1, 1, -2, 1], time=np.arange(5) * 0.1), "violated", -2),
        ("always(eventually[0,9](x > 0))", trace([1, 0, 0]), "inconclusive", None),
        ("always(x > 0 -> eventually[0,1](y > 0))", trace([0, 0, 0, 1], [0, 0, 0, 0]), "inconclusive", None),
        ("always(x > 0 -> eventually[0,1](y > 0))", trace([3, -3, -3, 3], [0, 2, 0, 0]), "inconclusive", None),
        ("always(x > 0 -> eventually[0,1](y > 0))", trace([3, -3, -3, 3], [0, 2, 0, 2]), "holds", 2),
        ("always(x > 0 -> eventually(y > 0))", trace([3, -3, -3], [0, 2, 0]), "holds", 2),
        ("always(x > 0 -> eventually(y > 0))", trace([3, -3, 3], [0, 2, 0]), "inconclusive", None),
        ("always[0,1](x > 0 -> y > 0)", trace([0, 0, 5]), "inconclusive", 0),
        ("always(x > 0 and always[0,2](y > 0))", trace([1, 1, 1, -4], [1, 1, 1, 1]), "violated", -4),
        ("eventually(x > 5)", trace([1, 2]), "inconclusive", None),
        ("not eventually(x > 5)", trace([1, 2]), "holds", 3),
        ("always(x > 0) -> always(y > 0)", trace([4, 4], [1, -1]), "violated", -1),
        ("always(x > 0) -> always(y > 0)", trace([4, -4], [1, -1]), "inconclusive", 4),
        ("x > 0 unless y > 9", trace([1, 2]), "holds", 1),
        ("always(x -> once y)", trace([False, True], [True, False]), "holds", 1),
        ("always[0,2s](x > 0)", {"Time (ms)": [0, 1000, 2000], "x": [1, 1, -1]}, "violated", -1),
        ("always[0,2s](x > 0)", {"time_ms": [0, 1000, 2000], "x": [1, 1, -1]}, "violated", -1),
    ],
)
def test_outcomes_from_a_table_and_from_a_stream(formula, data, outcome, robustness):
    for source in (data, io.BytesIO(as_csv(data).encode())):
        record = workbench.stl(formula, source)
        assert (record.outcome, record.values.get("robustness")) == (outcome, robustness)


def test_dense_time_sees_between_the_samples():
    data = trace([1, -1, 1, 1], time=[0, 1, 3, 5])
    assert workbench.stl("always[2,3](x > 0)", data).outcome == "holds"
    assert workbench.stl("always[2,3](x > 0)", data, dense=True).outcome == "violated"
    assert workbench.stl("x < 5 until[0,3] x >= 5", trace([1, 2, 7, 7]), dense=True).outcome == "holds"
    assert workbench.stl("x < 0 until[0.25,0.5] y > 0", trace([1, 1]), dense=True).outcome == "violated"
    with pytest.raises(InputError, match="discrete time"):
        workbench.stl("next(x > 0)", data, dense=True)


def test_a_failure_is_explained():
    data = trace([0, 0, 1, 0, 0, 0], [9, 9, 1, 3, 2, 9])
    record = workbench.stl("always(x < 7 and (x > 0 -> eventually[0,2](y > 5)))", data)
    assert record.reason == "First violated in the trace at 2 s: 'y > 5' is false at 3 s, with y = 3."
    assert [row[0] for row in record.tables[0].rows][-3:] == ["x > 0", "eventually[0,2](y > 5)", "y > 5"]
    assert {series.kind for series in record.plots[0].series} == {"line", "vspan", "vline", "hline"}
    json.dumps(record.to_json(), allow_nan=False)


def test_the_worst_part_and_the_nearest_miss_are_named():
    assert "'x > 9' is false" in workbench.stl("always(x > 2 and x > 9 and x > 3)", trace([1, 1])).reason
    missed = workbench.stl("eventually[0,2](x > 5)", trace([1, 4, 2, 9]))
    assert missed.reason.endswith("nearest at 1 s: 'x > 5' is false, with x = 4.")


def test_depth_is_limited_after_derived_operators_are_spelt_out():
    assert workbench.stl("always(" + "x > 0 iff " * 42 + "x > 5);", trace([1])).outcome == "violated"
    with pytest.raises(InputError, match="deep"):
        workbench.stl("always(" + "x > 0 iff " * 90 + "x > 5)", trace([1]))


def test_dates_gaps_and_the_command(tmp_path, capsys):
    path = tmp_path / "level.csv"
    path.write_text("Timestamp;level\n" + "".join(f"2026-03-01 10:{m:02}:00;1,5\n" for m in (0, 5, 10, 15, 45)))
    assert main(["stl", "always(level > 1)", str(path)]) == 3
    assert "at 2026-03-01 10:15:00, the samples have a gap of 1800 s" in capsys.readouterr().out
    assert main(["stl", "always(level > 1)", str(path), "--max-gap", "30min", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["values"]["robustness"] == 0.5
    assert main(["stl", "always[0,10min](level > 2)", str(tmp_path)]) == 1
    assert main(["stl", "always(levle > 2)", str(path)]) == 2
    assert "did you mean 'level'" in capsys.readouterr().err


def test_many_runs():
    data = {"time": np.repeat([0, 1], 40), "run": np.tile(np.arange(40), 2), "x": np.tile(np.arange(40.0), 2)}
    record = workbench.stl("always(x > 0.5)", data)
    assert (record.outcome, record.values["satisfaction_rate"]) == ("violated", 39 / 40)
    assert record.intervals["satisfaction_rate"] == pytest.approx((0.8684, 0.9994), abs=1e-4)
    assert record.values["robustness_bound"] == 0.5  # the second lowest: floor(41 * 0.05) = 2
    assert "run 0" in record.reason
    shares = {"80%": "holds", "95%": "inconclusive", "100%": "violated"}
    for share, outcome in shares.items():
        settings = {"formula": "always(x > 0.5)", "traces": data, "at_least": share}
        assert workbench.check("stl", settings).outcome == outcome


def test_a_trigger_must_fire_in_some_run():
    formula = "always(x > 0 -> y > 0)"
    assert workbench.stl(formula, trace([0, 0]), trace([0, 1])).outcome == "holds"
    assert workbench.stl(formula, trace([0, 0]), trace([0, 0])).reason.startswith("Vacuous")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (trace([1, 1, 1], time=[0, 2, 1]), "row 3.*backwards"),
        (trace([1, 1, 1], time=[0, 1, 1]), "repeats"),
        (trace([1, 1, 1], time=[0, 2, 1]) | {"id": [1, 2, 3]}, "backwards"),
        (trace([1, 1], time=[45364.9998842593, 45364.9998958333]), "spreadsheet"),
        ({"Zeit": [0, 1], "x": [1, 1]}, "no time column"),
    ],
)
def test_bad_time_is_refused(data, message):
    with pytest.raises(InputError, match=message):
        workbench.stl("always[0,1](x > 0)", data)


def test_a_period_stands_in_for_time():
    assert workbench.stl("always[0,1s](x > 0)", {"x": [1, 1, -1]}, period="500ms").outcome == "violated"


def test_an_alarm_does_not_wait_for_the_next_row():
    reading, writing = os.pipe()
    alarmed, in_time = threading.Event(), []

    def produce():
        with open(writing, "wb", buffering=0) as pipe:
            pipe.write(b"time,x\n0,1\n1,-1\n")
            in_time.append(alarmed.wait(20))
            pipe.write(b"2,1\n")

    threading.Thread(target=produce).start()
    with open(reading, "rb") as pipe:
        record = workbench.stl("always(x > 0)", pipe, on_alarm=lambda alarm: alarmed.set())
    assert (in_time, record.values["samples"]) == ([True], 3)


def test_the_command_prints_a_stream_as_json_lines(monkeypatch, capsys):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(as_csv(trace([1, -1, -2, 1, -3])).encode())))
    assert main(["stl", "always(x > 0)", "-"]) == 1
    events = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(event["event"], event.get("time")) for event in events] == [("alarm", 1), ("alarm", 4), ("end", None)]


@pytest.mark.parametrize(("column", "outcome"), [("time (d)", "holds"), ("time_s", "violated")])
def test_a_unit_in_the_name_settles_serial_dates(column, outcome):
    data = {column: 45364.25 + np.arange(4) / 86400, "x": [1, 1, 1, 0]}
    assert workbench.stl("always[0,1500ms] x > 0", data).outcome == outcome


DIP = np.where(np.arange(200) == 20, -1, 1)  # after 2 s, at 10 Hz


def file_and_stream(table):
    return table, io.BytesIO(as_csv(table).encode())


@pytest.mark.parametrize("name", ["t/ms", "elapsedMs", "ElapsedMilliseconds", "TimeMS", "clock [ms]"])
def test_a_unit_is_found_however_the_name_joins_it(name):
    for source in file_and_stream({name: 100 * np.arange(200), "x": DIP}):
        assert workbench.stl("always[0,10s](x > 0)", source, time=name).values["first_violation"] == 2000


def test_milliseconds_since_1970_are_not_taken_for_seconds():
    table = {"timestamp": 1_700_000_000_000 + 100 * np.arange(200), "x": DIP}
    for source in file_and_stream(table):
        with pytest.raises(InputError, match="too late for seconds"):
            workbench.stl("always[0,10s](x > 0)", source)
    assert workbench.stl("always[0,10s](x > 0)", table, time_unit="ms").outcome == "violated"
    assert workbench.stl("always[0,10000](x > 0)", table).outcome == "violated"


@pytest.mark.parametrize(
    ("times", "outcome"),
    [
        (["23:59:58", "23:59:59", "00:00:00", "00:00:01"], "holds"),
        (["10:00:00", "10:00:01", "10:00:02", "10:00:03"], "inconclusive"),
        ([f"2024-03-13 10:00:0{second}" for second in range(4)], "holds"),
    ],
)
def test_a_date_column_completes_times_of_day(times, outcome):
    table = {"Date": ["13.03.2024"] * 2 + ["14.03.2024"] * 2, "Time": times, "x": [0, 0, 1, 1]}
    assert workbench.stl("eventually[0,2s](x > 0)", table).outcome == outcome


def test_one_run_of_a_stream_cannot_answer_for_another():
    table = trace([0, 0, 0, 1])
    with pytest.raises(InputError, match="line 4: another run begins"):
        workbench.stl("eventually(x > 0)", io.BytesIO(as_csv(table | {"run": [1, 1, 2, 2]}).encode()))
    assert workbench.stl("eventually(x > 0)", io.BytesIO(as_csv(table | {"run": range(4)}).encode())).outcome == "holds"
