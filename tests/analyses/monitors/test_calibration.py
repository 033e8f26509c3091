import json
import shutil
import zipfile

import numpy as np
import pytest

import workbench
from analyses.monitors import storage
from specs.errors import InputError
from tests.support.monitors import DESIGN, DEVIATION, deviations, level_runs

HEALTHY = level_runs(100, 39)
SCORES = np.array([deviations(run) for run in HEALTHY])
PEAKS = np.sort(SCORES.max(axis=1))


def calibrated(source, tmp_path, runs=HEALTHY, **rule):
    return workbench.calibrate_monitor(source, runs, tmp_path / "new.zip", **rule).values


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({}, {"threshold": PEAKS[37]}),
        ({"two_sided": True}, {"threshold": PEAKS[38], "low_threshold": SCORES.min()}),
        ({"span": 29, "alpha": "10%"}, {"threshold": np.sort(SCORES.reshape(78, 29).max(axis=1))[71]}),
        ({"percentile": 80}, {"threshold": np.percentile(SCORES, 80)}),
    ],
)
def test_the_threshold_has_the_conformal_rank(deviation, tmp_path, rule, expected):
    values = calibrated(deviation, tmp_path, **rule)
    assert {name: value for name, value in values.items() if "threshold" in name} == pytest.approx(expected, abs=1e-5)


def test_combined_monitors_share_the_rate(deviation, tmp_path):
    other = tmp_path / "other.zip"
    design = DESIGN | {"name": "other", "imported": {"path": DEVIATION, "gives": "score"}}
    workbench.train_monitor(design, level_runs(0, 2), other)
    values = calibrated([deviation, other], tmp_path)
    assert values["monitor.threshold"] == values["other.threshold"] == pytest.approx(PEAKS[38], abs=1e-5)
    unseen = level_runs(500, 1)
    assert workbench.monitor(tmp_path / "new.zip", unseen, formula="always (other.score < 1)").outcome == "holds"
    with pytest.raises(InputError, match="same name"):
        calibrated([deviation, deviation], tmp_path)


def test_too_few_or_repeated_runs_are_refused(deviation, tmp_path):
    with pytest.raises(InputError, match="18 healthy runs are too few .* at least 19"):
        calibrated(deviation, tmp_path, HEALTHY[:18])
    with pytest.raises(InputError, match="give each run once"):
        calibrated(deviation, tmp_path, [HEALTHY[0] | {"note": HEALTHY[0]["time"] * 0 + note} for note in range(19)])
    with pytest.raises(InputError, match="1 healthy runs are too few"):
        calibrated(deviation, tmp_path, [HEALTHY[0] | {"time": HEALTHY[0]["time"] + 60 * later} for later in range(19)])
    with pytest.raises(InputError, match="1 healthy runs are too few"):
        calibrated(deviation, tmp_path, HEALTHY[:1] * 19)


def test_runs_that_shaped_the_monitor_do_not_judge_it(deviation, tmp_path):
    path = tmp_path / "trained.zip"
    workbench.train_monitor(DESIGN, HEALTHY[:4], path, epochs=1)
    with pytest.raises(InputError, match="trained the monitor"):
        workbench.calibrate_monitor(path, HEALTHY)
    with pytest.raises(InputError, match="has no thresholds"):
        workbench.monitor(path, HEALTHY)
    with pytest.raises(InputError, match="calibrated the monitor"):
        workbench.assess_monitor(deviation, HEALTHY)


def test_another_file_is_never_overwritten(deviation, tmp_path):
    (tmp_path / "new.zip").write_text("time,level\n")
    with pytest.raises(InputError, match="exists and is not a monitor file"):
        calibrated(deviation, tmp_path)
    assert (tmp_path / "new.zip").read_text() == "time,level\n"


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "version 2"),
        ({"format": "other"}, "not a monitor file"),
        ({"window": 4}, "does not fit its description"),
        ({"calibration": None}, "do not belong"),
    ],
)
def test_an_edited_file_is_refused(deviation, tmp_path, changes, message):
    with zipfile.ZipFile(deviation) as source, zipfile.ZipFile(tmp_path / "edited.zip", "w") as target:
        for name in source.namelist():
            content = source.read(name)
            target.writestr(name, json.dumps(json.loads(content) | changes) if name == storage.MANIFEST else content)
    with pytest.raises(InputError, match=message):
        storage.load(tmp_path / "edited.zip")


def test_a_truncated_file_is_refused(deviation, tmp_path):
    path = shutil.copy(deviation, tmp_path / "cut.zip")
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(InputError, match="not a monitor file"):
        storage.load(path)
