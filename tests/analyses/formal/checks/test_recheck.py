import io
import json
import zipfile
from dataclasses import replace

import pytest

from specs.errors import EvidenceError
from tests.support.checks import prepared
from tests.support.models import dense_model

ABS = {"path": dense_model([([[1.0], [-1.0]], [0, 0]), ([[1.0, 1.0]], [0.0])]), "inputs": "x", "outputs": "y"}
DOMAIN = {"x": [-1, 1]}


def run(then):
    module, settings, context = prepared("property", {"then": then}, ABS, DOMAIN)
    return module, settings, module.check(settings, context), context


def rewrite(context, change):
    with zipfile.ZipFile(io.BytesIO(context.attachments["proofs.zip"])) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["answers.json"])
    change(index["answers"]["property"])
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in (members | {"answers.json": json.dumps(index)}).items():
            archive.writestr(name, content)
    context.attachments["proofs.zip"] = stream.getvalue()


def test_a_recheck_runs_no_search(monkeypatch):
    module, settings, record, context = run("y <= 0.9")
    monkeypatch.setattr("analyses.formal.checks.prover.Prover.explore", None)
    assert module.recheck(settings, record, context) == ["counterexamples replayed: 1"]


@pytest.mark.parametrize("witness", [["1/2"], ["5"], ["1", "1"], None])
def test_a_counterexample_that_does_not_replay_is_rejected(witness):
    module, settings, record, context = run("y <= 0.9")
    rewrite(context, lambda answer: answer.update(witness=witness))
    with pytest.raises(EvidenceError, match="does not replay"):
        module.recheck(settings, record, context)


def test_a_record_that_says_more_than_its_proofs_is_rejected():
    module, settings, record, context = run("y <= 0.9")
    with pytest.raises(EvidenceError, match="stored proofs show violated"):
        module.recheck(settings, replace(record, outcome="holds", basis="proved"), context)


@pytest.mark.parametrize("attachments", [{}, {"proofs.zip": b"not an archive"}])
def test_missing_proofs_are_rejected(attachments):
    module, settings, record, context = run("y <= 1.1")
    with pytest.raises(EvidenceError):
        module.recheck(settings, record, replace(context, attachments=attachments))
