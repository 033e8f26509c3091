"""Anywhere in the domain, a small change of the inputs gives only a small change of the outputs."""

from collections.abc import Mapping
from fractions import Fraction
from functools import cache, partial
from typing import Annotated

import numpy as np

from analyses.context import Context
from analyses.engine.packing import directed
from analyses.evidence import Record
from analyses.formal.checks.claim import Claim
from analyses.formal.checks.deviation import Deviation
from analyses.formal.checks.graph import Graph, term_of, times
from analyses.formal.checks.kind import FormalSettings, entry_points, start_record, vacuous
from analyses.formal.checks.pairs import Amounts, Pair, amounts
from analyses.formal.checks.proof_map import add_map
from analyses.formal.checks.prover import Prover, Route
from analyses.formal.checks.slopes import gradients
from analyses.formal.checks.subject import Box, Subject
from analyses.kinds import Kind
from specs.formula import all_of, any_of, weighted_sum
from specs.plan.settings import Stricter

MOST_MOVING_INPUTS = 64
MOST_OPERANDS = 100_000  # in the backward passes of all outputs
ROUNDING_SHARE = Fraction(1, 40)  # of a tolerance, for each of the two runs
ROUNDING_NOTE = "rounding bounds"


class Settings(FormalSettings):
    radius: Annotated[Amounts, Stricter.HIGHER]
    """How far every input may move, or how far each named one may while the others stay."""
    tolerance: Annotated[Amounts, Stricter.LOWER]
    """How far every output may move, or how far each named one may."""


def _slope_claim(subject: Subject, box: Box, reach: Mapping[int, Fraction], limits: Mapping[int, Fraction]) -> Claim:
    """At the ideal network's slopes anywhere, moving each input by its reach moves no output past its limit."""
    graph = Graph(subject.inputs.names, subject.element_type)
    builder, weights = graph.builder, directed(list(reach.values()), np.inf)
    too_steep = []
    for output, gradient in zip(
        limits, gradients(builder, subject.rounding_network, builder.inputs, list(limits)), strict=True
    ):
        slopes = gradient[list(reach)]
        operands = np.append(builder.elementwise("slope", "relu", slopes), slopes)
        (change,) = builder.affine("slope", [np.append(2 * weights, -weights)], operands)  # |s| = 2 relu(s) - s
        too_steep.append(graph.exceeds(times(subject.outputs.stds[output], term_of(change)), limits[output]))
    return graph.claim(all_of([graph.within(box), any_of(too_steep)]))


def _by_slopes(
    subject: Subject, box: Box, reach: Mapping[int, Fraction], tolerances: Mapping[int, Fraction], prover: Prover
) -> Route | None:
    """Far quicker than the difference of two runs, where there are few outputs and rounding takes little room."""
    deviation = Deviation(subject, subject.rounding_network, box)
    if not prover.rechecking:
        work = len(tolerances) * sum(layer.operands.size for layer in subject.network.layers)
        if not (len(tolerances) <= len(reach) <= MOST_MOVING_INPUTS and work <= MOST_OPERANDS):
            return None
        bounds = deviation.bounds(list(tolerances))
        if all(bound <= ROUNDING_SHARE * limit for bound, limit in zip(bounds, tolerances.values(), strict=True)):
            prover.note(ROUNDING_NOTE, lambda: bounds)
    if ROUNDING_NOTE not in prover.notes:
        return None
    noted = zip(tolerances.items(), prover.notes[ROUNDING_NOTE], strict=True)
    rounding = {output: min(Fraction(bound), ROUNDING_SHARE * limit) for (output, limit), bound in noted}
    limits = {output: tolerance - 2 * rounding[output] for output, tolerance in tolerances.items()}
    return {
        "slopes": cache(partial(_slope_claim, subject, box, reach, limits)),
        "rounding": partial(deviation.claim, rounding),
    }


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
    lemmas = _by_slopes(subject, box, {index: reach[index] for index in moving}, tolerances, prover)
    answer = pair.decide(prover, suspects, lemmas)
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
        if answer.status != "holds" and lemmas:
            add_map(record, lemmas["slopes"](), subject, None, answer.witness, "A gentle enough slope")
        elif answer.status != "holds":
            add_map(record, pair.difference_claim, subject, None, answer.witness)
    return record


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
