"""Simulated inputs, each just past one stated limit."""

import gzip
import io
import json
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow
import pyarrow.parquet
from onnx import NodeProto, TensorProto, helper

import workbench
from analyses.binding import labels
from analyses.evaluation import slices
from analyses.evaluation.checks import cross_validation, fairness
from analyses.formal import archive
from analyses.formal.loops import settings as loops
from analyses.monitors import manifest, storage, training
from analyses.proofs import certificate
from analyses.simulation import settings as simulation
from analyses.traces.conformance import mining
from analyses.traces.stl import online
from encoders import builder, model_file, runtime
from encoders.lowering.node import MAX_STEPS
from encoders.lowering.rounding import MAX_WEIGHTS
from encoders.solvers.describe import MAX_COEFFICIENTS
from specs import files, formula, instances, reduction
from specs.expressions import linear, parser
from specs.plan import document, yaml_reader
from specs.tables import table
from specs.vnnlib import declarations, read, syntax, terms
from tests.support.models import dense_model, graph_model, loop_model
from tests.support.vnnlib import spec_text

Files = dict[str, bytes]


class Case(NamedTuple):
    command: str
    says: str  # a part of the refusal, which shows that this limit and no other was met
    content: Callable[[], bytes | Files]  # bytes are the command's file whose name starts with "past."
    timed: bool = True


