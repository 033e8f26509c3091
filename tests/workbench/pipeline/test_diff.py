import copy
import json
import shutil
from dataclasses import replace

import onnx
import pytest

import workbench
from reports.diff import changes
from tests.support import scripted
from tests.support.models import dense_model
from workbench.cli import main


def compare(project, prepare_old, prepare_new):
    project.write("a.csv", "holds")
    prepare_old().run(out=project.folder / "old")
    prepare_new().run()
    return [
        (record.details["change"], record.required) for record in workbench.diff(project.folder / "old", project.out)
    ]


WEAKER, STRONGER, UNKNOWN = [("weakened", True)], [("strengthened", False)], [("changed", True)]


@pytest.mark.parametrize(
    ("name", "strong", "weak"),
    [
        ("at_least", "95%", 0.9),
        ("tolerance", "1e-3", 0.01),
        ("tolerance", {"a": 1, "b": 1}, {"a": 1, "b": 2}),
        ("then", "y >= 0.8 and z < 1", "y >= 0.8"),
        ("given", "x <= 20", "x <= 15"),
        ("given", None, "x <= 15"),
        ("within", [0, 1], [0, 2]),
    ],
)
def test_the_direction_of_a_setting(project, name, strong, weak):
    plans = [lambda value=value: project.ask({"data": "a.csv", name: value}) for value in (strong, weak)]
    assert compare(project, *plans) == WEAKER
    assert compare(project, *reversed(plans)) == STRONGER


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"label": "a"}, {"label": "b"}, UNKNOWN),
        ({"then": "y > 0"}, {"then": "z > 0"}, UNKNOWN),
        ({"tolerance": 1}, {"tolerance": {"a": 1}}, UNKNOWN),
        ({"then": "y > 0.50"}, {"then": "0.5 < y"}, [("changed", False)]),
        ({"at_least": "95%"}, {"at_least": 0.95, "effort": 2}, []),
    ],
)
def test_other_edits(project, old, new, expected):
    plans = [lambda settings=settings: project.ask({"data": "a.csv", **settings}) for settings in (old, new)]
    assert compare(project, *plans) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"domain": {"x": [0, 2]}}, {"domain": {"x": [0, 1]}}, WEAKER),
        ({"domain": {"x": [0, 2]}}, {"domain": {"x": [0, 2], "x_1": [0, 1]}}, WEAKER),
        ({"domain": {"x": [0, 1]}}, {"domain": {"x": [0, 2]}}, STRONGER),
        ({"domain": {"x": [0, 1]}}, {"domain": {"x": [1, 2]}}, UNKNOWN),
        ({}, {"options": {"arithmetic": "real"}}, WEAKER),
        ({"options": {"certificates": "require"}}, {}, WEAKER),
        ({}, {"options": {"timeout": 1}}, []),
        ({}, {"own": {"text": "It works sometimes."}}, UNKNOWN),
        ({"own": {"hazard": "H-1"}}, {}, WEAKER),
        ({}, {"not_applicable": {"7.3": "No traces."}}, WEAKER),
        ({"scope": "All roads."}, {"scope": "Motorways."}, UNKNOWN),
        ({}, {"scope": "Motorways."}, []),
        ({"hazards": {"H-1": "A crash."}}, {"hazards": {"H-1": "A crash at speed."}}, UNKNOWN),
        ({"hazards": {"H-1": "A crash."}}, {}, [("removed", True)]),
    ],
)
def test_the_rest_of_the_plan(project, old, new, expected):
    assert compare(project, lambda: project.ask("holds", **old), lambda: project.ask("holds", **new)) == expected


NEW_DATA = ("changed", False)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (["holds"], ["violated"], [("regressed", True), NEW_DATA]),
        (["holds"], ["inconclusive"], [("regressed", True), NEW_DATA]),
        (["holds"], ["crash"], [("regressed", True)]),
        (["violated"], ["holds"], [("improved", False), NEW_DATA]),
        (["holds", "violated"], ["holds"], [("removed", True)]),
        (["holds"], ["holds", "holds"], [("added", False)]),
        (["holds on more"], ["holds"], [("weakened", True), NEW_DATA]),
    ],
)
def test_outcomes(project, old, new, expected):
    assert compare(project, lambda: project.ask(*old), lambda: project.ask(*new)) == expected


