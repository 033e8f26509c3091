"""An ONNX model: its ports and hashes, its execution on onnxruntime, and its network for the engine."""

import os
from collections import Counter
from collections.abc import Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from encoders.axes import FreeAxis, Shapes, free_axes
from encoders.builder import ATTACK_ROOM
from encoders.categories import file_categories
from encoders.comparison import CheckedImport
from encoders.evaluate import input_gradient, neuron_values
from encoders.importer import check_stored_weights, lower
from encoders.labels import ClassifierGraph
from encoders.model_file import SideFiles, parse_model
from encoders.network import Floats, Network
from encoders.precision import coarsest
from encoders.protobuf import messages, type_name
from encoders.runtime import Port, Runtime, Sessions, input_ports
from encoders.spans import consecutive
from specs.codings import Coding, Codings
from specs.errors import InputError, UnsupportedModel, suggest
from specs.files import MAX_MODEL_BYTES, FilePath, read_bytes, sha256

if TYPE_CHECKING:
    import onnx

ModelSource: TypeAlias = "FilePath | bytes | onnx.ModelProto | Model"

UNNAMED = "model"


def load_model(source: ModelSource) -> "Model":
    """Read a model from a file, which may be gzipped, or from memory."""
    if isinstance(source, Model):
        return source
    if isinstance(source, str | os.PathLike):
        return Model(read_bytes(source, MAX_MODEL_BYTES), os.fspath(source), SideFiles(Path(source)))
    if isinstance(source, messages.ModelProto):
        source = source.SerializeToString()
    if not isinstance(source, bytes):
        raise InputError(f"a model must be a path, bytes or an onnx.ModelProto, not {type(source).__name__}")
    return Model(source, UNNAMED, {})


