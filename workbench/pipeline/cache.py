"""Results by the hash of everything that they depend on. It is also how a stopped run resumes."""

import os
import platform
import sys
import time
from contextlib import suppress
from pathlib import Path

from analyses.context import is_attachment_name
from specs.files import FilePath
from workbench.executors.installation import installation_hash
from workbench.pipeline.cache_entry import SUFFIX, own_secret, read_entry, write_entry
from workbench.pipeline.identity import canonical_hash, question
from workbench.pipeline.inputs import Inputs
from workbench.pipeline.jobs import Result, is_timed, lacks_certificate
from workbench.pipeline.plan import Check

VERSION = 1
KEPT_SECONDS = 30 * 24 * 3600


def default_folder() -> Path:
    if chosen := os.environ.get("WORKBENCH_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vnv-workbench", "results")


class Cache:
    def __init__(self, folder: FilePath, inputs: Inputs, now: str) -> None:
        self.folder, self.inputs, self.now = Path(folder), inputs, now
        self.secret, self.writable = own_secret(), True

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
        return self.folder / f"{canonical_hash(key)}{SUFFIX}"

    def load(self, check: Check) -> tuple[Result | None, bool]:
        """A result, and whether its seal shows that we made it and checked its certificates. Damage is a miss."""
        for with_models in (True, False):
            entry = self._entry(check, with_models)
            with suppress(Exception):  # an entry may hold anything
                result, sealed = read_entry(entry, self.secret)
                if _is_reusable(result, check) and (sealed or _can_be_confirmed(result)):
                    with suppress(OSError):
                        entry.touch()
                    return result, sealed
        return None, False

    def store(self, check: Check, result: Result) -> None:
        if not self.writable or result.reused or not _is_reusable(result, check):
            return
        own = self.inputs.names(file.name for _, file in check.files(with_models=False))
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            entry = self._entry(check, with_models=not set(result.used) <= set(own))
            write_entry(entry, result, self.now, self.secret)
        except OSError as error:
            self.writable = False
            print(f"workbench: results are not cached: {self.folder}: {error.strerror}", file=sys.stderr)

    def prune(self) -> None:
        for entry in self.folder.glob(f"*{SUFFIX}"):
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


def _can_be_confirmed(result: Result) -> bool:
    """Without a seal, only a verdict that a certificate or a counterexample can bear out is of use."""
    is_plain = result.record["required"] and all(map(is_attachment_name, result.attachments))
    return is_plain and result.record["basis"] in ("certified", "counterexample")
