"""The model under verification, seen from outside: its inputs and outputs are in the engineer's units."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from analyses.binding.model import BoundModel
from analyses.claims.black_box import BlackBox, why_opaque
from analyses.claims.terms import Box
from analyses.context import Context
from encoders.builder import NetworkBuilder
from encoders.functions import FUNCTIONS
from encoders.model import Model
from encoders.network import EXACT, ZERO, Elementwise, Error, Floats, Layer, Network
from specs.errors import UnsupportedModel
from specs.formula import CONSTANT, Linear, weighted_sum

# Rounding the value, the mean and the scale, subtracting, and multiplying by a rounded reciprocal, with room to spare.
CALLER_ROUNDINGS = 8
# Covers a rational coefficient that is stored as the nearest float64.
STORED = Error(relative=2.0**-52)

Values = Sequence[Fraction | float] | Floats


class Subject(BoundModel):
    runtime_gap: float | None = None  # the largest seen between the analysed network and onnxruntime
    opaque = ""  # why nothing can be proved, for a check that goes on without proofs

    @staticmethod
    def _vet(onnx: Model) -> None:
        onnx.check_size(onnx.output_names)

    def allow_black_box(self) -> None:
        """Take a tree ensemble or a quantised model, which `network` refuses."""
        try:
            self.onnx.network_for(self.tensors)
        except UnsupportedModel as refusal:
            if self.onnx.takes_integers and self.inputs.is_scaled:  # how the caller rounds is not declared
                raise
            self.opaque = why_opaque(refusal, [self.onnx])

    def black_box(self, run: Callable[[Floats], Floats]) -> BlackBox:
        element_type = np.float64 if self.inputs.is_scaled else self.element_type
        return BlackBox(run, element_type, self.onnx.with_whole_numbers, self.opaque)

    @property
    def element_type(self) -> type[np.floating]:
        return self.onnx.element_type if self.opaque else self.tensor_network.element_type

    @cached_property
    def network(self) -> Network:
        """From the engineer's inputs to the output tensor, for a claim's own inputs, which its input layer rounds."""
        passes_through = np.isin(self.tensor_network.outputs, self.tensor_network.inputs).any()
        return self.rounding_network if self.inputs.is_scaled or passes_through else self.tensor_network

    @cached_property
    def rounding_network(self) -> Network:
        """The same for computed values, which the caller has yet to round even where nothing is scaled.

        Its first layer is `x / std - mean / std + e`, with `|e| <= r u (|x / std| + |mean / std|)` and an allowance for
        underflow, where u is the unit roundoff and r counts the caller's roundings.
        """
        scaling = list(zip(self.inputs.means, self.inputs.stds, strict=True))
        factors = np.array([float(1 / std) for _, std in scaling])
        shifts = np.array([float(-mean / std) for mean, std in scaling])
        limits = np.finfo(self.element_type)
        roundings = CALLER_ROUNDINGS if self.inputs.is_scaled else 1
        underflow = roundings * float(limits.tiny) * np.maximum(factors, 1)
        rounding = Error(roundings * float(limits.eps) / 2, underflow)
        builder = NetworkBuilder(len(scaling), self.element_type, rounds_inputs=False)
        slack = STORED if self.inputs.is_scaled else EXACT
        tensor = builder.combine("caller", [(factors, builder.inputs)], shifts, rounding=rounding, slack=slack)
        return builder.build(builder.embed(self.tensor_network, tensor))

    def output_terms(self, neurons: Sequence[int]) -> list[Linear]:
        """`std * y + mean` for each output, exactly, given the neurons that hold the tensor y."""
        scaling = zip(neurons, self.outputs.means, self.outputs.stds, strict=True)
        return [
            weighted_sum([(std, {int(neuron): Fraction(int(neuron != ZERO))}), (1, {CONSTANT: mean})])
            for neuron, mean, std in scaling
        ]

    def replay(self, point: Values) -> list[Fraction | float]:
        """One run as the deployed model makes it. A finite output is exact."""
        tensor = self.onnx.replay(self.inputs.to_tensor(np.array(point, dtype=float)), self.tensors).tolist()
        return self.outputs.exactly_from_tensor(tensor)

    def resolution(self, values: Floats) -> Floats:
        """[..., inputs]: the least change of each value that rounding to the model's type does not undo."""
        spacing = np.spacing(np.abs(self.inputs.to_tensor(values)).astype(self.element_type)).astype(np.float64)
        return np.asarray(spacing / 2 * self.inputs.tensor_steps)

    def box(self, context: Context) -> Box:
        """The operating domain, which must bound every input. The import is compared with the runtime on it."""
        ranges = self.inputs.ranges(context.domain)
        if None in ranges:
            name = self.inputs.names[ranges.index(None)]
            raise context.error(f"input '{name}' has no range; add `{name}: [lowest, highest]` to `domain`")
        box = [ends for ends in ranges if ends]
        self.check_import(box)
        return box

    def check_import(self, box: Box | Floats) -> None:
        """Refuse a lowered network that differs from onnxruntime on points of the box [inputs, 2]."""
        if not self.opaque:
            lower, upper = map(self.inputs.to_tensor, float_box(box))
            self.runtime_gap = self.onnx.compare(lower, upper, self.tensors)

    def at_arithmetic(self, network: Network) -> Network:
        """The network with only the errors that count in the chosen arithmetic."""
        if self.arithmetic == "model":
            return network
        return replace(network, layers=tuple(replace(layer, rounding=EXACT) for layer in network.layers))

    def assumptions(self) -> list[str]:
        if not self.inputs.is_scaled:
            return []
        precision = f" in {np.dtype(self.element_type).name} or better" if self.arithmetic == "model" else ""
        return [f"The caller of '{self.name}' scales its inputs as the plan declares{precision}."]


def may_be_undefined(layers: Sequence[Layer]) -> bool:
    """Whether there is a function, such as a root, that has no value at some real numbers."""
    used = (FUNCTIONS[layer.function] for layer in layers if type(layer) is Elementwise)
    return any(function.pole or function.positive or function.limit < np.inf for function in used)


def float_box(box: Box | Floats) -> tuple[Floats, Floats]:
    """The lowest and the highest corner [n], each at the nearest float64. Not for proofs, which use the exact ends."""
    lower, upper = np.array(box, dtype=float).T
    return lower, upper
