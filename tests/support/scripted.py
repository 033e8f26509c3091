"""A kind of check that gives the outcome written in its file, for tests of the pipeline around checks."""

import sys
from dataclasses import dataclass
from typing import Annotated

from analyses.judging.finding import Finding, Verdict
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


@dataclass
class Told:
    outcome: str
    basis: str

    def verdict(self):
        reason = f"The file says {self.outcome}."
        return Verdict(self.outcome, self.basis, reason, uncertified=self.basis == "proved")


def assess(settings, context):
    if context.stored is None:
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
        if context.stored is not None and context.stored.get("proof.txt") != word.encode():
            raise EvidenceError("the certificate shows something else")
        context.confirmed.append("certificates checked: 1")
    context.bind("data", rows=(rows := len(path.read_text().split())))
    return Finding("7.3", "", [Told(word, settings.basis)], values={"n": rows})


KIND = Kind(Settings, assess)
