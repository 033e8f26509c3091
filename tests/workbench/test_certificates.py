import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import workbench
from analyses import known_answers
from analyses.engine import target
from specs.errors import EvidenceError, InputError, WorkbenchError
from specs.files import file_sha256
from tests.support.models import dense_model
from tests.support.vnnlib import save_problem, spec_text
from workbench.cli import main

ABSOLUTE = dense_model([([[1], [-1]], [0, 0]), ([[1, 1]], [0])])
HOLDS, FAILS = (spec_text([(-1, 2)], 1, f"(>= Y_0 {limit})") for limit in (2.5, 1.5))
YAML = """domain: {X_0: [-1, 2]}
requirements:
  - {id: A, text: small, property: {then: Y_0 <= 2.5}}
  - {id: B, text: positive, range: {at_least: -0.5}}
"""


@pytest.fixture
def proved(tmp_path):
    files = (*save_problem(tmp_path, ABSOLUTE, HOLDS), str(tmp_path / "proof"))
    assert workbench.verify(*files[:2], certificate=files[2]).basis == "certified"
    return files


@pytest.fixture
def unsound_search(monkeypatch):
    """It takes every row to be further from being met than it is, and trusts that enough never to look."""
    pack = target.pack_cases

    def shifted(network, cases):
        rows = pack(network, cases)
        rows.constant[:] += 9
        return rows

    monkeypatch.setattr(target, "pack_cases", shifted)


def rewrite(path, **changes):
    name, header, body = Path(path).read_bytes().split(b"\n", 2)
    Path(path).write_bytes(b"\n".join([name, json.dumps(json.loads(header) | changes).encode(), body]))


def plan(limit, **options):
    requirement = {"id": "A", "text": "small", "property": {"then": f"Y_0 <= {limit}"}}
    return {"models": {"m": {"path": "m.onnx"}}, "domain": {"X_0": [-1, 2]}, "requirements": [requirement | options]}


def run_plan(folder, content):
    onnx.save(ABSOLUTE, folder / "m.onnx")
    (folder / "plan.yaml").write_text(json.dumps(content))
    status = main(["run", str(folder / "plan.yaml"), "--out", str(folder / "out"), "--jobs", "1"])
    return status, json.loads((folder / "out/evidence.json").read_text())


@pytest.mark.parametrize("options", [[], ["--exact"], ["--arithmetic", "real"]])
def test_a_certificate_passes(proved, capsys, options):
    assert main(["check-proof", *proved, *options]) == 0
    assert capsys.readouterr().out.startswith("holds (certified)")


def test_checking_loads_no_search(proved):
    code = "import sys, workbench; workbench.check_proof(*sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code, *proved], capture_output=True, text=True, check=True).stdout
    assert not {"analyses.engine.driver", "analyses.engine.kernels", "numba", "z3", "highspy"} & set(loaded.split())


@pytest.mark.parametrize(
    ("model", "spec", "reason"),
    [
        (ABSOLUTE, FAILS, "another spec"),
        (dense_model([([[2], [-1]], [0, 0]), ([[1, 1]], [0])]), HOLDS, "another model"),
    ],
)
def test_another_problem_is_rejected_even_with_its_hashes(proved, tmp_path, capsys, model, spec, reason):
    other = save_problem(tmp_path, model, spec, "other")
    assert main(["check-proof", *other, proved[2]]) == 4
    assert reason in capsys.readouterr().err
    rewrite(proved[2], models=[file_sha256(other[0])], spec=file_sha256(other[1]))
    assert main(["check-proof", *other, proved[2]]) == 4
    out, err = capsys.readouterr()
    assert not out and "proof: region 0, box 0: rejected" in err


def test_a_real_proof_is_not_one_for_float32(tmp_path):
    absorbing, proof = dense_model([([[1]], [2**24]), ([[1]], [-(2**24)])]), tmp_path / "proof"
    spec = spec_text([(0.25, 0.75)], 1, "(<= Y_0 0.125)")
    workbench.verify(absorbing, spec, arithmetic="real", certificate=proof)
    assert workbench.check_proof(absorbing, spec, proof, arithmetic="real").details["arithmetic"] == "real"
    with pytest.raises(EvidenceError, match="only real arithmetic"):
        workbench.check_proof(absorbing, spec, proof)
    rewrite(proof, arithmetic="model")
    with pytest.raises(EvidenceError, match="box 0"):
        workbench.check_proof(absorbing, spec, proof)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda content: b"", "not a certificate"),
        (lambda content: np.random.default_rng(0).bytes(999), "not a certificate"),
        (lambda content: content.replace(b"certificate 1", b"certificate 2"), "version is 2"),
        (lambda content: content[:60], "header is damaged"),
        (lambda content: content.replace(b"{", b"[" * 99_999, 1), "header is damaged"),
        (lambda content: content.replace(b'"model"', b'"exact"'), "no known arithmetic"),
        (lambda content: content[:-3], "cut short"),
    ],
)
def test_a_damaged_file_is_rejected(proved, damage, reason):
    Path(proved[2]).write_bytes(damage(Path(proved[2]).read_bytes()))
    with pytest.raises(EvidenceError, match=reason):
        workbench.check_proof(*proved)


