"""Anywhere in the domain, a small change of the inputs gives only a small change of the outputs."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Annotated

import numpy as np

from analyses.claims.argument import AnyOf, Argument, Claim
from analyses.claims.deviation import Deviation
from analyses.claims.pairs import Pair
from analyses.claims.slopes import jumps_along, sloped
from analyses.claims.stability import ByIndex, by_slopes, nearby, slope_claim
from analyses.claims.subject import Subject, float_box
from analyses.claims.terms import Box
from analyses.context import Context
from analyses.formal.checks.decisions import tolerance_grounds
from analyses.formal.checks.pairs import (
    Amounts,
    amounts,
    categories_stay,
    decide_after_sampling,
    factors_slopes,
    how_inputs_move,
    moved_names,
    rounding_bounds,
    show_pair,
    why_still,
    worst_output,
    worst_samples,
)
from analyses.formal.checks.proof_map import add_map
from analyses.formal.display import named_point
from analyses.formal.findings import proof_finding, vacuous
from analyses.formal.kind import FormalSettings, with_prover
from analyses.formal.outlook.kinds import stability_outlook
from analyses.formal.outlook.report import has_outlook
from analyses.formal.prover import Prover
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from specs.plan.settings import Stricter

MOST_MOVING_INPUTS = 64
FEW_INPUTS = 16
MOST_OPERANDS = 100_000  # in the backward passes of all outputs
ROUNDING_SHARE = Fraction(1, 40)  # of a tolerance, for each of the two runs
GAIN_BY_SPLITTING = 100  # how far splitting the box may lower a bound on rounding, as with SiLU


class Settings(FormalSettings):
    radius: Annotated[Amounts, Stricter.HIGHER]
    """How far every input may move, or how far each named one may while the others stay."""
    tolerance: Annotated[Amounts, Stricter.LOWER]
    """How far every output may move, or how far each named one may."""


def _rounding_for_slopes(deviation: Deviation, reach: ByIndex, tolerances: ByIndex, context: Context) -> ByIndex | None:
    """Slopes are far quicker than the difference of two runs, where outputs are few."""
    work = len(tolerances) * sum(layer.operands.size for layer in deviation.subject.network.layers)
    if not (len(tolerances) <= len(reach) <= MOST_MOVING_INPUTS and work <= MOST_OPERANDS):
        return None
    bounds = context.recall("rounding bounds", lambda: rounding_bounds(deviation, list(tolerances)))
    return dict(zip(tolerances, map(Fraction, bounds), strict=True))


def _argument(
    pair: Pair, deviation: Deviation | None, reach: ByIndex, bounds: ByIndex | None
) -> tuple[Argument, ByIndex | None]:
    """Also the part of each tolerance for rounding, if it is little enough for slopes to replace the difference."""
    if deviation is None or bounds is None:
        return pair.argument(), None
    shares = {key: min(bounds[key], ROUNDING_SHARE * limit) for key, limit in pair.tolerances.items()}
    slopes = by_slopes(deviation, reach, pair.tolerances, shares)
    if shares == bounds:
        return pair.argument(slopes), shares
    usual = pair.argument()
    is_near = all(bounds[key] <= GAIN_BY_SPLITTING * share for key, share in shares.items())
    if is_near and isinstance(usual, AnyOf) and len(deviation.box) <= FEW_INPUTS:
        return AnyOf((pair.defined(slopes), *usual.parts)), None
    return usual, None


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    limited = settings.tolerance if isinstance(settings.tolerance, dict) else ()
    subject = Subject.of_any(context, settings.model, about=limited)
    box = subject.box(context)
    radii = amounts(subject.inputs, settings.radius, context, "radius")
    tolerances = amounts(subject.outputs, settings.tolerance, context, "tolerance")
    present = [ends for ends in subject.inputs.ranges(context.domain) if ends]
    reach = {index: min(radius, present[index][1] - present[index][0]) for index, radius in sorted(radii.items())}
    for index, coding in subject.inputs.codings.items():
        if index in reach and (coding.is_category or coding.whole):
            reach[index] = Fraction(0 if coding.is_category else math.floor(reach[index]))
    reach = {index: distance for index, distance in reach.items() if distance}
    coarsest = subject.resolution(np.array(float_box(present))).max(axis=0)
    movable = np.array([float(reach.get(index, 0)) for index in range(len(box))]) > coarsest
    if why := why_still(subject.inputs, moved_names(settings.radius), movable, context, "radius"):
        return vacuous(context, prover, subject, why)

    pair, deviation, bounds = nearby(subject, box, reach, tolerances), None, None
    if pair.has_difference and not jumps_along(network := sloped(subject, subject.rounding_network), reach):
        deviation = Deviation(subject, network, box, factors_slopes(context))
        bounds = _rounding_for_slopes(deviation, reach, tolerances, context)
    argument, rounding = _argument(pair, deviation, reach, bounds)

    def restated(part: Box, limits: ByIndex) -> Argument:
        return _argument(
            nearby(subject, part, reach, limits), deviation and replace(deviation, box=part), reach, bounds
        )[0]

    def lemma() -> Claim:
        return slope_claim(deviation, reach, tolerances, rounding) if deviation and rounding else pair.difference

    sampled, largest = worst_samples(pair, context.options.seed)
    standing = decide_after_sampling(prover, argument, pair.copies, sampled)
    failure, outlook = "", None
    if has_outlook(subject, standing):
        outlook = stability_outlook(pair, box, restated, lemma if pair.has_difference else None)
        outlook.prepare(context, prover)
        standing = prover.standing(argument)
    if witness := standing.witness:
        start = named_point(subject.inputs, witness)
        failure = f"At {start} and at an input within the radius, {worst_output(pair, witness)[0]}."
    holds = "Anywhere in the domain, inputs within the radius of each other give outputs within the tolerance."
    holds = " ".join([holds, *categories_stay(subject.inputs, radii)])
    finding = proof_finding(context, prover, argument, subject, holds=holds, violated=failure)
    finding.grounds += tolerance_grounds(subject, tolerances)
    finding.assumptions += how_inputs_move(subject.inputs)
    finding.values["largest_sampled_change"] = largest
    if witness:
        show_pair(finding, pair, witness, ("Input", "Moved input"))
    if outlook:
        outlook.add_to(finding, prover)
    if standing.status != "holds" and pair.has_difference:
        add_map(finding, context, lemma(), subject, None, witness, "A gentle enough slope" if rounding else "It", pair)
    return finding


KIND = Kind(Settings, with_prover(assess))
