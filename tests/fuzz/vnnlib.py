"""Fuzzes the VNN-LIB reader and the reduction to a query: `python -m tests.fuzz.vnnlib`."""

import atheris

from tests.fuzz.harness import fuzz

with atheris.instrument_imports(include=["specs"]):
    from specs.errors import InputError
    from specs.formula import is_met
    from specs.reduction import to_query
    from specs.vnnlib.read import parse_vnnlib
    from specs.vnnlib.terms import OPERATORS

SCALARS = """(declare-const X_0 Real) (declare-fun X_1 () Real) (declare-const Y_0 Real) ; two inputs
(assert (<= 0 X_0 1)) (assert (>= X_1 -2.5e-1)) (assert (< X_1 3))
"""
TENSORS = """(vnnlib-version <2.0>)
(declare-network f (declare-input X float32 [1, 2]) (declare-hidden H float32 [2] "h") (declare-output Y float32 []))
(declare-network g (equal-to f) (declare-input U float32 [1]) (declare-output V float32 [1]))
(assert (<= 0 X[0,0] X[0, 1] 1)) (assert (== U[0] X[0,1]))
"""
SEEDS = [
    SCALARS + "(assert (or (and (<= X_0 0.5) (>= Y_0 1)) (not (= (+ Y_0 (* 2 X_1)) (/ 1 3)))))",
    SCALARS + "(assert (=> (distinct X_0 (- X_1)) (> (- Y_0 .5) 0) false)) (check-sat)",
    TENSORS + "(assert (or (> (* Y H[1]) 0.1) (!= V[0] Y)))",
]
WORDS = [*OPERATORS, "(assert ", "true", "false", "()", "X_0", "Y_0", "1e308", "1e-999", "float16", "real", "[0]", "é"]
MOST_VARIABLES = 1000  # so that a run's time goes to the syntax, not to long lists


def read(content):
    try:
        spec = parse_vnnlib(content.decode(errors="replace"))
        inputs, outputs = spec.declarations.input_count, spec.declarations.output_count + len(spec.products)
        if inputs + outputs > MOST_VARIABLES:
            return
        query = to_query(spec.violation, inputs, outputs, spec.declarations.name)
    except InputError:
        return
    # A violation that the reduction loses would be a wrong proof.
    for value in (0, 0.5, 1):
        point = [value] * (inputs + outputs)
        if is_met(spec.violation, point):
            assert any(_contains(region, point) for region in query.regions)


def _contains(region, point):
    inside = all(low <= x <= high for low, x, high in zip(region.lower, point, region.upper, strict=False))
    return inside and any(all(is_met(row, point) for row in case) for case in region.cases)


if __name__ == "__main__":
    fuzz(read, [seed.encode() for seed in SEEDS], WORDS)
