"""Made-up evidence with every outcome and every kind of plot, for the tests and the benchmark of the reports."""

import hashlib
import json

import numpy as np

from analyses.evidence import Counterexample, Plot, Record, Series, Table
from reports.render import render_reports

WAIVER = {
    "reason": "The speed limiter keeps the car out of this corner of the domain.",
    "approver": "Safety board",
    "expires": "2027-06-30",
    "hashes": ["ab" * 32],
    "valid": True,
    "problem": "",
}


def digest(name):
    return hashlib.sha256(name.encode()).hexdigest()


def sample_plots(points=600):
    random = np.random.default_rng(0)
    time = np.linspace(0, 30, points)
    gap = 20 + 19 * np.cos(time / 4) + random.normal(0, 0.3, points)
    centres = np.linspace(0.05, 0.95, 10)
    boxes = [[x, x + 25, y, y + 5] for x in range(0, 200, 25) for y in range(0, 40, 5)]
    classes = ["car", "cyclist", "pedestrian"]
    plots = {
        "trace": [
            Series("line", "gap_m", time, gap),
            Series("band", "gap_m", time, low=gap - 2, high=gap + 2),
            Series("step", "gear", [0, 8, 20, 30], [5, 10, 15, 15]),
            Series("hline", "limit", y=[2], tone="reference"),
            Series("vline", "fault", x=[10], tone="unknown"),
            Series("vspan", "violated", low=[11.3], high=[13.9], tone="bad"),
        ],
        "reliability": [
            Series("bar", "accuracy", centres, centres**1.2, centres**1.2 * 0.9, centres**1.2 * 1.05),
            Series("line", "ideal", [0, 1], [0, 1], tone="reference"),
        ],
        "confusion": [Series("heatmap", x=classes, y=classes, cells=[[950, 4, 1], [12, 410, 30], [0, 22, 571]])],
        "map": [
            Series("boxes", "proved", cells=boxes[:5] + boxes[8:], tone="good"),
            Series("boxes", "open", cells=boxes[5:7], tone="unknown"),
            Series("boxes", "violated", cells=boxes[7:8], tone="bad"),
            Series("scatter", "counterexample", [12.5], [38.0], tone="bad"),
        ],
        "rates": [
            Series("bar", "recall", classes, [0.99, 0.9, 0.96]),
            Series("bar", "precision", classes, [1, 0.9, 0.8]),
        ],
        "states": [
            Series("graph", "transition", cells=[["cruise", "warn", "near"], ["warn", "cruise", "clear"]]),
            Series("graph", "transition", cells=[["cruise", "cruise", ""], ["brake", "stop", "v = 0"]]),
            Series(
                "graph", "counterexample", cells=[["warn", "brake", "closing"], ["brake", "brake", "v > 0"]], tone="bad"
            ),
        ],
    }
    return {name: Plot(name.capitalize(), series, "across", "up") for name, series in plots.items()}


def sample_records(points=600):
    plots, formal = (
        sample_plots(points),
        {"method": "bounds with input splitting", "details": {"arithmetic": "model", "runtime_gap": 2e-7}},
    )
    found = Table(
        "Counterexample", ["Quantity", "Value", "Unit"], [["gap_m", 12.500000953674316, "m"], ["brake", 0.41, ""]]
    )
    values = {"n": 2000, "accuracy": 0.9655, "ece": 0.0123456789}
    return [
        Record("holds", "certified", "7.2.3.2", "Proved on the whole region.", values={"subproblems": 31}, **formal),
        Record(
            "violated",
            "counterexample",
            "7.2.3.3",
            "At gap_m = 12.5 the brake is 0.41, below 0.8.",
            counterexample=Counterexample([0.0625, 0.95], [0.41]),
            tables=[found],
            plots=[plots["map"]],
            **formal,
        ),
        Record(
            "inconclusive", "none", "7.2.3.4", "The time ran out.", method="model checking", plots=[plots["states"]]
        ),
        Record(
            "holds",
            "statistical",
            "7.4",
            "The ECE is at most 0.05 with 95% confidence.",
            method="bootstrap",
            values=values,
            intervals={"accuracy": (0.9566, 0.9731), "ece": (0.004, 0.021)},
            assumptions=["The rows are independent."],
            seed=0,
            plots=[plots["reliability"], plots["confusion"], plots["rates"]],
        ),
        Record("violated", "observed", "7.3", "The gap falls to 0.6 m.", method="STL", plots=[plots["trace"]]),
        Record("error", "none", "", "runs.csv: there is no column 'gap_m'."),
        Record("holds", "observed", "7.2.1 d", "The monitor raised no alarm.", required=False),
    ]


