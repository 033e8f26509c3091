"""What the simulators of the insulin, aircraft and braking examples share. All of them step many runs at once."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pyarrow import csv, table
from scipy.linalg import expm

from encoders.network import Floats

Columns = dict[str, NDArray[Any]]


def varied(nominal: Sequence[float], count: int, variation: float, random: np.random.Generator) -> Floats:
    """Each run's true coefficients, [coefficients, runs]."""
    return np.array(nominal)[:, None] * np.exp(random.normal(0, variation, (len(nominal), count)))


class Plant:
    """`dx/dt = A x + B u` for each run, stepped exactly with u held. An entry of [A B] may differ between runs."""

    def __init__(self, rates: Sequence[Sequence[Any]], step: float, state: Floats) -> None:
        self.state = state  # [states, runs]
        augmented = np.zeros((state.shape[1], len(rates[0]), len(rates[0])))
        for i, row in enumerate(rates):
            for j, entry in enumerate(row):
                augmented[:, i, j] = entry
        self._transition = expm(augmented * step)[:, : len(rates)]

    def advance(self, *inputs: Floats) -> None:
        self.state = np.einsum("rij,jr->ir", self._transition, np.vstack([self.state, *inputs]))


def columns(times: Floats, **signals: Any) -> Columns:
    """A table of runs, one below the other, from signals of shape [samples, runs]."""
    shape = np.broadcast_shapes(*(np.shape(signal) for signal in signals.values()))
    everything = {"run": np.arange(1, shape[1] + 1), "time": times[:, None], **signals}
    return {name: np.broadcast_to(values, shape).T.ravel() for name, values in everything.items()}


def write_tables(folder: Path, **tables: Mapping[str, NDArray[Any]]) -> None:
    for name, content in tables.items():
        csv.write_csv(table({key: (values + 0).round(5) for key, values in content.items()}), folder / f"{name}.csv")
