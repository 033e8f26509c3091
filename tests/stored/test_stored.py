"""What users stored in each format version must open in every later release. Never write an archive here again.

Each holds the tour's signed evidence, with its plan and monitor, two certificates, conformance thresholds and saved
simulation cases. All of its data is simulated.
"""

import tarfile
from pathlib import Path

import pytest

import workbench


@pytest.fixture(params=sorted(Path(__file__).parent.glob("version-*.tar.xz")), ids=lambda path: path.name, autouse=True)
def _stored(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def test_evidence_rechecks():
    records = workbench.recheck("evidence", key="public.pem", jobs=1)
    assert len(records) == 18
    assert [record.id for record in records if record.outcome != "holds"] == ["SR-13"]  # a timing


def test_its_plan_runs_again_to_the_same_outcomes():
    run = workbench.run("evidence/inputs/plan.yaml", "again", baseline="evidence", jobs=1)
    assert run.exit_status == 0
    assert not [change for change in run.evidence["baseline"]["changes"] if change["flagged"]]


@pytest.mark.parametrize("spec", ["braking.vnnlib", "braking.yaml"])
def test_certificates_check(spec):
    assert workbench.check_proof("evidence/inputs/controller.onnx", spec, f"{spec}.proof").basis == "certified"


def test_thresholds_raise_the_same_alarm():
    record = workbench.conformance(thresholds="thresholds.json", traces="faulty.csv")
    assert record.outcome == "violated"
    assert "at time 1.3 s" in record.reason


def test_saved_cases_are_run_first():
    [record] = workbench.run("simulation.yaml", "again", jobs=1)
    assert any("saved case" in row for table in record.tables for row in table.rows)


def test_newer_kinds_of_proof_recheck():
    """From version 2 on: trees, flowpipes, guaranteed ranges, Taylor models, camera effects and Euclidean balls."""
    if not (bundles := sorted(Path().glob("more/*"))):
        pytest.skip("this version has none")
    for bundle in bundles:
        assert workbench.recheck(bundle, jobs=1).exit_status == 0
