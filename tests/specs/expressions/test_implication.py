import itertools
import random

import numpy as np
import pytest

from specs.expressions.implication import implies
from specs.expressions.numeric import evaluate
from specs.expressions.parser import parse


@pytest.mark.parametrize(
    ("strong", "weak"),
    [
        ("x <= 1", "x <= 2"),
        ("x < 1", "x <= 1"),
        ("2*x + 2*y <= 1", "1 >= y + x"),
        ("x == 1", "0 <= x <= 2"),
        ("abs(x) <= 1", "abs(x) < 2"),
        ("ece <= 5% and accuracy >= 0.9", "accuracy >= 0.8"),
        ("x > 1", "x > 2 or x > 0"),
        ("not x > 1", "not x > 2"),
        ("always (gap > 2)", "always (gap > 1)"),
        ("always[0,10s] (x > 0)", "always[0,500ms] (x > 0)"),
        ("always (x > 0 -> eventually[0,1] y > 0)", "always (x > 1 -> eventually[0,2] y > 0)"),
    ],
)
def test_one_way_only(strong, weak):
    assert implies(parse(strong), parse(weak))
    assert not implies(parse(weak), parse(strong))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("x <= 1", "y <= 2"),
        ("x != 1", "x != 2"),
        ("always[0,5] x > 0", "always[0,1min] x > 0"),
        ("x<1 iff y<1", "x<2 iff y<2"),
    ],
)
def test_what_cannot_be_shown(first, second):
    assert not implies(parse(first), parse(second))
    assert not implies(parse(second), parse(first))


def test_no_implication_has_a_counterexample():
    rng = random.Random(0)

    def condition(depth):
        if not depth:
            side = rng.choice(["x", "-2*x", "x + y", "abs(x)"])
            return f"{side} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {rng.randint(-1, 1)}"
        joint = rng.choice(["and", "or", "->", "and not"])
        return f"({condition(depth - 1)}) {joint} ({condition(rng.randrange(depth))})"

    x, y = np.meshgrid(*[np.arange(-3, 3, 0.25)] * 2)
    truths = {tree: evaluate(tree, {"x": x, "y": y}) for tree in (parse(condition(n % 3)) for n in range(45))}
    shown = [(a, b) for a, b in itertools.permutations(truths, 2) if implies(a, b)]
    assert len(shown) > 30
    assert all((truths[b] | ~truths[a]).all() for a, b in shown)