def test_a_missing_file_is_bad_input(proved):
    with pytest.raises(InputError, match="absent"):
        workbench.check_proof(*proved[:2], "absent")
    assert main(["check-proof", *proved[:2]]) == 2


def test_an_input_is_never_overwritten(proved):
    with pytest.raises(InputError, match="overwritten"):
        workbench.verify(*proved[:2], certificate=proved[1])


def test_no_stale_certificate_is_left(proved):
    assert workbench.verify(proved[0], FAILS, certificate=proved[2]).outcome == "violated"
    assert not Path(proved[2]).exists()


@pytest.mark.parametrize("method", ["smt", "milp"])
def test_a_solver_gives_no_certificate_and_says_so(proved, method):
    record = workbench.verify(*proved[:2], method=method, certificate=proved[2])
    assert (record.basis, Path(proved[2]).exists()) == ("proved", False)
    assert "No certificate was written" in record.reason


def test_a_yaml_spec_has_one_certificate_for_all_its_requirements(tmp_path):
    spec, proof = tmp_path / "spec.yaml", tmp_path / "proof"
    spec.write_text(YAML)
    assert workbench.verify(ABSOLUTE, spec, certificate=proof).basis == "certified"
    assert workbench.check_proof(ABSOLUTE, spec, proof).basis == "certified"
    spec.write_text(YAML.replace("-0.5", "0.5"))
    rewrite(proof, spec=file_sha256(spec))
    with pytest.raises(EvidenceError, match="failed its check"):
        workbench.check_proof(ABSOLUTE, spec, proof)


@pytest.mark.parametrize("spec_name", ["spec.vnnlib", "spec.yaml"])
def test_a_large_certificate_is_checked_on_other_cores(tmp_path, monkeypatch, spec_name):
    monkeypatch.setattr("analyses.engine.box_search.BoxSearch.check_shares", 3)
    monkeypatch.setattr("workbench.executors.local.WORKER_START_SECONDS", 0)
    spec, proof = tmp_path / spec_name, tmp_path / "proof"
    true, false = (HOLDS, FAILS) if spec_name.endswith("vnnlib") else (YAML, YAML.replace("2.5", "1.5"))
    spec.write_text(true)
    assert workbench.verify(ABSOLUTE, spec, certificate=proof, threads=2).basis == "certified"
    assert workbench.check_proof(ABSOLUTE, spec, proof).basis == "certified"
    spec.write_text(false)
    rewrite(proof, spec=file_sha256(spec))
    with pytest.raises(EvidenceError, match="called closed"):
        workbench.check_proof(ABSOLUTE, spec, proof)


@pytest.mark.parametrize("shares", [0, -1, 65, 2.0, "2", None])
def test_a_header_cannot_ask_for_no_check_at_all(proved, shares):
    rewrite(proved[2], check_shares=shares)
    with pytest.raises(EvidenceError, match="header is damaged"):
        workbench.check_proof(*proved)


def test_a_run_certifies_by_default_and_records_its_self_test(tmp_path):
    status, evidence = run_plan(tmp_path, plan(2.5))
    assert (status, evidence["records"][0]["basis"]) == (0, "certified")
    assert [test["id"] for test in evidence["tool"]["selftest"]] == ["importer", "checker", "stl", "metrics"]
    assert any("ertificates checked" in record.reason for record in workbench.recheck(tmp_path / "out", jobs=1))


def test_a_plan_that_demands_certificates_takes_no_bare_proof(tmp_path):
    content = plan(2.5, certificates="require")
    content["requirements"][0]["property"]["method"] = "smt"
    assert run_plan(tmp_path, content)[0] == 3


def test_an_unsound_search_gives_no_pass(unsound_search, tmp_path, capsys):
    assert workbench.verify(ABSOLUTE, FAILS).outcome == "holds"  # the planted fault works
    status, evidence = run_plan(tmp_path, plan(1.5))
    assert (status, evidence["decision"]["counts"]["holds"]) == (4, 0)
    assert "failed its check" in evidence["records"][0]["reason"]
    outputs = ["--certificate", str(tmp_path / "proof"), "--result-file", str(tmp_path / "result")]
    assert main(["verify", *save_problem(tmp_path, ABSOLUTE, FAILS), *outputs]) == 4
    assert "unsat" not in capsys.readouterr().out
    assert not (tmp_path / "proof").exists() and not (tmp_path / "result").exists()


def test_the_self_test_passes(capsys):
    assert main(["selftest"]) == 0
    assert capsys.readouterr().out.count(": holds") == 5


def test_the_self_test_finds_an_unsound_search(unsound_search):
    assert [record.id for record in workbench.selftest() if record.outcome == "error"] == ["engine"]


def test_a_checker_that_accepts_anything_gives_no_evidence(monkeypatch, tmp_path, request):
    request.addfinalizer(known_answers.trusted_parts.cache_clear)
    monkeypatch.setattr("analyses.proofs.checker.check", lambda *_: None)
    assert main(["selftest"]) == 4
    with pytest.raises(WorkbenchError, match="self-test of the checker"):
        workbench.run(plan(2.5) | {"models": {"m": {"path": ABSOLUTE}}}, tmp_path / "out", jobs=1)
    assert not (tmp_path / "out/evidence.json").exists()
