"""Replaces discontinuous nodes by constants where they provably cannot switch on the input region.

Steps prove such nodes directly. This is for a result that no layer can take, such as the start of a Slice.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from analyses.engine.bounds import neuron_bounds
from encoders.model import Model
from encoders.network import Arithmetic, Floats
from encoders.protobuf import DEFAULT_DOMAINS, messages, to_array, to_tensor

Box = tuple[Any, Any]  # the lower and the upper bounds of the inputs

# Each rises or falls with its first operand and goes the other way with its second, so two corners decide it.
MONOTONE: dict[str, Callable[..., Any]] = {
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
    "Equal": lambda a, b: np.sign(a - b),
    "Floor": np.floor,
    "Ceil": np.ceil,
    "Round": np.rint,
    "Sign": np.sign,
    "Cast": np.trunc,
}
WHOLE_TYPES = ("BOOL", *(f"{sign}INT{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64)))
LARGEST_EXACT = 2.0**53


def frozen(model: Model, box: Box, arithmetic: Arithmetic) -> Model:
    """A model that equals `model` on the box. Nodes that may switch there stay as they are."""
    varying = {port.name for port in model.inputs}
    for index, node in enumerate(model.outline.graph.node):
        if node.op_type in ("Shape", "Size") or varying.isdisjoint(node.input):
            continue
        if _is_step(node) and (value := _steady_value(model, node, box, arithmetic)) is not None:
            proto = messages.ModelProto.FromString(model.proto.SerializeToString())
            tensor = messages.AttributeProto(name="value", type="TENSOR", t=to_tensor(node.output[0], value))
            constant = messages.NodeProto(op_type="Constant", output=node.output, attribute=[tensor])
            proto.graph.node[index].CopyFrom(constant)
            model = Model(proto.SerializeToString(), model.name, {}, model.shapes)
        else:
            varying.update(node.output)
    return model


def _is_step(node: "messages.NodeProto") -> bool:
    targets = {messages.TensorProto.DataType.Name(each.i) for each in node.attribute if each.name == "to"}
    return node.op_type in MONOTONE and node.domain in DEFAULT_DOMAINS and targets.issubset(WHOLE_TYPES)


def _steady_value(model: Model, node: "messages.NodeProto", box: Box, arithmetic: Arithmetic) -> np.ndarray | None:
    kind = model.port(node.output[0]).dtype
    function = np.sign if node.op_type == "Cast" and kind.kind == "b" else MONOTONE[node.op_type]
    (low, high), *others = ranges = [_range(model, name, box, arithmetic) for name in node.input]
    if not all((np.abs(end) < LARGEST_EXACT).all() for ends in ranges for end in ends):
        return None
    value = np.asarray(function(low, *(ends[1] for ends in others)))
    if not np.array_equal(value, function(high, *(ends[0] for ends in others))):
        return None
    if kind.kind == "b":
        return np.asarray(value == 0 if node.op_type == "Equal" else value != 0)
    with np.errstate(invalid="ignore"):
        return value.astype(kind) if kind.kind in "iuf" and np.array_equal(value.astype(kind), value) else None


def _range(model: Model, tensor: str, box: Box, arithmetic: Arithmetic) -> tuple[Floats, Floats]:
    for stored in model.proto.graph.initializer:
        if stored.name == tensor:
            return (to_array(stored).astype(np.float64),) * 2
    network, shape = model.network_for([tensor]), model.port(tensor).shape
    low, high = neuron_bounds(network, *box, arithmetic)
    return low[network.outputs].reshape(shape), high[network.outputs].reshape(shape)
