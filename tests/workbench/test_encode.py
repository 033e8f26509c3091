import highspy
import numpy as np
import pytest
import z3

import workbench
from specs.errors import InputError
from tests.support.models import dense_model, random_layers
from tests.support.vnnlib import spec_text

TWO_BOXES = "(or (and (<= X_0 -0.2) (>= X_1 0)) (>= X_0 0.3))"


def has_solution(path):
    if path.suffix == ".smt2":
        solver = z3.Solver()
        solver.from_file(str(path))
        return {"sat": True, "unsat": False}[str(solver.check())]
    solver = highspy.Highs()
    solver.silent()
    solver.readModel(str(path))
    solver.run()
    return {"Optimal": True, "Infeasible": False}[solver.modelStatusToString(solver.getModelStatus())]


@pytest.mark.parametrize("suffix", [".smt2", ".lp", ".mps"])
@pytest.mark.parametrize("seed", range(4))
def test_solvers_read_the_file_and_answer_as_verify_does(seed, suffix, tmp_path):
    model, path = dense_model(random_layers(np.random.default_rng(seed), [2, 5, 4, 1])), tmp_path / f"vc{suffix}"
    region, arithmetic = [TWO_BOXES] * (seed > 1), ["model", "real"][seed % 2]
    top = workbench.bounds(model, spec_text([(-1, 1)] * 2, 1, *region)).values["Y_0_upper"]
    for threshold, violated in ((top - 0.02, True), (top + 0.02, False)):
        text = spec_text([(-1, 1)] * 2, 1, f"(>= Y_0 {threshold})", *region)
        workbench.encode(model, text, path, arithmetic=arithmetic)
        assert has_solution(path) == violated == (workbench.verify(model, text).outcome == "violated")


def test_the_default_encoding_covers_float32(tmp_path):
    absorbing = dense_model([([[1]], [2**25]), ([[1]], [-(2**25)])])
    for arithmetic, expected in ((None, True), ("real", False)):
        workbench.encode(
            absorbing, spec_text([(0.25, 0.5)], 1, "(<= Y_0 0.1)"), tmp_path / "a.smt2", arithmetic=arithmetic
        )
        assert has_solution(tmp_path / "a.smt2") == expected


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match="must end in"):
        workbench.encode(dense_model([([[1]], [0])]), spec_text([(0, 1)], 1), tmp_path / "vc.txt")
