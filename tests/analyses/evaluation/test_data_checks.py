import numpy as np
import pytest

import workbench
from analyses.evaluation.drift import holm
from specs.errors import InputError


def operating(rng, rows, shift=0.0, fog=0.2):
    columns = {f"x{at}": rng.normal(size=rows) for at in range(6)}
    columns["x0"] += shift
    return columns | {
        "weather": rng.choice(["dry", "fog", "rain"], rows, p=[0.7 - fog, fog, 0.3]),
        "id": np.arange(rows),
    }


def in_runs(rng, rows):
    run = np.arange(rows) // 10
    return {"x": rng.normal(size=rows)[run] + 0.1 * rng.normal(size=rows), "run": run}


@pytest.mark.parametrize("draw", [operating, in_runs])
def test_drift_keeps_its_false_alarm_rate(draw):
    rng = np.random.default_rng(0)
    alarms = [workbench.drift(draw(rng, 300), draw(rng, 250)).values["drifted_columns"] > 0 for _ in range(150)]
    assert np.mean(alarms) <= 0.08  # 5% and the noise of this many trials


def test_holm():
    assert holm(np.array([0.01, 0.04, 0.03, 0.005])) == pytest.approx([0.03, 0.06, 0.06, 0.02])


@pytest.mark.parametrize(
    ("rows", "changes", "outcome", "first"),
    [
        (3000, {}, "holds", None),
        (20, {}, "inconclusive", None),
        (500, {"shift": 0.5}, "violated", "x0"),
        (500, {"fog": 0.4}, "violated", "weather"),
    ],
)
def test_no_drift_holds_only_with_enough_data(rows, changes, outcome, first):
    rng = np.random.default_rng(1)
    record = workbench.drift(operating(rng, 3000), operating(rng, rows, **changes), require="drifted_columns == 0")
    assert record.outcome == outcome
    assert first in (None, record.tables[0].rows[0][0])


def test_a_sensor_that_drops_out_is_drift():
    values = np.random.default_rng(0).normal(size=400)
    record = workbench.drift({"x": values}, {"x": np.where(np.arange(400) % 4, values, np.nan)})
    assert record.values["drifted_columns"] == 1 and record.tables[0].rows[0][0] == "x.missing"


def test_quality_counts():
    data = {"gap": [1, 1, 7, 30, np.nan], "flag": [0, 0, 1, 1, 1], "site": list("aaaaa"), "label": [0, 1, 1, 1, 1]}
    record = workbench.data_quality(data, domain={"gap": [0, 10], "flag": [0, 1]}, require="coverage >= 90%")
    expected = {"missing": 0.2, "duplicates": 0.2, "conflicting_labels": 0.4, "outside_domain": 0.2, "coverage": 0.2}
    assert record.values == pytest.approx(expected | {"n": 5, "constant_columns": 1, "smallest_class": 0.2})
    assert (record.outcome, record.basis) == ("violated", "observed")


def test_coverage_of_many_inputs_sees_a_hole_in_one_pair():
    values = np.random.default_rng(0).random((4, 3000))
    values = values[:, (values[1] < 0.8) | (values[3] < 0.8)]
    record = workbench.data_quality({f"px_{at}": column for at, column in enumerate(values)}, domain={"px": [0, 1]})
    assert record.values["coverage"] == pytest.approx(149 / 150)
    assert (record.plots[0].x_label, record.plots[0].y_label) == ("px_1", "px_3")


def test_a_misspelt_column_does_not_shrink_the_domain():
    data, domain = {"gap": [0.5], "sped": [3.0]}, {"gap": [0, 1], "speed": [0, 9]}
    with pytest.raises(InputError, match="no column for 'speed'.*did you mean 'sped'"):
        workbench.data_quality(data, domain=domain, require="coverage > 0.1")
    assert workbench.data_quality(data, domain=domain, require="coverage > 0.1", columns="gap").outcome == "holds"


def test_a_range_of_the_domain_counts_whatever_its_name():
    data = {"x": np.linspace(0, 1, 50), "time": np.linspace(0, 20, 50)}
    record = workbench.data_quality(data, domain={"x": (0, 1), "time": (0, 10)}, require="outside_domain == 0")
    assert (record.outcome, record.values["outside_domain"]) == ("violated", 0.5)
