"""A counterexample about an image, as pictures."""

import numpy as np

from analyses.claims.neighbourhood import Goal, SameClass
from analyses.evidence import Cell, Counterexample, Table
from analyses.images import image_of
from analyses.judging.finding import Finding
from encoders.network import Floats

LISTED_OUTPUTS = 10


def show_change(finding: Finding, goal: Goal, name: str, original: Floats, changed: Floats, change: str) -> None:
    """The original, the counterexample and their difference, and the outputs that matter most on both."""
    classifier = goal.classifier if isinstance(goal, SameClass) else None
    subject = classifier.subject if classifier else goal.analysed
    assert subject.image
    outputs = np.array([subject.replay(row) for row in (original, changed)], dtype=float)
    finding.counterexample = Counterexample(changed.tolist(), outputs[1].tolist(), "plan")
    answers = ["", ""]
    if isinstance(goal, SameClass):
        for index, row in enumerate((original, changed)):
            said = goal.classifier.decision(row, but=goal.decision) if goal.is_broken(row) else goal.decision
            answers[index] = f": {'' if said == goal.decision else 'taken for '}{goal.classifier.classes[said]}"
    before, after = map(subject.image.picture, (original, changed))
    largest = float(np.abs(after - before).max())
    finding.images += [
        image_of(before, f"Original, {name}{answers[0]}"),
        image_of(after, f"{change[0].upper()}{change[1:]}{answers[1]}"),
        image_of(
            0.5 + (after - before) / (2 * largest or 1), f"Difference: grey is none, the most {largest:.3g} of white"
        ),
    ]
    weight = (classifier.sign * outputs).max(axis=0) if classifier else np.abs(outputs[1] - outputs[0])
    shown = np.argsort(-weight.round(4), kind="stable")[:LISTED_OUTPUTS]
    rows: list[list[Cell]] = [[subject.outputs.names[key], *outputs[::-1, key].tolist()] for key in shown]
    note = "Replayed on onnxruntime." + f" These are {len(rows)} of {len(weight):,} outputs." * (
        len(rows) < len(weight)
    )
    finding.tables.insert(0, Table("Counterexample", ["Output", "Changed", f"Original, {name}"], rows, note))
