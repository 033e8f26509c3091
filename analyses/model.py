"""A model as a check sees it: its file, and its inputs and outputs in the engineer's names and units."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from encoders.network import Floats
from specs.errors import InputError
from specs.plan.models import ModelDeclaration, Variable


@dataclass(frozen=True)
class Quantities:
    """The elements of a flat tensor, which holds `(value - mean) / std`."""

    names: tuple[str, ...]
    units: tuple[str, ...]
    means: tuple[Fraction, ...]
    stds: tuple[Fraction, ...]
    groups: tuple[str, ...]  # the declared name that each element comes from: `pixel` for `pixel_3`

    @classmethod
    def of(cls, variables: list[Variable]) -> "Quantities":
        rows = [(name, each.unit, each.mean, each.std, each.name) for each in variables for name in each.names]
        return cls(*zip(*rows, strict=True))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _scaling(self) -> tuple[Floats, Floats]:
        return np.array(self.means, dtype=float), np.array(self.stds, dtype=float)

    def to_tensor(self, values: Floats) -> Floats:
        """[..., n] in the engineer's units, as the tensor holds them."""
        means, stds = self._scaling
        return (values - means) / stds

    def from_tensor(self, tensor: Floats) -> Floats:
        means, stds = self._scaling
        return tensor * stds + means

    def ranges(self, domain: Mapping[str, tuple[Fraction, Fraction]]) -> list[tuple[Fraction, Fraction] | None]:
        """Each element's range in the engineer's units, by its own name or else its group's."""
        return [domain.get(name, domain.get(group)) for name, group in zip(self.names, self.groups, strict=True)]


@dataclass(frozen=True)
class Model:
    name: str
    source: Any  # a path, or what a Python caller gave in its place
    declaration: ModelDeclaration
    error: Callable[[str, str], InputError]  # for a cause and a key of the declaration

    @property
    def scores(self) -> str | None:
        """`probabilities` or `logits` for a classifier that is declared as one."""
        return self.declaration.outputs if isinstance(self.declaration.outputs, str) else None

    @property
    def classes(self) -> list[str] | None:
        return self.declaration.classes

    def inputs(self, count: int) -> Quantities:
        """The inputs, given how many the ONNX file has."""
        return self._quantities(self.declaration.inputs, count, "inputs", "X")

    def outputs(self, count: int) -> Quantities:
        """The outputs, given how many the ONNX file has. A classifier's are named after its classes."""
        if isinstance(self.declaration.outputs, list):
            return self._quantities(self.declaration.outputs, count, "outputs", "Y")
        one_score_for_two = count == 1 and len(self.classes or []) == 2
        classes = (self.classes or [])[1 if one_score_for_two else 0 :]
        return self._quantities([Variable(name=name) for name in classes], count, "classes", "Y")

    def _quantities(self, variables: list[Variable] | None, count: int, key: str, letter: str) -> Quantities:
        if not variables:
            names = tuple(f"{letter}_{index}" for index in range(count))
            return Quantities(names, ("",) * count, (Fraction(0),) * count, (Fraction(1),) * count, (letter,) * count)
        if (declared := sum(variable.size for variable in variables)) != count:
            raise self.error(f"model '{self.name}' has {count} {key}, but the plan names {declared}", key)
        return Quantities.of(variables)
