"""An output never moves the wrong way when one input rises and the others stay.

In floating point that is nearly always false by a rounding error, so the claim has a tolerance. The proof splits it:
the ideal network's slope has the right sign, and no run is further than half the tolerance from the ideal one.
A tolerance that the user did not state excuses rounding alone, and no reversal of the ideal network.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from analyses.binding.quantities import chosen
from analyses.context import Context
from analyses.evidence import Plot, Record, Series
from analyses.formal.checks.claim import Claim, Witness
from analyses.formal.checks.deviation import Deviation
from analyses.formal.checks.graph import Graph, term_of, times
from analyses.formal.checks.kind import FormalSettings, entry_points, start_record, vacuous
from analyses.formal.checks.pairs import SAMPLED_NUMBERS, Amount, Pair
from analyses.formal.checks.proof_map import add_map
from analyses.formal.checks.prover import UNDECIDED, Answer, Prover, Route
from analyses.formal.checks.slopes import derivative, gate_sizes
from analyses.formal.checks.subject import Box, Subject, label, samples, with_unit
from analyses.kinds import Kind
from encoders.evaluate import output_values
from encoders.network import ZERO, Floats
from specs.errors import EvidenceError
from specs.formula import all_of, compare
from specs.plan.settings import OneOrMore, Stricter

# A derived tolerance is at most this share of the output's spread, so that it cannot hide a reversal that matters.
LARGEST_SHARE_OF_SPREAD = 1e-3
ROUNDING_SHARE = Fraction(9, 20)  # of the tolerance, for each of the two runs; the rest is for the slope
POINTS_ON_A_LINE = 129
# Of the output's change along an input. Bounds in float64 cannot show that a slope of zero is not slightly wrong.
NEGLIGIBLE_SHARE = 1e-8
NEGLIGIBLE_NOTE = "rounding alone"  # stored proofs without it let the slope use what rounding left of the tolerance
GATED_NOTE = "gated slopes"  # stored proofs without it are about the graph with products alone


class Settings(FormalSettings):
    output: str | None = None
    """Needed if the model has several."""
    increasing_in: OneOrMore[str] | None = None
    decreasing_in: OneOrMore[str] | None = None
    tolerance: Annotated[Amount | None, Stricter.LOWER] = None
    """The largest reversal allowed, in the output's unit. By default a bound on what rounding can cause."""

    @model_validator(mode="after")
    def _directed(self) -> Self:
        if self.increasing_in is None and self.decreasing_in is None:
            raise ValueError("give `increasing_in`, `decreasing_in` or both")
        return self


@dataclass
class Output:
    subject: Subject
    index: int
    box: Box

    @cached_property
    def deviation(self) -> Deviation:
        return Deviation(self.subject, self.subject.network, self.box)

    def slope_claim(self, axis: int, sign: int, reversal: Fraction, *, gated: bool = True) -> Claim:
        """The ideal network never falls faster than would lose `reversal` over the input's whole range."""
        graph = Graph(self.subject.inputs.names, self.subject.element_type)
        direction = np.full(len(self.box), ZERO)
        direction[axis] = graph.builder.constant("slope", [1.0])[0]
        network = self.subject.network
        gates = gate_sizes(network, axis, self.index, sign) if gated else None
        slope = term_of(derivative(graph.builder, network, graph.builder.inputs, direction, gates)[self.index])
        low, high = self.box[axis]
        length = high - low + (abs(low) + abs(high)) * Fraction(float(np.finfo(self.subject.element_type).eps))
        rise = times(sign * length * self.subject.outputs.stds[self.index], slope)
        return graph.claim(all_of([graph.within(self.box), graph.exceeds(times(-1, rise), reversal)]))

    def pair(self, axis: int, sign: int, tolerance: Fraction) -> Pair:
        second = [term_of(1 + (len(self.box) if index == axis else index)) for index in range(len(self.box))]
        rises = compare("<=", term_of(1 + axis), second[axis])
        return Pair(
            (self.subject,) * 2, [*self.box, self.box[axis]], second, {self.index: tolerance}, rises, signs=(-sign,)
        )

    def run(self, points: Floats) -> Floats:
        return self.subject.run(points)[:, self.index]

    def exact(self, points: Floats) -> Floats:
        """The ideal network's output, in float64 and without its declared mean."""
        std = float(self.subject.outputs.stds[self.index])
        return output_values(self.subject.network, points)[:, self.index] * std

    def along(self, axis: int, starts: Floats, stops: Floats, run: Callable[[Floats], Floats] | None = None) -> Floats:
        """[B, k]: the output on lines through the starts, at these values of one input."""
        points = np.repeat(starts[:, None], len(stops), axis=1)
        points[..., axis] = stops
        return (run or self.run)(points.reshape(-1, len(self.box))).reshape(len(starts), -1)

    def negligible(self, axis: int, tolerance: Fraction, seed: int) -> Fraction:
        """The reversal of the ideal network that passes under a derived tolerance."""
        values = self.along(axis, samples(self.box, 32, seed), self.stops(axis)[::16], self.exact)
        change = float(np.nan_to_num(np.ptp(values, axis=1), posinf=0.0).max()) or float(tolerance)
        return Fraction(repr(_one_digit(NEGLIGIBLE_SHARE * change)))

    def stops(self, axis: int) -> Floats:
        low, high = self.box[axis]
        return np.linspace(float(low), float(high), POINTS_ON_A_LINE)

    def largest_reversal(
        self, axis: int, sign: int, starts: Floats, stops: Floats, run: Callable[[Floats], Floats]
    ) -> Floats:
        """The pair of points on some lines that comes nearest to a violation."""
        values = sign * self.along(axis, starts, stops, run)
        drops = np.nan_to_num(np.maximum.accumulate(values, axis=1) - values, nan=np.inf)
        line, end = np.unravel_index(drops.argmax(), drops.shape)
        point = np.append(starts[line], stops[end])
        point[axis] = stops[values[line, : end + 1].argmax()]
        return point

    def derived_tolerance(self, deviation: float, seed: int) -> float:
        values = self.subject.run(samples(self.box, 1000, seed))[:, self.index]
        values = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        # The declared mean is added exactly, so it has no part in rounding.
        size = float(np.abs(values - float(self.subject.outputs.means[self.index])).max())
        unit = float(np.finfo(self.subject.element_type).eps)
        most = max(LARGEST_SHARE_OF_SPREAD * float(np.ptp(values)), 64 * unit * size)
        return _one_digit(max(min(max(2.5 * deviation, 1e-8 * size), most), 1e-30))


