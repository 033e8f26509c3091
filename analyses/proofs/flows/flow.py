"""A closed loop and its requirement, as the checker reads them.

The states are followed by the time, which the networks read like any state. Then come the held values or the
disturbances, as each network's comment says.
"""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from encoders.directed import outward
from encoders.network import Floats, Network

Range = tuple[Fraction, Fraction]


@dataclass(frozen=True)
class Timing:
    """`factor * time <= bound`, or `<` if strict. It is decided exactly."""

    factor: Fraction
    bound: Fraction
    strict: bool


@dataclass(frozen=True)
class Joined:
    """`and` or `or`."""

    conjunction: bool
    parts: tuple["Test", ...]


Test = int | Timing | Joined  # a number names an output: the test is true where that is above 0, and false below


@dataclass(frozen=True, eq=False)
class Condition:
    network: Network  # of the states and the time
    test: Test


@dataclass(frozen=True, eq=False)
class Flow:
    """Every path keeps `safe` until it is at `goal`, and is there within `steps`; or keeps it and meets `at_end`."""

    initial: tuple[Range, ...]
    noise: tuple[Range, ...]
    period: Fraction
    steps: int
    sample: Network  # (states, time, disturbances) -> the held values or, without `rates`, the next states and time
    rates: Network | None  # (states, time, held values, disturbances) -> the derivatives of all but the disturbances
    safe: Condition
    goal: Condition | None
    at_end: Condition | None
    for_ever: bool  # `steps` is then no deadline, and only limits how far a path is followed
    is_timeless: bool  # nothing reads the time, and there is no `at_end`


def initial_box(flow: Flow) -> Floats:
    """[2, states]"""
    return np.array(outward(*zip(*flow.initial, strict=True)))
