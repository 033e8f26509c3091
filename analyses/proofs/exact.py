"""The checker again, for piecewise-linear networks: one box or leaf at a time, in rational numbers.

It allows for no float64 roundoff, since it has none. Stored bounds and slopes are moved to a nearby float, in the
direction that is safe, only so that the numbers stay short. It shares only the reader with the fast checker.
"""

import math
import struct
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import BinaryIO

import numpy as np

from analyses.proofs.reader import Reader, as_the_body_asks, require
from encoders.network import EXACT, FAINT, Affine, Arithmetic, Error, Network, layer_errors
from encoders.precision import overflow_limit
from specs.errors import EvidenceError, InputError
from specs.query import Case, Query, Region, Row

Interval = tuple[Fraction, Fraction]
Bounds = dict[int, Interval]  # by neuron
Linear = dict[int, Fraction]  # by neuron; neuron 0, which is always zero, stands for the constant
Choices = Mapping[int, Fraction]

NOUGHT = Fraction(0)
LARGEST = 10**100
CASE_ROWS = 4096
WAITING_BOUNDS = 1 << 22


def check_exactly(network: Network, query: Query, arithmetic: Arithmetic, body: BinaryIO) -> None:
    """As `checker.check`."""
    if not network.piecewise_linear:
        raise InputError("the exact checker takes only piecewise-linear models")
    reader = Reader(body)
    rules = _Rules(as_the_body_asks(network, reader), arithmetic)
    for number, region in enumerate(query.regions):
        try:
            _Proof(rules, region, reader).check()
        except EvidenceError as error:
            raise EvidenceError(error.cause, place=f"region {number}") from None
        except OverflowError:
            raise EvidenceError("a number is beyond the range of float64", place=f"region {number}") from None
    reader.finish()


def _below(value: Fraction) -> Fraction:
    near = float(value)
    return Fraction(near if near <= value else math.nextafter(near, -math.inf))


def _narrow(bounds: Bounds, neuron: int, low: Fraction, high: Fraction) -> None:
    low, high = _below(low), -_below(-high)
    old_low, old_high = bounds.get(neuron, (low, high))
    bounds[neuron] = max(low, old_low), min(high, old_high)


def _reach(interval: Interval) -> Fraction:
    return max(-interval[0], interval[1])


def _least_end(interval: Interval, slope: Fraction) -> Fraction:
    return interval[1] if slope < 0 else interval[0]


class _Rules:
    def __init__(self, network: Network, arithmetic: Arithmetic) -> None:
        self.network, self.inputs = network, range(1, 1 + network.input_count)
        self.input_layer = network.input_layer(arithmetic)
        self.variables: list[int] = network.variables.tolist()
        self.limit = Fraction(LARGEST if arithmetic == "real" else min(overflow_limit(network.element_type), LARGEST))
        self.relu_of: dict[int, int] = {}  # each ReLU's operand
        self.sums: dict[int, tuple[list[tuple[int, Fraction]], Fraction]] = {}  # terms and bias
        self.errors: dict[int, tuple[Fraction, Fraction, Fraction, Fraction | int]] = {}  # as an Error, and the limit
        self.dot_products: set[int] = set()
        for layer, start in zip(network.layers, network.starts, strict=False):
            if isinstance(layer, Affine):
                self._add_sums(layer, start, layer_errors(layer, arithmetic))
            else:
                self.relu_of |= enumerate(layer.operands.tolist(), start)
        self.feeds_relu = set(self.relu_of.values())

    def _add_sums(self, layer: Affine, start: int, errors: Sequence[Error]) -> None:
        groups, channels, _ = layer.weights.shape
        if errors[0].is_dot_product:
            self.dot_products.update(range(start, start + layer.size))
        for index in range(layer.size):
            position, channel = divmod(index, channels)
            weights = map(Fraction, layer.weights[position % groups, channel].tolist())
            terms = list(zip(layer.operands[position].tolist(), weights, strict=True))
            self.sums[start + index] = terms, Fraction(layer.bias[index])
            self.errors[start + index] = (
                sum((Fraction(np.max(error.relative)) for error in errors), NOUGHT),
                sum((Fraction(np.broadcast_to(error.absolute, layer.size)[index]) for error in errors), NOUGHT),
                sum((Fraction(error.per_term) for error in errors), NOUGHT),
                LARGEST if layer.rounding is EXACT else self.limit,
            )


