"""FANNet's analysis: the noise that each sample and class tolerates, and what the counterexamples have in common."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from analyses.context import Context
from analyses.engine.decision import Decision
from analyses.evidence import Cell, Plot, Record, Series, Table
from analyses.formal.checks.classifier import Classifier
from analyses.formal.checks.kind import MODEL_CHECKING, entry_points, start_record, vacuous
from analyses.formal.checks.neighbourhood import Neighbourhood, sparsest
from analyses.formal.checks.points import DataSettings, Points
from analyses.formal.checks.prover import UNDECIDED, Answer, Prover
from analyses.formal.checks.robustness import add_radii, neighbourhoods, prove_all, share_record, show_nearest
from analyses.formal.checks.size_search import Bracket, SizeSearch
from analyses.formal.checks.subject import Subject
from analyses.kinds import Kind
from analyses.outward import rounded
from specs.plan.settings import Exact, Stricter

PRECISION = 0.02
SHOWN_INPUTS = 20


class Settings(DataSettings):
    at_least: Annotated[Exact | None, Field(gt=0), Stricter.HIGHER] = None
    """The noise that every rightly classified sample must tolerate. Without it, the check only measures."""
    up_to: Annotated[Exact, Field(gt=0), Stricter.NEUTRAL] = Fraction(1, 2)
    """The most noise to try."""
    noise: Literal["relative", "independent"] = "relative"
    """`relative`: a share of each value, as in FANNet. `independent`: an amount, in each input's own unit."""


def _add_classes(
    record: Record, classifier: Classifier, own: np.ndarray, became: np.ndarray, tolerance: np.ndarray
) -> None:
    """`became` is the class at each sample's nearest counterexample, or -1."""
    names, flipped = classifier.classes, became >= 0
    flips = np.zeros((len(names), len(names)), int)
    np.add.at(flips, (own[flipped], became[flipped]), 1)
    rows: list[list[Cell]] = [
        [
            names[key],
            int((own == key).sum()),
            tolerance[own == key].min(),
            np.median(tolerance[own == key]),
            flips[key].sum(),
            flips[:, key].sum(),
        ]
        for key in np.unique(own).tolist()
    ]
    columns = ["Class", "Samples", "Least tolerance", "Median tolerance", "Lost to others", "Gained from others"]
    note = "A class that gains much more than it loses is favoured, which can point to imbalance in the training data."
    record.tables.append(Table("Noise tolerance by class", columns, rows, note))
    if flipped.any():
        net = (flips.sum(axis=0) - flips.sum(axis=1)) / flipped.sum()
        record.values["class_bias"] = float(net.max())
        record.details["favoured_class"] = names[int(net.argmax())] if net.max() > 0 else None
        involved = np.union1d(own[flipped], became[flipped])
        labels: list[Cell] = [names[key] for key in involved]
        heat = Series("heatmap", "counterexamples", labels, labels, cells=flips[np.ix_(involved, involved)].tolist())
        record.plots.append(Plot("Where the nearest counterexamples lead", [heat], "class under noise", "right class"))


def _add_inputs(record: Record, subject: Subject, broken: Sequence[tuple[Neighbourhood, Bracket]]) -> None:
    moves = np.sign([around.moves(sparsest(around, bracket.witness or [])) for around, bracket in broken])
    up, down = (np.mean(moves == sign, axis=0) for sign in (1, -1))
    ranked = np.lexsort((-np.abs(up - down), -(up + down)))[:SHOWN_INPUTS]
    names: list[Cell] = [subject.inputs.names[index] for index in ranked]
    record.details["most_sensitive_input"] = names[0]
    series = [
        Series("bar", "raised", names, up[ranked].tolist()),
        Series("bar", "lowered", names, down[ranked].tolist()),
    ]
    note = "Inputs that a counterexample can do without were first put back, where the model has few enough."
    record.plots.append(Plot("Inputs that the counterexamples move", series, "input", "share of counterexamples", note))


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    subject = Subject.of(context, settings.model)
    classifier, points = Classifier.of(settings, subject, context), Points.read(settings, subject, context)
    level, goals = settings.at_least or settings.up_to, points.class_goals(classifier)
    everything = neighbourhoods(points, goals, [level] * len(subject.inputs), settings.noise, context)
    right = np.array([points.label is None or not each.goal.is_broken(each.centre) for each in everything])
    if not right.any():
        return vacuous(prover, subject, "No sample is classified rightly")
    around = [each for each, keep in zip(everything, right, strict=True) if keep]
    if not any(each.can_move for each in around):
        return vacuous(prover, subject, "Noise can move no input of any sample within the domain")
    unit, search = float(level), SizeSearch(max(float(settings.up_to / level), 1.0), PRECISION)
    with prover.keeping_back(0.5):
        answers, brackets = prove_all(prover, around, search.limit, context)
    brackets = search.each(prover, around, brackets, context.map, prover.seconds)
    tolerance = np.array([each.safe for each in brackets]) * unit

    def amount(noise: float) -> str:
        noise = rounded(noise, ".3g", "lower")
        return f"{100 * noise:.3g}%" if settings.noise == "relative" else f"{noise:.3g}"

    found = f"Every sample tolerates {amount(tolerance.min())} noise, and half of them {amount(np.median(tolerance))}."
    if settings.at_least is None:
        proved = Answer(Decision("holds")) if tolerance.any() else UNDECIDED
        record = start_record(prover, proved, subject, holds=found)
        record.required, record.values["n"] = False, len(around)
    else:
        groups = None if points.groups is None else points.groups[right]
        record = share_record(prover, subject, answers, groups, 1.0, f"tolerant of {amount(unit)} noise")
        record.reason += f" {found}"
        show_nearest(record, subject, around, brackets)
    record.clause = MODEL_CHECKING
    record.values |= {"noise_tolerance": float(tolerance.min()), "misclassified": int((~right).sum())}
    record.bounds |= {"noise_tolerance": "lower", "Least tolerance": "lower", "Median tolerance": "lower"}
    record.reason += "" if right.all() else f" Misclassified samples are left out: {(~right).sum()}."
    add_radii(record, [each.name for each in around], answers, brackets, unit, "noise")
    if not prover.rechecking:
        own = np.array([goal.decision for goal in goals])[right]
        became = [
            classifier.rival(subject.replay(each.witness), key) if each.witness else -1
            for each, key in zip(brackets, own, strict=True)
        ]
        _add_classes(record, classifier, own, np.array(became), tolerance)
        if broken := [pair for pair in zip(around, brackets, strict=True) if pair[1].witness]:
            _add_inputs(record, subject, broken)
    return record


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
