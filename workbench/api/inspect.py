"""`workbench.inspect`."""

from collections import Counter
from collections.abc import Sequence

from analyses.binding.codings import bind_codings
from analyses.binding.declaration import DeclarationReader
from analyses.binding.default_inputs import column_names
from analyses.binding.ports import listed
from analyses.binding.quantities import Quantities
from analyses.binding.shapes import shapes_hint
from analyses.evidence import Cell, Record, Table
from encoders.axes import shape_text
from encoders.model import Model, ModelSource, load_model
from encoders.network import Elementwise, Ensemble, Network, Product
from encoders.protobuf import DEFAULT_DOMAINS
from encoders.runtime import Port, RuntimeFailure
from specs.errors import InputError, UnsupportedModel

CLAUSE = "7.2.3"
PORT_COLUMNS = ["name", "type", "shape", "in a spec"]


def inspect(model: ModelSource) -> Record:
    """A model's inputs, outputs and operators. `details["provable"]` says whether the engine can reason about it."""
    loaded = load_model(model)
    record = Record("inconclusive", "none", CLAUSE, "", method="inspection", required=False, hashes=loaded.hashes)
    record.values = {"inputs": loaded.input_count, "nodes": loaded.operators.total()}
    record.details = _origin(loaded)
    free = _free_lengths(loaded)
    rows = _port_rows(loaded.inputs, "X", column_names(loaded.inputs))
    inputs = Table("Inputs", PORT_COLUMNS, rows, free)
    operators = Table("Operators", ["operator", "nodes"], [[*counted] for counted in loaded.operators.most_common()])
    try:
        outputs = _outputs(loaded)
    except RuntimeFailure:
        if not free:
            raise
        record.tables, record.reason = [inputs, operators], f"It does not run with its free axes of length 1. {free}"
        return record
    record.values["outputs"] = loaded.output_count
    named = DeclarationReader.of_file(loaded).inputs((), None)
    record.tables = [inputs, *_categories(loaded, named), outputs, operators]
    try:
        network = loaded.with_codings(bind_codings(loaded, named, {}, lambda cause, _: InputError(cause))).network
    except UnsupportedModel as refusal:
        obstacle = ": ".join(part for part in (refusal.place, refusal.cause) if part)
        record.reason = f"Nothing can be proved ({obstacle}). Falsification and statistical checks still run."
        record.details["provable"] = False
        return record
    nonlinear = _nonlinear_neurons(network)
    record.values |= {"layers": len(network.layers), "neurons": network.size - network.starts[0], **nonlinear}
    record.details |= {"provable": True, "piecewise_linear": network.piecewise_linear}
    kind = "piecewise linear" if network.piecewise_linear else "not piecewise linear"
    kind = "made of decision trees" if network.has_trees else kind
    record.reason = f"Properties can be proved, for real and {network.element_type.__name__} arithmetic; it is {kind}."
    return record


def _origin(model: Model) -> dict[str, object]:
    proto = model.outline
    opsets = {
        "ai.onnx" if entry.domain in DEFAULT_DOMAINS else entry.domain: entry.version for entry in proto.opset_import
    }
    producer = f"{proto.producer_name} {proto.producer_version}".strip()
    return {"producer": producer, "operator_sets": opsets, "classes": model.class_labels}


def _free_lengths(model: Model) -> str:
    if not (axes := model.free_axes()):
        return ""
    free = f"Free length: {', '.join(map(str, axes))}. The counts here are for a length of 1"
    return f"{free}; a plan states its own with `{shapes_hint(model.inputs, axes)}`."


def _categories(model: Model, inputs: Quantities) -> list[Table]:
    rows: list[list[Cell]] = [
        [inputs.names[index], len(known), listed(list(map(str, known)))]
        for index, known in sorted(model.categories.items())
    ]
    note = "A plan's domain lists those that it covers, as in `name: {values: [one, other]}`."
    return [Table("Categories", ["input", "count", "values"], rows, note)] if rows else []


def _outputs(model: Model) -> Table:
    others = (model.port(name) for name in model.all_output_names if name not in model.output_names)
    rows = _port_rows(model.outputs, "Y") + [_port_row(port, "only by its name") for port in others]
    return Table("Outputs", PORT_COLUMNS, rows, DeclarationReader.of_file(model).describe_label())


def _port_rows(ports: Sequence[Port], letter: str, names: Sequence[str] = ()) -> list[list[Cell]]:
    rows, first = [], 0
    for index, port in enumerate(ports):
        variables = f"{letter}_{first}" + (f" to {letter}_{first + port.size - 1}" if port.size > 1 else "")
        rows.append(_port_row(port, f"{names[index]} or {variables}" if names else variables))
        first += port.size
    return rows


def _port_row(port: Port, variables: str) -> list[Cell]:
    shape = port.declared if len(port.declared) == len(port.shape) else port.shape
    return [port.name, port.dtype.name.replace("object", "text"), shape_text(shape), variables]


def _nonlinear_neurons(network: Network) -> Counter[str]:
    counts: Counter[str] = Counter()
    for layer in network.layers:
        if isinstance(layer, Ensemble):
            counts["trees"] += len(layer.roots) - 1  # the last holds the base values
        if isinstance(layer, Elementwise | Product):
            counts[f"{layer.function if isinstance(layer, Elementwise) else 'product'}_neurons"] += layer.size
    return counts
