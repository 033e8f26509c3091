"""Finds a plan's files and copies them. Checks read the copies, so the hashes are of what they saw."""

import os
import posixpath
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath

from specs.errors import InputError
from specs.files import MAX_MODEL_BYTES, read_bytes
from specs.locate import locate
from specs.plan.document import Key, Places
from workbench.pipeline.credentials import is_credential_file, known_secrets
from workbench.pipeline.destination import Destination
from workbench.pipeline.draft import Draft
from workbench.pipeline.evidence_file import Json
from workbench.pipeline.plan import LoadedPlan


@dataclass
class Inputs:
    plan_copy: str = ""
    patterns: dict[str, list[str]] = field(default_factory=dict)  # the files that each name in the plan stands for
    side_files: dict[str, list[str]] = field(default_factory=dict)  # the weights that an ONNX file keeps beside it
    files: dict[str, Json] = field(default_factory=dict)  # sha256, bytes, copy and perhaps confidential
    problems: dict[str, InputError] = field(default_factory=dict)  # by pattern
    left_out: set[str] = field(default_factory=set)  # credentials that a folder or pattern took in

    @classmethod
    def of(cls, evidence: Json) -> "Inputs":
        return cls(evidence["plan"]["copy"], evidence["patterns"], evidence["side_files"], evidence["files"])

    def with_side_files(self, names: Iterable[str]) -> list[str]:
        return list(dict.fromkeys(each for name in names for each in (name, *self.side_files.get(name, []))))

    def hashes(self, names: Iterable[str]) -> dict[str, str]:
        return {name: self.files[name]["sha256"] for name in self.with_side_files(names)}

    def confidential(self) -> list[str]:
        return [name for name, entry in self.files.items() if entry.get("confidential")]

    def bundled_copies(self) -> set[str]:
        return {self.plan_copy, *(entry["copy"] for entry in self.files.values() if not entry.get("confidential"))}

    def renamed(self, names: Mapping[str, str]) -> "Inputs":
        base = posixpath.dirname(self.plan_copy)
        files = {
            names.get(name, name): entry | ({"copy": _copy_name(names[name], base)} if name in names else {})
            for name, entry in self.files.items()
        }
        patterns = {pattern: [names.get(name, name) for name in found] for pattern, found in self.patterns.items()}
        return replace(self, files=files, patterns=patterns)

    def problem(self, pattern: str, places: Places, keys: tuple[Key, ...]) -> InputError:
        """Why a pattern has no files, at its place in the plan."""
        error = self.problems.get(pattern, InputError(f"the evidence has no copy of '{pattern}'"))
        return error if error.file else places.error(error.cause, *keys)

    def names(self, patterns: Iterable[str]) -> list[str]:
        return [name for pattern in patterns for name in self.patterns.get(pattern, [])]


def matches(pattern: str, folder: Path) -> dict[str, Path]:
    """The files that a run takes for a name in the plan."""
    return _sorted_out(pattern, folder)[0]


def _sorted_out(pattern: str, folder: Path) -> tuple[dict[str, Path], list[str]]:
    """Also the names of the credentials that were found with them."""
    found, cache_secrets = locate(pattern, folder), known_secrets()
    _require_copyable(found)
    taken = {name: path for name, path in found.items() if not is_credential_file(path, cache_secrets)}
    if not taken:
        raise InputError(f"'{next(iter(found))}' is a private key or part of the cache, and never goes into evidence")
    return taken, [name for name in found if name not in taken]


def collect(loaded: LoadedPlan, destination: Destination, copies: Draft) -> Inputs:
    """Copy the plan and its files. A missing file is a problem only for those who need it."""
    inputs, folder = Inputs(patterns={name: [name] for name in loaded.supplied}), loaded.path.parent
    models = [model.path.name for model in loaded.plan.models.values()]
    checked = [file.name for check in loaded.checks for _, file in check.files()]
    named = dict.fromkeys([*models, *checked, *(loaded.plan.fonts or ())])
    for pattern in (name for name in named if name not in loaded.supplied):
        try:
            paths, credentials = _sorted_out(pattern, folder)
            inputs.left_out.update(credentials)
            for name, path in paths.items():
                if (pattern in models or is_onnx(name)) and (beside := side_files(name, path)):
                    inputs.side_files[name] = beside
            inputs.patterns[pattern] = list(paths)
        except InputError as error:
            inputs.problems[pattern] = error
    names = inputs.with_side_files(inputs.names(inputs.patterns))
    destination.refuse_as_inputs(folder / name for name in names if name not in loaded.supplied)
    _copy(inputs, {name: loaded.supplied.get(name, folder / name) for name in names}, loaded, copies)
    return inputs


def _require_copyable(paths: dict[str, Path]) -> None:
    for name, path in paths.items():
        if re.search(r"[\x00-\x1f\\\ud800-\udfff]", name):
            raise InputError(f"the file name {name!r} has a character that SHA256SUMS cannot list; rename the file")
        if not os.access(path, os.R_OK):
            raise InputError(f"no permission to read '{name}'")


def is_onnx(name: str) -> bool:
    return name.lower().endswith((".onnx", ".onnx.gz"))


def side_files(name: str, path: Path) -> list[str]:
    if b"location" not in read_bytes(path, MAX_MODEL_BYTES):  # the key under which a tensor names its file
        return []
    from encoders.model import load_model

    return [posixpath.join(posixpath.dirname(name), location) for location in load_model(path).side_files]


def _copy(inputs: Inputs, sources: dict[str, bytes | Path], loaded: LoadedPlan, draft: Draft) -> None:
    """The copies keep their places relative to the plan, so the copied plan runs as it is."""
    depth = max((PurePosixPath(posixpath.normpath(name)).parts.count("..") for name in sources), default=0)
    above = ["_"] * depth + list(loaded.path.resolve().parent.parts[1:])
    base = posixpath.join("inputs", *above[len(above) - depth :])
    inputs.plan_copy = posixpath.join(base, loaded.path.name)
    contents: dict[str, bytes | Path] = {inputs.plan_copy: loaded.content}
    copies = {name: _copy_name(name, base) for name in sources}
    for name, source in sources.items():
        first = contents.setdefault(copies[name], source)
        if isinstance(first, Path) and isinstance(source, Path) and not first.samefile(source):
            raise InputError(f"'{first}' and '{source}' would be one file in the bundle; name them without '..'")
    draft.add(contents)
    for name, copy in copies.items():
        size = (draft.folder / copy).stat().st_size
        inputs.files[name] = {"sha256": draft.hashes[copy], "bytes": size, "copy": copy}


def _copy_name(name: str, base: str) -> str:
    if Path(name).is_absolute():
        return posixpath.join("inputs/_absolute", *Path(os.path.normpath(name)).parts[1:])
    return posixpath.normpath(posixpath.join(base, name))
