"""Runs a model on onnxruntime: flat rows in, flat rows out."""

import math
import re
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from encoders.network import Floats
from encoders.protobuf import all_nodes, messages, type_name
from specs.errors import InputError

MAX_INPUTS = 5_000_000
MAX_LOOP_SECONDS = 1.0  # of processor time, for one run of a model with a Loop: nothing else would end it
SMALLEST_BATCH = 16  # fewer rows are quicker one by one
BATCH_VALUES = 1 << 18  # input values in one batch
LARGEST_BATCH = 4096


@dataclass(frozen=True)
class Port:
    """A tensor of one run. `declared` has the dimensions as written; in `shape` a dynamic input dimension is 1."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    declared: tuple[int | str, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class RuntimeFailure(InputError):
    """onnxruntime rejected the model or its inputs."""


@contextmanager
def _time_limit() -> Iterator[Any]:
    """Options that end a run that takes too long. Processor time does not depend on how busy the machine is."""
    import onnxruntime

    options, ended = onnxruntime.RunOptions(), threading.Event()
    deadline = time.process_time() + MAX_LOOP_SECONDS

    def watch() -> None:
        while not ended.wait(MAX_LOOP_SECONDS / 10):
            options.terminate = time.process_time() > deadline

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield options
    finally:
        ended.set()


class Session:
    """One thread, so that results do not depend on the machine's cores and forking is safe."""

    def __init__(self, content: bytes, name: str | None = None, loops: bool = False) -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        self._name, self._loops = name, loops
        try:
            self._session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=0)
        except Exception as error:  # its exceptions share no narrower base
            raise self._failure("load", error) from error

    def run(self, tensors: Sequence[str], feeds: dict[str, NDArray]) -> list[Any]:
        with _time_limit() if self._loops else nullcontext() as options:
            try:
                return list(self._session.run(tensors, feeds, options))
            except Exception as error:
                if options and options.terminate:
                    cause = f"a Loop has not ended within the limit of {MAX_LOOP_SECONDS:g} s for one run"
                    raise RuntimeFailure(cause, self._name) from error
                raise self._failure("run", error) from error

    def _failure(self, action: str, error: Exception) -> RuntimeFailure:
        cause = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : |/\S+\.(cc|h):\d+ .*?\) ", "", str(error))
        return RuntimeFailure(f"onnxruntime cannot {action} the model: {' '.join(cause.split())}", self._name)


