"""The bundled example of a tabular model, from its files to its recheck and a comparison of two runs."""

import workbench
from reports.strength import _is_inside


def test_the_credit_demo_is_certified_and_rechecks(tmp_path):
    run = workbench.demo("credit", tmp_path / "out")
    assert [(each.outcome, each.basis) for each in run] == [
        *[("holds", "certified")] * 4,
        *[("holds", "statistical")] * 2,
    ]
    assert workbench.recheck(run.folder).exit_status == 0


def test_a_domain_that_loses_a_category_or_its_missing_values_is_narrower():
    for narrow, wide in (
        ({"values": ["a"]}, {"values": ["b", "a"]}),
        ([0, 1], {"range": [0, 1], "missing": True}),
        ({"range": [0, 5], "integer": True}, [0, 5]),
    ):
        assert _is_inside(narrow, wide)
        assert not _is_inside(wide, narrow)
