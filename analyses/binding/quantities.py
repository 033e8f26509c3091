"""A model's inputs or outputs, in the engineer's names and units."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from analyses.context import Context
from encoders.network import Floats
from specs.codings import Codings
from specs.errors import suggest
from specs.plan.models import Variable


@dataclass(frozen=True)
class Quantities:
    """The elements of a flat tensor, which holds `(value - mean) / std`."""

    names: tuple[str, ...]
    units: tuple[str, ...]
    means: tuple[Fraction, ...]
    stds: tuple[Fraction, ...]
    groups: tuple[str, ...]  # the declared name that each element comes from: `pixel` for `pixel_3`
    aliases: tuple[tuple[str, ...], ...] = ()  # for each element, if there are any: other names that it goes by
    ports: tuple[str, ...] = ()  # for each of X_0, X_1, ...: the name of its port
    codings: Codings = field(default_factory=Codings, compare=False, kw_only=True)

    @classmethod
    def of(cls, variables: list[Variable]) -> "Quantities":
        rows = [(name, each.unit, each.mean, each.std, each.name) for each in variables for name in each.names]
        return cls(*zip(*rows, strict=True))

    @classmethod
    def numbered(cls, letter: str, count: int) -> "Quantities":
        names = tuple(f"{letter}_{index}" for index in range(count))
        return cls(names, ("",) * count, (Fraction(0),) * count, (Fraction(1),) * count, (letter,) * count)

    def spellings(self, index: int) -> tuple[str, ...]:
        """The names that stand for an element, from the most specific."""
        aliases = self.aliases[index] if self.aliases else ()
        return self.names[index], *aliases, *self.ports[index : index + 1], self.groups[index]

    def called(self, used: Collection[str]) -> "Quantities":
        """With each element under the alias that a condition uses for it, if any."""
        if not self.aliases:
            return self
        spellings = zip(self.names, self.aliases, strict=True)
        called = (
            next((other for other in others if other in used and other != "X"), name) for name, others in spellings
        )
        return replace(self, names=tuple(called))

    def at(self, order: Sequence[int]) -> "Quantities":
        """The elements at these positions."""
        columns = (self.names, self.units, self.means, self.stds, self.groups)
        return Quantities(*zip(*([column[index] for column in columns] for index in order), strict=True))

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def _scaling(self) -> tuple[Floats, Floats]:
        return np.array(self.means, dtype=float), np.array(self.stds, dtype=float)

    @property
    def tensor_steps(self) -> Floats:
        """What a step of 1 in the tensor is in the engineer's units."""
        return self._scaling[1]

    def to_tensor(self, values: Floats) -> Floats:
        """[..., n] in the engineer's units, as the tensor holds them."""
        means, stds = self._scaling
        return (values - means) / stds

    def from_tensor(self, tensor: Floats) -> Floats:
        means, stds = self._scaling
        return tensor * stds + means

    @cached_property
    def is_scaled(self) -> bool:
        return any(self.means) or any(std != 1 for std in self.stds)

    def scales(self, index: int) -> bool:
        return (self.means[index], self.stds[index]) != (0, 1)

    def exactly_from_tensor(self, tensor: Sequence[float]) -> list[Fraction | float]:
        """`from_tensor` for one run, without rounding. Only what is not finite stays a float."""
        if not self.is_scaled:
            return [Fraction(value) if math.isfinite(value) else value for value in tensor]
        scaling = zip(tensor, self.means, self.stds, strict=True)
        return [Fraction(value) * std + mean if math.isfinite(value) else value for value, mean, std in scaling]

    def ranges(self, domain: Mapping[str, tuple[Fraction, Fraction]]) -> list[tuple[Fraction, Fraction] | None]:
        """Each element's range in the engineer's units, by its own name or else its group's."""
        if self.aliases or not domain.keys().isdisjoint(self.ports):
            found = ([domain[name] for name in self.spellings(index) if name in domain] for index in range(len(self)))
            return [ranges[0] if ranges else None for ranges in found]
        return [domain.get(name, domain.get(group)) for name, group in zip(self.names, self.groups, strict=True)]

    def coded_ranges(self, domain: Mapping[str, tuple[Fraction, Fraction]]) -> list[tuple[Fraction, Fraction] | None]:
        """The same, from the first to the last number that each takes, the code for a missing value included."""
        ranges = self.ranges(domain)
        for index, coding in self.codings.items():
            if coding.labels and ranges[index]:
                ranges[index] = coding.levels[0], coding.levels[-1]
            elif ends := ranges[index]:
                low, high = coding.inward(*ends)
                ranges[index] = coding.missing.code if coding.missing else low, high
        return ranges

    def word(self, index: int, value: Fraction | float) -> str | None:
        """The category that an element's value stands for, or `missing`; None for a number."""
        return self.codings[index].word(value) if index in self.codings else None


def positions(quantities: Quantities, name: str, context: Context, key: str) -> list[int]:
    """The elements that a name, or the name of a whole group, stands for."""
    if found := [index for index in range(len(quantities)) if name in quantities.spellings(index)]:
        return found
    raise context.error(f"unknown name '{name}'; {suggest(name, quantities.names)}", key)


def chosen(quantities: Quantities, names: Sequence[str] | None, context: Context, key: str) -> list[int]:
    """The elements that some names stand for, or without names all of them."""
    if names is None:
        return list(range(len(quantities)))
    return sorted({index for name in names for index in positions(quantities, name, context, key)})
