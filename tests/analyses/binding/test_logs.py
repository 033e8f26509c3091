import io

import numpy as np
import pytest

import workbench
from specs.errors import InputError

GAPPED = np.array([0, 1, 2, 3, 3600, 3601])
DIP = np.where(np.arange(200) == 20, -1, 1)


def as_csv(table):
    return "\n".join([",".join(table), *(",".join(map(str, row)) for row in zip(*table.values(), strict=True))])


def file_and_stream(table):
    return table, io.BytesIO(as_csv(table).encode())


@pytest.mark.parametrize("name", ["sim_time", "SimTime", "header.stamp", "uptime_ms", "ros time (s)", "seconds", "ts"])
@pytest.mark.parametrize("beside", [{}, {"step": range(6)}])
def test_a_clock_of_any_name_is_checked_for_gaps(name, beside):
    for source in file_and_stream({name: GAPPED, "gap": [9] * 6} | beside):
        record = workbench.stl("always(gap > 2)", source)
        assert (record.outcome, next(iter(record.bound.values()))["time"]) == ("inconclusive", name)
    assert workbench.stl("always(gap > 2)", {name: np.arange(6), "gap": [9] * 6}).outcome == "holds"


def test_dates_under_any_name_are_the_time():
    table = {"logged": [f"2024-03-01 10:{minute:02}:00" for minute in (0, 1, 2, 40)], "gap": [9] * 4}
    assert workbench.stl("always(gap > 2)", table).outcome == "inconclusive"


def test_a_column_that_only_behaves_like_a_clock_is_asked_about():
    table = {"Zeit": GAPPED, "gap": [9] * 6}
    with pytest.raises(InputError, match="'Zeit' may be the time.*`time`"):
        workbench.stl("always(gap > 2)", table)
    assert workbench.stl("always(gap > 2)", table, period=1).outcome == "holds"
    assert workbench.stl("always(gap > 2)", {"reaction_time": [3, 1, 9, 2], "gap": [9] * 4}).outcome == "holds"


def test_two_clocks_are_refused():
    with pytest.raises(InputError, match="'sim_time' and 'wall_time'"):
        workbench.stl("always(gap > 2)", {"sim_time": range(6), "wall_time": GAPPED, "gap": [9] * 6})


@pytest.mark.parametrize(
    ("name", "start", "step", "window"),
    [
        ("timestamp", 31_250_417, 500_013, "5s"),
        ("timestamp", 31_250_417, 500_013, "5"),
        ("timestamp", 1_200_000_000, 4000, "2h"),
        ("timestamp", 5000, 10, "60s"),
        ("time", 0, 100, "5s"),
        ("sim_time", 0, 20, "1min"),
    ],
)
def test_ticks_are_not_taken_for_seconds(name, start, step, window):
    table = {name: start + step * np.arange(200), "x": DIP}
    for source in file_and_stream(table):
        with pytest.raises(InputError, match="time_unit"):
            workbench.stl(f"always[0,{window}](x > 0)", source)
    assert workbench.stl("always(x > 0)", table).outcome == "violated"


@pytest.mark.parametrize(
    ("name", "start", "step"),
    [("time", 0, 0.1), ("t", 0, 1), ("Time", 0, 300), ("timestamp", 0, 0.02), ("timestamp", 1_700_000_000, 300)],
)
def test_ordinary_seconds_need_no_key(name, start, step):
    for source in file_and_stream({name: start + step * np.arange(200), "x": DIP}):
        assert workbench.stl(f"always[0,{30 * step:g}s](x > 0)", source).outcome == "violated"


