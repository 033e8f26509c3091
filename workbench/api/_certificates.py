"""The certificate file of a VNN-LIB problem."""

from dataclasses import replace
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


def checked(answer: "Answer", threads: int | None) -> bytes | None:
    """The file for an answer's proof, if it has one. Only here does its record become `certified`."""
    from analyses.proofs.checker import check_in_shares
    from workbench.executors.base import local_map

    record, problem, decision = answer.record, answer.problem, answer.decision
    if record.outcome != "holds" or problem is None or decision is None or decision.certificate is None:
        return None
    arithmetic, body, shares = record.details["arithmetic"], decision.certificate, decision.check_shares
    try:
        check_in_shares(problem.assembly.network, problem.query, arithmetic, body, shares, local_map(threads))
    except EvidenceError as error:
        raise EvidenceError(f"no verdict is given, since the search's proof failed its check: {error}") from error
    record.basis = "certified"
    return replace(header_of(problem, arithmetic), check_shares=shares).encode() + body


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
