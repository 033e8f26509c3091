"""The model that a statistical check is about."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from analyses.binding.data import run_on_images
from analyses.binding.labels import Codes
from analyses.binding.model import BoundModel
from analyses.binding.model_inputs import input_columns
from analyses.binding.quantities import Quantities, positions
from analyses.context import Context
from encoders.model import Model
from encoders.network import Floats
from specs.errors import InputError, suggest
from specs.tables.images import ImageTable
from specs.tables.table import DataTable


class Subject:
    def __init__(self, context: Context, name: str | None, data: DataTable | None = None) -> None:
        self._context = context
        model = self.model = BoundModel.of(context, name, data)
        self.outputs, self.classes = model.outputs, model.classes

    @property
    def onnx(self) -> Model:
        """Like `inputs`, it changes when data brings new categories."""
        return self.model.onnx

    @property
    def inputs(self) -> Quantities:
        return self.model.inputs

    def run(self, rows: Floats) -> Floats:
        """[rows, inputs] -> [rows, outputs], on onnxruntime. An output that is not finite is refused."""
        outputs = self.model.run(rows)
        if not np.isfinite(outputs).all():
            row = rows[np.argmin(np.isfinite(outputs).all(axis=1))]
            shown = ", ".join(f"{name} = {value:g}" for name, value in zip(self.inputs.names[:8], row, strict=False))
            raise self._context.error(f"model '{self.model.name}' gives NaN or infinity for {shown}", "model")
        return outputs

    def answers(self, table: DataTable, inputs: Callable[[DataTable], Floats]) -> tuple[Floats, Codes | None]:
        """Each row's outputs and, if a classifier has a label output, its decision. Images are read in batches."""
        model = self.model
        label = [model.label.tensor] if model.label and model.scores else []
        if not isinstance(table, ImageTable):
            rows = inputs(table)
            return self.run(rows), model.decisions(rows) if label else None
        values = run_on_images(table, model, self._context, list(dict.fromkeys([*model.tensors, *label])))
        return self.outputs.from_tensor(values[:, : len(self.outputs)]), model.decided(values[:, -1]) if label else None

    def features(self, table: DataTable, layer: str, inputs: Callable[[DataTable], Floats]) -> Floats:
        """[rows, features] of a hidden tensor. A convolution's is averaged over its positions."""
        model = self.model
        with self._context.at("layer"):
            shape = model.onnx.port(layer).shape

        def pooled(values: Floats) -> Floats:
            return values.reshape(len(values), shape[1], -1).mean(axis=2) if len(shape) == 4 else values

        if isinstance(table, ImageTable):
            return run_on_images(table, model, self._context, [layer], pooled)
        values = model.onnx.run(self.inputs.to_tensor(inputs(table)), [layer])
        if not (finite := np.isfinite(values).all(axis=1)).all():
            raise table.error(f"model '{model.name}' gives NaN or infinity in '{layer}'", int(np.argmin(finite)))
        return pooled(values)

    def output_index(self, name: str) -> int:
        if name not in self.outputs.names:
            raise self._context.error(f"unknown output '{name}'; {suggest(name, self.outputs.names)}", "output")
        return self.outputs.names.index(name)

    def input_indices(self, name: str, key: str) -> list[int]:
        """One input, or all those that a declared name stands for."""
        return positions(self.inputs, name, self._context, key)


def refuse_two_sources(
    context: Context, table: DataTable, saved: str, others: Collection[str | None], key: str
) -> None:
    """Predictions that were found by a usual name may be an older model's, so they never outrank one that could run.

    `others` are the columns that hold no inputs, and `key` is the setting that would name the `saved` one.
    """
    unrecorded = replace(context, used={}, bound={})  # a model that is only looked at is no part of the evidence
    for name in context.models:
        try:
            input_columns(table, BoundModel.of(unrecorded, name, table), others)
        except InputError:
            continue
        both = f"the data has both saved predictions ('{saved}') and the inputs of model '{name}'"
        raise context.error(f"{both}; to run the model, name it with `model`, or else name the column with `{key}`")