def test_runs_are_found_by_their_columns_or_a_time_that_restarts():
    table = {"time": np.tile(np.arange(3), 4), "x": np.arange(12) + 1}
    nested = {"patient": np.arange(12) // 6, "trial": np.arange(12) // 3 % 2}
    for columns, runs_by in (({}, None), (nested, "trial, patient")):
        bound = workbench.stl("always(x > 0)", table | columns).bound["traces"]
        assert (bound["units"], bound["rows"], bound.get("runs_by")) == (4, 12, runs_by)


def test_a_run_counts_once_however_it_is_saved(tmp_path):
    for number in range(20):
        table = {"time": np.arange(5) / 10, "gap": number + 3 + np.arange(5) / 7}
        (tmp_path / f"{number}.csv").write_text(as_csv(table))
        (tmp_path / f"copy {number}.csv").write_text(
            as_csv({"run": [number] * 5, "GAP": table["gap"]} | {"t": table["time"]})
        )
        np.savez(tmp_path / f"{number}.npz", **{name: values.astype(np.float32) for name, values in table.items()})
    record = workbench.stl("always(gap > 2)", tmp_path, at_least=0.9)
    assert (record.outcome, record.values["runs"]) == ("inconclusive", 20)
    assert record.bound["traces"]["repeated_runs"] == "counted once"


def test_runs_that_differ_only_in_other_signals_all_count():
    tables = [{"time": [0, 1], "crash": [0, 0], "speed": [speed, 3]} for speed in range(40)]
    assert workbench.stl("always(crash == 0)", tables, at_least=0.9).outcome == "holds"


def test_a_violation_is_not_lost_as_a_copy():
    tables = [{"time": [0, 1], "gap": [3, gap]} for gap in (2 + 1e-12, 2)]
    assert workbench.stl("always(gap > 2)", tables).outcome == "violated"


def test_a_run_counts_once_whatever_its_clock():
    gap = {"gap": 3 + np.sin(np.arange(9))}
    clocks = [{"time": np.arange(9) / 10}, {"time_ms": 100 * np.arange(9)}, {"time": 50 + np.arange(9) / 10}]
    assert workbench.stl("always(gap > 1)", [clock | gap for clock in clocks]).bound["traces"]["units"] == 1


def test_a_clock_that_the_formula_names_is_still_the_time():
    for source in file_and_stream({"sim_time": GAPPED, "gap": [9] * 6}):
        assert workbench.stl("always(sim_time > 1 -> gap > 2)", source).outcome == "inconclusive"
    for source in file_and_stream({"lap_time": GAPPED}):
        assert workbench.stl("always(lap_time < 4000)", source).outcome == "holds"


def late_answer(count=600):
    """At 10 Hz, the answer comes after 3 s."""
    return {"req": 1 * (np.arange(count) == 100), "ack": 1 * (np.arange(count) == 130)}


@pytest.mark.parametrize(("start", "seconds", "unit"), [(739252, 86400, "d"), (0.5, 86400, "d"), (0, 60, "min")])
def test_days_and_minutes_are_not_taken_for_seconds(start, seconds, unit):
    table = {"time": start + np.arange(600) / 10 / seconds} | late_answer()
    for source in file_and_stream(table):
        with pytest.raises(InputError, match="time_unit"):
            workbench.stl("always(req -> eventually[0,2s] ack)", source)
    assert workbench.stl("always(req -> eventually[0,2s] ack)", table, time_unit=unit).outcome == "violated"
    fast = table | {"time": np.arange(600) / 1000}
    assert workbench.stl("always(req -> eventually[0,2s] ack)", fast).outcome == "holds"


@pytest.mark.parametrize("step", [10, 16.67])
def test_milliseconds_named_time_are_not_taken_for_seconds(step):
    table, formula = {"time": step * np.arange(3000)} | late_answer(3000), "always(req -> always[0,20s] not ack)"
    for source in file_and_stream(table):
        with pytest.raises(InputError, match="milliseconds.*time_unit"):
            workbench.stl(formula, source)
    assert [workbench.stl(formula, table, time_unit=unit).outcome for unit in ("ms", "s")] == ["violated", "holds"]


def test_a_date_written_as_a_number_counts_no_seconds():
    with pytest.raises(InputError, match="time_unit"):
        workbench.stl("eventually[0,1d](x < 0)", {"date": 20240101 + np.arange(28), "x": DIP[:28]})


@pytest.mark.parametrize(
    "clock",
    [
        {"time_boot_ms": 100 * np.arange(600)},
        {"Time in minutes": np.arange(600) / 600},
        {
            "time": [
                f"{(863900 + at) // 864000} days {(863900 + at) // 36000 % 24:02}:{(863900 + at) // 600 % 60:02}:"
                f"{(863900 + at) % 600 / 10:04.1f}"
                for at in range(600)
            ]
        },
    ],
)
def test_clocks_as_tools_write_them(clock):
    for window, expected in ((2.9, "violated"), (3.1, "holds")):
        for source in file_and_stream(clock | late_answer()):
            assert workbench.stl(f"always(req -> eventually[0,{window}s] ack)", source).outcome == expected


def test_a_stream_cannot_hide_a_gap_in_an_unnamed_clock():
    def stream(clock):
        return file_and_stream({"Zeit": clock, "note": ["a"] * 6, "gap": [9] * 6})[1]

    with pytest.raises(InputError, match="'Zeit' may be the time"):
        workbench.stl("always(gap > 2)", stream(GAPPED))
    assert workbench.stl("always(gap > 2)", stream(GAPPED), period=1).outcome == "holds"
    assert workbench.stl("always(gap > 2)", stream(range(6))).outcome == "holds"


def test_one_vehicle_does_not_answer_for_another():
    rows, formula = np.arange(40), "always(req -> eventually[0,2] ack)"
    table = {"time": rows / 2, "vehicle_id": rows % 2, "req": 1 * (rows == 4), "ack": 1 * (rows == 5)}
    with pytest.raises(InputError, match="take turns by 'vehicle_id'"):
        workbench.stl(formula, table)
    assert [workbench.stl(formula, table, run=run).outcome for run in ("vehicle_id", "none")] == ["violated", "holds"]


def test_the_unnamed_dates_that_pandas_writes_are_the_time(tmp_path):
    table = {"": [f"2024-03-01 10:{minute:02}:00" for minute in (0, 1, 2, 40)], "gap": [9] * 4, "speed": [1] * 4}
    (tmp_path / "log.csv").write_text(as_csv(table))
    assert workbench.stl("always(gap > 2)", tmp_path / "log.csv").outcome == "inconclusive"
    assert workbench.stl("always[0,2min](gap > 2)", tmp_path / "log.csv").outcome == "holds"
