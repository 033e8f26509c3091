"""A finite abstraction of the loop: a Kripke structure whose states are the cells of a grid.

A cell has a transition to every cell that the sound bounds of one step touch, so each real path has an abstract one.
Cell widths are powers of two, which keeps their borders exact.
"""

import math
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import product
from operator import le
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import numpy as np
from pydantic import BaseModel, Field, FiniteFloat, StrictBool, ValidationError

from analyses.formal.checks.claim import Claim
from analyses.formal.loops.system import System
from encoders.network import Floats, Network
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


def _between(first: Cell, last: Cell) -> Iterable[Cell]:
    return product(*(range(low, high + 1) for low, high in zip(first, last, strict=True)))


def _transitions(labels: Iterable[Label]) -> int:
    return sum(abs(_count(label.first, label.last)) for label in labels if not label.goal)


def step_network(system: System) -> Network:
    """From a state and its disturbances to the next state, and then the state's two margins."""
    graph, (state, following) = system.unroll(1)
    return graph.network([*following, *system.margins(graph, state)])


@dataclass
class Kripke:
    system: System
    widths: list[float]
    steps: int | None
    labels: dict[Cell, Label]

    @classmethod
    def explore(
        cls, system: System, network: Network, widths: list[float], steps: int | None, deadline: float
    ) -> "Kripke":
        """Label the cells breadth first from the initial ones, until one may be unsafe."""
        structure = cls(system, widths, steps, {})
        label, frontier, transitions = structure._labeller(network), set(structure.initial), 0
        for _ in range(MOST_CELLS if steps is None else steps + 1):
            found = dict(zip(cells := sorted(frontier), label(np.array(cells)), strict=True))
            structure.labels |= found
            if not all(each.safe for each in found.values()):
                break
            leaving = {each for each in found.values() if not each.goal}
            transitions += _transitions(found.values())
            if transitions > MOST_TRANSITIONS or len(structure.labels) > MOST_CELLS or time.monotonic() > deadline:
                raise TooLarge
            frontier = {cell for each in leaving for cell in _between(each.first, each.last)} - structure.labels.keys()
            if not frontier:
                break
        return structure

    def note(self) -> dict[str, Any]:
        return {"widths": self.widths, "cells": [[cell, *label] for cell, label in self.labels.items()]}

    @classmethod
    def read(cls, system: System, steps: int | None, note: dict[str, Any]) -> "Kripke":
        """A note may come from a file. The labels shape the claim, so no certificate would show a malformed one."""
        try:
            stored = _Note.model_validate(note)
        except ValidationError as error:
            raise EvidenceError("the stored abstraction is malformed") from error
        labels = {cell: Label(safe, goal, first, last) for cell, safe, goal, first, last in stored.cells}
        if _transitions(labels.values()) > MOST_TRANSITIONS:
            raise TooLarge
        return cls(system, stored.widths, steps, labels)

    @cached_property
    def initial(self) -> list[Cell]:
        ends = [
            (low / Fraction(width), high / Fraction(width))
            for (low, high), width in zip(self.system.initial, self.widths, strict=True)
        ]
        first = tuple(math.floor(low) for low, _ in ends)
        last = tuple(max(math.floor(low), math.ceil(high) - 1) for low, high in ends)
        if _count(first, last) > MOST_CELLS or max(map(abs, first + last)) > LARGEST_INDEX:
            raise TooLarge
        return list(_between(first, last))

    def _labeller(self, network: Network) -> Callable[[np.ndarray], list[Label]]:
        from analyses.engine.bounds import Bounder

        bounder, count = Bounder(network, self.system.controller.arithmetic), len(self.widths)
        noise = np.array(self.system.noise, dtype=float).reshape(-1, 2).T
        noise = np.nextafter(noise, [[-np.inf], [np.inf]])

        def label(cells: np.ndarray) -> list[Label]:
            sides = (
                np.hstack([(cells + side) * self.widths, np.tile(noise[side], (len(cells), 1))]) for side in (0, 1)
            )
            least, most = bounder.outputs(*sides)
            first, last = np.floor(least[:, :count] / self.widths), np.ceil(most[:, :count] / self.widths) - 1
            bounded = np.abs(np.hstack([first, last])).max(axis=1) < LARGEST_INDEX
            first, last = (
                np.where(bounded[:, None], ends, 0).astype(int).tolist() for ends in (first, np.maximum(first, last))
            )
            safe, goal = (bounded & (least[:, count] > 0)).tolist(), (least[:, count + 1] > 0).tolist()
            return list(map(Label, safe, goal, map(tuple, first), map(tuple, last)))

        return label

    @cached_property
    def graph(self) -> "nx.DiGraph":
        """A path ends at the goal."""
        import networkx as nx

        graph = nx.DiGraph()
        graph.add_nodes_from([*self.initial, *self.labels])
        for cell, label in self.labels.items():
            if not label.goal:
                graph.add_edges_from((cell, successor) for successor in _between(label.first, label.last))
        return graph

    def satisfies(self) -> bool:
        """Whether every path stays in safe cells and, if there is a goal, ends there in time."""
        import networkx as nx

        if not all(label.safe and all(map(le, label.first, label.last)) for label in self.labels.values()):
            return False
        layers = list(nx.bfs_layers(self.graph, self.initial))
        within = layers if self.steps is None or self.system.goal is not None else layers[: self.steps + 1]
        if not all(cell in self.labels for layer in within for cell in layer):
            return False
        if self.system.goal is None:
            return True
        return nx.is_directed_acyclic_graph(self.graph) and (self.steps is None or self.longest_path <= self.steps)

    @property
    def longest_path(self) -> int:
        import networkx as nx

        return int(nx.dag_longest_path_length(self.graph))

    def claim(self, network: Network) -> Claim:
        """Every label is right, so that a certificate can cover the whole structure."""
        count, widths = len(self.widths), list(map(Fraction, self.widths))
        noise_low, noise_high = (tuple(ends[side] for ends in self.system.noise) for side in (0, 1))

        def corner(cell: Cell, side: int) -> tuple[Fraction, ...]:
            return tuple((index + side) * width for index, width in zip(cell, widths, strict=True))

        def below(output: int, sign: int, bound: Fraction, strict: bool) -> tuple[Row]:
            return (Row(((network.input_count + output, Fraction(sign)),), sign * bound, strict),)

        regions = []
        for cell, label in self.labels.items():
            cases = [below(margin, 1, Fraction(), False) for margin in range(count, count + 1 + label.goal)]
            if not label.goal:
                cases += [below(state, 1, low, True) for state, low in enumerate(corner(label.first, 0))]
                cases += [below(state, -1, high, True) for state, high in enumerate(corner(label.last, 1))]
            regions.append(Region(corner(cell, 0) + noise_low, corner(cell, 1) + noise_high, tuple(cases)))
        return Claim(network, Query(network.input_count, len(network.outputs), tuple(regions)))

    def boxes(self) -> tuple[Floats, Floats]:
        cells = np.array(list(self.labels))
        return cells * self.widths, (cells + 1) * self.widths