class Runtime:
    """Computes the named tensors, outputs or hidden, of a model. `proto` may lack the weights that `content` has."""

    def __init__(self, proto: "messages.ModelProto", content: bytes, name: str, tensors: Sequence[str]) -> None:
        self._proto, self._content, self._name, self._tensors = proto, content, name, list(tensors)
        self._inputs = input_ports(proto, name)
        self._ends = np.cumsum([port.size for port in self._inputs]).tolist()
        self._batches = True

    @cached_property
    def ports(self) -> tuple[Port, ...]:
        """Found by a run, since files often omit or misstate the shapes of outputs."""
        declared = {value.name: _dimensions(value) for value in self._proto.graph.output}
        results = self._execute(self._single, np.zeros((1, self._ends[-1])))
        pairs = zip(self._tensors, results, strict=True)
        return tuple(Port(name, result.shape, result.dtype, declared.get(name, ())) for name, result in pairs)

    def replay(self, point: Floats) -> Floats:
        """One row, run alone on the model as it is."""
        return self._flat(self._execute(self._single, point[None]), 1)[0]

    def run(self, rows: Floats) -> Floats:
        """[B, inputs] -> [B, values]."""
        if len(rows) >= SMALLEST_BATCH and self._batches:
            if (results := self._run_batched(rows)) is not None:
                return results
            self._batches = False
        if len(rows) == 0:
            return np.empty((0, sum(port.size for port in self.ports)))
        return np.array([self.replay(row) for row in rows])

    def _run_batched(self, rows: Floats) -> Floats | None:
        """None unless the first axis proves to be a batch axis: rows run together must match rows run alone."""
        step = min(max(BATCH_VALUES // rows.shape[1], 1), LARGEST_BATCH)
        blocks = [rows[first : first + step] for first in range(0, len(rows), step)]
        try:
            results = np.concatenate([self._flat(self._execute(self._batched, block), len(block)) for block in blocks])
        except (RuntimeFailure, ValueError):
            return None
        sample = np.linspace(0, len(rows) - 1, 5).astype(int)
        alone = np.array([self.replay(rows[index]) for index in sample])
        if alone.shape[1] != results.shape[1]:
            return None
        tolerance = 1e-5 * np.abs(alone[np.isfinite(alone)]).max(initial=0.0)
        return results if np.allclose(results[sample], alone, 1e-4, tolerance, equal_nan=True) else None

    @cached_property
    def _single(self) -> Session:
        graph = self._proto.graph
        plain = {value.name for value in graph.output if value.type.HasField("tensor_type")}
        return self._session(self._content if plain.issuperset(self._tensors) else self._edited(batch=False))

    @cached_property
    def _batched(self) -> Session:
        if all(port.declared and isinstance(port.declared[0], str) for port in self._inputs):
            return self._single
        return self._session(self._edited(batch=True))

    def _session(self, content: bytes) -> Session:
        nodes = (node for graph in (self._proto.graph, *self._proto.functions) for node in all_nodes(graph))
        return Session(content, self._name, loops=any(node.op_type == "Loop" for node in nodes))

    def _edited(self, *, batch: bool) -> bytes:
        """The model with the wanted tensors as outputs, ZipMap's input in place of its maps, and a free first axis."""
        proto = messages.ModelProto.FromString(self._content)
        graph = proto.graph
        for node in graph.node:
            if node.op_type == "ZipMap":
                node.CopyFrom(messages.NodeProto(op_type="Identity", input=node.input, output=node.output))
        names = dict.fromkeys([*(value.name for value in graph.output), *self._tensors])
        del graph.output[:], graph.value_info[:]
        graph.output.extend(messages.ValueInfoProto(name=name) for name in names)
        fed = {port.name for port in self._inputs}
        for value in graph.input:
            if batch and value.name in fed and value.type.tensor_type.shape.dim:
                value.type.tensor_type.shape.dim[0].dim_param = "rows"
        return proto.SerializeToString()

    def _execute(self, session: Session, rows: Floats) -> list[NDArray]:
        feeds = {}
        with np.errstate(all="ignore"):
            for port, end in zip(self._inputs, self._ends, strict=True):
                shape = port.shape if len(rows) == 1 else (-1, *port.shape[1:])
                feeds[port.name] = np.ascontiguousarray(rows[:, end - port.size : end], port.dtype).reshape(shape)
        results = session.run(self._tensors, feeds)
        for name, result in zip(self._tensors, results, strict=True):
            if not isinstance(result, np.ndarray):
                raise InputError("only tensors are supported, not sequences or maps", self._name, f"output '{name}'")
        return results

    def _flat(self, results: list[NDArray], rows: int) -> Floats:
        if rows > 1 and any(result.ndim == 0 or len(result) % rows for result in results):
            raise ValueError("the first axis does not follow the batch")
        numbers = [self._class_numbers(result) if result.dtype == object else result for result in results]
        return np.concatenate([result.reshape(rows, -1) for result in numbers], axis=1, dtype=np.float64)

    def _class_numbers(self, labels: NDArray) -> NDArray:
        numbers = {label: number for number, label in enumerate(class_labels(self._proto))}
        if not numbers.keys() >= set(labels.flat):
            raise InputError("the model gives text that is not one of its class labels", self._name)
        return np.array([numbers[label] for label in labels.flat])


def input_ports(proto: "messages.ModelProto", name: str) -> tuple[Port, ...]:
    """The inputs that a caller feeds. Some exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in proto.graph.initializer}
    ports = []
    for value in proto.graph.input:
        if value.name in weights:
            continue
        tensor, place = value.type.tensor_type, f"input '{value.name}'"
        if not tensor.HasField("shape"):
            raise InputError("it must be a tensor with a declared shape", name, place)
        if not re.fullmatch(r"float(16|32|64)|u?int(8|16|32|64)|bool", element := type_name(tensor.elem_type)):
            raise InputError(f"inputs must be numbers, not {element.replace('object', 'text')}", name, place)
        declared = _dimensions(value)
        shape = tuple(1 if isinstance(length, str) else length for length in declared)
        ports.append(Port(value.name, shape, np.dtype(element), declared))
    if not 0 < sum(port.size for port in ports) <= MAX_INPUTS:
        raise InputError(f"a model must have from 1 to {MAX_INPUTS:,} input values", name)
    return tuple(ports)


def class_labels(proto: "messages.ModelProto") -> list[str] | list[int]:
    """The classes that a scikit-learn style classifier names, in the order of its scores."""
    for node in reversed(proto.graph.node):
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels_"):
                return list(attribute.ints) or _texts(attribute.strings)
        if node.op_type == "ArrayFeatureExtractor":
            for tensor in proto.graph.initializer:
                if tensor.name == node.input[0] and tensor.string_data:
                    return _texts(tensor.string_data)
    return []


def _texts(labels: Sequence[bytes]) -> list[str]:
    return [label.decode(errors="replace") for label in labels]


def _dimensions(value: "messages.ValueInfoProto") -> tuple[int | str, ...]:
    return tuple(
        dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in value.type.tensor_type.shape.dim
    )
