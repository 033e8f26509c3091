"""Judges a whole formula: a Boolean combination of parts, each of which one `Watch` follows."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from analyses.binding.logs import Trace
from analyses.evidence import Outcome
from analyses.traces.stl.trace import window_ends
from analyses.traces.stl.tree import reduced
from analyses.traces.stl.visitor import robustness
from analyses.traces.stl.watch import Watch
from specs.expressions.tree import Expression, Operation

Bounds = tuple[float, float]


@dataclass(frozen=True)
class Verdict:
    """`low` and `high` bound the robustness whatever was not seen. Their signs decide, even at a robustness of 0."""

    low: float
    high: float
    fired: dict[Expression, bool]  # for each implication that the formula asserts, whether its trigger ever held
    watches: list[Watch]  # those of the parts that the outcome comes from
    undecided_tail: float

    @property
    def vacuous(self) -> bool:
        return self.low > 0 and not all(self.fired.values())

    @property
    def outcome(self) -> Outcome:
        return "violated" if self.high < 0 else "holds" if self.low > 0 and not self.vacuous else "inconclusive"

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
    asserted: bool = True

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
        return Part(formula, operator, tuple(parts), asserted=asserted)
    endless = window[1] == math.inf
    if operator == "always":
        return Part(formula, operator, watch=Watch(plain.operands[0], window, unit, dense, asserted, endless))
    if operator == "eventually":  # where it is denied, it is an outer `always` in other words
        never = Watch(Operation("not", plain.operands), window, unit, dense, not asserted, endless and not asserted)
        return Part(formula, "not", (Part(formula, "always", watch=never),))
    return Part(formula, operator, watch=Watch(formula, (0.0, 0.0), unit, dense, asserted, lenient=False))


class Judgement:
    def __init__(self, formula: Expression, unit: str, dense: bool) -> None:
        self.top = _part(formula, unit, dense, asserted=True)
        self.watches = [part.watch for part in self.top.walk() if part.watch]

    def feed(self, block: Trace, longest_period: float, settle: bool = True) -> None:
        for watch in self.watches:
            watch.feed(block, longest_period, settle)

    @property
    def samples_kept(self) -> int:
        return max(len(watch.kept.time) if watch.kept else 0 for watch in self.watches)

    def close(self) -> Verdict:
        of = {watch: watch.close() for watch in self.watches}.__getitem__
        flags = [flag for watch in self.watches for flag in watch.fired.items()]
        for part in self.top.walk():
            if part.operator == "implies" and part.asserted:
                flags.append((part.formula, part.parts[0].bounds(of)[0] > 0))
        fired = {implication: False for implication, _ in flags} | {
            implication: True for implication, on in flags if on
        }
        low, high = self.top.bounds(of)
        tail = max(watch.undecided_tail for watch in self.watches)
        return Verdict(float(low), float(high), fired, list(self.top.deciding(of)), tail)
