"""Checks trees over the whole numbers that a layer of roundings gives, such as a quantised model's inputs."""

from dataclasses import replace

import numpy as np

from analyses.parallel import spans
from analyses.proofs.backward import Objectives, refresh
from analyses.proofs.cases import Cases, free_inputs, runs, starting_bounds
from analyses.proofs.enclosure import Enclosure
from analyses.proofs.reader import Reader, require
from analyses.proofs.rules import Rules, Share
from encoders.network import Floats, Staircase
from specs.query import Region

LEAF = -1
BATCH = 4096
LEAF_NEURONS = 1 << 16  # of the leaves that are enclosed together
STACK_VALUES = 1 << 24


class GridProof:
    """Every run of the region gives that layer whole values within its bounds, so it lies in one leaf of the tree.

    The later layers are bounded as a network of their own, whose inputs are all neurons up to that layer's last.
    """

    def __init__(self, rules: Rules, number: int, region: Region, reader: Reader) -> None:
        network, self._reader, self._place = rules.network, reader, f"region {number}"
        named = reader.integers("layers", 0, len(network.layers), 1)
        require(len(named) and isinstance(network.layers[named[0]], Staircase), "a grid needs a layer of roundings")
        count = int(named[0]) + 1
        self._grid = slice(*network.starts[count - 1 : count + 1])
        self._root = starting_bounds(rules, [region])
        head = Rules(replace(network, layers=network.layers[:count]), rules.arithmetic, rules.deadline)
        known = Enclosure(head, *(ends[:, : self._grid.stop] for ends in self._root))  # which narrows the root
        refresh(known, head.roles(free_inputs(region)))
        require(known.sound[0], "the model may overflow or be undefined before the grid", self._place)
        tail = replace(network, input_count=self._grid.stop - 1, layers=network.layers[count:])
        self._rules, self._cases = Rules(tail, rules.arithmetic, rules.deadline), Cases.of(rules, region.cases)
        self._roles = self._rules.roles(np.ones(tail.input_count, bool))

    def check(self, share: Share) -> None:
        """The stack is [entry, lower or upper end, neuron]. A move halves a neuron between two whole numbers."""
        (low, high), size = (ends[0, self._grid] for ends in self._root), self._grid.stop - self._grid.start
        stack, leaves = self._reader.array("<i4", 2 * size).astype(float).reshape(1, 2, size), 0
        require((stack[0, 0] <= low).all() and (high <= stack[0, 1]).all(), "the grid leaves values out", self._place)
        while len(stack):
            moves = self._reader.integers("moves", LEAF, size, min(len(stack), BATCH))
            require(len(moves), "a batch of the grid is empty")
            stack, batch = stack[: -len(moves)], stack[-len(moves) :]
            closed = batch[moves == LEAF]
            self._close(closed[share.takes(leaves + np.arange(len(closed)))])
            leaves += len(closed)
            halves, halved = batch[moves != LEAF].repeat(2, axis=0), moves[moves != LEAF]
            lower = 2 * np.arange(len(halved))
            middle = np.floor(halves[lower, :, halved].mean(axis=1))
            require((middle < halves[lower, 1, halved]).all(), "a single value is halved", self._place)
            halves[lower, 1, halved], halves[lower + 1, 0, halved] = middle, middle + 1
            stack = np.concatenate([stack, halves])
            require(stack.size <= STACK_VALUES, "too many parts of the grid are waiting at once")

    def _close(self, leaves: Floats) -> None:
        """A single point is nearly always closed by intervals, which cost far less than a refresh."""
        is_point = (leaves[:, 0] == leaves[:, 1]).all(axis=1)
        points, width = leaves[is_point], max(1, LEAF_NEURONS // self._rules.network.size)
        left = [points[part][~self._are_closed(points[part], False)] for part in spans(len(points), width)]
        boxes = np.concatenate([leaves[~is_point], *left])
        for part in spans(len(boxes), width):
            cause = "a part of the grid is called closed, but its bounds do not rule out every case"
            require(self._are_closed(boxes[part], True).all(), cause, self._place)

    def _are_closed(self, leaves: Floats, refreshed: bool) -> np.ndarray:
        """Whether, in each leaf, every case has a row that is above 0."""
        low, high = (ends.repeat(len(leaves), axis=0) for ends in self._root)
        low[:, self._grid], high[:, self._grid] = leaves[:, 0], leaves[:, 1]
        known, cases = Enclosure(self._rules, low, high), self._cases
        if refreshed:
            refresh(known, self._roles)
        else:
            for index in range(len(self._rules.steps)):
                known.enclose(index)
        is_closed = np.zeros((len(leaves), len(cases.row_start) - 1), bool)
        case_of, rows = runs(cases.row_start, np.arange(is_closed.shape[1]))
        for part in spans(len(leaves) * len(rows), self._rules.lanes):
            boxes, row = np.divmod(np.arange(len(leaves) * len(rows))[part], len(rows))
            objectives = Objectives(known, boxes)
            cases.add_rows(objectives, known, boxes, np.arange(len(row)), rows[row], np.ones(len(row)))
            is_above = (objectives.least_by_intervals() > 0) | (objectives.least()[0] > 0)
            is_closed[boxes[is_above], case_of[row[is_above]]] = True
        return np.asarray(is_closed.all(axis=1))
