import os
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from analyses.engine.decision import Decision
from analyses.formal import archive
from analyses.judging.ledger import Ledger
from tests.support.models import dense_model
from tests.support.scripted import CALLS
from workbench.pipeline.cache_entry import read_entry, write_entry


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


def test_a_check_that_asks_for_no_model_outlives_any_change_to_them(project):
    for name in ("m.bin", "n.bin"):
        project.write(name, name)
    project.ask("holds", models={"m": "m.bin"}).run()
    assert project.ask("holds", models={"m": {"path": "n.bin", "inputs": "x"}, "old": "m.bin"}).run() == 0
    assert not CALLS
    assert project.recheck() == 0


def save_model(project, inputs):
    (project.folder / "m.onnx").write_bytes(dense_model([([[1.0] * inputs], [0.0])]).SerializeToString())


def evaluate_saved(project, models):
    project.write("saved.csv", "u,v,label,predicted\n" + "1,2,0,0\n3,4,1,1\n" * 50)
    requirement = "{id: R, text: T, evaluation: {data: saved.csv, require: accuracy >= 0.8}}"
    project.write("plan.yaml", f"models: {models}\nrequirements: [{requirement}]")
    return project.run()


def test_a_model_that_was_only_looked_at_counts(project):
    """Saved predictions are refused once the table also has the inputs of a model."""
    save_model(project, 5)
    assert evaluate_saved(project, "{m: m.onnx}") == 0
    save_model(project, 2)
    assert project.run() == project.run("--no-cache") == 2


def test_a_model_that_is_added_later_counts(project):
    assert evaluate_saved(project, "{}") == 0
    save_model(project, 5)
    assert evaluate_saved(project, "{m: {path: m.onnx, inputs: [a, b]}}") == 0
    save_model(project, 2)
    assert project.run() == 0
    assert evaluate_saved(project, "{m: {path: m.onnx, inputs: [u, v]}}") == 2


def test_an_optional_librarys_version_counts(project, monkeypatch):
    save_model(project, 2)
    project.write("rows.csv", "X_0,X_1\n1,2\n3,5\n4,1\n")
    asked = [f"{{id: {name}, text: T, attribution: {{data: rows.csv, method: {name}}}}}" for name in ("lime", "lrp")]
    project.write("plan.yaml", f"models: {{m: m.onnx}}\nrequirements: [{', '.join(asked)}]")
    assert project.run() == 0
    project.write("site/lime-99.dist-info/METADATA", "Name: lime\nVersion: 99\n")
    monkeypatch.syspath_prepend(project.folder / "site")
    project.run()
    assert [bool(record["reused"]) for record in project.records] == [False, True]


def test_a_file_readers_version_counts(project, monkeypatch):
    project.write("log.csv", "time,x\n0,1\n1,2\n")
    project.write("plan.yaml", "requirements: [{id: R, text: T, stl: {formula: always(x > 0), traces: log.csv}}]")
    assert project.run() == 0
    project.write("site/asammdf-99.dist-info/METADATA", "Name: asammdf\nVersion: 99\n")
    monkeypatch.syspath_prepend(project.folder / "site")
    project.run()
    assert not project.records[0]["reused"]


def ask_for_a_proof(project, options="{}"):
    save_model(project, 1)
    requirement = "{id: R, text: T, property: {then: Y_0 <= 2}}"
    sections = f"models: {{m: m.onnx}}\ndomain: {{X: [0, 1]}}\noptions: {options}"
    project.write("plan.yaml", f"{sections}\nrequirements: [{requirement}]")


@pytest.mark.parametrize(("options", "status"), [("{}", 0), ("{budget: 5}", 3)])
def test_a_claim_that_ran_out_of_its_share_of_the_time_is_tried_again(project, monkeypatch, options, status):
    ask_for_a_proof(project, options)
    with monkeypatch.context() as slow:
        slow.setattr("analyses.formal.prover.solve", lambda *_: Decision("timeout"))
        assert project.run() == 3
    assert project.run() == status


@pytest.mark.parametrize("damage", ["none", "missing", "cut short", "empty", "of another claim"])
def test_a_proof_is_reused_only_with_a_certificate_that_the_checker_accepts(project, damage):
    ask_for_a_proof(project)
    project.run()
    [entry] = entries()
    if damage == "of another claim":
        project.write("plan.yaml", project.plan.read_text().replace("Y_0 <= 2", "Y_0 <= 0.5"))
        assert project.run() == 1
    result, _ = read_entry(entry, b"")
    ledger = Ledger("model")
    for digest, answer in archive.unpack(result.attachments[archive.FILE_NAME]).by_digest.items():
        if body := answer.certificate:
            damaged = {"missing": None, "cut short": body[:-2], "empty": b"E"}.get(damage, body)
            answer = replace(answer, certificate=damaged)
        ledger.answers[digest], ledger.names[digest] = answer, "property" if body else ""
    result.attachments[archive.FILE_NAME] = archive.pack(ledger)
    for each in entries():
        write_entry(each, result, "2020-01-01T00:00:00Z", b"someone else's")
    assert project.run() == (1 if damage == "of another claim" else 0)
    assert bool(project.records[0]["reused"]) == (damage == "none")
    assert project.recheck() == (1 if damage == "of another claim" else 0)


def test_a_key_that_is_written_with_its_default_counts(project):
    project.write("x.csv", "x\n1\n2\n")
    plan = "requirements:\n  - id: A\n    text: t\n    data_quality:\n      data: x.csv\n"
    project.plan.write_text(plan)
    assert project.run() == 0
    project.plan.write_text(f"{plan}      require:\n")
    assert project.run() == 2