class Model:
    """Inputs and outputs are flat vectors: the ports' values in order, each in row-major order."""

    def __init__(
        self,
        content: bytes,
        name: str,
        side_files: dict[str, bytes],
        shapes: Shapes | None = None,
        codings: Codings | None = None,
    ) -> None:
        self.content, self.name = content, name
        self._whole, self.outline, self._weights, self.upgraded = parse_model(content, name, side_files)
        self.side_files = dict(side_files)
        self.classifier_graph = ClassifierGraph(self.outline.graph, self._weights)
        self._set_shapes(shapes or {})
        if codings is not None:
            self._set_codings(codings)

    def _set_shapes(self, shapes: Shapes) -> None:
        self.shapes = dict(shapes)
        self.inputs = input_ports(self.outline, self.name, shapes)
        self.input_count = sum(port.size for port in self.inputs)
        self.categories = file_categories(self.outline, self._whole, self.inputs)
        self._set_codings(Codings())

    def _set_codings(self, codings: Codings) -> None:
        """Text that has no coding gets the file's categories, to run with."""
        self.codings, ports = codings, []
        for port, span in zip(self.inputs, consecutive(port.size for port in self.inputs), strict=True):
            own = {}
            for element, index in enumerate(range(span.start, span.stop) if codings or port.dtype == object else ()):
                if index in codings:
                    own[element] = codings[index]
                elif port.dtype == object:
                    text = Coding.of_text(list(map(str, self.categories.get(index, [""]))))
                    own[element] = replace(text, whole=False)  # which keeps a proof from relying on it
            ports.append(replace(port, codings=Codings(own)))
        self.inputs, example = tuple(ports), np.zeros((1, self.input_count))
        for index, (first, *_) in self.categories.items():
            example[0, index] = 0 if isinstance(first, str) else first
        self._sessions = Sessions(self.outline, self._whole, self.name, self.inputs, example)
        self._runtimes: dict[tuple[str, ...], Runtime] = {}
        self._imports: dict[tuple[str, ...], CheckedImport | UnsupportedModel] = {}
        self._guides: dict[tuple[str, ...], Network | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.content, self.name, self.side_files, self.shapes, self.codings
        return Model, arguments, {"output_names": self.output_names}

    def with_outputs(self, names: Sequence[str]) -> "Model":
        """The same model, whose flat outputs are these alone."""
        other = copy(self)
        other.output_names = tuple(names)
        return other

    def with_shapes(self, shapes: Shapes) -> "Model":
        """The same model, with these lengths for the free axes of its inputs."""
        other = copy(self)
        other._set_shapes(self.shapes | dict(shapes))
        return other

    def with_codings(self, codings: Codings) -> "Model":
        """The same model for inputs that take only these numbers. Its network is right at those alone."""
        if not codings and not self.codings:
            return self
        other = copy(self)
        other._set_codings(codings)
        return other

    @property
    def example(self) -> Floats:
        """[1, inputs]: zeros, but for a known category where the file lists some."""
        return self._sessions.example

    def __copy__(self) -> "Model":
        """Shares the parsed file, which `__reduce__` would read again."""
        other = object.__new__(Model)
        vars(other).update(vars(self))
        return other

    def free_axes(self) -> list[FreeAxis]:
        """Those besides the batch. A first axis along which the graph combines values is no batch, unless so named."""
        axes, with_first = free_axes(self.inputs), free_axes(self.inputs, first_is_batch=False)
        if axes == with_first:
            return axes
        from encoders.batching import may_act_along_first_axis

        mixed = self._sessions.row_layout.mixed if may_act_along_first_axis(self.outline.graph) else set()
        return axes if mixed.isdisjoint(self.all_output_names) else with_first

    def lengths(self) -> list[str]:
        """In words, the length that each free axis was given."""
        axes = (axis for axis in free_axes(self.inputs, first_is_batch=False) if axis.port in self.shapes)
        lengths = {axis: self.shapes[axis.port][axis.position] for axis in axes}
        stated = {axis: length for axis, length in lengths.items() if axis.position or length > 1} or lengths
        return [f"{axis} is of length {length}" for axis, length in stated.items()]

    @cached_property
    def proto(self) -> "messages.ModelProto":
        """The model with a copy of its weights. `outline` has all else, and costs no memory."""
        return messages.ModelProto.FromString(self._whole)

    @cached_property
    def sha256(self) -> str:
        return sha256(self.content)

    @property
    def hashes(self) -> dict[str, str]:
        return {Path(self.name).name: self.sha256} | {name: sha256(data) for name, data in self.side_files.items()}

    @property
    def all_output_names(self) -> tuple[str, ...]:
        return tuple(value.name for value in self.outline.graph.output)

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        """What VNN-LIB's flat Y holds, and a plan's outputs by default: the floating-point ones, if there are any."""
        outputs = self.outline.graph.output
        labels = ("int", "uint", "bool", "object")
        scores = [value for value in outputs if not type_name(value.type.tensor_type.elem_type).startswith(labels)]
        return tuple(value.name for value in scores or outputs)

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._runtime(None).ports

    @property
    def output_count(self) -> int:
        return sum(port.size for port in self.outputs)

    @property
    def element_type(self) -> type[np.floating]:
        """The type whose every value all floating-point inputs can hold."""
        return coarsest(port.dtype.type for port in self.inputs if port.dtype.kind == "f")

    @property
    def takes_integers(self) -> bool:
        return any(port.dtype.kind != "f" for port in self.inputs)

    def with_whole_numbers(self, rows: Floats) -> Floats:
        """The nearest rows that integer inputs can hold. A run would truncate any others, or wrap them around."""
        columns = [rows[:, span] for span in consecutive(port.size for port in self.inputs)]
        for index, port in enumerate(self.inputs):
            if port.dtype.kind in "iub":
                ends = (0, 1) if port.dtype.kind == "b" else (np.iinfo(port.dtype).min, np.iinfo(port.dtype).max)
                columns[index] = np.clip(np.rint(columns[index]), *ends)
        return np.hstack(columns)

    @property
    def input_kinds(self) -> str:
        """NumPy's letter for each input's kind of type: `f` for floating point, `O` for text."""
        return "".join(port.dtype.kind * port.size for port in self.inputs)

    @property
    def takes_missing_values(self) -> bool:
        """Whether the graph has a node that is meant for NaN."""
        return any(name in ("Imputer", "IsNaN") or name.startswith("TreeEnsemble") for name in self.operators)

    @property
    def operators(self) -> Counter[str]:
        return Counter(node.op_type for node in self.outline.graph.node)

    @cached_property
    def class_labels(self) -> list[str] | list[int]:
        """The classes in the order of their scores, where the file names them."""
        return self.classifier_graph.classes()

    def port(self, tensor: str) -> Port:
        """An input, an output or a hidden tensor."""
        ports = self.outputs if tensor in self.output_names else self.inputs
        return next((port for port in ports if port.name == tensor), None) or self._runtime([tensor]).ports[0]

    def run(self, inputs: ArrayLike, tensors: Sequence[str] | None = None) -> Floats:
        """The outputs, or else the named tensors, of each row. Rows run together may round unlike `replay`."""
        return self._runtime(tensors).run(self._rows(inputs))

    def replay(self, point: ArrayLike, tensors: Sequence[str] | None = None) -> Floats:
        """One input run alone: this is what decides whether a counterexample is real."""
        return self._runtime(tensors).replay(self._rows(np.reshape(point, (1, -1)))[0])

    def tensors(self, point: ArrayLike, tensors: Sequence[str]) -> list[np.ndarray]:
        """Of one run, each in its own shape and type, for outputs whose size depends on the input."""
        return self._sessions.run(tensors, self._rows(np.reshape(point, (1, -1))))

    @property
    def network(self) -> Network:
        return self.network_for(self.output_names)

    def network_for(self, tensors: Sequence[str]) -> Network:
        """The network whose outputs are these tensors, once it has matched onnxruntime on sample inputs."""
        return self._import(tensors).network

    def gradient(self, tensors: Sequence[str], point: Floats, weights: Floats) -> Floats | None:
        """Of `weights @ tensors` at one input, or None if the model cannot be lowered. It only guides a search.

        So its network may be larger than one for proofs, and is not compared with onnxruntime.
        """
        if (key := tuple(tensors)) not in self._guides:
            try:
                self.check_size(key)
                ports = self._runtime(key).ports
                self._guides[key] = lower(self.outline, self._weights, self.inputs, ports, ATTACK_ROOM).network
            except UnsupportedModel:
                self._guides[key] = None
        if (network := self._guides[key]) is None:
            return None
        seeds = np.bincount(network.outputs, weights, network.size).astype(float)
        return input_gradient(network, neuron_values(network, point[None]), seeds[None])[0]

    def assumptions_for(self, tensors: Sequence[str] | None = None) -> tuple[str, ...]:
        """What the network takes for granted about the kernels of quantised and float16 layers."""
        return self._import(tensors).assumptions

    def compare(self, lower: ArrayLike, upper: ArrayLike, tensors: Sequence[str] | None = None) -> float:
        """The largest gap between the network and onnxruntime on points of some boxes. Too large a gap is refused."""
        return self._import(tensors).compare(lower, upper)

    def check_size(self, tensors: Sequence[str]) -> None:
        """Refuse a model with too many weights for a proof, without the seconds that onnxruntime takes to load it."""
        try:
            check_stored_weights(self.outline.graph, self._weights, tensors)
        except UnsupportedModel as refusal:
            raise UnsupportedModel(refusal.cause, self.name) from None

    def _import(self, tensors: Sequence[str] | None) -> CheckedImport:
        key = self.output_names if tensors is None else tuple(tensors)
        if key not in self._imports:
            try:
                self.check_size(key)
                runtime = self._runtime(key)
                self._imports[key] = CheckedImport(self.name, self.outline, self._weights, self.inputs, runtime)
            except UnsupportedModel as refusal:
                self._imports[key] = type(refusal)(refusal.cause, self.name, refusal.place)
        if isinstance(imported := self._imports[key], UnsupportedModel):
            raise imported
        return imported

    def _rows(self, inputs: ArrayLike) -> Floats:
        rows = np.atleast_2d(np.asarray(inputs))
        if (width := int(np.prod(rows.shape[1:]))) != self.input_count:
            raise InputError(f"the model takes {self.input_count} input values, not {width}", self.name)
        return rows.reshape(len(rows), width)

    def _runtime(self, tensors: Sequence[str] | None) -> Runtime:
        key = self.output_names if tensors is None else tuple(tensors)
        if key not in self._runtimes:
            known = [name for node in self.outline.graph.node for name in node.output]
            known += [*self.all_output_names, *(port.name for port in self.inputs)]
            if unknown := sorted(set(key).difference(known)):
                raise InputError(f"the model has no tensor '{unknown[0]}'; {suggest(unknown[0], known)}", self.name)
            self._runtimes[key] = Runtime(self._sessions, key, self.classifier_graph.classes)
        return self._runtimes[key]
