"""Another package registers a kind of check by an entry point."""

import json
import os
import subprocess
import sys

SOURCE = '''
from workbench import BaseSettings, Context, Figure, File, Finding, Kind, Statistic


class Settings(BaseSettings):
    notes: File
    at_most: int
    """The most words that the file may have."""
    require: str | None = None


def assess(settings: Settings, context: Context) -> Finding:
    words = len(context.source(settings.notes).read_text().split())
    context.bind("notes", rows=words)
    ground = Statistic.limit("words", Figure(words, (0, float("inf")), "exact", 1), "<=", settings.at_most)
    return Finding("7.3", "counting", [ground], values={"words": words})


KIND = Kind(Settings, assess)
'''
# One process for all steps, since the entry points are read once.
STEPS = """
import json, pathlib, workbench
from workbench.cli import main
from workbench.executors.installation import installation_hash

main(["init", "--schema"])
outcomes = [record.outcome for record in workbench.run("plan.yaml", "out", jobs=1)]
rechecked = {record.id: record.outcome for record in workbench.recheck("out", jobs=1)}
before, source = installation_hash(), pathlib.Path("site/word_count.py")
source.write_text(source.read_text() + "# changed")
installation_hash.cache_clear()
pathlib.Path("seen.json").write_text(json.dumps([outcomes, rechecked, before != installation_hash()]))
"""
PLAN = """
requirements:
  - {id: A, text: short, word_count: {notes: notes.txt, at_most: 3}}
  - {id: B, text: shorter, word_count: {notes: notes.txt, at_most: 2}}
  - {id: C, text: blank, word_count: {notes: notes.txt, at_most: 3, require: }}
"""


def test_a_registered_kind_is_like_any_other(tmp_path):
    (info := tmp_path / "site" / "word_count-1.0.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: word-count\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text("[vnv_workbench.kinds]\nword_count = word_count:KIND\n")
    for name, text in {"site/word_count.py": SOURCE, "plan.yaml": PLAN, "notes.txt": "three words here"}.items():
        (tmp_path / name).write_text(text)
    path = os.pathsep.join(filter(None, [str(info.parent), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path}
    done = subprocess.run([sys.executable, "-c", STEPS], cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "The most words that the file may have." in done.stdout
    outcomes, rechecked, hash_changed = json.loads((tmp_path / "seen.json").read_text())
    assert outcomes == ["holds", "violated", "error"]
    assert "`require` is blank" in (tmp_path / "out/evidence.json").read_text()
    assert (rechecked["A"], rechecked["B"], hash_changed) == ("holds", "holds", True)
