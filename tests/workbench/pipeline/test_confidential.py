import json
import os
import re

import numpy as np
import onnx
import pypdfium2
import pytest
import yaml

import workbench
from analyses.evidence import Counterexample, Plot, Record, Series, Table
from tests.common.system import System
from tests.support.models import dense_model
from workbench.pipeline.withholding import withhold

PLAN = """
models: {net: {path: net.onnx, inputs: [a, b], outputs: logits}}
domain: {a: [0, 1], b: [0, 1]}
requirements:
  - {id: proof, text: t, property: {then: Y_0 <= 50}}
  - {id: counterexample, text: t, property: {then: Y_0 <= -50}}
  - {id: bounds, text: t, abstract_interpretation: {}}
  - {id: accuracy, text: t, evaluation: {data: patients.csv, label: label, slices: ward, require: accuracy >= 0.01}}
  - {id: points, text: t, robustness: {data: patients.csv, label: label, radius: 0.001}}
  - {id: trace, text: t, stl: {formula: always (level < 0), traces: logs/*.csv}}
  - {id: error, text: t, stl: {formula: always (ward > 0), traces: patients.csv, period: 1}}
  - {id: open, text: t, stl: {formula: always (gap > 2), traces: public.csv}}
"""


def write_study(folder):
    """Simulated. Gives the text cells, and the numbers of the tables and the model."""
    random = np.random.default_rng(5)
    weights, rows, levels = (random.uniform(0.2, 0.9, shape).astype(np.float32) for shape in ((2, 2), (40, 2), 5))
    onnx.save(dense_model([(weights, [0, 0])]), folder / "net.onnx")
    wards = ["oncology", "psychiatry"]
    lines = [f"{a:.7f},{b:.7f},{wards[index % 2]},{index // 2 % 2}\n" for index, (a, b) in enumerate(rows)]
    (folder / "patients.csv").write_text("a,b,ward,label\n" + "".join(lines))
    (folder / "logs").mkdir()
    (folder / "logs/1.csv").write_text("time,level\n" + "".join(f"{i},{x:.7f}\n" for i, x in enumerate(levels)))
    (folder / "public.csv").write_text("time,gap\n0,5\n1,6\n")
    return wards, np.concatenate([weights.ravel(), rows.ravel(), levels])


