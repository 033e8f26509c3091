"""One ONNX node as a lowering function sees it: operands, attributes, and the arithmetic to build with."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from encoders.builder import MAX_OPERANDS
from encoders.lowering.arithmetic import Arithmetic
from encoders.network import Neurons
from encoders.protobuf import attribute_value, messages, to_tensor
from encoders.runtime import Session
from specs.errors import UnsupportedModel


@dataclass(frozen=True)
class Tensor:
    """A constant's values, or the neurons of a tensor that depends on the inputs."""

    array: NDArray
    variable: bool = False


@dataclass(frozen=True)
class Context:
    """What all nodes of one model share."""

    model: "messages.ModelProto"
    opset: int
    arithmetic: Arithmetic
    mixed: bool  # whether float64 tensors occur in a network that is charged float32's errors


class Node:
    def __init__(self, proto: "messages.NodeProto", operands: Sequence[Tensor | None], context: Context) -> None:
        self.proto, self.operands, self.context = proto, operands, context
        self.opset, self.math = context.opset, context.arithmetic
        self.name = node_name(proto)
        self.unread = {attribute.name for attribute in proto.attribute}

    def attribute(self, name: str, default: Any = None) -> Any:
        """An attribute that no lowering function asks for makes the node a refusal."""
        self.unread.discard(name)
        return next((attribute_value(item) for item in self.proto.attribute if item.name == name), default)

    def ignore(self, *names: str) -> None:
        self.unread.difference_update(names)

    def require(self, name: str, *allowed: Any) -> Any:
        """An attribute that must have one of these values, of which the first is its default."""
        if (value := self.attribute(name, allowed[0])) not in allowed:
            self.refuse(f"{name}={value} is not supported")
        return value

    def refuse(self, cause: str) -> NoReturn:
        raise UnsupportedModel(cause)

    def check_size(self, shape: tuple[int, ...]) -> None:
        if math.prod(shape) > MAX_OPERANDS:
            self.refuse(f"its result has more than the limit of {MAX_OPERANDS:,} values")

    def has(self, index: int) -> bool:
        return index < len(self.operands) and self.operands[index] is not None

    def tensor(self, index: int) -> Tensor:
        operand = self.operands[index] if self.has(index) else None
        return operand or self.refuse(f"operand {index + 1} is missing")

    def is_variable(self, index: int) -> bool:
        return self.has(index) and self.tensor(index).variable

    def neurons(self, index: int = 0) -> Neurons:
        """An operand as neurons, even if it is a constant."""
        operand = self.tensor(index)
        return operand.array if operand.variable else self.math.constant(self.name, operand.array)

    def constant(self, index: int, default: Any = None) -> Any:
        if self.is_variable(index):
            self.refuse(f"its operand '{self.proto.input[index]}' depends on the inputs, and must be a constant")
        return self.tensor(index).array if self.has(index) else default

    def floats(self, index: int, default: Any = None) -> Any:
        value = self.constant(index, default)
        return None if value is None else np.asarray(value, np.float64)

    def setting(self, name: str, index: int, default: Any = None) -> Any:
        """What older operator sets give as an attribute and newer ones as an operand."""
        return self.constant(index).tolist() if self.has(index) else self.attribute(name, default)

    def execute(self, first: NDArray | None = None) -> list[NDArray]:
        """Run this node alone on onnxruntime. Its operands are constants, with `first` in place of the first."""
        arrays = {
            name: first if index == 0 and first is not None else self.constant(index)
            for index, name in enumerate(self.proto.input)
            if name
        }
        outputs = [name for name in self.proto.output if name]
        graph = messages.GraphProto(
            name=self.name,
            node=[self.proto],
            initializer=[to_tensor(name, array) for name, array in arrays.items()],
            output=[messages.ValueInfoProto(name=name) for name in outputs],
        )
        source = self.context.model
        model = messages.ModelProto(graph=graph, opset_import=source.opset_import, ir_version=max(source.ir_version, 4))
        results = dict(zip(outputs, Session(model.SerializeToString()).run(outputs, {}), strict=True))
        self.unread.clear()
        return [results.get(name, np.empty(0)) for name in self.proto.output]


# A bare array is neurons. An UnsupportedModel stands for an output that is refused only if something needs it.
Result = Neurons | Tensor | UnsupportedModel
Lowering = Callable[[Node], Result | Sequence[Result]]


def node_name(proto: "messages.NodeProto") -> str:
    return proto.name or next(iter(proto.output), proto.op_type)
