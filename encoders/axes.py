"""The axes of a model's inputs whose length the file leaves free."""

import math
import re
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from encoders.runtime import MAX_INPUTS, Port

Shapes = Mapping[str, tuple[int, ...]]  # of one run, by input port

_BATCH_NAME = re.compile(r".*batch.*|n|b|bs|rows|(n|num)_?samples", re.IGNORECASE)


@dataclass(frozen=True)
class FreeAxis:
    port: str
    position: int
    name: str  # axes that the file names alike have one length

    def __str__(self) -> str:
        return f"axis {self.position}{'' if self.name == '?' else f' ({self.name})'} of input '{self.port}'"


def free_axes(ports: Sequence[Port], *, first_is_batch: bool = True) -> list[FreeAxis]:
    """All but the batch axis, which is the one so named, or else the first axis of a port."""
    axes = []
    for port in ports:
        free = {position: name for position, name in enumerate(port.declared) if isinstance(name, str)}
        named = (position for position, name in free.items() if _BATCH_NAME.fullmatch(name) and position < 2)
        batch = next((position for position in named if position == 0 or len(free[position]) > 1), None)
        if batch is None and first_is_batch:
            batch = 0
        axes += [FreeAxis(port.name, position, name) for position, name in free.items() if position != batch]
    return axes


def shapes_of_size(ports: Sequence[Port], axes: Sequence[FreeAxis], size: int) -> Shapes | None:
    """The shapes that give the inputs this many values, unless the axes have several lengths that could be traded."""
    lengths = {axis if axis.name == "?" else axis.name for axis in axes}

    def shapes(length: int) -> dict[str, tuple[int, ...]]:
        places = {(axis.port, axis.position) for axis in axes}
        return {
            port.name: tuple(length if (port.name, at) in places else fixed for at, fixed in enumerate(port.shape))
            for port in ports
        }

    def count(length: int) -> int:
        return sum(map(math.prod, shapes(length).values()))

    length = 1 + bisect_left(range(1, MAX_INPUTS + 1), size, key=count) if len(lengths) == 1 else 1
    return shapes(length) if count(length) == size else None


def fits(port: Port, shape: Sequence[int]) -> bool:
    """Whether the port takes a tensor of this shape."""
    pairs = zip(port.declared, shape, strict=False)
    return len(shape) == len(port.declared) and all(isinstance(fixed, str) or fixed == given for fixed, given in pairs)


def shape_text(shape: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, shape))}]"
