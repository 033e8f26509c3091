"""Other names for the confidential files that a folder or pattern finds. Their own may be labels, or name people.

An alias is keyed by the file's content, so only its holder can tell the name, and a file that is renamed gets another.
"""

import hashlib
import hmac
import os
import re
import secrets
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from workbench.pipeline.evidence_file import Json
from workbench.pipeline.inputs import Inputs, matches

_PURPOSE = b"vnv-workbench-alias 1"
Names = Mapping[str, str]


def aliases(inputs: Inputs, root: Path) -> Names:
    """By name. The weights beside a model are found by its name, so both keep theirs."""
    kept = {*inputs.patterns, *inputs.with_side_files(inputs.side_files)}
    hidden, found = set(inputs.confidential()) - kept, dict[str, str]()
    for pattern in sorted(inputs.patterns):
        for name in hidden.intersection(inputs.patterns[pattern]) - found.keys():
            found[name] = _alias(pattern, name, _key(root / inputs.files[name]["copy"]))
    return found


def own_names(inputs: Inputs, plan: Path) -> Names:
    """By alias, from the files beside the holder's plan."""
    confidential = set(inputs.confidential())
    return {
        alias: name
        for pattern, names in inputs.patterns.items()
        if not confidential.isdisjoint(names)
        for name, path in matches(pattern, plan.parent).items()
        if name not in inputs.files and (alias := _alias(pattern, name, _key(path))) in confidential
    }


def as_baseline(old: Json, inputs: Inputs, hidden: Names) -> Json:
    """Earlier evidence with today's aliases. Files that have since left those folders get one that nobody can tell."""
    today, key = {*inputs.files, *hidden.values()}, secrets.token_bytes()
    folders = {pattern for pattern, names in inputs.patterns.items() if not hidden.keys().isdisjoint(names)}
    gone = {
        name: _alias(pattern, name, key)
        for pattern, found in old["patterns"].items()
        for name in found
        if pattern in folders or not hidden.keys().isdisjoint(found)
        if name not in today
    }
    names = {**gone, **hidden}
    renamed = Inputs.of(old).renamed(names)
    models = {
        name: model | {"files": [names.get(file, file) for file in model["files"]]}
        for name, model in old["models"].items()
    }
    records = [with_names(record, names) for record in old["records"]]
    return old | {"files": renamed.files, "patterns": renamed.patterns, "models": models, "records": records}


def with_names(record: Json, names: Names) -> Json:
    return record | {"hashes": {names.get(name, name): digest for name, digest in record["hashes"].items()}}


def _key(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.blake2b(key=_PURPOSE)).digest()


def _alias(pattern: str, name: str, key: bytes) -> str:
    """It keeps the folders that the plan spells out, and the file's type."""
    folders = os.path.commonprefix([PurePosixPath(pattern).parts, PurePosixPath(name).parent.parts])
    suffix = "".join(re.findall(r"\.[A-Za-z]\w{0,3}$", name))
    return PurePosixPath(
        *folders, f"withheld-{hmac.digest(key, name.encode(), 'sha256').hex()[:16]}{suffix}"
    ).as_posix()
