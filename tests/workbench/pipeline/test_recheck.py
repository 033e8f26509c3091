import json
import shutil
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

import workbench
from analyses.judging.finding import Verdict
from reports.attestation import ATTESTATION_FILE, envelope, statement
from reports.render import REPORT_FILES
from specs.files import file_sha256
from tests.support import scripted
from tests.support.models import dense_model
from tests.workbench.pipeline.conftest import Project


@pytest.fixture
def bundled(project):
    project.write("m.bin", "weights")
    project.write("a.csv", "violated")
    project.ask({"data": "a.csv", "model": "m", "basis": "certified"}, "holds", models={"m": "m.bin"}).run()
    return project


def key_pair(folder, name):
    key, pem = Ed25519PrivateKey.generate(), serialization.Encoding.PEM
    private, public = folder / f"{name}.pem", folder / f"{name}.pub"
    private.write_bytes(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()))
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    return private, public


def reseal(project, evidence=None, attest=True, told=None):
    """Makes the hashes fit the folder again, as whoever edits an unsigned bundle can."""
    out = project.out
    if evidence:
        (out / "evidence.json").write_text(json.dumps(evidence))
    names = [line[66:] for line in (out / "SHA256SUMS").read_text().splitlines()]
    if attest:
        subjects = {name: file_sha256(out / name) for name in names if name != ATTESTATION_FILE}
        (out / ATTESTATION_FILE).write_bytes(envelope(statement(told or project.evidence, subjects), None))
    (out / "SHA256SUMS").write_text("".join(f"{file_sha256(out / name)}  {name}\n" for name in names))


def test_a_moved_bundle_stands_alone(bundled, tmp_path, capsys):
    moved = shutil.move(bundled.out, tmp_path / "élsewhere")
    shutil.rmtree(bundled.folder)
    assert bundled.recheck(out=moved) == 1
    assert "Certificates checked: 1" in capsys.readouterr().out


def test_a_changed_byte_or_a_missing_file_anywhere_fails(bundled):
    paths = [path for path in bundled.out.rglob("*") if path.is_file()]
    assert len(paths) == 13
    for path in paths:
        content = path.read_bytes()
        for position in (0, len(content) // 2, len(content) - 1):
            path.write_bytes(content[:position] + bytes([content[position] ^ 1]) + content[position + 1 :])
            assert bundled.recheck() == 4, (path, position)
        path.unlink()
        assert bundled.recheck() == 4, path
        path.write_bytes(content)
    assert bundled.recheck() == 1


def test_new_sums_do_not_hide_a_change(bundled):
    bundled.write("out/report.pdf", "holds")
    reseal(bundled, attest=False)
    assert bundled.recheck() == 4


def _pass_the_first(evidence):
    evidence["records"][0]["outcome"] = evidence["decision"]["outcome"] = "holds"


EDITS = {
    "nothing": lambda evidence: None,
    "outcome": _pass_the_first,
    "basis": lambda evidence: evidence["records"][1].update(basis="certified"),
    "decision": lambda evidence: evidence["decision"].update(exit_status=0),
    "dropped": lambda evidence: evidence["records"].pop(0),
    "text": lambda evidence: evidence["records"][1]["requirement"].update(text="More."),
    "settings": lambda evidence: evidence["records"][1]["requirement"]["settings"].update(at_least=0.5),
    "hash": lambda evidence: evidence["records"][0]["hashes"].update({"m.bin": "0" * 64}),
    "model": lambda evidence: evidence["models"]["m"].update(sha256="0" * 64),
    "waiver": lambda evidence: evidence["records"][0].update(waiver={"valid": True}),
    "attachment": lambda evidence: evidence["records"][0].update(attachments=["../a.csv"]),
    "copy": lambda evidence: evidence["files"]["a.csv"].update(copy="../a.csv"),
    "patterns": lambda evidence: evidence.update(patterns={}),
    "shape": lambda evidence: evidence.update(files=[]),
}


@pytest.mark.parametrize("edit", EDITS)
def test_an_edited_record_fails_even_with_every_hash_renewed(bundled, capsys, edit):
    EDITS[edit](evidence := bundled.evidence)
    reseal(bundled, evidence)
    assert bundled.recheck() == (1 if edit == "nothing" else 4)
    assert "internal error" not in capsys.readouterr().err


def test_a_certificate_is_checked_and_not_only_hashed(bundled, capsys):
    bundled.write(f"out/{bundled.records[0]['attachments'][0]}", "holds")
    reseal(bundled)
    assert bundled.recheck() == 4
    assert "the certificate shows something else" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["../a.csv", "inputs/../../a.csv", "{folder}/a.csv", "inputs/link"])
def test_an_entry_cannot_point_outside(bundled, capsys, name):
    (bundled.out / "inputs/link").symlink_to(bundled.folder / "a.csv")
    with (bundled.out / "SHA256SUMS").open("a") as sums:
        sums.write(f"{file_sha256(bundled.folder / 'a.csv')}  {name.format(folder=bundled.folder)}\n")
    assert bundled.recheck() == 4
    assert "points outside" in capsys.readouterr().err


