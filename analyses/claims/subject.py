"""The model under verification, seen from outside: its inputs and outputs are in the engineer's units."""

import timeit
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from analyses.binding.codings import covering
from analyses.binding.model import BoundModel
from analyses.binding.ports import listed
from analyses.claims.black_box import BlackBox, why_opaque
from analyses.claims.terms import Box
from analyses.context import Context
from encoders.builder import NetworkBuilder
from encoders.functions import FUNCTIONS
from encoders.model import Model
from encoders.network import EXACT, ZERO, Elementwise, Error, Floats, Layer, Network
from specs.codings import Coding, Codings
from specs.errors import InputError, UnsupportedModel
from specs.formula import CONSTANT, Linear, weighted_sum

if TYPE_CHECKING:
    from specs.tables.table import DataTable

# Rounding the value, the mean and the scale, subtracting, and multiplying by a rounded reciprocal, with room to spare.
CALLER_ROUNDINGS = 8
# Covers a rational coefficient that is stored as the nearest float64.
STORED = Error(relative=2.0**-52)
FEWEST_SAMPLES, MOST_SAMPLES = 8, 1 << 20
SLOW_RUN = 2e-3  # seconds
RUNS_PER_SAMPLE = 20  # two for a pair, and most of the time is left for the search

Values = Sequence[Fraction | float] | Floats


