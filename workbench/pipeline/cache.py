"""Results by the hash of everything that they depend on. It is also how a stopped run resumes."""

import os
import platform
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from analyses.context import is_attachment_name
from analyses.kinds import kind_named
from specs.errors import EvidenceError
from specs.files import FilePath
from workbench.executors.installation import installation_hash
from workbench.pipeline.cache_entry import PARTIAL_SUFFIX, read_entry, write_entry
from workbench.pipeline.credentials import CACHE_ENTRY_SUFFIX, own_secret
from workbench.pipeline.identity import canonical_hash, file_readers, optional_libraries, question
from workbench.pipeline.inputs import Inputs
from workbench.pipeline.jobs import Result, is_timed
from workbench.pipeline.plan import Check
from workbench.pipeline.reliance import Reliance

VERSION = 2  # part of every key. An entry of version 1 may be about another run's files, seal or no seal
KEPT_SECONDS = 30 * 24 * 3600
PARTIAL_KEPT_SECONDS = 600  # by then, the run that was writing it has been killed


def default_folder() -> Path:
    if chosen := os.environ.get("WORKBENCH_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "vnv-workbench", "results")


class Cache:
    def __init__(self, folder: FilePath, inputs: Inputs, now: str) -> None:
        self.folder, self.inputs, self.now = Path(folder), inputs, now
        self.secret, self.writable = own_secret(), True

    def _entry(self, check: Check, reliance: Reliance) -> Path:
        """What a result did not ask of the models is left out, so that a change to that leaves it valid."""
        patterns = [file.name for _, file in check.files(with_models=reliance is Reliance.FILES)]
        key = {
            "version": [VERSION, installation_hash(), platform.machine(), sys.platform, sys.version_info[:2]],
            "libraries": optional_libraries(check) | file_readers(check),
            "reliance": reliance,
            "question": question(replace(check, models={}) if reliance is Reliance.NOTHING else check),
            "written": check.settings.model_dump(mode="json", exclude_unset=True),  # a blank `require` is refused
            "wording": [check.doubt, check.text if kind_named(check.kind).reads_text else ""],
            "options": check.options.model_dump(mode="json"),
            "patterns": {pattern: self.inputs.patterns.get(pattern) for pattern in patterns},
            "files": self.inputs.hashes(self.inputs.names(patterns)),
        }
        return self.folder / f"{canonical_hash(key)}{CACHE_ENTRY_SUFFIX}"

    def load(self, check: Check) -> tuple[Result | None, bool]:
        """A result, and whether its seal shows that we made it and checked its certificates. Damage is a miss."""
        for reliance in reversed(Reliance):
            entry = self._entry(check, reliance)
            with suppress(Exception):  # an entry may hold anything
                result, sealed = read_entry(entry, self.secret)
                if _is_reusable(result, check) and (sealed or _can_be_confirmed(result)):
                    with suppress(OSError):
                        entry.touch()
                    return result, sealed
        return None, False

    def store(self, check: Check, result: Result, reliance: Reliance) -> None:
        if not self.writable or result.reused or not _is_reusable(result, check):
            return
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            write_entry(self._entry(check, reliance), result, self.now, self.secret)
        except OSError as error:
            self.writable = False
            print(f"workbench: results are not cached: {self.folder}: {error.strerror}", file=sys.stderr)

    def prune(self) -> None:
        for entry in self.folder.glob(f"*{CACHE_ENTRY_SUFFIX}"):
            with suppress(OSError):
                kept = PARTIAL_KEPT_SECONDS if entry.name.endswith(PARTIAL_SUFFIX) else KEPT_SECONDS
                if entry.stat().st_mtime < time.time() - kept:
                    entry.unlink()


def _is_reusable(result: Result, check: Check) -> bool:
    """Not errors, not proofs without a certificate, and not what the clock cut short: another run may get further."""
    outcome = result.record["outcome"]
    uncertified = "proved" in (result.record["basis"], result.record["details"].get("proofs"))
    timed_out = outcome == "inconclusive" and _ran_out_of_time(result, check)
    return not (outcome == "error" or uncertified or timed_out or result.ran_code or is_timed(check.kind))


def _ran_out_of_time(result: Result, check: Check) -> bool:
    """As a whole, or in one of several claims that each had a share of the time."""
    if result.seconds >= 0.9 * check.options.timeout:
        return True
    if not result.attachments or check.options.budget is not None:
        return False
    from analyses.formal.archive import FILE_NAME, unpack

    with suppress(KeyError, EvidenceError):  # no proofs, or too many to unpack
        stored = unpack(result.attachments[FILE_NAME])
        return any(answer.status == "timeout" for answer in (stored.by_digest or stored.by_name).values())
    return False


def _can_be_confirmed(result: Result) -> bool:
    """Without a seal, only a verdict that a certificate or a counterexample can bear out is of use."""
    is_plain = result.record["required"] and all(map(is_attachment_name, result.attachments))
    return is_plain and result.record["basis"] in ("certified", "counterexample")
