"""Checks the sections that work on a whole region's bounds: tuned bounds, lemmas and trees of neuron splits."""

import itertools
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from analyses.parallel import spans
from analyses.proofs.backward import CHOICE_STEPS, Hints, Objectives, refresh, tighten
from analyses.proofs.cases import Cases, free_inputs, runs, starting_bounds
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.reader import Reader, require
from analyses.proofs.rules import Rules, Share
from analyses.proofs.staircases import Open
from encoders.network import Affine, Floats, Neurons
from specs.errors import EvidenceError
from specs.query import Region

LEAF = -1
STACK_BYTES = 1 << 27
ENTRY_BYTES = 128  # of an entry of the stack, without its path
SPLIT = np.dtype([("neuron", "<i4"), ("is_upper", "?"), ("is_open", "?"), ("point", "<f8")])
DEEPEST = 4096


class _Leaf(NamedTuple):
    number: int
    case: int
    path: bytes  # of SPLIT
    weights: bytes
    multipliers: bytes
    choices: bytes


class RegionProof:
    """The bounds of one region, which each section reads and may narrow."""

    def __init__(self, rules: Rules, number: int, region: Region, reader: Reader, share: Share) -> None:
        self._is_mine = map(share.takes, itertools.count())  # of each batch of leaves
        self._rules, self._reader, self._place, self._leaves_seen = rules, reader, f"region {number}", 0
        self._cases, self._size = Cases.of(rules, region.cases), rules.network.size
        self._known = Enclosure(rules, *starting_bounds(rules, [region]))
        refresh(self._known, rules.roles(free_inputs(region)))
        require(self._known.sound[0], "the model may overflow or be undefined in the region")

    def tuned_bounds(self) -> None:
        """A `T` section: bound neurons again, with the lines that the certificate chooses (alpha-CROWN)."""
        slots = self._slots()
        for neurons in self._groups(1):
            for span in spans(len(neurons), self._rules.lanes // 2):
                part = neurons[span]
                choices = _choices(self._reader.take(2 * len(part) * len(slots)), 2 * len(part), self._place)
                tighten(self._known, np.zeros_like(part), part, Hints(slots, choices))

    def lemmas(self) -> None:
        """An `L` section: narrow a neuron to a claimed bound, once a tree of splits has refuted the opposite."""
        for codes in self._groups(2):
            neurons, is_upper, numbers = codes // 2, codes % 2 == 1, np.arange(len(codes) + 1)
            points, signs = self._points(len(codes)), np.where(is_upper, -1.0, 1.0)
            self._close(Cases(numbers, numbers, neurons, signs, -signs * points), numbers[:-1])
            for side in (is_upper, ~is_upper):
                low, high = np.where(is_upper, -np.inf, points), np.where(is_upper, points, np.inf)
                self._known.narrow((np.zeros_like(neurons[side]), neurons[side]), low[side], high[side])

    def split_tree(self) -> np.ndarray:
        """An `N` section. Returns the cases that it closes."""
        count = len(self._cases.row_start) - 1
        roots = self._reader.integers("cases", 0, count, count)
        self._close(self._cases, roots)
        return roots

    def _groups(self, codes_a_neuron: int) -> Iterator[np.ndarray]:
        """Enclose every layer again, and stop after each for the groups that belong to it."""
        end = codes_a_neuron * self._size
        codes = self._reader.integers("neurons", 0, end, end)
        for index, step in enumerate(self._rules.steps):
            self._known.enclose(index)
            while len(codes) and (self._rules.layer_of(codes // codes_a_neuron) == index).all():
                require(isinstance(step.layer, Affine), "a group names neurons that are not affine")
                yield codes
                codes = self._reader.integers("neurons", 0, end, end)
        require(not len(codes), "a group is out of order, or is not of one layer")

    def _slots(self) -> Neurons:
        slots = self._reader.integers("slots", int(self._rules.starts[0]), self._size, self._size)
        require((np.diff(slots) > 0).all(), "the slots are not in rising order")
        layers = (self._rules.steps[index].layer for index in set(self._rules.layer_of(slots).tolist()))
        require(not any(isinstance(layer, Affine) for layer in layers), "a slot is not a nonlinear neuron")
        return slots

    def _points(self, count: int) -> Floats:
        points = self._reader.array("<f8", count)
        require(np.isfinite(points).all(), "a split point or a claimed bound is not a finite number")
        return points

    def _close(self, cases: Cases, roots: np.ndarray) -> None:
        slots = self._slots()
        leaves = self._leaves(np.diff(cases.row_start).tolist(), roots, len(slots))
        while batch := list(itertools.islice(leaves, self._rules.lanes)):
            if next(self._is_mine):
                self._check_leaves(cases, slots, batch)

    def _leaves(self, row_counts: list[int], roots: np.ndarray, slot_count: int) -> Iterator[_Leaf]:
        reader, stack, held = self._reader, [(case, b"") for case in roots.tolist()], 0
        while stack:
            moves = reader.integers("moves", LEAF, 2 * self._size, len(stack))
            require(len(moves), "a batch of splits is empty")
            batch, points, ends = stack[-len(moves) :], iter(self._points(int((moves != LEAF).sum())).tolist()), []
            del stack[-len(moves) :]
            for (case, path), move in zip(batch, moves.tolist(), strict=True):
                if move == LEAF:
                    ends.append((case, path))
                    held -= len(path) + ENTRY_BYTES
                    continue
                point, held = next(points), held + len(path) + 2 * SPLIT.itemsize + ENTRY_BYTES
                require(held < STACK_BYTES and len(path) < DEEPEST * SPLIT.itemsize, "the tree is too deep or wide")
                point_is_upper, neuron = divmod(move, self._size)  # the other part is open at the point
                for is_upper in (False, True):
                    stack.append(
                        (case, path + struct.pack("<i??d", neuron, is_upper, is_upper != point_is_upper, point))
                    )
            require(sum(row_counts[case] for case, _ in ends) < STACK_BYTES // 4, "a batch has too many weights")
            weights = [reader.take(4 * row_counts[case]) for case, _ in ends]
            multipliers = [reader.take(4 * len(path) // SPLIT.itemsize) for _, path in ends]
            for (case, path), leaf_weights, leaf_multipliers in zip(ends, weights, multipliers, strict=True):
                yield _Leaf(self._leaves_seen, case, path, leaf_weights, leaf_multipliers, reader.take(slot_count))
                self._leaves_seen += 1

    def _check_leaves(self, cases: Cases, slots: Neurons, leaves: list[_Leaf]) -> None:
        """Require `sum(weight * row) + sum(multiplier * (neuron - its bound)) > 0` on each leaf (beta-CROWN).

        Where the case is met and the splits hold, no term of that sum is positive. So there is no such input.
        """
        known, count, boxes = self._known, len(leaves), np.zeros(len(leaves), np.int64)
        numbers, leaf_cases, paths, weight_bytes, multiplier_bytes, choice_bytes = zip(*leaves, strict=True)
        splits = np.frombuffer(b"".join(paths), SPLIT)
        lane = np.arange(count).repeat([len(path) // SPLIT.itemsize for path in paths])
        # Neuron 0 is always among those cut, so that every neuron has a place at or before it.
        cut, column = np.unique(np.append(splits["neuron"].astype(np.int64), 0), return_inverse=True)
        column, is_upper = column[:-1], splits["is_upper"]
        low, high = known.low[:, cut].repeat(count, axis=0), known.high[:, cut].repeat(count, axis=0)
        np.maximum.at(low, (lane[is_upper], column[is_upper]), splits["point"][is_upper])
        np.minimum.at(high, (lane[~is_upper], column[~is_upper]), splits["point"][~is_upper])

        def bounds(neurons: Neurons) -> tuple[Floats, Floats]:
            place = cut.searchsorted(neurons, side="right") - 1
            is_cut = cut[place] == neurons
            if not is_cut.any():
                return known.low[:, neurons], known.high[:, neurons]
            lows, highs = (each[0, neurons, None].repeat(count, axis=1).T for each in (known.low, known.high))
            lows[:, is_cut], highs[:, is_cut] = low[:, place[is_cut]], high[:, place[is_cut]]
            return lows, highs

        def open_ends(neurons: Neurons) -> Open:
            is_open = np.zeros((2, *low.shape), bool)
            on_end = splits["is_open"] & (splits["point"] == np.where(is_upper, low[lane, column], high[lane, column]))
            is_open[1 - is_upper[on_end], lane[on_end], column[on_end]] = True
            place = cut.searchsorted(neurons, side="right") - 1
            at_low, at_high = is_open[:, :, place] & (cut[place] == neurons)
            return at_low, at_high

        def require_each(is_fine: np.ndarray, owner: np.ndarray, cause: str) -> None:
            if not is_fine.all():
                raise EvidenceError(cause, place=f"{self._place}, leaf {numbers[owner[is_fine.argmin()]]}")

        weights, given = (
            np.frombuffer(b"".join(each), "<f4").astype(float) for each in (weight_bytes, multiplier_bytes)
        )
        owner, rows = runs(cases.row_start, np.array(leaf_cases))
        require_each(np.isfinite(weights) & (weights >= 0), owner, "a row's weight is negative or not finite")
        require_each(np.isfinite(given), lane, "a multiplier is not finite")
        choices = _choices(b"".join(choice_bytes), count, self._place)
        objectives = Objectives(known, boxes, Hints(slots, choices, bounds, open_ends))
        cases.add_rows(objectives, known, boxes, owner, rows, weights)
        multipliers = np.zeros(low.shape)
        multipliers[lane, column] = given
        objectives.add(cut, multipliers)
        objectives.constant -= (multipliers * np.where(multipliers > 0, high, low)).sum(axis=1)
        objectives.constant -= abs(multipliers) @ (
            2 * self._rules.roundoff * np.maximum(-known.low, known.high)[0, cut]
        )
        bound = objectives.least()[0]
        first_open = (bound > 0).argmin()
        require_each(bound > 0, np.arange(count), f"its bound is {bound[first_open]:.6g}, which is not above 0")


def _choices(content: bytes, lanes: int, place: str) -> np.ndarray:
    choices = np.frombuffer(content, np.uint8).reshape(lanes, len(content) // lanes)
    require(choices.max(initial=0) <= CHOICE_STEPS, f"a choice is above {CHOICE_STEPS}", place)
    return choices
