"""The findings that formal checks hand to the judge."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from analyses.claims.argument import Argument, Premise
from analyses.formal.prover import Prover
from analyses.formal.verdict import ABSTRACT_INTERPRETATION, SOLVING, proof_assumptions, why_open
from analyses.judging.finding import Finding, Open
from analyses.judging.ledger import Answer
from analyses.judging.proof import Proof


class Memory(Protocol):
    """Keeps what depends on the machine, for a recheck. A `Context` is one."""

    def recall(self, name: str, search: Callable[[], Any]) -> Any: ...


class Modelled(Protocol):
    """What a proof is about: a plan's `Subject`, or the `Statement` of a VNN-LIB problem."""

    @property
    def element_type(self) -> type[np.floating]: ...

    @property
    def runtime_gap(self) -> float | None: ...

    def kernel_assumptions(self) -> tuple[str, ...]: ...

    def assumptions(self) -> list[str]: ...


def start_finding(
    memory: Memory, prover: Prover, *subjects: Modelled, proofs: Sequence[Answer] | None = None
) -> Finding:
    """A finding without grounds. It states what the models, and the `proofs` that it will rest on, assume."""
    clause = ABSTRACT_INTERPRETATION if prover.method == "bounds" else SOLVING
    arithmetic, element_type = prover.options.arithmetic, np.dtype(subjects[0].element_type).name
    finding = Finding(clause, _methods(proofs or ()), seed=prover.options.seed)
    finding.details = {"arithmetic": arithmetic, "element_type": element_type}
    answers = prover.ledger.answers.values()
    finding.details["subproblems"] = memory.recall("subproblems", lambda: sum(each.subproblems for each in answers))
    if gaps := [subject.runtime_gap for subject in subjects if subject.runtime_gap is not None]:
        finding.details["runtime_gap"] = memory.recall("runtime gap", lambda: max(gaps))
    if proofs is not None:
        finding.assumptions = proof_assumptions(arithmetic, element_type)
        finding.assumptions += dict.fromkeys(each for subject in subjects for each in subject.kernel_assumptions())
        finding.assumptions += dict.fromkeys(each for proof in proofs for each in proof.assumptions)
    finding.assumptions += [sentence for subject in subjects for sentence in subject.assumptions()]
    return finding


def proof_finding(
    memory: Memory,
    prover: Prover,
    argument: Argument,
    *subjects: Modelled,
    holds: str,
    violated: str = "",
    unsettled: str = "",
    premises: Sequence[Premise] = (),
) -> Finding:
    """The finding on an argument that the prover has worked on. `unsettled` is added to the reason if it is open."""
    standing = prover.standing(argument)
    unsettled = f"{why_open(standing)} {unsettled}".rstrip()
    proof = Proof(
        argument=argument, ledger=prover.ledger, premises=premises, holds=holds, violated=violated, unsettled=unsettled
    )
    status = "vacuous" if proof.vacuity else standing.status
    finding = start_finding(memory, prover, *subjects, proofs=standing.answers if status == "holds" else None)
    finding.grounds, finding.method, finding.details["status"] = [proof], _methods(standing.answers), status
    return finding


def vacuous(memory: Memory, prover: Prover, subject: Modelled, why: str) -> Finding:
    finding = start_finding(memory, prover, subject)
    finding.grounds, finding.details["status"] = [Open(f"{why}, so a pass would be vacuous.")], "vacuous"
    return finding


def _methods(answers: Sequence[Answer]) -> str:
    return ", ".join(sorted({answer.method for answer in answers} - {""}))
