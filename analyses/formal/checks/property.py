"""A precondition and a postcondition over the operating domain."""

from typing import Annotated

import numpy as np

from analyses.binding.readings import refuse_misreadings
from analyses.claims.argument import Witness
from analyses.claims.property import Property
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.formal.checks.decisions import declaration_grounds, probability_outputs, refuse_probability_limits
from analyses.formal.checks.proof_map import add_map
from analyses.formal.display import named_point, show_counterexample, with_unit
from analyses.formal.examples import find_examples
from analyses.formal.findings import proof_finding
from analyses.formal.kind import FormalSettings, read_condition, with_prover
from analyses.formal.outlook.kinds import property_outlook
from analyses.formal.outlook.report import has_outlook
from analyses.formal.premises import property_premises
from analyses.formal.prover import Prover
from analyses.formal.sampling import samples
from analyses.formal.verdict import MOST_NAMED
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from specs.expressions.tree import ALWAYS, Expression, Operation, names, percent_limits
from specs.plan.settings import Stricter

SAMPLED_POINTS = 64


class Settings(FormalSettings):
    given: Annotated[str | None, Stricter.WIDER] = None
    """A condition on inputs and outputs. Without one, the whole domain."""
    then: Annotated[str, Stricter.NARROWER]
    """What must be true wherever `given` is."""


def decide(stated: Property, prover: Prover) -> Finding:
    subject, context = stated.subject, stated.context
    whole = Operation("implies", (stated.given, stated.then))
    refuse_probability_limits(whole, subject, context)
    _refuse_percentages(whole, subject, context)
    probabilities = [subject.outputs.names[index] for index in probability_outputs(subject)]
    claim, needed = stated.claim().named("property"), property_premises(stated, probabilities=probabilities)
    if regions := claim.query.regions:
        ends = np.array([(region.lower, region.upper) for region in regions], dtype=float)
        subject.check_import(np.column_stack([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)]))
    standing = prover.decide(claim)
    if outlook := has_outlook(subject, standing) and property_outlook(stated, claim):
        outlook.prepare(context, prover)
        standing = prover.standing(claim)
    if standing.status in ("holds", "rounding"):
        find_examples(prover, needed)
    where = "in the whole domain" if stated.given == ALWAYS else f"wherever {stated.given}"
    finding = proof_finding(
        context,
        prover,
        claim,
        subject,
        holds=f"'{stated.then}' is proved {where}.",
        violated=_failure(stated, standing.witness) if standing.witness else "",
        premises=needed,
    )
    finding.grounds += declaration_grounds(subject)
    if standing.witness:
        show_counterexample(finding, subject, {"Value": standing.witness})
    ranges = subject.inputs.coded_ranges(context.domain)
    domain = None if None in ranges else [ends for ends in ranges if ends]
    if outlook:
        outlook.add_to(finding, prover)
    add_map(finding, context, claim, subject, domain, standing.witness)
    return finding


def _refuse_percentages(whole: Expression, subject: Subject, context: Context) -> None:
    """The domain shows which inputs are no shares, and some points of it which outputs."""
    if not percent_limits(whole):
        return
    ranges = subject.inputs.ranges(context.domain)
    values = {name: np.array(ends, float) for name, ends in zip(subject.inputs.names, ranges, strict=True) if ends}
    if None not in ranges:
        points = samples([ends for ends in ranges if ends], SAMPLED_POINTS, context.options.seed)
        values |= zip(subject.outputs.names, subject.run(points).T, strict=True)
    with context.at():
        refuse_misreadings(whole, values)


def _failure(stated: Property, witness: Witness) -> str:
    """Of many inputs, those that the conditions name come first."""
    inputs, outputs, values = stated.subject.inputs, stated.subject.outputs, stated.values(witness)
    named = dict.fromkeys([*names(stated.given), *names(stated.then)])
    point = named_point(inputs, witness, first=[index for index, name in enumerate(inputs.names) if name in named])
    units = zip(outputs.names, outputs.units, strict=True)
    results = [f"{name} = {with_unit(values[name], unit)}" for name, unit in units if name in named]
    return f"'{stated.then}' fails at {', '.join([point, *results[:MOST_NAMED]])}."


def premise(given: str | None, context: Context) -> Expression:
    return ALWAYS if given is None else read_condition(given, context, "given")


def requirement(settings: Settings, context: Context) -> Property:
    given, then = premise(settings.given, context), read_condition(settings.then, context, "then")
    subject = Subject.of_any(context, settings.model, about={*names(given), *names(then)})
    subject.outputs = subject.outputs.called({*names(given), *names(then)} - set(subject.inputs.names))
    return Property(subject, context, given, then)


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    return decide(requirement(settings, context), prover)


KIND = Kind(Settings, with_prover(assess))
