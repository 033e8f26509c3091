"""A plan's model bound to its ONNX file, and run on rows in the engineer's units. It pickles, and names no file."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from analyses.binding.quantities import Quantities
from analyses.context import Context
from encoders.network import Arithmetic, Floats, Network
from specs.plan.models import Variable

if TYPE_CHECKING:
    from encoders.model import Model
    from specs.tables.table import DataTable


@dataclass(frozen=True)
class LabelOutput:
    """The output in which a classifier gives its own decision."""

    tensor: str
    follows_scores: bool  # the graph shows it to be the class with the highest output, or a single output's side
    threshold: Fraction | None = None  # for a single output that it follows: above this, it is the second class


@dataclass
class BoundModel:
    """`inputs`, `outputs` and `classes` are in the order of the file's tensors, whatever the plan's order."""

    name: str
    onnx: "Model"
    tensors: list[str]  # those that hold the outputs
    inputs: Quantities
    outputs: Quantities
    scores: str | None  # `probabilities` or `logits`, for a classifier that is declared as one
    classes: list[str] | None
    arithmetic: Arithmetic
    label: LabelOutput | None = None

    @classmethod
    def of(cls, context: Context, name: str | None, data: "DataTable | None" = None) -> Self:
        """The model of that name, or the plan's only one. Rows of `data` can settle the length of a free axis."""
        from encoders.model import load_model

        name = context.model_name(name)
        declared = context.models[name]
        onnx = load_model(context.source(declared.path))
        cls._vet(onnx)

        def named(variables: list[Variable] | None, count: int, key: str, letter: str) -> Quantities:
            if not variables:
                return Quantities.numbered(letter, count)
            if (size := sum(variable.size for variable in variables)) != count:
                raise context.model_error(name, f"model '{name}' has {count} {key}, but the plan names {size}", key)
            return Quantities.of(variables)

        inputs = named(declared.inputs, onnx.input_count, "inputs", "X")
        if isinstance(declared.outputs, list):
            scores, outputs = None, named(declared.outputs, onnx.output_count, "outputs", "Y")
        else:
            first = int(onnx.output_count == 1 and len(declared.classes or []) == 2)
            variables = [Variable(name=each) for each in (declared.classes or [])[first:]]
            scores, outputs = declared.outputs, named(variables, onnx.output_count, "classes", "Y")
        classes = declared.classes or list(map(str, onnx.class_labels)) or None
        return cls(name, onnx, list(onnx.output_names), inputs, outputs, scores, classes, context.options.arithmetic)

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

    def decisions(self, rows: Floats) -> NDArray[np.int64]:
        """What the label output says for each row: a position in `classes`, or without classes the label itself."""
        assert self.label is not None
        return self.onnx.run(self.inputs.to_tensor(rows), [self.label.tensor])[:, 0].astype(np.int64)
