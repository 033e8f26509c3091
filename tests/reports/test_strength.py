import pytest

from reports.strength import edits


@pytest.mark.parametrize(
    ("kind", "old", "new"),
    [
        ("simulation", {"plant": {"steps": 10}}, {"plant": {"steps": 20}}),  # more time for `eventually`
        ("drift", {"confidence": 0.95}, {"confidence": 0.999}),  # fewer columns count as drifted
    ],
)
def test_an_edit_that_can_turn_a_failure_into_a_pass_is_not_a_strengthening(kind, old, new):
    rest = {"text": "It works.", "hazards": [], "kind": kind, "domain": {}, "options": {}}
    assert [edit.direction for edit in edits(rest | {"settings": old}, rest | {"settings": new})] == ["changed"]
