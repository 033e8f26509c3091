"""Around each point of a data set, no small change of the inputs alters the answer."""

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from analyses.context import Context
from analyses.engine import blackbox
from analyses.engine.decision import Decision
from analyses.evidence import Cell, Plot, Record, Series, Table
from analyses.formal.checks.bulk import prove_in_bulk
from analyses.formal.checks.classifier import Classifier
from analyses.formal.checks.kind import entry_points, show_counterexample, start_record, vacuous
from analyses.formal.checks.neighbourhood import Brightness, Goal, Neighbourhood, WithinLimits, domain_ends
from analyses.formal.checks.pairs import Amounts, amounts
from analyses.formal.checks.points import DataSettings, Points
from analyses.formal.checks.prover import Answer, Prover
from analyses.formal.checks.size_search import Bracket, SizeSearch
from analyses.formal.checks.subject import Subject
from analyses.intervals import meets, proportion
from analyses.kinds import Kind
from analyses.outward import interval_text
from specs.plan.settings import Share, Stricter

PASSES = 3  # points that time out share what the quick ones left
RADIUS_PRECISION = 0.05
RADIUS_SECONDS = 60.0  # at most, for all the points together
LISTED_POINTS = 5000
BLACK_BOX_ROUNDS = 20  # for each point
STATUS_WORDS = {"holds": "proved", "violated": "broken"}


class Settings(DataSettings):
    radius: Annotated[Amounts, Stricter.HIGHER]
    """How far every input may move, or how far each named one may while the others stay."""
    perturbation: Literal["independent", "relative", "brightness"] = "independent"
    """`relative`: the radius is a share of each value. `brightness`: all inputs move by the same amount."""
    tolerance: Annotated[Amounts | None, Stricter.LOWER] = None
    """For regression: how far every output may move, or how far each named one may."""
    at_least: Annotated[Share, Stricter.HIGHER_BELOW_ONE] = 1.0
    """Below 100%, this is about the population behind the data, and the share's interval must meet it."""
    search_up_to: Annotated[float, Field(ge=0), Stricter.NEUTRAL] = 4.0
    """Each point's largest proved radius is sought up to this multiple of `radius`; 0 skips that."""


def _regression_goals(tolerance: Amounts, subject: Subject, points: Points, context: Context) -> list[WithinLimits]:
    tolerances = amounts(subject.outputs, tolerance, context, "tolerance")
    if points.label is None:
        references = [subject.replay(row) for row in points.values.tolist()]
    elif len(tolerances) == 1:
        references = [
            [value] * len(subject.outputs) for value in points.table.numbers(points.label)[points.rows].tolist()
        ]
    else:
        raise context.error("one label column needs a `tolerance` for one output", "label")
    goals = []
    for row, values in zip(points.rows, references, strict=True):
        if not all(math.isfinite(values[key]) for key in tolerances):
            raise points.table.error("the model's output for this row is not finite", row)
        limits = {key: (Fraction(values[key]) - room, Fraction(values[key]) + room) for key, room in tolerances.items()}
        goals.append(WithinLimits(subject, limits))
    return goals


def neighbourhoods(
    points: Points, goals: Sequence[Goal], radii: Sequence[Fraction], perturbation: str, context: Context
) -> list[Neighbourhood]:
    kind = Brightness if perturbation == "brightness" else Neighbourhood
    domain, reach = domain_ends(goals[0].analysed.inputs, context.domain), np.array(radii, dtype=float)
    return [
        kind(name, centre, reach * np.abs(centre) if perturbation == "relative" else reach, domain, goal)
        for name, centre, goal in zip(points.names, points.values, goals, strict=True)
    ]


def _prove_one(prover: Prover, around: Neighbourhood) -> None:
    budget = prover.budget_within(BLACK_BOX_ROUNDS) if around.goal.analysed.opaque else prover.options.budget
    prover.prove(around.name, around.claim(Fraction(1)), suspects=[around.origin()], budget=budget)


def prove_all(
    prover: Prover, around: Sequence[Neighbourhood], limit: float, context: Context
) -> tuple[list[Answer], list[Bracket]]:
    """Decide each neighbourhood at size 1. The brackets also have what bounds alone prove of sizes up to `limit`."""
    in_bulk = prove_in_bulk(prover, around, max(limit, 1.0), context.map)
    pending = [each for each, (size, _) in zip(around, in_bulk, strict=True) if size < 1]
    for _ in range(1 if prover.rechecking else PASSES):
        if pending:
            prover.spread(context.map, _prove_one, pending, prover.seconds / len(pending))
        pending = [each for each in pending if prover.worth_more_time(prover.answer(each.name))]
    answers, brackets = [], []
    for each, (size, shared) in zip(around, in_bulk, strict=True):
        answers.append(shared if size >= 1 else prover.answer(each.name))
        bracket = Bracket.of(each, answers[-1], 1.0)
        brackets.append(replace(bracket, safe=max(size, bracket.safe)))
    return answers, brackets


