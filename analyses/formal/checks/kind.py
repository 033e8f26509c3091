"""What all formal kinds of check share: their entry points for a plan, and the start of their record."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

from analyses.context import Context
from analyses.engine.decision import Decision
from analyses.evidence import Counterexample, Record, Units
from analyses.formal.checks import archive
from analyses.formal.checks.prover import Answer, Prover, engine_options
from analyses.formal.checks.subject import Subject, Values
from analyses.formal.kind import FormalSettings
from analyses.formal.verdict import ABSTRACT_INTERPRETATION, SOLVING
from specs.errors import EvidenceError, InputError
from specs.expressions.parser import parse_condition
from specs.expressions.tree import Expression

MODEL_CHECKING = "7.2.3.4"
EXAMPLE = "example of"  # starts the name of a claim whose witness meets a premise, and refutes nothing
# Another processor may sum in another order, so figures from the runtime agree only so far.
RECHECK_TOLERANCE = 1e-3

Assess = Callable[[Any, Context, Prover], Record]


__all__ = ["FormalSettings"]


def entry_points(
    assess: Assess,
) -> tuple[Callable[[Any, Context], Record], Callable[[Any, Record, Context], list[str]]]:
    """A kind's `check` and `recheck`."""

    def check(settings: Any, context: Context) -> Record:
        if context.stored is not None:
            stored = archive.unpack(context.stored[archive.FILE_NAME], engine_options(context), context.map)
            return assess(settings, context, stored)
        prover = Prover(engine_options(context), settings.method, map=context.map)
        try:
            record = assess(settings, context, prover)
        except EvidenceError as error:
            return Record("error", "none", SOLVING, f"No verdict is given: {error}.")
        context.attach(archive.FILE_NAME, archive.pack(prover))
        return record

    def recheck(settings: Any, record: Record, context: Context) -> list[str]:
        if record.outcome == "error":
            return []
        if archive.FILE_NAME not in context.attachments:
            raise EvidenceError("the requirement's proofs are missing")
        prover = archive.unpack(context.attachments[archive.FILE_NAME], engine_options(context), context.map)
        try:
            again = assess(settings, context, prover)
        except (InputError, TypeError, ValueError, LookupError) as error:
            raise EvidenceError(f"the stored proofs do not fit the requirement: {error}") from error
        _require_agreement(record, again)
        context.proofs_checked = True
        return _confirmed(prover)

    return check, recheck


def _require_agreement(record: Record, again: Record) -> None:
    if (record.outcome, record.basis) != (again.outcome, again.basis):
        found = f"{again.outcome} ({again.basis})"
        raise EvidenceError(f"the record says {record.outcome} ({record.basis}), but the stored proofs show {found}")
    if record.required != again.required:
        raise EvidenceError("the record and the plan differ on whether this is required or only measured")
    if record.details.get("proofs") != again.details.get("proofs"):
        raise EvidenceError("the record says that its proofs are certified, but some have no certificate")
    for name in record.values.keys() & again.values.keys():
        if not _agree([record.values[name]], [again.values[name]]):
            raise EvidenceError(f"the record gives {name} as {record.values[name]:g}, but it is {again.values[name]:g}")
    for name in record.intervals.keys() & again.intervals.keys():
        if not _agree(record.intervals[name], again.intervals[name]):
            raise EvidenceError(f"the record's interval of {name} does not follow from the stored proofs")
    if not _agree(*(each.counterexample.inputs if each.counterexample else [] for each in (record, again))):
        raise EvidenceError("the record shows another counterexample than the one that was replayed")


def _agree(recorded: Sequence[float], found: Sequence[float]) -> bool:
    close = partial(math.isclose, rel_tol=RECHECK_TOLERANCE, abs_tol=1e-6)
    return len(recorded) == len(found) and all(map(close, recorded, found))


def _confirmed(prover: Prover) -> list[str]:
    counts = Counter(
        ("example" if name.startswith(EXAMPLE) and each.witness else each.status, each.decision.certificate is not None)
        for name, each in prover.answers.items()
    )
    sentences = {
        ("holds", True): "certificates checked",
        ("violated", False): "counterexamples replayed",
        ("example", False): "examples replayed, which show that it is not vacuous",
        ("holds", False): "proofs without a certificate, which cannot be rechecked",
    }
    return [f"{what}: {counts[key]}" for key, what in sentences.items() if counts[key]]


def start_record(prover: Prover, answer: Answer, *subjects: Subject, holds: str, violated: str = "") -> Record:
    """The record of an answer, with the reason to give if it holds and if it is violated."""
    clause = ABSTRACT_INTERPRETATION if prover.method == "bounds" else SOLVING
    from workbench.api._record import to_record

    record = to_record(answer.decision, prover.options, subjects[0].element_type, clause=clause)
    record.values.clear()  # the engine's figures are of one claim, which need not be the whole requirement
    record.details["subproblems"] = sum(each.decision.subproblems for each in prover.answers.values())
    if gaps := [subject.runtime_gap for subject in subjects if subject.runtime_gap is not None]:
        record.details["runtime_gap"] = max(gaps)
    record.assumptions += [sentence for subject in subjects for sentence in subject.assumptions()]
    if answer.status == "holds":
        record.basis, record.reason = "certified" if prover.certified else "proved", holds
        methods = {each.decision.method for each in prover.answers.values() if each.status == "holds"}
        record.method = ", ".join(sorted(methods - {""})) or record.method
    elif answer.status == "violated":
        record.reason = violated
    elif answer.status == "timeout":
        record.reason = "The time or the budget ran out before a proof or a counterexample was found."
    elif answer.status == "rounding":
        record.reason = (
            "It is proved over the reals, but not once floating-point rounding is allowed for. Leave a margin, or "
            "accept the real-valued proof with `arithmetic: real` (--arithmetic real)."
        )
    return record


def vacuous(prover: Prover, subject: Subject, why: str) -> Record:
    record = start_record(prover, Answer(Decision("vacuous")), subject, holds="")
    record.reason = f"{why}, so a pass would be vacuous."
    return record


def show_counterexample(
    record: Record, subject: Subject, points: Mapping[str, Values], fixed: Collection[int] = (), units: Units = "plan"
) -> None:
    """The record's counterexample is the first point, and its table shows them all."""
    first = next(iter(points.values()))
    record.counterexample = Counterexample(list(map(float, first)), list(map(float, subject.replay(first))), units)
    record.tables.insert(0, subject.table("Counterexample", points, fixed))


def read_condition(text: str, context: Context, key: str) -> Expression:
    with context.at(key):
        return parse_condition(text)
