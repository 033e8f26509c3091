"""Confirms one stored result by building it again on `run`'s road, with its stored answers in place of search."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from analyses.agreement import contradictions, differences
from specs.errors import EvidenceError, InputError, MissingLibrary, WorkbenchError
from workbench.executors.base import Workplace
from workbench.pipeline.evidence_file import Json, still_comparable
from workbench.pipeline.identity import optional_libraries
from workbench.pipeline.jobs import Job, Result, is_timed, rebuild
from workbench.pipeline.withholding import is_withheld


@dataclass(frozen=True)
class Replayed:
    """`not repeated` could have been, with what its sentence names; `not repeatable` never can be."""

    status: Literal["confirmed", "not repeated", "not repeatable", "failed"]
    sentence: str


@dataclass(frozen=True)
class Stored:
    job: Job
    result: Result
    version: int  # of the evidence's format
    same_code: bool  # whether this installation wrote it


def replay(stored: Stored, place: Workplace) -> Replayed:
    check = stored.job.check
    if is_withheld(stored.result.record):
        return Replayed("not repeated", "It comes from confidential files; if you hold them, give --against.")
    libraries = optional_libraries(check)
    if missing := [name for name, versions in libraries.items() if not versions]:
        return Replayed("not repeated", f"Computing it again needs a library: pip install {missing[0]}")
    if is_timed(check.kind) and not stored.same_code:
        return Replayed("not repeatable", "It measured the machine that made it.")
    context = stored.job.context(place, stored.result.attachments)
    try:
        again = rebuild(replace(stored.job, cached=stored.result), context, place)
    except MissingLibrary as error:
        return Replayed("not repeated", f"It was not computed again, since {error.cause}")
    except InputError as error:
        if context.ran_code and not context.allow_code:
            return Replayed("not repeated", "It runs code that the plan names; if you trust it, give --allow-code.")
        return Replayed("failed", f"It no longer stands, since this release refuses it: {error}")
    except EvidenceError as error:
        return Replayed("failed", f"Its stored answers do not stand: {error}")
    except WorkbenchError as error:
        return Replayed("failed", str(error))
    if unlisted := sorted(context.used.keys() - stored.result.record["hashes"].keys()):
        return Replayed("failed", f"It reads {unlisted[0]}, whose hash the record lacks.")
    if difference := next(_differences(stored, again), None):
        now = "" if again["outcome"] == stored.result.record["outcome"] else f" {again['reason']}"
        return Replayed("failed", f"It does not stand: when it is built again, {difference.rstrip('.')}.{now}")
    if context.unrepeated:
        return Replayed("not repeatable" if is_timed(check.kind) else "not repeated", _sentence(context.unrepeated))
    compared = "the whole record" if stored.same_code else "the verdict and figures that another release recorded"
    return Replayed("confirmed", _sentence([*context.confirmed, f"building it again gives {compared}"]))


def _differences(stored: Stored, again: Json) -> Iterator[str]:
    record = stored.result.record
    if stored.same_code:
        yield from differences(record, again)
    elif (record["outcome"], again["outcome"], record["required"]) != ("inconclusive", "holds", again["required"]):
        # What another release left open, or could not certify, is not made false by our getting further.
        if record["outcome"] == "inconclusive" or (record["basis"], again["basis"]) == ("proved", "certified"):
            again = again | {"basis": record["basis"]}
        yield from contradictions(still_comparable(record, stored.version), again)


def _sentence(phrases: list[str]) -> str:
    text = "; ".join(phrase.rstrip(".") for phrase in dict.fromkeys(phrases))
    return f"{text[0].upper()}{text[1:]}."