def leaks(folder, words, numbers):
    """The files that have one of the words, or one of the numbers in binary or to six decimals."""
    contents = {path.name: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    pdf = pypdfium2.PdfDocument(folder / "report.pdf")
    contents["pages"] = " ".join(page.get_textpage().get_text_range() for page in pdf).encode()
    contents["attachment"] = bytes(pdf.get_attachment(0).get_data())
    del contents["report.pdf"]  # its drawing commands are full of numbers
    needles = [*map(str.encode, words), *(number.tobytes() for number in (*numbers, *numbers.astype(float)))]

    def has_one(content):
        printed = np.array(re.findall(rb"0\.\d{6,}", content), dtype=float)
        return any(needle in content for needle in needles) or (np.abs(printed[:, None] - numbers) < 6e-7).any()

    return {name for name, content in contents.items() if has_one(content)}


def test_no_cell_and_no_weight_is_in_the_bundle_and_the_holder_rechecks_all_of_it(tmp_path):
    private, plan = write_study(tmp_path), tmp_path / "plan.yaml"
    plan.write_text(PLAN)
    plain = workbench.run(plan, tmp_path / "plain", jobs=1)
    assert leaks(tmp_path / "plain", *private) >= {"net.onnx", "evidence.json", "report.html", "pages", "attachment"}
    plan.write_text(PLAN + "confidential: [net, patients.csv, logs]")
    run = workbench.run(plan, tmp_path / "out", baseline=tmp_path / "plain", jobs=1)
    assert not leaks(tmp_path / "out", *private)
    assert [record.outcome for record in run] == [record.outcome for record in plain]
    assert [record.id for record in run if record.outcome == "error"] == ["error"]
    assert run[3].values["accuracy"] == plain[3].values["accuracy"] and run[-1].plots == plain[-1].plots
    assert not [change for change in run.evidence["baseline"]["changes"] if change["flagged"]]

    def confirmed(**options):
        records = workbench.recheck(tmp_path / "out", jobs=1, **options)
        assert not [record.reason for record in records if record.outcome == "error"]
        return {record.id for record in records if record.outcome == "holds"} & {record.id for record in run}

    assert confirmed() == {"open"}
    assert confirmed(against=plan) == {record.id for record in run} - {"error"}


def test_every_kind_is_withheld_and_rechecked_by_the_holder(tmp_path):
    plan = System(faulty=True).write(tmp_path)
    plan.write_text(yaml.safe_dump(yaml.safe_load(plan.read_text()) | {"confidential": "*"}, sort_keys=False))
    run = workbench.run(plan, tmp_path / "out", jobs=1, cache=False)
    assert os.listdir(tmp_path / "out/inputs") == [plan.name]
    assert {path.name for path in tmp_path.glob("out/attachments/*/*")} == {"withheld.bin"}
    assert all(record.details["withheld"] for record in run)
    records = workbench.recheck(tmp_path / "out", against=plan, jobs=1)
    assert not [record.reason for record in records if record.outcome == "error" or "--against" in record.reason]


def test_whatever_a_kind_puts_in_its_record_is_withheld():
    word, number = "oncology", 0.123456
    record = Record("violated", "observed", "7.3", word, word, word, assumptions=[word], rules=[word])
    record.values, record.intervals = {word: 1, "robustness": number, "n": 1, "mae": number}, {"mae": (0, number)}
    record.details, record.bounds = {word: number, "arithmetic": word}, {word: "lower"}
    record.bound, record.hashes = {"data": {"classes": [word], "rows": 1, "units": word}}, {word: word}
    record.counterexample, record.tables = Counterexample([number], []), [Table(word, [], [])]
    record.plots = [Plot("", [Series("line", y=[number])])]
    public = withhold(record.to_json())
    assert not re.search(f"{word}|{number}", json.dumps(public))
    assert (public["values"], public["bound"]) == ({"n": 1}, {"data": {"rows": 1}})


def test_only_the_holder_gets_a_pass_from_recheck(project):
    project.write("a.csv", "holds")
    assert project.ask({"data": "a.csv", "basis": "certified"}, confidential="a.csv").run() == 0
    assert project.recheck() == 3
    assert project.recheck("--against", project.plan) == 0
    project.write("a.csv", "holds too")
    assert project.recheck("--against", project.plan) == 4


def test_a_public_record_that_differs_from_the_encrypted_one_fails(project, monkeypatch):
    with monkeypatch.context() as forger:
        forger.setattr(
            "workbench.pipeline.confidential.withhold", lambda record: withhold(record) | {"outcome": "holds"}
        )
        assert project.ask("violated", confidential="1.csv").run() == 0
    assert project.recheck("--against", project.plan) == 4


@pytest.mark.parametrize("mark", ["data", "data/", "./data/a.csv", "*/a.*", "*a.csv", "data\\a.csv"])
def test_any_name_for_a_file_marks_it_and_its_copies(project, capsys, mark):
    project.write("data/a.csv", "holds privately")
    project.write("twin.txt", "holds privately")
    assert project.ask({"data": "data/a.csv"}, {"data": "twin.txt"}, "holds", confidential=mark).run() == 0
    assert sorted(os.listdir(project.out / "inputs")) == ["3.csv", "plan.yaml"]
    assert "plan.yaml, 3.csv\nConfidential, so only hashed: data/a.csv, twin.txt" in capsys.readouterr().out


def test_a_mark_that_names_no_input_is_refused(project, capsys):
    assert project.ask("holds", confidential="l.csv").run() == 2
    assert "'l.csv' is no model or file that the plan reads" in capsys.readouterr().err
    assert not (project.out / "inputs").exists()


def test_the_weights_beside_a_model_are_marked_with_it(project):
    model = dense_model([(np.ones((30, 30)), np.ones(30))])
    onnx.save(model, project.folder / "m.onnx", save_as_external_data=True, location="m.data")
    project.write("a.csv", "holds")
    assert project.ask({"data": "a.csv", "model": "m"}, models={"m": "m.onnx"}, confidential="m").run() == 0
    assert sorted(os.listdir(project.out / "inputs")) == ["a.csv", "plan.yaml"]
    assert project.recheck("--against", project.plan) == 0


def test_the_names_in_a_marked_folder_are_withheld_but_bind_the_evidence(tmp_path):
    """In a folder for each class, they are the labels."""
    for ward in ("oncology", "psychiatry"):
        (tmp_path / "logs" / ward).mkdir(parents=True)
        for bed in range(3):
            (tmp_path / f"logs/{ward}/bed{bed}.csv").write_text(f"time,level\n0,{bed}\n1,{len(ward)}\n")
    text = "data: {logs/*.csv: {origin: simulated}}\n"
    text += "requirements: [{id: A, text: t, stl: {formula: always (level < 20), traces: logs}}]\n"
    (plan := tmp_path / "plan.yaml").write_text(text)
    workbench.run(plan, tmp_path / "plain", jobs=1)
    (tmp_path / "logs/oncology/bed0.csv").unlink()
    plan.write_text(f"{text}confidential: logs")
    run = workbench.run(plan, out := tmp_path / "out", baseline=tmp_path / "plain", jobs=1)
    assert not leaks(out, ["oncology", "psychiatry", "bed0", "bed1"], np.zeros(0))
    assert [entry["origin"] for entry in run.evidence["data"]] == ["simulated"]
    assert "5 files instead of 6" in run.evidence["baseline"]["changes"][0]["detail"]
    assert any("was confidential" in change.reason for change in workbench.diff(out, tmp_path / "plain"))
    assert [workbench.recheck(out, against=given, jobs=1).exit_status for given in (None, plan)] == [3, 0]
    (tmp_path / "logs/psychiatry/bed0.csv").rename(tmp_path / "logs/oncology/bed3.csv")  # at the same place in order
    assert workbench.recheck(out, against=plan, jobs=1).exit_status == 4
