"""A verdict and its counterexample, in the forms that VNN-COMP and VNN-LIB 2.0 ask for."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from analyses.evidence import Counterexample, Record
from encoders.problem import Problem
from specs.errors import InputError
from specs.files import FilePath
from specs.vnnlib.declarations import Tensors


def verdict(record: Record) -> str:
    if record.outcome == "inconclusive":
        return "timeout" if record.details.get("status") == "timeout" else "unknown"
    return {"holds": "unsat", "violated": "sat", "error": "error"}[record.outcome]


def clear(outputs: Iterable[FilePath | None], inputs: Iterable[object]) -> None:
    """Remove earlier answers, so that no failure can leave one behind, and find an unwritable path before the work."""
    sources = [source for source in inputs if isinstance(source, str | os.PathLike) and os.path.isfile(source)]
    for path in map(Path, filter(None, outputs)):
        if path.is_file() and any(map(path.samefile, sources)):
            raise InputError("this is an input, and would be overwritten", path)
        path.write_bytes(b"")
        if path.is_file() and not path.is_symlink():
            path.unlink()


def assignment(problem: Problem, found: Counterexample) -> list[dict[str, Any]] | None:
    """The tensors of a 2.0 query, in the order of their declarations."""
    declared = problem.spec.vnnlib.declarations
    if not isinstance(declared, Tensors):
        return None
    values = np.array(found.inputs + found.outputs)[problem.assembly.variables]
    return [
        {
            "name": name,
            "type": t.element_type,
            "shape": list(t.shape),
            "values": values[declared.variables[name]].tolist(),
        }
        for name, t in declared.tensors.items()
    ]


def assignment_lines(record: Record) -> list[str]:
    if tensors := record.details.get("assignment"):
        return [line for tensor in tensors for line in _tensor_lines(tensor)]
    if not (found := record.counterexample):
        return []
    groups = {"X": found.inputs, "Y": found.outputs}
    pairs = [f"({letter}_{i} {_decimal(x)})" for letter, values in groups.items() for i, x in enumerate(values)]
    return ["(" + "\n ".join(pairs) + ")"]


def write_result(record: Record, path: FilePath) -> None:
    Path(path).write_text("\n".join([verdict(record), *assignment_lines(record), ""]))


def input_tensors(problem: Problem, found: Counterexample) -> dict[str, np.ndarray]:
    """By name, ready for onnxruntime."""
    arrays = {}
    for part in problem.assembly.parts:
        values = np.array(found.inputs)[part.inputs]
        for port in part.model.inputs:
            arrays[part.prefix + port.name] = values[: port.size].reshape(port.shape).astype(port.dtype)
            values = values[port.size :]
    return arrays


def write_tensors(tensors: dict[str, Any], path: FilePath) -> None:
    with open(path, "wb") as file:  # given a name, NumPy would add .npz to it
        np.savez(file, **tensors)


def serialise_assignment(record: Record, folder: FilePath) -> None:
    """One ONNX TensorProto for each declared tensor. A `real` one is stored as float64."""
    from onnx import numpy_helper

    Path(folder).mkdir(parents=True, exist_ok=True)
    for tensor in record.details["assignment"]:
        array = np.array(tensor["values"], _storage(tensor)).reshape(tensor["shape"])
        proto = numpy_helper.from_array(array, tensor["name"])
        Path(folder, f"{tensor['name']}.pb").write_bytes(proto.SerializeToString())


def _storage(tensor: dict[str, Any]) -> np.dtype:
    return np.dtype("float64" if tensor["type"] == "real" else tensor["type"])


def _tensor_lines(tensor: dict[str, Any]) -> list[str]:
    header = f"{tensor['name']} {tensor['type']} [{','.join(map(str, tensor['shape']))}]"
    return [header, *(_decimal(x) if _storage(tensor).kind == "f" else str(int(x)) for x in tensor["values"])]


def _decimal(value: float) -> str:
    """Digits that read back as the same float64, without the exponent that SMT-LIB readers reject."""
    return np.format_float_positional(value, trim="0")
