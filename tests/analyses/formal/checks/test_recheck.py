import io
import json
import zipfile
from dataclasses import replace

import pytest

from analyses.engine.decision import Decision
from analyses.formal.checks.property import requirement
from analyses.formal.kind import engine_options
from analyses.formal.prover import Prover
from analyses.kinds import kind_named
from specs.errors import EvidenceError
from tests.support.checks import prepared, rechecked
from tests.support.models import dense_model

ABS = {"path": dense_model([([[1.0], [-1.0]], [0, 0]), ([[1.0, 1.0]], [0.0])]), "inputs": "x", "outputs": "y"}
DOMAIN = {"x": [-1, 1]}
LOOP = {"next": {"x": "y / 2"}, "initial": {"x": [0.5, 1]}, "safe": "x < 2", "steps": 3, "using": "abstraction"}
EXAMPLES = "examples replayed, which show that it is not vacuous: 2"


def answered(kind, asked, model=ABS, domain=DOMAIN, **options):
    """The arguments of `rechecked`."""
    _, settings, context = prepared(kind, asked, model, domain, **options)
    return kind, settings, kind_named(kind).answer(settings, context), context


def run(then, **options):
    return answered("property", {"then": then}, **options)


def rewrite(context, change):
    with zipfile.ZipFile(io.BytesIO(context.attachments["proofs.zip"])) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    index = json.loads(members["answers.json"])
    change(index)
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in (members | {"answers.json": json.dumps(index), "no.proof": "E"}).items():
            archive.writestr(name, content)
    context.attachments["proofs.zip"] = stream.getvalue()


def edit_answer(context, name, **changes):
    rewrite(context, lambda index: next(e for e in index["answers"].values() if e["name"] == name).update(changes))


def edit_searches(context, **found):
    searches = json.loads(context.attachments["searches.json"])
    searches["found"] |= found
    context.attachments["searches.json"] = json.dumps(searches).encode()


def rebuilt(kind, settings, _, context):
    """The record that the stored answers give, which is the one that a forger would write, and its context."""
    again = replace(context, stored=context.attachments, attachments={}, searches={}, confirmed=[], unrepeated=[])
    return kind_named(kind).answer(settings, again), again


@pytest.mark.parametrize(
    ("then", "confirmed"),
    [("y <= 0.9", ["counterexamples replayed: 1"]), ("y <= 1.1", ["certificates checked: 1", EXAMPLES])],
)
def test_a_recheck_runs_no_search(monkeypatch, then, confirmed):
    stored = run(then)
    monkeypatch.setattr(Prover, "explore", None)
    monkeypatch.setattr("analyses.engine.bounds.Bounder", None)
    assert rechecked(*stored) == confirmed


@pytest.mark.parametrize("witness", [["1/2"], ["5"], ["1", "1"], None])
def test_a_counterexample_that_does_not_replay_is_rejected(witness):
    stored = run("y <= 0.9")
    edit_answer(stored[-1], "property", witness=witness)
    with pytest.raises(EvidenceError, match="does not replay"):
        rechecked(*stored)


@pytest.mark.parametrize("attachments", [{}, {"proofs.zip": b"not an archive"}])
def test_missing_proofs_are_rejected(attachments):
    kind, settings, record, context = run("y <= 1.1")
    with pytest.raises(EvidenceError):
        rechecked(kind, settings, record, replace(context, attachments=attachments))


def test_a_proof_is_certified_and_its_certificate_fits_no_other_requirement():
    kind, settings, record, context = run("y <= 1.1")
    assert record.basis == "certified"
    with pytest.raises(EvidenceError, match="failed its check"):
        rechecked(kind, settings.model_copy(update={"then": "y <= 0.9"}), record, context)


def test_a_search_that_wrongly_claims_a_proof_gives_an_error(monkeypatch):
    _, settings, context = prepared("property", {"then": "y <= 1.1"}, ABS, DOMAIN)
    proof = Prover(engine_options(context)).prove(requirement(settings, context).claim())
    monkeypatch.setattr(Prover, "explore", lambda *_, **__: proof)
    record = run("y <= 0.9")[2]
    assert (record.outcome, record.basis) == ("error", "none")


@pytest.mark.parametrize("certificates", ["store", "require", "off"])
def test_a_violation_edited_into_a_proof_without_a_certificate_is_rejected(certificates):
    stored = run("y <= 0.9", certificates=certificates)
    edit_answer(stored[-1], "property", status="holds", witness=None)
    with pytest.raises(EvidenceError, match="a search finds it false"):
        rebuilt(*stored)


def test_a_true_proof_without_its_certificate_is_no_pass_where_one_is_required():
    stored = run("y <= 1.1", certificates="require")
    edit_answer(stored[-1], "property", certificate=None)
    assert rebuilt(*stored)[0].outcome == "inconclusive"


