"""A cached result on disk: a ZIP file, sealed with a secret that is kept outside the cache.

Whoever can write to a cache, such as another branch's CI job, could otherwise turn a failure into a pass.
"""

import hmac
import json
import os
import tempfile
import zipfile
from pathlib import Path

from specs.files import sha256
from workbench.pipeline.credentials import CACHE_ENTRY_SUFFIX
from workbench.pipeline.evidence_file import to_record
from workbench.pipeline.jobs import Result

PARTIAL_SUFFIX = f".part{CACHE_ENTRY_SUFFIX}"


def read_entry(entry: Path, secret: bytes) -> tuple[Result, bool]:
    """The result, and whether it is just as a holder of the secret wrote it."""
    with zipfile.ZipFile(entry) as archive:
        content, seal = archive.read("result.json"), archive.read("seal")
        data = json.loads(content)
        attachments = {name: archive.read(f"attachments/{name}") for name in data["attachments"]}
    to_record(data["record"])
    result = Result(data["record"], attachments, data["used"], float(data["seconds"]), reused=str(data["created"]))
    result.self_test = data["self_test"]
    return result, hmac.compare_digest(seal, _seal(secret, entry, content, attachments))


def write_entry(entry: Path, result: Result, created: str, secret: bytes) -> None:
    data = {"created": created, "record": result.record, "used": result.used, "seconds": result.seconds}
    content = json.dumps({**data, "self_test": result.self_test, "attachments": list(result.attachments)}).encode()
    handle, partial = tempfile.mkstemp(PARTIAL_SUFFIX, dir=entry.parent)
    try:
        with open(handle, "wb") as stream, zipfile.ZipFile(stream, "w") as archive:
            archive.writestr("result.json", content)
            archive.writestr("seal", _seal(secret, entry, content, result.attachments))
            for name, attachment in result.attachments.items():
                archive.writestr(f"attachments/{name}", attachment)
        os.replace(partial, entry)
    finally:
        Path(partial).unlink(missing_ok=True)


def _seal(secret: bytes, entry: Path, content: bytes, attachments: dict[str, bytes]) -> bytes:
    """It covers the entry's name, and so the question that the result answers."""
    hashes = [entry.name, sha256(content), *map(sha256, attachments.values())]
    return hmac.digest(secret, " ".join(hashes).encode(), "sha256")
