"""What is installed here, as far as it can change a result."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from importlib import metadata
from importlib.util import find_spec
from itertools import islice
from pathlib import Path

from analyses.kinds import plugins

DISTRIBUTION = "vnv-workbench"
PACKAGES = ("specs", "encoders", "analyses", "reports", "workbench.pipeline")
SOURCE_SUFFIXES = (".py", ".html", ".css", ".js", ".typ")


@cache
def library_versions() -> dict[str, str]:
    """Of the required libraries that are there: not every Python has rtamt."""
    versions: dict[str, str] = {}
    with suppress(metadata.PackageNotFoundError):  # a checkout that was never installed
        for requirement in metadata.requires(DISTRIBUTION) or []:
            if "extra ==" not in requirement:
                name = re.split(r"[^\w.-]", requirement)[0]
                versions.update((name, found.version) for found in islice(metadata.distributions(name=name), 1))
    return versions


@cache
def installation_hash() -> str:
    """Of the source itself, since a version number does not change with every commit."""
    digest = hashlib.sha256(repr(sorted(library_versions().items())).encode())
    for source in _sources():
        digest.update(source.read_bytes())
    return digest.hexdigest()


def _sources() -> Iterator[Path]:
    """Ours, and those of each package that registers a kind of check."""
    registered = sorted({point.module.partition(".")[0] for point in plugins().values()})
    for spec in filter(None, map(find_spec, (*PACKAGES, *registered))):
        files = [path for folder in spec.submodule_search_locations or [] for path in Path(folder).rglob("*")]
        yield from sorted(path for path in files or [Path(spec.origin or "")] if path.suffix in SOURCE_SUFFIXES)
