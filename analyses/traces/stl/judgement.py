"""Judges a whole formula: a Boolean combination of parts, each of which one `Watch` follows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from analyses.binding.logs import Trace
from analyses.binding.readings import refuse_misreadings, refuse_rounded_integers
from analyses.evidence import Outcome
from analyses.traces.stl.changes import Changes
from analyses.traces.stl.promises import Literal, fired_in_any, has_operator, promises, trigger_of
from analyses.traces.stl.trace import window_ends
from analyses.traces.stl.tree import reduced
from analyses.traces.stl.visitor import robustness
from analyses.traces.stl.watch import Watch
from analyses.traces.stl.witnesses import witnessed
from specs.expressions.tree import CONNECTIVES, FUTURE, Expression, Operation, conjuncts, names

Bounds = tuple[float, float]

JITTER = 0.1  # a window this much shorter than the median period still reaches the next sample at times


@dataclass(frozen=True)
class Doubt:
    """Why a run that seems to satisfy a formula is undecided."""

    cause: str
    time: float | None = None


@dataclass(frozen=True)
class Satisfaction:
    """What a formula gives on one run.

    `low` and `high` bound the robustness whatever was not seen. Their signs decide, even at a robustness of 0.
    """

    low: float
    high: float
    fired: dict[Expression, bool]  # for each implication that the formula asserts, whether its trigger ever held
    watches: list[Watch]  # those of the parts that the outcome comes from
    undecided_tail: float
    doubt: Doubt | None = None

    @property
    def outcome(self) -> Outcome:
        """Of this run alone. A requirement's outcome is the judge's to give."""
        return "violated" if self.high < 0 else "holds" if self.low > 0 else "inconclusive"

    @property
    def robustness(self) -> float:
        """The bound nearer to 0, which is exact unless something was not seen. NaN if the sign is unknown."""
        return robustness(self.high) if self.high < 0 else robustness(self.low) if self.low > 0 else math.nan

    @property
    def time(self) -> float | None:
        """When the formula was first violated."""
        moments = [watch.first_violation for watch in self.watches] if self.high < 0 else []
        return min((moment.time for moment in moments if moment), default=None)


@dataclass(frozen=True)
class Part:
    """A node of the formula's outer Boolean structure: `not`, `and`, `or` or `implies` on parts, or a watch."""

    formula: Operation
    operator: str
    parts: tuple["Part", ...] = ()
    watch: Watch | None = None

    def walk(self) -> Iterator["Part"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    def bounds(self, of: Callable[[Watch], Bounds]) -> Bounds:
        if self.watch:
            return of(self.watch)
        bounds = [part.bounds(of) for part in self.parts]
        if self.operator in ("not", "implies"):
            bounds[0] = (-bounds[0][1], -bounds[0][0])
        pick = min if self.operator == "and" else max
        return pick(low for low, _ in bounds), pick(high for _, high in bounds)

    def essential(self, asserted: bool = True) -> Iterator[Watch]:
        """The watches whose violation alone violates the formula."""
        if self.watch and asserted:
            yield self.watch
        if self.operator in ("not", "and" if asserted else "or"):
            for part in self.parts:
                yield from part.essential(asserted != (self.operator == "not"))

    def deciding(self, of: Callable[[Watch], Bounds]) -> Iterator[Watch]:
        """The watches below that explain why this part is true, false or unknown."""
        if self.watch:
            yield self.watch
        for index, part in enumerate(self.parts):
            flipped = self.operator == "not" or (self.operator == "implies" and index == 0)
            if _truth(part.bounds(of)) * (-1 if flipped else 1) == _truth(self.bounds(of)):
                yield from part.deciding(of)


def _truth(bounds: Bounds) -> int:
    return int(bounds[0] > 0) - int(bounds[1] < 0)


def _part(formula: Expression, unit: str, dense: bool, asserted: bool, outer: bool = True) -> Part:
    assert isinstance(formula, Operation)
    plain = reduced(formula) if formula.operator == "unless" or outer else formula
    operator, window = plain.operator, window_ends(plain.window, unit)
    if operator in ("not", "and", "or", "implies"):
        signs = [asserted != (operator in ("not", "implies")), *[asserted] * (len(plain.operands) - 1)]
        # An `iff` or `xor` repeats its operands, so one inside another is left whole.
        inner = outer and formula.operator not in ("iff", "xor")
        parts = (_part(part, unit, dense, sign, inner) for part, sign in zip(plain.operands, signs, strict=True))
        return Part(formula, operator, tuple(parts))
    endless = window[1] == math.inf
    if operator == "always":
        return Part(formula, operator, watch=Watch(plain.operands[0], window, unit, dense, asserted, endless))
    if operator == "eventually":  # where it is denied, it is an outer `always` in other words
        never = Watch(Operation("not", plain.operands), window, unit, dense, not asserted, endless and not asserted)
        return Part(formula, "not", (Part(formula, "always", watch=never),))
    return Part(formula, operator, watch=Watch(formula, (0.0, 0.0), unit, dense, asserted, lenient=False))


def _reads_first_sample(formula: Expression) -> bool:
    """Whether some signal lies outside every operator that spans time."""
    assert isinstance(formula, Operation)
    if formula.operator in CONNECTIVES:
        return any(map(_reads_first_sample, formula.operands))
    return formula.operator not in ("always", "eventually", "until", "unless") and bool(names(formula))


def _without_always(formula: Expression) -> Expression:
    """The `a -> b` of `always a -> b`, where brackets may have been forgotten."""
    match formula:
        case Operation("always", (body,), None):
            return body
        case Operation(operator, operands) if operator in CONNECTIVES:
            return Operation(operator, tuple(map(_without_always, operands)))
    return formula


def _windows_throughout(formula: Expression, positive: bool | None = True) -> Iterator[Operation]:
    """The operators that ask for something all through a window. `positive` is None where both signs are asked for."""
    if not isinstance(formula, Operation):
        return
    operator, universal = formula.operator, {True: ("always", "historically", "unless"), False: ("eventually", "once")}
    if formula.window and any(operator in universal[sign] for sign in universal if positive in (sign, None)):
        yield formula
    for index, operand in enumerate(formula.operands):
        flipped = operator == "not" or (operator == "implies" and index == 0)
        yield from _windows_throughout(
            operand, None if positive is None or operator in ("iff", "xor") else positive != flipped
        )


class Judgement:
    def __init__(self, formula: Expression, unit: str, dense: bool) -> None:
        self._formula, self._unit, self._dense = formula, unit, dense
        self._changes = Changes(formula)
        self.top = _part(formula, unit, dense, asserted=True)
        self.watches = [part.watch for part in self.top.walk() if part.watch]
        # A part that is judged at the first sample may have been meant for all. It passes only if both readings do.
        self._second_readings = {
            part: Watch(_without_always(part), (0.0, math.inf), unit, dense, asserted=True, lenient=True)
            for part in conjuncts(formula)
            if _reads_first_sample(part)
        }
        strict = witnessed(formula, dense)
        self._strict = None if strict == formula else _part(strict, unit, dense, asserted=True)
        self._fed = [*self.watches, *self._second_readings.values()]
        self._fed += [part.watch for part in self._strict.walk() if part.watch] if self._strict else []

    def feed(self, block: Trace, longest_period: float, settle: bool = True) -> None:
        block = self._changes.added_to(block)
        refuse_misreadings(self._formula, block.signals, block.name)
        refuse_rounded_integers(self._formula, block.signals, block.name)
        for watch in self._fed:
            watch.feed(block, longest_period, settle)

    @property
    def samples_kept(self) -> int:
        return max(len(watch.kept.time) if watch.kept else 0 for watch in self._fed)

    def close(self, period: float) -> Satisfaction:
        """`period` is the median time between samples."""
        of = {watch: watch.close() for watch in self.watches}.__getitem__
        low, high = self.top.bounds(of)
        deciding, doubt = list(self.top.deciding(of)), None
        if low > 0:
            doubt = self._other_reading() or self._single_sample_window(period) or self._empty_goal()
        elif high > 0 and not any(watch.first_unknown for watch in deciding):
            doubt = next(filter(None, map(_unanswered, deciding)), None)
        tail = max(watch.undecided_tail for watch in self.watches)
        return Satisfaction(-math.inf if doubt else float(low), float(high), self._fired(of), deciding, tail, doubt)

    def _fired(self, of: Callable[[Watch], Bounds]) -> dict[Expression, bool]:
        parts = {part.formula: part for part in reversed(list(self.top.walk()))}

        def is_true(literal: Literal) -> bool:
            assert isinstance(literal.formula, Operation)
            return _truth(parts[literal.formula].bounds(of)) == (1 if literal.positive else -1)

        outer = promises(self._formula, True, self._unit, outer=True)
        own = {promise.key: all(map(is_true, promise.trigger)) for promise in outer}
        return fired_in_any([*(watch.fired for watch in self.watches), own])

    def _other_reading(self) -> Doubt | None:
        for part, watch in self._second_readings.items():
            low, high = watch.close()
            if high < 0 or watch.unanswered or (low < 0 and not has_operator(part, FUTURE)):
                moment, state = (watch.first_violation, "false") if high < 0 else (watch.first_unknown, "unknown")
                cause = f"'{part}' is {state}, but as written it is judged at the first sample only"
                advice = (
                    "put it in always(...) to ask for it at every sample, or in always[0,0](...) for the first alone"
                )
                return Doubt(f"{cause}; {advice}", moment.time if moment else watch.unanswered and watch.unanswered[0])
        return None

    def _empty_goal(self) -> Doubt | None:
        if self._strict is None or self._strict.bounds(Watch.close)[0] > 0:
            return None
        cause = "what the formula waits for is true only where the trace has too little past, or its trigger is off"
        return Doubt(f"{cause}; log for longer, or write `not a or b` if `a -> b` may be met without `a`")

    def _single_sample_window(self, period: float) -> Doubt | None:
        for part in () if self._dense else _windows_throughout(self._formula):
            if 0 < window_ends(part.window, self._unit)[1] < (1 - JITTER) * period < math.inf:
                cause = f"samples are {period:.6g} {self._unit} apart, so the window of '{part}' holds a single one"
                return Doubt(f"{cause}; check the window's unit and the log's, or give `dense` if each value lasts")
        return None


def _unanswered(watch: Watch) -> Doubt | None:
    if watch.unanswered is None:
        return None
    time, promise = watch.unanswered
    cause = f"the trigger '{trigger_of(promise.key)}' fires, and the run ends before it is answered"
    return Doubt(f"{cause}; log for longer, or give the outer always a window that ends sooner", time)
