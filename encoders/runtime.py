"""Runs a model on onnxruntime: flat rows in, flat rows out."""

import math
import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from encoders.network import Floats
from encoders.protobuf import all_nodes, messages, set_outputs, type_name
from encoders.spans import consecutive
from specs.codings import Codings
from specs.errors import InputError

if TYPE_CHECKING:
    from encoders.batching import RowLayout, Tensors

# How rows reach onnxruntime: alone, as a batch, or through a Scan that runs the model on each in turn.
Stacking = Literal["one row", "first axis", "scan"]

MAX_INPUTS = 5_000_000
MAX_LOOP_SECONDS = 1.0  # of processor time, for one run of a model with a Loop: nothing else would end it
SMALLEST_BATCH = 16  # fewer rows are quicker one by one
BATCH_VALUES = 1 << 18  # input values in one batch
LARGEST_BATCH = 4096


@dataclass(frozen=True)
class Port:
    """A tensor of one run. `declared` has the dimensions as written; in `shape` a free one is 1 unless stated."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    declared: tuple[int | str, ...] = ()
    codings: Codings = field(default_factory=Codings, compare=False)  # of an input's elements

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def values(self, rows: Floats) -> NDArray:
        """[rows, size] as onnxruntime takes them: the nearest that each coding allows, and codes as text or NaN."""
        rows = self.codings.nearest(rows)
        if self.dtype == object:
            texts = np.full(rows.shape, "", object)
            for coding, elements in self.codings.groups.items():
                texts[:, elements] = np.array(coding.labels, object)[np.nan_to_num(rows[:, elements]).astype(int)]
            return texts
        for coding, elements in self.codings.groups.items():
            if coding.missing:
                rows[:, elements] = np.where(rows[:, elements] < coding.missing.cut, np.nan, rows[:, elements])
        with np.errstate(all="ignore"):
            return np.ascontiguousarray(rows, self.dtype)


def nearest_inputs(ports: Sequence[Port], rows: Floats) -> Floats:
    """The nearest rows that the ports' codings allow. Columns after theirs stay."""
    moved = rows.copy()
    for port, span in zip(ports, consecutive(port.size for port in ports), strict=True):
        moved[:, span] = port.codings.nearest(rows[:, span])
    return moved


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

    def __init__(self, content: bytes, name: str | None = None, loops: bool = False, save_optimised: str = "") -> None:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = 1
        options.optimized_model_filepath = save_optimised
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


