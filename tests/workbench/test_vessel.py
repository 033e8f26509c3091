import zipfile

import pytest

import workbench
from analyses.monitors import storage
from workbench.api.demo import EXAMPLES

VESSEL = EXAMPLES / "vessel"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return workbench.demo("vessel", tmp_path_factory.mktemp("vessel") / "evidence")


def test_the_demo_certifies_its_properties_and_refutes_the_broken_monitor(run):
    records = {record.id: record for record in run}
    assert run.exit_status == 0
    assert [records[f"MON-{number}"].basis for number in (6, 7, 8, 10)] == ["certified"] * 4
    assert (records["MON-9"].outcome, records["MON-9"].basis) == ("holds", "proved")
    assert records["MON-10"].values["region_unsafe_share"] > 0.5  # so the monitor is needed
    assert (records["MON-11"].outcome, records["MON-11"].basis) == ("violated", "counterexample")


def test_the_default_monitor_meets_its_targets(run):
    ours, *presets = (record.values for record in run[:4])
    assert ours["detection_rate"] >= 0.95 and ours["false_alarm_rate"] <= 0.05
    assert [values["parameters"] for values in presets] == [922, 1250, 266]
    assert [record.details["shares_all_inputs"] for record in run[:2]] == [[], ["paper_2"]]


def test_a_detector_is_plain_onnx_that_the_smt_method_decides(tmp_path):
    model = zipfile.Path(VESSEL / "forecaster.zip", "detectors/forecaster.onnx").read_bytes()
    (tmp_path / "detector.onnx").write_bytes(model)
    threshold = storage.load(VESSEL / "forecaster.zip").detectors[0].high
    track = [value for sample in range(9) for value in (30.0 * sample, 500.0)] + [800.0] * 9
    lines = [f"(declare-const {name} Real)" for name in [*(f"X_{at}" for at in range(27)), "Y_0", "Y_1", "Y_2"]]
    for at, value in enumerate(track):
        low, high = (2000, 5000) if at == 16 else (value, value)
        lines.append(f"(assert (>= X_{at} {low})) (assert (<= X_{at} {high}))")
    (tmp_path / "silent.vnnlib").write_text("\n".join([*lines, f"(assert (<= Y_0 {threshold}))"]))
    assert workbench.verify(tmp_path / "detector.onnx", tmp_path / "silent.vnnlib", method="smt").outcome == "holds"
