"""Anywhere in the domain, a small change of the inputs gives only a small change of the outputs."""

from typing import Annotated

from analyses.context import Context
from analyses.evidence import Record
from analyses.formal.checks.graph import term_of
from analyses.formal.checks.kind import FormalSettings, entry_points, start_record, vacuous
from analyses.formal.checks.pairs import Amounts, Pair, amounts
from analyses.formal.checks.proof_map import add_map
from analyses.formal.checks.prover import Prover
from analyses.formal.checks.subject import Subject
from specs.formula import weighted_sum
from specs.plan.settings import Stricter


class Settings(FormalSettings):
    radius: Annotated[Amounts, Stricter.HIGHER]
    """How far every input may move, or how far each named one may while the others stay."""
    tolerance: Annotated[Amounts, Stricter.LOWER]
    """How far every output may move, or how far each named one may."""


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    subject = Subject.of(context, settings.model)
    box = subject.box(context)
    radii = amounts(subject.inputs, settings.radius, context, "radius")
    tolerances = amounts(subject.outputs, settings.tolerance, context, "tolerance")
    reach = {index: min(radius, box[index][1] - box[index][0]) for index, radius in sorted(radii.items())}
    moving = [index for index, radius in reach.items() if radius]
    if not moving:
        return vacuous(prover, subject, "No input can move within the radius and the domain")

    second = [term_of(1 + index) for index in range(len(box))]
    for offset, index in enumerate(moving, 1 + len(box)):
        second[index] = weighted_sum([(1, second[index]), (1, term_of(offset))])
    offsets = [(-reach[index], reach[index]) for index in moving]
    pair = Pair((subject, subject), [*box, *offsets], second, tolerances, limits=box)
    suspects, largest = (None, None) if prover.rechecking else pair.sample(context.options.seed)
    answer = pair.decide(prover, suspects)
    failure = (
        "Two inputs within the radius give {} values of {}.".format(*pair.worst(answer.witness))
        if answer.witness
        else ""
    )
    holds = "Anywhere in the domain, inputs within the radius of each other give outputs within the tolerance."
    record = start_record(prover, answer, subject, holds=holds, violated=failure)
    if answer.witness:
        pair.show(record, answer.witness, ("Input", "Moved input"))
    if largest is not None:
        record.values["largest_sampled_change"] = largest
        if answer.status != "holds":
            add_map(record, pair.difference_claim, subject, None, answer.witness)
    return record


check, recheck = entry_points(assess)