class Sessions:
    """A model's sessions on onnxruntime, each loaded once. `proto` may lack the weights that `content` has.

    `example` [1, inputs] is a row that the model runs on.
    """

    def __init__(
        self, proto: "messages.ModelProto", content: bytes, name: str, inputs: Sequence[Port], example: Floats
    ) -> None:
        self.example = example
        self.proto, self.name, self.inputs, self._content = proto, name, inputs, content
        self._declared = {value.name for value in proto.graph.output}
        self._loaded: dict[tuple[Stacking, tuple[str, ...]], Session] = {}

    def run(self, tensors: Sequence[str], rows: Floats, stacking: Stacking = "one row") -> list[NDArray]:
        results = self._session(tensors, stacking).run(tensors, self._feeds(rows, stacking))
        for name, result in zip(tensors, results, strict=True):
            if not isinstance(result, np.ndarray):
                raise InputError("only tensors are supported, not sequences or maps", self.name, f"output '{name}'")
        return results

    @cached_property
    def row_layout(self) -> "RowLayout":
        """Empty for a model that does not run on rows stacked along the first axis."""
        from encoders.batching import PROBED_ROWS, RowAnalysis, RowLayout

        rows = np.repeat(self.example, PROBED_ROWS, axis=0)
        feeds = [self._feeds(rows[:1], "one row"), self._feeds(rows, "first axis")]
        try:
            return RowAnalysis(self._edited((), "first axis"), feeds, self._trace).layout()
        except RuntimeFailure:
            return RowLayout(set(), set())

    def _trace(self, proto: "messages.ModelProto", feeds: Sequence["Tensors"]) -> list["Tensors"]:
        tensors = [name for node in proto.graph.node for name in node.output if name]
        set_outputs(proto.graph, tensors)
        session = self._load(proto.SerializeToString())
        runs = [dict(zip(tensors, session.run(tensors, dict(each)), strict=True)) for each in feeds]
        if not all(isinstance(value, np.ndarray) for value in runs[0].values()):
            raise RuntimeFailure("the model computes sequences or maps", self.name)
        return [{**each, **run} for each, run in zip(feeds, runs, strict=True)]

    def _feeds(self, rows: Floats, stacking: Stacking) -> dict[str, NDArray]:
        feeds, spans = {}, consecutive(port.size for port in self.inputs)
        for port, span in zip(self.inputs, spans, strict=True):
            shapes = {"one row": port.shape, "first axis": (-1, *port.shape[1:]), "scan": (-1, *port.shape)}
            name = _stacked(port.name) if stacking == "scan" else port.name
            feeds[name] = port.values(rows[:, span]).reshape(shapes[stacking])
        return feeds

    def _session(self, tensors: Sequence[str], stacking: Stacking) -> Session:
        if stacking == "first axis" and all(isinstance(port.declared[0], str) for port in self.inputs):
            stacking = "one row"  # the model takes them as it is
        hidden = tuple(name for name in tensors if name not in self._declared)
        if (key := (stacking, hidden)) not in self._loaded:
            plain = all(value.type.HasField("tensor_type") for value in self.proto.graph.output)
            as_it_is = plain and key == ("one row", ())
            content = self._content if as_it_is else self._edited(hidden, stacking).SerializeToString()
            self._loaded[key] = self._load(content)
        return self._loaded[key]

    def _load(self, content: bytes) -> Session:
        nodes = (node for graph in (self.proto.graph, *self.proto.functions) for node in all_nodes(graph))
        return Session(content, self.name, loops=any(node.op_type == "Loop" for node in nodes))

    def _edited(self, tensors: Sequence[str], stacking: Stacking) -> "messages.ModelProto":
        """The model with these tensors as further outputs, and ZipMap's input in place of its maps."""
        proto = messages.ModelProto.FromString(self._content)
        graph = proto.graph
        for node in graph.node:
            if node.op_type == "ZipMap":
                node.CopyFrom(messages.NodeProto(op_type="Identity", input=node.input, output=node.output))
        set_outputs(graph, [*(value.name for value in graph.output), *tensors])
        fed = {port.name for port in self.inputs}
        for value in graph.input:
            if stacking == "first axis" and value.name in fed and value.type.tensor_type.shape.dim:
                value.type.tensor_type.shape.dim[0].dim_param = "rows"
        if stacking == "scan":
            graph.CopyFrom(_scan_over_rows(graph, fed))
        return proto


def _stacked(tensor: str) -> str:
    return f"{tensor} of all rows"


def _scan_over_rows(graph: "messages.GraphProto", fed: Collection[str]) -> "messages.GraphProto":
    """A graph in which onnxruntime itself runs this one on each row in turn. Inputs and outputs gain a first axis."""
    inputs = [value for value in graph.input if value.name in fed]
    body = messages.GraphProto(name="row", node=graph.node, input=inputs, output=graph.output)
    body.initializer.extend(graph.initializer)
    outer = messages.GraphProto(name="rows", output=graph.output)
    for value in inputs:
        outer.input.add(name=_stacked(value.name)).type.tensor_type.elem_type = value.type.tensor_type.elem_type
    results = [_stacked(f"result {value.name}") for value in graph.output]
    scan = outer.node.add(op_type="Scan", input=[value.name for value in outer.input], output=results)
    scan.attribute.add(name="body", type="GRAPH", g=body)
    scan.attribute.add(name="num_scan_inputs", type="INT", i=len(inputs))
    for result, value in zip(results, graph.output, strict=True):
        outer.node.add(op_type="Identity", input=[result], output=[value.name])
    return outer


