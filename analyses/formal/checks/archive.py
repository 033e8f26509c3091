"""The stored answers of one requirement: a ZIP file of `answers.json` and one certificate body for each proof."""

import io
import zipfile
import zlib
from fractions import Fraction
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from analyses.engine.decision import Decision, Options
from analyses.formal.checks.prover import Answer, Prover
from analyses.parallel import Map
from analyses.proofs.certificate import MOST_SHARES
from specs.errors import EvidenceError

FILE_NAME = "proofs.zip"
INDEX = "answers.json"
MAX_BYTES = 2**30  # unpacked

Rational = Annotated[str, Field(pattern=r"^-?\d{1,1000}(/[1-9]\d{0,1000})?$")]


class _Entry(BaseModel):
    status: Literal["holds", "violated", "vacuous", "timeout", "rounding", "undecided"]
    method: str
    witness: list[Rational] | None
    certificate: str | None  # the name of a member
    check_shares: int = Field(1, ge=1, le=MOST_SHARES)


class _Index(BaseModel):
    format: Literal["vnv-workbench-proofs"] = "vnv-workbench-proofs"
    version: Literal[1] = 1
    answers: dict[str, _Entry]
    notes: dict[str, Any]


def pack(prover: Prover) -> bytes:
    members, entries = {}, {}
    for number, (name, answer) in enumerate(prover.answers.items()):
        decision, member = answer.decision, None
        if decision.certificate is not None:
            members[member := f"{number}.proof"] = decision.certificate
        witness = None if answer.witness is None else [str(value) for value in answer.witness]
        entries[name] = _Entry(
            status=decision.status,
            method=decision.method,
            witness=witness,
            certificate=member,
            check_shares=decision.check_shares,
        )
    members[INDEX] = _Index(answers=entries, notes=prover.notes).model_dump_json().encode()
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)  # dated 1980, for the same bytes
    return stream.getvalue()


def unpack(content: bytes, options: Options, spread: Map = map) -> Prover:
    """A prover that answers from the archive alone. `spread` shares out the check of a large certificate."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_BYTES:
                raise EvidenceError(f"unpacks to more than {MAX_BYTES:,} bytes", FILE_NAME)
            members = {name: archive.read(name) for name in archive.namelist()}
        index = _Index.model_validate_json(members[INDEX])
        answers = {name: _answer(entry, members) for name, entry in index.answers.items()}
    except (zipfile.BadZipFile, zlib.error, KeyError, ValidationError) as error:
        raise EvidenceError(f"not a valid archive of proofs ({type(error).__name__})", FILE_NAME) from error
    return Prover(options, notes=index.notes, map=spread, stored=answers)


def _answer(entry: _Entry, members: dict[str, bytes]) -> Answer:
    certificate = None if entry.certificate is None else members[entry.certificate]
    witness = None if entry.witness is None else [Fraction(value) for value in entry.witness]
    return Answer(
        Decision(entry.status, entry.method, certificate=certificate, check_shares=entry.check_shares), witness
    )
