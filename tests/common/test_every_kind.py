"""What must be true of every kind of check. A new kind fails here until `system.REQUIREMENTS` has one of it."""

import ast
import json
from functools import cache
from pathlib import Path

import pytest

import analyses
import workbench
from analyses.evidence import Record
from analyses.kinds import KINDS
from reports.render import REPORT_FILES
from tests.common.system import ONLY_MEASURES, REQUIREMENTS, System
from tests.support.bundles import reseal
from workbench.pipeline import replay

REARRANGEMENTS = ["other_column_order", "other_port_order", "other_class_order", "repeated_rows"]
TIMES = ("seconds", "reused")  # which no recheck can know


@pytest.fixture(scope="module")
def run_of(tmp_path_factory):
    @cache
    def run(**flags):
        folder = tmp_path_factory.mktemp("system")
        return workbench.run(System(**flags).write(folder), folder / "out", jobs=1, cache=False)

    with pytest.MonkeyPatch.context() as patch:  # the reports have tests of their own
        patch.setattr("workbench.api.run.render_reports", lambda *_: dict.fromkeys(REPORT_FILES, b""))
        patch.setattr("workbench.pipeline.audit.stray_report", lambda *_, **__: None)
        yield run


def unexpected(records, is_expected):
    return {record.id: f"{record.outcome}: {record.reason}" for record in records if not is_expected(record)}


def test_no_kind_is_left_out():
    assert REQUIREMENTS.keys() == KINDS.keys()


def test_the_healthy_system_passes_and_each_record_shows_what_was_bound(run_of):
    assert unexpected(run_of(), lambda record: record.outcome == "holds" and record.bound) == {}
    assert {record.id for record in run_of() if not record.required} == ONLY_MEASURES


def test_a_planted_violation_never_passes(run_of):
    assert unexpected(run_of(faulty=True), lambda record: record.outcome == "violated" or not record.required) == {}


@pytest.mark.parametrize("faulty", [False, True])
@pytest.mark.parametrize("change", REARRANGEMENTS)
def test_rearranged_files_change_nothing_or_are_refused(run_of, change, faulty):
    usual = {record.id: record for record in (run_of(faulty=True) if faulty else run_of())}
    rearranged = run_of(faulty=faulty, **{change: True})
    refused = {record["id"] for record in rearranged.evidence["records"] if record["error"] == "input"}

    def is_unchanged(record):
        before = usual[record.id]
        intervals = {} if record.id == "resources" else before.intervals
        same = all(record.intervals.get(name) == pytest.approx(ends, 1e-3, 1e-4) for name, ends in intervals.items())
        return record.id in refused or ((record.outcome, record.basis) == (before.outcome, before.basis) and same)

    assert unexpected(rearranged, is_unchanged) == {}


def edited(value, end):
    """With its first (0) or its last (-1) element changed, or with one added if it has none."""
    if isinstance(value, dict) and value:
        key = list(value)[end]
        return value | {key: edited(value[key], end)}
    if isinstance(value, list) and value:
        return [edited(each, end) if index == end % len(value) else each for index, each in enumerate(value)]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return 2 * value + 7
    if isinstance(value, str):
        return {"plan": "tensor", "tensor": "plan"}.get(value, f"{value}x")  # a counterexample's units
    return {dict: {"x": 1}, list: [1]}.get(type(value), 1)


# Well-formed values for fields that may be empty, so that the comparison and not the schema must refuse them.
FILLED = {
    "intervals": {"x": [0, 1]},
    "counterexample": {"inputs": [1], "outputs": [1], "units": "plan"},
    "bound": {"x": {}},
    "tables": [{"title": "x", "columns": ["x"], "rows": [[1]], "note": ""}],
}


@pytest.mark.parametrize("flags", [{}, {"faulty": True}], ids=["healthy", "faulty"])
def test_every_edited_field_fails_recheck(run_of, monkeypatch, flags):
    run, rebuilt, rebuild = run_of(**flags), {}, replay.rebuild

    def rebuild_once(job, context, place):  # the edits leave its inputs as they are
        if job.check.id not in rebuilt:
            rebuilt[job.check.id] = rebuild(job, context, place)
        return rebuilt[job.check.id]

    def failed(records):
        reseal(run.folder, run.evidence, records)
        return {record.id for record in workbench.recheck(run.folder, jobs=1) if record.outcome == "error"}

    monkeypatch.setattr(replay, "rebuild", rebuild_once)
    stored = json.loads(json.dumps(run.evidence["records"]))
    assert failed(stored) == set()
    for field in (field for field in stored[0] if field not in TIMES):
        for end in (0, -1):
            values = [edited(each[field], end) if each[field] else FILLED.get(field) for each in stored]
            values = [value or edited(each[field], end) for value, each in zip(values, stored, strict=True)]
            if field == "outcome":
                values = ["inconclusive"] * len(stored)
            found = failed([each | {field: value} for each, value in zip(stored, values, strict=True)])
            follows_from_the_plan = field in ("id", "hashes", "outcome") or field not in Record.__dataclass_fields__
            assert found >= KINDS.keys() or (follows_from_the_plan and found & {"record", "signature"}), (field, end)


def test_only_the_judge_gives_a_verdict():
    def gives_a_verdict(node):
        if isinstance(node, ast.Call):
            return getattr(node.func, "id", "") in ("Verdict", "Record")
        stored = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
        return stored and node.attr in ("outcome", "basis")

    root = Path(analyses.__file__).parent
    sources = {path.relative_to(root).as_posix(): ast.parse(path.read_text()) for path in root.rglob("*.py")}
    judges = {name for name, tree in sources.items() if any(map(gives_a_verdict, ast.walk(tree)))}
    assert {name for name in judges if not name.startswith("judging/")} == {"known_answers.py"}  # the self-test
