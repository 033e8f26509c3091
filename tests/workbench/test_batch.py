import csv
import gzip

import pytest

import workbench
from tests.support.models import dense_model
from tests.support.vnnlib import save_problem, spec_text
from workbench.api.batch import ROWS_WORTH_WORKERS
from workbench.cli import main

PLAIN = "safe.onnx,safe.vnnlib,30\nsafe.onnx,unsafe.vnnlib,30\n"


@pytest.fixture
def folder(tmp_path):
    for name, limit in (("safe", 3), ("unsafe", 1)):
        save_problem(tmp_path, dense_model([([[2]], [0])]), spec_text([(0, 1)], 1, f"(>= Y_0 {limit})"), name)
    return tmp_path


def listed(folder, text):
    (folder / "instances.csv").write_text(text, newline="")
    return folder / "instances.csv"


def verdicts(path):
    return [row[2] for row in csv.reader(path.read_text().splitlines())]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        "\ufeffMy list\r\n\r\nonnx;vnnlib;timeout\r\n" + PLAIN.replace(",", ";").replace("30", "30,5"),
        "# comment\n" + PLAIN.replace(",", "\t") + "\n\n",
        '"./safe.onnx", "safe.vnnlib"\n.\\safe.onnx , unsafe.vnnlib ,,\n',
    ],
)
def test_lists_are_read_as_people_save_them(text, folder):
    assert [record.outcome for record in workbench.batch(listed(folder, text))] == ["holds", "violated"]


def test_a_zipped_file_stands_in_for_a_missing_one(folder):
    (folder / "zipped.onnx.gz").write_bytes(gzip.compress((folder / "safe.onnx").read_bytes()))
    assert workbench.batch(listed(folder, "zipped.onnx,safe.vnnlib,30\n"))[0].outcome == "holds"


def test_bad_rows_stop_no_other(folder, capsys):
    text = "safe.onnx,safe.vnnlib,30\n=x.onnx,safe.vnnlib,30\nnonsense\nsafe.onnx,safe.vnnlib,soon\n" + PLAIN
    assert main(["batch", str(listed(folder, text)), "--results", str(folder / "results.csv")]) == 2
    assert verdicts(folder / "results.csv") == ["unsat", "error", "error", "error", "unsat", "sat"]
    assert "\n./=x.onnx," in (folder / "results.csv").read_text()
    assert "line 4: the time limit 'soon' is not a number" in capsys.readouterr().err


def test_an_interruption_keeps_the_finished_rows(folder):
    def interrupt(record, share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        workbench.batch(listed(folder, PLAIN), results=folder / "results.csv", progress=interrupt)
    assert verdicts(folder / "results.csv") == ["unsat"]


def test_workers_give_the_results_in_the_order_of_the_list(folder):
    repeats = ROWS_WORTH_WORKERS // 2
    workbench.batch(listed(folder, PLAIN * repeats), results=folder / "results.csv", threads=2)
    assert verdicts(folder / "results.csv") == ["unsat", "sat"] * repeats


def test_a_model_that_changed_is_read_again(folder):
    assert workbench.batch(listed(folder, PLAIN))[0].outcome == "holds"
    save_problem(folder, dense_model([([[9]], [0])]), (folder / "safe.vnnlib").read_text(), "safe")
    assert workbench.batch(listed(folder, PLAIN))[0].outcome == "violated"


def test_a_cluster_gets_the_files_of_each_row(folder):
    distributed = pytest.importorskip("distributed")
    (lists := folder / "lists").mkdir()
    text = PLAIN.replace("safe.onnx,", "../safe.onnx,../") + "missing.onnx,../safe.vnnlib,30\n"
    loopback = dict.fromkeys(("dashboard_address", "worker_dashboard_address"), "127.0.0.1:0")
    with distributed.LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", **loopback
    ) as cluster:
        records = workbench.batch(listed(lists, text), scheduler=cluster.scheduler_address)
    assert [record.outcome for record in records] == ["holds", "violated", "error"]
    assert str(lists / "missing.onnx") in records[2].reason
