import io
import json
import re

import numpy as np
import pytest
import yaml

import workbench
from analyses.context import Context
from analyses.traces.conformance.check import KIND, Settings
from specs.errors import EvidenceError, InputError
from tests.support.checks import rechecked
from tests.support.conformance import SAMPLES, SPRING, as_csv, spring_run, stacked
from tests.support.recorders import write_mcap
from workbench.cli import main

HEALTHY = stacked([spring_run(seed) for seed in range(79)])
FINE, STIFF = spring_run(1000), spring_run(1001, k=5.2)


@pytest.fixture(scope="module")
def thresholds(tmp_path_factory):
    path = tmp_path_factory.mktemp("conformance") / "thresholds.json"
    workbench.conformance(physics=SPRING, calibration=HEALTHY, save=path)
    return path


def without(run, rows):
    return {name: np.delete(values, rows) for name, values in run.items()}


def blanked(run, name, rows):
    values = run[name].copy()
    values[rows] = np.nan
    return run | {name: values}


def test_a_healthy_run_holds_and_a_stiffer_spring_is_named(thresholds):
    assert workbench.conformance(FINE, thresholds=thresholds).outcome == "holds"
    record = workbench.conformance(STIFF, thresholds=thresholds)
    assert record.outcome == "violated"
    assert "k moved most (+" in record.reason
    assert record.values["deviation"] == pytest.approx(0.3, abs=0.08)
    assert any(series.kind == "graph" for plot in record.plots for series in plot.series)


def test_the_rates_and_delays_of_labelled_runs(thresholds):
    labels = np.arange(SAMPLES) >= 30
    kicked = [run | {"x": run["x"] + 0.5 * labels, "broken": labels} for run in map(spring_run, range(100, 110))]
    unnoticed = FINE | {"broken": labels}
    healthy = [spring_run(seed) | {"broken": labels * 0} for seed in range(200, 400)]
    runs = stacked([*kicked, unnoticed, *healthy])
    record = workbench.conformance(runs, thresholds=thresholds, fault="broken", require="false_alarm_rate <= 15%")
    assert record.outcome == "holds"
    assert (record.values["faulty_runs"], record.values["missed"], record.values["healthy_runs"]) == (11, 1, 200)
    assert record.values["median_delay"] == pytest.approx(0.4)  # the next window ends two samples later
    assert len(record.tables[0].rows) == 8
    assert (
        workbench.conformance(runs, thresholds=thresholds, fault="broken", require="missed <= 0").outcome == "violated"
    )


def test_a_requirement_on_faults_is_not_met_by_having_none(thresholds):
    record = workbench.conformance(FINE | {"f": FINE["x"] * 0}, thresholds=thresholds, fault="f", require="missed <= 0")
    assert record.outcome == "inconclusive"


@pytest.mark.parametrize(
    ("run", "cause"),
    [
        (spring_run(5, push=0), "uninformative"),
        (without(FINE, slice(20, 30)), "1 gap, from time 6 s"),
        (blanked(FINE, "x", slice(50, None)), "1 gap"),
        (blanked(FINE, "force", 30), "1 gap"),
        (blanked(FINE, "x", slice(None)), "too few samples"),
        (without(FINE, slice(2, None)), "too few samples"),
    ],
)
@pytest.mark.parametrize("formula", [None, "always (k > 1)"])
def test_a_run_that_could_hide_a_fault_is_inconclusive(thresholds, run, cause, formula):
    offline = workbench.conformance(run, thresholds=thresholds, formula=formula)
    live = workbench.conformance(stream=io.StringIO(as_csv(run)), thresholds=thresholds, formula=formula)
    assert offline.outcome == live.outcome == "inconclusive"
    assert formula or (cause in offline.reason and cause in live.reason)


def test_gaps_can_be_allowed_and_do_not_hide_an_alarm(thresholds):
    assert (
        workbench.conformance(without(FINE, slice(20, 30)), thresholds=thresholds, allow_gaps=True).outcome == "holds"
    )
    assert workbench.conformance(without(STIFF, slice(20, 30)), thresholds=thresholds).outcome == "violated"


def test_values_that_overflow_the_fit_raise_an_alarm(thresholds):
    assert workbench.conformance(FINE | {"x": FINE["x"] * 1e200}, thresholds=thresholds).outcome == "violated"


