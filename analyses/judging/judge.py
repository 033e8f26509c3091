"""Turns a finding into a record. A requirement holds only if every one of its grounds does."""

from collections.abc import Iterator
from dataclasses import fields
from itertools import combinations

from analyses.evidence import Basis, Outcome, Record
from analyses.judging.finding import Finding, Verdict

WORST_FIRST: tuple[Outcome, ...] = ("error", "violated", "inconclusive", "holds")
WEAKEST_FIRST: tuple[Basis, ...] = ("none", "reviewed", "observed", "statistical", "proved", "certified")
_COPIED = {each.name for each in fields(Finding)} & {each.name for each in fields(Record)}


def judge(finding: Finding, *, require_certificate: bool = False) -> Record:
    """The reason is made only of the grounds that decide the outcome, so the words cannot disagree with it."""
    verdicts = [ground.verdict() for ground in finding.grounds]
    uncertified = any(verdict.uncertified for verdict in verdicts)
    if finding.required:
        verdicts = [*_self_comparisons(finding), *verdicts]
    if uncertified and require_certificate and all(verdict.outcome == "holds" for verdict in verdicts):
        verdicts = [
            Verdict("inconclusive", "none", "The plan requires a checked certificate, and this proof has none.")
        ]
    verdicts = verdicts or [Verdict("inconclusive", "none", "Nothing was checked.")]
    outcome = min((verdict.outcome for verdict in verdicts), key=WORST_FIRST.index)
    deciding = [verdict for verdict in verdicts if verdict.outcome == outcome]
    bases = [verdict.basis for verdict in deciding]
    record = Record(
        outcome=outcome,
        basis=min(bases, key=WEAKEST_FIRST.index) if outcome == "holds" else bases[0],
        reason=" ".join(dict.fromkeys(verdict.reason for verdict in deciding if verdict.reason)),
        rules=list(dict.fromkeys(rule for verdict in deciding for rule in verdict.rules)),
        **{name: getattr(finding, name) for name in _COPIED},
    )
    if uncertified and record.basis != "proved":
        record.details = record.details | {"proofs": "proved"}
    elif any(verdict.counts_proofs for verdict in verdicts) and not uncertified:
        record.details = record.details | {"proofs": "certified"}
    return record


def _self_comparisons(finding: Finding) -> Iterator[Verdict]:
    for (first, digest), (second, other) in combinations(finding.compared.items(), 2):
        if digest == other:
            yield Verdict("inconclusive", "none", f"{first} and {second} are the same, so a pass would be vacuous.")
