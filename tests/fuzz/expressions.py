"""Fuzzes the expression parser and what reads its trees: `python -m tests.fuzz.expressions`."""

from contextlib import suppress

import atheris
import numpy as np

from tests.fuzz.harness import fuzz

with atheris.instrument_imports(include=["specs"]):
    from specs.errors import InputError
    from specs.expressions.linear import comparison_cases, linear_form
    from specs.expressions.numeric import FUNCTIONS, evaluate
    from specs.expressions.parser import parse
    from specs.expressions.tree import COMPARISONS, TEMPORAL, is_condition, names, walk

SEEDS = [
    "always[0,5s] (gap > 2 -> eventually[1ms:inf] not brake)",
    'G(a until[0,2] "b (m)" >= 90%) xor rise(x[3] != -1.5e3)',
    "0 <= abs(x - 2*y) / 3 < max(x, y, 1) or clip(x, 0, 1) == if(y > 0, 1, -x)",
    "-x^2 ** -3 + atan2(sin(a.b), .5) * sqrt(2)",
    "(1/3)^4 * x - relu(y) ≤ 7 ∧ true <-> !(y = 0)",
]
WORDS = [*FUNCTIONS, *TEMPORAL, *COMPARISONS, " and ", " or ", "->", "[0,1]", "1e308", "1e-400", "^", "inf", "`", "−"]


def read(content):
    try:
        expression = parse(content.decode(errors="replace"))
    except InputError:
        return
    with suppress(InputError):  # printing adds parentheses and digits, which may pass a limit
        assert str(parse(str(expression))) == str(expression)
    if any(getattr(node, "operator", None) in TEMPORAL for node in walk(expression)):
        return
    evaluate(expression, dict.fromkeys(names(expression), np.array([-1.0, 0.0, 2.0])))
    with suppress(InputError):
        (comparison_cases if is_condition(expression) else linear_form)(expression)


if __name__ == "__main__":
    fuzz(read, [seed.encode() for seed in SEEDS], WORDS)
