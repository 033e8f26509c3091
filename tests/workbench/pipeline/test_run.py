import shutil
from datetime import date

import numpy as np
import onnx
import pytest

import workbench
from specs.errors import InputError
from specs.files import file_sha256
from tests.support.models import dense_model
from workbench.pipeline.decision import waiver_for
from workbench.pipeline.plan import load_plan


@pytest.mark.parametrize(
    ("outcomes", "status"),
    [
        (["holds"], 0),
        (["holds", "inconclusive"], 3),
        (["inconclusive", "violated"], 1),
        (["violated", "malformed"], 2),
        (["malformed", "crash"], 4),
        (["exit"], 4),
    ],
)
def test_exit_status_and_a_bundle_whatever_the_outcome(project, outcomes, status):
    assert project.ask(*outcomes).run() == status
    assert project.evidence["decision"]["exit_status"] == status
    assert project.recheck() == (1 if "violated" in outcomes else 3 if status else 0)


def test_an_error_stops_no_other_check_and_names_the_users_file(project, capsys):
    project.ask("crash", "malformed", {"data": "l.csv"}, "holds").run()
    assert [record["outcome"] for record in project.records] == ["error", "error", "error", "holds"]
    assert project.records[1]["reason"] == "2.csv: line 2: not a number"
    assert "plan.yaml: line 13: no such file 'l.csv'; did you mean" in capsys.readouterr().err


def test_of_several_models_none_is_picked_by_chance(project, capsys):
    project.write("a.csv", "holds")
    models = {"a.csv": "a.csv", "other": "a.csv"}
    assert project.ask({"data": "a.csv", "label": "reads the model"}, models=models).run() == 2
    assert "say which model is meant" in capsys.readouterr().err


def test_a_misspelt_range_is_refused_without_a_plan_too():
    with pytest.raises(InputError, match="'X0' is no model's input"):
        workbench.check("range", {"at_most": 1}, models={"m": "m.onnx"}, domain={"X": [0, 1], "X0": [0, 100]})


def test_a_missing_model_stops_only_those_who_read_it_but_never_passes(project, capsys):
    assert project.ask("holds", {"data": "1.csv", "model": "m"}, models={"m": "m.onnx"}).run() == 2
    assert [record["outcome"] for record in project.records] == ["holds", "error"]
    assert project.recheck() == 3
    assert project.ask("holds", models={"m": "m.onnx"}).run() == 2
    assert capsys.readouterr().err.count("line 2: no such file 'm.onnx'") == 2


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ("title: a", "no requirements"),
        ("", "no requirements"),
        ("requirements:\n- id: a\n  text: b\n  scriptd: {}", "line 4: unknown key 'scriptd'; did you mean 'scripted'?"),
        ("requirements:\n" + "- {id: a, text: b, scripted: {data: c}}\n" * 2, "line 3: the ID 'a' is used twice"),
        ("requirements:\n- {id: a, text: b, scripted: {data: c, model: m}}", "unknown model 'm'"),
        ("requirements:\n- {id: a, text: b, scripted: {data: c, at_least: 95}}", "write 95%"),
        ("domain: {gap: 1}\nrequirements:\n- {id: a, text: b, domain: {gapp: 2}, scripted: {data: c}}", "mean 'gap'"),
        ("models: {m: a}\ndomain: {X0: 1}\nrequirements:\n- {id: a, text: b, scripted: {data: c}}", "mean 'X_0'"),
        (
            "models: {m: a}\ndomain: {Y_0: 1}\nrequirements:\n- {id: a, text: b, range: {at_most: 1}}",
            "no model's input",
        ),
        ("hazards: {H-1: c}\nrequirements:\n- {id: a, text: b, hazard: H1, scripted: {data: c}}", "mean 'H-1'"),
    ],
)
def test_a_bad_plan_gives_reports_that_say_so(project, capsys, plan, message):
    project.plan.write_text(plan)
    assert project.run() == 2
    assert message in capsys.readouterr().err
    assert (project.out / "junit.xml").read_text() == "error"
    assert project.recheck() == 4
    assert project.ask("holds").run() == project.recheck() == 0


def test_only_our_own_files_are_replaced(project):
    project.ask("holds", "holds").run()
    for name in ("notes.txt", "inputs/mine.csv"):
        project.write(f"out/{name}", "mine")
    assert project.ask("holds").run() == 0
    assert sorted(path.name for path in (project.out / "inputs").iterdir()) == ["1.csv", "mine.csv", "plan.yaml"]
    assert (project.out / "notes.txt").read_text() == "mine"
    assert "Not part of the evidence: notes.txt, inputs/mine.csv." in workbench.recheck(project.out)[0].reason


@pytest.mark.parametrize("name", ["report.pdf", "evidence.json", "SHA256SUMS", "INCOMPLETE", "inputs/1.csv"])
def test_a_file_of_the_users_in_our_place_is_refused_and_kept(project, name):
    project.write(f"out/{name}", "mine")
    for _ in range(2):
        assert project.ask("holds").run() == 2
        assert (project.out / name).read_text() == "mine"


def test_inputs_inside_the_replaced_bundle_are_refused_and_kept(project):
    project.ask("holds").run()
    assert project.ask({"data": "out/inputs/1.csv"}).run() == 2
    assert (project.out / "inputs/1.csv").read_text() == "holds"


def test_a_wide_pattern_does_not_pick_up_the_last_bundle(project):
    project.write("runs/10.csv", "holds")
    project.write("runs/9.csv", "holds")
    for _ in range(2):
        assert project.ask({"data": "**/*.csv"}).run() == 0
        assert list(project.records[0]["hashes"]) == ["runs/9.csv", "runs/10.csv"]


