"""A finite abstraction of the loop: a Kripke structure whose states are the cells of a grid.

A cell has a transition to every cell that the sound bounds of one step touch, so each real path has an abstract one.
Cell widths are powers of two, which keeps their borders exact.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product
from operator import le
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from pydantic import BaseModel, Field, FiniteFloat, StrictBool, ValidationError

from analyses.claims.argument import Claim
from analyses.claims.loop import ClosedLoop
from encoders.network import Network
from specs.errors import EvidenceError
from specs.query import Query, Region, Row

if TYPE_CHECKING:
    import networkx as nx

MOST_CELLS = 100_000
MOST_TRANSITIONS = 3_000_000
LARGEST_INDEX = 2**40

Cell = tuple[int, ...]


class Label(NamedTuple):
    """What holds throughout a cell, and the first and the last cell that it can lead to."""

    safe: bool
    goal: bool
    first: Cell
    last: Cell


class _Note(BaseModel):
    widths: list[Annotated[FiniteFloat, Field(gt=0)]]
    cells: list[tuple[Cell, StrictBool, StrictBool, Cell, Cell]]  # each with its label


class TooLarge(ValueError):
    """The structure passes the limits of size or time, and a finer one would too."""

    def __init__(self) -> None:
        super().__init__("the abstraction has too many cells or transitions")


def _count(first: Cell, last: Cell) -> int:
    return math.prod(high - low + 1 for low, high in zip(first, last, strict=True))


def cells_between(first: Cell, last: Cell) -> Iterable[Cell]:
    return product(*(range(low, high + 1) for low, high in zip(first, last, strict=True)))


def count_transitions(labels: Iterable[Label]) -> int:
    return sum(abs(_count(label.first, label.last)) for label in labels if not label.goal)


def step_network(loop: ClosedLoop) -> Network:
    """From a state and its disturbances to the next state, and then the state's two margins."""
    assert loop.is_timeless
    builder, (state, following) = loop.unroll(1)
    return builder.network([*following, *loop.margins(builder, state)])


@dataclass
class Kripke:
    loop: ClosedLoop
    widths: list[float]
    steps: int | None
    labels: dict[Cell, Label]

    def note(self) -> dict[str, Any]:
        return {"widths": self.widths, "cells": [[cell, *label] for cell, label in self.labels.items()]}

    @classmethod
    def read(cls, loop: ClosedLoop, steps: int | None, note: dict[str, Any]) -> "Kripke":
        """A note may come from a file. The labels shape the claim, so no certificate would show a malformed one."""
        try:
            stored = _Note.model_validate(note)
        except ValidationError as error:
            raise EvidenceError("the stored abstraction is malformed") from error
        if any(math.frexp(width)[0] != 0.5 for width in stored.widths):
            raise EvidenceError("the stored abstraction is malformed: its widths are not powers of two")
        labels = {cell: Label(safe, goal, first, last) for cell, safe, goal, first, last in stored.cells}
        if count_transitions(labels.values()) > MOST_TRANSITIONS:
            raise TooLarge
        return cls(loop, stored.widths, steps, labels)

    @cached_property
    def initial(self) -> list[Cell]:
        ends = [
            (low / Fraction(width), high / Fraction(width))
            for (low, high), width in zip(self.loop.initial, self.widths, strict=True)
        ]
        first = tuple(math.floor(low) for low, _ in ends)
        last = tuple(max(math.floor(low), math.ceil(high) - 1) for low, high in ends)
        if _count(first, last) > MOST_CELLS or max(map(abs, first + last)) > LARGEST_INDEX:
            raise TooLarge
        return list(cells_between(first, last))

    @cached_property
    def graph(self) -> "nx.DiGraph":
        """A path ends at the goal."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from([*self.initial, *self.labels])
        for cell, label in self.labels.items():
            if not label.goal:
                graph.add_edges_from((cell, successor) for successor in cells_between(label.first, label.last))
        return graph

    def satisfies(self) -> bool:
        """Whether every path stays in safe cells and, if there is a goal, ends there in time."""
        import networkx as nx

        if not all(label.safe and all(map(le, label.first, label.last)) for label in self.labels.values()):
            return False
        layers = list(nx.bfs_layers(self.graph, self.initial))
        within = layers if self.steps is None or self.loop.goal is not None else layers[: self.steps + 1]
        if not all(cell in self.labels for layer in within for cell in layer):
            return False
        if self.loop.goal is None:
            return True
        return nx.is_directed_acyclic_graph(self.graph) and (self.steps is None or self.longest_path <= self.steps)

    @property
    def longest_path(self) -> int:
        import networkx as nx

        return int(nx.dag_longest_path_length(self.graph))

    def claim(self, network: Network) -> Claim:
        """Every label is right, on the network of `step_network`. With `satisfies`, that proves the requirement.

        For all x in a cell and all disturbances: the margin of `safe` is above 0, and so is the goal's in a goal cell;
        from any other cell, `first * widths <= next(x) <= (last + 1) * widths`.
        """
        count, widths = len(self.widths), list(map(Fraction, self.widths))
        noise_low, noise_high = (tuple(ends[side] for ends in self.loop.noise) for side in (0, 1))

        def corner(cell: Cell, side: int) -> tuple[Fraction, ...]:
            return tuple((index + side) * width for index, width in zip(cell, widths, strict=True))

        def below(output: int, sign: int, bound: Fraction, strict: bool) -> tuple[Row]:
            return (Row(((network.input_count + output, Fraction(sign)),), sign * bound, strict),)

        regions = []
        for cell, label in self.labels.items():
            cases = [below(margin, 1, Fraction(), False) for margin in ((count, count + 1) if label.goal else (count,))]
            if not label.goal:
                cases += [below(state, 1, low, True) for state, low in enumerate(corner(label.first, 0))]
                cases += [below(state, -1, high, True) for state, high in enumerate(corner(label.last, 1))]
            regions.append(Region(corner(cell, 0) + noise_low, corner(cell, 1) + noise_high, tuple(cases)))
        return Claim(network, Query(network.input_count, len(network.outputs), tuple(regions)))
