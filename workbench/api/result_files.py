"""What `verify` writes: the forms that VNN-COMP and VNN-LIB 2.0 ask for, input tensors and certificates."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from analyses.evidence import Counterexample, Record
from encoders.network import Arithmetic
from encoders.problem import Problem
from encoders.runtime import Port
from specs.errors import InputError
from specs.files import FilePath

if TYPE_CHECKING:
    from analyses.proofs.certificate import Header


@dataclass(frozen=True)
class Verified:
    """A record, and what `verify` may be asked to save with it."""

    record: Record
    tensors: dict[str, np.ndarray] | None = None  # the counterexample's inputs, as the model takes them
    in_tensor_units: Counterexample | None = None
    certificate: bytes | None = None


def certificate_header(problem: Problem, arithmetic: Arithmetic) -> "Header":
    from analyses.proofs.certificate import Header

    models = tuple(digest for part in problem.assembly.parts for digest in part.model.hashes.values())
    return Header(models, problem.spec.sha256, arithmetic)


def vnncomp_answer(record: Record) -> str:
    """Also for a record of a YAML spec, which has no `verdict` of its own."""
    is_late = record.details.get("status") == "timeout"
    by_outcome = {"holds": "unsat", "violated": "sat", "inconclusive": "timeout" if is_late else "unknown"}
    return str(record.details.get("verdict") or by_outcome.get(record.outcome, "error"))


def clear(outputs: Iterable[FilePath | None], inputs: Iterable[object]) -> None:
    """Remove earlier answers, so that no failure can leave one behind, and find an unwritable path before the work."""
    listed = [each for entry in inputs for each in (entry.values() if isinstance(entry, Mapping) else [entry])]
    sources = [source for source in listed if isinstance(source, str | os.PathLike) and os.path.isfile(source)]
    for path in map(Path, filter(None, outputs)):
        if path.is_file() and any(map(path.samefile, sources)):
            raise InputError("this is an input, and would be overwritten", path)
        path.write_bytes(b"")
        if path.is_file() and not path.is_symlink():
            path.unlink()


def assignment_lines(record: Record) -> list[str]:
    if tensors := record.details.get("assignment"):
        return [line for tensor in tensors for line in _tensor_lines(tensor)]
    if not (found := record.counterexample):
        return []
    groups = {"X": found.inputs, "Y": found.outputs}
    pairs = [f"({letter}_{i} {_decimal(x)})" for letter, values in groups.items() for i, x in enumerate(values)]
    return ["(" + "\n ".join(pairs) + ")"]


def write_result(record: Record, path: FilePath) -> None:
    Path(path).write_text("\n".join([vnncomp_answer(record), *assignment_lines(record), ""]))


def input_tensors(problem: Problem, found: Counterexample) -> dict[str, np.ndarray]:
    ports = {part.prefix + port.name: port for part in problem.assembly.parts for port in part.model.inputs}
    return feeds(ports, np.array(found.inputs))


def feeds(ports: Mapping[str, Port], values: np.ndarray) -> dict[str, np.ndarray]:
    """Flat inputs as tensors by name, ready for onnxruntime."""
    pieces = np.split(values, np.cumsum([port.size for port in ports.values()])[:-1])
    named = zip(ports.items(), pieces, strict=True)
    tensors = {name: port.values(piece[None]).reshape(port.shape) for (name, port), piece in named}
    return {name: tensor.astype(str) if tensor.dtype == object else tensor for name, tensor in tensors.items()}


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
