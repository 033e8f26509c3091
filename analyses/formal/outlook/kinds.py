"""The outlook of each kind of requirement over a whole domain."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from analyses.claims.argument import AllOf, Argument, Claim
from analyses.claims.monotonic import Monotonicity
from analyses.claims.pairs import Pair
from analyses.claims.property import Property
from analyses.claims.stability import ByIndex
from analyses.claims.subject import Subject, float_box
from analyses.claims.terms import Box
from analyses.formal.outlook.report import Limit, Outlook
from encoders.network import Floats
from specs.expressions.numeric import evaluate
from specs.expressions.tree import ALWAYS, Expression, Name, Number, Operation, conjuncts, negative, number_text

SIDES = {">=": -1, ">": -1, "<=": 1, "<": 1}  # the way in which the right side moves to make a comparison easier


def _uniform(box: Box, shares: Floats) -> Floats:
    low, high = float_box(box)
    return low + shares[:, : len(box)] * (high - low)


def property_outlook(stated: Property, claim: Claim) -> Outlook:
    subject, regions = stated.subject, claim.query.regions
    sides = zip(*(corner for region in regions for corner in (region.lower, region.upper)), strict=True)
    box, names = [(min(ends), max(ends)) for ends in sides], subject.inputs.names + subject.outputs.names

    def value(expression: Expression, points: Floats) -> np.ndarray:
        columns = [*points.T, *subject.run(points).T] if len(points) else [np.zeros(0)] * len(names)
        return np.broadcast_to(evaluate(expression, dict(zip(names, columns, strict=True))), len(points))

    def draw(shares: Floats) -> Floats:
        points = subject.inputs.codings.nearest(_uniform(box, shares))
        return points[value(stated.given, points)]

    def limit(operator: str, left: Expression, right: Expression) -> Limit:
        if not isinstance(right, Number):
            left, right = Operation("+", (left, negative(right))), Number(Fraction())
        side, level = SIDES[operator], right.value

        def relaxed(slack: Fraction) -> Expression:
            return Operation(operator, (left, Number(level + side * slack)))

        return Limit(
            lambda points: side * float((side * value(left, points)).max()),
            lambda slack: replace(stated, then=relaxed(slack)).claim(),
            lambda slack: str(relaxed(slack)),
        )

    def given(part: Box) -> Expression:
        parts = [] if stated.given == ALWAYS else list(conjuncts(stated.given))
        for name, ends, whole in zip(subject.inputs.names, part, box, strict=True):
            sides = zip((">=", "<="), ends, whole, strict=True)
            parts += [Operation(operator, (Name(name), Number(end))) for operator, end, old in sides if end != old]
        return parts[0] if len(parts) == 1 else Operation("and", tuple(parts))

    return Outlook(
        subject,
        claim,
        box,
        draw,
        fails=lambda points: ~value(stated.then, points),
        drawn="inputs" if stated.given == ALWAYS else "inputs that meet `given`",
        limits=[limit(*each) for each in _comparisons(stated.then)],
        guide=lambda: claim,
        within=lambda part: replace(stated, given=given(part)).claim(),
        setting=lambda part: f"given: {_scalar(str(given(part)))}",
        admits=None if stated.given == ALWAYS else partial(value, stated.given),
    )


def _comparisons(condition: Expression) -> Iterator[tuple[str, Expression, Expression]]:
    """The inequalities that it joins by `and`, with any number on the right."""
    for part in conjuncts(condition):
        if isinstance(part, Operation) and part.operator in SIDES:
            left, right = part.operands
            if not isinstance(left, Number):
                yield part.operator, left, right
            elif not isinstance(right, Number):
                yield part.operator.translate(str.maketrans("<>", "><")), right, left


def _scalar(text: str) -> str:
    """As YAML reads it back."""
    return json.dumps(text, ensure_ascii=False) if set(text) & set("\"'`:#,[]{}") else text


def _domain(subject: Subject, box: Box, part: Box) -> str:
    cut = ((name, ends) for name, ends, whole in zip(subject.inputs.names, part, box, strict=True) if ends != whole)
    ranges = (f"{_scalar(name)}: [{', '.join(map(number_text, ends))}]" for name, ends in cut)
    return f"domain: {{{', '.join(ranges)}}}"


def _changes(pair: Pair, points: Floats) -> Floats:
    """[points, limited outputs], each in the direction that the pair limits."""
    one, other = pair.run(points)
    return np.max([sign * (other - one)[:, list(pair.tolerances)] for sign in pair.signs], axis=0)


def _too_far(pair: Pair, points: Floats) -> np.ndarray:
    return np.asarray(~(_changes(pair, points) <= np.array(list(pair.tolerances.values()), dtype=float)).all(axis=1))


def monotonic_outlook(statements: Sequence[Monotonicity], hardest: Monotonicity) -> Outlook:
    """The samples and the guide are those of the hardest input. What is proved covers all."""
    subject, box, pair = hardest.subject, hardest.box, hardest.pair

    def draw(shares: Floats) -> Floats:
        points = pair.codings.nearest(_uniform(pair.box, shares))
        points[:, [hardest.axis, -1]] = np.sort(points[:, [hardest.axis, -1]], axis=1)
        return points

    def relaxed(slack: Fraction) -> Argument:
        return AllOf([replace(each, tolerance=each.tolerance + slack, negligible=None).argument for each in statements])

    def within(part: Box) -> Argument:
        deviation = hardest.deviation and replace(hardest.deviation, box=part)
        return AllOf([replace(each, box=part, deviation=each.deviation and deviation).argument for each in statements])

    tolerance = Limit(
        lambda points: max(float(_changes(pair, points).max()), 0.0),
        relaxed,
        lambda slack: f"tolerance: {number_text(hardest.tolerance + slack)}",
    )
    guide = (lambda: hardest.slope_claim) if hardest.deviation else None
    drawn = f"pairs of inputs along {hardest.name}"
    fails, setting = partial(_too_far, pair), partial(_domain, subject, box)
    return Outlook(subject, hardest.copies, box, draw, fails, drawn, [tolerance], guide, within, setting)


def stability_outlook(
    pair: Pair, box: Box, argument: Callable[[Box, ByIndex], Argument], guide: Callable[[], Claim] | None
) -> Outlook:
    """`argument` states the requirement for another box and other tolerances."""
    subject, tolerances = pair.subjects[0], pair.tolerances

    def text(slack: Fraction) -> str:
        amounts = {subject.outputs.names[key]: number_text(limit + slack) for key, limit in tolerances.items()}
        if len(amounts) == len(subject.outputs) and len(distinct := set(amounts.values())) == 1:
            return f"tolerance: {distinct.pop()}"
        return f"tolerance: {{{', '.join(f'{_scalar(name)}: {amount}' for name, amount in amounts.items())}}}"

    tolerance = Limit(
        lambda points: float(_changes(pair, points).max()),
        lambda slack: argument(box, {key: limit + slack for key, limit in tolerances.items()}),
        text,
    )
    return Outlook(
        subject,
        pair.copies,
        box,
        draw=lambda shares: pair.codings.nearest(_uniform(pair.box, shares)),
        fails=partial(_too_far, pair),
        drawn="inputs and moves within the radius",
        limits=[tolerance],
        guide=guide,
        within=lambda part: argument(part, tolerances),
        setting=partial(_domain, subject, box),
    )
