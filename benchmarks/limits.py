"""Passes each stated limit, under a cap of 2 GB, and times the refusal: `python -m benchmarks.limits [WORD...]`."""

import gzip
import shlex
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet
from onnx import NodeProto, helper

from analyses.formal.loops import check as loops
from benchmarks.measure import WORKBENCH, measure
from encoders import builder, model_file, runtime
from encoders.lowering.node import MAX_STEPS
from specs import formula, instances, reduction
from specs.expressions import parser
from specs.plan import document
from specs.tables import table
from specs.vnnlib import declarations, read, syntax
from tests.support.models import dense_model, graph_model, loop_model
from tests.support.vnnlib import spec_text

CAP = 2 * 10**9
MODEL, SPEC = "verify past.onnx spec.vnnlib", "verify model.onnx past.vnnlib"
TABLE, PLAN = "evaluate past.csv", "run past.yaml"


def gzipped(size: int) -> bytes:
    """In many members, so that the file does not state its size."""
    return gzip.compress(b" " * 2**20) * (size // 2**20 + 1)


def model(nodes: Sequence[NodeProto], width: int = 1, **constants: object) -> bytes:
    return graph_model(nodes, {"x": [1, width]}, constants=constants).SerializeToString()


def chain(operator: str, length: int) -> bytes:
    names = ["x", *map(str, range(length - 1)), "y"]
    return model([helper.make_node(operator, [names[step]], [names[step + 1]]) for step in range(length)])


def widened(width: int) -> bytes:
    steps = [("Expand", ["x", "shape"], ["wide"]), ("Tanh", ["wide"], ["bent"]), ("ReduceSum", ["bent"], ["y"])]
    return model([helper.make_node(*step) for step in steps], shape=[1, width])


def spec(*assertions: str) -> bytes:
    return spec_text([(0, 1)], 1, *assertions).encode()


def cases(count: int) -> bytes:
    return spec("(or " + "".join(f"(and (>= Y_0 {number}))" for number in range(count)) + ")")


def plan(check: str) -> bytes:
    return f"models: {{m: model.onnx}}\nrequirements: [{{id: a, text: b, {check}}}]".encode()


def closed_loop(steps: int) -> bytes:
    return plan(f"closed_loop: {{next: {{X_0: Y_0}}, initial: {{X_0: [0, 1]}}, safe: X_0 < 2, steps: {steps}}}")


def aliases() -> bytes:
    return ("x-0: &a0 [1, 1]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))).encode()


def parquet(rows: int, columns: int) -> bytes:
    zeros, stream = pyarrow.array(np.zeros(rows, bool)), pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table({f"c{column}": zeros for column in range(columns)}), stream)
    return bytes(stream.getvalue())


CASES: dict[str, tuple[str, Callable[[], bytes]]] = {
    "model, gzipped": (MODEL, lambda: gzipped(model_file.MAX_BYTES)),
    "model, nodes": (MODEL, lambda: chain("Tanh", model_file.MAX_NODES + 1)),
    "model, layers": (MODEL, lambda: loop_model(1000, builder.MAX_LAYERS // 1000 + 1).SerializeToString()),
    "model, inputs": (MODEL, lambda: model([helper.make_node("Tanh", ["x"], ["y"])], runtime.MAX_INPUTS + 1)),
    "model, neurons": (MODEL, lambda: widened(builder.MAX_NEURONS + 1)),
    "model, operands": (MODEL, lambda: widened(builder.MAX_OPERANDS + 1)),
    "model, steps": (MODEL, lambda: loop_model(MAX_STEPS + 1).SerializeToString()),
    "model, endless loop": (MODEL, lambda: loop_model(None).SerializeToString()),
    "VNN-LIB, gzipped": (SPEC, lambda: gzipped(read.MAX_BYTES)),
    "VNN-LIB, variables": (SPEC, lambda: f"(declare-const X_{declarations.MAX_VARIABLES} Real)".encode()),
    "VNN-LIB, parentheses": (SPEC, lambda: spec("(and " * (syntax.MAX_NESTING + 1) + ")" * (syntax.MAX_NESTING + 1))),
    "VNN-LIB, alternations": (SPEC, lambda: spec("(not " * formula.MAX_DEPTH + "true" + ")" * formula.MAX_DEPTH)),
    "VNN-LIB, cases listed": (SPEC, lambda: cases(reduction.MAX_CASES + 1)),
    "VNN-LIB, ten times the cases": (SPEC, lambda: cases(10 * reduction.MAX_CASES)),
    "VNN-LIB, cases multiplied": (SPEC, lambda: spec(*[f"(or (>= Y_0 {n}) (<= Y_0 -{n}))" for n in range(18)])),
    "instance list, gzipped": ("batch past.csv", lambda: gzipped(instances.MAX_BYTES)),
    "expression, depth": (PLAN, lambda: plan(f"stl: {{traces: model.onnx, formula: {'not ' * parser.MAX_DEPTH} x}}")),
    "expression, length": (PLAN, lambda: plan(f"property: {{then: {'Y_0+' * (parser.MAX_LENGTH // 4)} 1 > 0}}")),
    "plan, steps": (PLAN, lambda: closed_loop(loops.MOST_STEPS + 1)),
    "plan, gzipped": (PLAN, lambda: gzipped(document.LARGEST_DOCUMENT)),
    "plan, nesting": (PLAN, lambda: b"[" * 100_000),
    "plan, aliases": (PLAN, aliases),
    "plan, values": (PLAN, lambda: b"- 1\n" * document.MOST_VALUES),
    "table, gzipped": (TABLE, lambda: gzipped(table.MAX_BYTES)),
    "table, columns": (TABLE, lambda: (b"1," * table.MAX_COLUMNS + b"1\n") * 30),
    "table, cells in CSV": (TABLE, lambda: gzip.compress(b"1,1,1,1\n" * 10**6) * (table.MAX_CELLS // 4_000_000 + 1)),
    "table, cells in Parquet": ("evaluate past.parquet", lambda: parquet(table.MAX_CELLS // 20 + 1, 20)),
}


def main(words: Sequence[str]) -> None:
    print("| Limit | Status | CPU seconds | MB | Message |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / "model.onnx").write_bytes(dense_model([([[1.0]], [0.0])]).SerializeToString())
        (folder / "spec.vnnlib").write_bytes(spec("(>= Y_0 1e9)"))
        for name, (command, content) in CASES.items():
            if words and not any(word in name for word in words):
                continue
            arguments = shlex.split(command)
            (folder / next(word for word in arguments if word.startswith("past."))).write_bytes(content())
            cost = measure([*WORKBENCH, *arguments], folder, CAP)
            message = " ".join(cost.printed.split())[:160]
            print(f"| {name} | {cost.status} | {cost.cpu_seconds:.2f} | {cost.megabytes:.0f} | {message} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
