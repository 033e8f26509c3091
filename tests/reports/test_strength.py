import pytest

from analyses.kinds import KINDS
from reports.strength import edits


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("simulation", {"plant": {"steps": 10}}, {"plant": {"steps": 20}}),  # more time for `eventually`
        ("drift", {"confidence": 0.95}, {"confidence": 0.999}),  # fewer columns count as drifted
        ("data_quality", {"cells": 2}, {"cells": 3}),  # rows at 0.1 and 0.4 fill 1 of 2 cells, but 2 of 3
        ("robustness", {"at_least": 0.99}, {"at_least": 1.0}),  # the given points, and no longer their population
        ("monitor_stability", {"at_least": 0.99}, {"at_least": 1.0}),
        ("monitor_stability", {"windows": 20}, {"windows": 21}),  # these counts draw other samples, as a seed does
        ("monitor", {"positions": 500}, {"positions": 501}),
        ("simulation", {"search": 200}, {"search": 201}),
        ("simulation", {"explore": 128}, {"explore": 129}),
        ("simulation", {"estimate": 300}, {"estimate": 301}),
    ],
)
def test_an_edit_that_can_turn_a_failure_into_a_pass_is_not_a_strengthening(kind, old, new):
    assert directions(kind, old, new) == ["changed"]


def test_a_higher_share_of_the_population_is_stricter():
    assert directions("robustness", {"at_least": 0.9}, {"at_least": 0.99}) == ["strengthened"]
    assert directions("robustness", {"at_least": 0.99}, {"at_least": 0.9}) == ["weakened"]


def directions(kind, old, new):
    assert kind in KINDS
    rest = {"text": "It works.", "hazards": [], "kind": kind, "domain": {}, "options": {}}
    return [edit.direction for edit in edits(rest | {"settings": old}, rest | {"settings": new})]
