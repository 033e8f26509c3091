"""Binds the declarations of a VNN-LIB spec to ONNX models, which become one function from inputs to outputs."""

from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from encoders.axes import fits, free_axes, shapes_of_size
from encoders.builder import NetworkBuilder
from encoders.model import Model, Port
from encoders.network import ZERO, Floats, Network, Neurons
from encoders.precision import coarsest
from encoders.prune import prune
from specs.errors import InputError, UnsupportedModel, suggest
from specs.formula import Formula, Junction, renumbered, variables
from specs.query import Row
from specs.vnnlib.declarations import DeclaredNetwork, Tensor, Tensors
from specs.vnnlib.read import Vnnlib


@dataclass(frozen=True)
class Part:
    """One use of a model: the inputs that it reads, and the tensors that it gives (None: its outputs)."""

    model: Model
    inputs: Neurons
    tensors: tuple[str, ...] | None = None
    prefix: str = ""  # for its names, where there are several networks
    needed: tuple[str, ...] | None = None  # the tensors that the spec reads, if they are not all

    @property
    def network(self) -> Network:
        """Where a tensor that the spec does not read has no network, zeros take the place of all such tensors."""
        network = self.model.network_for(self.lowered)
        if self.lowered == self.given:
            return network
        neurons = np.split(network.outputs, np.cumsum([self.model.port(name).size for name in self.lowered]))
        own = dict(zip(self.lowered, neurons, strict=False))
        outputs = [own.get(name, np.full(self.model.port(name).size, ZERO)) for name in self.given]
        return replace(network, outputs=np.concatenate(outputs))

    @property
    def given(self) -> tuple[str, ...]:
        return self.model.output_names if self.tensors is None else self.tensors

    @property
    def lowered(self) -> tuple[str, ...]:
        try:
            self.model.network_for(self.given)
        except UnsupportedModel:
            return self.needed or self.given
        return self.given