def _one_digit(value: float) -> float:
    """Rounded up to one significant digit."""
    exponent = math.floor(math.log10(value))
    return float(f"{math.ceil(value / 10.0**exponent)}e{exponent}")


def _decide(
    output: Output, axis: int, sign: int, tolerance: Fraction, deviation: Fraction, prover: Prover, *, stated: bool
) -> Answer:
    name, pair = output.subject.inputs.names[axis], output.pair(axis, sign, tolerance)
    claim, stops, reversal, runs = pair.joined_claim, output.stops(axis), tolerance - 2 * deviation, [output.run]
    if not stated:
        negligible, strict = (
            output.negligible(axis, tolerance, prover.options.seed),
            output.pair(axis, sign, Fraction()),
        )

        def is_violation(witness: Witness) -> bool:
            before, after = sign * output.exact(np.array(pair.points(witness), dtype=float))
            return pair.is_violation(witness) or (strict.is_violation(witness) and before - after > negligible)

        claim, runs = replace(claim, is_violation=is_violation), [output.run, output.exact]
        reversal = min(reversal, negligible) if NEGLIGIBLE_NOTE in prover.notes else reversal
    starts = samples(
        output.box, max(4, SAMPLED_NUMBERS // POINTS_ON_A_LINE // max(len(output.box) // 4, 1)), prover.options.seed
    )
    suspects = [] if prover.rechecking else [output.largest_reversal(axis, sign, starts, stops, run) for run in runs]
    if (answer := prover.prove(f"samples along {name}", claim, seconds=0, suspects=suspects)).is_final:
        return answer
    slope_name, gated = f"slope along {name}", prover.notes.get(GATED_NOTE, False)
    by_slope: Route = {
        slope_name: lambda: output.slope_claim(axis, sign, reversal, gated=gated),
        "rounding": lambda: output.deviation.claim({output.index: deviation}),
    }

    def near_wrong_slope() -> list[Floats]:
        """A reversal too narrow for sampling lies around the point that broke the slope's claim."""
        if (wrong := prover.answers.get(slope_name)) is None or wrong.witness is None:
            return []
        point = np.array(wrong.witness, dtype=float)
        lines = (point[axis] + (stops - point[axis]) * 0.1**zoom for zoom in range(6))
        return [output.largest_reversal(axis, sign, point[None], line, run) for line in lines for run in runs]

    copies = f"two copies along {name}"
    answer = prover.race([pair.by_lemmas(by_slope), {copies: lambda: claim}], near_wrong_slope)
    return UNDECIDED if not stated and prover.answer(copies).status == "holds" else answer


def _directions(settings: Settings, subject: Subject, context: Context) -> list[tuple[int, int]]:
    keys = (("increasing_in", settings.increasing_in, 1), ("decreasing_in", settings.decreasing_in, -1))
    directions = [
        (axis, sign) for key, names, sign in keys for axis in chosen(subject.inputs, names or [], context, key)
    ]
    if len(dict(directions)) < len(directions):
        raise context.error("an input is listed as both increasing and decreasing", "decreasing_in")
    return directions


def _default_tolerance(output: Output, deviation: float, prover: Prover) -> Fraction:
    """A recheck takes the stored one, as samples round differently elsewhere, but not one far above its own."""
    derived = output.derived_tolerance(deviation, prover.options.seed)
    if not 0 < (tolerance := prover.note("tolerance", lambda: derived)) <= 2 * derived:
        raise EvidenceError(f"the stored tolerance is {tolerance:g}, but rounding explains only {derived:g}")
    return Fraction(repr(tolerance))


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    subject = Subject.of(context, settings.model)
    index, *others = chosen(subject.outputs, None if settings.output is None else [settings.output], context, "output")
    if others:
        raise context.error("the model has several outputs, so name one with `output`")
    output, directions = Output(subject, index, subject.box(context)), _directions(settings, subject, context)
    if fixed := [axis for axis, _ in directions if output.box[axis][0] == output.box[axis][1]]:
        return vacuous(prover, subject, f"The domain fixes {subject.inputs.names[fixed[0]]}")

    bound = prover.note("rounding bound", lambda: output.deviation.bounds([index])[0])
    tolerance = _default_tolerance(output, bound, prover) if settings.tolerance is None else settings.tolerance
    deviation = min(Fraction(bound), ROUNDING_SHARE * tolerance)
    if not prover.rechecking:
        prover.note(GATED_NOTE, lambda: True)
        prover.note(NEGLIGIBLE_NOTE, lambda: True)
    answers = []
    for axis, sign in directions:
        answer = _decide(output, axis, sign, tolerance, deviation, prover, stated=settings.tolerance is not None)
        answers.append((answer, axis, sign))
        if answers[-1][0].status == "violated":
            break
    answer, axis, sign = max(answers, key=lambda each: (each[0].status == "violated", each[0].status != "holds"))
    record = _record(output, answer, directions if answer.status == "holds" else [(axis, sign)], tolerance, prover)
    record.details["tolerance"] = "derived from rounding" if settings.tolerance is None else "stated"
    if not prover.rechecking:
        record.plots.append(_plot(output, axis, answer.witness, context.options.seed))
        if answer.status != "holds":
            add_map(
                record,
                output.slope_claim(axis, sign, tolerance - 2 * deviation),
                subject,
                None,
                answer.witness,
                "The slope's sign",
            )
    return record


def _record(
    output: Output, answer: Answer, directions: list[tuple[int, int]], tolerance: Fraction, prover: Prover
) -> Record:
    subject, (axis, sign) = output.subject, directions[0]
    names, pair = subject.inputs.names, output.pair(axis, sign, tolerance)
    name, limit = subject.outputs.names[output.index], with_unit(tolerance, subject.outputs.units[output.index])
    moves = " nor ".join(f"{'falls' if own > 0 else 'rises'} as {names[each]} rises" for each, own in directions[:4])
    holds = f"{name} never {moves}{', and so on' if directions[4:] else ''}, to within {limit}."
    failure = ""
    if answer.witness:
        ends = f"{with_unit(answer.witness[axis])} to {with_unit(answer.witness[-1], subject.inputs.units[axis])}"
        failure = (
            f"As {names[axis]} rises from {ends}, {name} goes the wrong way: it is {pair.worst(answer.witness)[1]}."
        )
    record = start_record(prover, answer, subject, holds=holds, violated=failure)
    record.values["tolerance"] = float(tolerance)
    if answer.witness:
        pair.show(record, answer.witness, (f"Lower {names[axis]}", f"Higher {names[axis]}"))
    elif answer.status != "holds":
        slope = prover.answers.get(f"slope along {names[axis]}")
        if slope and slope.witness:
            record.reason += (
                f" The slope is wrong in places, but no reversal above {limit} was found; state a `tolerance`."
            )
        elif slope and slope.status == "holds":
            record.reason += f" The slope is right everywhere, but rounding may exceed {limit}; state a `tolerance`."
    return record


def _plot(output: Output, axis: int, witness: Witness | None, seed: int) -> Plot:
    subject, stops = output.subject, output.stops(axis)
    starts = samples(output.box, 5 if len(output.box) > 1 else 1, seed)
    series = [
        Series("line", "", stops.tolist(), line.tolist(), tone="reference")
        for line in output.along(axis, starts, stops)
    ]
    if witness:
        start, ends = np.array([witness[:-1]], dtype=float), np.array([witness[axis], witness[-1]], dtype=float)
        fine = np.union1d(stops, ends)
        series.append(
            Series(
                "line",
                "through the counterexample",
                fine.tolist(),
                output.along(axis, start, fine)[0].tolist(),
                tone="bad",
            )
        )
        series.append(Series("scatter", "", ends.tolist(), output.along(axis, start, ends)[0].tolist(), tone="bad"))
    x_label, y_label = label(subject.inputs, axis), label(subject.outputs, output.index)
    return Plot("The output along the input", series, x_label, y_label, "Each line holds the other inputs fixed.")


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
