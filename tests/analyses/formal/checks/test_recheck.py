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
    change(index)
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
    rewrite(context, lambda index: index["answers"]["property"].update(witness=witness))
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


def test_a_proof_is_certified_and_its_certificate_fits_no_other_requirement():
    module, settings, record, context = run("y <= 1.1")
    assert record.basis == "certified"
    assert "certificates checked: 1" in module.recheck(settings, record, context)
    with pytest.raises(EvidenceError, match="failed its check"):
        module.recheck(settings.model_copy(update={"then": "y <= 0.9"}), record, context)


def test_a_search_that_wrongly_claims_a_proof_gives_an_error(monkeypatch):
    from analyses.formal.checks.prover import Prover, engine_options

    module, settings, context = prepared("property", {"then": "y <= 1.1"}, ABS, DOMAIN)
    proof = Prover(engine_options(context)).prove("true", module.requirement(settings, context).claim()).decision
    monkeypatch.setattr(Prover, "_search", lambda *_: proof)
    record = module.check(settings.model_copy(update={"then": "y <= 0.9"}), context)
    assert (record.outcome, record.basis) == ("error", "none")


def test_a_violation_cannot_be_relabelled_as_a_measurement():
    module, settings, record, context = run("y <= 0.9")
    with pytest.raises(EvidenceError, match="only measured"):
        module.recheck(settings, replace(record, required=False), context)


def test_a_widened_derived_tolerance_is_rejected():
    module, settings, context = prepared("monotonic", {"increasing_in": "x"}, ABS, {"x": [0, 1]})
    record = module.check(settings, context)
    rewrite(context, lambda index: index["notes"].update(tolerance=1e9))
    with pytest.raises(EvidenceError, match="rounding explains only"):
        module.recheck(settings, replace(record, values={}), context)


def test_a_record_that_shows_another_counterexample_is_rejected():
    module, settings, record, context = run("y <= 0.9")
    with pytest.raises(EvidenceError, match="another counterexample"):
        module.recheck(settings, replace(record, counterexample=replace(record.counterexample, inputs=[0.1])), context)


def test_a_narrowed_interval_is_rejected():
    asked = {"data": {"x": [0.1, 0.5]}, "radius": 0.1, "tolerance": 0.2, "at_least": "10%"}
    module, settings, context = prepared("robustness", asked, ABS)
    record = replace(module.check(settings, context), intervals={"certified_share": (0.99, 1.0)})
    with pytest.raises(EvidenceError, match="interval of certified_share"):
        module.recheck(settings, record, context)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [([[0], True, -1, [0], [0]], "malformed"), ([[0], True, False, [0], [10**12]], "too many cells or transitions")],
)
def test_a_malformed_abstraction_is_rejected(cell, cause):
    """A goal flag of -1 would count as true, and yet leave the cell's claim without a case."""
    loop = {"next": {"x": "y / 2"}, "initial": {"x": [0.5, 1]}, "safe": "x < 2", "steps": 3, "using": "abstraction"}
    module, settings, context = prepared("closed_loop", loop, ABS)
    record = module.check(settings, context)
    rewrite(context, lambda index: index["notes"].update(abstraction={"widths": [1.0], "cells": [cell]}))
    with pytest.raises(EvidenceError, match=cause):
        module.recheck(settings, record, context)


def test_the_example_of_a_premise_is_not_called_a_counterexample():
    module, settings, record, context = run("y <= 1.1")
    confirmed = ["certificates checked: 1", "examples replayed, which show that it is not vacuous: 1"]
    assert module.recheck(settings, record, context) == confirmed
