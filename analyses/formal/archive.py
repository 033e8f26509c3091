"""The stored answers of one requirement: a ZIP file of `answers.json` and one certificate body for each proof.

Version 2 keys the answers by their claims' digests. Version 1 keyed them by name, and had notes on what searches chose.
"""

import io
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from analyses.judging.ledger import Answer, Ledger, Status
from analyses.proofs.certificate import MOST_SHARES
from specs.errors import EvidenceError

FILE_NAME = "proofs.zip"
INDEX = "answers.json"
MAX_BYTES = 2**30  # unpacked
# Without a certificate, these stood for bounds that a recheck now computes for itself.
_BY_BOUNDS_IN_VERSION_1 = ("ranges", "transitions")

Rational = Annotated[str, Field(pattern=r"^-?\d{1,1000}(/[1-9]\d{0,1000})?$")]


class _Entry(BaseModel):
    name: str = ""
    status: Status
    method: str
    witness: list[Rational] | None
    certificate: str | None  # the name of a member
    check_shares: int = Field(1, ge=1, le=MOST_SHARES)
    note: str = ""
    assumptions: tuple[str, ...] = ()


class _Index(BaseModel):
    format: Literal["vnv-workbench-proofs"] = "vnv-workbench-proofs"
    version: Literal[1, 2]
    answers: dict[str, _Entry]
    notes: dict[str, Any]


@dataclass(frozen=True)
class Archive:
    """None of it has been checked."""

    by_digest: dict[str, Answer]
    by_name: dict[str, Answer]
    notes: dict[str, Any]  # for `Context.recall`, in an archive that has no record of searches beside it


def pack(ledger: Ledger) -> bytes:
    members, entries = {}, {}
    for number, (digest, answer) in enumerate(ledger.answers.items()):
        member = None
        if answer.certificate is not None:
            members[member := f"{number}.proof"] = answer.certificate
        witness = None if answer.witness is None else [str(value) for value in answer.witness]
        stored = {"name": ledger.names[digest], "witness": witness, "certificate": member}
        entries[digest] = _Entry.model_validate(vars(answer) | stored)
    return _zipped(_Index(version=2, answers=entries, notes={}), members)


def with_notes(content: bytes, notes: Mapping[str, Any]) -> bytes:
    """The archive with what the searches chose, so that it can be checked on its own."""
    index, members = _unzipped(content)
    return _zipped(index.model_copy(update={"notes": {**index.notes, **notes}}), members)


def unpack(content: bytes) -> Archive:
    index, members = _unzipped(content)
    answers = {key: _answer(entry, members) for key, entry in index.answers.items()}
    if index.version == 1:
        for name in _BY_BOUNDS_IN_VERSION_1:
            if name in answers and answers[name].certificate is None:
                del answers[name]
        by_name = {name: replace(answer, always_rounds_inputs=True) for name, answer in answers.items()}
        return Archive({}, by_name, index.notes)
    by_name = {entry.name: answers[digest] for digest, entry in index.answers.items() if entry.name}
    return Archive(answers, by_name, index.notes)


def _answer(entry: _Entry, members: Mapping[str, bytes]) -> Answer:
    if entry.certificate is not None and entry.certificate not in members:
        raise EvidenceError("not a valid archive of proofs (a certificate is missing)", FILE_NAME)
    certificate = None if entry.certificate is None else members[entry.certificate]
    witness = None if entry.witness is None else [Fraction(value) for value in entry.witness]
    return Answer(
        entry.status, entry.method, witness, certificate, entry.check_shares, 0, entry.note, entry.assumptions
    )


def _zipped(index: _Index, members: Mapping[str, bytes]) -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in {**members, INDEX: index.model_dump_json().encode()}.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # dated 1980, for the same bytes
    return stream.getvalue()


def _unzipped(content: bytes) -> tuple[_Index, dict[str, bytes]]:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise EvidenceError(f"unpacks to more than {MAX_BYTES:,} bytes", FILE_NAME)
            members = {name: archive.read(name) for name in archive.namelist()}
        return _Index.model_validate_json(members.pop(INDEX)), members
    except (zipfile.BadZipFile, zlib.error, KeyError, ValidationError) as error:
        raise EvidenceError(f"not a valid archive of proofs ({type(error).__name__})", FILE_NAME) from error
