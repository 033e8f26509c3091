"""A kind of check that gives the outcome written in its file, for tests of the pipeline around checks."""

import sys
from typing import Annotated

from analyses.evidence import Record
from analyses.kinds import Kind
from specs.errors import EvidenceError, InputError
from specs.plan.models import Range
from specs.plan.settings import BaseSettings, Exact, Files, Share, Stricter

CALLS = []


class Settings(BaseSettings):
    data: Files
    model: str | None = None
    basis: str = "observed"
    given: Annotated[str | None, Stricter.WIDER] = None
    then: Annotated[str | None, Stricter.NARROWER] = None
    within: Annotated[Range | None, Stricter.NARROWER] = None
    at_least: Annotated[Share, Stricter.HIGHER] = 1.0
    tolerance: Annotated[Exact | dict[str, Exact] | None, Stricter.LOWER] = None
    effort: Annotated[int, Stricter.NEUTRAL] = 1
    label: str = ""


def check(settings, context):
    CALLS.append(settings.data[0].name)
    if settings.model or settings.label == "reads the model":
        context.source(context.models[context.model_name(settings.model)].path)
    path, *_ = context.sources(settings.data).values()
    word = path.read_text().split()[0]
    if word == "crash":
        raise ZeroDivisionError("boom")
    if word == "exit":
        sys.exit(0)
    if word == "malformed":
        raise InputError("not a number", path, "line 2")
    if word == "code":
        context.admit_code()
        word = "holds"
    if settings.basis == "certified":
        context.attach("proof.txt", word.encode())
    return Record(word, settings.basis, "7.3", f"The file says {word}.", values={"n": len(path.read_text().split())})


def recheck(settings, record, context):
    if record.basis != "certified":
        return []
    if context.attachments.get("proof.txt") != record.outcome.encode():
        raise EvidenceError("the certificate shows something else")
    context.sources(settings.data)
    context.proofs_checked = True
    return ["certificates checked: 1"]


KIND = Kind(Settings, lambda settings, context: check(settings, context))
