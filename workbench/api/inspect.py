"""`workbench.inspect`."""

from collections import Counter

from analyses.evidence import Cell, Record, Table
from encoders.model import Model, ModelSource, load_model
from encoders.network import Elementwise, Network, Product
from encoders.protobuf import DEFAULT_DOMAINS
from encoders.runtime import Port
from specs.errors import UnsupportedModel

CLAUSE = "7.2.3"
PORT_COLUMNS = ["name", "type", "shape", "in a spec"]


def inspect(model: ModelSource) -> Record:
    """A model's inputs, outputs and operators. `details["provable"]` says whether the engine can reason about it."""
    loaded = load_model(model)
    record = Record("inconclusive", "none", CLAUSE, "", method="inspection", required=False, hashes=loaded.hashes)
    record.values = {"inputs": loaded.input_count, "outputs": loaded.output_count, "nodes": loaded.operators.total()}
    record.details = _origin(loaded)
    record.tables = [
        Table("Inputs", PORT_COLUMNS, _port_rows(loaded.inputs, "X")),
        Table("Outputs", PORT_COLUMNS, _port_rows(loaded.outputs, "Y"), _left_out(loaded)),
        Table("Operators", ["operator", "nodes"], [[name, count] for name, count in loaded.operators.most_common()]),
    ]
    try:
        network = loaded.network
    except UnsupportedModel as refusal:
        obstacle = ": ".join(part for part in (refusal.place, refusal.cause) if part)
        record.reason = f"Nothing can be proved ({obstacle}). Falsification and statistical checks still run."
        record.details["provable"] = False
        return record
    nonlinear = _nonlinear_neurons(network)
    record.values |= {"layers": len(network.layers), "neurons": network.size - network.starts[0], **nonlinear}
    record.details |= {"provable": True, "piecewise_linear": network.piecewise_linear}
    kind = "piecewise linear" if network.piecewise_linear else "not piecewise linear"
    record.reason = f"Properties can be proved, for real and {network.element_type.__name__} arithmetic; it is {kind}."
    return record


def _origin(model: Model) -> dict[str, object]:
    proto = model.outline
    opsets = {
        "ai.onnx" if entry.domain in DEFAULT_DOMAINS else entry.domain: entry.version for entry in proto.opset_import
    }
    producer = f"{proto.producer_name} {proto.producer_version}".strip()
    return {"producer": producer, "operator_sets": opsets, "classes": model.class_labels}


def _port_rows(ports: tuple[Port, ...], letter: str) -> list[list[Cell]]:
    rows: list[list[Cell]] = []
    first = 0
    for port in ports:
        shape = port.declared if len(port.declared) == len(port.shape) else port.shape
        variables = f"{letter}_{first}" + (f" to {letter}_{first + port.size - 1}" if port.size > 1 else "")
        rows.append([port.name, port.dtype.name, f"[{', '.join(map(str, shape))}]", variables])
        first += port.size
    return rows


def _left_out(model: Model) -> str:
    labels = [value.name for value in model.outline.graph.output if value.name not in model.output_names]
    return f"Left out, as it is not a score: {', '.join(labels)}." if labels else ""


def _nonlinear_neurons(network: Network) -> Counter[str]:
    counts: Counter[str] = Counter()
    for layer in network.layers:
        if isinstance(layer, Elementwise | Product):
            counts[f"{layer.function if isinstance(layer, Elementwise) else 'product'}_neurons"] += layer.size
    return counts
