"""The competition's script, on this installation."""

import shlex
import shutil
import subprocess
import sys

import onnx
import pytest

from tests.support.models import dense_model

SPEC = """(vnnlib-version <2.0>)
(declare-network f (declare-input X real [1]) (declare-output Y real [1]))
(declare-network g (declare-input A real [1]) (declare-output B real [1]))
(assert (and (<= 1.0 X[0]) (<= X[0] 2.0) (<= 1.0 A[0]) (<= A[0] 2.0)))
(assert (>= Y[0] B[0]))
"""


@pytest.mark.parametrize(
    ("field", "answer"),
    [
        ("[('f', 'my set/onnx/small.onnx'), ('g', 'my set/onnx/large.onnx')]", "unsat"),
        ("[('g', 'onnx/small.onnx'), ('f', 'onnx/large.onnx')]", "sat"),
        ("[('f', 'onnx/small.onnx'), ('g', 'missing.onnx')]", "error"),
    ],
)
def test_an_instance_of_two_networks(pytestconfig, tmp_path, field, answer):
    tool = shutil.copytree(pytestconfig.rootpath / "vnncomp", tmp_path / "tool", ignore=shutil.ignore_patterns(".*"))
    for folder in ("tool/.venv/bin", "my set/onnx", "my set/vnnlib"):
        (tmp_path / folder).mkdir(parents=True)
    for name, words in (("python", ""), ("workbench", "-m workbench")):
        (tool / ".venv/bin" / name).write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} {words} "$@"\n')
        (tool / ".venv/bin" / name).chmod(0o755)
    for name, weight in (("small", 1.0), ("large", 5.0)):
        onnx.save(dense_model([([[weight]], [0.0])]), tmp_path / f"my set/onnx/{name}.onnx")
    (tmp_path / "my set/vnnlib/q.vnnlib").write_text(SPEC)
    subprocess.run([tool / "run_instance.sh", "v1", "c", field, "my set/vnnlib/q.vnnlib", "r", "60"], cwd=tmp_path)
    assert (tmp_path / "r").read_text().split()[0] == answer