def test_an_edited_record_cannot_make_the_next_run_remove_other_files(bundled):
    bundled.write("out/notes.txt", "mine")
    evidence = bundled.evidence
    evidence["records"][0]["attachments"] += ["../a.csv", "inputs/../../a.csv", "notes.txt"]
    reseal(bundled, evidence)
    assert bundled.run() == 1
    assert (bundled.out / "notes.txt").exists()


def test_signatures(bundled):
    (private, public), (_, other) = key_pair(bundled.folder, "ours"), key_pair(bundled.folder, "other")
    assert bundled.recheck("--key", public) == 4
    assert bundled.run("--key", private) == 1
    assert [bundled.recheck(*options) for options in (["--key", public], ["--key", other], [])] == [1, 4, 1]
    reseal(bundled)
    assert bundled.recheck("--key", public) == bundled.recheck() == 4


@pytest.mark.parametrize("name", ["m.bin", "a.csv", "plan.yaml"])
def test_against_the_files_to_be_shipped(bundled, name):
    assert bundled.recheck("--against", bundled.plan) == 1
    bundled.write(name, "other")
    assert bundled.recheck("--against", bundled.plan) == 4


def test_a_folder_that_is_no_bundle_is_bad_input(project):
    assert project.recheck() == project.recheck(out=project.folder) == 2


def test_against_a_pattern_that_also_finds_the_bundles_copies(project):
    project.write("logs/a.csv", "holds")
    project.ask({"data": "**/*.csv"}).run()
    assert project.recheck("--against", project.plan) == 0
    project.write("logs/b.csv", "holds")
    assert project.recheck("--against", project.plan) == 4


@pytest.fixture
def statistic(project):
    """The bundle of a real evaluation, in which 180 of 200 rows are right."""
    project.write("saved.csv", "label,predicted\n" + "a,a\nb,b\n" * 90 + "a,b\n" * 20)
    project.write(
        "plan.yaml", "requirements: [{id: R, text: T, evaluation: {data: saved.csv, require: accuracy >= 0.8}}]"
    )
    assert project.run() == 0
    return project


def last_record(project):
    return workbench.recheck(project.out, jobs=1)[-1]


def of_another_release(evidence):
    return evidence | {"tool": evidence["tool"] | {"installation": "0" * 64}}


@pytest.fixture
def any_reports(monkeypatch):
    """For edits that a forger would follow with new reports."""
    monkeypatch.setattr("workbench.pipeline.audit.stray_report", lambda *_, **__: None)


def test_a_statistic_is_confirmed_to_within_another_processors_rounding(statistic):
    assert last_record(statistic).outcome == "holds"
    evidence = statistic.evidence
    evidence["records"][0]["values"]["accuracy"] += 1e-5
    reseal(statistic, evidence)
    assert last_record(statistic).outcome == "holds"


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (lambda record: record["values"].update(accuracy=0.905), "accuracy is 0.9, not 0.905"),
        (lambda record: record["values"].update(n=201), "n is 200, not 201"),
        (lambda record: record["intervals"].update(accuracy=[0.89, 0.91]), "the interval of accuracy[0] is 0.8"),
        (lambda record: record.update(basis="observed"), "'basis' is statistical, not observed"),
    ],
)
def test_a_record_that_is_contradicted_fails_whoever_made_it(statistic, any_reports, edit, named):
    edit((evidence := statistic.evidence)["records"][0])
    for edited in (evidence, of_another_release(evidence)):
        reseal(statistic, edited)
        assert named in last_record(statistic).reason
        assert statistic.recheck() == 4


@pytest.mark.parametrize(
    "edit",
    [
        lambda record: record["values"].pop("accuracy"),
        lambda record: record["values"].update(luck=1),
        lambda record: record.update(reason="Other words."),
    ],
)
def test_only_another_release_may_have_other_figures_or_words(statistic, any_reports, edit):
    edit((evidence := statistic.evidence)["records"][0])
    for edited, outcome in ((evidence, "error"), (of_another_release(evidence), "holds")):
        reseal(statistic, edited)
        assert last_record(statistic).outcome == outcome


def test_an_outcome_that_the_data_does_not_give_fails(project, monkeypatch):
    with monkeypatch.context() as forging:
        forging.setattr(scripted.Told, "verdict", lambda _: Verdict("holds", "observed", ""))
        assert project.ask("violated").run() == 0
    assert "'outcome' is violated, not holds. The file says violated." in last_record(project).reason
    assert project.recheck() == 4


def test_a_pass_from_the_users_code_gates_only_once_it_is_repeated(project):
    assert project.ask("code").run("--allow-code") == 0
    assert "--allow-code" in last_record(project).reason
    assert [project.recheck(), project.recheck("--allow-code")] == [3, 0]


