from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from specs.errors import InputError
from specs.plan.document import validate
from specs.plan.schema import Plan
from specs.plan.settings import exact_number, written_number
from specs.plan.yaml_reader import parse_yaml


def read(text):
    return validate(Plan, *parse_yaml(text, "plan.yaml"))


def test_scalars_mean_what_the_engineer_wrote():
    plan = read("""
        title: 2027-01-03
        models: {m: {path: a.onnx, outputs: logits, classes: [no, yes, 010, 1.10, 1:30, true, 7]}}
        domain: {on: [1e-3, 0.1], y: 5%, z: [-.5, +2]}
        requirements: [{id: 1.10, text: off, timeout: 1e2}, {id: 1.1, text: "null"}]
    """)
    assert plan.title == "2027-01-03"
    assert plan.models["m"].classes == ["no", "yes", "010", "1.10", "1:30", "true", "7"]
    assert plan.domain["on"] == (Fraction(1, 1000), Fraction(1, 10))
    assert (plan.domain["y"], plan.domain["z"]) == ((Fraction(1, 20),) * 2, (Fraction(-1, 2), 2))
    assert [(each.id, each.text) for each in plan.requirements] == [("1.10", "off"), ("1.1", "null")]
    assert plan.requirements[0].timeout == 100


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_plan_as_windows_saves_it(encoding):
    plan = read("---\r\ntitle: Bremsweg ≤ 5 m\r\nmodels:\r\n  m: models\\a.onnx\r\n".encode(encoding))
    assert (plan.title, plan.models["m"].path.name) == ("Bremsweg ≤ 5 m", "models/a.onnx")


def test_merges_and_aliases():
    plan = read("models:\n a: &a {path: a.onnx, inputs: [x]}\n b: {<<: *a, path: b.onnx}")
    assert (plan.models["b"].path.name, plan.models["b"].inputs[0].name) == ("b.onnx", "x")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("title: a\ntitel: b", "line 2: unknown key 'titel'; did you mean 'title'?"),
        ("title: a\n\ntitle: b", "line 3: 'title' is given twice, first on line 1"),
        ("models:\n m:\n  path: a\n  inputs:\n  - {name: x, sdt: 1}", "line 5: unknown key 'sdt'"),
        ("models:\n m:\n  pth: a", "line 3: unknown key 'pth'; did you mean 'path'?"),
        ("models:\n m: {path: a, inputs: [x, x]}", "line 2: m: the name 'x' is used twice"),
        ("models:\n m: {path: a, inputs: [{name: x, std: 0}]}", "std: must be above 0"),
        ("domain:\n x: [2, 1]", "line 2: x: the range is empty"),
        ("domain:\n x: [0,5, 1,5]", "line 2: x: expected [lowest, highest]"),
        ("domain:\n x: 0,5", "write decimals with a point"),
        ("domain:\n x: [0, inf]", "expected a finite number"),
        ("domain:\n x: [0, 1e-999999999]", "expected a finite number"),
        ("options: {arithmetic: reel}", "did you mean 'real'?"),
        ("options: {timeout: nan}", "timeout: should be a finite number"),
        ("requirements:\n- id: a", "line 2: 'text' is missing"),
        ("version: 2", "reads plans of version 1, not 2"),
        ("waivers:\n- {requirement: a, reason: b, approver: c, expires: 1/2/2030, hashes: x}", "year-month-day"),
        ("title: a\nitem: b: c", "line 2: not valid YAML"),
        ("models:\n\tm: a", "line 2: not valid YAML"),
        ("title: a\n---\ntitle: b", "line 3: a second YAML document"),
        ("title: !!python/object/apply:os.getcwd []", "YAML tags"),
        ("title: &a [*a]", "unknown alias"),
        ("- a", "expected keys with values"),
        ("title: é".encode("latin-1") + b"\n", "not UTF-8"),
        ("a: " + "[" * 100_000, "nest"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(99)), "nested more than 50 deep"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(20)), "aliases repeat"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_mistake_is_named_with_its_place(text, message):
    with pytest.raises(InputError, match="^plan.yaml: ") as caught:
        read(text)
    assert message in str(caught.value)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.decimals(-(10**30), 10**30, places=25))
def test_a_number_is_stored_exactly(number):
    assert exact_number(written_number(exact_number(number))) == Fraction(number)
