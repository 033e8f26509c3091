"""The claims of `given -> then`, over a model's inputs and outputs on the operating domain."""

from dataclasses import dataclass
from fractions import Fraction

from analyses.claims.argument import Claim, Witness
from analyses.claims.builder import model_builder
from analyses.claims.exact import fails
from analyses.claims.subject import Subject
from analyses.claims.terms import Box, outside
from analyses.context import Context
from specs.expressions.tree import Expression
from specs.expressions.words import with_codes
from specs.formula import all_of, any_of


@dataclass
class Property:
    subject: Subject
    context: Context
    given: Expression
    then: Expression
    is_coded: bool = False  # whether the conditions compare codes, where they were written with categories

    def __post_init__(self) -> None:
        inputs = self.subject.inputs
        codings = {inputs.names[index]: coding for index, coding in inputs.codings.items()}
        if not self.is_coded:
            with self.context.at("given"):
                self.given = with_codes(self.given, codings)
            with self.context.at("then"):
                self.then = with_codes(self.then, codings)
        self.is_coded = True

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
            return fails(self.given, self.then, self.values(witness))

        ranges = self.subject.inputs.coded_ranges(self.context.domain)
        violation = all_of([builder.within([*ranges, *[None] * (len(builder.inputs) - len(ranges))]), met, failure])
        with self.context.at():
            if self.subject.opaque:
                claim = builder.black_box_claim(self.subject, violation, is_violation)
            else:
                outputs = [scope[name] for name in self.subject.outputs.names] if with_outputs else []
                claim = builder.claim(violation, is_violation, outputs)
        # The categories in the model's file are no domain: a condition may allow other numbers too.
        for index, coding in self.subject.inputs.codings.items():
            if coding.is_category and not coding.labels and ranges[index] is None:
                allowed = {(region.lower[index], region.upper[index]) for region in claim.query.regions}
                if not all(low == high and coding.takes(low) for low, high in allowed):
                    raise self.subject.lacks_a_range(index, self.context)
        return claim.restricted(self.subject.inputs.codings)

    def values(self, witness: Witness) -> dict[str, Fraction | float]:
        """The inputs, and the outputs that the runtime gives for them, by name."""
        known = self.subject.inputs.names + self.subject.outputs.names
        return dict(zip(known, [*witness, *self.subject.replay(witness)], strict=True))


def range_claim(subject: Subject, box: Box, ranges: Box) -> Claim:
    """The lemma that `low_i <= f_i(x) <= high_i` for every output i and every x of the box."""
    builder, scope = model_builder(subject)
    escapes = any_of(outside(scope[name], *ends) for name, ends in zip(subject.outputs.names, ranges, strict=True))
    return builder.claim(all_of([builder.within(box), escapes]))
