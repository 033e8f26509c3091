import pytest

from analyses.judging.observation import Observation


@pytest.mark.parametrize(
    ("facts", "expected"),
    [
        ({}, ("holds", "observed", "met")),
        ({"basis": "statistical"}, ("holds", "statistical", "met")),
        ({"chances": 0}, ("inconclusive", "observed", "idle")),
        ({"pending": "open"}, ("inconclusive", "observed", "open")),
        ({"pending": "open", "chances": 0, "failure": "broken"}, ("violated", "observed", "broken")),
        ({"failure": "broken", "replayed": True}, ("violated", "counterexample", "broken")),
        ({"replayed": True}, ("holds", "observed", "met")),
    ],
)
def test_a_pass_needs_a_chance_to_fail_and_nothing_left_open(facts, expected):
    verdict = Observation(**{"chances": 1, "met": "met", "idle": "idle"} | facts).verdict()
    assert (verdict.outcome, verdict.basis, verdict.reason) == expected
