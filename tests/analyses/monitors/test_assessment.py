from dataclasses import replace

import numpy as np
import pytest

import workbench
from analyses.binding.logs import Layout, Needs
from analyses.context import Context
from analyses.monitors import storage
from analyses.monitors.faults import Fault, draw
from analyses.monitors.runs import read_runs
from specs.errors import EvidenceError, InputError
from tests.support.checks import prepared, rechecked
from tests.support.monitors import PERIOD, SMOOTHER, WINDOW, deviation_monitor, deviations, level_runs

UNSEEN = level_runs(200, 60)


def injected(path, **fault):
    runs = read_runs(Context(), {"run": UNSEEN[0]}, Needs(("level",)), Layout())
    trials = draw(Fault(**fault), storage.load(path), runs, 1000, np.random.default_rng(0))
    return trials.clean[..., 0], trials.faulty()[..., 0]


@pytest.mark.parametrize(("kind", "sizes"), [("outlier", [2]), ("bias", [2] * 10), ("drift", np.arange(1, 11) / 5)])
def test_a_sized_fault_adds_its_shape(deviation, kind, sizes):
    clean, faulty = injected(deviation, kind=kind, size=2)
    assert len(np.unique(clean, axis=0)) == len(clean) == 60 - clean.shape[1] + 1
    assert np.abs(faulty - clean) == pytest.approx(np.tile([0, 0, 0, *sizes, 0, 0], (len(clean), 1)))


def test_the_other_faults(deviation):
    assert (injected(deviation, kind="zero")[1] == 0).sum(axis=1).tolist() == [1] * 55
    assert (injected(deviation, kind="dropout")[1][:, WINDOW:-2] == 0).all()
    clean, faulty = injected(deviation, kind="stuck", length=4)
    assert (faulty[:, WINDOW:-2] == clean[:, WINDOW - 1 : WINDOW]).all()
    clean, faulty = injected(deviation, kind="noise", size="level / 5")
    assert (faulty - clean)[:, WINDOW:-2].std() == pytest.approx(clean.mean() / 5, rel=0.1)


def test_rates_and_delays(deviation):
    faults = ["zero", "stuck", {"kind": "outlier", "size": 1}, {"kind": "bias", "size": 1e-4}]
    record = workbench.assess_monitor(deviation, UNSEEN, faults=faults, positions=200, require="detection_rate >= 90%")
    values, threshold = record.values, storage.load(deviation).detectors[0].high
    assert values["detection_rate.zero"] == values["detection_rate.outlier"] == values["detection_rate.stuck"] == 1
    assert (values["median_delay.outlier"], values["median_delay.stuck"]) == (0, PERIOD)
    assert values["detection_rate"] == values["detection_rate.bias"] < 0.1
    assert record.outcome == "violated"
    mark = next(plot for plot in record.plots if plot.title == "Detection against size").series[-1]
    assert (mark.label, mark.x, mark.y) == ("limit on detection_rate", [1], [0.9])
    alarms = np.array([deviations(run) > threshold for run in UNSEEN])
    assert values["false_alarm_rate.zero"] == pytest.approx(alarms[:, :57].reshape(-1, 3).any(axis=1).mean())
    assert values["run_alarm_rate"] == pytest.approx(alarms.any(axis=1).mean())


def test_few_runs_cannot_show_a_high_rate(deviation):
    outcomes = [
        workbench.assess_monitor(deviation, runs, faults="zero", require="detection_rate >= 90%").outcome
        for runs in (UNSEEN[:3], UNSEEN)
    ]
    assert outcomes == ["inconclusive", "holds"]


@pytest.mark.parametrize("figure", ["detection_rate", "detection_rate.bias"])
def test_false_alarms_do_not_pass_for_detection(tmp_path, figure):
    nervous = deviation_monitor(tmp_path / "nervous.zip", percentile=50)
    record = workbench.assess_monitor(
        nervous, UNSEEN, faults={"kind": "bias", "size": 1e-4}, require=f"{figure} >= 90%"
    )
    assert record.intervals[figure][0] > 0.9
    assert (record.outcome, "false alarms alone" in record.reason) == ("inconclusive", True)


def test_repeated_runs_count_once(deviation):
    once, often = (workbench.assess_monitor(deviation, UNSEEN[:3] * times, faults="zero") for times in (1, 20))
    assert often.intervals == once.intervals


def test_a_changed_figure_fails_its_recheck(deviation):
    kind, settings, context = prepared("monitor", {"monitor": deviation, "runs": UNSEEN[:5]}, {"path": SMOOTHER})
    record = kind.answer(settings, context)
    rechecked("monitor", settings, record, context)
    with pytest.raises(EvidenceError):
        rechecked("monitor", settings, replace(record, values=record.values | {"false_alarm_rate": 0.5}), context)


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        ({"kind": "zero", "size": 1}, "has no size"),
        ({"kind": "bias", "size": -1}, "above 0"),
        ({"kind": "bias", "length": 100}, "complete samples in a row"),
        ({"kind": "bias", "signals": "truth"}, "neither the monitor nor the baseline reads"),
        (["bias", "bias"], "give each a `name`"),
    ],
)
def test_a_bad_fault_is_refused(deviation, faults, message):
    with pytest.raises(InputError, match=message):
        workbench.assess_monitor(deviation, UNSEEN[:2], faults=faults)
