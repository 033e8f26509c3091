"""What all formal kinds of check share: their settings, their prover and their archive of proofs."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, TypeVar

from analyses.context import Context
from analyses.engine.decision import Options
from analyses.formal import archive
from analyses.formal.prover import Prover, StoredProver
from analyses.formal.verdict import SOLVING
from analyses.judging.finding import Finding
from analyses.judging.ledger import Answer
from analyses.judging.proof import Rejected
from specs.errors import EvidenceError, InputError
from specs.expressions.parser import parse_condition
from specs.expressions.tree import Expression
from specs.plan.settings import BaseSettings, Stricter


class FormalSettings(BaseSettings):
    domain_bounds_columns = False

    model: str | None = None
    """Needed if the plan has several."""
    method: Annotated[Literal["auto", "bounds", "smt", "milp", "cegar"], Stricter.NEUTRAL] = "auto"
    """`auto` uses bounds and branching, `bounds` one pass of bounds, `smt` z3, `milp` HiGHS, `cegar` abstraction."""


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


def read_condition(text: str, context: Context, key: str) -> Expression:
    with context.at(key):
        return parse_condition(text)
