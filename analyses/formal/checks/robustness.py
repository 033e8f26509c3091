"""Around each point of a data set, no small change of the inputs alters the answer."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator

from analyses.claims.argument import Argument
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.engine import blackbox
from analyses.evidence import Cell, Plot, Series, Table
from analyses.formal.checks.decisions import bind_classifier
from analyses.formal.checks.pairs import (
    Amounts,
    NotNegative,
    amounts,
    categories_stay,
    how_inputs_move,
    moved_names,
    no_percentage,
    why_still,
)
from analyses.formal.checks.points import LISTED_POINTS, DataSettings, Points, model_and_table, unit_grounds
from analyses.formal.checks.share import STATUS_WORDS, share_finding
from analyses.formal.checks.size_search import Bracket, SizeSearch, decide_at_size_one
from analyses.formal.display import show_counterexample
from analyses.formal.findings import vacuous
from analyses.formal.kind import with_prover
from analyses.formal.pictures import show_change
from analyses.formal.prover import Prover
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from specs.plan.settings import Share, Stricter

RADIUS_PRECISION = 0.05
RADIUS_SECONDS = 60.0  # at most, for all the points together


class Settings(DataSettings):
    radius: Annotated[NotNegative | dict[str, NotNegative], Stricter.HIGHER]
    """How far every input may move, or how far each named one may while the others stay."""
    perturbation: Literal["independent", "relative", "brightness", "euclidean"] = "independent"
    """`relative`: the radius is a share of each value. `brightness`: all inputs move alike. `euclidean`: L2 noise."""
    tolerance: Annotated[Amounts | None, Stricter.LOWER] = None
    """For regression: how far every output may move, or how far each named one may."""
    at_least: Annotated[Share, Stricter.HIGHER_BELOW_ONE] = 1.0
    """Below 100%, this is about the population behind the data, and the share's interval must meet it."""
    search_up_to: Annotated[float, Field(ge=0), Stricter.NEUTRAL] = 4.0
    """Each point's largest proved radius is sought up to this multiple of `radius`; 0 skips that."""

    @model_validator(mode="before")
    @classmethod
    def _share_is_relative(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("perturbation") != "relative":
            no_percentage(given.get("radius"), "add `perturbation: relative`, or give `radius` in the inputs' units")
        return given


def show_nearest(finding: Finding, subject: Subject, brackets: Sequence[Bracket]) -> None:
    """The counterexample that needs the least change, preferring a point that is right as it stands."""
    if found := [each for each in brackets if each.broken <= 1]:
        nearest = min(found, key=lambda each: (each.broken < 1e-6, each.broken))
        around = nearest.around
        changed = around.point(nearest.witness or [])
        if subject.image:
            show_change(finding, around.goal, around.name, around.centre, changed, "Changed")
        else:
            show_counterexample(finding, subject, {"Changed": changed, f"Data {around.name}": around.centre})


def add_radii(
    finding: Finding,
    prover: Prover,
    arguments: Sequence[Argument],
    brackets: Sequence[Bracket],
    unit: float,
    label: str,
) -> None:
    """Each point's largest proved size, times `unit`."""
    safe, broken = np.array([(each.safe, each.broken) for each in brackets]).T * unit
    finding.values |= {"smallest_radius": float(safe.min()), "median_radius": float(np.median(safe))}
    rows: list[list[Cell]] = []
    for index in np.argsort(safe, kind="stable")[:LISTED_POINTS]:
        status = STATUS_WORDS.get(prover.standing(arguments[index]).status, "undecided")
        rows.append([brackets[index].around.name, status, safe[index], broken[index]])
    columns = ["Point", f"At {unit:g}", f"Proved {label}", f"Broken at {label}"]
    finding.tables.append(Table("Points, least robust first", columns, rows))
    finding.bounds |= {"smallest_radius": "lower", "median_radius": "lower", columns[2]: "lower", columns[3]: "upper"}
    sizes = np.linspace(0, max(safe.max(), unit), 201).tolist()
    proved = [float(((safe >= size) & (safe > 0)).mean()) for size in sizes]
    series = [
        Series("step", "proved", sizes, list(proved), tone="good"),
        Series("step", "not broken", sizes, [float((broken > size).mean()) for size in sizes], tone="unknown"),
    ]
    series += [Series("vline", "required", x=[unit], tone="reference")] if finding.required else []
    finding.plots.append(Plot(f"Share of points that are robust, by {label}", series, label, "share of points"))


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    subject, table = model_and_table(settings, context)
    classifier = bind_classifier(settings, subject, context) if settings.tolerance is None else None
    subject = classifier.subject if classifier else subject
    named = amounts(subject.inputs, settings.radius, context, "radius")
    radii = [named.get(index, Fraction()) for index in range(len(subject.inputs))]
    if not any(radii):
        return vacuous(context, prover, subject, "The radius is zero")
    points = Points.read(settings, table, subject, context, prover)
    goals, barred = points.goals(subject, classifier, settings.tolerance, context)
    around = points.neighbourhoods(goals, radii, settings.perturbation, context)
    movable = np.array([each.movable for each in around])
    if why := why_still(subject.inputs, moved_names(settings.radius), np.max(movable, axis=0), context, "radius"):
        return vacuous(context, prover, subject, why)
    moving = movable.any(axis=1)

    arguments, brackets = decide_at_size_one(context, prover, around, settings.search_up_to)
    if settings.search_up_to and not subject.opaque:
        seconds = min(prover.seconds, prover.time_for(RADIUS_SECONDS))
        SizeSearch(settings.search_up_to, RADIUS_PRECISION).narrow(context, prover, brackets, seconds)
    uniform = len(set(radii) - {0}) == 1
    unit, label = (float(max(radii)), "radius") if uniform else (1.0, "multiple of the radii")
    what, names = f"robust within {unit:g}" if uniform else "robust within the radii", [each.name for each in around]
    remark = f"Points were only searched, since {subject.opaque}." if subject.opaque and settings.at_least < 1 else ""
    # A point that cannot move says nothing for the share, unless it is wrong as it stands.
    counted = points.original & (moving | np.array([each.witness is not None for each in brackets]))
    remark += f" Points that cannot move, and so add nothing: {(~moving).sum()}." if not moving.all() else ""
    remark = " ".join([remark, *categories_stay(subject.inputs, named)])
    finding = share_finding(
        context,
        prover,
        subject,
        arguments,
        points.groups,
        settings.at_least,
        what,
        names=names,
        remark=remark.strip(),
        counted=counted,
    )
    finding.grounds += barred + unit_grounds(around)
    finding.method = blackbox.METHOD if subject.opaque else finding.method
    finding.assumptions += how_inputs_move(subject.inputs)
    show_nearest(finding, subject, brackets)
    add_radii(finding, prover, arguments, brackets, unit, label)
    finding.plots[-1].series.append(Series("hline", "required", y=[float(settings.at_least)], tone="reference"))
    return finding


KIND = Kind(Settings, with_prover(assess))