class _Box:
    """The bounds of one box, and how far each affine neuron can be from its formula there."""

    def __init__(self, rules: _Rules, bounds: Bounds) -> None:
        self.rules, self.bounds, self.error = rules, dict(bounds), dict[int, Fraction]()

    def refresh(self) -> bool:
        """False where the model may overflow."""
        if any(_reach(self.bounds[neuron]) >= self.rules.limit for neuron in self.rules.inputs):
            return False
        for neuron in range(self.rules.inputs.stop, self.rules.network.size):
            if not self.enclose(neuron):
                return False
            low, high = self.bounds[neuron]
            if neuron in self.rules.sums and neuron in self.rules.feeds_relu and low < 0 < high:
                self.tighten(neuron, {}, {})
        return True

    def enclose(self, neuron: int) -> bool:
        rules, bounds = self.rules, self.bounds
        if neuron in rules.relu_of:
            _narrow(bounds, neuron, *(max(end, NOUGHT) for end in bounds[rules.relu_of[neuron]]))
            return True
        (terms, bias), (relative, absolute, per_term, limit) = rules.sums[neuron], rules.errors[neuron]
        terms = [(operand, weight) for operand, weight in terms if operand in rules.sums or any(bounds[operand])]
        count, is_dot_product = len(terms), neuron in rules.dot_products
        if is_dot_product:
            faint = [abs(weight) * reach for operand, weight in terms if (reach := _reach(bounds[operand])) <= FAINT]
            count, absolute = count - len(faint), absolute + 4 * sum(faint)
        relative += per_term * count
        ends = [[bias], *([weight * end for end in bounds[operand]] for operand, weight in terms)]
        size = sum((max(map(abs, term)) for term in ends), NOUGHT)
        if size >= limit:
            return False
        low = sum((min(end - relative * abs(end) for end in term) for term in ends), -absolute)
        high = sum((max(end + relative * abs(end) for end in term) for term in ends), absolute)
        _narrow(bounds, neuron, low, high)
        cancelled = size - max(sum(map(max, ends)), -sum(map(min, ends))) if is_dot_product else NOUGHT
        self.error[neuron] = -_below(per_term * max(count - 1, 0) * cancelled / 2 - relative * size - absolute)
        return True

    def tighten(self, neuron: int, below: Choices, above: Choices) -> None:
        low, high = (
            self.least({neuron: Fraction(sign)}, choices, {})[0] for sign, choices in ((1, below), (-1, above))
        )
        _narrow(self.bounds, neuron, low, -high)

    def add_row(self, objective: Linear, row: Row, weight: Fraction) -> None:
        rules, rounding = self.rules, self.rules.input_layer.error
        objective[0] -= weight * row.bound
        for variable, coefficient in row.terms:
            if neuron := rules.variables[variable]:
                objective[neuron] += weight * coefficient
            if neuron in rules.inputs:
                moved = Fraction(float(rounding.relative)) * _reach(self.bounds[neuron]) + Fraction(
                    float(rounding.absolute)
                )
                objective[0] -= weight * abs(coefficient) * moved

    def least(self, objective: Linear, choices: Choices, cut: Bounds) -> tuple[Fraction, Linear]:
        """A lower bound, and the slope of each input. `cut` narrows the operands of the ReLUs that have choices."""
        rules, total = self.rules, defaultdict(Fraction, objective)
        constant = total[0]
        for neuron in range(max(total), rules.inputs.stop - 1, -1):
            if not (amount := total.get(neuron)):
                continue
            if neuron in rules.sums:
                terms, bias = rules.sums[neuron]
                constant += amount * bias - abs(amount) * self.error[neuron]
                for operand, weight in terms:
                    total[operand] += amount * weight
                continue
            operand = rules.relu_of[neuron]
            low, high = cut[operand] if neuron in choices and operand in cut else self.bounds[operand]
            if high <= 0 or low >= 0:
                slope = Fraction(high > 0)
            elif amount > 0:
                default = Fraction(1, 2) + 4 * (high + low) / (high - low)
                slope = choices.get(neuron, _below(min(max(default, NOUGHT), Fraction(1))))
            else:
                slope = _below(high / (high - low))
                constant += amount * max(-slope * low, high - slope * high)
            total[operand] += amount * slope
        slopes = {neuron: total[neuron] for neuron in rules.inputs if total.get(neuron)}
        return sum(
            (slope * _least_end(self.bounds[neuron], slope) for neuron, slope in slopes.items()), constant
        ), slopes

    def part_meeting(self, case: Case, free: Sequence[int]) -> Bounds | None:
        """The part of the box where a case may be met."""
        lines, box = [], {neuron: self.bounds[neuron] for neuron in free}
        for row in case:
            objective: Linear = defaultdict(Fraction)
            self.add_row(objective, row, Fraction(1))
            lines.append(self.least(objective, {}, {}))
        for least, all_slopes in lines * min(len(lines), 2):
            slopes = {neuron: slope for neuron, slope in all_slopes.items() if neuron in box}
            room = -least
            for neuron, slope in slopes.items():
                room -= slope * (_least_end(box[neuron], slope) - _least_end(self.bounds[neuron], slope))
            if room < 0:
                return None
            for neuron, slope in slopes.items():
                low, high = box[neuron]
                far = min(max(_least_end(box[neuron], slope) + room / slope, low), high)
                _narrow(box, neuron, *((low, far) if slope > 0 else (far, high)))
        return box