class Assembly:
    """Inputs that a 2.0 spec asserts to be equal become one input, which spares the search a thin diagonal.

    `variables` maps the spec's variables to those of `violation`. Products of variables are the last outputs.
    """

    def __init__(self, spec: Vnnlib, models: Mapping[str, Model]) -> None:
        declared = spec.declarations
        if isinstance(declared, Tensors):
            parts = [_bind(network, declared, models, spec.file) for network in declared.networks.values()]
            inputs = _merged_inputs(spec.violation, parts)
        else:
            (model,) = models.values()
            model.check_size(model.output_names)
            model = _with_size(model, declared.input_count, spec.file, "declarations")
            _check_counts(spec, model)
            inputs = np.arange(declared.input_count)
            parts = [Part(model, inputs)]
        self.parts = [replace(part, inputs=inputs[part.inputs]) for part in parts]
        self.input_count = int(inputs.max()) + 1
        self.output_count = declared.output_count + len(spec.products)
        self.variables = np.append(inputs, self.input_count + np.arange(self.output_count))
        merged = self.input_count < len(inputs)
        self.violation = renumbered(spec.violation, self.variables.tolist()) if merged else spec.violation
        self._products = self.variables[np.array(spec.products, np.int64).reshape(-1, 2)]
        self.element_type = coarsest(part.model.element_type for part in parts)
        if any(len(part.given) > 1 for part in parts):
            self.parts = list(self._with_needed_tensors())

    def _with_needed_tensors(self) -> Iterator[Part]:
        read, start = {*variables(self.violation), *self._products.ravel().tolist()}, self.input_count
        for part in self.parts:
            needed = []
            for name in part.given:
                end = start + part.model.port(name).size
                needed += [] if read.isdisjoint(range(start, end)) else [name]
                start = end
            yield replace(part, needed=tuple(needed))

    @cached_property
    def network(self) -> Network:
        in_order = np.array_equal(self.parts[0].inputs, np.arange(self.input_count))
        if in_order and len(self.parts) == 1 and not len(self._products):
            return self.parts[0].network
        # A model that takes float64 may still compute, and overflow, in float32.
        builder = NetworkBuilder(self.input_count, coarsest(part.network.element_type for part in self.parts))
        outputs = [builder.embed(part.network, builder.inputs[part.inputs]) for part in self.parts]
        neurons = np.concatenate([builder.inputs, *outputs, np.zeros(len(self._products), np.int64)])
        for variable, (left, right) in enumerate(self._products, len(neurons) - len(self._products)):
            if left == right:
                product = builder.elementwise("product in the spec", "square", neurons[[left]])
            else:
                product = builder.product("product in the spec", neurons[[left]], neurons[[right]])
            neurons[variable] = product[0]
        return builder.build(neurons[self.input_count :])

    def run(self, points: Floats) -> Floats:
        outputs = [part.model.run(points[:, part.inputs], part.tensors) for part in self.parts]
        values = list(np.hstack([points, *outputs]).T)
        for left, right in self._products:
            values.append(values[left] * values[right])
        return np.column_stack(values[self.input_count :])

    def gradient(self, point: Floats, weights: Floats) -> Floats | None:
        """As `Model.gradient`, for a spec about one model without products of variables."""
        if len(self.parts) > 1 or len(self._products):
            return None
        (part,) = self.parts
        slopes = part.model.gradient(part.tensors or part.model.output_names, point[part.inputs], weights)
        return None if slopes is None else np.bincount(part.inputs, slopes, self.input_count).astype(float)

    def with_whole_numbers(self, points: Floats) -> Floats:
        points = points.copy()
        for part in self.parts:
            points[:, part.inputs] = part.model.with_whole_numbers(points[:, part.inputs])
        return points

    def replay(self, point: Floats) -> list[float | Fraction]:
        outputs = [part.model.replay(point[part.inputs], part.tensors) for part in self.parts]
        values = np.concatenate([point, *outputs]).tolist()
        for left, right in self._products:
            a, b = values[left], values[right]
            values.append(Fraction(a) * Fraction(b) if np.isfinite(float(a) * float(b)) else a * b)
        return values[self.input_count :]

    def idle_inputs(self) -> list[int]:
        """The inputs on which nothing that the spec mentions depends."""
        network = self.network
        relevant = prune(replace(network, outputs=network.variables[sorted(variables(self.violation))]))
        read = np.concatenate([relevant.outputs, *(layer.operands.ravel() for layer in relevant.layers)])
        return np.flatnonzero(~np.isin(network.inputs, read)).tolist()

    def with_models(self, change: Callable[[Part], Model]) -> "Assembly":
        other = copy(self)
        other.parts = [replace(part, model=change(part)) for part in self.parts]
        vars(other).pop("network", None)
        return other

    def compare(self, lower: Floats, upper: Floats) -> float:
        """The largest gap between a lowered model and onnxruntime, on points of the boxes [box, input]."""
        return max(p.model.compare(lower[:, p.inputs], upper[:, p.inputs], p.lowered) for p in self.parts)


def _with_size(model: Model, count: int, file: str, place: str) -> Model:
    """The number of inputs that a spec declares states the length of a free axis."""
    axes = [axis for axis in free_axes(model.inputs) if axis.port not in model.shapes]
    if count != model.input_count and not axes:
        axes = [axis for axis in model.free_axes() if axis.port not in model.shapes]
    if not axes:
        return model
    if (shapes := shapes_of_size(model.inputs, axes, count)) is None:
        cause = f"{count} inputs do not give one length to {' and '.join(map(str, axes[:3]))} of {model.name}"
        raise InputError(f"{cause}; declare the input's shape, as VNN-LIB 2.0 does, or a plan's `shapes`", file, place)
    return model.with_shapes(shapes)


def _with_declared_shapes(model: Model, network: DeclaredNetwork, file: str) -> Model:
    tensors = network.having("input")
    named = {tensor.node or port.name: tensor for tensor, port in zip(tensors, model.inputs, strict=False)}
    free = {axis.port for axis in free_axes(model.inputs)}
    shapes = {
        port.name: shape
        for port in model.inputs
        if port.name in free and port.name in named
        for shape in ((1, *named[port.name].shape), named[port.name].shape)  # with a batch axis or without
        if fits(port, shape)
    }
    model = model.with_shapes(shapes) if shapes else model
    count = sum(tensor.size for tensor in tensors)
    return _with_size(model, count, file, f"network {network.name}")


def _check_counts(spec: Vnnlib, model: Model) -> None:
    for role, declared, actual in (
        ("input", spec.declarations.input_count, model.input_count),
        ("output", spec.declarations.output_count, model.output_count),
    ):
        if declared != actual:
            cause = f"the spec declares {declared} {role}(s), but {model.name} has {actual}"
            raise InputError(cause, spec.file, "declarations")