def share_record(
    prover: Prover, subject: Subject, answers: Sequence[Answer], groups: np.ndarray | None, at_least: float, what: str
) -> Record:
    """The verdict on the share of points that are proved. `what` completes "proved ... at n points"."""
    proved, broken = (np.array([answer.status == status for answer in answers]) for status in ("holds", "violated"))
    count, open_count = len(answers), int((~proved & ~broken).sum())
    interval = proportion(proved, groups)
    if at_least == 1:
        outcome = "violated" if broken.any() else "holds" if proved.all() else "inconclusive"
    else:
        outcome = meets((interval[0], proportion(~broken, groups)[1]), ">=", at_least)
    record = start_record(
        prover, Answer(Decision("holds", "a proof or a counterexample for each point")), subject, holds=""
    )
    record.reason = f"Proved {what} at {proved.sum()} of {count} points; {broken.sum()} broken, {open_count} undecided."
    if at_least < 1:
        relation = {"holds": "meets", "violated": "misses", "inconclusive": "neither meets nor misses"}[outcome]
        record.reason += f" The 95% interval {interval_text(interval, '.1%')} {relation} {100 * at_least:g}%."
        record.details["proofs"] = record.basis
        record.basis = "statistical"
        record.assumptions.append("The points, or their groups, are drawn independently from the operating conditions.")
    elif outcome != "holds":
        record.basis = "counterexample" if outcome == "violated" else "none"
    record.outcome = outcome  # type: ignore[assignment]
    record.details["status"] = outcome
    record.assumptions.append("Robustness is shown around these points only, not over the domain.")
    record.values = {"certified_share": float(proved.mean()), "n": count, "certified": int(proved.sum())}
    record.values |= {"broken": int(broken.sum()), "undecided": open_count}
    record.intervals["certified_share"], record.bounds["certified_share"] = interval, "lower"
    return record


def show_nearest(
    record: Record, subject: Subject, around: Sequence[Neighbourhood], brackets: Sequence[Bracket]
) -> None:
    """The counterexample that needs the least change, preferring a point that is right as it stands."""
    found = [(each, bracket) for each, bracket in zip(around, brackets, strict=True) if bracket.broken <= 1]
    if found:
        each, bracket = min(found, key=lambda pair: (pair[1].broken < 1e-6, pair[1].broken))
        show_counterexample(
            record, subject, {"Changed": each.point(bracket.witness or []), f"Data {each.name}": each.centre}
        )


def add_radii(
    record: Record, names: list[str], answers: Sequence[Answer], brackets: Sequence[Bracket], unit: float, label: str
) -> None:
    """Each point's largest proved size, times `unit`."""
    safe, broken = (np.array([getattr(each, end) for each in brackets]) * unit for end in ("safe", "broken"))
    record.values |= {"smallest_radius": float(safe.min()), "median_radius": float(np.median(safe))}
    rows: list[list[Cell]] = [
        [names[index], STATUS_WORDS.get(answers[index].status, "undecided"), safe[index], broken[index]]
        for index in np.argsort(safe, kind="stable")[:LISTED_POINTS]
    ]
    record.tables.append(
        Table("Points, least robust first", ["Point", f"At {unit:g}", f"Proved {label}", f"Broken at {label}"], rows)
    )
    record.bounds |= {"smallest_radius": "lower", "median_radius": "lower"}
    record.bounds |= {f"Proved {label}": "lower", f"Broken at {label}": "upper"}
    sizes = np.linspace(0, max(safe.max(), unit), 201)
    series = [
        Series(
            "step",
            "proved",
            sizes.tolist(),
            [float((safe >= size).mean() if size else (safe > 0).mean()) for size in sizes],
            tone="good",
        ),
        Series("step", "not broken", sizes.tolist(), [float((broken > size).mean()) for size in sizes], tone="unknown"),
    ]
    series += [Series("vline", "required", x=[unit], tone="reference")] if record.required else []
    record.plots.append(Plot(f"Share of points that are robust, by {label}", series, label, "share of points"))


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    subject = Subject.of(context, settings.model)
    subject.allow_black_box()
    named = amounts(subject.inputs, settings.radius, context, "radius")
    radii = [named.get(index, Fraction()) for index in range(len(subject.inputs))]
    if not any(radii):
        return vacuous(prover, subject, "The radius is zero")
    points = Points.read(settings, subject, context)
    goals: Sequence[Goal]
    if settings.tolerance is None:
        goals = points.class_goals(Classifier.of(settings, subject, context))
    else:
        goals = _regression_goals(settings.tolerance, subject, points, context)
    around = neighbourhoods(points, goals, radii, settings.perturbation, context)
    if not any(each.can_move for each in around):
        return vacuous(prover, subject, "No input of any point can move within the radius and the domain")
    answers, brackets = prove_all(prover, around, settings.search_up_to, context)
    uniform = len(set(radii) - {0}) == 1
    what = f"robust within {float(max(radii)):g}" if uniform else "robust within the radii"
    record = share_record(prover, subject, answers, points.groups, settings.at_least, what)
    if subject.opaque:
        record.method = blackbox.METHOD
        record.outcome = record.details["status"] = "violated" if record.outcome == "violated" else "inconclusive"
        record.reason += f" Points were only searched, since {subject.opaque}."
    elif settings.search_up_to:
        search = SizeSearch(settings.search_up_to, RADIUS_PRECISION)
        seconds = min(prover.seconds, prover.time_for(RADIUS_SECONDS))
        brackets = search.each(prover, around, brackets, context.map, seconds)
    show_nearest(record, subject, around, brackets)
    unit, label = (float(max(radii)), "radius") if uniform else (1.0, "multiple of the radii")
    add_radii(record, points.names, answers, brackets, unit, label)
    return record


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