class _Proof:
    def __init__(self, rules: _Rules, region: Region, reader: Reader) -> None:
        self._rules, self._region, self._reader, self._size = rules, region, reader, rules.network.size
        self._cases = [case[:CASE_ROWS] for case in region.cases]
        self._start: Bounds = {0: (NOUGHT, NOUGHT)}
        self._free = []
        for neuron, low, high in zip(rules.inputs, region.lower, region.upper, strict=True):
            self._free += [neuron] if low < high else []
            ends = [_below(low), -_below(-high)]
            if max(map(abs, ends)) < rules.limit:
                ends += [Fraction(float(end)) for end in rules.input_layer.rounded_ends(*np.array(ends, float))]
            self._start[neuron] = min(ends), max(ends)

    def check(self) -> None:
        still_open, box, is_first = set(range(len(self._cases))), None, True
        while (letter := self._reader.take(1)) != b"E":
            require(letter in b"BTLN" or (letter == b"I" and is_first), f"there is no section {letter!r}")
            is_first = False
            if letter == b"I":
                self._drop_closed_cases()
                still_open = set(range(len(self._cases)))
                continue
            if letter == b"B":
                self._boxes()
                still_open.clear()
                continue
            if box is None:
                box = _Box(self._rules, self._start)
                require(box.refresh(), "the model may overflow in the region")
            if letter == b"N":
                roots = self._list("cases", 0, len(self._cases), len(self._cases))
                self._splits(box, [(self._cases[case], {}) for case in roots])
                still_open -= set(roots)
            else:
                (self._tuned if letter == b"T" else self._lemmas)(box)
        require(not still_open, f"nothing closes case {min(still_open, default=0)}")

    def _drop_closed_cases(self) -> None:
        box, listed = _Box(self._rules, self._start), set(self._list("cases", 0, len(self._cases), len(self._cases)))
        require(box.refresh(), "the model may overflow in the region")
        ranges = [*zip(self._region.lower, self._region.upper, strict=True)]
        ranges += [box.bounds[neuron] for neuron in self._rules.variables[len(ranges) :]]

        def is_refuted(row: Row) -> bool:
            least = sum(amount * _least_end(ranges[variable], amount) for variable, amount in row.terms)
            return least >= row.bound if row.strict else least > row.bound

        for case in listed:
            require(any(map(is_refuted, self._cases[case])), f"the operators' ranges do not rule out case {case}")
        self._cases = [case for number, case in enumerate(self._cases) if number not in listed]

    def _list(self, what: str, least: int, end: int, longest: int) -> list[int]:
        return list(self._reader.integers(what, least, end, longest).tolist())

    def _numbers(self, letter: str, count: int) -> list[Fraction]:
        values = struct.unpack(f"<{count}{letter}", self._reader.take(count * struct.calcsize(letter)))
        require(all(map(math.isfinite, values)), "a number is not finite")
        return list(map(Fraction, values))

    def _choices(self, slots: Sequence[int]) -> Choices:
        steps = self._reader.take(len(slots))
        require(max(steps, default=0) <= 254, "a choice is above 254")
        return {slot: Fraction(step, 254) for slot, step in zip(slots, steps, strict=True)}

    def _moves(self, least: int, end: int, height: int, entry_size: int) -> list[int]:
        require(height * entry_size <= WAITING_BOUNDS, "too many entries are waiting at once")
        moves = self._list("moves", least, end, height)
        require(moves, "a batch is empty")
        return moves

    def _boxes(self) -> None:
        stack, number = [(self._start, self._cases)], 0
        while stack:
            moves = self._moves(-3, len(self._rules.inputs), len(stack), self._size)
            stack, batch = stack[: -len(moves)], stack[-len(moves) :]
            for (bounds, cases), move in zip(batch, moves, strict=True):
                box = _Box(self._rules, bounds)
                hints = struct.unpack("<32B16i", self._reader.take(96)) if move == -3 else ()
                if box.refresh():
                    parts = [box.part_meeting(case, self._free) for case in cases]
                    cases = [case for case, part in zip(cases, parts, strict=True) if part is not None]
                    for neuron in self._free if cases else ():
                        ends = [end for part in parts if part for end in part[neuron]]
                        box.bounds[neuron] = min(ends), max(ends)
                    if cases and hints:
                        objective: Linear = defaultdict(Fraction, {0: NOUGHT})
                        for row, weight in zip(cases[0], hints[:16], strict=False):
                            box.add_row(objective, row, Fraction(weight))
                        slopes = {hints[32 + at]: Fraction(hints[16 + at], 255) for at in range(16)}
                        cases = cases[1:] if box.least(objective, slopes, {})[0] > 0 else cases
                require(move not in (-1, -3) or not cases, f"box {number} is called closed, but a case is open")
                if move == -2:
                    stack.append((box.bounds, cases))
                elif move >= 0:
                    low, high = box.bounds[move + 1]
                    middle = _below((low + high) / 2)
                    stack += [(box.bounds | {move + 1: half}, cases) for half in ((low, middle), (middle, high))]
                number += 1

    def _groups(self, box: _Box, codes_a_neuron: int) -> Iterator[list[int]]:
        enclosed, end = self._rules.inputs.stop, codes_a_neuron * self._size
        while True:
            codes = self._list("neurons", codes_a_neuron * self._rules.inputs.stop, end, end)
            last = max(codes) // codes_a_neuron if codes else self._size - 1
            until = next(start for start in self._rules.network.starts if start > last)
            require(all(map(box.enclose, range(enclosed, until))), "the model may overflow in the region")
            enclosed = max(enclosed, until)
            if not codes:
                return
            yield codes

    def _tuned(self, box: _Box) -> None:
        slots = self._list("slots", 0, self._size, self._size)
        for neurons in self._groups(box, 1):
            for neuron in neurons:
                box.tighten(neuron, self._choices(slots), self._choices(slots))

    def _lemmas(self, box: _Box) -> None:
        for codes in self._groups(box, 2):
            claims = list(zip(codes, self._numbers("d", len(codes)), strict=True))
            roots: list[tuple[Case, Linear]] = []
            for code, point in claims:
                sign = Fraction(-1 if code % 2 else 1)
                roots.append(((), {code // 2: sign, 0: -sign * point}))
            self._splits(box, roots)
            for code, point in claims:
                low, high = box.bounds[code // 2]
                _narrow(box.bounds, code // 2, *((low, point) if code % 2 else (point, high)))

    def _splits(self, box: _Box, roots: list[tuple[Case, Linear]]) -> None:
        """A root is a case, or else a lemma's one row over neurons."""
        slots, number = self._list("slots", 0, self._size, self._size), 0
        stack: list[tuple[Case, Linear, tuple[tuple[int, bool, Fraction], ...]]] = [(*root, ()) for root in roots]
        while stack:
            moves = self._moves(-1, self._size, len(stack), len(stack[-1][2]))
            stack, batch = stack[: -len(moves)], list(zip(stack[-len(moves) :], moves, strict=True))
            for (case, lemma, path), move in batch:
                if move >= 0:
                    (point,) = self._numbers("d", 1)
                    stack += [(case, lemma, (*path, (move, is_upper, point))) for is_upper in (False, True)]
            leaves = [entry for entry, move in batch if move < 0]
            all_weights = [self._numbers("f", 1 if lemma else len(case)) for case, lemma, _ in leaves]
            all_multipliers = [self._numbers("f", len(path)) for _, _, path in leaves]
            for (case, lemma, path), weights, multipliers in zip(leaves, all_weights, all_multipliers, strict=True):
                require(min(weights, default=0) >= 0, f"leaf {number} has a negative weight")
                objective = defaultdict(Fraction, {neuron: weights[0] * amount for neuron, amount in lemma.items()})
                for row, weight in zip(case, weights, strict=False):
                    box.add_row(objective, row, weight)
                cut: Bounds = {}
                for neuron, is_upper, point in path:
                    low, high = cut.get(neuron, box.bounds[neuron])
                    cut[neuron] = (max(low, point), high) if is_upper else (low, min(high, point))
                for neuron, amount in dict(zip((split[0] for split in path), multipliers, strict=True)).items():
                    objective[neuron] += amount if neuron else 0
                    objective[0] -= amount * _least_end(cut[neuron], -amount)
                require(box.least(objective, self._choices(slots), cut)[0] > 0, f"leaf {number} is not closed")
                number += 1