def test_a_proof_without_a_certificate_is_found_again_or_reported(monkeypatch):
    stored = run("y <= 1.1", certificates="off")
    assert rechecked(*stored) == [EXAMPLES, "proofs without a certificate, found again: 1"]
    monkeypatch.setattr("analyses.formal.prover.solve", lambda *_: Decision("timeout"))
    record, context = rebuilt(*stored)
    assert (record.basis, context.confirmed, len(context.unrepeated)) == ("proved", [EXAMPLES], 1)


def as_version_1(index):
    """Which asked for no outputs that would break the property."""
    kept = (entry for entry in index["answers"].values() if not entry["name"].startswith("any failure"))
    index.update(version=1, answers={entry.pop("name"): entry for entry in kept})


def with_other_digests(index):
    """As from a machine whose libm folds a constant differently."""
    index["answers"] = {digest[::-1]: entry for digest, entry in index["answers"].items()}


@pytest.mark.parametrize("change", [as_version_1, with_other_digests])
def test_a_name_proposes_a_certificate_and_the_checker_decides(change):
    kind, settings, record, context = run("y <= 1.1")
    rewrite(context, change)
    assert rechecked(kind, settings, record, context) == ["certificates checked: 1", EXAMPLES]
    with pytest.raises(EvidenceError, match="failed its check"):
        rechecked(kind, settings.model_copy(update={"then": "y <= 0.9"}), record, context)


def test_the_notes_of_version_1_shape_the_claims_again():
    stored = answered("closed_loop", LOOP, domain={})
    notes = json.loads(stored[-1].attachments.pop("searches.json"))["found"]
    rewrite(stored[-1], lambda index: (as_version_1(index), index.update(notes=notes)))
    assert "certificates checked: 1" in rechecked(*stored)


def test_a_check_that_runs_out_of_time_is_open_but_a_recheck_goes_on_to_the_end(monkeypatch):
    stored = run("y <= 1.1")
    monkeypatch.setattr("analyses.proofs.backward.time", type("Late", (), {"time": lambda: 1e18}))
    record = run("y <= 1.1")[2]
    assert (record.outcome, record.details["status"]) == ("inconclusive", "timeout")
    assert "check of its certificate did not finish in time. Raise `timeout`" in record.reason
    assert "certificates checked: 1" in rechecked(*stored)


@pytest.mark.parametrize(
    ("cell", "cause"),
    [([[0], True, -1, [0], [0]], "malformed"), ([[0], True, False, [0], [10**12]], "too many cells or transitions")],
)
def test_a_malformed_abstraction_is_rejected(cell, cause):
    stored = answered("closed_loop", LOOP, domain={})
    edit_searches(stored[-1], abstraction={"widths": [1.0], "cells": [cell]})
    with pytest.raises(EvidenceError, match=cause):
        rechecked(*stored)


@pytest.mark.parametrize(
    ("kind", "asked", "false"),
    [
        ("closed_loop", LOOP, {"abstraction": {"widths": [0.5], "cells": [[[1], True, False, [1], [1]]]}}),
        ("abstract_interpretation", {}, {"ranges": [["0", "0.5"]]}),
    ],
)
def test_bounds_without_a_certificate_are_computed_again(kind, asked, false):
    stored = answered(kind, asked)
    rewrite(stored[-1], lambda index: index.update(answers={}))
    record, _ = rebuilt(*stored)
    assert (record.basis, record.rules[-1]) == ("proved", "uncertified linear bounds")
    edit_searches(stored[-1], **false)
    assert rebuilt(*stored)[0].outcome == "inconclusive"


def test_a_widened_derived_tolerance_is_rejected():
    stored = answered("monotonic", {"increasing_in": "x"}, domain={"x": [0, 1]})
    edit_searches(stored[-1], tolerance=1e9)
    with pytest.raises(EvidenceError, match="rounding explains only"):
        rechecked(*stored)


@pytest.mark.parametrize("changes", [{"outcome": "holds", "basis": "proved"}, {"required": False}, {"rules": ["any"]}])
def test_a_record_that_says_other_than_its_proofs_is_rejected(changes):
    kind, settings, record, context = run("y <= 0.9")
    with pytest.raises(EvidenceError, match=next(iter(changes))):
        rechecked(kind, settings, replace(record, **changes), context)


def test_a_record_that_shows_another_counterexample_is_rejected():
    kind, settings, record, context = run("y <= 0.9")
    with pytest.raises(EvidenceError, match=r"counterexample\.inputs"):
        rechecked(kind, settings, replace(record, counterexample=replace(record.counterexample, inputs=[0.1])), context)


def test_a_narrowed_interval_is_rejected():
    asked = {"data": {"x": [0.1, 0.5]}, "radius": 0.1, "tolerance": 0.2, "at_least": "10%"}
    kind, settings, record, context = answered("robustness", asked)
    with pytest.raises(EvidenceError, match="interval of certified_share"):
        rechecked(kind, settings, replace(record, intervals={"certified_share": (0.99, 1.0)}), context)
