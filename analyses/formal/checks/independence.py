"""Changing some inputs alone, such as a protected attribute, never changes the outcome."""

from dataclasses import replace
from fractions import Fraction
from typing import Annotated

import numpy as np
from pydantic import Field

from analyses.binding.codings import number_for
from analyses.binding.quantities import chosen, positions
from analyses.claims.argument import NO_PATH, Argument, Premise, Witness
from analyses.claims.classifier import Classifier
from analyses.claims.independence import among_values, same_decision, without_a_path
from analyses.claims.labels import LabelScores, has_own_label
from analyses.claims.pairs import Pair, varying
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.evidence import Cell, Plot, Series
from analyses.formal.checks.decisions import BY_SCORES, DecisionSettings, bind_classifier, tolerance_grounds
from analyses.formal.checks.pairs import (
    SUSPECTS,
    Amounts,
    NotNegative,
    amounts,
    decide_after_sampling,
    worst_output,
)
from analyses.formal.display import label, named_point, show_counterexample, value_text
from analyses.formal.findings import proof_finding, vacuous
from analyses.formal.kind import with_prover
from analyses.formal.premises import no_lead
from analyses.formal.prover import Prover
from analyses.formal.sampling import samples
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from encoders.network import Floats
from specs.plan.models import Category
from specs.plan.settings import OneOrMore, Stricter

SAMPLES = 2000
NAMED_CHANGES = 3
MOST_PAIRED = 8  # values, each two of which make a region of their own


class Settings(DecisionSettings):
    input: OneOrMore[str]
    """The inputs that must not matter."""
    values: Annotated[list[Category], Field(min_length=2, max_length=50)] | None = None
    """For one input that is a category: the values that it takes, in place of its range."""
    tolerance: Annotated[Amounts | None, Stricter.LOWER] = None
    """For regression: how far every output may move, or how far each named one may."""
    margin: Annotated[NotNegative, Stricter.LOWER] = Fraction(0)
    """For a classifier: leave out decisions whose score leads by less than this."""