def test_data_that_is_no_longer_real_is_flagged(project):
    plans = [
        lambda origin=origin: project.ask({"data": "a.csv"}, data={"a.csv": {"origin": origin}})
        for origin in ("real", "simulated")
    ]
    assert compare(project, *plans) == WEAKER
    assert compare(project, *reversed(plans)) == []


def test_a_violation_that_goes_while_its_files_stay_is_flagged(tmp_path):
    """More cells turn this failure into a pass."""
    (tmp_path / "rows.csv").write_text("x\n0.1\n0.4\n")
    for cells in (2, 3):
        check = {"data": str(tmp_path / "rows.csv"), "cells": cells, "require": "coverage >= 60%"}
        plan = {"domain": {"x": [0, 1]}, "requirements": [{"id": "R", "text": "Covered.", "data_quality": check}]}
        workbench.run(plan, tmp_path / str(cells), jobs=1, cache=False)
    vanished, edit = workbench.diff(tmp_path / "2", tmp_path / "3")
    assert (vanished.outcome, edit.outcome) == ("violated", "violated")
    assert "was violated and is now holds, though it reads the same files" in vanished.reason
    assert "cells was 2 and is now 3" in edit.reason


def test_a_statistic_whose_proofs_lost_their_certificates_has_regressed(project):
    project.ask("holds").run()
    old, new = copy.deepcopy(project.evidence), copy.deepcopy(project.evidence)
    old["records"][0]["details"]["proofs"], new["records"][0]["details"]["proofs"] = "certified", "proved"
    assert [(change.change, change.flagged) for change in changes(old, new)] == [("regressed", True)]
    assert [(change.change, change.flagged) for change in changes(new, old)] == [("improved", False)]


def test_a_notebook_does_not_show_a_confirmed_violation_or_a_change_as_holding(project):
    project.ask("holds").run(out=project.folder / "old")
    project.ask("violated").run()
    assert "1 flagged, 1 listed" in workbench.diff(project.folder / "old", project.out)._repr_html_()
    rechecked = workbench.recheck(project.out, jobs=1)._repr_html_()
    assert ">confirmed<" in rechecked and ">holds<" not in rechecked


def test_other_scaling_is_another_question(project):
    project.write("m.bin", "weights")

    def scaled(std):
        models = {"m": {"path": "m.bin", "inputs": [{"name": "x", "std": std}]}}
        return lambda: project.ask({"data": "a.csv", "model": "m"}, models=models)

    assert compare(project, scaled(1), scaled(10)) == UNKNOWN


def test_a_new_waiver_is_flagged_in_the_baseline_and_by_the_command(project):
    old = project.folder / "old"
    project.ask("violated").run(out=old)
    project.run()
    assert main(["diff", str(old), str(project.out)]) == 0
    waiver = {"requirement": "R-1", "reason": "Known.", "approver": "Safety", "expires": "2999-01-01"}
    project.ask("violated", waivers=[{**waiver, "hashes": project.records[0]["fingerprint"]}])
    assert project.run("--baseline", project.out) == 0
    assert [change["change"] for change in project.evidence["baseline"]["changes"]] == ["waived"]
    assert main(["diff", str(old), str(project.out)]) == 1
    (old / "evidence.json").write_bytes((project.out / "evidence.json").read_bytes())
    assert main(["diff", str(old), str(project.out)]) == 4


def test_a_first_condition_may_replace_a_default_one(project):
    plans = [lambda then=then: project.ask({"data": "a.csv", "then": then}) for then in (None, "true")]
    assert compare(project, *plans) == UNKNOWN


def test_a_wider_domain_may_ask_less_of_a_check_that_measures_it(project, monkeypatch):
    monkeypatch.setattr(scripted, "KIND", replace(scripted.KIND, measures_domain=True))
    plans = [lambda high=high: project.ask("holds", domain={"x": [0, high]}) for high in (1, 2)]
    assert compare(project, *plans) == UNKNOWN


