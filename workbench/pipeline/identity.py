"""What makes two requirements the same question."""

import json
from collections.abc import Iterable, Mapping
from importlib import metadata

from specs.files import sha256
from specs.plan.models import Domain, Extent
from workbench.pipeline.evidence_file import Json
from workbench.pipeline.plan import Check

_OPTIONAL_LIBRARIES = ("lime", "shap")  # each serves the `method` of its name
_LOG_READERS = ("asammdf", "mcap", "protobuf", "pyulog", "rosbags")
_KINDS_ON_LOGS = ("stl", "conformance", "monitor", "simulation")  # how their names start


def canonical_hash(data: Json) -> str:
    return sha256(json.dumps(data, separators=(",", ":")).encode())


def domain_json(domain: Domain) -> Json:
    return {name: Extent.of(ends).written() for name, ends in domain.items()}


def question(check: Check) -> Json:
    """All that a check is asked, apart from the content of its files and the effort that it may spend.

    Defaults are left out, so that a waiver outlives a release that adds a setting.
    """
    return {
        "kind": check.kind,
        "settings": check.settings.model_dump(mode="json", exclude_defaults=True),
        "models": {
            name: model.model_dump(mode="json", exclude={"description"}, exclude_defaults=True)
            for name, model in check.models.items()
        },
        "domain": domain_json(check.domain),
        "arithmetic": check.options.arithmetic,
    }


def optional_libraries(check: Check) -> dict[str, list[str]]:
    """The installed versions of those that the check needs, which the installation's hash does not cover."""
    needed = [name for name in _OPTIONAL_LIBRARIES if name == getattr(check.settings, "method", None)]
    needed = ["pycocotools"] if check.kind == "detection" else needed
    return _versions(needed)


def file_readers(check: Check) -> dict[str, list[str]]:
    """The same, of those that it may need: only its files' contents tell."""
    if check.kind == "segmentation":
        return _versions(["pycocotools"])
    return _versions(_LOG_READERS if check.kind.startswith(_KINDS_ON_LOGS) else ())


def _versions(libraries: Iterable[str]) -> dict[str, list[str]]:
    return {name: [found.version for found in metadata.distributions(name=name)] for name in libraries}


def fingerprint(check: Check, outcome: str, hashes: Mapping[str, str]) -> str:
    """One hash for this outcome of this requirement on these files: what a waiver quotes."""
    wording = {"text": check.text.split(), "stakes": check.stakes}
    return canonical_hash({"result": version_1_fingerprint(check, outcome, hashes), **wording})


def version_1_fingerprint(check: Check, outcome: str, hashes: Mapping[str, str]) -> str:
    """It leaves out the text and the hazards. A waiver that quotes one stands until it expires."""
    files = sorted(hashes.items())
    return canonical_hash({"id": check.id, "question": question(check), "outcome": outcome, "files": files})