class Runtime:
    """Computes the named tensors, outputs or hidden, of a model. Text becomes its position in `classes`."""

    def __init__(self, sessions: Sessions, tensors: Sequence[str], classes: Callable[[], Sequence[str | int]]) -> None:
        self._sessions, self._tensors, self._classes = sessions, list(tensors), classes
        self.example = sessions.example

    @cached_property
    def ports(self) -> tuple[Port, ...]:
        """Found by a run, since files often omit or misstate the shapes of outputs."""
        declared = {value.name: _dimensions(value) for value in self._sessions.proto.graph.output}
        results = self._sessions.run(self._tensors, self.example)
        pairs = zip(self._tensors, results, strict=True)
        return tuple(Port(name, result.shape, result.dtype, declared.get(name, ())) for name, result in pairs)

    def replay(self, point: Floats) -> Floats:
        """One row, run alone on the model as it is."""
        return self._run(point[None], "one row")[0]

    def run(self, rows: Floats) -> Floats:
        """[B, inputs] -> [B, values]. No row can influence another."""
        if len(rows) == 0:
            return np.empty((0, sum(port.size for port in self.ports)))
        if len(rows) >= SMALLEST_BATCH and self.stacking != "one row":
            step = min(max(BATCH_VALUES // rows.shape[1], 1), LARGEST_BATCH)
            blocks = (rows[first : first + step] for first in range(0, len(rows), step))
            try:
                return np.concatenate([self._run(block, self.stacking) for block in blocks])
            except RuntimeFailure:  # runs of one row either work, or say what is wrong with the model as it is
                self.stacking = "one row"
        return np.array([self.replay(row) for row in rows])

    @cached_property
    def stacking(self) -> Stacking:
        """The quickest way to run many rows that keeps them apart."""
        return "first axis" if self._sessions.row_layout.apart.issuperset(self._tensors) else "scan"

    def _run(self, rows: Floats, stacking: Stacking) -> Floats:
        results = self._sessions.run(self._tensors, rows, stacking)
        numbers = [self._class_numbers(result) if result.dtype == object else result for result in results]
        return np.concatenate([result.reshape(len(rows), -1) for result in numbers], axis=1, dtype=np.float64)

    def _class_numbers(self, labels: NDArray) -> NDArray:
        numbers = {label: number for number, label in enumerate(self._classes())}
        if not numbers.keys() >= set(labels.flat):
            raise InputError("the model gives text that is not one of its class labels", self._sessions.name)
        return np.array([numbers[label] for label in labels.flat])


def input_ports(proto: "messages.ModelProto", name: str, shapes: Mapping[str, tuple[int, ...]]) -> tuple[Port, ...]:
    """The inputs that a caller feeds. Some exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in proto.graph.initializer}
    ports = []
    for value in proto.graph.input:
        if value.name in weights:
            continue
        tensor, place = value.type.tensor_type, f"input '{value.name}'"
        if not tensor.HasField("shape"):
            raise InputError("it must be a tensor with a declared shape", name, place)
        if not re.fullmatch(r"float(16|32|64)|u?int(8|16|32|64)|bool|object", element := type_name(tensor.elem_type)):
            raise InputError(f"inputs must be numbers or text, not {element}", name, place)
        declared = _dimensions(value)
        shape = shapes.get(value.name) or tuple(1 if isinstance(length, str) else length for length in declared)
        ports.append(Port(value.name, shape, np.dtype(element), declared))
    if not 0 < sum(port.size for port in ports) <= MAX_INPUTS:
        raise InputError(f"a model must have from 1 to {MAX_INPUTS:,} input values", name)
    return tuple(ports)


def _dimensions(value: "messages.ValueInfoProto") -> tuple[int | str, ...]:
    return tuple(
        dim.dim_value if dim.dim_value > 0 else dim.dim_param or "?" for dim in value.type.tensor_type.shape.dim
    )
