import os
import zipfile
from pathlib import Path

import pytest

from tests.support.scripted import CALLS


def entries():
    return list(Path(os.environ["WORKBENCH_CACHE"]).iterdir())


def test_only_what_depends_on_a_change_runs_again(project, capsys):
    for name in ("m.bin", "a.csv"):
        project.write(name, "holds")
    project.ask("holds", "violated", {"data": "a.csv", "model": "m"}, models={"m": "m.bin"}).run()
    first = project.evidence
    assert project.run() == 1
    assert CALLS == []
    assert {record["reused"] for record in project.records} == {first["created"]}
    assert "Reused: 3" in capsys.readouterr().out
    for name, rerun in (("m.bin", "a.csv"), ("2.csv", "2.csv")):
        project.write(name, "holds now")
        project.run()
        assert [rerun] == CALLS
    assert project.recheck() == 0


@pytest.mark.parametrize(
    "change", [{"domain": {"x": [0, 1]}}, {"options": {"seed": 1}}, {"options": {"arithmetic": "real"}}]
)
def test_the_plans_other_parts_count(project, change):
    project.ask("holds").run()
    project.ask("holds", **change).run()
    assert CALLS


@pytest.mark.parametrize(
    ("word", "basis", "options"),
    [
        ("holds", "proved", {}),
        ("crash", "none", {}),
        ("code", "observed", {}),
        ("inconclusive", "none", {"timeout": 1e-9}),
    ],
)
def test_what_is_never_reused(project, word, basis, options):
    project.write("a.csv", word)
    project.ask({"data": "a.csv", "basis": basis}, options=options).run("--allow-code")
    project.run("--allow-code")
    assert CALLS


@pytest.mark.parametrize("basis", ["certified", "counterexample", "statistical"])
@pytest.mark.parametrize("edit", [(b'"violated"', b'"holds"'), (b'"required": true', b'"required": false')])
def test_an_edited_entry_cannot_pass(project, basis, edit):
    project.write("a.csv", "violated")
    project.ask({"data": "a.csv", "basis": basis}).run()
    with zipfile.ZipFile(entry := entries()[0]) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["result.json"] = members["result.json"].replace(*edit)
    with zipfile.ZipFile(entry, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    assert project.run() == 1
    assert CALLS


def test_of_someone_elses_entries_only_certified_ones_are_reused(project, monkeypatch):
    project.write("a.csv", "holds")
    project.ask({"data": "a.csv", "basis": "certified"}, "holds").run()
    monkeypatch.setenv("WORKBENCH_CACHE_SECRET", "another")
    project.run()
    assert CALLS == ["2.csv"]


def test_the_secret_is_made_once_and_kept_private(project, monkeypatch, tmp_path):
    monkeypatch.delenv("WORKBENCH_CACHE_SECRET")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    project.ask("holds").run()
    project.run()
    assert not CALLS
    assert (tmp_path / "vnv-workbench/cache-secret").stat().st_mode & 0o077 == 0


def test_a_damaged_entry_is_computed_again(project):
    project.ask("violated").run()
    entry = entries()[0]
    content = entry.read_bytes()
    for damaged in (b"", content[:-30], content.replace(b"violated", b'holds"  ')):
        entry.write_bytes(damaged)
        assert project.run() == 1
        assert CALLS


def test_a_cache_that_cannot_be_written_does_not_stop_the_run(project, capsys):
    assert project.ask("holds").run("--cache", project.folder / "1.csv" / "cache") == 0
    assert "not cached" in capsys.readouterr().err


def test_no_cache(project):
    project.ask("holds").run("--no-cache")
    assert not entries()