def _bind(network: DeclaredNetwork, declared: Tensors, models: Mapping[str, Model], file: str) -> Part:
    original = network
    while original.equal_to:
        original = declared.networks[original.equal_to]
    model = models[original.name]
    nodes = [tensor.node for tensor in network.having("hidden", "output")]
    model.check_size(list(filter(None, nodes)) if all(nodes) else model.output_names)
    model = _with_declared_shapes(model, network, file)
    try:
        ports = dict(_ports(network, model))
        for tensor, port in ports.items():
            _check_port(tensor, port, model)
        if (twin := models.get(network.isomorphic_to or "")) and _structure(model) != _structure(twin):
            raise InputError(f"{model.name} does not have the same operators as network {network.isomorphic_to}")
    except InputError as error:
        raise InputError(error.cause, file, f"network {network.name}") from None
    feeds = {ports[tensor].name: declared.variables[tensor.name] for tensor in network.having("input")}
    if missing := [port.name for port in model.inputs if port.name not in feeds]:
        raise InputError(f"the input '{missing[0]}' of {model.name} is not declared", file, f"network {network.name}")
    tensors = tuple(ports[tensor].name for tensor in network.having("hidden", "output"))
    plain = tensors == tuple(port.name for port in model.outputs)
    inputs = np.concatenate([feeds[port.name] for port in model.inputs])
    return Part(model, inputs, None if plain else tensors, f"{network.name}/" if len(declared.networks) > 1 else "")


def _ports(network: DeclaredNetwork, model: Model) -> Iterator[tuple[Tensor, Port]]:
    """A tensor names its node, or else stands for the model's input or output at the same position."""
    for role, ports in (("input", model.inputs), ("output", model.outputs)):
        tensors, by_name = network.having(role), {port.name: port for port in ports}
        if len(tensors) != len(ports) and (role == "input" or any(tensor.node is None for tensor in tensors)):
            raise InputError(f"{len(tensors)} {role}(s) are declared, but {model.name} has {len(ports)}")
        for position, tensor in enumerate(tensors):
            if tensor.node is not None and tensor.node not in by_name:
                raise InputError(f"{model.name} has no {role} '{tensor.node}'; {suggest(tensor.node, by_name)}")
            yield tensor, ports[position] if tensor.node is None else by_name[tensor.node]
    for tensor in network.having("hidden"):
        yield tensor, model.port(str(tensor.node))


def _check_port(tensor: Tensor, port: Port, model: Model) -> None:
    """Axes of length 1 do not count: published queries declare [5] for an input of [1,1,1,5]."""
    if tensor.shape != (port.size,) and [n for n in tensor.shape if n != 1] != [n for n in port.shape if n != 1]:
        raise InputError(f"{tensor.name} has shape {list(tensor.shape)}, but {list(port.shape)} in {model.name}")
    if tensor.element_type not in ("real", actual := np.dtype(port.dtype).name):
        raise InputError(f"{tensor.name} is declared as {tensor.element_type}, but is {actual} in {model.name}")


def _structure(model: Model) -> dict[str, int]:
    return {name: count for name, count in model.operators.items() if name not in ("Constant", "Identity")}


def _merged_inputs(violation: Formula, parts: list[Part]) -> Neurons:
    """A number for each declared input, the same for inputs of one element type that are asserted to be equal."""
    kinds = {int(variable): part.model.element_type for part in parts for variable in part.inputs}
    rows = violation.parts if isinstance(violation, Junction) and violation.conjunction else ()
    at_most = set()  # (a, b) where a <= b is asserted
    for row in rows:
        if isinstance(row, Row) and len(row.terms) == 2 and not row.bound and not row.strict:
            (a, p), (b, q) = row.terms
            if p == -q and a in kinds and kinds[a] is kinds.get(b):
                at_most.add((a, b) if p > 0 else (b, a))
    leaders = list(range(len(kinds)))  # for union-find

    def first_equal(variable: int) -> int:
        while leaders[variable] != variable:
            leaders[variable] = leaders[leaders[variable]]
            variable = leaders[variable]
        return variable

    for a, b in at_most:
        if (b, a) in at_most:
            first, second = sorted((first_equal(a), first_equal(b)))
            leaders[second] = first
    return np.unique(list(map(first_equal, range(len(kinds)))), return_inverse=True)[1]
