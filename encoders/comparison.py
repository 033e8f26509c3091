"""Imports a network, and compares it with onnxruntime before a proof may rest on it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encoders.deviation import INDEPENDENT_MARGIN, deviations, neuron_deviations
from encoders.evaluate import neuron_values
from encoders.importer import lower
from encoders.network import Arithmetic, Floats, Network
from encoders.operators import pair_sums
from encoders.pieces import Pieces
from encoders.protobuf import messages
from encoders.rewrites.refusal import RuntimeDiffers
from encoders.rewrites.table import REWRITES
from encoders.runtime import Port, Runtime, RuntimeFailure, nearest_inputs

SAMPLE_RANGES = np.array([[-1.0, 1.0], [0.0, 1.0], [0.0, 0.1], [-4.0, 4.0]])
BOX_SAMPLES = 4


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
        except RuntimeFailure as failure:
            raise RuntimeDiffers(f"it cannot be compared node by node: {failure.cause}", name) from failure
        self._compare_outputs(_samples(self.network))

    def compare(self, lower: ArrayLike, upper: ArrayLike) -> float:
        """The largest gap between the network and onnxruntime on points of a box. Too large a gap is refused."""
        low, high = np.asarray(lower, np.float64), np.asarray(upper, np.float64)
        shares = np.random.default_rng(0).random((BOX_SAMPLES, self.network.input_count))
        with np.errstate(all="ignore"):
            points = (low * (1 - shares) + high * shares).astype(self.network.element_type)
        return self._compare_outputs(points.astype(np.float64))

    def _compare_outputs(self, points: Floats) -> float:
        points = nearest_inputs(self._inputs, points)
        values, outputs = neuron_values(self.network, points), self.network.outputs
        errors = deviations(self.network, values, norm=2)[:, outputs]
        return self._largest_gap(self._runtime.run(points), values[:, outputs], errors, "output {}".format)

    def _compare_pieces(self, pieces: Pieces, places: Mapping[str, str]) -> None:
        network, ends = pieces.network, np.cumsum([port.size for port in pieces.cuts])
        points = nearest_inputs(self._inputs, _samples(network))
        values, actual = neuron_values(network, points), pieces.run(points)
        errors = neuron_deviations(network, values, norm=2)[:, network.outputs]
        errors[~np.isfinite(actual)] = np.inf  # a piece may get values that the model never gives it, such as sqrt(-1)

        def place(output: int) -> str:
            return places[pieces.cuts[np.searchsorted(ends, output, side="right")].name]

        self._largest_gap(actual, values[:, network.outputs], errors, place)

    def _largest_gap(self, actual: Floats, expected: Floats, errors: Floats, place: Callable[[int], str]) -> float:
        with np.errstate(all="ignore"):
            gaps, tolerated = np.abs(actual - expected), INDEPENDENT_MARGIN * errors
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


def _samples(network: Network) -> Floats:
    """One row from each range, in numbers that the network's type holds."""
    low, high = SAMPLE_RANGES[:, :1], SAMPLE_RANGES[:, 1:]
    points = np.random.default_rng(0).uniform(low, high, (len(low), network.input_count))
    return points.astype(network.element_type).astype(np.float64)
