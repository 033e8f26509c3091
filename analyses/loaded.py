"""A plan's model with its ONNX file loaded, run on rows in the engineer's units. It pickles, and names no file."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from analyses.context import Context
from analyses.model import Quantities
from encoders.network import Arithmetic, Floats, Network
from specs.errors import suggest

if TYPE_CHECKING:
    from encoders.model import Model


@dataclass
class LoadedModel:
    name: str
    onnx: "Model"
    tensors: list[str]  # those that hold the outputs
    inputs: Quantities
    outputs: Quantities
    scores: str | None
    classes: list[str] | None
    arithmetic: Arithmetic

    @classmethod
    def of(cls, context: Context, name: str | None) -> Self:
        from encoders.model import load_model

        declared = context.model(name)
        onnx = load_model(declared.source)
        cls._vet(onnx)
        quantities = declared.inputs(onnx.input_count), declared.outputs(onnx.output_count)
        classes = declared.classes or list(map(str, onnx.class_labels)) or None
        tensors, arithmetic = list(onnx.output_names), context.options.arithmetic
        return cls(declared.name, onnx, tensors, *quantities, declared.scores, classes, arithmetic)

    @staticmethod
    def _vet(onnx: "Model") -> None:
        """The place to refuse a model before onnxruntime loads it."""

    @cached_property
    def tensor_network(self) -> Network:
        """From the input tensor to the output tensor."""
        return self.onnx.network_for(self.tensors)

    def run(self, rows: Floats) -> Floats:
        """[rows, inputs] -> [rows, outputs], on onnxruntime."""
        return self.outputs.from_tensor(self.onnx.run(self.inputs.to_tensor(rows), self.tensors))


def positions(quantities: Quantities, name: str, context: Context, key: str) -> list[int]:
    """The elements that a name, or the name of a whole group, stands for."""
    labels = zip(quantities.names, quantities.groups, strict=True)
    if found := [index for index, own in enumerate(labels) if name in own]:
        return found
    raise context.error(f"unknown name '{name}'; {suggest(name, quantities.names)}", key)


def chosen(quantities: Quantities, names: Sequence[str] | None, context: Context, key: str) -> list[int]:
    """The elements that some names stand for, or without names all of them."""
    if names is None:
        return list(range(len(quantities)))
    return sorted({index for name in names for index in positions(quantities, name, context, key)})