class Subject(BoundModel):
    runtime_gap: float | None = None  # the largest seen between the analysed network and onnxruntime
    opaque = ""  # why nothing can be proved, for a check that goes on without proofs
    most_samples = MOST_SAMPLES  # fewer for a black box that is too slow to run them within the time limit

    @staticmethod
    def _vet(onnx: Model) -> None:
        onnx.check_size(onnx.output_names)

    @classmethod
    def of_any(
        cls, context: Context, name: str | None, data: "DataTable | None" = None, *, about: Collection[str] = ()
    ) -> Self:
        """As `of`, for a check that honours `inputs.codings`, and takes a model without a network as a black box.

        `about` has the names that the check reads. Outputs beside those are left out if they would prevent a proof.
        """
        subject = cls.of(context, name, data)
        if ports := subject._other_outputs(about, context):
            declared = context.models[subject.name].model_copy(update={"output_ports": ports})
            subject = cls.of(replace(context, models={**context.models, subject.name: declared}), name, data)
        if about and len(subject.tensors) > 1 and not subject.classes:
            subject._choose_outputs(about, context)
        subject.recode_for_proofs(subject.inputs.codings)
        if subject.opaque and context.options.budget is None:
            found = context.recall(f"samples of {subject.name}", lambda: subject._affordable_samples(context))
            subject.most_samples = max(int(found), FEWEST_SAMPLES)
        return subject

    def _affordable_samples(self, context: Context) -> int:
        ends = self.inputs.coded_ranges(context.domain)
        if context.stored is not None or None in ends:
            return MOST_SAMPLES
        rows = self.inputs.codings.nearest(np.array([[each[1] for each in ends if each]] * 2, float))
        with suppress(InputError):  # which the check reports where it matters
            if (seconds := min(timeit.repeat(lambda: self.run(rows), number=1, repeat=3)) / len(rows)) > SLOW_RUN:
                return int(min(context.options.timeout / seconds / RUNS_PER_SAMPLE, MOST_SAMPLES))
        return MOST_SAMPLES

    def _other_outputs(self, names: Collection[str], context: Context) -> list[str]:
        """The whole numbers beside the usual outputs, such as an action beside its Q-values, if only they are read."""
        declared, ports = context.models[self.name], map(self.onnx.port, self.onnx.all_output_names)
        found = [port.name for port in ports if port.name in names and port.size == 1 and port.dtype.kind in "iub"]
        if not found or declared.outputs or declared.output_ports or self.classes:
            return []
        taken = {name for each in (self.inputs, self.outputs) for at in range(len(each)) for name in each.spellings(at)}
        others = set(names) - set(self.inputs.names)
        return found if taken.isdisjoint(found) and taken.isdisjoint(others) else []

    def _choose_outputs(self, names: Collection[str], context: Context) -> None:
        with suppress(UnsupportedModel):
            self.recode_for_proofs(self.inputs.codings)
            if not self.opaque:
                return
        owners = np.repeat(self.tensors, [self.onnx.port(tensor).size for tensor in self.tensors]).tolist()
        read = {owner for index, owner in enumerate(owners) if not set(self.outputs.spellings(index)).isdisjoint(names)}
        if read and len(read) < len(self.tensors):
            kept, aliases = [index for index, owner in enumerate(owners) if owner in read], self.outputs.aliases
            self.outputs = replace(self.outputs.at(kept), aliases=tuple(aliases[index] for index in kept if aliases))
            self.tensors = [tensor for tensor in self.tensors if tensor in read]
            self.onnx = self.onnx.with_outputs(self.tensors)
            context.bind(f"model {self.name}", **self.facts())

    def recode_for_proofs(self, codings: Codings) -> None:
        """The network is then right only at the numbers that the codings allow."""
        self.inputs = replace(self.inputs, codings=codings)
        unscaled = (index for index in codings if not self.inputs.scales(index))
        self.onnx = self.onnx.with_codings(Codings({index: codings[index] for index in unscaled}))
        for cached in ("tensor_network", "network", "rounding_network"):
            vars(self).pop(cached, None)
        self._find_network()

    def _find_network(self) -> None:
        try:
            self.onnx.network_for(self.tensors)
            self.opaque = ""
        except UnsupportedModel as refusal:
            if any(kind != "f" and self.inputs.scales(index) for index, kind in enumerate(self.onnx.input_kinds)):
                raise  # how the caller rounds to an integer is not declared
            self.opaque = why_opaque(refusal, [self.onnx])

    def admit(self, rows: Floats, error: Callable[[str, int, int], InputError]) -> Floats:
        """Widen the codings to these rows, which come back with a code for each missing value."""
        codings, gaps = dict[int, Coding | None](), np.isnan(rows)
        for coding, inputs in self.inputs.codings.groups.items():
            own, (least, most) = rows[:, inputs], coding.limits
            if coding.whole and (wrong := (own % 1 > 0) | (own < least) | (own > most)).any():
                row, column = np.argwhere(wrong)[0]
                within = f" from {least} to {most}" if most < 2**31 else ""
                raise error(f"a whole number{within} is expected, not {own[row, column]:g}", row, inputs[column])
            codings |= dict.fromkeys(inputs, covering(coding, rows[:, inputs]))
        for index in np.flatnonzero(gaps.any(axis=0)).tolist():
            if self.inputs.scales(index):
                raise error("a value that is scaled cannot be missing", int(gaps[:, index].argmax()), index)
            codings[index] = covering(self.inputs.codings.get(index), rows[:, index])
        if not codings:
            return rows
        self.recode_for_proofs(Codings({index: coding for index, coding in codings.items() if coding}))
        return self.inputs.codings.nearest(np.where(gaps, -np.inf, rows))

    def black_box(self, run: Callable[[Floats], Floats] | None = None) -> BlackBox:
        """Of `run`, or else from the engineer's inputs to the output tensor."""
        element_type = np.float64 if self.inputs.is_scaled else self.element_type
        box = BlackBox(run or self.run_to_tensor, element_type, self.inputs.codings.nearest, self.opaque)
        return box if run else replace(box, gradient=self._gradient)

    def _gradient(self, point: Floats, weights: Floats) -> Floats | None:
        slopes = self.onnx.gradient(self.tensors, self.inputs.to_tensor(point), weights)
        return None if slopes is None else slopes / self.inputs.tensor_steps

    @property
    def element_type(self) -> type[np.floating]:
        return self.onnx.element_type if self.opaque else self.tensor_network.element_type

    @cached_property
    def input_types(self) -> list[np.dtype]:
        """The type of each input's port."""
        return [port.dtype for port in self.onnx.inputs for _ in range(port.size)]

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
        if exact := [index for each, inputs in self.onnx.codings.groups.items() if each.is_exact for index in inputs]:
            tensor[exact] = builder.combine("caller", [(1.0, builder.inputs[exact])])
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
        """[..., inputs]: a change of each value must be larger to count. A category and a missing value stay."""
        spacing = np.spacing(np.abs(self.inputs.to_tensor(values)).astype(self.element_type)).astype(np.float64)
        least = spacing / 2 * self.inputs.tensor_steps
        for coding, inputs in self.inputs.codings.groups.items():
            if coding.whole or coding.is_category:
                least[..., inputs] = np.inf if coding.is_category else np.nextafter(1, 0)
            if coding.missing:
                least[..., inputs] = np.where(values[..., inputs] < coding.missing.cut, np.inf, least[..., inputs])
        return np.asarray(least)

    def box(self, context: Context) -> Box:
        """The operating domain, which must bound every input. The import is compared with the runtime on it."""
        ranges = self.inputs.coded_ranges(context.domain)
        if None in ranges:
            raise self.lacks_a_range(ranges.index(None), context)
        box = [ends for ends in ranges if ends]
        self.check_import(box)
        return box

    def lacks_a_range(self, index: int, context: Context) -> InputError:
        name, known = self.inputs.names[index], self.onnx.categories.get(index)
        entry = f"{{values: [{listed(list(map(str, known)))}]}}" if known else "[lowest, highest]"
        return context.error(f"input '{name}' has no range; add `{name}: {entry}` to `domain`")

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

    def kernel_assumptions(self) -> tuple[str, ...]:
        """About its quantised and float16 layers; none for a model without any."""
        return () if self.opaque else self.onnx.assumptions_for(self.tensors)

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
