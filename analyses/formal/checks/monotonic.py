"""An output never moves the wrong way when one input rises and the others stay.

A tolerance that the user did not state excuses rounding alone, and no reversal of the ideal network.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from analyses.binding.quantities import chosen
from analyses.claims.argument import AllOf, Witness
from analyses.claims.deviation import Deviation
from analyses.claims.monotonic import Monotonicity, ideal_output, present_box
from analyses.claims.slopes import jumps_along, sloped
from analyses.claims.subject import Subject, float_box
from analyses.claims.terms import Box
from analyses.context import Context
from analyses.evidence import Plot, Series
from analyses.formal.checks.decisions import tolerance_grounds
from analyses.formal.checks.pairs import (
    NO_BOUND,
    SAMPLED_NUMBERS,
    Amount,
    factors_slopes,
    reads_version_1,
    rounding_bounds,
    show_pair,
    worst_output,
)
from analyses.formal.checks.proof_map import add_map
from analyses.formal.display import label, named_point, value_text, with_unit
from analyses.formal.findings import proof_finding, vacuous
from analyses.formal.kind import FormalSettings, with_prover
from analyses.formal.outlook.kinds import monotonic_outlook
from analyses.formal.outlook.report import Outlook, has_outlook
from analyses.formal.prover import Prover
from analyses.formal.sampling import samples
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from encoders.network import Floats
from specs.errors import EvidenceError
from specs.plan.settings import OneOrMore, Stricter

# A derived tolerance is at most this share of the output's spread, so that it cannot hide a reversal that matters.
LARGEST_SHARE_OF_SPREAD = 1e-3
ROUNDING_SHARE = Fraction(9, 20)  # of the tolerance, for each of the two runs; the rest is for the slope
LEAST_ROUNDING_SHARE = Fraction(1, 1000)  # since bounds cannot prove an error of exactly 0, as on a saturated output
POINTS_ON_A_LINE = 129
# Of the output's change along an input. Bounds in float64 cannot show that a slope of zero is not slightly wrong.
NEGLIGIBLE_SHARE = 1e-8
NAMED_DIRECTIONS = 4


class Settings(FormalSettings):
    output: str | None = None
    """Needed if the model has several."""
    increasing_in: OneOrMore[str] | None = None
    """Inputs whose rise must not lower the output."""
    decreasing_in: OneOrMore[str] | None = None
    """Inputs whose rise must not raise the output."""
    tolerance: Annotated[Amount | None, Stricter.LOWER] = None
    """The largest reversal allowed, in the output's unit. By default a bound on what rounding can cause."""

    @model_validator(mode="after")
    def _directed(self) -> Self:
        if self.increasing_in is None and self.decreasing_in is None:
            raise ValueError("give `increasing_in`, `decreasing_in` or both")
        return self


