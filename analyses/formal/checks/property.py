"""A precondition and a postcondition over the operating domain."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Annotated

import numpy as np

from analyses.context import Context
from analyses.evidence import Record
from analyses.formal.checks.claim import Claim, Witness, exact_value
from analyses.formal.checks.graph import model_graph
from analyses.formal.checks.kind import (
    EXAMPLE,
    FormalSettings,
    entry_points,
    read_condition,
    show_counterexample,
    start_record,
    vacuous,
)
from analyses.formal.checks.proof_map import add_map
from analyses.formal.checks.prover import Answer, Prover
from analyses.formal.checks.subject import Subject, with_unit
from analyses.kinds import Kind
from specs.expressions.tree import Expression, Operation, conjuncts, names
from specs.formula import all_of
from specs.plan.settings import Stricter

ALWAYS = Operation("true")
PREMISE_SECONDS = 10.0
MOST_VALUES_IN_A_REASON = 6


class Settings(FormalSettings):
    given: Annotated[str | None, Stricter.WIDER] = None
    """A condition on inputs and outputs. Without one, the whole domain."""
    then: Annotated[str, Stricter.NARROWER]
    """What must be true wherever `given` is."""


@dataclass
class Property:
    subject: Subject
    context: Context
    given: Expression
    then: Expression

    def claim(self, *, premise_only: bool = False, with_outputs: bool = False, rounding: bool = False) -> Claim:
        """No input breaks the property or, with `premise_only`, none meets `given`."""
        given, then = self.given, Operation("false") if premise_only else self.then
        graph, scope = model_graph(self.subject, rounding=rounding)
        of_model = len(graph.builder.layers)
        with self.context.at("given"):
            met = graph.condition(given, scope)
        with self.context.at("then"):
            failure = graph.condition(then, scope, negate=True)
        if not rounding and graph.reads_inputs(of_model):
            # The requirement computes with the real input and the model with the rounded one: one neuron is not both.
            return self.claim(premise_only=premise_only, with_outputs=with_outputs, rounding=True)

        def is_violation(witness: Witness) -> bool:
            values = self.values(witness)
            return bool(exact_value(given, values) and not exact_value(then, values))

        ranges = self.subject.inputs.ranges(self.context.domain)
        violation = all_of([graph.within([*ranges, *[None] * (len(graph.inputs) - len(ranges))]), met, failure])
        with self.context.at():
            if self.subject.opaque:
                return graph.black_box_claim(self.subject, violation, is_violation)
            outputs = [scope[name] for name in self.subject.outputs.names] if with_outputs else []
            return graph.claim(violation, is_violation, outputs)

    def values(self, witness: Witness) -> dict[str, Fraction | float]:
        known = self.subject.inputs.names + self.subject.outputs.names
        return dict(zip(known, [*witness, *self.subject.replay(witness)], strict=True))

    def describe(self, witness: Witness) -> str:
        inputs, outputs, values = self.subject.inputs, self.subject.outputs, self.values(witness)
        units = dict(zip(values, inputs.units + outputs.units, strict=True))
        few = inputs.names if len(inputs) < MOST_VALUES_IN_A_REASON else ()
        shown = list(dict.fromkeys([*few, *names(self.given), *names(self.then)]))[:MOST_VALUES_IN_A_REASON]
        return ", ".join(f"{name} = {with_unit(values[name], units[name])}" for name in shown)


def decide(stated: Property, prover: Prover) -> Record:
    stated.subject.allow_black_box()
    subject, claim = stated.subject, stated.claim()
    if regions := claim.query.regions:
        ends = np.array([(region.lower, region.upper) for region in regions], dtype=float)
        subject.check_import(np.column_stack([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)]))
    answer = prover.prove("property", claim)
    if answer.status in ("holds", "rounding"):
        for condition in dict.fromkeys(premises(stated.given, stated.then)):
            if (status := _example(replace(stated, given=condition), prover).status) != "violated":
                none = "No input of the domain meets" if status == "holds" else "No input was found that meets"
                return vacuous(prover, subject, f"{none} '{condition}'")
    where = "in the whole domain" if stated.given == ALWAYS else f"wherever {stated.given}"
    failure = f"'{stated.then}' fails at {stated.describe(answer.witness)}." if answer.witness else ""
    record = start_record(prover, answer, subject, holds=f"'{stated.then}' is proved {where}.", violated=failure)
    if answer.witness:
        show_counterexample(record, subject, {"Value": answer.witness})
    if answer.status != "holds" and not prover.rechecking:
        ranges = subject.inputs.ranges(stated.context.domain)
        add_map(record, claim, subject, None if None in ranges else [ends for ends in ranges if ends], answer.witness)
    return record


def premises(given: Expression, then: Expression) -> Iterator[Expression]:
    """For each part of the conclusion, all that must be true before it demands anything."""
    for part in conjuncts(then):
        if isinstance(part, Operation) and part.operator == "implies":
            left, right = part.operands
            yield from premises(left if given == ALWAYS else Operation("and", (given, left)), right)
        else:
            yield given


def _example(stated: Property, prover: Prover) -> Answer:
    """An input that meets `given`, as the witness of a `violated` answer. The search has its own time."""
    claim = stated.claim(premise_only=True)
    centres = (np.array([region.lower, region.upper], dtype=float).mean(axis=0) for region in claim.query.regions)
    prover.grant(PREMISE_SECONDS)
    return prover.prove(f"{EXAMPLE} {stated.given}", claim, suspects=centres, method="auto")


def premise(given: str | None, context: Context) -> Expression:
    return ALWAYS if given is None else read_condition(given, context, "given")


def requirement(settings: Settings, context: Context) -> Property:
    given, then = premise(settings.given, context), read_condition(settings.then, context, "then")
    return Property(Subject.of(context, settings.model), context, given, then)


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    return decide(requirement(settings, context), prover)


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
