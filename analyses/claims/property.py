"""The claims of `given -> then`, over a model's inputs and outputs on the operating domain."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

import numpy as np

from analyses.claims.argument import AllOf, Claim, Lazy, Premise, Witness
from analyses.claims.builder import ClaimBuilder, model_builder
from analyses.claims.exact import exact_value
from analyses.claims.premises import NEVER, premises
from analyses.claims.subject import Subject
from analyses.claims.terms import ANY_VALUE, Box, Range, outside
from analyses.context import Context
from specs.expressions.tree import Expression, Name, Operation, conjuncts, names
from specs.formula import all_of, any_of


@dataclass
class Property:
    subject: Subject
    context: Context
    given: Expression
    then: Expression

    def claim(self, *, with_outputs: bool = False, rounding: bool = False) -> Claim:
        """No x of the domain has `given(x, f(x)) and not then(x, f(x))`.

        `with_outputs` makes the model's outputs the network's first ones.
        """
        builder, scope = model_builder(self.subject, rounding=rounding)
        of_model = len(builder.builder.layers)
        with self.context.at("given"):
            met = builder.condition(self.given, scope)
        with self.context.at("then"):
            failure = builder.condition(self.then, scope, negate=True)
        if not rounding and builder.reads_inputs(of_model):
            # The requirement computes with the real input and the model with the rounded one: one neuron is not both.
            return self.claim(with_outputs=with_outputs, rounding=True)

        def is_violation(witness: Witness) -> bool:
            return _fails(self.given, self.then, self.values(witness))

        ranges = self.subject.inputs.ranges(self.context.domain)
        violation = all_of([builder.within([*ranges, *[None] * (len(builder.inputs) - len(ranges))]), met, failure])
        with self.context.at():
            if self.subject.opaque:
                return builder.black_box_claim(self.subject, violation, is_violation)
            outputs = [scope[name] for name in self.subject.outputs.names] if with_outputs else []
            return builder.claim(violation, is_violation, outputs)

    def values(self, witness: Witness) -> dict[str, Fraction | float]:
        """The inputs, and the outputs that the runtime gives for them, by name."""
        known = self.subject.inputs.names + self.subject.outputs.names
        return dict(zip(known, [*witness, *self.subject.replay(witness)], strict=True))

    def premises(self) -> list[Premise]:
        """Each antecedent is met by some input of the domain."""

        def denial(condition: Expression) -> Claim:
            return replace(self, given=condition, then=NEVER).claim().named(f"example of {condition}")

        return [
            Premise(
                Lazy(partial(denial, condition)),
                f"No input of the domain meets '{condition}'",
                f"No input was found that meets '{condition}'",
            )
            for condition in premises(self.given, self.then, self.subject.inputs.names)
        ]

    def could_fail(self) -> list[Premise]:
        """Some outputs, at some input of the domain, would break the property. Else every model has it."""
        inputs, outputs = self.subject.inputs, self.subject.outputs
        not_nan = {Operation("==", (Name(name), Name(name))) for name in outputs.names}
        if not not_nan.isdisjoint(conjuncts(self.then)):  # `y == y` asks for a number, which a model may not give
            return []
        ranges = dict(zip(inputs.names, inputs.ranges(self.context.domain), strict=True))
        ranges |= dict.fromkeys(outputs.names, ANY_VALUE)
        parts = [Lazy(partial(model_free_claim, self.given, part, ranges)) for part in conjuncts(self.then)]
        impossible = f"'{self.then}' is true whatever the model gives"
        return [Premise(AllOf(parts), impossible, f"No outputs were found that would break '{self.then}'")]


def range_claim(subject: Subject, box: Box, ranges: Box) -> Claim:
    """The lemma that `low_i <= f_i(x) <= high_i` for every output i and every x of the box."""
    builder, scope = model_builder(subject)
    escapes = any_of(outside(scope[name], *ends) for name, ends in zip(subject.outputs.names, ranges, strict=True))
    return builder.claim(all_of([builder.within(box), escapes]))


def model_free_claim(given: Expression, then: Expression, ranges: Mapping[str, Range | None]) -> Claim:
    """`given -> then` for all values of their names within `ranges`, with no model to tie one to another."""
    used = list(dict.fromkeys([*names(given), *names(then)])) or [next(iter(ranges))]
    builder = ClaimBuilder(used, np.float64, real=True)
    scope = dict(zip(used, builder.inputs, strict=True))
    within = builder.within(ranges[name] for name in used)
    violation = all_of([within, builder.condition(given, scope), builder.condition(then, scope, negate=True)])
    claim = builder.claim(violation, lambda witness: _fails(given, then, dict(zip(used, witness, strict=True))))
    return claim.named(f"any failure of {then} given {given}")


def _fails(given: Expression, then: Expression, values: Mapping[str, Fraction | float]) -> bool:
    return bool(exact_value(given, values) and not exact_value(then, values))
