"""What is installed here, as far as it can change a result."""

import hashlib
import re
from contextlib import suppress
from functools import cache
from importlib import import_module, metadata
from pathlib import Path

DISTRIBUTION = "vnv-workbench"
PACKAGES = ("specs", "encoders", "analyses", "workbench.pipeline")


@cache
def library_versions() -> dict[str, str]:
    versions = {}
    with suppress(metadata.PackageNotFoundError):  # a checkout that was never installed
        for requirement in metadata.requires(DISTRIBUTION) or []:
            if "extra ==" not in requirement:
                name = re.split(r"[^\w.-]", requirement)[0]
                versions[name] = metadata.version(name)
    return versions


@cache
def installation_hash() -> str:
    """Of the source itself, since a version number does not change with every commit."""
    digest = hashlib.sha256(repr(sorted(library_versions().items())).encode())
    for package in PACKAGES:
        for path in sorted(Path(import_module(package).__path__[0]).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()
