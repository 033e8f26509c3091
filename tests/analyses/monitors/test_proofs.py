"""The monitor alarms where |level - smooth| is above its threshold, so each answer is known in closed form."""

import numpy as np
import pytest

import workbench
from analyses.monitors import storage
from specs.errors import InputError
from tests.support.checks import checked
from tests.support.models import dense_model
from tests.support.monitors import DESIGN, DEVIATION, SMOOTHER, deviation_monitor, level_runs

UNSEEN = level_runs(200, 50)
RAMP = {"level": np.array([10.0, 10.03, 10.06])}  # one window, whose newest sample is 0.03 above its mean
WITHIN = {"level": [5, 15]}


@pytest.fixture(scope="module")
def threshold(deviation):
    return storage.load(deviation).detectors[0].high


def proved(kind, monitor, runs=RAMP, domain=None, **settings):
    return checked(f"monitor_{kind}", {"monitor": monitor, "runs": runs, **settings}, {"path": SMOOTHER}, domain)


@pytest.mark.parametrize(
    ("factor", "verdict"), [(0.99, ("holds", "certified")), (1.01, ("violated", "counterexample"))]
)
def test_stability_ends_where_noise_can_reach_the_threshold(deviation, threshold, factor, verdict):
    peak = {"level": np.array([10.0, 10.6, 10.3])}  # scores 0, and no such noise makes it constant
    record = proved("stability", deviation, peak, noise=factor * threshold * 3 / 4)
    assert (record.outcome, record.basis) == verdict


def test_noise_that_can_make_a_window_constant_is_not_stable(deviation):
    assert proved("stability", deviation, noise=0.029).outcome == "holds"
    assert proved("stability", deviation, noise=0.031).outcome == "violated"


def test_an_alarm_is_stable_too(deviation):
    jump = {"level": np.array([10.0, 10.1, 13.0])}
    assert proved("stability", deviation, jump, noise=0.5).outcome == "holds"
    assert proved("stability", deviation, jump, noise=2).outcome == "violated"


@pytest.mark.parametrize("method", ["auto", "smt"])
@pytest.mark.parametrize(("factor", "outcome"), [(1.01, "holds"), (0.99, "violated")])
def test_detection_begins_at_the_smallest_fault_that_always_alarms(deviation, threshold, method, factor, outcome):
    record = proved("detection", deviation, size=factor * (threshold + 0.03) * 3 / 2, up_to=5, method=method)
    assert record.outcome == outcome
    if outcome == "violated":
        window = {"level": np.array(record.counterexample.inputs)}
        assert window["level"][2] < RAMP["level"][2] - threshold
        assert workbench.monitor(deviation, window).outcome == "holds"


def test_a_fault_of_the_whole_window_goes_unnoticed(deviation):
    assert proved("detection", deviation, size=3, up_to=5, samples=3).outcome == "violated"


@pytest.mark.parametrize(
    ("factor", "method", "verdict"),
    [
        (2, "auto", ("holds", "certified")),
        (1.01, "smt", ("holds", "proved")),
        (0.99, "auto", ("violated", "counterexample")),
    ],
)
def test_silence_means_safety_over_the_domain(deviation, threshold, factor, method, verdict):
    then = f"abs(smooth - level) <= {factor * threshold}"
    record = proved("safety", deviation, UNSEEN, WITHIN, then=then, method=method)
    assert (record.outcome, record.basis) == verdict
    assert record.values["alarm_rate"] < 0.01 < record.values["region_unsafe_share"]


@pytest.mark.parametrize(("limit", "outcome"), [(0.3, "holds"), (0.02, "violated")])
def test_silence_means_safety_around_real_windows(deviation, limit, outcome):
    record = proved("safety", deviation, UNSEEN, then=f"abs(smooth - truth) <= {limit}", fault=5, windows=3)
    assert record.outcome == outcome


def with_window(level, truth=None):
    """The unseen runs, and one more that is a single window."""
    return [*UNSEEN, {"time": [0, 0.5, 1], "level": level, "truth": truth or level}]


def calm(count):
    return [run | {"level": run["level"] + (run["truth"] - run["level"]) / 2} for run in level_runs(200, count)]


@pytest.mark.parametrize("error", [45, 0.999])
def test_safety_is_broken_by_a_window_that_was_not_drawn(deviation, error):
    runs = with_window([10.0, 10.05, 10.01], [10, 10, 10.02 + error])
    record = proved("safety", deviation, runs, then="abs(smooth - truth) <= 1", noise=0.01, windows=2)
    assert (record.outcome, record.basis, record.values["broken"]) == ("violated", "counterexample", 0)
    assert (record.values["windows_failing"], "runs 51" in record.reason) == (1, True)
    assert record.counterexample.inputs == pytest.approx([10, 10.05, 10.01], abs=0.0101)


