import itertools
import pickle
import random
import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

from specs.errors import InputError
from specs.expressions.linear import NotLinear, comparison_cases, linear_form, linear_in
from specs.expressions.numeric import evaluate
from specs.expressions.parser import parse, parse_arithmetic, parse_condition, parse_formula
from specs.expressions.tree import conjuncts, names, require_known


def random_number(rng, depth):
    if depth == 0:
        return rng.choice(["x", "y", "1", "2", "0.5", "-3"])
    a, b = random_number(rng, depth - 1), random_number(rng, rng.randrange(depth))
    forms = ["{a} - {b}", "{a} + {b}", "-({a})", "2 * ({a})", "({a}) / 4 * 2", "abs({a})", "max({a}, {b})"]
    return rng.choice([*forms, "min({a}, {b})", "{a} - ({b})"]).format(a=a, b=b)


def random_condition(rng, depth):
    if depth == 0:
        return f"{random_number(rng, 2)} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {random_number(rng, 1)}"
    a, b = random_condition(rng, depth - 1), random_condition(rng, 0)
    return rng.choice([f"{a} and {b}", f"{b} or {a}", f"not ({a})", f"({a}) and ({b})"])


def met(cases, point):
    def holds(row):
        total = sum(coefficient * point[name] for name, coefficient in row.terms.items())
        return total < row.bound if row.strict else total <= row.bound

    return any(all(map(holds, case)) for case in cases)


POINTS = [{"x": x, "y": y} for x, y in itertools.product((-2, 0, 1, 2), repeat=2)]


@pytest.mark.parametrize("seed", range(40))
def test_values_text_and_cases_agree_with_python(seed):
    text = random_condition(random.Random(seed), seed % 2)
    condition = parse_condition(text)
    assert parse(str(condition)) == condition
    cases, opposite = comparison_cases(condition), comparison_cases(condition, negate=True)
    for point in POINTS:
        expected = eval(text, dict(point))
        assert (evaluate(condition, point), met(cases, point), met(opposite, point)) == (
            expected,
            expected,
            not expected,
        )


@pytest.mark.parametrize(
    "text", ["x > 0 -> y > 0", "x > 0 iff y > 0", "x > 0 xor y > 0", "clip(x, -1, 1) + relu(y) > if(x > y, 1, y)"]
)
def test_cases_of_the_other_operators(text):
    condition = parse_condition(text)
    for negate, point in itertools.product((False, True), POINTS):
        assert met(comparison_cases(condition, negate), point) == (evaluate(condition, point) != negate)


@pytest.mark.parametrize(
    ("text", "printed"),
    [
        ("accuracy ≥ 90% AND ece<=5e-2", "accuracy >= 0.9 and ece <= 0.05"),
        ("0 <= x < 100", "0 <= x and x < 100"),
        ("-x**2 - 2^-1", "-x ^ 2 - 2 ^ (-1)"),
        ("G[0:500ms](s > G) & X[3] > input", "always[0ms,500ms](s > G) and X[3] > input"),
        ("F[1s,2min] ~(x=1)", "eventually[1s,120s](not(x == 1))"),
        ("always x>0 U[2,inf] alarm", "always(x > 0) until[2,inf] alarm > 0"),
        ("速度 < गति + `gap (m)` * car.v", '速度 < गति + "gap (m)" * car.v'),
        ("order > android or notch < 'and'", 'order > android or notch < "and"'),
        ("rise(fall > 0) => Y x<-1", "rise(fall > 0) -> prev(x < -1)"),
    ],
)
def test_spellings(text, printed):
    assert str(parse(text)) == printed
    assert parse(printed) == parse(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x > 0 $", "column 7.*unexpected character"),
        ("always(x>0) always(y>0)", "column 13.*expected an operator"),
        ("always(x > 0", "ends too early.*'\\)'"),
        ("", "ends too early"),
        ("always[3,1](x>0)", "ends before it starts"),
        ("always[0,3sec](x>0)", "unknown time unit"),
        ("always[1,1500ms](x>0)", "both ends"),
        ("alwys(x>0)", "did you mean 'always'"),
        ("a>0 -> b>0 -> c>0", "chain of implications"),
        ("x + 1", "compare it"),
        ("(x > 1) + 1 > 0", "number is needed"),
        ("x > 1e999999999", "below 1e308"),
        ("abs(x, y) > 0", "takes 1 argument"),
        pytest.param("not " * 5000 + "x > 0", "nested at most", id="deep"),
        pytest.param("x" * 200_000, "at most 100,000", id="long"),
    ],
)
def test_faults_say_what_would_do(text, message):
    with pytest.raises(InputError, match=message):
        parse_formula(text)


def test_a_condition_has_no_time_and_no_bare_names():
    for text in ("always(x > 0)", "accuracy"):
        with pytest.raises(InputError):
            parse_condition(text)


def test_linear_forms_are_exact():
    form = linear_form(parse_arithmetic("0.1 * (x - y) + x / 3 + 2^3 + z - z"))
    assert (form.terms, form.constant) == ({"x": Fraction(13, 30), "y": Fraction(-1, 10)}, 8)
    assert len(linear_form(parse_arithmetic(" + ".join(f"x{i}" for i in range(800)))).terms) == 800
    for text in ("x * y", "sin(x)", "x / 0", "9^9^9 * x"):
        with pytest.raises(NotLinear):
            linear_form(parse_arithmetic(text))


def test_symbolic_coefficients():
    parts = linear_in(parse_arithmetic("-p1 * (g - base) + u / volume"), {"g", "u"})
    values = {"p1": 2.0, "base": 80.0, "volume": 4.0}
    assert {key: evaluate(part, values) for key, part in parts.items()} == {"g": -2, "u": 0.25, None: 160}


def test_names_and_parts():
    condition = parse_condition("0 < b < 1 and a > b")
    assert names(condition) == ("b", "a")
    assert len(conjuncts(condition)) == 3
    with pytest.raises(InputError, match="unknown signal 'a'"):
        require_known(condition, ["b"], "signal")
    assert not evaluate(parse_condition("x != 1"), {"x": np.nan})


def test_a_tree_from_another_process_has_this_ones_hash():
    code = "import pickle, sys; from specs.expressions.parser import parse_condition as parse; tree = parse('a > b')"
    code += "; hash(tree); pickle.dump(tree, sys.stdout.buffer)"
    sent = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout
    assert pickle.loads(sent) in {parse_condition("a > b")}
