"""Checks trees of boxes: input splitting, in which the checker derives each child from its parent."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import chain, zip_longest

import numpy as np

from analyses.parallel import spans
from analyses.proofs.backward import Objectives, refresh
from analyses.proofs.cases import Cases, free_inputs, runs, starting_bounds
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.lines import TINY
from analyses.proofs.reader import Reader, require
from analyses.proofs.rules import Rules, Share, is_relu
from encoders.network import Floats
from specs.errors import EvidenceError
from specs.query import Region

SHRUNK, TUNED = -2, -3  # moves; -1 calls a box closed, and the others name the input to halve
HINTS = 16
HINT = np.dtype([("weights", "u1", HINTS), ("slopes", "u1", HINTS), ("neurons", "<i4", HINTS)])
BATCH_NEURONS = 1 << 18
STACK_BYTES, STACK_BLOCKS = 1 << 29, 1 << 16
POOLED_CASES = 64
SLOPES_AT_ONCE = 1 << 21
OUTWARD, ULPS = 2.0**-30, 2.0**-50  # far more than the rounding of the few operations that shrink a box

Batch = np.ndarray  # [2 + 3 * HINTS, box]: each box's move, its number in its tree, and the HINT of a TUNED one


def _children(moves: np.ndarray) -> np.ndarray:
    return np.asarray(2 * (moves >= 0) + (moves == SHRUNK))


class BoxTrees:
    """Small trees of different regions wait, so that their levels can share batches. Call `flush` last."""

    def __init__(self, rules: Rules, share: Share, whole: Collection[int] = ()) -> None:
        """`whole` are the inputs that take only whole numbers."""
        self._whole = np.isin(np.arange(rules.network.input_count), list(whole))
        self._rules, self._share, self._width = rules, share, max(1, BATCH_NEURONS // rules.network.size)
        self._regions: dict[int, Region] = {}
        self._trees: list[list[Batch]] = []
        self._free, self._load = np.zeros(0, bool), 0

    def check(self, number: int, region: Region, reader: Reader) -> None:
        free, batches, levels = free_inputs(region), self._batches(reader), []
        if self._load >= self._width or number in self._regions or not np.array_equal(free, self._free):
            self.flush()
        self._free, boxes = free, 0
        for batch, is_whole_stack in batches:
            levels.append(batch)
            boxes += batch.shape[1]
            if not is_whole_stack or boxes > self._width or len(region.cases) > POOLED_CASES:
                self._walk({number: region}, chain(levels, (batch for batch, _ in batches)))
                return
        self._regions[number] = region
        self._trees.append(levels)
        self._load += max(batch.shape[1] for batch in levels)

    def flush(self) -> None:
        if self._trees:
            levels = zip_longest(*self._trees, fillvalue=np.zeros((2 + 3 * HINTS, 0), np.int64))
            self._walk(self._regions, (np.concatenate(level, axis=1) for level in levels))
        self._regions, self._trees, self._load = {}, [], 0

    def _batches(self, reader: Reader) -> Iterator[tuple[Batch, bool]]:
        height, seen = 1, 0
        while height:
            moves = reader.integers("moves", TUNED, self._rules.network.input_count, min(height, self._width))
            require(len(moves), "a batch of boxes is empty")
            hints = np.zeros((len(moves), 3 * HINTS), np.int64)
            given = np.frombuffer(reader.take(HINT.itemsize * int((moves == TUNED).sum())), HINT)
            hints[moves == TUNED] = np.hstack([given["weights"], given["slopes"], given["neurons"]])
            yield np.vstack([moves, np.arange(seen, seen + len(moves)), hints.T]), len(moves) == height
            height, seen = height - len(moves) + int(_children(moves).sum()), seen + len(moves)

    def _walk(self, regions: Mapping[int, Region], batches: Iterable[Batch]) -> None:
        """An entry of the stack is a box's bounds, its region, and which of the region's cases are open."""
        rules, roles, listed = self._rules, self._rules.roles(self._free), list(regions.values())
        cases = Cases.of(rules, [case for region in listed for case in region.cases])
        counts = [len(region.cases) for region in listed]
        first_case = np.cumsum([0, *counts])
        is_open = np.arange(max(counts)) < np.array(counts)[:, None]
        stack = _Stack([*starting_bounds(rules, listed), np.arange(len(listed)), is_open])
        for batch in self._boxes_of_share(batches, stack):
            moves, numbers, hints = batch[0], batch[1], batch[2:].T
            low, high, region, is_open = stack.pop(len(moves))
            enclosure = Enclosure(rules, low, high)
            refresh(enclosure, roles)
            free, whole = rules.network.inputs[self._free], self._whole[self._free]
            _shrink(enclosure, cases, first_case[region], is_open, free, whole)
            if len(tuned := np.flatnonzero((moves == TUNED) & is_open.any(axis=1))):
                _close_tuned(enclosure, cases, first_case[region], is_open, tuned, hints[tuned])
            if (is_wrong := (_children(moves) == 0) & is_open.any(axis=1)).any():
                box = is_wrong.argmax()
                cause = f"its bounds do not rule out case {is_open[box].argmax()}"
                cause = cause if enclosure.sound[box] else "the model may overflow or be undefined in it"
                place = f"region {list(regions)[region[box]]}, box {numbers[box]}"
                raise EvidenceError(f"the box is called closed, but {cause}", place=place)
            parent = np.arange(len(moves)).repeat(_children(moves))
            low, high, lower = low[parent], high[parent], np.flatnonzero(moves[parent] >= 0)[::2]
            halved = 1 + moves[parent[lower]]
            high[lower, halved] = low[lower + 1, halved] = 0.5 * (low[lower, halved] + high[lower, halved])
            stack.push([low, high, region[parent], is_open[parent]])

    def _boxes_of_share(self, batches: Iterable[Batch], stack: "_Stack") -> Iterator[Batch]:
        """Once more boxes wait than a batch holds, they are dealt out, and the others' boxes leave the stack."""
        is_mine = None  # for each entry of the whole stack
        for batch in batches:
            if is_mine is None and stack.height > self._width:
                dealt = self._share.takes(np.arange(stack.height))
                stack.push([array[dealt] for array in stack.pop(stack.height)])
                is_mine = _Stack([dealt])
            if is_mine is not None:
                [taken] = is_mine.pop(batch.shape[1])
                is_mine.push([taken.repeat(_children(batch[0]))])
                batch = batch[:, taken]
            if batch.size:
                yield batch


