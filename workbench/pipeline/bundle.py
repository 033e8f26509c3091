"""The layout of an evidence folder, and how to read what it says of its own files."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

from pydantic_core import from_json, to_json

from reports.attestation import ATTESTATION_FILE, open_envelope
from reports.render import REPORT_FILES
from specs.errors import EvidenceError, InputError
from specs.files import FilePath, file_sha256, sha256
from specs.locate import MARKER_FILE, SUMS_FILE, listed_hashes
from workbench.pipeline.evidence_file import EVIDENCE_FILE, Json, read_evidence

VERDICT_FILES = (SUMS_FILE, *REPORT_FILES, ATTESTATION_FILE, EVIDENCE_FILE)
INCOMPLETE_NOTICE = b"A run of workbench is writing this folder, or did not finish. This is not evidence.\n"


def entry_path(folder: Path, name: str) -> Path:
    """Where a bundle's entry is. Neither its name nor a link can lead out of the folder."""
    plain = name == str(PurePosixPath(name)) and ".." not in PureWindowsPath(name).parts and "\0" not in name
    if not plain or PureWindowsPath(name).anchor or not (folder / name).resolve().is_relative_to(folder.resolve()):
        raise EvidenceError(f"the entry '{name}' points outside the folder", folder)
    return folder / name


def read_sums(folder: Path) -> dict[str, str]:
    """The hash that SHA256SUMS lists for each entry."""
    if (folder / MARKER_FILE).exists():
        raise EvidenceError("the run that was writing this folder did not finish", folder)
    path = entry_path(folder, SUMS_FILE)
    if not path.is_file():
        raise EvidenceError(f"{SUMS_FILE} is missing", folder)
    sums = {}
    for number, line in enumerate(path.read_bytes().decode(errors="replace").removesuffix("\n").split("\n"), 1):
        if not (match := re.fullmatch(r"([0-9a-f]{64})  (.+)", line)) or match[2] in sums:
            raise EvidenceError("expected a hash and the name of a file", path, f"line {number}")
        sums[match[2]] = match[1]
    return sums


def read_intact_evidence(source: FilePath) -> tuple[Json, str]:
    """The record and its hash, from a folder whose SHA256SUMS lists that hash, or from a file on its own."""
    path = Path(source)
    if not path.is_dir():
        return read_evidence(path), file_sha256(path)
    require_bundle(path)
    listed, record = read_sums(path).get(EVIDENCE_FILE), entry_path(path, EVIDENCE_FILE)
    if not record.is_file() or file_sha256(record) != listed:
        cause = f"it is missing, or is not the one that {SUMS_FILE} lists"
        raise EvidenceError(f"{cause}; if the folder is kept in git, mark it `-text` in .gitattributes", record)
    return read_evidence(record), listed


def require_bundle(folder: Path) -> None:
    if not any((folder / name).exists() for name in (*VERDICT_FILES, MARKER_FILE)):
        raise InputError("this is not an evidence folder" if folder.exists() else "no such folder", folder)


def is_entry(folder: Path, name: str) -> bool:
    """Whether it is a plain file inside the folder."""
    with suppress(EvidenceError):
        return entry_path(folder, name).is_file() and not (folder / name).is_symlink()
    return False


def sums_text(hashes: Iterable[tuple[str, str]]) -> bytes:
    return "".join(f"{digest}  {name}\n" for name, digest in sorted(hashes)).encode()


def written_hashes(folder: Path) -> set[tuple[str, str]]:
    """The names and hashes of what runs wrote there. The attestation says, and where that is lost, SHA256SUMS."""
    sums, subjects = dict(listed_hashes(folder / SUMS_FILE)), {}
    with suppress(OSError, EvidenceError):
        content = (folder / ATTESTATION_FILE).read_bytes()
        subjects = open_envelope(content, None).subjects | {
            ATTESTATION_FILE: sums.get(ATTESTATION_FILE) or sha256(content)
        }
    whole = next((each for each in (subjects, sums) if {EVIDENCE_FILE, *REPORT_FILES} <= each.keys()), {})
    listed = {*whole.items(), (SUMS_FILE, sha256(sums_text(whole.items())))} if whole else set()
    listed |= listed_hashes(folder / MARKER_FILE)
    folders = ("inputs/", "attachments/")
    return {(name, digest) for name, digest in listed if name in VERDICT_FILES or name.startswith(folders)}


def as_json(data: object) -> bytes:
    """Python's own encoder is ten times slower once it indents."""
    compact = json.dumps(data, ensure_ascii=False, allow_nan=False).encode(errors="replace")
    return to_json(from_json(compact), indent=1) + b"\n"
