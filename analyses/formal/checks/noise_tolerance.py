"""FANNet's analysis: the noise that each sample and class tolerates, and what the counterexamples have in common."""

from collections.abc import Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, model_validator

from analyses.claims.argument import NO_PROOF, AllOf
from analyses.claims.classifier import Classifier
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.evidence import Cell, Plot, Series, Table
from analyses.formal.checks.decisions import bind_classifier
from analyses.formal.checks.pairs import how_inputs_move, no_percentage
from analyses.formal.checks.points import DataSettings, Points, model_and_table, unit_grounds
from analyses.formal.checks.robustness import add_radii, show_nearest
from analyses.formal.checks.share import share_finding
from analyses.formal.checks.size_search import Bracket, SizeSearch, decide_at_size_one
from analyses.formal.findings import proof_finding, vacuous
from analyses.formal.kind import with_prover
from analyses.formal.prover import Prover
from analyses.formal.verdict import MODEL_CHECKING
from analyses.judging.finding import Finding, Open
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

    @model_validator(mode="before")
    @classmethod
    def _share_is_relative(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("noise") == "independent":
            no_percentage(given.get("at_least"), "choose `noise: relative`, or give `at_least` in the inputs' units")
        return given


def _add_classes(
    finding: Finding, classifier: Classifier, own: np.ndarray, brackets: Sequence[Bracket], tolerance: np.ndarray
) -> None:
    """`own` is each sample's right class."""
    rivals = zip(brackets, own, strict=True)
    became = np.array([classifier.decision(each.witness, but=key) if each.witness else -1 for each, key in rivals])
    names, flipped = classifier.classes, became >= 0
    flips = np.zeros((len(names), len(names)), int)
    np.add.at(flips, (own[flipped], became[flipped]), 1)
    rows: list[list[Cell]] = []
    for key in np.unique(own).tolist():
        noise = tolerance[own == key]
        rows.append([names[key], len(noise), noise.min(), np.median(noise), flips[key].sum(), flips[:, key].sum()])
    columns = ["Class", "Samples", "Least tolerance", "Median tolerance", "Lost to others", "Gained from others"]
    note = "A class that gains much more than it loses is favoured, which can point to imbalance in the training data."
    finding.tables.append(Table("Noise tolerance by class", columns, rows, note))
    if flipped.any():
        net = (flips.sum(axis=0) - flips.sum(axis=1)) / flipped.sum()
        finding.values["class_bias"] = float(net.max())
        finding.details["favoured_class"] = names[int(net.argmax())] if net.max() > 0 else None
        involved = np.union1d(own[flipped], became[flipped])
        labels: list[Cell] = [names[key] for key in involved]
        heat = Series("heatmap", "counterexamples", labels, labels, cells=flips[np.ix_(involved, involved)].tolist())
        finding.plots.append(Plot("Where the nearest counterexamples lead", [heat], "class under noise", "right class"))


def _add_inputs(finding: Finding, subject: Subject, broken: Sequence[Bracket]) -> None:
    moves = np.sign([each.around.moves(each.sparsest()) for each in broken])
    up, down = (np.mean(moves == sign, axis=0) for sign in (1, -1))
    ranked = np.lexsort((-np.abs(up - down), -(up + down)))[:SHOWN_INPUTS]
    names: list[Cell] = [subject.inputs.names[index] for index in ranked]
    finding.details["most_sensitive_input"] = names[0]
    series = [
        Series("bar", "raised", names, up[ranked].tolist()),
        Series("bar", "lowered", names, down[ranked].tolist()),
    ]
    note = "Inputs that a counterexample can do without were first put back, where the model has few enough."
    finding.plots.append(
        Plot("Inputs that the counterexamples move", series, "input", "share of counterexamples", note)
    )


def _too_few_right(right: np.ndarray, classes: np.ndarray) -> list[Open]:
    """A model that always gives one answer tolerates any noise on the samples of that class, and fails this."""
    by_class = np.mean([right[classes == key].mean() for key in np.unique(classes)])
    if min(right.mean(), by_class) > 1 / 2:
        return []
    counts = (
        f"Only {right.sum()} of {len(right)} samples are classified rightly, and {by_class:.0%} of the average class"
    )
    return [Open(f"{counts}; both must be more than half for their noise tolerance to speak for the model.")]


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    subject, table = model_and_table(settings, context)
    classifier = bind_classifier(settings, subject, context)
    subject, points = classifier.subject, Points.read(settings, table, classifier.subject, context, prover)
    level, goals = settings.at_least or settings.up_to, points.class_goals(classifier)
    everything = points.neighbourhoods(goals, [level] * len(subject.inputs), settings.noise, context)
    right = np.array([points.label is None or not each.goal.is_broken(each.centre) for each in everything])
    if not right.any():
        return vacuous(context, prover, subject, "No sample is classified rightly")
    around = [each for each, keep in zip(everything, right, strict=True) if keep]
    if not any(each.movable.any() for each in around):
        return vacuous(context, prover, subject, "Noise can move no input of any sample within the domain")
    unit, search = float(level), SizeSearch(max(float(settings.up_to / level), 1.0), PRECISION)
    with prover.keeping_back(0.5):
        arguments, brackets = decide_at_size_one(context, prover, around, search.limit)
    search.narrow(context, prover, brackets, prover.seconds)
    tolerance, classes = np.array([each.safe for each in brackets]) * unit, np.array([goal.decision for goal in goals])

    def amount(noise: float) -> str:
        noise = rounded(noise, ".3g", "lower")
        return f"{100 * noise:.3g}%" if settings.noise == "relative" else f"{noise:.3g}"

    least, median = amount(tolerance.min()), amount(np.median(tolerance))
    if subject.opaque:
        found = "" if settings.at_least else f"Samples were only searched, since {subject.opaque}."
    elif right.all():
        found = f"Every sample is proved to tolerate {least} noise, and half of them {median}."
    else:
        found = f"The rest are all proved to tolerate {least} noise, and half of them {median}."
    found = found if right.all() else f"Misclassified samples are left out: {(~right).sum()} of {len(right)}. {found}"
    if settings.at_least is None:
        proofs = [each.proof for each in brackets if each.safe]
        finding = proof_finding(context, prover, AllOf(proofs) if proofs else NO_PROOF, subject, holds=found)
        finding.grounds = [Open(found)] if subject.opaque else finding.grounds
        finding.required, finding.values["n"] = False, len(around)
    else:
        groups = None if points.groups is None else points.groups[right]
        what, names = f"tolerant of {amount(unit)} noise", [each.name for each in around]
        finding = share_finding(context, prover, subject, arguments, groups, 1.0, what, names=names, remark=found)
        show_nearest(finding, subject, brackets)
    finding.grounds += _too_few_right(right, classes) + unit_grounds(around)
    finding.assumptions += how_inputs_move(subject.inputs)
    finding.clause = MODEL_CHECKING
    finding.values |= {"noise_tolerance": float(tolerance.min()), "misclassified": int((~right).sum())}
    finding.bounds |= {"noise_tolerance": "lower", "Least tolerance": "lower", "Median tolerance": "lower"}
    add_radii(finding, prover, arguments, brackets, unit, "noise")
    _add_classes(finding, classifier, classes[right], brackets, tolerance)
    if broken := [each for each in brackets if each.witness]:
        _add_inputs(finding, subject, broken)
    return finding


KIND = Kind(Settings, with_prover(assess))
