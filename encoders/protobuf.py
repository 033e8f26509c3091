"""ONNX's message classes, and their contents as Python values."""

from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray


def _generated_module() -> Any:
    """The onnx package's own classes without the rest of it, which would add a sixth to a small proof's time."""
    package = find_spec("onnx")
    spec = PathFinder.find_spec("onnx_ml_pb2", package.submodule_search_locations) if package else None
    if spec is None or spec.loader is None:
        raise ModuleNotFoundError("No module named 'onnx'", name="onnx")
    module = module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


if TYPE_CHECKING:
    import onnx as messages
else:
    messages = _generated_module()

_TYPE_NAMES = {"FLOAT": "float32", "DOUBLE": "float64", "STRING": "object"}
_NATIVE = {"float16", "float32", "float64", "bool"} | {f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)}
_NAME_FIELDS = {"name", "input", "output", "op_type", "domain", "dim_param", "producer_name", "producer_version"}
DEFAULT_DOMAINS = ("", "ai.onnx")
STANDARD_DOMAINS = (*DEFAULT_DOMAINS, "ai.onnx.ml")


def type_name(element: int) -> str:
    """NumPy's name for an ONNX element type."""
    types = messages.TensorProto.DataType
    name = types.Name(element) if element in types.values() else "UNDEFINED"
    return _TYPE_NAMES.get(name, name.lower())


def raw_array(tensor: "messages.TensorProto", raw: bytes | memoryview) -> NDArray:
    return np.frombuffer(raw, np.dtype(type_name(tensor.data_type)).newbyteorder("<")).reshape(tuple(tensor.dims))


def to_array(tensor: "messages.TensorProto") -> NDArray:
    name, shape = type_name(tensor.data_type), tuple(tensor.dims)
    if name in _NATIVE and tensor.HasField("raw_data"):
        return raw_array(tensor, tensor.raw_data)
    if listed := {"float32": tensor.float_data, "int64": tensor.int64_data}.get(name):
        return np.array(listed, name).reshape(shape)
    from onnx import numpy_helper

    return numpy_helper.to_array(tensor)


def to_tensor(name: str, array: NDArray) -> "messages.TensorProto":
    if array.dtype.name in _NATIVE:
        onnx_name = {ours: theirs for theirs, ours in _TYPE_NAMES.items()}.get(array.dtype.name, array.dtype.name)
        element = messages.TensorProto.DataType.Value(onnx_name.upper())
        return messages.TensorProto(name=name, data_type=element, dims=array.shape, raw_data=array.tobytes())
    from onnx import numpy_helper

    return numpy_helper.from_array(array, name)


def attribute_value(attribute: "messages.AttributeProto") -> Any:
    kind = messages.AttributeProto.AttributeType.Name(attribute.type).lower()
    if kind == "tensor":
        return to_array(attribute.t)
    if kind == "string":
        return attribute.s.decode()
    if kind == "strings":
        return [text.decode() for text in attribute.strings]
    if kind in ("ints", "floats"):
        return list(getattr(attribute, kind))
    return getattr(attribute, {"int": "i", "float": "f", "graph": "g"}.get(kind, kind))


def attributes(node: "messages.NodeProto") -> dict[str, Any]:
    return {attribute.name: attribute_value(attribute) for attribute in node.attribute}


def subgraphs(node: "messages.NodeProto") -> list["messages.GraphProto"]:
    return [graph for item in node.attribute for graph in ([item.g] if item.HasField("g") else item.graphs)]


def all_nodes(graph: "messages.GraphProto | messages.FunctionProto") -> list["messages.NodeProto"]:
    return [*graph.node, *(inner for node in graph.node for body in subgraphs(node) for inner in all_nodes(body))]


def names_read(node: "messages.NodeProto") -> list[str]:
    """A node's operands, and the names that its subgraphs may take from outside, which count as read twice."""
    names = [name for name in node.input if name]
    for graph in subgraphs(node):
        inside = [name for inner in graph.node for name in names_read(inner)] + [value.name for value in graph.output]
        names += 2 * list(dict.fromkeys(inside))
    return names


def set_outputs(graph: "messages.GraphProto", tensors: Iterable[str]) -> None:
    """Without types or shapes, which onnxruntime infers."""
    del graph.output[:], graph.value_info[:]
    graph.output.extend(messages.ValueInfoProto(name=name) for name in dict.fromkeys(tensors))


def stored_tensors(message: Any) -> Iterator["messages.TensorProto"]:
    """Every tensor in a model, those of subgraphs and functions too. Raises UnicodeError on a damaged name."""
    if isinstance(message, messages.TensorProto):
        yield message  # listing its fields would copy its weights
        return
    for field, value in message.ListFields():
        if field.message_type:
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from stored_tensors(child)
        elif field.name in _NAME_FIELDS and not (isinstance(value, str) or all(isinstance(x, str) for x in value)):
            raise UnicodeError  # protobuf hands over text that is not UTF-8 as bytes
