"""What must be possible, or a pass is vacuous. A premise can only withhold a pass, so no proof rests on this module."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from analyses.claims.argument import AllOf, Claim, Lazy, Premise
from analyses.claims.builder import ClaimBuilder
from analyses.claims.classifier import Classifier
from analyses.claims.exact import fails
from analyses.claims.loop import ClosedLoop
from analyses.claims.pairs import Pair
from analyses.claims.property import Property
from analyses.claims.terms import ANY_VALUE, Range
from analyses.formal.antecedents import antecedents
from analyses.plant import CONTROLLER, TIME
from specs.expressions.tree import ALWAYS, NEVER, Expression, Name, Operation, conjuncts, names, substitute
from specs.formula import all_of, any_of

Ranges = Mapping[str, Range | None]

# Wider than [0, 1], so that `0 <= p <= 1` stays a requirement, while `p <= 95`, meant in percent, does not.
NEAR_PROBABILITY = (Fraction(-1), Fraction(2))


def property_premises(stated: Property, *, probabilities: Sequence[str] = ()) -> list[Premise]:
    """Each antecedent is met by some input of the domain, and some outputs there would break the property."""

    def denial(condition: Expression) -> Claim:
        return replace(stated, given=condition, then=NEVER).claim().named(f"example of {condition}")

    inputs, outputs = stated.subject.inputs, stated.subject.outputs
    examples = [
        Premise(
            Lazy(partial(denial, condition)),
            f"No input of the domain meets '{condition}'",
            f"No input was found that meets '{condition}'",
        )
        for condition in antecedents(stated.given, stated.then, inputs.names)
    ]
    not_nan = {Operation("==", (Name(name), Name(name))) for name in outputs.names}
    if not not_nan.isdisjoint(conjuncts(stated.then)):  # `y == y` asks for a number, which a model may not give
        return examples
    ranges = dict(zip(inputs.names, inputs.coded_ranges(stated.context.domain), strict=True))
    ranges |= dict.fromkeys(outputs.names, ANY_VALUE) | dict.fromkeys(probabilities, NEAR_PROBABILITY)
    if set(probabilities).isdisjoint(names(stated.then)):
        return [*examples, could_fail(stated.given, stated.then, ranges, "the model")]
    source, limits = "probabilities the model", _limits(stated.then, probabilities)
    whole = could_fail(stated.given, stated.then, ranges, source)
    return [*examples, whole, *(could_fail(ALWAYS, part, ranges, source) for part in limits if part != stated.then)]


def _limits(then: Expression, outputs: Sequence[str]) -> list[Expression]:
    """The conjuncts that name one output and nothing else. Of those that differ only in the output, the first."""
    known, found = set(outputs), dict[Expression, Expression]()
    for part in conjuncts(then):
        if len(used := set(names(part))) == 1 and used <= known:
            found.setdefault(substitute(part, {used.pop(): Name("")}), part)
    return list(found.values())


def could_fail(given: Expression, then: Expression, ranges: Ranges, source: str) -> Premise:
    """Some values within `ranges` break `given -> then`. `source` is what gives the outputs, for the message."""
    failures = AllOf([Lazy(partial(_model_free_claim, given, part, ranges)) for part in conjuncts(then)])
    unfound = f"No outputs were found that would break '{then}'"
    return Premise(failures, f"'{then}' is true whatever {source} gives", unfound)


def loop_premises(loop: ClosedLoop, steps: int | None) -> list[Premise]:
    """Some path starts outside the goal or, without one, some state fails; and the controller has a say."""
    plant, found = loop.plant, []
    if loop.goal is None:
        stated = [each for each in loop.conditions if each != ALWAYS] or [ALWAYS]
        ranges, last = dict.fromkeys(plant.states, ANY_VALUE), plant.period * steps if steps else ANY_VALUE[1]
        impossible, unfound = "'{}' is true of every state", "No state was found that breaks '{}'"
    else:
        stated, ranges, last = [loop.goal], dict(zip(plant.states, loop.initial, strict=True)), Fraction()
        impossible = "Every initial state already meets the goal '{}'"
        unfound = "No initial state was found outside the goal '{}'"
    for condition in stated:
        clock = {TIME: (last if condition is loop.at_end else Fraction(), last)} if plant.has_clock else {}
        denial = Lazy(partial(_model_free_claim, ALWAYS, condition, ranges | clock))
        found.append(Premise(denial, impossible.format(condition), unfound.format(condition)))
    if plant.influenced(CONTROLLER, steps).isdisjoint(name for each in loop.conditions for name in names(each)):
        idle = "No state that the requirement names depends on the controller" + (" so soon" if steps else "")
        found.append(Premise(AllOf(()), idle, idle))
    for name, (low, high) in loop.plant.disturbances.items():
        if low < high and not loop.plant.influenced(name):
            idle = f"The disturbance {name} reaches no state"
            found.append(Premise(AllOf(()), idle, idle))
    return found


def no_lead(pair: Pair, classifier: Classifier, margin: Fraction) -> Claim:
    """No class ever leads by `margin`. Its violation shows that the margin leaves some decision in."""
    return pair.side_by_side(
        lambda one, _: any_of(classifier.leads(one, key, margin) for key in range(len(classifier.classes))),
        lambda witness: classifier.lead(pair.points(witness)[0]) >= margin,
    ).named("example of a lead")


def _model_free_claim(given: Expression, then: Expression, ranges: Ranges) -> Claim:
    """`given -> then` for all values of their names within `ranges`, with no model to tie one to another."""
    used = list(dict.fromkeys([*names(given), *names(then)])) or [next(iter(ranges))]
    builder = ClaimBuilder(used, np.float64, real=True)
    scope = dict(zip(used, builder.inputs, strict=True))
    within = builder.within(ranges[name] for name in used)
    violation = all_of([within, builder.condition(given, scope), builder.condition(then, scope, negate=True)])
    claim = builder.claim(violation, lambda witness: fails(given, then, dict(zip(used, witness, strict=True))))
    return claim.named(f"any failure of {then} given {given}")
