"""Two runs that differ only in some inputs give the same decision, or outputs within a tolerance."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import permutations

import numpy as np

from analyses.claims.argument import NO_PATH, NO_PROOF, Argument, Claim, Rule, Witness
from analyses.claims.builder import model_builder
from analyses.claims.classifier import Classifier
from analyses.claims.pairs import Pair
from analyses.claims.slopes import reads_any
from analyses.claims.terms import constant, not_finite, term_of
from encoders.spans import layer_spans
from specs.formula import Formula, Linear, all_of, any_of, compare


def among_values(pair: Pair, index: int, values: Sequence[Fraction]) -> Pair:
    """The two runs have different ones of these values at the input that varies."""
    both = term_of(1 + index), pair.second[index]
    different = any_of(
        all_of(compare("==", term, constant(value)) for term, value in zip(both, chosen, strict=True))
        for chosen in permutations(sorted(set(values)), 2)
    )
    return replace(pair, constraint=different)


def without_a_path(pair: Pair, inputs: Sequence[int]) -> Argument:
    """If no path of non-zero weights leads from these inputs to an output, run(x') - run(x) = 0 for that output.

    A zero weight hides an operand only as long as that is finite, which is the claim.
    """
    subject = pair.subjects[0]
    if subject.opaque:
        return NO_PROOF
    network = subject.network
    reached = np.zeros(network.size, bool)
    reached[network.inputs[list(inputs)]] = True
    for layer, span in layer_spans(network):
        reached[span] = reads_any(layer, reached)
    if reached[network.outputs[list(pair.tolerances)]].any():
        return NO_PROOF
    claims, scope = model_builder(subject)
    undefined = not_finite(scope[name] for name in subject.outputs.names)
    finite = claims.claim(all_of([claims.within(pair.box[: len(subject.inputs)]), undefined]))
    return Rule(NO_PATH, finite.named("finite outputs"))


def same_decision(pair: Pair, classifier: Classifier, margin: Fraction) -> Claim:
    """A class that leads by at least `margin` in the first run wins outright in the second."""

    def changed(one: list[Linear], other: list[Linear]) -> Formula:
        classes = range(len(classifier.classes))
        return any_of(all_of([classifier.leads(one, key, margin), classifier.lost(other, key)]) for key in classes)

    def is_violation(witness: Witness) -> bool:
        first, second = pair.points(witness)
        return classifier.winners(first) != classifier.winners(second) and classifier.lead(first) >= margin

    return pair.side_by_side(changed, is_violation).named("two copies")
