"""With real checks and real reports."""

import json
import re
import shlex
import subprocess
import sys

import jsonschema
import pandas as pd
import pypdfium2
import pytest
import yaml

import workbench
from analyses.kinds import KINDS
from tests.support.models import dense_model
from workbench.api.demo import EXAMPLES
from workbench.cli import main
from workbench.pipeline.json_schema import plan_schema
from workbench.pipeline.plan import load_plan


@pytest.fixture(autouse=True)
def _in_a_folder_and_on_one_core(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("workbench.executors.choice.granted_cores", lambda: 1)


def test_the_tutorial(pytestconfig, tmp_path, capsys):
    page = (pytestconfig.rootpath / "docs/tutorial.md").read_text()
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page, re.DOTALL):
        if language == "yaml":
            (tmp_path / block.split()[1]).write_text(block)
            continue
        for command, shown, status in re.findall(r"\$ (.*)\n((?:[^$].*\n)*)(?:\$ echo \$\?\n(\d)\n)?", block):
            if command.startswith("workbench"):
                assert main(shlex.split(command)[1:]) == int(status or 0), command
            else:
                subprocess.run(command, shell=True, check=True)
            printed = capsys.readouterr().out
            assert all(line.removesuffix("...") in printed for line in shown.splitlines()), printed
    assert len(pypdfium2.PdfDocument(tmp_path / "demo-tour/report.pdf")) <= 16
    assert main(["recheck", "demo-tour"]) == 0


def test_the_published_schema_is_current(pytestconfig):
    published = json.loads((pytestconfig.rootpath / "docs/plan.schema.json").read_text())
    assert published == plan_schema(), "run: workbench init --schema > docs/plan.schema.json"


def test_the_schema_accepts_the_examples_and_refuses_mistakes():
    validator = jsonschema.Draft202012Validator(plan_schema())
    for path in EXAMPLES.glob("*/plan.yaml"):
        validator.validate(yaml.safe_load(path.read_text()))
    requirement = {"id": "a", "text": "b", "property": {"then": "y > 0"}}
    assert validator.is_valid({"models": {"m": "m.onnx"}, "requirements": [requirement]})
    for wrong in ({**requirement, "checks": [{}]}, {**requirement, "hazzard": "c"}, {**requirement, "property": {}}):
        assert not validator.is_valid({"requirements": [wrong]})


def test_the_reference_names_every_kind_and_its_plan_loads(pytestconfig, tmp_path):
    page = (pytestconfig.rootpath / "docs/plans.md").read_text()
    assert [kind for kind in KINDS if f"`{kind}`" not in page] == []
    (tmp_path / "plan.yaml").write_text(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1])
    assert len(load_plan(tmp_path / "plan.yaml").checks) == 5


def test_a_plan_built_in_python(tmp_path):
    frame = pd.DataFrame({"time": [0.0, 1, 2], "gap": [5, 4, 1]})
    plan = {
        "models": {"m": dense_model([([[2.0]], [0.0])])},
        "domain": {"X": (0, 1)},
        "requirements": [
            {"id": "a", "text": "Far.", "stl": {"formula": "always (gap > 2)", "traces": frame}},
            {"id": "b", "text": "Small.", "property": {"then": "Y_0 <= 2.5"}},
        ],
    }
    run = workbench.run(plan, "out")
    assert ([record.outcome for record in run], run.exit_status) == (["violated", "holds"], 1)
    assert "error" not in {record.outcome for record in workbench.recheck("out")}
    summary = re.search(r"<summary>(.*?)</summary>", run._repr_html_(), re.DOTALL)[1]
    assert {"a", "violated"} <= set(re.sub(r"<.*?>", " ", summary).lower().split())
    exact = {"then": "Y_0 <= 2.5", "method": "smt"}
    uncertified = workbench.check(
        "property", exact, models=plan["models"], domain=plan["domain"], certificates="require"
    )
    assert uncertified.outcome == "inconclusive"
    assert workbench.check("stl", plan["requirements"][0]["stl"]).values == run[0].values


def test_a_killed_run_leaves_no_verdict_and_resumes(tmp_path):
    """The second check waits in the plan's own simulator for as long as a file exists."""
    (tmp_path / "trace.csv").write_text("time,x\n0,1\n1,1\n")
    (tmp_path / "simulator.py").write_text(
        f"import os, time\ndef simulate(scenario):\n    while os.path.exists({str(tmp_path / 'wait')!r}):\n"
        "        time.sleep(0.05)\n    return {'time': [0, 1], 'x': [1, 1 + scenario['p']]}\n"
    )
    (tmp_path / "plan.yaml").write_text("""requirements:
    - {id: a, text: Logged., stl: {formula: always x > 0, traces: trace.csv}}
    - id: b
      text: Simulated.
      simulation:
        formula: always x > 0
        scenarios: {p: [0, 1]}
        python: {file: simulator.py}
        search: 0
        explore: 0
        estimate: 2
    """)
    (tmp_path / "wait").touch()
    command = ["run", "plan.yaml", "--allow-code", "--jobs", "1"]
    with subprocess.Popen([sys.executable, "-m", "workbench", *command], stderr=subprocess.PIPE, text=True) as run:
        first = next((line for line in run.stderr if line.startswith("[")), "")
        run.kill()
    assert first.startswith("[1/2] a: holds")
    assert not (tmp_path / "evidence").exists()
    assert list(tmp_path.glob(".*workbench-*"))
    (tmp_path / "wait").unlink()
    assert main(command) == 0
    records = json.loads((tmp_path / "evidence/evidence.json").read_text())["records"]
    assert [bool(record["reused"]) for record in records] == [True, False]
    assert not list(tmp_path.glob(".*workbench-*"))
