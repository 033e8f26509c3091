"""Loads a VNN-LIB spec with its models, for every command that takes the two."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import TypeAlias

import numpy as np

from encoders.assembly import Assembly
from encoders.comparison import BOX_SAMPLES
from encoders.model import Model, ModelSource, load_model
from encoders.network import Arithmetic, Network
from specs.errors import InputError, suggest
from specs.files import FilePath, read_text, sha256
from specs.formula import Formula, all_of, compare
from specs.query import Query
from specs.reduction import to_query
from specs.vnnlib.declarations import Tensors
from specs.vnnlib.read import MAX_BYTES, Vnnlib, parse_vnnlib

# One model or, for a VNN-LIB 2.0 query, one for each network by its name.
Models: TypeAlias = "ModelSource | Mapping[str, ModelSource]"
# A path, or the text of a VNN-LIB spec.
SpecSource = FilePath


@dataclass(frozen=True)
class Spec:
    vnnlib: Vnnlib
    sha256: str  # of the text, unzipped


@dataclass(frozen=True)
class Problem:
    spec: Spec
    assembly: Assembly
    query: Query

    @property
    def hashes(self) -> dict[str, str]:
        files = {
            part.prefix + name: digest for part in self.assembly.parts for name, digest in part.model.hashes.items()
        }
        return files | {Path(self.spec.vnnlib.file).name: self.spec.sha256}

    @property
    def free_lengths(self) -> list[str]:
        """In words, the length that the spec gives each free axis of a model. A verdict is for these alone."""
        return list(dict.fromkeys(part.prefix + each for part in self.assembly.parts for each in part.model.lengths()))

    def arithmetic(self, asked: Arithmetic | None) -> Arithmetic:
        """Declaring every variable of a 2.0 query as `real` is consent to real arithmetic."""
        if asked not in (None, "model", "real"):
            raise InputError(f"the arithmetic must be 'model' or 'real', not '{asked}'")
        declared = self.spec.vnnlib.declarations
        real = isinstance(declared, Tensors) and all(t.element_type == "real" for t in declared.tensors.values())
        return asked or ("real" if real else "model")

    def checked_network(self) -> tuple[Network, float]:
        """The lowered network, and its largest gap to onnxruntime on points of the regions."""
        network = self.assembly.network
        if not (regions := self.query.regions):
            return network, 0.0
        chosen = regions[:: -(-len(regions) // BOX_SAMPLES)]
        boxes = np.array([[region.lower, region.upper] for region in chosen], np.float64)
        return network, self.assembly.compare(boxes[:, 0], boxes[:, 1])


def is_yaml(spec: SpecSource) -> bool:
    return os.fspath(spec).lower().removesuffix(".gz").endswith((".yaml", ".yml"))


def load_spec(source: SpecSource) -> Spec:
    if isinstance(source, str) and "(assert" in source:
        text, name = source, "spec"
    elif Path(source).name.lower().removesuffix(".gz").endswith(".onnx"):
        raise InputError("expected a spec here, and the model before it", source)
    else:
        text, name = read_text(source, MAX_BYTES), str(source)
    return Spec(parse_vnnlib(text, name), sha256(text.encode()))


def load_problem(models: Models, source: SpecSource | Spec) -> Problem:
    spec = source if isinstance(source, Spec) else load_spec(source)
    assembly = Assembly(spec.vnnlib, _load_models(models, spec.vnnlib))
    try:
        return Problem(spec, assembly, _query(assembly.violation, assembly, spec.vnnlib))
    except InputError:
        if not isinstance(spec.vnnlib.declarations, Tensors):
            raise
    # A 2.0 query declares whole tensors, and need not bound the elements that its assertions do not depend on.
    pins = [compare("==", {index: Fraction(1)}, {}) for index in assembly.idle_inputs()]
    return Problem(spec, assembly, _query(all_of([assembly.violation, *pins]), assembly, spec.vnnlib))


def _query(violation: Formula, assembly: Assembly, spec: Vnnlib) -> Query:
    def name(variable: int) -> str:
        return spec.declarations.name(int(np.argmax(assembly.variables == variable)))

    try:
        return to_query(violation, assembly.input_count, assembly.output_count, name)
    except InputError as error:
        raise InputError(error.cause, spec.file, "assertions") from None


def network_names(spec: Vnnlib) -> list[str]:
    """Those of a 2.0 query that need a model of their own."""
    declared = spec.declarations
    networks = declared.networks.values() if isinstance(declared, Tensors) else ()
    return [network.name for network in networks if not network.equal_to]


def _load_models(models: Models, spec: Vnnlib) -> dict[str, Model]:
    names = network_names(spec)
    if not isinstance(models, Mapping):
        models = {names[0] if names else "": models}
    elif not names and len(models) != 1:
        raise InputError(f"a VNN-LIB 1.0 spec needs one model before it, not {len(models)}", spec.file)
    if names and (extra := [name for name in models if name not in names]):
        raise InputError(f"no network '{extra[0]}' needs a model; {suggest(extra[0], names)}", spec.file)
    if missing := [name for name in names if name not in models]:
        raise InputError(f"give a model with --network {missing[0]}=MODEL.onnx", spec.file, f"network {missing[0]}")
    return {name: load_model(source) for name, source in models.items()}
