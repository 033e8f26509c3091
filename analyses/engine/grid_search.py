"""Branch and bound over the few distinct values that a quantised model's inputs can take in a region.

Halving real inputs never separates two steps of a grid. Halving the whole numbers ends at single points, where every
later rounding is known unless it is a near-tie.
"""

from dataclasses import replace

import numpy as np

from analyses.engine.bounds import Bounder, neuron_bounds
from analyses.engine.target import Target
from analyses.engine.transcript import Transcript
from encoders.builder import NetworkBuilder
from encoders.evaluate import neuron_values
from encoders.network import ZERO, Error, Floats, Network, Neurons, Staircase

LEAF = -1
MOST_FREE = 24
MOST_BITS = 48  # of the number of points
BATCH_NEURONS, LARGEST_BATCH = 1 << 19, 4096
LEAVES_A_CHECK_SHARE = 4096
STUCK_LIMIT = 32
ROW_SLACK = Error(2.0**-30, 1e-100)  # for coefficients in float64, and so that the checker's bounds close too


def grid_search(target: Target, certify: bool) -> "GridSearch | None":
    """The search, if all that the outputs know of the free inputs passes through one layer with few enough values."""
    network = target.network
    index = next((index for index, layer in enumerate(network.layers) if isinstance(layer, Staircase)), None)
    if index is None or network.layers[index].function != "round" or len(target.free) > MOST_FREE:  # type: ignore[union-attr]
        return None
    start, end = network.starts[index : index + 2]
    read = np.concatenate([network.outputs, *(layer.operands.ravel() for layer in network.layers[index + 1 :])])
    if ((read != ZERO) & (read < start)).any():
        return None
    head = replace(network, layers=network.layers[: index + 1], outputs=np.arange(start, end))
    ends = _intervals(head, target)
    if not (np.abs(ends) < 2**31).all() or np.log2(ends[1] - ends[0] + 1).sum() > MOST_BITS:
        return None
    return GridSearch(target, head, ends, certify)


def _intervals(head: Network, target: Target) -> Floats:
    """[2, the layer's neurons]."""
    low, high = neuron_bounds(head, target.region.lower, target.region.upper, target.arithmetic, optimise=False)
    return np.array([np.ceil(low[head.outputs]), np.floor(high[head.outputs])])


class GridSearch:
    """`share` is that of the points which are proved. A point is `stuck` if it is neither proved nor a violation."""

    method = "splitting of quantised inputs"

    def __init__(self, target: Target, head: Network, ends: Floats, certify: bool) -> None:
        self.share, self.stuck = 0.0, 0
        self._target, self._head, self._ends, self._certify = target, head, ends, certify
        self._stack, self._points = ends[None].copy(), np.prod(ends[1] - ends[0] + 1)
        self._batches: list[Neurons] = []
        self._leaves = 0
        rows, self._members = self._rows()
        self._bounders = [Bounder(rows, target.arithmetic) for _ in range(target.crew.size)]
        self._width = int(np.clip(BATCH_NEURONS // rows.size, 2, LARGEST_BATCH))

    @property
    def finished(self) -> bool:
        return not len(self._stack) or self.stuck >= STUCK_LIMIT

    @property
    def proved(self) -> bool:
        return not (len(self._stack) or self.stuck)

    @property
    def check_shares(self) -> int:
        return self._leaves // LEAVES_A_CHECK_SHARE

    def bound_once(self) -> None:
        self.advance()

    def advance(self) -> None:
        batch, self._stack = self._stack[-self._width :], self._stack[: -self._width]
        widths, is_closed = batch[:, 1] - batch[:, 0], self._are_closed(batch)
        for point in batch[~is_closed & ~widths.any(axis=1), 0]:
            self._target.offer(self._input_at(point))
            self.stuck += 1
        moves = np.where(is_closed | ~widths.any(axis=1), LEAF, widths.argmax(axis=1))
        self.share += float(np.prod(widths[is_closed] + 1, axis=1).sum() / self._points)
        self._leaves += int(is_closed.sum())
        if self._certify:
            self._batches.append(moves)
        halves, halved = batch[moves != LEAF].repeat(2, axis=0), moves[moves != LEAF]
        lower = 2 * np.arange(len(halved))
        middle = np.floor(halves[lower, :, halved].mean(axis=1))
        halves[lower, 1, halved], halves[lower + 1, 0, halved] = middle, middle + 1
        self._stack = np.concatenate([self._stack, halves])

    def lend(self, share: float) -> None:
        """It keeps its work."""

    def write(self, transcript: Transcript) -> None:
        transcript.grid(len(self._head.layers) - 1, self._ends, self._batches)

    def _rows(self) -> tuple[Network, Floats]:
        """From the whole numbers to each row's value, and which rows [row, case] a case has.

        Rows on the inputs are left out, which can only lose a proof.
        """
        network, cases, count = self._target.network, self._target.region.cases, len(self._head.outputs)
        tail = replace(
            network,
            input_count=self._head.size - 1,
            layers=network.layers[len(self._head.layers) :],
            rounds_inputs=False,
        )
        builder = NetworkBuilder(count, network.element_type, rounds_inputs=False)
        outputs = builder.embed(tail, np.concatenate([np.full(tail.input_count - count, ZERO), builder.inputs]))
        rows = [
            (number, row)
            for number, case in enumerate(cases)
            for row in case[:LARGEST_BATCH]
            if all(variable >= network.input_count for variable, _ in row.terms)
        ]
        weights, members = np.zeros((len(rows), len(outputs))), np.zeros((len(rows), len(cases)))
        for index, (number, row) in enumerate(rows):
            members[index, number] = 1.0
            for variable, coefficient in row.terms:
                weights[index, variable - network.input_count] += float(coefficient)
        bounds = [-float(row.bound) for _, row in rows]
        return builder.build(builder.affine("rows", weights, outputs, bounds, slack=ROW_SLACK)), members

    def _are_closed(self, batch: Floats) -> np.ndarray:
        crew, least = self._target.crew, np.empty((len(batch), len(self._members)))

        def bound(job: tuple[Bounder, slice]) -> None:
            bounder, part = job
            least[part] = bounder.outputs(batch[part, 0], batch[part, 1])[0]

        crew.subproblems += len(batch)
        crew.each(bound, list(zip(self._bounders, crew.spans(len(batch), 1), strict=False)))
        return np.asarray(((least > 0) @ self._members > 0).all(axis=1))

    def _input_at(self, point: Floats) -> Floats:
        """An input that is rounded to these whole numbers, where the layers before are affine."""
        low, high = self._target.runnable_box
        corners = np.vstack([low, low + np.diag(high - low)[self._target.free]])
        operands = neuron_values(self._head, corners)[:, self._head.layers[-1].operands]
        shares = np.linalg.lstsq((operands[1:] - operands[0]).T, point - operands[0])[0]
        return np.asarray(low + shares @ (corners[1:] - low))