def entry(record, name, text="The car brakes hard when an obstacle is near and closing.", line=10, **changes):
    requirement = {
        "text": text,
        "hazards": ["H-1"],
        "kind": "property" if record.clause.startswith("7.2") else "evaluation",
        "settings": {"given": "gap_m <= 20 and closing_mps >= 10", "then": "brake >= 0.8"},
        "models": ["controller"],
        "domain": {},
        "options": {},
        "line": line,
    }
    run = {"attachments": [], "seconds": 0.25, "reused": None, "waiver": None}
    return {**record.to_json(), "id": name, "requirement": requirement, **run, **changes}


def sample_evidence(records=None, count=7, points=600):
    """By default SR-1 to SR-7: holds, violated, inconclusive, holds, waived, error, measured."""
    if records is None:
        kinds = sample_records(points)
        records = [
            entry(kinds[index % 7], f"SR-{index + 1}", line=10 + 3 * index, waiver=WAIVER if index % 7 == 4 else None)
            for index in range(count)
        ]
    counted = {record["outcome"] for record in records if not (record["waiver"] or {}).get("valid")}
    outcome, status = next(
        (pair for pair in [("error", 4), ("violated", 1), ("inconclusive", 3)] if pair[0] in counted), ("holds", 0)
    )
    quantity = {"name": "gap_m", "unit": "m", "mean": 0, "std": 200, "size": 1}
    model = {"path": "controller.onnx", "description": "", "sha256": digest("controller.onnx"), "classes": None}
    files = ["controller.onnx", "controller.onnx.data"]
    return {
        "format": "vnv-workbench-evidence",
        "version": 1,
        "created": "2027-01-03T01:50:00Z",
        "title": "Emergency braking, release 4",
        "item": "Braking controller",
        "scope": "Motorway driving in daylight.",
        "stage": "verification-and-validation",
        "organisation": "",
        "signatories": [],
        "decision": {"outcome": outcome, "exit_status": status},
        "plan": {"name": "plan.yaml", "uri": "safety case/plan.yaml", "sha256": digest("plan.yaml")},
        "files": {name: {"sha256": digest(name), "bytes": 1} for name in [*files, "runs.csv"]},
        "patterns": {},
        "models": {"controller": {**model, "files": files, "inputs": [quantity], "outputs": None}},
        "domain": {"gap_m": {"low": 0, "high": 200, "unit": "m"}},
        "hazards": {"H-1": "Collision with the car ahead", "H-2": "Needless braking"},
        "data": [
            {"name": "runs.csv", "files": ["runs.csv"], "origin": "simulated", "description": "", "used_by": ["SR-5"]}
        ],
        "not_applicable": {"Annex B": "The controller has two inputs."},
        "options": {"timeout": 60, "arithmetic": "model"},
        "tool": {
            "name": "vnv-workbench",
            "version": "0.1.0",
            "python": "3.11",
            "platform": "Linux",
            "libraries": {"numpy": "2.4"},
            "selftest": None,
        },
        "signer": None,
        "baseline": None,
        "records": records,
    }


def write_bundle(evidence, folder):
    folder.mkdir(exist_ok=True)
    (folder / "evidence.json").write_text(json.dumps(evidence))
    for name, content in render_reports(evidence, (folder / "evidence.json").read_bytes(), folder).items():
        (folder / name).write_bytes(content)
    return folder