def test_renaming_the_only_model_does_not_hide_its_scaling(project):
    project.write("m.bin", "weights")

    def scaled(name, std):
        models = {name: {"path": "m.bin", "inputs": [{"name": "x", "std": std}]}}
        return lambda: project.ask({"data": "a.csv", "label": "reads the model"}, models=models)

    assert compare(project, scaled("m", 1), scaled("n", 10)) == UNKNOWN


@pytest.mark.parametrize(("swapped", "flagged"), [("reference.csv", True), ("today.csv", False)])
def test_new_content_in_a_reference_table_is_flagged(tmp_path, swapped, flagged):
    """Either swap makes the two tables equal, which turns the failure into a pass."""
    tables = {"reference.csv": range(2000), "today.csv": range(1500, 3500)}
    check = {"reference": str(tmp_path / "reference.csv"), "data": str(tmp_path / "today.csv"), "columns": "x"}
    plan = {"requirements": [{"id": "R", "text": "No drift.", "drift": check | {"require": "distance <= 0.2"}}]}
    for run in ("old", "new"):
        for name, values in tables.items():
            (tmp_path / name).write_text("\n".join(["x", *map(str, values)]))
        workbench.run(plan, tmp_path / run, jobs=1, cache=False)
        tables[swapped] = next(values for name, values in tables.items() if name != swapped)
    found = {(each.details["change"], each.required) for each in workbench.diff(tmp_path / "old", tmp_path / "new")}
    assert found == {("improved", False), ("changed", flagged)}


@pytest.mark.parametrize(("swapped", "flagged"), [("previous", [True, False]), ("release", [False])])
def test_new_content_in_a_reference_model_is_flagged(project, swapped, flagged):
    models = {name: {"path": f"{name}.onnx"} for name in ("release", "previous")}
    check = {"model": "release", "reference": "previous", "tolerance": 1}
    requirement = {"id": "R", "text": "Alike.", "equivalence": check}
    plan = {"models": models, "domain": {"X_0": [0, 1]}, "requirements": [requirement]}
    project.write("plan.yaml", json.dumps(plan))
    for run, factors in (("old", {"release": 1.1}), ("new", {"release": 1.1, swapped: 1.5})):
        for name in models:
            onnx.save(dense_model([([[factors.get(name, 1.0)]], [0.0])]), project.folder / f"{name}.onnx")
        (record,) = workbench.run(project.folder / "plan.yaml", project.folder / run, jobs=1, cache=False)
        assert record.outcome == "holds"
    assert [each.required for each in workbench.diff(project.folder / "old", project.folder / "new")] == flagged


def flagged_between(folder, check, *tables):
    """The details that `diff` flags between runs of one check, or two, on two versions of t.csv."""
    for name, settings, table in zip(
        ("old", "new"), check if isinstance(check, list) else [check] * 2, tables, strict=True
    ):
        (folder / "t.csv").write_text(table)
        (folder / "plan.yaml").write_text(f"requirements: [{{id: R, text: T, {settings}}}]")
        workbench.run(folder / "plan.yaml", folder / name, jobs=1)
    return " ".join(record.reason for record in workbench.diff(folder / "old", folder / "new") if record.required)


def test_a_trace_that_lost_its_failing_part_is_flagged(project):
    rows = ["time,gap", *(f"{time},{9 - time}" for time in range(10))]
    check = "stl: {formula: always (gap > 2), traces: t.csv}"
    assert "less data" in flagged_between(project.folder, check, "\n".join(rows), "\n".join(rows[:4]))


def test_a_name_that_now_stands_for_another_column_is_flagged(project):
    rows = "a,a\nb,b\n" * 100
    check = "evaluation: {data: t.csv, require: accuracy >= 0.9}"
    assert "read in another way" in flagged_between(project.folder, check, f"label,pred\n{rows}", f"y,pred\n{rows}")


