"""The nearest input with another decision, and a proof that none is much nearer."""

import math
from fractions import Fraction
from typing import Annotated

import numpy as np
from pydantic import Field

from analyses.binding.codings import number_for
from analyses.binding.quantities import chosen, positions
from analyses.claims.argument import Witness
from analyses.claims.neighbourhood import Neighbourhood, SameClass
from analyses.claims.subject import Subject
from analyses.claims.terms import Box
from analyses.context import Context
from analyses.evidence import Cell, Plot, Series
from analyses.formal.checks.decisions import DecisionSettings, bind_classifier
from analyses.formal.checks.pairs import Amounts, amounts, how_inputs_move, why_still
from analyses.formal.checks.points import domain_ends, unit_grounds
from analyses.formal.checks.size_search import Bracket, SizeSearch
from analyses.formal.display import points_table, show_counterexample
from analyses.formal.findings import proof_finding, vacuous
from analyses.formal.kind import with_prover
from analyses.formal.prover import Prover
from analyses.judging.finding import Finding, Open
from analyses.kinds import Kind
from analyses.outward import bound_text
from encoders.network import Floats
from specs.plan.models import Category
from specs.plan.settings import Exact, OneOrMore, Stricter

EXPLAINABILITY = "Annex B"
PRECISION = 0.005
SHOWN_INPUTS = 20


class Settings(DecisionSettings):
    point: dict[str, Category] | list[Category]
    """The inputs' values, by name or in order. A category is text or a number; `missing` is a missing value."""
    vary: OneOrMore[str] | None = None
    """The inputs that may change; by default all."""
    scale: Amounts | None = None
    """The distance is the largest change of an input divided by its scale, by default the width of its range."""
    at_least: Annotated[Exact | None, Field(gt=0), Stricter.HIGHER] = None
    """The distance within which the decision must stay. Without it, the check only explains."""


def _centre(point: dict[str, str | Fraction] | list[str | Fraction], subject: Subject, context: Context) -> Witness:
    """The point's numbers. The subject then takes them, even where they lie outside its domain."""
    inputs, names = subject.inputs, subject.inputs.names
    if isinstance(point, list):
        if len(point) != len(names):
            raise context.error(f"the model has {len(names)} inputs, but the point has {len(point)} values", "point")
        point = dict(zip(names, point, strict=True))
    groups_first = sorted(point, key=lambda name: name in names)
    values = {index: point[name] for name in groups_first for index in positions(inputs, name, context, "point")}
    if missing := [name for index, name in enumerate(names) if index not in values]:
        raise context.error(f"the point has no value for '{missing[0]}'", "point")
    with context.at("point"):
        exact = [number_for(inputs, index, values[index]) for index in range(len(names))]
    given = np.array([[math.nan if each is None else each for each in exact]], dtype=float)
    (coded,) = subject.admit(given, lambda cause, _, index: context.error(f"{names[index]}: {cause}", "point"))
    return [Fraction(code) if value is None else value for value, code in zip(exact, coded.tolist(), strict=True)]


def _reach(settings: Settings, subject: Subject, box: Box, context: Context) -> list[Fraction]:
    scales = {index: high - low for index, (low, high) in enumerate(box)}
    scales |= {} if settings.scale is None else amounts(subject.inputs, settings.scale, context, "scale")
    varied = set(chosen(subject.inputs, settings.vary, context, "vary"))
    return [scale if index in varied else Fraction() for index, scale in scales.items()]


def _most_moved(around: Neighbourhood, point: Floats) -> list[int]:
    changes = around.moves(point)
    return [index for index in np.argsort(-np.abs(changes), kind="stable")[:SHOWN_INPUTS].tolist() if changes[index]]