@pytest.mark.parametrize(
    ("formula", "outcome"),
    [
        ("always (k <= 4.6)", "violated"),
        ("always (k <= 6 and c > 0)", "holds"),
        ("eventually[0, 4000ms] (change > change_threshold and alarm > 0)", "holds"),
    ],
)
def test_a_formula_decides_in_place_of_the_thresholds(thresholds, formula, outcome):
    offline = workbench.conformance(STIFF, thresholds=thresholds, formula=formula)
    live = workbench.conformance(stream=io.StringIO(as_csv(STIFF)), thresholds=thresholds, formula=formula)
    assert offline.outcome == live.outcome == outcome
    assert live.values["robustness"] == pytest.approx(offline.values["robustness"])


@pytest.mark.parametrize(("formula", "outcome"), [("always (k > 1)", "inconclusive"), ("always (k*gain > 1)", "holds")])
def test_a_formula_cannot_hold_on_a_coefficient_that_only_the_prior_fixes(formula, outcome):
    redundant = {"coefficients": {"k": 4, "gain": 1, "c": 0.6}, "variation": None}
    physics = SPRING | equation("(force - gain*k*x - c*v) / mass") | redundant
    assert workbench.conformance(FINE, physics=physics, calibration=HEALTHY, formula=formula).outcome == outcome


def test_a_stream_alarms_before_it_ends_and_agrees_with_the_file(thresholds):
    lines, unread_at_alarm = io.StringIO(as_csv(STIFF)), []

    def note(event):
        if event["event"] == "alarm":
            unread_at_alarm.append(lines.getvalue()[lines.tell() :].count("\n"))

    live = workbench.conformance(stream=lines, thresholds=thresholds, on_event=note)
    assert live.values == pytest.approx(workbench.conformance(STIFF, thresholds=thresholds).values)
    assert unread_at_alarm[0] == SAMPLES - 1 - round(live.values["first_alarm"] / 0.2)


def test_dates_and_named_units_give_the_same_result(thresholds):
    expected = workbench.conformance(STIFF, thresholds=thresholds).values
    millis, signals = np.round(1000 * STIFF["time"]).astype(int), {"Force": STIFF["force"], "x (m)": STIFF["x"]}
    dates = (np.datetime64("2026-03-01T10:00:00") + millis.astype("timedelta64[ms]")).astype(str)
    for table in ({"time_ms": millis, **signals}, {"Time (ms)": millis, **signals}, {"timestamp": dates, **signals}):
        assert workbench.conformance(table, thresholds=thresholds).values == pytest.approx(expected)
        live = workbench.conformance(stream=io.StringIO(as_csv(table)), thresholds=thresholds)
        assert live.values == pytest.approx(expected)


def test_reference_noise_and_variation_are_learnt_from_runs_set_aside(tmp_path):
    physics = SPRING | {"coefficients": {"k": 3, "c": 1}, "reference": "learnt", "noise": None, "variation": None}
    record = workbench.conformance(physics=physics, calibration=HEALTHY, save=tmp_path / "learnt.json")
    assert (record.values["calibration_runs"], record.values["training_runs"]) == (64, 15)
    learnt = json.loads((tmp_path / "learnt.json").read_text())
    assert learnt["reference"] == pytest.approx({"k": 4, "c": 0.6}, rel=0.03)
    assert learnt["noise"]["x"] == pytest.approx(0.01, rel=0.15)
    assert learnt["variation"]["k"] == pytest.approx(0.022, rel=0.4)


