"""Reads operator set 6, which older releases of MATLAB export and onnxruntime does not run, as operator set 7."""

from typing import NoReturn

from encoders.protobuf import DEFAULT_DOMAINS, attribute_value, messages, subgraphs
from specs.errors import InputError

OLD, NEW = 6, 7
UPGRADED = "6, analysed and run as its equal in operator set 7"
ADVICE = "export the model again with a later one, in MATLAB by `exportONNXNetwork(net, file, OpsetVersion=13)`"
# Operator set 7 broadcasts from the last axis, as these did without an `axis`.
BROADCASTING = {"Add", "And", "Div", "Equal", "Gemm", "Greater", "Less", "Mul", "Or", "Pow", "Sub", "Xor"}
WITH_MODES = {"BatchNormalization", "Dropout"}
REDEFINED = {"GRU", "LSTM", "PRelu", "RNN", "Upsample"}


def upgrade(proto: "messages.ModelProto", name: str) -> bool:
    """Rewrite a model of operator set 6 in place, or refuse it if that takes a guess. False for any other model."""
    entry = next((each for each in proto.opset_import if each.domain in DEFAULT_DOMAINS), None)
    if entry is None or entry.version != OLD:
        return False
    entry.version, nodes, flattened = NEW, [], {}
    for node in proto.graph.node:
        settings = {item.name: attribute_value(item) for item in node.attribute}
        if node.op_type in REDEFINED or subgraphs(node) or (node.op_type in BROADCASTING and "axis" in settings):
            _refuse(node, "it has no equal in later operator sets", name)
        if node.op_type in WITH_MODES and not settings.get("is_test"):
            _refuse(node, "it is in training mode", name)
        if node.op_type == "Gemm" and node.input and node.output and not settings.get("transA"):
            flattened[node.input[0]], rows = node, f"{node.output[0]} (rows)"
            nodes.append(messages.NodeProto(op_type="Flatten", input=node.input[:1], output=[rows]))
            node.input[0] = rows
        for index in reversed(range(len(node.attribute))):
            if node.attribute[index].name in ("broadcast", "is_test"):
                del node.attribute[index]
        nodes.append(node)
    ordered = messages.GraphProto(node=nodes)
    proto.graph.ClearField("node")
    proto.graph.node.extend(ordered.node)
    if flattened:
        _require_one_order(proto, flattened, name)
    return True


def _require_one_order(proto: "messages.ModelProto", flattened: dict[str, "messages.NodeProto"], name: str) -> None:
    """MATLAB gives Gemm a tensor such as [1, 1, 1, n]. With two long axes, their order would be a guess."""
    from onnx import load_from_string, shape_inference

    graph = shape_inference.infer_shapes(load_from_string(proto.SerializeToString())).graph
    shapes = {
        value.name: value.type.tensor_type.shape.dim for value in (*graph.input, *graph.value_info, *graph.output)
    }
    for tensor, node in flattened.items():
        if not (shape := shapes.get(tensor)) or sum(axis.dim_value != 1 for axis in shape[1:]) > 1:
            _refuse(node, "its operand is not known to be a matrix or a vector", name)


def _refuse(node: "messages.NodeProto", cause: str, name: str) -> NoReturn:
    place = f"node '{node.name or next(iter(node.output), '')}' ({node.op_type})"
    raise InputError(f"the model has operator set {OLD}, and {cause}; {ADVICE}", name, place)
