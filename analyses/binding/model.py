"""A plan's model bound to its ONNX file, and run on rows in the engineer's units. It pickles, and names no file."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from analyses.binding.codings import bind_codings, coding_facts
from analyses.binding.declaration import DeclarationReader
from analyses.binding.image_input import ImageInput, image_shapes
from analyses.binding.ports import listed
from analyses.binding.quantities import Quantities
from analyses.binding.shapes import with_lengths
from analyses.context import Context
from encoders.axes import shape_text
from encoders.labels import LabelOutput
from encoders.network import Arithmetic, Floats, Network
from encoders.old_operator_set import UPGRADED
from encoders.runtime import Port
from encoders.spans import consecutive
from specs.codings import Codings
from specs.errors import InputError

if TYPE_CHECKING:
    from encoders.model import Model
    from specs.tables.table import DataTable

MOST_PORTS = 24  # in a record, and as many names for each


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
    reordered: bool = False  # whether the plan lists the inputs in another order than the file
    image: ImageInput | None = None

    @classmethod
    def of(cls, context: Context, name: str | None, data: "DataTable | None" = None) -> Self:
        """The model of that name, or the plan's only one. Rows of `data` can settle the length of a free axis."""
        from encoders.model import load_model

        name = context.model_name(name)
        declared, error = context.models[name], partial(context.model_error, name)
        onnx = load_model(context.source(declared.path))
        cls._vet(onnx)
        if declared.image and not declared.shapes:
            declared = declared.model_copy(update={"shapes": image_shapes(declared.image, onnx.inputs)})
        reader = DeclarationReader(name, declared, with_lengths(onnx, declared, data, error), error)
        taken = {variable.name for other in context.models.values() for variable in other.inputs or ()}
        model = cls(
            name,
            reader.onnx.with_outputs(reader.tensors),
            reader.tensors,
            reader.inputs(context.domain, context.settings, taken),
            reader.outputs(),
            declared.outputs if isinstance(declared.outputs, str) else None,
            reader.classes,
            context.options.arithmetic,
            reader.label(),
        )
        if declared.image:
            model.image = ImageInput.of(declared.image, model.onnx.inputs, error)
            model.inputs = model.image.quantities()
        listed_names = [variable.name for variable in declared.inputs or ()]
        model.reordered = listed_names not in ([], list(dict.fromkeys(model.inputs.groups)))
        model.recode(bind_codings(model.onnx, model.inputs, context.domain, context.domain_error))
        context.bind(f"model {name}", **model.facts(), **coding_facts(model.inputs, model.onnx, context.domain))
        return model

    def recode(self, codings: Codings) -> None:
        """Only text needs its coding to be run. No proof can rest on that, since it is not said to be whole."""
        self.inputs = replace(self.inputs, codings=codings)
        text = {index: replace(coding, whole=False) for index, coding in codings.items() if coding.labels}
        self.onnx = self.onnx.with_codings(Codings(text))

    def admit(self, rows: Floats, error: Callable[[str, int, int], InputError]) -> Floats:
        """Rows of data, as this model takes them. `error` takes a cause, a row and an input."""
        return rows

    def facts(self) -> dict[str, object]:
        """What was bound, for a record."""
        facts: dict[str, object] = {
            "inputs": _by_port(self.onnx.inputs, self.inputs),
            "outputs": _by_port([self.onnx.port(name) for name in self.tensors], self.outputs),
        }
        if self.image:
            facts["image"] = self.image.describe()
        if self.onnx.shapes:
            facts["free_lengths"] = self.onnx.lengths()
        if self.onnx.upgraded:
            facts["operator_set"] = UPGRADED
        if self.classes:
            facts["classes"] = listed(self.classes)
            if (stored := list(map(str, self.onnx.class_labels))) not in ([], self.classes):
                facts["classes_in_file"] = listed(stored)
        if self.label:
            facts["label_output"] = self.label.tensor
        return facts

    @staticmethod
    def _vet(onnx: "Model") -> None:
        """The place to refuse a model before onnxruntime loads it."""

    @cached_property
    def tensor_network(self) -> Network:
        """From the input tensor to the output tensor."""
        return self.onnx.network_for(self.tensors)

    def run(self, rows: Floats) -> Floats:
        """[rows, inputs] -> [rows, outputs], on onnxruntime."""
        return self.outputs.from_tensor(self.run_to_tensor(rows))

    def run_to_tensor(self, rows: Floats) -> Floats:
        """The same with the outputs as their tensors hold them."""
        return self.onnx.run(self.inputs.to_tensor(rows), self.tensors)

    def decisions(self, rows: Floats) -> NDArray[np.int64]:
        """What the label output says for each row: a position in `classes`, or without classes the label itself."""
        assert self.label is not None
        return self.decided(self.onnx.run(self.inputs.to_tensor(rows), [self.label.tensor])[:, 0])

    def decided(self, values: Floats) -> NDArray[np.int64]:
        """The same from the values of the label output."""
        assert self.label is not None
        is_text = self.onnx.port(self.label.tensor).dtype.kind == "O"  # which the run has already made a position
        labels, codes = np.unique(values, return_inverse=True)
        known = self._label_values(labels.tolist(), is_text)
        for label in labels.tolist():
            if label not in known:
                cause = f"its output '{self.label.tensor}' gives {label:g}, which is not one of its classes"
                raise InputError(cause, self.onnx.name)
        return np.array([known[label] for label in labels.tolist()], np.int64)[codes]

    def _label_values(self, seen: Sequence[float], is_text: bool) -> dict[float, int]:
        """The decision that each value of the label output stands for."""
        stored = self.onnx.class_labels
        if stored and not is_text and isinstance(stored[0], int):
            return {int(label): position for position, label in enumerate(stored)}
        if self.classes is None:
            return {label: int(label) for label in seen if label.is_integer()}
        assert self.label is not None
        # A graph that computes its label in some other way gives the values that the plan lists.
        by_position = stored or self.label.follows_scores or self.onnx.classifier_graph.is_position(self.label.tensor)
        if not by_position and all(re.fullmatch(r"-?\d+", name) for name in self.classes):
            return {int(name): position for position, name in enumerate(self.classes)}
        return {position: position for position in range(len(self.classes))}


def _by_port(ports: Sequence[Port], quantities: Quantities) -> list[str]:
    """Such as `state [1, 2]: gap, speed`, for the first few ports."""
    lines = []
    for port, span in zip(ports[:MOST_PORTS], consecutive(port.size for port in ports), strict=False):
        names = quantities.names[span]
        shown = ", ".join(names) if len(names) <= MOST_PORTS else f"{names[0]} to {names[-1]}"
        lines.append(f"{port.name} {shape_text(port.shape)}: {shown}")
    return lines + ([f"and {len(ports) - MOST_PORTS:,} more"] if len(ports) > MOST_PORTS else [])
