"""Simulated inputs of three sizes, and a call of every command and function on them."""

from collections.abc import Callable
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np

import workbench
from benchmarks.planned import BOX, CLASSIFIER, FORMULA, RECORDINGS, checks, write_plans

SIZES = {
    "rows": (200, 10_000, 100_000),
    "samples": (100, 100_000, 1_000_000),
    "weights": (100, 4_000, 40_000),
    "points": (2, 20, 200),
    "instances": (2, 20, 200),
    "requirements": (2, 20, 200),
    "runs": (2, 20, 200),
    "logs": (20, 40, 400),
    "steps": (3, 10, 100),
    "simulations": (30, 300, 3_000),
    "trials": (20_000, 50_000, 500_000),
    "trees": (10, 100, 1_000),
    "categories": (3, 20, 200),
    "vectors": (100, 1_000, 10_000),
    "images": (30, 300, 3_000),
    "messages": (125, 20_000, 200_000),
    "entries": (2, 200, 2_000),
    "": (1,),
}


def sizes_at(level: int) -> dict[str, int]:
    return {unit: sizes[level] for unit, sizes in SIZES.items() if unit}


CHECKS = checks(sizes_at(0))

# In order: a command may read what an earlier one wrote.
COMMANDS = {
    "--help": "",
    "supports --onnx-operators": "",
    "demo": "",
    "selftest": "",
    "init model.onnx --out starter.yaml": "weights",
    "inspect model.onnx": "weights",
    "verify model.onnx spec.vnnlib --certificate proof": "weights",
    "check-proof model.onnx spec.vnnlib proof": "weights",
    "bounds model.onnx spec.vnnlib": "weights",
    "encode model.onnx spec.vnnlib -o condition.smt2": "weights",
    "batch instances.csv": "instances",
    f"stl '{FORMULA}' trace.csv": "samples",
    "evaluate predictions.csv": "rows",
    "conformance calibrate physics.yaml calibration.csv -o thresholds.json": "",
    "conformance check ../0/thresholds.json runs.csv": "runs",
    "monitor train design.yaml training.csv -o monitor": "logs",
    "monitor calibrate monitor logs.csv": "logs",
    "monitor assess monitor later.csv": "logs",
    "monitor run monitor later.csv": "logs",
    "run plan.yaml --out evidence": "requirements",
    "recheck evidence": "requirements",
    "diff evidence evidence": "requirements",
    "init requirements.csv --out imported.yaml": "entries",
    "export evidence --out matrix.xlsx": "requirements",
    **{f"stl '{FORMULA}' {path}": "messages" for path in RECORDINGS.values()},
    **{f"run {name}.yaml --out {name}.out": check.unit for name, check in CHECKS.items()},
}


def _approach(scenario: dict[str, Any]) -> dict[str, Any]:
    time = np.arange(100) / 10
    return {"time": time, "gap": 101 - scenario["speed"] * time}