def equation(text):
    return {"equations": {"dx/dt": "v", "dv/dt": text}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (equation("force - k*sin(x) - c*v") | {"method": "backpropagation"}, "needs linear equations"),
        (equation("force - k*a - c*v") | {"let": {"a": "b", "b": "a"}}, "defined by each other"),
        ({"initial": {"x": 1}}, "a state that is not observed"),
        (equation("forse - k*x - c*v"), "did you mean 'force'"),
        (equation("force - k*x $ c*v"), "$"),
        (equation("force - k*x"), "no equation uses 'c'"),
        (equation("force - k*x - c*v/0"), "no finite value"),
        ({"coefficients": {"k": 4, "c": 0}}, "relative to 0 is undefined"),
        ({"constants": {"k": 1, "mass": 2}}, "both the coefficients and the constants"),
        ({"observed": ["y"]}, "'y' is observed but has no equation"),
        ({"observed": ["x", "x"]}, "each of them once"),
        ({"noise": {"v": 1}}, "exactly the observed states"),
        ({"variation": {"k": 0.1}}, "exactly the coefficients"),
        ({"window": 0.1}, "too short for samples 0.2 apart"),
        ({"stride": 50}, "would skip samples"),
        ({"windwo": 5}, "did you mean 'window'"),
    ],
)
def test_bad_physics_is_refused_with_its_cause(changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        workbench.conformance(physics=SPRING | changes, calibration=HEALTHY)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"calibration": without(HEALTHY, slice(20 * SAMPLES, None))}, r"runs \(20\).*at least 59.*19 would"),
        ({"training": spring_run(3)}, "the same as the training run"),
        ({"calibration": stacked([spring_run(seed, push=0) for seed in range(20)]), "alpha": 0.2}, "says anything"),
        ({"alpha": 5}, "write 5%"),
        ({"traces": {"time": FINE["time"], "x": FINE["x"]}}, "no column 'force'"),
        ({"traces": {"force": FINE["force"], "x": FINE["x"]}}, "no time column"),
        ({"traces": FINE | {"time": FINE["time"][::-1]}}, "row 2.*runs backwards"),
        ({"traces": FINE | {"time": 1000 * FINE["time"]}}, "samples are 200 apart, and 0.2"),
        ({"traces": FINE | {"x": FINE["x"] + np.inf}}, "infinite"),
        ({"traces": FINE, "formula": "always (kk > 0)"}, "unknown signal 'kk'"),
        ({"traces": FINE, "require": "missed <= 0"}, "'fault' column"),
        ({"stream": ["time,force,x", "1,0,0", "0.5,0,0"]}, "line 3.*backwards"),
        ({"stream": ["time,force,x"]}, "empty"),
    ],
)
def test_bad_runs_and_settings_are_refused_with_their_cause(settings, message):
    with pytest.raises(InputError, match=message):
        workbench.conformance(**{"physics": SPRING, "calibration": HEALTHY} | settings)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "x"}, "not a thresholds file"),
        ({"thresholds": {}}, "calibrate again"),
    ],
)
def test_a_foreign_or_damaged_thresholds_file_is_refused(thresholds, tmp_path, changes, message):
    (tmp_path / "other.json").write_text(json.dumps(json.loads(thresholds.read_text()) | changes))
    with pytest.raises(InputError, match=message):
        workbench.conformance(FINE, thresholds=tmp_path / "other.json")


def test_recheck_mines_again_and_rejects_a_changed_figure(thresholds):
    settings = Settings(thresholds=thresholds, traces=FINE)
    record = KIND.answer(settings, context := Context())
    rechecked("conformance", settings, record, context)
    record.values["deviation"] /= 2
    with pytest.raises(EvidenceError):
        rechecked("conformance", settings, record, context)


def test_the_commands_calibrate_check_and_watch(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "physics.yaml").write_text(yaml.safe_dump(SPRING))
    (tmp_path / "bad.yaml").write_text("observed: x\nwindow: 4\ncoefficients: {k: 1}\nequations:\n  x: k*x*y\n")
    for name, table in {"healthy": HEALTHY, "fine": FINE, "stiff": STIFF}.items():
        (tmp_path / f"{name}.csv").write_text(as_csv(table))
    assert main(["conformance", "calibrate", "bad.yaml", "healthy.csv", "-o", "t.json"]) == 2
    assert "bad.yaml: line 5: the equation of x" in capsys.readouterr().err
    assert main(["conformance", "calibrate", "physics.yaml", "healthy.csv", "-o", "fine.csv"]) == 2
    assert main(["conformance", "calibrate", "physics.yaml", "healthy.csv", "-o", "t.json"]) == 0
    assert main(["conformance", "check", "t.json", "fine.csv"]) == 0
    assert main(["conformance", "check", "t.json", "fine.csv", "stiff.csv"]) == 1
    assert "1 of 2 runs raise an alarm" in capsys.readouterr().out
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(as_csv(STIFF).encode())))
    assert main(["conformance", "watch", "t.json"]) == 1
    events = [json.loads(line)["event"] for line in capsys.readouterr().out.splitlines()]
    assert (events[0], events[-1]) == ("alarm", "end")


@pytest.mark.parametrize(("name", "faults"), [("insulin", 10), ("aircraft", 10), ("braking", 11)])
def test_each_demo_detects_all_of_its_faults(tmp_path, name, faults):
    assert main(["demo", name, "--out", str(tmp_path / name)]) == 0
    values = json.loads((tmp_path / name / "evidence.json").read_text())["records"][0]["values"]
    assert (values["faulty_runs"], values["missed"]) == (faults, 0)


