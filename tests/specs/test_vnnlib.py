import gzip
from fractions import Fraction

import numpy as np
import pytest

from encoders.problem import load_spec
from specs.errors import InputError
from specs.formula import is_met
from specs.reduction import to_query
from specs.vnnlib.read import parse_vnnlib
from tests.support.vnnlib import spec_text

HEAD = "(declare-const X_0 Real)\n(declare-const Y_0 Real)\n"
NETWORK = "(vnnlib-version <2.0>)\n(declare-network f (declare-input X {0} [2, 3]) (declare-output Y {0} []))\n"


@pytest.mark.parametrize(
    ("assertion", "met", "unmet"),
    [
        ("(<= Y_0 2.5e-1)", 0.25, 0.26),
        ("(< Y_0 .5)", 0.4, 0.5),
        ("(> 1. Y_0)", 0.5, 1.0),
        ("(>= Y_0 (- 1))", -1.0, -1.5),
        ("(>= (* 2.0 Y_0) +3)", 1.5, 1.4),
        ("(<= (- Y_0 X_0 1) (/ 1 4))", 2.25, 2.5),
        ("(<= (* (+ Y_0 1) (- 2)) 0)", -1.0, -2.0),
        ("(<= 0 Y_0 X_0)", 1.0, 1.5),
        ("(= Y_0 X_0)", 1.0, 0.0),
        ("(not (= Y_0 X_0))", 0.0, 1.0),
        ("(=> (> Y_0 0) (> Y_0 2))", -1.0, 1.0),
        ("(or(and(>= Y_0 1)(<= Y_0 2))(and (>= Y_0 5)) false)", 5.0, 3.0),
        ("(<= Y_0 ; a comment (with parentheses\r\n 1)", 1.0, 2.0),
        ("(or (> Y_0 9) " * 3000 + "(< Y_0 0)" + ")" * 3000, -1.0, 1.0),
    ],
    ids=lambda value: str(value)[:30],
)
def test_assertions_mean_what_they_say(assertion, met, unmet):
    violation = parse_vnnlib(f"{HEAD}(assert {assertion})").violation
    assert is_met(violation, [1.0, met])
    assert not is_met(violation, [1.0, unmet])


def test_decimals_are_exact_and_gzip_is_read(tmp_path):
    path = tmp_path / "spec.vnnlib.gz"
    path.write_bytes(gzip.compress(spec_text([("0.1", "0.30000000000000000000000000000001")], 1).encode()))
    (region,) = to_query(load_spec(path).vnnlib.violation, 1, 1).regions
    assert (region.lower, region.upper) == ((Fraction(1, 10),), (Fraction(3, 10) + Fraction(1, 10**32),))


