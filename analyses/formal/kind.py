"""What all formal kinds of check share: their prover, their archive of proofs, and the start of their finding."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

import numpy as np

from analyses.claims.argument import Argument, Premise
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.engine.decision import Options
from analyses.formal import archive
from analyses.formal.prover import Prover, StoredProver
from analyses.formal.verdict import ABSTRACT_INTERPRETATION, SOLVING, proof_assumptions, why_open
from analyses.judging.finding import Finding, Open
from analyses.judging.ledger import Answer
from analyses.judging.proof import Proof, Rejected
from specs.errors import EvidenceError, InputError
from specs.expressions.parser import parse_condition
from specs.expressions.tree import Expression
from specs.plan.settings import BaseSettings, Stricter


class FormalSettings(BaseSettings):
    model: str | None = None
    """Needed if the plan has several."""
    method: Annotated[Literal["auto", "bounds", "smt", "milp", "cegar"], Stricter.NEUTRAL] = "auto"


Settings = TypeVar("Settings", bound=FormalSettings)
Assess = Callable[[Settings, Context, Prover], Finding]


def engine_options(context: Context, **changes: Any) -> Options:
    given = context.options.model_dump(include={"timeout", "budget", "arithmetic", "seed"})
    given |= {"certify": context.options.certificates != "off", "threads": context.threads, "cluster": context.cluster}
    return Options(**{**given, **context.search, **changes})


def with_prover(assess: Assess[Settings]) -> Callable[[Settings, Context], Finding]:
    """A formal kind's `assess`, as a `Kind` takes it."""
    return partial(_assess_with_prover, assess)


def _assess_with_prover(assess: Assess[Settings], settings: Settings, context: Context) -> Finding:
    if context.stored is not None:
        return _from_archive(assess, settings, context)
    prover = Prover(engine_options(context), settings.method, context.map)
    try:
        finding = assess(settings, context, prover)
    except EvidenceError as error:
        return Finding(SOLVING, "", [Rejected(str(error))])
    context.attach(archive.FILE_NAME, archive.pack(prover.ledger))
    return finding


def _from_archive(assess: Assess[Settings], settings: Settings, context: Context) -> Finding:
    if not context.stored or archive.FILE_NAME not in context.stored:
        raise EvidenceError("the requirement's proofs are missing")
    stored = archive.unpack(context.stored[archive.FILE_NAME])
    context.searches |= stored.notes
    prover = StoredProver(engine_options(context), settings.method, context.map, stored.by_digest, stored.by_name)
    try:
        finding = assess(settings, context, prover)
    except (InputError, TypeError, ValueError, LookupError) as error:
        raise EvidenceError(f"the stored proofs do not fit the requirement: {error}") from error
    answers = prover.ledger.answers
    counts = Counter(_confirmation(answer, digest in prover.examples) for digest, answer in answers.items())
    counts[_REPEATED] -= len(prover.unrepeated)
    context.confirmed += [f"{what}: {count}" for what, count in sorted(counts.items()) if what and count > 0]
    if prover.unrepeated:
        why = "proofs without a certificate that a new search did not repeat in time"
        context.unrepeated.append(f"{why}: {len(prover.unrepeated)}")
    return finding


_REPEATED = "proofs without a certificate, found again"


def _confirmation(answer: Answer, is_example: bool) -> str:
    if answer.status == "holds":
        return _REPEATED if answer.certificate is None else "certificates checked"
    if answer.status == "violated":
        return "examples replayed, which show that it is not vacuous" if is_example else "counterexamples replayed"
    return ""


def start_finding(
    context: Context, prover: Prover, *subjects: Subject, proofs: Sequence[Answer] | None = None
) -> Finding:
    """A finding without grounds. It states what the models, and the `proofs` that it will rest on, assume."""
    clause = ABSTRACT_INTERPRETATION if prover.method == "bounds" else SOLVING
    arithmetic, element_type = prover.options.arithmetic, np.dtype(subjects[0].element_type).name
    finding = Finding(clause, _methods(proofs or ()), seed=prover.options.seed)
    finding.details = {"arithmetic": arithmetic, "element_type": element_type}
    answers = prover.ledger.answers.values()
    finding.details["subproblems"] = context.recall("subproblems", lambda: sum(each.subproblems for each in answers))
    if gaps := [subject.runtime_gap for subject in subjects if subject.runtime_gap is not None]:
        finding.details["runtime_gap"] = context.recall("runtime gap", lambda: max(gaps))
    if proofs is not None:
        finding.assumptions = proof_assumptions(arithmetic, element_type)
        finding.assumptions += dict.fromkeys(each for proof in proofs for each in proof.assumptions)
    finding.assumptions += [sentence for subject in subjects for sentence in subject.assumptions()]
    return finding


def proof_finding(
    context: Context,
    prover: Prover,
    argument: Argument,
    *subjects: Subject,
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
    finding = start_finding(context, prover, *subjects, proofs=standing.answers if status == "holds" else None)
    finding.grounds, finding.method, finding.details["status"] = [proof], _methods(standing.answers), status
    return finding


def vacuous(context: Context, prover: Prover, subject: Subject, why: str) -> Finding:
    finding = start_finding(context, prover, subject)
    finding.grounds, finding.details["status"] = [Open(f"{why}, so a pass would be vacuous.")], "vacuous"
    return finding


def _methods(answers: Sequence[Answer]) -> str:
    return ", ".join(sorted({answer.method for answer in answers} - {""}))


def read_condition(text: str, context: Context, key: str) -> Expression:
    with context.at(key):
        return parse_condition(text)
