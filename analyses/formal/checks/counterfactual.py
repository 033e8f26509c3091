"""The nearest input with another decision, and a proof that none is much nearer."""

from fractions import Fraction
from typing import Annotated

import numpy as np
from pydantic import Field

from analyses.binding.quantities import chosen
from analyses.context import Context
from analyses.evidence import Cell, Plot, Record, Series
from analyses.formal.checks.claim import Witness
from analyses.formal.checks.classifier import Classifier, DecisionSettings
from analyses.formal.checks.kind import entry_points, show_counterexample, start_record, vacuous
from analyses.formal.checks.neighbourhood import Neighbourhood, SameClass, domain_ends, sparsest
from analyses.formal.checks.pairs import Amounts, amounts, by_element
from analyses.formal.checks.prover import UNDECIDED, Prover
from analyses.formal.checks.size_search import Bracket, SizeSearch
from analyses.formal.checks.subject import Box, Subject
from analyses.kinds import Kind
from analyses.outward import bound_text
from specs.plan.settings import Exact, OneOrMore, Stricter

EXPLAINABILITY = "Annex B"
PRECISION = 0.005
SHOWN_INPUTS = 20


class Settings(DecisionSettings):
    point: dict[str, Exact] | list[Exact]
    """The inputs' values, by name or in order."""
    vary: OneOrMore[str] | None = None
    """The inputs that may change; by default all."""
    scale: Amounts | None = None
    """The distance is the largest change of an input divided by its scale, by default the width of its range."""
    at_least: Annotated[Exact | None, Field(gt=0), Stricter.HIGHER] = None
    """The distance within which the decision must stay. Without it, the check only explains."""


def _centre(point: dict[str, Fraction] | list[Fraction], subject: Subject, context: Context) -> Witness:
    names = subject.inputs.names
    if isinstance(point, list):
        if len(point) != len(names):
            raise context.error(f"the model has {len(names)} inputs, but the point has {len(point)} values", "point")
        return point
    values = by_element(subject.inputs, point, context, "point")
    if missing := [name for index, name in enumerate(names) if index not in values]:
        raise context.error(f"the point has no value for '{missing[0]}'", "point")
    return [values[index] for index in range(len(names))]


def _reach(settings: Settings, subject: Subject, box: Box, context: Context) -> list[Fraction]:
    scales = {index: high - low for index, (low, high) in enumerate(box)}
    scales |= {} if settings.scale is None else amounts(subject.inputs, settings.scale, context, "scale")
    varied = set(chosen(subject.inputs, settings.vary, context, "vary"))
    return [scale if index in varied else Fraction() for index, scale in scales.items()]


def _explain(record: Record, classifier: Classifier, around: Neighbourhood, witness: Witness, decision: int) -> None:
    subject, point = classifier.subject, sparsest(around, witness)
    changes = around.moves(point)
    moved = [index for index in np.argsort(-np.abs(changes), kind="stable")[:SHOWN_INPUTS] if changes[index]]
    steps = ", ".join(f"{subject.inputs.names[index]} to {float(point[index]):.6g}" for index in moved[:3])
    other = classifier.classes[classifier.rival(subject.replay(point), decision)]
    more, distance = ", and more," * bool(moved[3:]), bound_text(record.values["distance"], ".4g", "upper")
    record.reason += f" Moving {steps or 'nothing'}{more} gives '{other}', at distance {distance}."
    record.details["counterfactual"] = dict(zip(subject.inputs.names, map(float, point), strict=True))
    points = {"Counterfactual": point, "Point": around.centre}
    if record.outcome == "violated":
        show_counterexample(record, subject, points)
    else:
        record.tables.append(subject.table("The nearest counterfactual found", points))
    names: list[Cell] = [subject.inputs.names[index] for index in moved]
    bars = Series("bar", "change", names, changes[moved].tolist())
    record.plots.append(Plot("What has to change", [bars], "input", "change, as a share of the input's scale"))


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    subject = Subject.of(context, settings.model)
    classifier, box = Classifier.of(settings, subject, context), subject.box(context)
    centre, reach = _centre(settings.point, subject, context), _reach(settings, subject, box, context)
    sides = zip(centre, reach, box, strict=True)
    furthest = max((max(value - low, high - value) / scale for value, scale, (low, high) in sides if scale), default=0)
    if not furthest:
        return vacuous(prover, subject, "No input may change")
    decision = classifier.decision(subject.replay(centre))
    point, scales = np.array([centre, reach], dtype=float)
    domain = domain_ends(subject.inputs, context.domain)
    around = Neighbourhood("the point", point, scales, domain, SameClass(classifier, decision))

    known, required = Bracket(0.0), None
    if settings.at_least is not None:
        with prover.keeping_back(0.3):
            required = prover.prove("required distance", around.claim(settings.at_least))
        known = Bracket.of(around, required, float(settings.at_least))
    search = SizeSearch(float(furthest) * 1.001, PRECISION, budget=prover.options.budget)
    (found,) = search.each(prover, [around], [known], map, prover.seconds)

    name, everywhere = classifier.classes[decision], found.safe >= furthest
    safe = bound_text(found.safe, ".4g", "lower")
    holds = f"The decision is '{name}' " + (
        "wherever these inputs move in the domain." if everywhere else f"up to a distance of {safe}."
    )
    violated = f"The decision '{name}' changes within the required distance."
    answer = required or (prover.answer(f"safe size around {around.name}") if found.safe else UNDECIDED)
    record = start_record(prover, answer, subject, holds=holds, violated=violated)
    record.clause, record.required = EXPLAINABILITY, required is not None
    record.values["distance_lower_bound"] = found.safe
    record.bounds = {"distance_lower_bound": "lower", "distance": "upper"}
    if found.witness:
        record.values["distance"] = found.broken
        _explain(record, classifier, around, found.witness, decision)
    return record


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