@pytest.mark.parametrize("limit", ["100%", "60%"])
def test_a_condition_that_lifts_a_guard_is_flagged(project, limit):
    def table(first):
        return "x,label,pred\n" + "".join(f"{x}.5,{x % 2},{x % 2}\n" for x in range(first, first + 400))

    project.write("seen.csv", table(200))
    check = "evaluation: {{data: t.csv, training: seen.csv, require: accuracy >= 0.9{}}}".format
    assert flagged_between(project.folder, [check(""), check(f" and overlap <= {limit}")], table(0), table(0))


@pytest.mark.parametrize(
    ("check", "edit", "lost"),
    [
        ("evaluation: {data: t.csv, require: accuracy >= 0.9}", ("c,c", "a,a"), "classes was 3 and is now 2"),
        ("evaluation: {data: t.csv, slices: site, require: accuracy >= 0.9}", ("z", "x"), "slices was 3 and is now 2"),
        ("fairness: {data: t.csv, protected: site, favourable: a}", ("z", "x"), "groups was 3 and is now 2"),
    ],
)
def test_data_that_lost_a_part_but_no_rows_is_flagged(project, check, edit, lost):
    rows = "".join(f"{label},{label},{site}\n" for label in "abc" for site in "xyz") * 30
    tables = [f"label,pred,site\n{each}" for each in (rows, rows.replace(*edit))]
    assert lost in flagged_between(project.folder, check, *tables)
    assert not flagged_between(project.folder, check, *reversed(tables))


def test_a_table_that_lost_a_column_is_flagged(project):
    check = "data_quality: {data: t.csv, require: missing == 0}"
    assert "columns was 2 and is now 1" in flagged_between(project.folder, check, "u,v\n1,\n2,5", "u\n1\n2")


@pytest.mark.parametrize(
    ("new", "flagged"),
    [
        ({"a": [5, 6], "c": [7, 8, 9]}, ["logs/b.csv is no longer read, while files beside it are unchanged."]),
        ({"a": [5, 6], "b": [4, 3], "c": [7, 8]}, ["logs/b.csv is shorter, while files beside it are unchanged."]),
        ({"a": [5, 6], "b": [4, 3, 3, 4], "c": [7, 8]}, []),
        ({"c": [7, 8], "d": [9, 8, 7]}, []),
    ],
)
def test_a_new_log_does_not_make_up_for_one_that_went(project, new, flagged):
    project.write("plan.yaml", "requirements: [{id: R, text: T, stl: {formula: always (x > 2), traces: logs}}]")
    for run, logs in (("old", {"a": [5, 6], "b": [4, 3, 1]}), ("new", new)):
        for name, values in logs.items():
            project.write(f"logs/{name}.csv", "time,x\n" + "".join(f"{t},{x}\n" for t, x in enumerate(values)))
        project.run(out=project.folder / run)
        shutil.rmtree(project.folder / "logs")
    found = workbench.diff(project.folder / "old", project.folder / "new")
    assert [each.reason for each in found if each.required] == flagged


def test_a_file_that_only_moved_is_not_flagged(project):
    project.write("data/a.csv", "holds")
    plans = [lambda name=name: project.ask({"data": name}) for name in ("a.csv", "data/a.csv")]
    assert compare(project, *plans) == [("changed", False)]


def test_a_confidential_mark_may_be_added_but_not_dropped(project):
    project.write("t.csv", "label,pred\n" + "a,a\nb,b\n" * 100)
    plan = "requirements: [{id: R, text: T, evaluation: {data: t.csv, require: accuracy >= 0.9}}]\n"
    for run, mark in (("open", ""), ("marked", "confidential: t.csv")):
        project.write("plan.yaml", plan + mark)
        project.run(out=project.folder / run)
    assert not workbench.diff(project.folder / "open", project.folder / "marked")
    [change] = workbench.diff(project.folder / "marked", project.folder / "open")
    assert change.required and "t.csv was confidential" in change.reason


def test_another_decision_output_is_another_question(project):
    project.write("m.bin", "weights")

    def declared(**keys):
        return lambda: project.ask({"data": "a.csv", "model": "m"}, models={"m": {"path": "m.bin", **keys}})

    assert compare(project, declared(), declared(label_output="none")) == UNKNOWN
