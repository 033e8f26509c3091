"""Writes down what a search did, as the body of a certificate. docs/certificate-format.md defines the format."""

import zlib

import numpy as np
from numpy.typing import ArrayLike, NDArray

from analyses.engine.kernels.layout import HINTS, SHRUNK, TUNED, Bytes, Ints, Reals, Singles

STREAM_BYTES = 1 << 22
BATCH_NEURONS = 1 << 18  # the checker holds about this many neurons' bounds for each batch of boxes
TUNED_MOVE = -3  # how the format writes TUNED


def packed_hints(hints: Ints) -> bytes:
    """From [box, (weights, ReLUs, their slopes), HINTS] to 6 * HINTS bytes a box."""
    weights, neurons, slopes = hints.swapaxes(0, 1)
    return np.hstack([weights.astype("u1"), slopes.astype("u1"), neurons.astype("<i4").view("u1")]).tobytes()


class Transcript:
    """A series of zlib streams, so that parts written apart can be joined."""

    def __init__(self) -> None:
        self._streams: list[bytes] = []
        self._waiting = bytearray()

    def _write(self, element: str, values: ArrayLike) -> None:
        self._waiting += np.ascontiguousarray(values, element).tobytes()
        if len(self._waiting) > STREAM_BYTES:
            self._pack()

    def _pack(self) -> None:
        if self._waiting:
            # Hints are mostly runs of one byte, and looking for longer matches would cost more than the search.
            packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
            self._streams.append(packer.compress(self._waiting) + packer.flush())
            self._waiting = bytearray()

    def _list(self, values: Ints) -> None:
        self._waiting += len(values).to_bytes(4, "little")
        self._write("<i4", values)

    def _section(self, letter: str) -> None:
        self._waiting += letter.encode()

    def take(self) -> bytes:
        """All that was written since the last call."""
        self._pack()
        body, self._streams = b"".join(self._streams), []
        return body

    def extend(self, body: bytes) -> None:
        self._pack()
        self._streams.append(body)

    def dot_product_rule(self) -> None:
        self._section("D")

    def end_region(self) -> None:
        self._section("E")

    def guaranteed(self, cases: list[int]) -> None:
        self._section("I")
        self._list(np.array(cases))

    def taylor_trees(self, trees: list[Ints]) -> None:
        self._section("Q")
        for moves in trees:
            self._list(moves)

    def begin_round(self, slots: Ints) -> None:
        self._section("T")
        self._list(slots)

    def tightened(self, neurons: Ints, choices: Bytes) -> None:
        self._list(neurons)
        self._write("u1", choices)

    def end_round(self) -> None:
        self._write("<i4", 0)

    def begin_lemmas(self) -> None:
        self._section("L")

    def lemmas(self, sides: Ints, points: Reals, slots: Ints) -> None:
        self._list(sides)
        self._write("<f8", points)
        self._list(slots)

    def begin_splits(self, cases: Ints, slots: Ints) -> None:
        self._section("N")
        self._list(cases)
        self._list(slots)

    def splits(self, moves: Ints, points: Reals, weights: Singles, multipliers: Singles, choices: Bytes) -> None:
        self._list(moves)
        self._write("<f8", points)
        self._write("<f4", weights)
        self._write("<f4", multipliers)
        self._write("u1", choices)

    def by_intervals(self) -> None:
        self._section("I")

    def split_neuron(self, neuron: int, point: float) -> None:
        self._section("S")
        self._list(np.array([neuron]))
        self._write("<f8", point)

    def begin_alternatives(self) -> None:
        self._section("A")

    def begin_forest(self, rows: Ints) -> None:
        self._section("F")
        self._list(rows)

    def cells(self, moves: NDArray, weights: Singles, counts: NDArray, nodes: NDArray, multipliers: Singles) -> None:
        self._list(moves)
        self._write("<f4", weights)
        self._list(counts)
        self._list(nodes)
        self._write("<f4", multipliers)

    def grid(self, layer: int, ends: Reals, batches: list[Ints]) -> None:
        self._section("G")
        self._list(np.array([layer]))
        self._write("<i4", ends)
        for moves in batches:
            self._list(moves)

    def boxes(self, moves: Ints, hints: bytes, network_size: int) -> None:
        """Write a tree of boxes, given in the order of a depth-first search, in the batches that the checker takes."""
        self._section("B")
        if len(moves) == 1 and not hints:  # most of the regions, where there are thousands
            self._list(moves)
            return
        children = 2 * (moves >= 0) + (moves == SHRUNK)
        # A box's second child is the next box that is visited with as many others waiting.
        by_waiting = np.argsort(np.cumsum(children - 1) - children, kind="stable")
        second = np.zeros(len(moves), np.int64)
        second[by_waiting[:-1]] = by_waiting[1:]
        pairs = np.stack([np.arange(1, len(moves) + 1), second], axis=1)
        upper_first = (children == 2) & (moves & 1 == 1)
        pairs[upper_first] = pairs[upper_first, ::-1]
        hint_rows, row_of = np.frombuffer(hints, np.uint8).reshape(-1, 6 * HINTS), np.cumsum(moves == TUNED) - 1
        written = np.select([moves == TUNED, moves < 0], [TUNED_MOVE, moves], moves >> 1)
        stack, width = np.zeros(1, np.int64), max(1, BATCH_NEURONS // network_size)
        while len(stack):
            batch = stack[-width:]
            self._list(written[batch])
            self._write("u1", hint_rows[row_of[batch[moves[batch] == TUNED]]])
            stack = np.concatenate([stack[:-width], pairs[batch][np.arange(2) < children[batch, None]]])
