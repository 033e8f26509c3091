"""The certificate file of a VNN-LIB problem."""

import io
from pathlib import Path
from typing import TYPE_CHECKING

from analyses.evidence import Record
from encoders.network import Arithmetic
from encoders.problem import Problem
from specs.errors import EvidenceError
from specs.files import FilePath

if TYPE_CHECKING:
    from analyses.proofs.certificate import Header
    from workbench.api._decide import Answer


def header_of(problem: Problem, arithmetic: Arithmetic) -> "Header":
    from analyses.proofs.certificate import Header

    models = tuple(digest for part in problem.assembly.parts for digest in part.model.hashes.values())
    return Header(models, problem.spec.sha256, arithmetic)


def checked(answer: "Answer") -> bytes | None:
    """The file for an answer's proof, if it has one. Only here does its record become `certified`."""
    from analyses.proofs.checker import check

    record, problem, body = answer.record, answer.problem, answer.decision.certificate if answer.decision else None
    if record.outcome != "holds" or problem is None or body is None:
        return None
    arithmetic = record.details["arithmetic"]
    try:
        check(problem.assembly.network, problem.query, arithmetic, io.BytesIO(body))
    except EvidenceError as error:
        raise EvidenceError(f"no verdict is given, since the search's proof failed its check: {error}") from error
    record.basis = "certified"
    return header_of(problem, arithmetic).encode() + body


def save(content: bytes | None, record: Record, path: FilePath) -> None:
    if content is not None:
        Path(path).write_bytes(content)
        record.values["certificate_bytes"] = len(content)
    elif record.outcome == "holds" and record.basis != "proved":
        record.reason += " No certificate was written, since the verdict is not a proof."
    elif record.outcome == "holds":
        record.reason += (
            f" No certificate was written: the proof ({record.method}) has steps that the checker cannot follow."
            " Only the engine's bounds give a certificate, and they need a margin, however small."
        )