def test_a_proof_on_a_domain_does_not_hide_a_failure_in_the_runs(deviation):
    runs, then = with_window([20.0, 20.05, 20.01]), "smooth <= 16"
    record = proved("safety", deviation, runs, WITHIN, then=then)
    assert (record.outcome, "outside it in runs 51" in record.reason) == ("inconclusive", True)
    assert proved("safety", deviation, runs, WITHIN, then=then, given="level <= 15").outcome == "holds"


def test_stability_is_broken_by_a_window_that_was_not_drawn(deviation, threshold):
    """Only the worst corner of the noise, which moves the score by 4/3 of its size, reaches the threshold."""
    ramps = [{"level": first + 0.03 * np.arange(60)} for first in range(5)]
    outcomes = []
    for reach in (0.99, 1.01):
        near = {"level": [10.0, 10.2, 10.1 + 1.5 * (threshold - 0.01)]}
        record = proved("stability", deviation, [*ramps, near], noise=reach * 0.0075, windows=2)
        outcomes.append((record.outcome, record.values["broken"]))
    assert outcomes == [("holds", 0), ("violated", 0)]


def test_detection_is_broken_by_a_window_that_was_not_drawn(deviation, threshold):
    ramps = [{"level": first + 0.03 * np.arange(60)} for first in range(5)]
    low = {"level": [10.0, 10.2, 10.1 - 1.4 * threshold]}  # a fault upwards first undoes this
    settings = {"size": 1.6 * (threshold + 0.03), "up_to": 5, "windows": 2}
    records = [proved("detection", deviation, runs, **settings) for runs in (ramps, [*ramps, low])]
    assert [(each.outcome, each.values["broken"]) for each in records] == [("holds", 0), ("violated", 0)]


def test_windows_that_print_the_same_time_keep_their_own_answers(deviation, threshold):
    run = {"time": 1.7e9 + np.arange(4) * 2e-7, "level": [10, 10.2, 10.1 + 1.5 * threshold, 15]}
    monitor = storage.load(deviation).changed(period=None, max_gap=None)
    storage.save(monitor, path := deviation.with_name("untimed.zip"))
    record = proved("stability", path, run, noise=0.02)
    (first, broken), (second, stable) = record.tables[-1].rows
    assert (first, record.outcome, record.values["certified"]) == (second, "violated", 1) and broken != stable


def test_detection_on_the_few_windows_that_are_silent_is_no_pass(deviation):
    jumpy = {"level": np.append(RAMP["level"], 10 + np.arange(1, 9) % 2 * 3)}
    record = proved("detection", deviation, jumpy, size=1, up_to=2)
    assert (record.outcome, "silent on only 1 of 9" in record.reason) == ("inconclusive", True)


def test_a_share_is_not_made_of_windows_that_miss_the_premise(deviation):
    runs = [run | {"truth": run["truth"] + 5 * (number < 3)} for number, run in enumerate(calm(50))]
    settings = {"then": "abs(smooth - truth) <= 1", "noise": 0.01, "windows": 60, "at_least": 0.6}
    assert proved("safety", deviation, runs, **settings).outcome == "holds"
    record = proved("safety", deviation, runs, given="truth > 13", **settings)
    assert (record.outcome, record.values["certified"]) == ("inconclusive", 0)
    as_implication = settings | {"then": f"truth > 13 -> {settings['then']}"}
    assert proved("safety", deviation, runs, **as_implication).outcome == "inconclusive"


def test_the_proved_windows_are_those_that_meet_given(deviation):
    runs, settings = with_window([20.0, 20.05, 20.01]), {"given": "level > 19", "then": "smooth > 19", "noise": 0.01}
    record = proved("safety", deviation, runs, **settings)
    assert (record.outcome, record.values["certified"]) == ("holds", 1) and "runs 51" in record.tables[-1].rows[0][0]


@pytest.mark.parametrize("then", ["truth <= 1000", "abs(smooth - truth) >= 0", "smooth <= 5 or smooth >= 4"])
def test_a_conclusion_that_no_monitor_could_miss_is_vacuous(deviation, then):
    record = proved("safety", deviation, UNSEEN, then=then, fault=5, windows=2)
    assert (record.outcome, "vacuous" in record.reason) == ("inconclusive", True)


def test_a_monitor_that_often_alarms_cannot_pass(tmp_path):
    nervous = deviation_monitor(tmp_path / "nervous.zip", percentile=50)
    record = proved("safety", nervous, UNSEEN, WITHIN, then="abs(smooth - level) <= 1")
    assert (record.outcome, record.basis) == ("violated", "statistical")
    assert record.values["alarm_rate"] == pytest.approx(0.5, abs=0.05)


