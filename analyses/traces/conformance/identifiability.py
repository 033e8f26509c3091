"""Which coefficients, or products of them, the observed states can tell apart."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from analyses.traces.conformance.kernels import Floats
from specs.plan.settings import BaseSettings

WEAKEST = 1e-9  # a direction with less than this share of the best one's information is finite-difference error
NEGLIGIBLE = 5e-3  # an exponent, or its distance from a whole number


class Combination(BaseSettings):
    """A product of powers of coefficients that the data determines. Fractional powers hold only near the reference."""

    powers: dict[str, float]
    error: float
    """Its relative standard error from one average window, without the prior."""

    def __str__(self) -> str:
        return " * ".join(name if power == 1 else f"{name}^{power:.3g}" for name, power in self.powers.items())

    def magnitude(self, coefficients: Mapping[str, float]) -> float:
        return math.prod(abs(coefficients[name]) ** power for name, power in self.powers.items())


def identifiable(information: Floats, names: Sequence[str]) -> list[Combination]:
    """A simplest basis of the combinations that this information about the log-coefficients determines."""
    strengths, directions = np.linalg.eigh(information)
    known = strengths > max(WEAKEST * strengths[-1], 1e-6)
    basis = directions[:, known].T
    combinations = []
    for row in _echelon(basis):
        error = math.sqrt(np.sum((basis @ row) ** 2 / strengths[known]))
        powers = np.where(np.abs(row - row.round()) < NEGLIGIBLE, row.round(), row)
        combinations.append(Combination(powers={n: p for n, p in zip(names, powers, strict=True) if p}, error=error))
    return combinations


def _echelon(basis: Floats) -> Floats:
    """The same rows' span, with each row led by a coefficient that no other row has."""
    from scipy.linalg import qr

    if not len(basis):
        return basis
    # The tilt breaks ties between equally good columns in the order of declaration.
    leaders = qr(basis * np.linspace(1.01, 1, basis.shape[1]), pivoting=True, mode="r")[1][: len(basis)]
    return np.asarray(np.linalg.solve(basis[:, np.sort(leaders)], basis))
