import pytest

from reports.clauses import coverage
from reports.status import overall_status, status_of
from reports.text import cell_text
from tests.support.evidence import WAIVER, entry, sample_evidence, sample_records

HOLDS, VIOLATED, INCONCLUSIVE, EVALUATED, _, ERROR, MEASURED = sample_records(points=2)
EXPIRED = {**WAIVER, "valid": False, "problem": "it has expired"}


@pytest.mark.parametrize(
    ("record", "waiver", "status"),
    [
        (VIOLATED, WAIVER, "waived"),
        (VIOLATED, EXPIRED, "violated"),
        (HOLDS, WAIVER, "holds"),
        (MEASURED, None, "measured"),
    ],
)
def test_a_record_and_its_run_have_one_status(record, waiver, status):
    evidence = sample_evidence([entry(record, "SR-1", waiver=waiver)])
    assert status_of(evidence["records"][0]) == overall_status(evidence) == status


def test_neither_the_decision_nor_a_record_can_hide_a_failure():
    for record, outcome in [(VIOLATED, "holds"), (HOLDS, "violated")]:
        evidence = sample_evidence([entry(record, "SR-1")]) | {"decision": {"outcome": outcome}}
        assert overall_status(evidence) == "violated"


@pytest.mark.parametrize(
    ("record", "clause", "state"),
    [
        (HOLDS, "7.2.3.2", "addressed"),
        (HOLDS, "6.1", "addressed"),
        (HOLDS, "7.2.3.3", "not done"),
        (HOLDS, "Annex B", "not applicable"),
        (VIOLATED, "7.2.3.3", "addressed"),
        (INCONCLUSIVE, "7.2.3.4", "no conclusion"),
        (EVALUATED, "Annex A", "addressed"),
        (ERROR, "5.1", "not done"),
        (MEASURED, "7.2.1 d", "addressed"),
        (MEASURED, "7.2.1", "not done"),
    ],
)
def test_coverage(record, clause, state):
    assert coverage(clause, sample_evidence([entry(record, "SR-1")]))[0] == state


def test_an_unstated_scope_is_a_gap():
    assert coverage("7.1", sample_evidence([]))[0] == "addressed"
    assert coverage("7.1", sample_evidence([]) | {"scope": ""})[0] == "not done"


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (1e7, "10000000"),
        (1 / 3, "0.333333"),
        (0.99999999, "0.99999999"),
        (-1e-30, "-1e-30"),
        (True, "yes"),
        (None, "–"),
    ],
)
def test_cell_text(cell, text):
    assert cell_text(cell) == text