def test_declarations_may_follow_assertions():
    text = "(declare-const Y_0 Real)(assert (> Y_0 0))(declare-fun X_0 () Real)(assert (< X_0 0))(check-sat)"
    assert is_met(parse_vnnlib(text).violation, [-1.0, 1.0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEAD + "; (<= Y_1 0)\n(assert (or (<= Y_0 0)\n(<= Y_1 0)))", "line 5: 'Y_1' is not declared"),
        (HEAD + "(assert (<= y_0 0))", "line 3: 'y_0' is not declared; did you mean 'Y_0'"),
        (HEAD + "(assert (<= Y_0 0)\n(assert (<= Y_0 1))", "line 3: this '\\(' is never closed"),
        (HEAD + "(assert (<= Y_0 0)))", "line 3: this '\\)' closes nothing"),
        (HEAD + "(assert (Y_0 < 0))", "line 3: expected an operator"),
        (HEAD + "(assert (<= Y_0 0,5))", "line 3: '0,5' is neither a number nor a variable"),
        (HEAD + "(assert (<= Y_0 nan))", "line 3: 'nan' is not declared"),
        (HEAD + "(assert (<= Y_0 1e999))", "line 3: 1e999 is beyond the range"),
        (HEAD + "(assert (<= Y_0))", "line 3: '<=' takes at least 2"),
        (HEAD + "(assert (and Y_0))", "line 3: 'and' takes comparisons"),
        (HEAD + "(assert (+ Y_0 1))", "line 3: an assertion must be true or false"),
        (HEAD + "(assert (<= (* Y_0 X_0) 1))", "line 3: a product of two variables is not linear"),
        (HEAD + "(assert (<= (/ Y_0 0) 1))", "line 3: '/' divides only by a constant"),
        (HEAD + "(assert (let ((a Y_0)) (<= a 1)))", "line 3: expected an operator"),
        (HEAD + "(declare-const Y_0 Real)", "line 3: Y_0 is declared twice"),
        (HEAD + "(declare-const Z Real)", "line 3: 'Z' is neither an input"),
        (HEAD + "(assert " + "(and (> Y_0 0) (or (> Y_0 0) " * 200 + ")" * 401, "alternate more than 200"),
        (HEAD + "(" * 20_000, "nested more than 10,000"),
        (HEAD, "asserts nothing"),
        ("", "declares no input"),
        ("hello", "line 1: expected \\(declare-const"),
        (NETWORK.format("real") + "(assert (<= X[2,0] 1))", "line 3: X\\[2,0\\] is not an element of X"),
        (NETWORK.format("flot32"), "line 2: .*did you mean 'float32'"),
        ("(vnnlib-version <3.0>)", "expected \\(vnnlib-version <2.0>\\)"),
    ],
    ids=lambda value: value[-25:],
)
def test_bad_input_names_the_line_and_the_cause(text, message):
    with pytest.raises(InputError, match=message) as caught:
        parse_vnnlib(text, "bad.vnnlib")
    assert caught.value.file == "bad.vnnlib"


def test_tensors_are_numbered_row_major_with_inputs_first():
    spec = parse_vnnlib(NETWORK.format("Real") + "(assert (<= X[1, 0] Y))")
    assert spec.violation.terms == ((3, 1), (6, -1))
    assert [spec.declarations.name(variable) for variable in (3, 6)] == ["X[1,0]", "Y"]


def test_literals_have_the_type_of_a_typed_query():
    bounds = [
        parse_vnnlib(NETWORK.format(kind) + "(assert (<= Y 0.1))").violation.bound for kind in ("real", "float32")
    ]
    assert bounds == [Fraction(1, 10), float(np.float32(0.1))]


@pytest.mark.parametrize("case", ["(>= Y_0 1)", "(and (>= Y_0 1))"])
def test_too_long_a_list_of_cases_is_refused_while_it_is_read(monkeypatch, case):
    monkeypatch.setattr("specs.vnnlib.syntax.MAX_CASES", 3)
    parse_vnnlib(spec_text([(0, 1)], 1, f"(or {case * 3})"))
    with pytest.raises(InputError, match="line 5: this 'or' has more than 3 cases"):
        parse_vnnlib(spec_text([(0, 1)], 1, f"(or {case * 4})"))


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_a_comment_ends_with_its_line(ending):
    text = spec_text([(0, 1)], 1, "(>= Y_0 1)") + "; and\n(assert (<= Y_0 2))\n"
    violation = parse_vnnlib(text.replace("\n", ending)).violation
    assert [is_met(violation, [0, y]) for y in (1.5, 3)] == [True, False]


def test_a_repeated_product_counts_once_against_the_limit(monkeypatch):
    monkeypatch.setattr("specs.vnnlib.terms.MAX_PRODUCTS", 1)
    text = "(vnnlib-version <2.0>) (declare-network f (declare-input X real []) (declare-output Y real []))"
    text += "(assert (< (* X Y) (* 2 Y X)))"
    assert parse_vnnlib(text).products == ((0, 1),)
    with pytest.raises(InputError, match="more than 1 products"):
        parse_vnnlib(text + "(assert (< (* X X) 1))")
