"""Boolean formulas as ReLU networks. z3 says which can be satisfied."""

import numpy as np
import pytest
import z3

from analyses.engine import driver
from analyses.engine.conflict_search import ConflictSearch
from analyses.engine.decision import Options
from analyses.proofs.exact import check_exactly
from encoders.evaluate import output_values
from encoders.network import Affine, Elementwise, Error, Network
from tests.support.networks import box_query, row
from tests.support.proofs import rejection, unpacked

VARIABLES = 8


def formula(seed):
    """[clause, variable]: 1 for the variable, -1 for its negation."""
    rng = np.random.default_rng(seed)
    return rng.permuted(np.tile([1, 1, 1] + [0] * (VARIABLES - 3), (42, 1)), axis=1) * rng.choice(
        [-1, 1], (42, VARIABLES)
    )


def is_satisfiable(clauses):
    names, solver = z3.BoolVector("x", VARIABLES), z3.Solver()
    solver.add([z3.Or([names[at] == bool(clause[at] > 0) for at in np.flatnonzero(clause)]) for clause in clauses])
    return solver.check() == z3.sat


def as_network(clauses):
    """The outputs are how far the clauses are from true, and the inputs from 0 or 1."""
    unit, error = np.eye(VARIABLES), Error(per_term=2.0**-24)
    weights = np.vstack([-clauses, unit, 2 * unit])
    bias = np.concatenate([1 - (clauses < 0).sum(axis=1), np.zeros(VARIABLES), -np.ones(VARIABLES)])
    sums = np.repeat([[1.0, 0, 0], [0, 1, -1]], [len(clauses), VARIABLES, VARIABLES], axis=1)
    hidden = 1 + VARIABLES + np.arange(len(bias))
    layers = (
        Affine("literals", weights[None], 1 + np.arange(VARIABLES)[None], bias, error),
        Elementwise("relu", "relu", hidden),
        Affine("sums", sums[None].copy(), hidden[None] + len(bias), np.zeros(2), error),
    )
    return Network(VARIABLES, layers, hidden[-1] + len(bias) + np.array([1, 2]))


@pytest.mark.parametrize("seed", range(8))
def test_conflicts_prove_just_the_unsatisfiable_formulas(monkeypatch, seed):
    monkeypatch.setattr(driver, "CONFLICTS_SUBPROBLEMS", -(10**6))
    network = as_network(clauses := formula(seed))
    query = box_query(network, 0, 1, [row({VARIABLES: 1}, 0.001), row({VARIABLES + 1: 1}, 0.001)])

    def confirm(point):
        return bool((output_values(network, point[None]) <= 0.001).all())

    decision = driver.decide(network, query, confirm, Options(budget=20_000, certify=True, threads=1))
    assert decision.status == ("violated" if is_satisfiable(clauses) else "holds")
    if decision.status == "holds":
        content = unpacked(decision.certificate)
        assert decision.method == ConflictSearch.method
        assert rejection(network, query, content) is None
        assert rejection(network, query, content, checker=check_exactly) is None
        assert rejection(as_network(np.abs(clauses)), query, content)


def test_both_answers_are_among_the_formulas():
    assert {is_satisfiable(formula(seed)) for seed in range(8)} == {False, True}
