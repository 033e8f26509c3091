import json

import pytest
import yaml

from analyses.kinds import KINDS
from reports.render import REPORT_FILES
from tests.support import scripted
from workbench.cli import main


class Project:
    """A folder with a plan of scripted checks, run in this process."""

    def __init__(self, folder):
        self.folder, self.out, self.plan = folder, folder / "out", folder / "plan.yaml"

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def ask(self, *checks, own=None, **sections):
        """Each check is its settings, or an outcome that a file of its own then holds."""
        requirements = []
        for number, check in enumerate(checks, 1):
            if isinstance(check, str):
                self.write(f"{number}.csv", check)
                check = {"data": f"{number}.csv"}
            requirements.append({"id": f"R-{number}", "text": "It works.", "scripted": check, **(own or {})})
        self.plan.write_text(yaml.safe_dump({**sections, "requirements": requirements}, sort_keys=False))
        return self

    def run(self, *options, out=None):
        scripted.CALLS.clear()
        return main(["run", str(self.plan), "--out", str(out or self.out), "--jobs", "1", *map(str, options)])

    def recheck(self, *options, out=None):
        return main(["recheck", str(out or self.out), "--jobs", "1", *map(str, options)])

    @property
    def evidence(self):
        return json.loads((self.out / "evidence.json").read_text())

    @property
    def records(self):
        return self.evidence["records"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    def render_reports(evidence, *_):
        return dict.fromkeys(REPORT_FILES, evidence["decision"]["outcome"].encode())

    monkeypatch.setitem(KINDS, "scripted", scripted.__name__)
    monkeypatch.setattr("workbench.api.run.render_reports", render_reports)  # the real ones are in test_end_to_end.py
    monkeypatch.setattr("reports.consistency.render_reports", render_reports)
    (tmp_path / "project").mkdir()
    return Project(tmp_path / "project")
