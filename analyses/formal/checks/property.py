"""A precondition and a postcondition over the operating domain."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Annotated

import numpy as np

from analyses.context import Context
from analyses.evidence import Record
from analyses.formal.checks.claim import Claim, Witness, exact_value
from analyses.formal.checks.graph import model_graph
from analyses.formal.checks.kind import Method, entry_points, read_condition, show_counterexample, start_record, vacuous
from analyses.formal.checks.proof_map import add_map
from analyses.formal.checks.prover import Answer, Prover
from analyses.formal.checks.subject import Subject, with_unit
from specs.expressions.tree import Expression, Operation, names
from specs.formula import all_of
from specs.plan.settings import BaseSettings, Stricter

ALWAYS = Operation("true")
PREMISE_SECONDS = 10.0
MOST_VALUES_IN_A_REASON = 6


class Settings(BaseSettings):
    model: str | None = None
    given: Annotated[str | None, Stricter.WIDER] = None
    """A condition on inputs and outputs. Without one, the whole domain."""
    then: Annotated[str, Stricter.NARROWER]
    """What must be true wherever `given` is."""
    method: Method = "auto"


@dataclass
class Property:
    subject: Subject
    context: Context
    given: Expression
    then: Expression

    @classmethod
    def of(cls, settings: Settings, context: Context) -> "Property":
        given = ALWAYS if settings.given is None else read_condition(settings.given, context, "given")
        then = read_condition(settings.then, context, "then")
        return cls(Subject.of(context, settings.model), context, given, then)

    def claim(self, *, premise_only: bool = False) -> Claim:
        """No input breaks the property or, to look for an example, none meets its premises."""
        given, then = self.given, self.then
        if premise_only:
            while isinstance(then, Operation) and then.operator == "implies":
                given, then = Operation("and", (given, then.operands[0])), then.operands[1]
            then = Operation("false")
        graph, scope = model_graph(self.subject)
        with self.context.at("given"):
            premise = graph.condition(given, scope)
        with self.context.at("then"):
            failure = graph.condition(then, scope, negate=True)

        def is_violation(witness: Witness) -> bool:
            values = self.values(witness)
            return bool(exact_value(given, values) and not exact_value(then, values))

        domain = graph.within(self.subject.inputs.ranges(self.context.domain))
        with self.context.at():
            return graph.claim(all_of([domain, premise, failure]), is_violation)

    def values(self, witness: Witness) -> dict[str, Fraction | float]:
        known = self.subject.inputs.names + self.subject.outputs.names
        return dict(zip(known, [*witness, *self.subject.replay(witness)], strict=True))

    def describe(self, witness: Witness) -> str:
        inputs, outputs, values = self.subject.inputs, self.subject.outputs, self.values(witness)
        units = dict(zip(values, inputs.units + outputs.units, strict=True))
        few = inputs.names if len(inputs) < MOST_VALUES_IN_A_REASON else ()
        shown = list(dict.fromkeys([*few, *names(self.given), *names(self.then)]))[:MOST_VALUES_IN_A_REASON]
        return ", ".join(f"{name} = {with_unit(values[name], units[name])}" for name in shown)


def decide(requirement: Property, prover: Prover) -> Record:
    subject, claim = requirement.subject, requirement.claim()
    if regions := claim.query.regions:
        ends = np.array([(region.lower, region.upper) for region in regions], dtype=float)
        subject.check_import(np.column_stack([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)]))
    answer = prover.prove("property", claim)
    if answer.status in ("holds", "rounding"):
        example = _example(requirement, prover)
        if example.status == "holds":
            return vacuous(prover, subject, "No input of the domain meets the precondition")
        if example.status != "violated":
            return vacuous(prover, subject, "No input was found that meets the precondition")
    where = "in the whole domain" if requirement.given == ALWAYS else f"wherever {requirement.given}"
    failure = f"'{requirement.then}' fails at {requirement.describe(answer.witness)}." if answer.witness else ""
    record = start_record(prover, answer, subject, holds=f"'{requirement.then}' is proved {where}.", violated=failure)
    if answer.witness:
        show_counterexample(record, subject, {"Value": answer.witness})
    if answer.status != "holds" and not prover.rechecking:
        ranges = subject.inputs.ranges(requirement.context.domain)
        add_map(record, claim, subject, None if None in ranges else [ends for ends in ranges if ends], answer.witness)
    return record


def _example(requirement: Property, prover: Prover) -> Answer:
    """An input that meets the premises, as the witness of a `violated` answer. The search has its own time."""
    claim = requirement.claim(premise_only=True)
    centres = (np.array([region.lower, region.upper], dtype=float).mean(axis=0) for region in claim.query.regions)
    prover.grant(PREMISE_SECONDS)
    return prover.prove("example of the precondition", claim, suspects=centres, method="auto")


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    return decide(Property.of(settings, context), prover)


check, recheck = entry_points(assess)