def test_the_plans_folder_can_be_the_bundle(project):
    project.out = project.folder
    assert project.ask("holds").run() == project.run() == project.recheck() == 0


def test_files_anywhere_are_bundled_and_the_copied_plan_runs(project, tmp_path):
    project.write("../data/a.csv", "holds")
    assert project.ask({"data": "../data/a.csv"}, {"data": str(tmp_path / "data/a.csv")}).run() == 0
    project.plan = project.out / project.evidence["plan"]["copy"]
    assert project.run(out=tmp_path / "again") == 0
    shutil.rmtree(tmp_path / "data")
    assert project.recheck() == 0


def test_weights_beside_a_model_are_part_of_the_evidence(project):
    model = dense_model([(np.ones((30, 30)), np.ones(30))])
    onnx.save(model, project.folder / "m.onnx", save_as_external_data=True, location="m.data")
    project.write("a.csv", "holds")
    assert project.ask({"data": "a.csv", "model": "m"}, models={"m": "m.onnx"}).run() == 0
    assert project.records[0]["hashes"]["m.data"] == file_sha256(project.folder / "m.data")
    assert project.recheck() == 0


def test_a_requirements_own_options_and_domain(project):
    own = {"timeout": 5, "domain": {"px": [0, 2]}}
    project.ask("holds", own=own, options={"seed": 3}, domain={"px": [0, 1], "px_2": [0, 0.5], "v": 1}).run()
    requirement = project.records[0]["requirement"]
    assert (requirement["options"]["timeout"], requirement["options"]["seed"]) == (5, 3)
    assert requirement["domain"] == {"px": [0, 2], "px_2": [0, 2], "v": [1, 1]}


def test_a_plan_can_demand_certificates(project):
    project.write("a.csv", "holds")
    checks = [{"data": "a.csv", "basis": basis} for basis in ("proved", "certified")]
    assert project.ask(*checks, options={"certificates": "require"}).run() == 3
    assert [record["outcome"] for record in project.records] == ["inconclusive", "holds"]
    assert project.recheck() == 3


def test_code_runs_only_with_consent(project):
    assert project.ask("code").run() == 2
    assert project.run("--allow-code") == 0
    assert project.run() == 2


def test_data_provenance(project):
    project.write("b.txt", "holds")
    project.ask("holds", {"data": "b.txt"}, data={"*.csv": {"origin": "simulated"}}).run()
    origins = [(entry["name"], entry["origin"], entry["used_by"]) for entry in project.evidence["data"]]
    assert origins == [("1.csv", "simulated", ["R-1"]), ("b.txt", "unstated", ["R-2"])]


class TestWaivers:
    def waive(self, project, *checks, **changes):
        waiver = {"requirement": "R-1", "reason": "Known.", "approver": "Safety", "expires": "2999-01-01"}
        waiver["hashes"] = project.records[0]["fingerprint"]
        return project.ask(*checks, waivers=[waiver | changes]).run()

    def test_it_passes_the_gate_but_keeps_the_outcome(self, project):
        project.ask("violated").run()
        assert self.waive(project, "violated") == 0
        assert project.records[0]["outcome"] == "violated"
        assert project.evidence["decision"]["counts"]["waived"] == 1
        assert project.recheck() == 0

    def test_it_lapses_with_the_domain(self, project):
        project.ask("violated", domain={"x": [0, 1]}).run()
        assert self.waive(project, "violated") == 1

    @pytest.mark.parametrize(
        ("own", "status"),
        [
            ({"text": "It is safe."}, 0),
            ({"hazard": "H-1"}, 1),
            ({"text": "It  is\nsafe."}, 0),
            ({"text": "It works."}, 1),
        ],
    )
    def test_it_lapses_with_the_words_of_the_requirement(self, project, own, status):
        project.ask("violated", own={"text": "It is safe."}).run()
        waiver = {"requirement": "R-1", "reason": "Known.", "approver": "Safety", "expires": "2999-01-01"}
        waiver["hashes"] = project.records[0]["fingerprint"]
        assert project.ask("violated", own={"text": "It is safe."} | own, waivers=[waiver]).run() == status

    def test_a_fingerprint_that_version_1_printed_still_applies(self, project):
        project.write("log.csv", "time,x\n0,1\n")
        printed = "cb6e7dd3ada4e0a52ee4bab762b087ac5c9c42c31a6fe870f2f1dcaf90e22d43"
        waiver = f"{{requirement: R, reason: Known., approver: Safety, expires: 2999-01-01, hashes: {printed}}}"
        requirement = "{id: R, text: T, stl: {formula: always (x > 2), traces: log.csv}}"
        project.write("plan.yaml", f"requirements: [{requirement}]\nwaivers: [{waiver}]")
        assert project.run() == project.recheck() == 0

    def test_the_files_hashes_did_as_well_only_in_version_1(self, project):
        project.ask("violated").run()
        assert self.waive(project, "violated", hashes=[file_sha256(project.folder / "1.csv").upper()]) == 1
        assert "quote the fingerprint" in project.records[0]["waiver"]["problem"]
        waivers = load_plan(project.plan).plan.waivers
        assert waiver_for(project.records[0], set(), waivers, date.today(), by_files=True)["valid"]

    @pytest.mark.parametrize(
        ("check", "changes", "problem"),
        [
            ("violated", {"expires": "2020-01-01"}, "expired"),
            ("violated again", {}, "other inputs"),
            ({"data": "1.csv", "at_least": "50%"}, {}, "other inputs"),
        ],
    )
    def test_it_lapses(self, project, check, changes, problem):
        project.ask("violated").run()
        assert self.waive(project, check, **changes) == 1
        assert problem in project.records[0]["waiver"]["problem"]

    def test_an_error_cannot_be_waived(self, project):
        project.ask("crash").run()
        assert self.waive(project, "crash") == 4