def _simulate(count: int) -> Any:
    phases = dict.fromkeys(("search", "explore", "estimate"), count // 3)
    return workbench.simulate("always (gap > 0)", _approach, {"speed": [1, 10]}, **phases)


def _closed_loop(steps: int) -> Any:
    motion = {f"X_{i}": f"0.5 * X_{i} + 0.01 * Y_0" for i in range(4)}
    initial = dict.fromkeys(motion, BOX["X"])
    return workbench.closed_loop("classifier.onnx", next=motion, initial=initial, safe="X_0 < 1", steps=steps)


def _checked(name: str) -> Callable[[int], Any]:
    def answer(size: int) -> Any:
        check = checks(sizes_at(SIZES[CHECKS[name].unit].index(size)))[name]
        return workbench.check(check.kind, check.settings, **check.surroundings())

    return answer


# Each is given its size, and runs in the folder of that size after the commands.
FUNCTIONS: dict[str, tuple[str, Callable[[int], Any]]] = {
    "supports": ("", lambda _: workbench.supports("onnx-operators")),
    "selftest": ("", lambda _: workbench.selftest()),
    "init": ("weights", lambda _: workbench.init("model.onnx", f"{uuid4()}.yaml")),
    "inspect": ("weights", lambda _: workbench.inspect("model.onnx")),
    "verify": ("weights", lambda _: workbench.verify("model.onnx", "spec.vnnlib")),
    "check_proof": ("weights", lambda _: workbench.check_proof("model.onnx", "spec.vnnlib", "proof")),
    "bounds": ("weights", lambda _: workbench.bounds("model.onnx", "spec.vnnlib")),
    "encode": ("weights", lambda _: workbench.encode("model.onnx", "spec.vnnlib", "condition.lp")),
    "batch": ("instances", lambda _: workbench.batch("instances.csv")),
    "prove": ("weights", lambda _: workbench.prove("model.onnx", "Y_0 <= 10", domain=BOX)),
    "check": ("weights", lambda _: workbench.check("range", {"at_most": 10}, models={"m": "model.onnx"}, domain=BOX)),
    "output_range": ("weights", lambda _: workbench.output_range("model.onnx", (-10, 10), domain=BOX)),
    "abstract_interpretation": ("weights", lambda _: workbench.abstract_interpretation("model.onnx", domain=BOX)),
    "stability": ("weights", lambda _: workbench.stability("model.onnx", 0.001, 0.1, domain=BOX)),
    "monotonic": ("weights", lambda _: workbench.monotonic("rising.onnx", domain=BOX, increasing_in="X_0")),
    "equivalence": ("weights", lambda _: workbench.equivalence("model.onnx", "rounded.onnx", 0.1, domain=BOX)),
    "independence": ("weights", lambda _: workbench.independence("model.onnx", "X_0", domain=BOX, tolerance=1)),
    "counterfactual": (
        "weights",
        lambda _: workbench.counterfactual("model.onnx", [0] * 4, domain={"X": (-3, 3)}, outputs="logits"),
    ),
    "robustness": ("points", lambda _: workbench.robustness(CLASSIFIER, "points.csv", 0.01)),
    "noise_tolerance": ("points", lambda _: workbench.noise_tolerance(CLASSIFIER, "points.csv")),
    "closed_loop": ("steps", _closed_loop),
    "evaluate": ("rows", lambda _: workbench.evaluate("predictions.csv")),
    "calibration_error": ("rows", lambda _: workbench.calibration_error(**np.load("scores.npz"))),
    "cross_validation": ("rows", lambda _: workbench.cross_validation("predictions.csv")),
    "token_calibration": ("rows", lambda _: workbench.token_calibration("tokens.csv")),
    "fairness": ("rows", lambda _: workbench.fairness("predictions.csv", "site", favourable=1)),
    "comparison": ("rows", lambda _: workbench.comparison("predictions.csv", "baseline.csv")),
    "drift": ("rows", lambda _: workbench.drift("data.csv", "field.csv")),
    "data_quality": ("rows", lambda _: workbench.data_quality("data.csv", domain={"X": (-3, 3)})),
    "attribute": ("points", lambda count: workbench.attribute("classifier.onnx", np.ones((count, 4)))),
    "attribution": ("rows", lambda _: workbench.attribution(CLASSIFIER, "data.csv")),
    "partial_dependence": ("rows", lambda _: workbench.partial_dependence("classifier.onnx", "data.csv", output="Y_0")),
    "resources": ("weights", lambda _: workbench.resources("model.onnx")),
    "stl": ("samples", lambda _: workbench.stl(FORMULA, "trace.csv")),
    "simulate": ("simulations", _simulate),
    "conformance": ("runs", lambda _: workbench.conformance("runs.csv", thresholds="../0/thresholds.json")),
    "train_monitor": ("logs", lambda _: workbench.train_monitor("design.yaml", "training.csv", "trained")),
    "calibrate_monitor": ("logs", lambda _: workbench.calibrate_monitor("monitor", "logs.csv", "calibrated")),
    "assess_monitor": ("logs", lambda _: workbench.assess_monitor("monitor", "later.csv")),
    "monitor": ("logs", lambda _: workbench.monitor("monitor", "later.csv")),
    "verify_monitor": (
        "points",
        lambda count: workbench.verify_monitor("monitor", "later.csv", "stability", noise=1e-3, windows=count),
    ),
    "run": ("requirements", lambda _: workbench.run("plan.yaml", "again", cache=False)),
    "recheck": ("requirements", lambda _: workbench.recheck("evidence")),
    "diff": ("requirements", lambda _: workbench.diff("evidence", "evidence")),
    "import_requirements": ("entries", lambda _: workbench.import_requirements("requirements.csv", f"{uuid4()}.yaml")),
    "export": ("requirements", lambda _: workbench.export("evidence", f"{uuid4()}.xlsx")),
    **{f"check {name}": (check.unit, _checked(name)) for name, check in CHECKS.items()},
}


def write_inputs(folder: Path, level: int) -> None:
    size, random = sizes_at(level), np.random.default_rng(level)
    _write_models(folder, size)
    _write_tables(folder, size, random)
    write_plans(folder, size, random)
    (folder / "instances.csv").write_text("classifier.onnx,spec.vnnlib,60\n" * size["instances"])
    (folder / "design.yaml").write_text("{baseline: classifier.onnx, inputs: [level]}")
    check = "- {{id: R-{0}, text: Bounded., property: {{then: Y_0 <= 1{0}}}}}\n"
    requirements = "".join(map(check.format, range(size["requirements"])))
    head = "models: {m: classifier.onnx}\ndomain: {X: [-0.1, 0.1]}\nrequirements:\n"
    (folder / "plan.yaml").write_text(head + requirements)


def _write_models(folder: Path, size: dict[str, int]) -> None:
    from tests.support.models import dense_model, random_layers
    from tests.support.vnnlib import spec_text

    width = round(size["weights"] ** 0.5)
    layers = random_layers(np.random.default_rng(0), [4, width, width, 3])
    for name, weights in {
        "model": layers,
        "rounded": [(np.float16(matrix), bias) for matrix, bias in layers],
        "rising": [(abs(matrix), bias) for matrix, bias in layers[:2]] + [(abs(layers[2][0][:1]), [0])],
        "classifier": random_layers(np.random.default_rng(0), [4, 16, 16, 3]),
    }.items():
        (folder / f"{name}.onnx").write_bytes(dense_model(weights).SerializeToString())
    (folder / "spec.vnnlib").write_text(spec_text([BOX["X"]] * 4, 3, "(>= Y_0 10)"))


def _write_tables(folder: Path, size: dict[str, int], random: np.random.Generator) -> None:
    import pyarrow.csv

    from workbench.examples.insulin import generate as insulin

    rows, time = size["rows"], np.arange(size["samples"]) / 10
    scores, row = random.dirichlet([0.3] * 3, rows), np.arange(rows)
    labels = (scores.cumsum(axis=1) < random.random((rows, 1))).sum(axis=1)
    answers = {"label": labels, "predicted": scores.argmax(axis=1)}
    np.savez(folder / "scores.npz", probabilities=scores, labels=labels)
    tables = {
        "predictions": answers | {"fold": row % 5, "site": row % 2} | {f"p_{k}": scores[:, k] for k in range(3)},
        "baseline": {"label": labels, "predicted": scores.argmin(axis=1)},
        "tokens": answers | {"sequence": row // 10, "confidence": scores.max(axis=1)},
        "trace": {"time": time, "speed": np.sin(time).round(4), "brake": np.sin(time - 1).round(4)},
        "calibration": insulin.healthy(80, random, insulin.LINEARISED),
        "runs": insulin.healthy(size["runs"], random, insulin.LINEARISED),
    }
    for name, count in (("data", rows), ("field", rows), ("points", size["points"])):
        tables[name] = {f"X_{i}": random.normal(size=count).round(4) for i in range(4)}
    log, sample = np.divmod(np.arange(size["logs"] * 200), 200)
    for name in ("training", "logs", "later"):
        phase = random.uniform(0, 7, size["logs"])[log]
        tables[name] = {
            "run": log,
            "time": sample,
            "level": random.normal(2 + np.sin(sample / 9 + phase), 0.05).round(4),
        }
    tables["far"] = {name: column + 3 for name, column in tables["field"].items()}
    for name in ("values", "held_out"):
        tables[name] = {"label": (truth := random.normal(size=rows)), "predicted": random.normal(truth, 0.1)}
    for name, columns in tables.items():
        pyarrow.csv.write_csv(pyarrow.table(columns), folder / f"{name}.csv")
    (folder / "physics.yaml").write_bytes(Path(insulin.__file__).with_name("linearised.yaml").read_bytes())