def _sampled(pair: Pair, inputs: list[int], values: list[Fraction] | None, seed: int) -> Floats:
    points = samples(pair.box, min(SAMPLES * 20 // max(len(pair.box), 20), pair.subjects[0].most_samples), seed)
    if values:
        points[:, [inputs[0], -1]] = np.random.default_rng(seed).choice(np.array(values, dtype=float), (len(points), 2))
    return pair.codings.nearest(points)


def _values(settings: Settings, subject: Subject, inputs: list[int], context: Context) -> list[Fraction]:
    """Those that the check lists or, for one category, those of the domain, if they are few."""
    coding = subject.inputs.codings.get(inputs[0])
    if not settings.values:
        few = len(inputs) == 1 and coding and not coding.missing and 1 < len(coding.levels) <= MOST_PAIRED
        return list(coding.levels) if coding and few else []
    if len(inputs) > 1:
        raise context.error("`values` is for a single input", "values")
    with context.at("values"):
        numbers = [number_for(subject.inputs, inputs[0], value) for value in settings.values]
    for value, number in zip(settings.values, numbers, strict=True):
        if number is None or (coding and not coding.takes(number)):
            raise context.error(f"'{value}' is not one of the values in `domain`; list them there", "values")
    return [number for number in numbers if number is not None]


def _flips(classifier: Classifier, one: Floats, other: Floats) -> np.ndarray:
    """Whether the decision differs between two rows of outputs. It only ranks the samples."""
    if classifier.threshold is not None:
        return np.asarray((one[:, 0] > float(classifier.threshold)) != (other[:, 0] > float(classifier.threshold)))
    return np.asarray((classifier.sign * one).argmax(axis=1) != (classifier.sign * other).argmax(axis=1))


def _decided(
    pair: Pair, inputs: list[int], classifier: Classifier | None, margin: Fraction, suspects: Floats, prover: Prover
) -> Argument:
    argument = without_a_path(pair, inputs)
    if prover.decide(argument).status != "holds":
        if classifier is None:
            decide_after_sampling(prover, argument := pair.argument(), pair.copies, suspects)
        else:
            prover.prove(argument := same_decision(pair, classifier, margin), suspects=suspects)
    return classifier.by_rules(argument) if classifier else argument


def _two_decisions(pair: Pair, classifier: Classifier, prover: Prover, seed: int) -> Premise:
    """The decision is not the same in the whole domain. This looks for the example too."""
    count = len(classifier.subject.inputs)
    anywhere = varying(classifier.subject, pair.box[:count], range(count), pair.tolerances)
    denial = same_decision(anywhere, classifier, Fraction()).named("example of two decisions")
    points = _sampled(anywhere, [], None, seed)
    prover.find_example(denial, points[_flips(classifier, *anywhere.run(points))][:SUSPECTS])
    constant = "The decision is the same in the whole domain"
    return Premise(denial, constant, "No two inputs with different decisions were found")


def _failure(pair: Pair, inputs: list[int], classifier: Classifier | None, witness: Witness) -> str:
    quantities, (first, second) = pair.subjects[0].inputs, pair.points(witness)
    moved = [index for index in inputs if first[index] != second[index]]
    steps = [f"{quantities.names[index]} to {value_text(quantities, index, second[index])}" for index in moved]
    steps = steps if len(steps) <= NAMED_CHANGES else [*steps[:NAMED_CHANGES], "others of these inputs"]
    change = f"At {named_point(quantities, first, moved)}, moving only {' and '.join(steps)}"
    if classifier is None:
        return f"{change} changes an output by more than the tolerance: {worst_output(pair, witness)[0]}."
    before, after = (
        " tied with ".join(sorted(f"'{classifier.classes[key]}'" for key in classifier.winners(point)))
        for point in (first, second)
    )
    return f"{change} changes the decision from {before} to {after}."


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    subject, classifier, margin = Subject.of_any(context, settings.model), None, settings.margin
    if settings.tolerance is None or has_own_label(subject):
        classifier = replace(bind_classifier(settings, subject, context), through_softmax=True)
        subject = classifier.subject
    if isinstance(subject, LabelScores) and margin:
        raise context.error(f"a margin is about scores, but {subject.opaque}; {BY_SCORES}", "margin")
    inputs, names = chosen(subject.inputs, settings.input, context, "input"), ", ".join(settings.input)
    values = _values(settings, subject, inputs, context)
    ends = {subject.inputs.names[inputs[0]]: (min(values), max(values))} if settings.values else {}
    box = subject.box(replace(context, domain=context.domain | ends))
    for name in settings.input:
        if all(box[index][0] == box[index][1] for index in positions(subject.inputs, name, context, "input")):
            return vacuous(context, prover, subject, f"The domain fixes {name}")
    tolerance = Fraction() if classifier or settings.tolerance is None else settings.tolerance
    pair = varying(subject, box, inputs, amounts(subject.outputs, tolerance, context, "tolerance"))
    pair = among_values(pair, inputs[0], values) if values else pair

    points = _sampled(pair, inputs, values, context.options.seed)
    one, other = (outputs[:, list(pair.tolerances)] for outputs in pair.run(points))
    change = np.abs(other - one)
    flips = _flips(classifier, one, other) if classifier else np.zeros(len(points), bool)
    suspects = points[np.lexsort((-change.max(axis=1), ~flips))[:SUSPECTS]]
    argument = _decided(pair, inputs, classifier, margin, suspects, prover)
    standing, premises = prover.standing(argument), []
    outcome = "the decision" if classifier else "any output by more than the tolerance"
    if classifier and margin:
        denial, leads = no_lead(pair, classifier, margin), f"leads by at least {float(margin):g}"
        premises.append(Premise(denial, f"No decision {leads}", f"No decision was found that {leads}"))
        outcome += f" where it {leads}"
        if standing.status in ("holds", "rounding"):
            prover.find_example(denial, points[:SUSPECTS])

    if classifier and standing.status in ("holds", "rounding"):
        premises.append(_two_decisions(pair, classifier, prover, context.options.seed))

    holds = f"Changing {names} alone never changes {outcome}."
    failure = _failure(pair, inputs, classifier, standing.witness) if standing.witness else ""
    finding = proof_finding(context, prover, argument, subject, holds=holds, violated=failure, premises=premises)
    finding.grounds += [] if classifier else tolerance_grounds(subject, pair.tolerances)
    if any(rule.name == NO_PATH for rule in standing.rules):
        finding.method = "no path of non-zero weights"
        finding.assumptions.append("The runtime repeats its rounding when the operands that matter are the same.")
    finding.assumptions.append(
        "Other inputs may still act as proxies: this says nothing about fairness between groups."
    )
    if standing.witness:
        first, second = pair.points(standing.witness)
        show_counterexample(finding, subject, {"Input": first, "Changed input": second})
    finding.values["largest_sampled_change"] = float(change.max())
    # Rounded, since the outputs of two classes change alike but for rounding.
    shown = int(np.round(change.max(axis=0) / (change.max() or 1), 2).argmax())
    dots = Series("scatter", "sampled pairs", one[:500, shown].tolist(), other[:500, shown].tolist())
    axis = label(subject.outputs, list(pair.tolerances)[shown])
    span: list[Cell] = [float(one[:500, shown].min()), float(one[:500, shown].max())]
    series = [dots, Series("line", "no change", span, span, tone="reference")]
    finding.plots.append(Plot(f"The output before and after changing {names}", series, axis, f"{axis}, changed"))
    return finding


KIND = Kind(Settings, with_prover(assess))