def _way_out(goal: SameClass, found: Bracket, point: Floats) -> str:
    classifier, names, moved = goal.classifier, goal.analysed.inputs.names, _most_moved(found.around, point)
    steps = ", ".join(f"{names[index]} to {float(point[index]):.6g}" for index in moved[:3]) or "nothing"
    steps += ", and more," if len(moved) > 3 else ""
    other = classifier.classes[classifier.decision(point, but=goal.decision)]
    return f" Moving {steps} gives '{other}', at distance {bound_text(found.broken, '.4g', 'upper')}."


def _show(finding: Finding, subject: Subject, around: Neighbourhood, point: Floats, *, violated: bool) -> None:
    finding.details["counterfactual"] = {
        name: subject.inputs.word(index, point[index]) or float(point[index])
        for index, name in enumerate(subject.inputs.names)
    }
    points, moved = {"Counterfactual": point, "Point": around.centre}, _most_moved(around, point)
    if violated:
        show_counterexample(finding, subject, points)
    else:
        finding.tables.append(points_table(subject, "The nearest counterfactual found", points))
    names: list[Cell] = [subject.inputs.names[index] for index in moved]
    bars = Series("bar", "change", names, around.moves(point)[moved].tolist())
    finding.plots.append(Plot("What has to change", [bars], "input", "change, as a share of the input's scale"))


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    classifier = bind_classifier(settings, Subject.of_any(context, settings.model), context)
    subject = classifier.subject
    subject.box(context)
    box = [ends for ends in subject.inputs.ranges(context.domain) if ends]
    centre, reach = _centre(settings.point, subject, context), _reach(settings, subject, box, context)
    still = np.isinf(subject.resolution(np.array(centre, dtype=float)))
    reach = [Fraction() if stays else scale for stays, scale in zip(still, reach, strict=True)]
    sides = zip(centre, reach, box, strict=True)
    furthest = max((max(value - low, high - value) / scale for value, scale, (low, high) in sides if scale), default=0)
    if not furthest:
        return vacuous(context, prover, subject, "No input may change")
    goal, (start, scales) = SameClass(classifier, classifier.decision(centre)), np.array([centre, reach], dtype=float)
    around = Neighbourhood("the point", start, scales, domain_ends(subject, context), goal)
    if why := why_still(subject.inputs, settings.vary or (), around.movable, context, "vary"):
        return vacuous(context, prover, subject, why)

    found, required = Bracket(around), None
    if settings.at_least is not None:
        with prover.keeping_back(0.3):
            prover.decide(required := around.argument(settings.at_least, "required distance"))
        found.update(prover, required, float(settings.at_least))
    search = SizeSearch(float(furthest) * 1.001, PRECISION, budget=prover.options.budget)
    search.narrow(context, prover, [found], prover.seconds)

    name, point = classifier.classes[goal.decision], found.sparsest() if found.witness else None
    way_out = "" if point is None else _way_out(goal, found, point)
    how_far = f"up to a distance of {bound_text(found.safe, '.4g', 'lower')}"
    how_far = "wherever these inputs move in the domain" if found.safe >= furthest else how_far
    holds = f"The decision is '{name}' {how_far}.{way_out}"
    violated = f"The decision '{name}' changes within the required distance.{way_out}"
    argument = required or found.proof
    finding = proof_finding(
        context, prover, argument, subject, holds=holds, violated=violated, unsettled=way_out.strip()
    )
    if subject.opaque and required is None:
        finding.grounds = [Open(f"No distance is proved, since {subject.opaque}.{way_out}")]
    finding.grounds += unit_grounds([around])
    finding.assumptions += how_inputs_move(subject.inputs)
    finding.clause, finding.required = EXPLAINABILITY, required is not None
    finding.values["distance_lower_bound"] = found.safe
    finding.bounds = {"distance_lower_bound": "lower", "distance": "upper"}
    if point is not None:
        finding.values["distance"] = found.broken
        _show(finding, subject, around, point, violated=prover.standing(argument).status == "violated")
    return finding


KIND = Kind(Settings, with_prover(assess))
