"""Knows a run again. A detector is silent on the runs that set its thresholds, however faulty they are."""

from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from specs.errors import InputError
from specs.files import sha256

DIGEST_LENGTH = 16


def digest(values: NDArray[np.float64]) -> str:
    """Of float32 values, so that it outlasts most changes of file format."""
    with np.errstate(over="ignore"):
        return sha256(values.astype("<f4").tobytes())[:DIGEST_LENGTH]


def require_unused(runs: Iterable[tuple[str, str]], uses: Mapping[str, str]) -> None:
    """`runs` are names with digests, and `uses` says what the run of a digest did."""
    for name, own in runs:
        if own in uses:
            raise InputError(f"this run {uses[own]}; use other runs", name)


def require_distinct(runs: Iterable[tuple[str, str]]) -> None:
    """A run that is counted twice makes a rate look surer than it is."""
    first: dict[str, str] = {}
    for name, own in runs:
        if own in first:
            raise InputError(f"this run repeats {first[own]}; give each run once", name)
        first[own] = name
