"""Imports a network, and compares it with onnxruntime before a proof may rest on it."""

from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from encoders.deviation import tolerated_gaps
from encoders.importer import lower
from encoders.network import Floats
from encoders.protobuf import messages
from encoders.runtime import Port, Runtime
from specs.errors import UnsupportedModel

SAMPLE_RANGES = np.array([[-1.0, 1.0], [0.0, 1.0], [0.0, 0.1], [-4.0, 4.0]])
BOX_SAMPLES = 4


class CheckedImport:
    """The network for the tensors that `runtime` computes. It is refused if the two differ on sample inputs.

    `content` is the whole model, and `outline` the same without `weights`.
    """

    def __init__(
        self,
        name: str,
        content: bytes,
        outline: "messages.ModelProto",
        weights: Mapping[str, NDArray],
        inputs: Sequence[Port],
        runtime: Runtime,
    ) -> None:
        self._name, self._content, self._runtime = name, content, runtime
        self.network = lower(outline, weights, inputs, runtime.ports)  # onnxruntime vets the model first
        low, high = SAMPLE_RANGES[:, :1], SAMPLE_RANGES[:, 1:]
        self._gap(np.random.default_rng(0).uniform(low, high, (len(low), self.network.input_count)))

    def compare(self, lower: ArrayLike, upper: ArrayLike) -> float:
        """The largest gap between the network and onnxruntime on points of a box. Too large a gap is refused."""
        low, high = np.asarray(lower, np.float64), np.asarray(upper, np.float64)
        shares = np.random.default_rng(0).random((BOX_SAMPLES, self.network.input_count))
        return self._gap(low * (1 - shares) + high * shares)

    def _gap(self, points: Floats) -> float:
        with np.errstate(all="ignore"):
            points = points.astype(self.network.element_type).astype(np.float64)
            expected, tolerated = tolerated_gaps(self.network, points)
            gaps = np.abs(self._runtime.run(points) - expected)
        judged = np.isfinite(tolerated) & np.isfinite(expected)
        if (wrong := judged & ~(gaps <= tolerated)).any():
            row, output = np.argwhere(wrong)[0]
            raise UnsupportedModel(
                f"onnxruntime and the imported network differ by {gaps[row, output]:.3g} on a sample input, "
                f"where rounding explains only {tolerated[row, output]:.3g}",
                self._name,
                f"output {output}",
            )
        return float(gaps[judged].max(initial=0.0))