def test_a_waiver_that_has_expired_since_no_longer_passes(project, monkeypatch):
    project.ask("violated").run()
    waiver = {"requirement": "R-1", "reason": "Known.", "approver": "QA", "expires": "2999-01-01"}
    assert project.ask("violated", waivers=[waiver | {"hashes": project.records[0]["fingerprint"]}]).run() == 0
    assert project.recheck() == 0
    monkeypatch.setattr("workbench.pipeline.audit.datetime", SimpleNamespace(now=lambda _: datetime(3000, 1, 1)))
    assert project.recheck() == 1


@pytest.mark.parametrize("ours", [True, False])
def test_the_reports_of_another_run_fail(tmp_path, monkeypatch, ours):
    project = Project(tmp_path)
    project.write("plan.yaml", "requirements: [{id: R, text: T, stl: {formula: always (gap > 2), traces: t.csv}}]")
    for out, gap in ((tmp_path / "good", 8), (project.out, 0)):
        project.write("t.csv", f"time,gap\n0,9\n1,{gap}\n")
        project.run(out=out)
    if not ours:
        monkeypatch.setattr("workbench.pipeline.audit.installation_hash", lambda: "later")
    assert project.recheck() == 1
    for name in REPORT_FILES:
        right = (project.out / name).read_bytes()
        shutil.copy(tmp_path / "good" / name, project.out)
        reseal(project)
        assert last_record(project).reason == f"{name}: it does not follow from evidence.json"
        (project.out / name).write_bytes(right)


def test_an_attestation_of_another_result_fails(bundled):
    reseal(bundled, told={**bundled.evidence, "records": bundled.records[1:]})
    assert bundled.recheck() == 4


def test_a_missing_optional_library_does_not_make_a_record_false(project, monkeypatch):
    (project.folder / "m.onnx").write_bytes(dense_model([([[2.0, 1.0]], [0.0])]).SerializeToString())
    project.write("rows.csv", "X_0,X_1\n1,2\n3,5\n4,1\n")
    requirement = "{id: R, text: T, attribution: {data: rows.csv, method: lime}}"
    project.write("plan.yaml", f"models: {{m: m.onnx}}\nrequirements: [{requirement}]")
    assert project.run() == 0
    assert last_record(project).reason.startswith("Recorded as measured (statistical). Building it again gives")
    monkeypatch.setattr("workbench.pipeline.replay.optional_libraries", lambda _: {"lime": []})
    assert "pip install" in last_record(project).reason
    assert project.recheck() == 0


def test_a_release_that_adds_a_setting_accepts_earlier_bundles(bundled, any_reports, monkeypatch):
    class Later(scripted.Settings):
        added: int = 3

    monkeypatch.setattr(scripted, "KIND", replace(scripted.KIND, settings=Later))
    assert bundled.recheck() == 4
    monkeypatch.setattr("workbench.pipeline.audit.installation_hash", lambda: "later")
    assert bundled.recheck() == 1


def _asked(evidence):
    return evidence["records"][0]["requirement"]


@pytest.mark.parametrize(
    ("edit", "status"),
    [
        (lambda evidence: evidence["options"].pop("budget"), 0),
        (lambda evidence: evidence["models"]["m"].pop("classes"), 0),
        (lambda evidence: evidence["models"]["m"]["inputs"][0].pop("size"), 0),
        (lambda evidence: _asked(evidence)["options"].pop("budget"), 0),
        (lambda evidence: _asked(evidence)["settings"].pop("effort"), 0),
        (lambda evidence: evidence["options"].pop("arithmetic"), 4),
        (lambda evidence: evidence["models"]["m"].pop("sha256"), 4),
        (lambda evidence: evidence["models"]["m"]["inputs"][0].pop("mean"), 4),
        (lambda evidence: _asked(evidence)["options"].pop("arithmetic"), 4),
        (lambda evidence: _asked(evidence)["options"].pop("seed"), 4),
        (lambda evidence: _asked(evidence)["settings"].pop("at_least"), 4),
        (lambda evidence: _asked(evidence)["settings"]["tolerance"].pop("x"), 4),
        (lambda evidence: _asked(evidence)["settings"].update(effort=2), 4),
        (lambda evidence: _asked(evidence)["settings"].update(unknown=2), 4),
    ],
)
def test_an_earlier_release_may_lack_only_defaults_that_the_plan_does_not_state(project, any_reports, edit, status):
    for name in ("m.bin", "a.csv"):
        project.write(name, "holds")
    sections = {"models": {"m": {"path": "m.bin", "inputs": [{"name": "x", "mean": 1}]}}, "own": {"seed": 1}}
    check = {"data": "a.csv", "model": "m", "at_least": 0.5, "tolerance": {"x": 1}}
    project.ask(check, options={"arithmetic": "real"}, **sections).run()
    edit(evidence := project.evidence)
    reseal(project, evidence)
    assert project.recheck() == 4
    reseal(project, of_another_release(evidence))
    assert project.recheck() == status
