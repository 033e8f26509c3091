"""Results by the hash of everything that they depend on. It is also how a stopped run resumes."""

import json
import os
import platform
import sys
import tempfile
import time
import zipfile
from contextlib import suppress
from pathlib import Path

from specs.errors import WorkbenchError
from specs.files import FilePath
from workbench.executors.installation import installation_hash
from workbench.pipeline.evidence_file import to_record
from workbench.pipeline.identity import canonical_hash, question
from workbench.pipeline.inputs import Inputs
from workbench.pipeline.jobs import Result, is_timed, lacks_certificate
from workbench.pipeline.plan import Check

VERSION = 1
KEPT_SECONDS = 30 * 24 * 3600
_SUFFIX = ".workbench-result"


def default_folder() -> Path:
    if chosen := os.environ.get("WORKBENCH_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vnv-workbench", "results")


class Cache:
    def __init__(self, folder: FilePath, inputs: Inputs, now: str) -> None:
        self.folder, self.inputs, self.now = Path(folder), inputs, now
        self.writable = True

    def _entry(self, check: Check, with_models: bool) -> Path:
        """A result that read no model is filed without the models' hashes, so that a new model leaves it valid."""
        patterns = [file.name for _, file in check.files(with_models=with_models)]
        key = {
            "version": [VERSION, installation_hash(), platform.machine()],
            "question": question(check),
            "options": check.options.model_dump(mode="json"),
            "patterns": {pattern: self.inputs.patterns.get(pattern) for pattern in patterns},
            "files": self.inputs.hashes(self.inputs.names(patterns)),
        }
        return self.folder / f"{canonical_hash(key)}{_SUFFIX}"

    def load(self, check: Check) -> Result | None:
        """A result that still has to be confirmed. A damaged entry is no entry."""
        for with_models in (True, False):
            entry = self._entry(check, with_models)
            with suppress(OSError, ValueError, KeyError, TypeError, WorkbenchError, zipfile.BadZipFile):
                result = _read(entry)
                if _is_reusable(result, check) and set(result.used) <= self.inputs.files.keys():
                    with suppress(OSError):
                        entry.touch()
                    return result
        return None

    def store(self, check: Check, result: Result) -> None:
        if not self.writable or result.reused or not _is_reusable(result, check):
            return
        own = self.inputs.names(file.name for _, file in check.files(with_models=False))
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            _write(self._entry(check, with_models=not set(result.used) <= set(own)), result, self.now)
        except OSError as error:
            self.writable = False
            print(f"workbench: results are not cached: {self.folder}: {error.strerror}", file=sys.stderr)

    def prune(self) -> None:
        for entry in self.folder.glob(f"*{_SUFFIX}"):
            with suppress(OSError):
                if entry.stat().st_mtime < time.time() - KEPT_SECONDS:
                    entry.unlink()


def _is_reusable(result: Result, check: Check) -> bool:
    """Not errors, not proofs without a certificate, and not what the clock cut short: another run may get further."""
    outcome = result.record["outcome"]
    timed_out = outcome == "inconclusive" and result.seconds >= 0.9 * check.options.timeout
    return not (
        outcome == "error" or lacks_certificate(result.record) or timed_out or result.ran_code or is_timed(check.kind)
    )


def _read(entry: Path) -> Result:
    with zipfile.ZipFile(entry) as archive:
        data = json.loads(archive.read("result.json"))
        if data["key"] != entry.name:
            raise ValueError("the entry was renamed")
        attachments = {name: archive.read(f"attachments/{name}") for name in data["attachments"]}
    to_record(data["record"])
    return Result(data["record"], attachments, data["used"], float(data["seconds"]), reused=str(data["created"]))


def _write(entry: Path, result: Result, now: str) -> None:
    data = {"key": entry.name, "created": now, "record": result.record, "used": result.used, "seconds": result.seconds}
    handle, partial = tempfile.mkstemp(_SUFFIX, dir=entry.parent)
    try:
        with open(handle, "wb") as stream, zipfile.ZipFile(stream, "w") as archive:
            archive.writestr("result.json", json.dumps({**data, "attachments": list(result.attachments)}))
            for name, content in result.attachments.items():
                archive.writestr(f"attachments/{name}", content)
        os.replace(partial, entry)
    finally:
        Path(partial).unlink(missing_ok=True)
