"""Changing some inputs alone, such as a protected attribute, never changes the outcome."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import permutations
from typing import Annotated

import numpy as np
from pydantic import Field

from analyses.binding.quantities import chosen, positions
from analyses.context import Context
from analyses.evidence import Plot, Record, Series
from analyses.formal.checks.claim import Claim, Witness
from analyses.formal.checks.classifier import Classifier, DecisionSettings
from analyses.formal.checks.graph import constant, model_graph, not_finite, term_of
from analyses.formal.checks.kind import EXAMPLE, entry_points, show_counterexample, start_record, vacuous
from analyses.formal.checks.pairs import Amount, Amounts, Pair, amounts
from analyses.formal.checks.property import PREMISE_SECONDS
from analyses.formal.checks.prover import Answer, Prover
from analyses.formal.checks.slopes import weighted_sums
from analyses.formal.checks.subject import Box, Subject, label, samples
from analyses.kinds import Kind
from encoders.network import Affine, Floats, Network
from specs.formula import TRUE, Formula, all_of, any_of, compare
from specs.plan.settings import Exact, OneOrMore, Stricter

SAMPLES = 2000


class Settings(DecisionSettings):
    input: OneOrMore[str]
    """The inputs that must not matter."""
    values: Annotated[list[Exact], Field(min_length=2, max_length=50)] | None = None
    """For one input that is a category: the values that it takes, in place of its range."""
    tolerance: Annotated[Amounts | None, Stricter.LOWER] = None
    """For regression: how far every output may move, or how far each named one may."""
    margin: Annotated[Amount, Stricter.LOWER] = Fraction(0)
    """For a classifier: leave out decisions whose score leads by less than this."""


def _reaches(network: Network, inputs: list[int]) -> np.ndarray:
    """For each output, whether a path of non-zero weights leads to it from these inputs."""
    reached = np.zeros(network.size, bool)
    reached[network.inputs[inputs]] = True
    for layer, start in zip(network.layers, network.starts, strict=False):
        own = slice(start, start + layer.size)
        if isinstance(layer, Affine):
            reached[own] = weighted_sums(layer, layer.weights != 0, reached)
        else:
            reached[own] = reached[layer.operands].reshape(layer.size, -1).any(axis=1)
    return reached[network.outputs]


def _finite_claim(subject: Subject, box: Box) -> Claim:
    """A zero weight hides an operand only as long as that is finite."""
    graph, scope = model_graph(subject)
    return graph.claim(all_of([graph.within(box), not_finite(scope[name] for name in subject.outputs.names)]))


def _lead(classifier: Classifier, outputs: Sequence[Fraction | float]) -> Fraction | float:
    best, runner_up = sorted(classifier.scores(outputs), reverse=True)[:2]
    return best - runner_up


def _ever_leads(pair: Pair, classifier: Classifier, margin: Fraction, suspects: Floats, prover: Prover) -> bool:
    """Whether the margin leaves any decision in."""
    graph, one, _ = pair.side_by_side()
    leads = any_of(classifier.leads(one, own, margin) for own in range(len(classifier.classes)))
    claim = graph.claim(
        all_of([graph.within(pair.box), pair.constraint, leads]),
        lambda witness: pair.admits(witness) and _lead(classifier, pair.outputs(witness)[0]) >= margin,
    )
    prover.grant(PREMISE_SECONDS)
    return prover.prove(f"{EXAMPLE} a lead", claim, suspects=suspects, method="auto").status == "violated"


def _decision_claim(pair: Pair, classifier: Classifier, margin: Fraction) -> Claim:
    graph, one, other = pair.side_by_side()
    changed = any_of(
        all_of([classifier.leads(one, own, margin), classifier.lost(other, own)])
        for own in range(len(classifier.classes))
    )

    def is_violation(witness: Witness) -> bool:
        first, second = pair.outputs(witness)
        differ = classifier.decision(first) != classifier.decision(second)
        return pair.admits(witness) and differ and _lead(classifier, first) >= margin

    return graph.claim(all_of([graph.within(pair.box), pair.constraint, changed]), is_violation)


def _pair(settings: Settings, subject: Subject, box: Box, inputs: list[int], context: Context) -> Pair:
    second = [term_of(1 + (len(box) + inputs.index(index) if index in inputs else index)) for index in range(len(box))]
    constraint: Formula = TRUE
    if settings.values:
        both = term_of(1 + inputs[0]), second[inputs[0]]
        constraint = any_of(
            all_of(compare("==", term, constant(value)) for term, value in zip(both, values, strict=True))
            for values in permutations(sorted(set(settings.values)), 2)
        )
    tolerances = amounts(
        subject.outputs, Fraction() if settings.tolerance is None else settings.tolerance, context, "tolerance"
    )
    return Pair((subject, subject), [*box, *(box[index] for index in inputs)], second, tolerances, constraint)


def _sampled(pair: Pair, inputs: list[int], values: list[Fraction] | None, seed: int) -> tuple[Floats, Floats, Floats]:
    """Pairs of points, and the outputs at each."""
    subject, points = pair.subjects[0], samples(pair.box, SAMPLES * 20 // max(len(pair.box), 20), seed)
    if values:
        points[:, [inputs[0], -1]] = np.random.default_rng(seed).choice(np.array(values, dtype=float), (len(points), 2))
    first = points[:, : len(subject.inputs)]
    second = first.copy()
    second[:, inputs] = points[:, len(subject.inputs) :]
    return points, subject.run(first), subject.run(second)


def _decide(
    settings: Settings, pair: Pair, inputs: list[int], classifier: Classifier | None, suspects: Floats, prover: Prover
) -> Answer:
    subject = pair.subjects[0]
    if not _reaches(subject.network, inputs)[list(pair.tolerances)].any():
        answer = prover.prove("finite outputs", _finite_claim(subject, pair.box[: len(subject.inputs)]))
        if answer.status == "holds":
            return answer
    if classifier is None:
        return pair.decide(prover, suspects)
    return prover.prove("two copies", _decision_claim(pair, classifier, settings.margin), suspects=suspects)


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    subject = Subject.of(context, settings.model)
    inputs = chosen(subject.inputs, settings.input, context, "input")
    names = ", ".join(settings.input)
    if settings.values:
        if inputs[1:]:
            raise context.error("`values` is for a single input", "values")
        ends = {subject.inputs.names[inputs[0]]: (min(settings.values), max(settings.values))}
        context = replace(context, domain=context.domain | ends)
    box = subject.box(context)
    for name in settings.input:
        if all(box[index][0] == box[index][1] for index in positions(subject.inputs, name, context, "input")):
            return vacuous(prover, subject, f"The domain fixes {name}")
    classifier = None if settings.tolerance is not None else Classifier.of(settings, subject, context)
    pair = _pair(settings, subject, box, inputs, context)
    points, one, other = _sampled(pair, inputs, settings.values, context.options.seed)
    change = np.abs(other - one)[:, list(pair.tolerances)].max(axis=1)
    flips = np.array(
        [
            classifier is not None and classifier.decision(a) != classifier.decision(b)
            for a, b in zip(one.tolist(), other.tolist(), strict=True)
        ]
    )
    classifier, suspects = classifier and replace(classifier, through_softmax=True), np.lexsort((-change, ~flips))[:8]
    answer = _decide(settings, pair, inputs, classifier, points[suspects], prover)
    needs_example = answer.status == "holds" and settings.margin
    if classifier and needs_example and not _ever_leads(pair, classifier, settings.margin, points[:8], prover):
        return vacuous(prover, subject, f"No decision was found that leads by {float(settings.margin):g}")

    outcome = "any output by more than the tolerance" if classifier is None else "the decision"
    lead = f" where it leads by at least {float(settings.margin):g}" if classifier and settings.margin else ""
    holds, violated = (
        f"Changing {names} alone never changes {outcome}{lead}.",
        f"Changing {names} alone changes {outcome.replace('any', 'an')}.",
    )
    record = start_record(prover, answer, subject, holds=holds, violated=violated)
    if prover.answer("finite outputs").status == "holds":
        record.method = "no path of non-zero weights"
        record.assumptions.append("The runtime repeats its rounding when the operands that matter are the same.")
    record.assumptions.append("Other inputs may still act as proxies: this says nothing about fairness between groups.")
    if answer.witness and answer.status == "violated":
        show_counterexample(
            record, subject, dict(zip(("Input", "Changed input"), pair.points(answer.witness), strict=True))
        )
    if not prover.rechecking:
        record.values["largest_sampled_change"] = float(change.max())
        output = max(pair.tolerances, key=lambda index: np.abs(other - one)[:, index].max())
        dots = Series("scatter", "sampled pairs", one[:500, output].tolist(), other[:500, output].tolist())
        own = label(subject.outputs, output)
        record.plots.append(Plot(f"The output before and after changing {names}", [dots], own, f"{own}, changed"))
    return record


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
