from fractions import Fraction

import numpy as np
import pytest

from analyses.claims.builder import ClaimBuilder
from analyses.claims.exact import exact_value
from analyses.engine.bounds import Bounder
from specs.expressions.numeric import evaluate
from specs.expressions.parser import parse_arithmetic

EXPRESSIONS = [
    "0.1 * x - y / 3 + 2^-2",
    "x * y / (3 + x) + x^5 - (y + 2)^-2",
    "(x + 2)^y + (y + 2)^0.5 + 2^x",
    "abs(x - y) + relu(x) * sign(y)",
    "min(x, y, 0.2) - max(x, -y, 0.1, 0.3) + max(1, 2)",
    "clip(x, -0.2, 0.4) + clip(x, y, 0.4) + clip(x, 0.5, 0.1)",
    "if(x < y and not (x > 0.3 or y == 0), x * y, 1 - x)",
    "tan(x) + cos(y) * sin(x) + exp(y) + log(x + 2) + sqrt(y + 2) + tanh(x) + sigmoid(y)",
]


@pytest.mark.parametrize("text", EXPRESSIONS)
def test_a_term_and_its_replay_agree_with_numpy(text):
    expression, points = parse_arithmetic(text), np.random.default_rng(0).uniform(-1, 1, (40, 2))
    expected = evaluate(expression, {"x": points[:, 0], "y": points[:, 1]})
    builder = ClaimBuilder(["x", "y"], np.float64)
    network = builder.network([builder.term(expression, dict(zip("xy", builder.inputs, strict=True)))])
    assert np.allclose(np.array(Bounder(network, "real").outputs(points, points))[..., 0], expected)
    replayed = [exact_value(expression, {"x": Fraction(x), "y": Fraction(y)}) for x, y in points.tolist()]
    assert np.allclose(np.array(replayed, dtype=float), expected)
