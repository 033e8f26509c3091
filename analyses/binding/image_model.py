"""A model whose outputs are boxes or maps, too many or too variable to be named one by one."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from analyses.binding.data import undeclared_image
from analyses.binding.image_input import ImageInput, image_shapes
from analyses.binding.shapes import with_lengths
from analyses.context import Context
from encoders.axes import shape_text
from specs.errors import InputError, suggest


class ImageModel:
    def __init__(self, context: Context, name: str | None) -> None:
        from encoders.model import load_model

        self.name = context.model_name(name)
        self.declared, error = context.models[self.name], partial(context.model_error, self.name)
        if (steps := self.declared.image) is None:
            raise undeclared_image(self.name, context)
        onnx = load_model(context.source(self.declared.path))
        shaped = self.declared.model_copy(update={"shapes": self.declared.shapes or image_shapes(steps, onnx.inputs)})
        self.onnx = with_lengths(onnx, shaped, None, error)
        self.image = ImageInput.of(steps, self.onnx.inputs, error)
        port = self.onnx.inputs[0]
        context.bind(
            f"model {self.name}", inputs=[f"{port.name} {shape_text(port.shape)}"], image=self.image.describe()
        )

    def require_outputs(self, tensors: Sequence[str]) -> None:
        for name in tensors:
            if name not in (known := self.onnx.all_output_names):
                raise InputError(f"model '{self.name}' has no output '{name}'; {suggest(name, known)}")

    def run(self, path: Path, tensors: Sequence[str]) -> tuple[tuple[int, int], list[NDArray[Any]]]:
        """The file's width and height, and these outputs in their own shapes."""
        picture = self.image.open(path)
        outputs = self.onnx.tensors(self.image.tensor(self.image.fitted(picture, path)), tensors)
        if not all(np.isfinite(output).all() for output in outputs):
            raise InputError(f"model '{self.name}' gives NaN or infinity for this image", path)
        return picture.size, outputs
