"""A plan's model, run on rows in the engineer's units."""

import numpy as np

from analyses.context import Context
from encoders.network import Floats
from specs.errors import suggest


class Subject:
    def __init__(self, context: Context, name: str | None) -> None:
        from encoders.model import load_model

        self.declared, self._context = context.model(name), context
        self.onnx = load_model(self.declared.source)
        self.inputs = self.declared.inputs(self.onnx.input_count)
        self.outputs = self.declared.outputs(self.onnx.output_count)

    @property
    def classes(self) -> list[str] | None:
        """As the plan names them, or else the ONNX file."""
        return self.declared.classes or [str(label) for label in self.onnx.class_labels] or None

    def run(self, rows: Floats) -> Floats:
        """[rows, inputs] -> [rows, outputs], on onnxruntime. An output that is not finite is refused."""
        outputs = self.outputs.from_tensor(self.onnx.run(self.inputs.to_tensor(rows)))
        if not np.isfinite(outputs).all():
            row = rows[np.argmin(np.isfinite(outputs).all(axis=1))]
            shown = ", ".join(f"{name} = {value:g}" for name, value in zip(self.inputs.names[:8], row, strict=False))
            raise self._context.error(f"model '{self.declared.name}' gives NaN or infinity for {shown}", "model")
        return outputs

    def output_index(self, name: str) -> int:
        if name not in self.outputs.names:
            raise self._context.error(f"unknown output '{name}'; {suggest(name, self.outputs.names)}", "output")
        return self.outputs.names.index(name)

    def input_indices(self, name: str, key: str) -> list[int]:
        """One input, or all those that a declared name stands for."""
        pairs = enumerate(zip(self.inputs.names, self.inputs.groups, strict=True))
        if found := [at for at, names in pairs if name in names]:
            return found
        raise self._context.error(f"unknown input '{name}'; {suggest(name, self.inputs.names)}", key)
