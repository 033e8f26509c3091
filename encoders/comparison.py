"""Imports a network, and compares it with onnxruntime before a proof may rest on it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encoders.deviation import INDEPENDENT_MARGIN, deviations, neuron_deviations
from encoders.evaluate import neuron_values
from encoders.grid_pieces import GridPieces
from encoders.importer import lower
from encoders.network import Arithmetic, Floats, Network
from encoders.operators import pair_sums, quantised
from encoders.pieces import Pieces
from encoders.protobuf import messages
from encoders.rewrites.refusal import RuntimeDiffers
from encoders.rewrites.table import REWRITES
from encoders.runtime import Port, Runtime, RuntimeFailure, nearest_inputs

SAMPLE_RANGES = np.array([[-1.0, 1.0], [0.0, 1.0], [0.0, 0.1], [-4.0, 4.0]])
BOX_SAMPLES = 4
# A gap of a part of a step shows only where it crosses a tie, so small quantised models get many samples.
GRID_SAMPLES, GRID_NEURONS = (8, 256), 1 << 17  # the fewest and the most rows, and the values to aim for in all


def runtime_assumption(arithmetic: Arithmetic) -> str:
    """For the record of a proof: the runtime that the import was compared with, and the rewrites that are covered."""
    import onnxruntime

    compared = f"The import was compared node by node with onnxruntime {onnxruntime.__version__} on the CPU."
    if arithmetic == "real":
        return compared
    names = "; ".join(rewrite.name for rewrite in REWRITES)
    return f"{compared} A runtime rewrites the graph in no other ways than these, which are covered: {names}."


class CheckedImport:
    """The network for the tensors that `runtime` computes. It is refused if the two differ on sample inputs.

    `outline` is the model without `weights`.
    """

    def __init__(
        self,
        name: str,
        outline: "messages.ModelProto",
        weights: Mapping[str, NDArray],
        inputs: Sequence[Port],
        runtime: Runtime,
    ) -> None:
        self._name, self._runtime, self._inputs = name, runtime, inputs
        lowered = lower(outline, weights, inputs, runtime.ports)  # onnxruntime vets the model first
        self.network, self.assumptions = lowered.network, lowered.assumptions
        try:
            if lowered.cuts and (pieces := Pieces(lowered, weights, inputs, runtime.example)).cuts:
                self._compare_pieces(pieces, {tensor: cut.place for tensor, cut in lowered.cuts.items()})
            is_quantised = quantised.ASSUMPTION in self.assumptions
            self._grids = GridPieces(name, lowered, weights, inputs, runtime) if is_quantised else None
            if self._grids:
                self._compare_grids(self._grids, *_sample_boxes(inputs))
        except RuntimeFailure as failure:
            raise RuntimeDiffers(f"it cannot be compared node by node: {failure.cause}", name) from failure
        self._compare_outputs(_samples(self.network))

    def compare(self, lower: ArrayLike, upper: ArrayLike) -> float:
        """The largest gap between the network and onnxruntime on points of some boxes. Too large a gap is refused."""
        low, high = (np.atleast_2d(np.asarray(ends, np.float64)) for ends in (lower, upper))
        if self._grids:
            self._compare_grids(self._grids, low, high)
        return self._compare_outputs(self._points(low, high, BOX_SAMPLES))

    def _points(self, low: Floats, high: Floats, count: int) -> Floats:
        """From each box in turn, in numbers that the network's type holds."""
        shares = np.random.default_rng(0).random((count, self.network.input_count))
        box = np.arange(count) % len(low)
        with np.errstate(all="ignore"):
            return (low[box] * (1 - shares) + high[box] * shares).astype(self.network.element_type).astype(np.float64)

    def _compare_grids(self, pieces: GridPieces, low: Floats, high: Floats) -> None:
        """Pieces are shallow, so they are held to the worst case that proofs assume, with no margin."""
        network, count = pieces.network, int(np.clip(GRID_NEURONS // pieces.network.size, *GRID_SAMPLES))
        points = pieces.with_grid_values(nearest_inputs(self._inputs, self._points(low, high, count)))
        values = neuron_values(network, points)
        actual = np.array([pieces.runtime.replay(point) for point in points])  # a batch may get other kernels
        errors = neuron_deviations(network, values)[:, network.outputs]
        place = _place_of_output(pieces.runtime.ports, pieces.places)
        self._largest_gap(actual, values[:, network.outputs], errors, place)

    def _compare_outputs(self, points: Floats) -> float:
        points = nearest_inputs(self._inputs, points)
        values, outputs = neuron_values(self.network, points), self.network.outputs
        errors = deviations(self.network, values, norm=2)[:, outputs] * INDEPENDENT_MARGIN
        return self._largest_gap(self._runtime.run(points), values[:, outputs], errors, "output {}".format)

    def _compare_pieces(self, pieces: Pieces, places: Mapping[str, str]) -> None:
        network = pieces.network
        points = nearest_inputs(self._inputs, _samples(network))
        values, actual = neuron_values(network, points), pieces.run(points)
        errors = neuron_deviations(network, values, norm=2)[:, network.outputs] * INDEPENDENT_MARGIN
        errors[~np.isfinite(actual)] = np.inf  # a piece may get values that the model never gives it, such as sqrt(-1)
        place = _place_of_output(pieces.cuts, [places[port.name] for port in pieces.cuts])
        self._largest_gap(actual, values[:, network.outputs], errors, place)

    def _largest_gap(self, actual: Floats, expected: Floats, tolerated: Floats, place: Callable[[int], str]) -> float:
        with np.errstate(all="ignore"):
            gaps = np.abs(actual - expected)
        judged = np.isfinite(tolerated) & np.isfinite(expected)
        if (wrong := judged & ~(gaps <= tolerated)).any():
            output, row = np.argwhere(wrong.T)[0]
            hint = f"; {pair_sums.ADVICE}" if pair_sums.ASSUMED in self.assumptions else ""
            raise RuntimeDiffers(
                f"onnxruntime and the imported network differ by {gaps[row, output]:.3g} on a sample input, "
                f"where rounding explains only {tolerated[row, output]:.3g}{hint}",
                self._name,
                place(output),
            )
        return float(gaps[judged].max(initial=0.0))


def _place_of_output(ports: Sequence[Port], places: Sequence[str]) -> Callable[[int], str]:
    ends = np.cumsum([port.size for port in ports])
    return lambda output: places[int(np.searchsorted(ends, output, side="right"))]


def _sample_boxes(inputs: Sequence[Port]) -> Floats:
    """[(low, high), box, input]. An input of 8 or 16 bits may be quantised already, so it takes all its values."""
    boxes = []
    for port in inputs:
        boxes.append(np.repeat(SAMPLE_RANGES.T[..., None], port.size, axis=2))
        if port.dtype.name in quantised.INTEGERS:
            boxes[-1][0], boxes[-1][1] = np.iinfo(port.dtype).min, np.iinfo(port.dtype).max
    return np.concatenate(boxes, axis=2)


def _samples(network: Network) -> Floats:
    """One row from each range, in numbers that the network's type holds."""
    low, high = SAMPLE_RANGES[:, :1], SAMPLE_RANGES[:, 1:]
    points = np.random.default_rng(0).uniform(low, high, (len(low), network.input_count))
    return points.astype(network.element_type).astype(np.float64)
