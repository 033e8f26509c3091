import json
import shutil

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from reports.attestation import ATTESTATION_FILE, envelope, statement
from specs.files import file_sha256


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


def reseal(project, evidence=None, attest=True):
    """Makes the hashes fit the folder again, as whoever edits an unsigned bundle can."""
    out = project.out
    (out / "evidence.json").write_text(json.dumps(evidence or project.evidence))
    names = [line[66:] for line in (out / "SHA256SUMS").read_text().splitlines()]
    if attest:
        subjects = {name: file_sha256(out / name) for name in names if name != ATTESTATION_FILE}
        (out / ATTESTATION_FILE).write_bytes(envelope(statement(project.evidence, subjects), None))
    (out / "SHA256SUMS").write_text("".join(f"{file_sha256(out / name)}  {name}\n" for name in names))


def test_a_moved_bundle_stands_alone(bundled, tmp_path, capsys):
    moved = shutil.move(bundled.out, tmp_path / "élsewhere")
    shutil.rmtree(bundled.folder)
    assert bundled.recheck(out=moved) == 0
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
    assert bundled.recheck() == 0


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
    assert bundled.recheck() == (0 if edit == "nothing" else 4)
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
    assert [bundled.recheck(*options) for options in (["--key", public], ["--key", other], [])] == [0, 4, 0]
    reseal(bundled)
    assert bundled.recheck("--key", public) == bundled.recheck() == 4


@pytest.mark.parametrize("name", ["m.bin", "a.csv", "plan.yaml"])
def test_against_the_files_to_be_shipped(bundled, name):
    assert bundled.recheck("--against", bundled.plan) == 0
    bundled.write(name, "other")
    assert bundled.recheck("--against", bundled.plan) == 4


def test_a_folder_that_is_no_bundle_is_bad_input(project):
    assert project.recheck() == project.recheck(out=project.folder) == 2