@pytest.mark.parametrize("formula", [None, "always (alarm < 1)", "always (change <= change_threshold)"])
def test_a_faulty_run_cannot_pass_by_the_thresholds_that_it_set(tmp_path, formula):
    path = tmp_path / "thresholds.json"
    workbench.conformance(physics=SPRING, calibration=[*map(spring_run, range(19)), STIFF], alpha=0.15, save=path)
    (tmp_path / "stiff.csv").write_text(as_csv(STIFF | {"time": STIFF["time"] + 100}))
    with pytest.raises(InputError, match=r"stiff\.csv.*helped to set the thresholds"):
        workbench.conformance(tmp_path / "stiff.csv", thresholds=path, formula=formula)
    assert workbench.conformance(STIFF, thresholds=path, formula="always (k <= 4.6)").outcome == "violated"


@pytest.mark.parametrize(
    ("seeds", "message"),
    [([200, 3], "helped to set"), ([200, 100], "helped to set")],
)
def test_a_false_alarm_rate_needs_new_runs(seeds, message):
    runs = stacked([spring_run(seed) | {"f": np.zeros(SAMPLES)} for seed in seeds])
    with pytest.raises(InputError, match=message):
        workbench.conformance(runs, physics=SPRING, calibration=HEALTHY, training=spring_run(100), fault="f")


def test_copies_of_a_run_do_not_make_up_a_calibration():
    with pytest.raises(InputError, match=r"too few distinct calibration runs \(1\)"):
        workbench.conformance(physics=SPRING, calibration=stacked([FINE] * 59))
    with pytest.raises(InputError, match="repeats"):
        workbench.conformance(physics=SPRING, calibration=[FINE | {"lap": np.full(SAMPLES, at)} for at in range(59)])


def test_a_repeated_run_counts_once_in_a_rate(thresholds):
    runs = stacked([spring_run(seed) | {"f": np.zeros(SAMPLES)} for seed in [200, 201] * 50])
    record = workbench.conformance(runs, thresholds=thresholds, fault="f", require="false_alarm_rate <= 10%")
    assert (record.outcome, record.values["healthy_runs"], record.bound["traces"]["units"]) == ("inconclusive", 2, 2)


@pytest.mark.parametrize(
    "question",
    [
        {"fault": "f", "require": "detection_rate <= 100%"},
        {"fault": "f", "require": "missed <= 1"},
        {"formula": "always (alarm <= 1)"},
        {"formula": "always (deviation >= 0)"},
        {"formula": "always (k > 0)"},
    ],
)
def test_a_requirement_that_cannot_fail_is_no_pass(thresholds, question):
    record = workbench.conformance(STIFF | {"f": np.ones(SAMPLES)}, thresholds=thresholds, **question)
    assert (record.outcome, "vacuous" in record.reason.lower()) == ("inconclusive", True)


def test_thresholds_that_list_no_runs_open_and_state_the_assumption(thresholds, tmp_path):
    stored = json.loads(thresholds.read_text())
    del stored["used"]
    (tmp_path / "unlisted.json").write_text(json.dumps(stored))
    listed, unlisted = (workbench.conformance(FINE, thresholds=at) for at in (thresholds, tmp_path / "unlisted.json"))
    assert unlisted.values == listed.values
    assert ["does not list" in " ".join(each.assumptions) for each in (listed, unlisted)] == [False, True]


def test_a_dated_stream_needs_a_unit_as_a_file_does():
    with pytest.raises(InputError, match="needs a time_unit"):
        lines = ["time,force,x", "2026-03-01 10:00:00,0,0"]
        workbench.conformance(stream=lines, physics=SPRING | {"time_unit": None}, calibration=HEALTHY)


def test_a_long_run_with_missing_samples_is_still_drawn(thresholds):
    run = blanked(spring_run(2000, samples=3000), "x", slice(None, None, 2))
    drawn = workbench.conformance(run, thresholds=thresholds).plots[0].series[0].y
    assert max(drawn) == np.nanmax(run["x"])


@pytest.mark.parametrize("run", [FINE, STIFF])
def test_a_recording_with_a_topic_for_each_signal(thresholds, tmp_path, run):
    topics = {f"on_{name}": (run["time"], {name: values}) for name, values in run.items() if name != "time"}
    found, expected = (
        workbench.conformance(log, thresholds=thresholds) for log in (write_mcap(tmp_path / "log", topics), run)
    )
    assert (found.outcome, found.values) == (expected.outcome, pytest.approx(expected.values))