class _Stack:
    """A stack whose entries are the rows of several arrays, pushed and popped a batch at a time."""

    def __init__(self, arrays: list[np.ndarray]) -> None:
        self._blocks, self.height = [arrays], len(arrays[0])
        self._tallest = STACK_BYTES // sum(array[0].nbytes for array in arrays)

    def push(self, arrays: list[np.ndarray]) -> None:
        self.height += len(arrays[0])
        require(self.height <= self._tallest and len(self._blocks) < STACK_BLOCKS, "too many boxes are waiting at once")
        if len(arrays[0]):
            self._blocks.append(arrays)

    def pop(self, count: int) -> list[np.ndarray]:
        self.height -= count
        taken = []
        while count:
            block = self._blocks.pop()
            if len(block[0]) > count:
                self._blocks.append([array[:-count].copy() for array in block])
            taken.append([array[-count:] for array in block])
            count -= len(taken[-1][0])
        return [np.concatenate(parts[::-1]) for parts in zip(*taken, strict=True)]


def _shrink(
    known: Enclosure, cases: Cases, first_case: np.ndarray, is_open: np.ndarray, free: np.ndarray, whole: np.ndarray
) -> None:
    """Close the cases that cannot be met, and shrink each box to where the others can."""
    hull_low, hull_high = np.full((2, len(is_open), len(free)), [[[np.inf]], [[-np.inf]]])
    step = max(1, SLOPES_AT_ONCE // ((len(free) + 8) * np.diff(cases.row_start).max(initial=1)))
    for part in spans(is_open.size, step):
        box, case = np.divmod(part.start + np.flatnonzero(is_open.ravel()[part]), is_open.shape[1])
        low, high, possible = _case_boxes(known, cases, box, first_case[box] + case, free)
        if whole.any():  # rounding keeps a whole number whole, so its neuron is one too
            low[:, whole], high[:, whole] = np.ceil(low[:, whole]), np.floor(high[:, whole])
            possible &= ~(low[:, whole] > high[:, whole]).any(axis=1)
        is_open[box, case] = possible
        np.minimum.at(hull_low, box[possible], low[possible])
        np.maximum.at(hull_high, box[possible], high[possible])
    kept = np.flatnonzero(is_open.any(axis=1))
    known.low[kept[:, None], free], known.high[kept[:, None], free] = hull_low[kept], hull_high[kept]


def _close_tuned(
    known: Enclosure, cases: Cases, first_case: np.ndarray, is_open: np.ndarray, boxes: np.ndarray, hints: np.ndarray
) -> None:
    """Close the first open case of each of these boxes, if its rows with the hinted weights add up to more than 0.

    `slope * z <= relu(z)` for any slope from 0 to 1. The boxes have no children, so their lines can be overwritten.
    """
    weights, slopes, neurons = hints.reshape(len(hints), 3, HINTS).swapaxes(0, 1)
    for index, step in enumerate(known.rules.steps):
        if is_relu(step.layer):
            at = np.nonzero((step.start <= neurons) & (neurons < step.end))
            box, neuron = boxes[at[0]], neurons[at]
            known.lines[index][0, 0, box, neuron - step.start] = slopes[at] / 255 * known.live[box, neuron]
    for part in spans(len(boxes), known.rules.lanes):
        box, case = boxes[part], is_open[boxes[part]].argmax(axis=1)
        lane, rows = runs(cases.row_start, first_case[box] + case)
        place = rows - cases.row_start[first_case[box] + case][lane]
        lane, rows, place = (each[place < HINTS] for each in (lane, rows, place))
        objectives = Objectives(known, box)
        cases.add_rows(objectives, known, box, lane, rows, weights[part][lane, place].astype(float))
        is_open[box, case] &= ~(objectives.least()[0] > 0)


def _case_boxes(
    known: Enclosure, cases: Cases, boxes: np.ndarray, chosen: np.ndarray, free: np.ndarray
) -> tuple[Floats, Floats, np.ndarray]:
    """The part [n, free] of each box where every row's lower line is at most 0, and whether there is any [n]."""
    owner, rows = runs(cases.row_start, chosen)
    least, slopes = _bound_rows(known, cases, boxes[owner], rows, free)
    whole_low, whole_high = known.low[boxes[:, None], free], known.high[boxes[:, None], free]
    low, high, possible = whole_low.copy(), whole_high.copy(), np.ones(len(boxes), bool)
    counts = np.bincount(owner, minlength=len(boxes))
    first_row = counts.cumsum() - counts
    for sweep, place in np.ndindex(2, counts.max(initial=0)):
        at = np.flatnonzero(possible & (counts > max(place, sweep)))
        slope, bound = slopes[first_row[at] + place], least[first_row[at] + place]
        used = (slope * np.where(slope > 0, low[at] - whole_low[at], high[at] - whole_high[at])).sum(axis=1)
        room = -bound * (1 + OUTWARD) - used * (1 - OUTWARD)
        possible[at] = ~(room < 0)
        width = room[:, None] / abs(slope) * (1 + OUTWARD) + ULPS * np.maximum(-low[at], high[at]) + TINY
        low[at], high[at] = (
            np.where(slope < 0, np.fmax(high[at] - width, low[at]), low[at]),
            np.where(slope > 0, np.fmin(low[at] + width, high[at]), high[at]),
        )
    return low, high, possible


def _bound_rows(
    known: Enclosure, cases: Cases, boxes: np.ndarray, rows: np.ndarray, free: np.ndarray
) -> tuple[Floats, Floats]:
    least, slopes = np.empty(len(rows)), np.zeros((len(rows), len(free)))
    for part in spans(len(rows), known.rules.lanes):
        objectives, count = Objectives(known, boxes[part]), len(rows[part])
        cases.add_rows(objectives, known, boxes[part], np.arange(count), rows[part], np.ones(count))
        least[part], (inputs, coefficients) = objectives.least()
        is_free = np.isin(inputs, free)
        slopes[part, free.searchsorted(inputs[is_free])] = coefficients[:, is_free]
    return least, slopes