def gzipped(size: int, mebibyte: bytes = b" " * 2**20) -> bytes:
    """In many members, so that the file does not state its size."""
    return gzip.compress(mebibyte) * (size // len(mebibyte) + 1)


def zipped(name: str, size: int, head: bytes = b"") -> bytes:
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed, packed.open(name, "w") as entry:
        entry.write(head)
        for _ in range(size // 2**20 + 1):
            entry.write(bytes(2**20))
    return stream.getvalue()


def model(nodes: Sequence[NodeProto], width: int = 1, **constants: object) -> bytes:
    return graph_model(nodes, {"x": [1, width]}, constants=constants).SerializeToString()


def steps_model(*steps: tuple[str, list[str], list[str]], **constants: object) -> bytes:
    return model([helper.make_node(*step) for step in steps], **constants)


def chain(operator: str, length: int) -> bytes:
    names = ["x", *map(str, range(length - 1)), "y"]
    return steps_model(*((operator, [names[step]], [names[step + 1]]) for step in range(length)))


def widened(width: int) -> bytes:
    steps = [("Expand", ["x", "shape"], ["wide"]), ("Tanh", ["wide"], ["bent"]), ("ReduceSum", ["bent"], ["y"])]
    return steps_model(*steps, shape=[1, width])


def convolution(operands: int) -> bytes:
    taps = 1000
    steps = [("Expand", ["x", "shape"], ["wide"]), ("Conv", ["wide", "w"], ["sums"]), ("ReduceSum", ["sums"], ["y"])]
    return steps_model(*steps, shape=[1, 1, operands // taps + taps], w=np.ones((1, 1, taps)))


def perceptron(weights: int) -> bytes:
    width = 1000
    hidden = [
        (np.full((width, width), (1 + layer / 1000) / width), np.zeros(width)) for layer in range(weights // width**2)
    ]
    return dense_model(
        [(np.ones((width, 1)), np.zeros(width)), *hidden, (np.ones((1, width)), [0])]
    ).SerializeToString()


def side_file() -> Files:
    proto = dense_model([([[1.0]], [0.0])])
    weights = proto.graph.initializer[0]
    weights.data_location = TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="weights")
    return {"past.onnx": proto.SerializeToString(), "weights": gzipped(files.MAX_MODEL_BYTES)}


def spec(*assertions: str) -> bytes:
    return spec_text([(0, 1)], 1, *assertions).encode()


def cases(count: int, more: str = "") -> bytes:
    return spec("(or " + "".join(f"(and (>= Y_0 {number}))" for number in range(count)) + ")", more or "true")


def products(count: int) -> bytes:
    network = f"(declare-network f (declare-input X real [{count}]) (declare-output Y real [1]))"
    squares = " ".join(f"(* X[{index}] X[{index}])" for index in range(count))
    return f"(vnnlib-version <2.0>) {network} (assert (<= (+ {squares}) 1))".encode()


def plan(check: str) -> bytes:
    return f"models: {{m: model.onnx}}\nrequirements: [{{id: a, text: b, {check}}}]".encode()


def condition(then: str) -> bytes:
    return f"domain: {{X_0: [0, 1]}}\nthen: {then}".encode()


def heavy_plan() -> Files:
    return {"model.onnx": perceptron(MAX_WEIGHTS), "plan.yaml": plan("domain: {X: [0, 1]}, range: {at_most: 2}")}


def closed_loop(steps: int) -> bytes:
    return plan(f"closed_loop: {{next: {{X_0: Y_0}}, initial: {{X_0: [0, 1]}}, safe: X_0 < 2, steps: {steps}}}")


def aliases() -> bytes:
    return ("x-0: &a0 [1, 1]\n" + "".join(f"x-{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))).encode()


def csv(**columns: Iterable[object]) -> bytes:
    rows = zip(*columns.values(), strict=True)
    return "".join(",".join(map(str, row)) + "\n" for row in (columns, *rows)).encode()


def measurements() -> bytes:
    """A mebibyte of noisy numbers, which unpack far more slowly than a repeated byte."""
    noise = np.random.default_rng(0).normal(size=(2, 60_000)).round(6)
    return csv(a=noise[0], b=noise[1])[: 2**20]


def parquet(rows: int, columns: int) -> bytes:
    zeros, stream = pyarrow.array(np.zeros(rows, bool)), pyarrow.BufferOutputStream()
    pyarrow.parquet.write_table(pyarrow.table({f"c{column}": zeros for column in range(columns)}), stream)
    return bytes(stream.getvalue())


def npz(cells: int) -> bytes:
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (cells,)})
    return zipped("values.npy", cells, header.getvalue())


def predictions(parts: int) -> bytes:
    rows = range(4 * parts)
    return csv(label=[n % 2 for n in rows], predicted=[n % 2 for n in rows], part=[f"p{n // 4}" for n in rows])


def classes(count: int) -> bytes:
    return csv(label=[f"c{n}" for n in range(count)], predicted=[f"c{n}" for n in range(count)])


def divided(kind: str, key: str, parts: int) -> Files:
    return {"past.yaml": plan(f"{kind}: {{data: parts.csv, {key}: part}}"), "parts.csv": predictions(parts)}


def trace(samples: int) -> bytes:
    return csv(time=range(samples), x=np.random.default_rng(0).integers(1, 100, samples).tolist())


def physics(states: int = 1, inputs: int = 0, coefficients: int = 1, window: int = 5) -> bytes:
    equations = {f"x{n or ''}": "-k0 * x" for n in range(states)}
    names = {"inputs": [f"u{n}" for n in range(inputs)], "coefficients": {f"k{n}": 1 for n in range(coefficients)}}
    known = {"observed": "x", "noise": {"x": 1}, "variation": {"k0": 0.1}, "window": window, "scores": "residual"}
    return json.dumps({"equations": equations, **names, **known}).encode()


def long_window(measured: int) -> Files:
    return {"past.yaml": physics(window=measured), "run.csv": trace(measured + 10)}


def campaign(varying: int = 1, steps: int = 1, runs: int = 1) -> bytes:
    scenarios = {f"x{n or ''}": [0, 1] for n in range(varying)}
    plant = {"next": {"x": "x"}, "steps": steps}
    return plan(
        "simulation: " + json.dumps({"formula": "x < 2", "scenarios": scenarios, "plant": plant, "search": runs})
    )


def detectors(count: int) -> bytes:
    with zipfile.ZipFile(Path(workbench.__file__).parent / "examples" / "tour" / "monitor.zip") as shipped:
        description = json.loads(shipped.read(storage.MANIFEST))
    description["detectors"] = [description["detectors"][0] | {"name": f"d{n}"} for n in range(count)]
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as packed:
        packed.writestr(storage.MANIFEST, json.dumps(description))
    return stream.getvalue()


def training_windows(values: int) -> Files:
    window = 1000
    design = f"{{baseline: model.onnx, inputs: [x], window: {window}}}".encode()
    return {"past.yaml": design, "run.csv": trace(values // window + 3 * window)}


def proofs(size: int) -> Files:
    """A true certificate's header, before an archive that is too large."""
    with tempfile.TemporaryDirectory() as scratch:
        stated, proof = Path(scratch, "spec.yaml"), Path(scratch, "proof")
        stated.write_bytes(condition("Y_0 < 2"))
        workbench.verify(COMMON["model.onnx"], stated, certificate=proof)
        with proof.open("rb") as file:
            header = certificate.Header.read(file).encode()
        return {"spec.yaml": stated.read_bytes(), "past.proof": header + certificate.join([zipped("0.proof", size)])}


COMMON: Files = {
    "model.onnx": dense_model([([[1.0]], [0.0])]).SerializeToString(),
    "spec.vnnlib": spec("(>= Y_0 1e9)"),
    "tensors.vnnlib": b"(vnnlib-version <2.0>) (declare-network f (declare-input X float32 [1,1]) "
    b"(declare-output Y float32 [1,1])) (assert (<= 0.0 X[0,0])) (assert (<= X[0,0] 1.0)) (assert (>= Y[0,0] 9.0))",
    "spec.yaml": condition("Y_0 < 2"),
    "run.csv": trace(100),
}
MODEL, SPEC, YAML = "verify past.onnx spec.vnnlib", "verify model.onnx past.vnnlib", "verify model.onnx past.yaml"
TABLE, PLAN = "evaluate past.csv", "run past.yaml"
PHYSICS, MONITOR = "conformance calibrate past.yaml run.csv -o out.json", "monitor run past.zip run.csv"

MODELS = {
    "size": Case(MODEL, "768 MiB", lambda: gzipped(files.MAX_MODEL_BYTES)),
    "side files": Case(MODEL, "768 MiB", side_file),
    "nodes": Case(MODEL, "20,000 nodes", lambda: chain("Tanh", model_file.MAX_NODES + 1)),
    "inputs": Case(
        MODEL, "5,000,000 input", lambda: model([helper.make_node("Tanh", ["x"], ["y"])], runtime.MAX_INPUTS + 1)
    ),
    "endless loop": Case(MODEL, "limit of 1 s", lambda: loop_model(None).SerializeToString()),
    "neurons": Case(MODEL, "5,000,000 neurons", lambda: widened(builder.MAX_NEURONS + 1)),
    "layers": Case(
        MODEL, "50,000 layers", lambda: loop_model(1000, builder.MAX_LAYERS // 1000 + 1).SerializeToString()
    ),
    "weights": Case(MODEL, "100,000,000 weights", lambda: perceptron(MAX_WEIGHTS)),
    **{
        f"weights, {route}": Case(command, "100,000,000 weights", lambda: perceptron(MAX_WEIGHTS))
        for route, command in {
            "VNN-LIB 2.0": "verify past.onnx tensors.vnnlib",
            "YAML spec": "verify past.onnx spec.yaml",
            "bounds": "bounds past.onnx spec.vnnlib",
        }.items()
    },
    "weights, plan": Case("run plan.yaml", "100,000,000 weights", heavy_plan, timed=False),  # it also writes evidence
    "operands of one tensor": Case(MODEL, "50,000,000 values", lambda: widened(builder.MAX_OPERANDS + 1)),
    "operands of a convolution": Case(MODEL, "50,000,000 operands", lambda: convolution(builder.MAX_OPERANDS)),
    "steps": Case(MODEL, "2,000 steps", lambda: loop_model(MAX_STEPS + 1).SerializeToString()),
    "solver encoding": Case(
        "encode past.onnx spec.vnnlib -o out.smt2", "limit is 5,000,000", lambda: perceptron(MAX_COEFFICIENTS)
    ),
}
VNNLIB = {
    "size": Case(SPEC, "256 MiB", lambda: gzipped(read.MAX_BYTES)),
    "variables": Case(SPEC, "5,000,000", lambda: f"(declare-const X_{declarations.MAX_VARIABLES} Real)".encode()),
    "products": Case(SPEC, "10,000 products", lambda: products(terms.MAX_PRODUCTS + 1)),
    "parentheses": Case(
        SPEC, "10,000 deep", lambda: spec("(and " * syntax.MAX_NESTING + "(and)" + ")" * syntax.MAX_NESTING)
    ),
    "alternations": Case(
        SPEC, "200 levels", lambda: spec("(not " * formula.MAX_DEPTH + "true" + ")" * formula.MAX_DEPTH)
    ),
    "cases listed": Case(SPEC, "200,000 cases", lambda: cases(reduction.MAX_CASES + 1)),
    "ten times the cases": Case(SPEC, "200,000 cases", lambda: cases(10 * reduction.MAX_CASES)),
    "cases multiplied": Case(
        SPEC, "200,000 cases", lambda: spec(*[f"(or (>= Y_0 {n}) (<= Y_0 -{n}))" for n in range(18)])
    ),
    "comparisons": Case(
        SPEC, "20,000,000 comparisons", lambda: cases(reduction.MAX_ENTRIES // 1000, f"(and {'(< Y_0 1) ' * 1000})")
    ),
    "instance list": Case("batch past.csv", "16 MiB", lambda: gzipped(instances.MAX_BYTES)),
}
EXPRESSIONS = {
    "length": Case(YAML, "100,000 characters", lambda: condition("Y_0+" * (parser.MAX_LENGTH // 4) + "1 > 0")),
    "depth": Case(f"stl '{'not ' * parser.MAX_DEPTH} x' run.csv", "100 deep", dict),
    "digits": Case(YAML, "400 digits", lambda: condition("Y_0 < 0." + "1" * parser.MAX_DIGITS)),
    "cases": Case(
        YAML,
        "10,000 cases",
        lambda: condition(" or ".join(f"{n} < Y_0 < {n + 1}" for n in range(linear.MAX_CASES.bit_length()))),
    ),
}
PLANS = {
    "size": Case(PLAN, "16 MiB", lambda: gzipped(document.LARGEST_DOCUMENT)),
    "nesting": Case(
        PLAN, "50 deep", lambda: b"[" * (yaml_reader.DEEPEST_NESTING + 2) + b"]" * (yaml_reader.DEEPEST_NESTING + 2)
    ),
    "endless nesting": Case(PLAN, "nest", lambda: b"[" * 100_000),
    "values": Case(PLAN, "250,000 values", lambda: b"- 1\n" * yaml_reader.MOST_VALUES),
    "aliases": Case(PLAN, "250,000 values", aliases),
}
TABLES = {
    "size": Case(TABLE, "1024 MiB", lambda: gzipped(table.MAX_BYTES, measurements())),
    "columns": Case(TABLE, "limit of 200,000", lambda: (b"1," * table.MAX_COLUMNS + b"1\n") * 30),
    "cells in CSV": Case(TABLE, "limit of 200,000,000", lambda: gzipped(2 * table.MAX_CELLS, b"1,1,1,1\n" * 2**17)),
    "cells in Parquet": Case(
        "evaluate past.parquet", "limit of 200,000,000", lambda: parquet(table.MAX_CELLS // 20 + 1, 20)
    ),
    "cells in npz": Case("evaluate past.npz", "limit of 200,000,000", lambda: npz(table.MAX_CELLS + 1)),
}
CHECKS = {
    "classes": Case(TABLE, "limit of 50,000", lambda: classes(labels.MAX_CLASSES + 1)),
    "slices": Case(f"{TABLE} --slices part", "limit of 500", lambda: predictions(slices.MAX_SLICES + 1)),
    "folds": Case(PLAN, "2 to 200", lambda: divided("cross_validation", "fold", cross_validation.MOST_FOLDS + 1)),
    "protected groups": Case(PLAN, "2 to 50", lambda: divided("fairness", "protected", fairness.MOST_GROUPS + 1)),
    "samples of a stream": Case(
        "stl 'always(eventually(x > 100))' - < past.csv",
        "2,000,000 samples",
        lambda: trace(online.MAX_KEPT + 100_000),
        timed=False,  # the samples must arrive first; it ends just after them
    ),
    "conformance, states": Case(PHYSICS, "at most 32", lambda: physics(states=33)),
    "conformance, inputs": Case(PHYSICS, "at most 32", lambda: physics(inputs=33)),
    "conformance, coefficients": Case(PHYSICS, "at most 64", lambda: physics(coefficients=65)),
    "conformance, window": Case(
        f"{PHYSICS} --alpha 0.9", "500,000 measurements", lambda: long_window(mining.MOST_MEASUREMENTS + 1)
    ),
    "simulation, varying values": Case(PLAN, "1 and 200", lambda: campaign(varying=simulation.MAX_DIMENSIONS + 1)),
    "simulation, runs": Case(PLAN, "to 1000000,", lambda: campaign(runs=simulation.MAX_SIMULATIONS + 1)),
    "simulation, steps": Case(PLAN, "to 100000,", lambda: campaign(steps=simulation.MAX_STEPS + 1)),
    "closed loop": Case(PLAN, "to 10000,", lambda: closed_loop(loops.MOST_STEPS + 1)),
    "monitor, size": Case(MONITOR, "512 MiB", lambda: zipped(storage.MANIFEST, files.MAX_BYTES)),
    "monitor, detectors": Case(MONITOR, "at most 64", lambda: detectors(manifest.MOST_DETECTORS + 1)),
    "monitor, training": Case(
        "monitor train past.yaml run.csv -o out.zip", "50,000,000", lambda: training_windows(training.MOST_VALUES)
    ),
    "proofs": Case("check-proof model.onnx spec.yaml past.proof", "1,073,741,824", lambda: proofs(archive.MAX_BYTES)),
}
GROUPS = {
    "model": MODELS,
    "VNN-LIB": VNNLIB,
    "expression": EXPRESSIONS,
    "plan": PLANS,
    "table": TABLES,
    "check": CHECKS,
}
CASES = {f"{group}: {name}": case for group, members in GROUPS.items() for name, case in members.items()}
