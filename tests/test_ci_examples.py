"""The shell steps of the CI jobs in docs/examples, run in a user's repository. Only the installation is left out."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, PublicFormat

import workbench

ROOT = Path(__file__).parents[1]
PLAN = "requirements: [{{id: SR-1, text: It keeps its distance., stl: {{formula: always gap > {}, traces: run.csv}}}}]"


def job(name):
    return yaml.safe_load((ROOT / "docs/examples" / name).read_text())


GITHUB = [step["run"] for step in job("github-actions.yml")["jobs"]["evidence"]["steps"] if "run" in step]
SCRIPTS = {
    "github": [step for step in GITHUB if not step.startswith("pip ")],  # each step has a shell of its own
    "gitlab": ["\n".join(job("gitlab-ci.yml")["evidence"]["script"])],
}


@pytest.fixture(autouse=True)
def _repository(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("run.csv").write_text("time,gap\n0,9\n1,4\n")
    Path("temp").mkdir()
    monkeypatch.setenv("RUNNER_TEMP", "temp")
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    monkeypatch.setenv("PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)


def status(system, least_gap):
    """That of the first step to fail."""
    Path("plan.yaml").write_text(PLAN.format(least_gap))
    for script in SCRIPTS[system]:
        if code := subprocess.call(["bash", "-ec", f'workbench() {{ "$PYTHON" -m workbench "$@"; }}\n{script}']):
            return code
    return 0


@pytest.mark.parametrize("system", SCRIPTS)
def test_a_violation_fails_the_job(system):
    assert status(system, least_gap=5) == 1
    assert "<failure" in Path("evidence/junit.xml").read_text()


@pytest.mark.parametrize("system", SCRIPTS)
def test_a_pass_is_signed_and_a_weaker_plan_then_fails(system, monkeypatch):
    key = Ed25519PrivateKey.generate()
    Path("private.pem").write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
    Path("public.pem").write_bytes(key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    monkeypatch.setenv("SIGNING_KEY", Path("private.pem").read_text())
    monkeypatch.setenv("EVIDENCE_KEY", "private.pem")
    assert status(system, least_gap=2) == 0
    assert {record.outcome for record in workbench.recheck("evidence", key="public.pem", jobs=1)} == {"holds"}
    assert os.listdir("temp") == []
    Path("evidence").rename("baseline")
    assert status(system, least_gap=1) == 1
    assert "weakened" in Path("evidence/summary.md").read_text()
