"""One ONNX node as a lowering function sees it: operands, attributes, and the arithmetic to build with."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from encoders.builder import MAX_OPERANDS
from encoders.lowering.coded import DiscreteValues
from encoders.lowering.rounding import RoundingBuilder
from encoders.network import Floats, Neurons
from encoders.protobuf import attribute_value, messages, to_tensor
from encoders.runtime import Session
from encoders.whole import WholeNeurons
from specs.errors import UnsupportedModel

MAX_STEPS = 2000


@dataclass(frozen=True)
class Tensor:
    """A constant's values, or the neurons of a tensor that depends on the inputs."""

    array: NDArray
    variable: bool = False
    producer: "Node | None" = field(default=None, compare=False, repr=False)
    integer: np.dtype | None = field(default=None, kw_only=True)  # its type, if neurons hold integers or truth values
    element: str = ""  # of a variable tensor whose type is float16 or a quantised integer


@dataclass
class LoweringState:
    """What all nodes of one model share."""

    model: "messages.ModelProto"
    opset: int
    math: RoundingBuilder
    mixed: bool  # whether float64 tensors occur in a network that is charged float32's errors
    discrete: DiscreteValues
    steps: int = 0  # unrolled so far
    assumptions: dict[str, None] = field(default_factory=dict)  # about the runtime, in order and each once

    @cached_property
    def is_whole(self) -> WholeNeurons:
        return WholeNeurons(len(self.math.inputs), self.math.layers)

    def missing_below(self, x: Neurons) -> Floats:
        """For each neuron, the value below which it stands for NaN, or -inf."""
        return self.discrete.missing_below(x)


class Node:
    # Once it is lowered:
    result: Tensor  # its first output
    made: range  # the neurons that it added

    def __init__(
        self,
        proto: "messages.NodeProto",
        operands: Sequence[Tensor | UnsupportedModel | None],
        state: LoweringState,
        lower_subgraph: Callable[["messages.GraphProto", Sequence[Tensor]], list[Tensor]],
    ) -> None:
        self.lower_subgraph = lower_subgraph
        self.proto, self.operands, self.state = proto, operands, state
        self.opset, self.math = state.opset, state.math
        self.operator = proto.op_type
        self.name = proto.name or next(iter(proto.output), proto.op_type)
        self.place = f"node '{self.name}' ({proto.op_type})"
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

    def takes_type_of(self, constant: NDArray) -> None:
        """Note that the result has a constant's floating-point type, which no input or Cast may have shown."""
        if self.math.element_type is np.float32:
            self.state.mixed |= constant.dtype == np.float64
        elif constant.dtype != np.float64:
            self.refuse(f"it gives {constant.dtype}, which the rest of the model does not use")

    def take_steps(self, count: int) -> None:
        self.state.steps += count
        if self.state.steps > MAX_STEPS:
            self.refuse(f"the model unrolls to more than the limit of {MAX_STEPS:,} steps")

    def has(self, index: int) -> bool:
        return index < len(self.operands) and self.operands[index] is not None

    def tensor(self, index: int) -> Tensor:
        operand = self.operands[index] if self.has(index) else None
        if isinstance(operand, UnsupportedModel):
            raise operand
        return operand or self.refuse(f"operand {index + 1} is missing")

    def is_variable(self, index: int) -> bool:
        return self.has(index) and self.tensor(index).variable

    def neurons(self, index: int = 0) -> Neurons:
        """An operand as neurons, even if it is a constant."""
        return self.as_neurons(self.tensor(index))

    def as_neurons(self, tensor: Tensor) -> Neurons:
        return tensor.array if tensor.variable else self.math.constant(self.name, tensor.array)

    def alike(self, indices: Sequence[int]) -> tuple[list[NDArray], bool]:
        """Operands as constants or, if any is variable, as neurons; and which of the two."""
        variable = any(self.is_variable(index) for index in indices)
        return [self.neurons(index) if variable else self.constant(index) for index in indices], variable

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

    def execute(self, stand_ins: Mapping[int, NDArray] | None = None) -> list[NDArray]:
        """Run this node alone on onnxruntime. Each operand is a constant, or has a stand-in by its index."""
        arrays = {
            name: stand_ins[index] if stand_ins and index in stand_ins else self.constant(index)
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
        source = self.state.model
        model = messages.ModelProto(graph=graph, opset_import=source.opset_import, ir_version=max(source.ir_version, 4))
        results = dict(zip(outputs, Session(model.SerializeToString()).run(outputs, {}), strict=True))
        self.unread.clear()
        return [results.get(name, np.empty(0)) for name in self.proto.output]


# A bare array is neurons. An UnsupportedModel stands for an output that is refused only if something needs it.
Result = Neurons | Tensor | UnsupportedModel
Lowering = Callable[[Node], Result | Sequence[Result]]
