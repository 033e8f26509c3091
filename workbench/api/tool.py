"""What this installation can do, and whether it does it rightly."""

from collections.abc import Callable

from analyses.evidence import Record
from specs.errors import InputError, suggest
from specs.vnnlib.read import VERSION
from workbench.api.records import Records


def selftest() -> list[Record]:
    """Run cases with known answers for the importer, the proof checker, STL, the metrics and the engine.

    There is one record for each part, and its outcome is `error` if an answer is wrong.
    """
    from analyses import known_answers

    known_answers.trusted_parts.cache_clear()
    return Records([*known_answers.trusted_parts(), known_answers.search()])


def supports(capability: str) -> list[str]:
    """The lines that answer one capability query of VNN-LIB 2.0, such as "onnx-operators"."""
    if capability not in CAPABILITIES:
        raise InputError(f"there is no capability '{capability}'; {suggest(capability, CAPABILITIES)}")
    answer = CAPABILITIES[capability]
    return answer() if callable(answer) else list(answer)


def _opsets() -> list[str]:
    """The newest is the last that the installed onnxruntime loads, since it replays every counterexample."""
    import onnx

    from encoders.importer import OLDEST_OPSET
    from encoders.model import load_model

    for opset in range(onnx.defs.onnx_opset_version(), OLDEST_OPSET, -1):
        text = f'<ir_version: 9, opset_import: ["": {opset}]> probe (float[1] x) => (float[1] y) {{ y = Relu(x) }}'
        try:
            load_model(onnx.parser.parse_model(text)).replay([0.0])
        except InputError:
            continue
        break
    return [str(OLDEST_OPSET), str(opset)]


def _operators() -> list[str]:
    from encoders.operators.table import OPERATORS

    return sorted(OPERATORS)


CAPABILITIES: dict[str, tuple[str, ...] | Callable[[], list[str]]] = {
    "onnx-opset-versions": _opsets,
    "onnx-element-types": ("real", "float32", "float64"),
    "onnx-operators": _operators,
    "vnnlib-versions": ("1.0", VERSION),
    "hidden-node-theories": ("NH", "H"),
    "multiple-input-output-theories": ("SIO", "MIO"),
    "multiple-network-theories": ("SNET", "MENET", "MINET", "MNET"),
    "multiple-node-comparison-theories": ("SNC", "MNC"),
    "arithmetic-complexity-theories": ("BND", "OUTC", "LIN", "POLY"),
    "optimised-disjunctive-reasoning": ("false",),  # formulas are expanded to disjunctive normal form
    "serialise-assignments": ("true",),
}