@dataclass
class Output:
    """One output, sampled on lines along an input."""

    subject: Subject
    index: int
    box: Box
    seed: int

    def run(self, points: Floats) -> Floats:
        return self.subject.run(points)[:, self.index]

    @property
    def has_trees(self) -> bool:
        return not self.subject.opaque and self.subject.network.has_trees

    def rounding_of_sums(self) -> float:
        """For trees, whose leaves may be added in any order."""
        from analyses.engine.trees.bounds import rounding_estimates

        subject = self.subject
        errors = rounding_estimates(subject.network, subject.arithmetic, *float_box(self.box))
        return float(errors[self.index] * abs(subject.outputs.stds[self.index]))

    def ideal(self, points: Floats) -> Floats:
        return ideal_output(self.subject, self.index, points)

    def along(self, axis: int, starts: Floats, stops: Floats, run: Callable[[Floats], Floats]) -> Floats:
        """[starts, stops]: the output on lines through the starts, at these values of one input."""
        points = np.repeat(starts[:, None], len(stops), axis=1)
        points[..., axis] = stops
        return run(self.subject.inputs.codings.nearest(points.reshape(-1, len(self.box)))).reshape(len(starts), -1)

    def stops(self, axis: int) -> Floats:
        low, high = present_box(self.subject, self.box, axis)[axis]
        stops, coding = np.linspace(float(low), float(high), POINTS_ON_A_LINE), self.subject.inputs.codings.get(axis)
        return coding.nearest(stops) if coding else stops

    def largest_reversals(self, stated: Monotonicity, starts: Floats, stops: Floats) -> Iterator[Floats]:
        """The pair of points on some lines that comes nearest to a violation: on the runtime, then ideally.

        Ideal trees are left to their claim, which is quicker than sampling them.
        """
        for run in (self.run,) if stated.negligible is None or self.has_trees else (self.run, self.ideal):
            values = stated.sign * self.along(stated.axis, starts, stops, run)
            drops = np.nan_to_num(np.maximum.accumulate(values, axis=1) - values, nan=np.inf)
            line, end = np.unravel_index(drops.argmax(), drops.shape)
            point = np.append(starts[line], stops[end])
            point[stated.axis] = stops[values[line, : end + 1].argmax()]
            yield point

    def sampled_reversals(self, stated: Monotonicity) -> Iterator[Floats]:
        lines = max(4, SAMPLED_NUMBERS // POINTS_ON_A_LINE // max(len(self.box) // 4, 1))
        lines = min(lines, max(self.subject.most_samples // POINTS_ON_A_LINE, 1))
        return self.largest_reversals(stated, samples(self.box, lines, self.seed), self.stops(stated.axis))

    def narrow_reversals(self, stated: Monotonicity, prover: Prover) -> Iterator[Floats]:
        """A reversal too narrow for sampling lies around the point that broke the slope's claim."""
        if wrong := prover.standing(stated.slope).answers[0].witness:
            point = np.array(wrong, dtype=float)
            for zoom in range(6):
                stops = point[stated.axis] + (self.stops(stated.axis) - point[stated.axis]) * 0.1**zoom
                yield from self.largest_reversals(stated, point[None], stops)

    def negligible(self, axis: int, tolerance: Fraction) -> Fraction:
        """The reversal of the ideal network that passes under a derived tolerance."""
        values = self.along(axis, samples(self.box, 32, self.seed), self.stops(axis)[::16], self.ideal)
        change = float(np.nan_to_num(np.ptp(values, axis=1), posinf=0.0).max()) or float(tolerance)
        return Fraction(repr(_one_digit(NEGLIGIBLE_SHARE * change)))

    def derived_tolerance(self, deviation: float) -> float:
        values = self.run(samples(self.box, min(1000, self.subject.most_samples), self.seed))
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        # The declared mean is added exactly, so it has no part in rounding.
        mean, std = self.subject.outputs.means[self.index], self.subject.outputs.stds[self.index]
        size = float(np.abs(values - float(mean)).max() or std)
        unit = float(np.finfo(self.subject.element_type).eps)
        most = max(LARGEST_SHARE_OF_SPREAD * float(np.ptp(values)), 64 * unit * size)
        if self.has_trees:  # the bound on a long sum can be larger, and the ideal trees have a claim of their own
            most = max(most, 2.5 * self.rounding_of_sums())
        return _one_digit(max(min(max(2.5 * deviation, 1e-8 * size), most), 1e-30))


def _one_digit(value: float) -> float:
    """Rounded up to one significant digit."""
    exponent = math.floor(math.log10(value))
    return float(f"{math.ceil(value / 10.0**exponent)}e{exponent}")


def _directions(settings: Settings, subject: Subject, context: Context) -> list[tuple[int, int]]:
    keys = (("increasing_in", settings.increasing_in, 1), ("decreasing_in", settings.decreasing_in, -1))
    directions = [
        (axis, sign) for key, names, sign in keys for axis in chosen(subject.inputs, names or [], context, key)
    ]
    if len(dict(directions)) < len(directions):
        raise context.error("an input is listed as both increasing and decreasing", "decreasing_in")
    return directions


def _order(subject: Subject, axis: int) -> str:
    return f"{subject.inputs.names[axis]}: {' < '.join(subject.inputs.codings[axis].labels)}"


def _default_tolerance(output: Output, deviation: float, context: Context) -> Fraction:
    """A recheck takes the stored one, as samples round differently elsewhere, but not one far above its own."""
    derived = output.derived_tolerance(deviation)
    if not 0 < (tolerance := context.recall("tolerance", lambda: derived)) <= 2 * derived:
        raise EvidenceError(f"the stored tolerance is {tolerance:g}, but rounding explains only {derived:g}")
    return Fraction(repr(tolerance))


def _statements(
    settings: Settings, output: Output, directions: list[tuple[int, int]], context: Context, prover: Prover
) -> Iterator[Monotonicity]:
    version_1 = reads_version_1(prover)  # whose slopes used all that rounding left of the tolerance
    gated = not version_1 or "gated slopes" in context.searches
    subject, deviation, bound = output.subject, None, NO_BOUND
    if not subject.opaque and not jumps_along(network := sloped(subject, subject.network), ()):
        deviation = Deviation(subject, network, output.box, factors_slopes(context))
        bound = context.recall("rounding bound", lambda: rounding_bounds(deviation, [output.index])[0])
    elif output.has_trees:
        bound = context.recall("rounding bound", output.rounding_of_sums)
    tolerance = _default_tolerance(output, bound, context) if settings.tolerance is None else settings.tolerance
    least = 0 if version_1 else LEAST_ROUNDING_SHARE * tolerance
    rounding = min(max(Fraction(bound), Fraction(least)), ROUNDING_SHARE * tolerance)
    for axis, sign in directions:
        box = present_box(subject, output.box, axis)
        along = None if deviation is None or jumps_along(deviation.network, [axis]) else deviation
        lenient = Monotonicity(subject, box, output.index, axis, sign, tolerance, rounding, along, gated=gated)
        if settings.tolerance is not None or subject.opaque:
            yield lenient
            continue
        strict = replace(lenient, negligible=output.negligible(axis, tolerance))
        was_right = version_1 and not any(map(strict.copies.witness, output.sampled_reversals(strict)))
        yield lenient if was_right else strict


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    subject = Subject.of_any(context, settings.model, about=[settings.output] if settings.output else ())
    subject.outputs = subject.outputs.called([settings.output or ""])
    index, *others = chosen(subject.outputs, None if settings.output is None else [settings.output], context, "output")
    if others:
        raise context.error("the model has several outputs, so name one with `output`")
    output = Output(subject, index, subject.box(context), context.options.seed)
    directions = _directions(settings, subject, context)
    if texts := [axis for axis, _ in directions if (coding := subject.inputs.codings.get(axis)) and coding.labels]:
        context.bind(f"model {subject.name}", order=[_order(subject, axis) for axis in texts])
    if fixed := [axis for axis, _ in directions if output.box[axis][0] == output.box[axis][1]]:
        return vacuous(context, prover, subject, f"The domain fixes {subject.inputs.names[fixed[0]]}")

    statements = list(_statements(settings, output, directions, context, prover))
    for stated in statements:
        sampled = stated.copies.named(f"samples along {stated.name}")
        if prover.prove(sampled, suspects=output.sampled_reversals(stated), seconds=0).status != "violated":
            prover.decide(stated.argument, partial(output.narrow_reversals, stated, prover))
        if prover.standing(stated.argument).witness:
            break
    standing, outlook = prover.standing(AllOf([each.argument for each in statements])), None
    if has_outlook(subject, standing):
        hardest = next(each for each in statements if prover.standing(each.argument).status == "timeout")
        (outlook := monotonic_outlook(statements, hardest)).prepare(context, prover)
    finding = _finding(output, statements, outlook, context, prover)
    finding.grounds += tolerance_grounds(subject, {index: statements[0].tolerance})
    finding.details["tolerance"] = "derived from rounding" if settings.tolerance is None else "stated"
    return finding


def _finding(
    output: Output, statements: list[Monotonicity], outlook: Outlook | None, context: Context, prover: Prover
) -> Finding:
    ranks = {"violated": 2, "holds": 0}
    worst = max(statements, key=lambda each: ranks.get(prover.standing(each.argument).status, 1))
    subject, standing, slope = output.subject, prover.standing(worst.argument), prover.standing(worst.slope)
    name, limit = subject.outputs.names[output.index], with_unit(worst.tolerance, subject.outputs.units[output.index])
    moves = [f"{'falls' if each.sign > 0 else 'rises'} as {each.name} rises" for each in statements]
    more = ", and so on" if len(moves) > NAMED_DIRECTIONS else ""
    holds, failure, advice = f"{name} never {' nor '.join(moves[:NAMED_DIRECTIONS])}{more}, to within {limit}.", "", ""
    if witness := standing.witness:
        start, end = (
            named_point(subject.inputs, witness, [worst.axis]),
            value_text(subject.inputs, worst.axis, witness[-1]),
        )
        values = worst_output(worst.pair, witness)[0]
        failure = f"From {start}, raising {worst.name} to {end} moves the output the wrong way: {values}."
    elif slope.answers[0].witness:
        advice = f"The slope is wrong in places, but no reversal above {limit} was found; state a `tolerance`."
    elif slope.status == "holds":
        advice = f"The slope is right everywhere, but rounding may exceed {limit}; state a `tolerance`."
    argument = AllOf([each.argument for each in statements])
    finding = proof_finding(context, prover, argument, subject, holds=holds, violated=failure, unsettled=advice)
    finding.values["tolerance"] = float(worst.tolerance)
    finding.plots.append(_plot(output, worst.axis, witness))
    if witness:
        show_pair(finding, worst.pair, witness, (f"Lower {worst.name}", f"Higher {worst.name}"))
    if outlook:
        outlook.add_to(finding, prover)
    if standing.status != "holds" and worst.deviation:
        add_map(finding, context, worst.slope_claim, subject, None, witness, "The slope's sign", worst.pair)
    return finding


def _plot(output: Output, axis: int, witness: Witness | None) -> Plot:
    stops, starts = output.stops(axis), samples(output.box, 5 if len(output.box) > 1 else 1, output.seed)
    lines = output.along(axis, starts, stops, output.run).tolist()
    series = [Series("line", "", stops.tolist(), line, tone="reference") for line in lines]
    if witness:
        start, ends = np.array([witness[:-1]], dtype=float), np.array([witness[axis], witness[-1]], dtype=float)
        fine = np.union1d(stops, ends)
        line, dots = (output.along(axis, start, at, output.run)[0].tolist() for at in (fine, ends))
        series.append(Series("line", "through the counterexample", fine.tolist(), line, tone="bad"))
        series.append(Series("scatter", "", ends.tolist(), dots, tone="bad"))
    x_label, y_label = label(output.subject.inputs, axis), label(output.subject.outputs, output.index)
    return Plot("The output along the input", series, x_label, y_label, "Each line holds the other inputs fixed.")


KIND = Kind(Settings, with_prover(assess))