def test_too_few_runs_leave_the_alarm_rate_open(deviation):
    assert proved("safety", deviation, UNSEEN[:2], WITHIN, then="abs(smooth - level) <= 1").outcome == "inconclusive"


@pytest.mark.parametrize(
    "settings",
    [
        {"given": "level - smooth >= 1", "then": "smooth <= 0"},
        {"then": "level - smooth >= 1 -> smooth <= 0"},
        {"then": "smooth <= 1000 and (level - smooth >= 1 -> smooth <= 0)"},
    ],
)
def test_a_premise_that_always_alarms_is_vacuous(deviation, settings):
    record = proved("safety", deviation, UNSEEN, WITHIN, **settings)
    assert record.outcome == "inconclusive" and "vacuous" in record.reason


def test_nothing_to_prove_is_vacuous(deviation):
    records = [
        proved("stability", deviation, noise=0),
        proved("stability", deviation, noise=1e-30),
        proved("detection", deviation, {"level": np.array([10.0, 10.1, 13.0])}, size=1, up_to=2),
        proved("safety", deviation, then="smooth > 0", fault=0),
    ]
    assert ["vacuous" in record.reason for record in records] == [True] * 4


def test_a_scaled_baseline_is_proved_in_the_users_units(tmp_path):
    path, scaled = tmp_path / "scaled.zip", {"mean": -10, "std": 4}
    units = {"inputs": {"name": "level", **scaled}, "outputs": {"name": "smooth", **scaled}, "estimates": False}
    workbench.train_monitor(DESIGN | units | {"imported": {"path": DEVIATION, "gives": "score"}}, UNSEEN[0], path)
    workbench.calibrate_monitor(path, level_runs(100, 39))
    outcomes = [
        workbench.verify_monitor(path, UNSEEN, "safety", then=f"smooth >= {least}", domain=WITHIN).outcome
        for least in (4.99, 5.01)
    ]
    assert outcomes == ["holds", "violated"]
    declared = {"path": SMOOTHER, "inputs": {"name": "level", "size": 3}}
    with pytest.raises(InputError, match="another scaling"):
        checked("monitor_run", {"monitor": path, "runs": RAMP}, declared)


def test_another_spelling_does_not_escape_the_fault(deviation):
    with pytest.raises(InputError, match="same column; write 'level'"):
        proved("safety", deviation, UNSEEN, then="Level <= 12", fault=5, samples=3)


def test_evidence_is_refused_for_another_model(deviation):
    other = dense_model([(np.ones((1, 3)), np.zeros(1))])
    with pytest.raises(InputError, match="made for another model"):
        checked("monitor_stability", {"monitor": deviation, "runs": RAMP, "noise": 0.01}, {"path": other})


PAIRED = dense_model([(np.array([[0, 0, 1, 0], [0, 0, 0, 1]]), np.zeros(2))])


@pytest.fixture(scope="module")
def paired(tmp_path_factory):
    """Its baseline reads two samples of (level, truth)."""
    path, score = tmp_path_factory.mktemp("paired") / "monitor.zip", dense_model([(np.zeros((1, 6)), np.zeros(1))])
    design = {"baseline": PAIRED, "inputs": ["level", "truth"], "outputs": ["a", "b"]}
    workbench.train_monitor(design | {"imported": {"path": score, "gives": "score"}}, level_runs(0, 2), path)
    workbench.calibrate_monitor(path, level_runs(100, 19))
    return path


@pytest.mark.parametrize(
    "declared",
    [
        {"inputs": ["truth_1", "level_1", "truth_0", "level_0"]},
        {"inputs": [{"name": "level", "size": 2}, {"name": "truth", "size": 2}]},
        {"inputs": ["p", "q", "r", "Level"]},
        {"outputs": ["b", "a"]},
        {"outputs": "logits", "classes": ["b", "a"]},
    ],
)
def test_evidence_is_refused_for_another_order(paired, declared):
    with pytest.raises(InputError, match="another order"):
        checked("monitor_run", {"monitor": paired, "runs": UNSEEN}, {"path": PAIRED, **declared})


@pytest.mark.parametrize("inputs", [["level_1", "truth_1", "level", "truth"], {"name": "fix", "size": 4}])
def test_a_plan_may_name_the_same_order_in_its_own_way(paired, inputs):
    declared = {"path": PAIRED, "inputs": inputs, "outputs": ["a", "other"]}
    assert checked("monitor_run", {"monitor": paired, "runs": UNSEEN}, declared).outcome == "holds"
