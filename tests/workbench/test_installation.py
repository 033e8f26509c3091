import os
import shutil
import subprocess
import sys

import pytest

from workbench.api import demo

TOUR = demo.EXAMPLES / "tour"
PLAN = """models: {m: controller.onnx}
requirements:
  - {id: a, text: Proved., vnnlib: {spec: specs/braking.vnnlib}}
  - {id: b, text: Timed., resources: {runs: 20}}
  - {id: c, text: Logged., stl: {formula: always x > 0, traces: reports/trace.csv}}
"""


@pytest.fixture
def project(tmp_path, pytestconfig, monkeypatch):
    """A user's folder, whose own folders are named like two of our packages."""
    for name in ("specs", "reports"):
        (tmp_path / name).mkdir()
    shutil.copy(TOUR / "controller.onnx", tmp_path)
    shutil.copy(TOUR / "braking.vnnlib", tmp_path / "specs")
    (tmp_path / "reports/trace.csv").write_text("time,x\n0,1\n1,1\n")
    (tmp_path / "plan.yaml").write_text(PLAN)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(pytestconfig.rootpath), prepend=os.pathsep)
    return tmp_path


def python(*arguments):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True)


def test_python_beside_data_folders_of_the_same_names(project):
    done = python("-c", "import workbench; print(workbench.verify('controller.onnx', 'specs/braking.vnnlib').outcome)")
    assert done.stdout == "holds\n", done.stderr


def test_the_program_and_its_workers_beside_packages_of_the_same_names(project):
    for name in ("specs", "reports"):
        (project / name / "__init__.py").write_text("raise SystemExit('the wrong package')")
    (program := project / "bin/workbench").parent.mkdir()
    program.write_text("from workbench.cli import console\nif __name__ == '__main__': console()")  # as pip writes it
    done = python(program, "run", "plan.yaml", "--out", "reports/evidence", "--jobs", "2")
    assert done.returncode == 0, done.stderr


def test_the_runtime_keeps_no_telemetry(project, monkeypatch):
    (home := project / "home").mkdir()
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")
    for name in ("HOME", "TMPDIR", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(home))
    done = python("-m", "workbench", "inspect", "controller.onnx")
    assert (done.returncode, list(home.iterdir())) == (0, []), done.stderr


def test_a_demo_from_a_read_only_installation_leaves_inputs_that_can_be_changed(tmp_path, monkeypatch):
    (example := tmp_path / "installed/example").mkdir(parents=True)
    (example / "plan.yaml").touch(0o444)
    monkeypatch.setattr(demo, "EXAMPLES", example.parent)
    demo.write_inputs("example", tmp_path)
    assert (tmp_path / "plan.yaml").stat().st_mode & 0o200


def test_a_demo_leaves_the_files_that_its_plan_does_not_read_and_keeps_edits_to_them(project, monkeypatch):
    (example := project / "installed/example").mkdir(parents=True)
    (example / "plan.yaml").write_text("requirements: [{id: a, text: b, stl: {formula: x > 0, traces: trace.csv}}]")
    shutil.copy("reports/trace.csv", example)
    (example / "spec.yaml").write_text("as installed")
    monkeypatch.setattr(demo, "EXAMPLES", example.parent)
    spec = demo.demo("example").folder / "inputs/spec.yaml"
    assert spec.read_text() == "as installed"
    spec.write_text("edited")
    assert demo.demo("example").exit_status == 0
    assert spec.read_text() == "edited"
