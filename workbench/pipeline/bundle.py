"""The evidence folder: which files are ours, and an order of writing that keeps a broken run from looking whole."""

import errno
import json
import re
import shutil
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath, PureWindowsPath

from pydantic_core import from_json, to_json

from reports.attestation import ATTESTATION_FILE, open_envelope
from reports.render import REPORT_FILES
from specs.errors import EvidenceError, InputError
from specs.files import FilePath, file_sha256
from workbench.pipeline.evidence_file import EVIDENCE_FILE, Json, read_evidence

SUMS_FILE = "SHA256SUMS"
MARKER_FILE = "INCOMPLETE"
VERDICT_FILES = (SUMS_FILE, *REPORT_FILES, ATTESTATION_FILE, EVIDENCE_FILE)
_NOTICE = "A run of workbench is writing this folder, or did not finish. This is not evidence. The run's files:\n"
_PARTIAL = "INCOMPLETE.part"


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
        raise EvidenceError(f"it is missing, or is not the one that {SUMS_FILE} lists", record)
    return read_evidence(record), listed


def require_bundle(folder: Path) -> None:
    if not any((folder / name).exists() for name in (*VERDICT_FILES, MARKER_FILE)):
        raise InputError("this is not an evidence folder" if folder.exists() else "no such folder", folder)


class BundleWriter:
    """Replaces an earlier bundle. Until `finish`, a marker says that the folder is incomplete and lists our files."""

    def __init__(self, folder: FilePath) -> None:
        self.folder = Path(folder)
        self.hashes: dict[str, str] = {}
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError("this is a file, but the evidence needs a folder", folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.ours = self._earlier_files()

    def _earlier_files(self) -> set[str]:
        """The marker, the record and the attestation each list them, so one that is damaged does no harm."""
        names: set[str] = set()
        marker = self.folder / MARKER_FILE
        if marker.is_file():
            # A marker cut short by a full disk is still ours.
            text = marker.read_bytes().decode(errors="replace")
            if _NOTICE.startswith(text[: len(_NOTICE)]):
                names.update([MARKER_FILE, _PARTIAL, *text.split("\n")[1:-1]])
        with suppress(OSError, EvidenceError, InputError):
            evidence = read_evidence(self.folder / EVIDENCE_FILE)
            names.update(VERDICT_FILES, (entry["copy"] for entry in (evidence["plan"], *evidence["files"].values())))
            names.update(name for record in evidence["records"] for name in record["attachments"])
        with suppress(OSError, EvidenceError):
            subjects = open_envelope((self.folder / ATTESTATION_FILE).read_bytes(), None).subjects
            if {EVIDENCE_FILE, *REPORT_FILES} <= subjects.keys():
                names.update(VERDICT_FILES, subjects)
        return {name for name in names if self._could_be_ours(name)}

    def _could_be_ours(self, name: str) -> bool:
        with suppress(EvidenceError):
            known = name in (*VERDICT_FILES, MARKER_FILE, _PARTIAL) or name.startswith(("inputs/", "attachments/"))
            return known and not entry_path(self.folder, name).is_dir()
        return False

    def withdraw(self) -> None:
        """Remove the earlier verdicts. The reports go first, since that needs no free space."""
        self._remove(name for name in (SUMS_FILE, *REPORT_FILES) if name in self.ours)
        self._refuse_others([MARKER_FILE, _PARTIAL])
        try:
            marker = self.folder / MARKER_FILE
            if not marker.exists() or marker.stat().st_size < len(_NOTICE):
                marker.write_bytes(_NOTICE.encode())
            self._list(self.ours | {MARKER_FILE, _PARTIAL})
        except OSError:
            self.clear()  # nothing would say any more that the copies are ours
            raise
        self._remove(name for name in (EVIDENCE_FILE, ATTESTATION_FILE) if name in self.ours)
        self.claim(VERDICT_FILES)

    def holds(self, path: Path) -> bool:
        """Whether this file is one that the run replaces."""
        whole, folder = path.resolve(), self.folder.resolve()
        return whole.is_relative_to(folder) and whole.relative_to(folder).as_posix() in self.ours

    def refuse_as_inputs(self, paths: Iterable[Path]) -> None:
        for path in filter(self.holds, paths):
            raise InputError("this input is part of the evidence that the run replaces; choose another folder", path)

    def clear(self) -> None:
        """Remove the earlier copies of inputs and the earlier attachments."""
        self._remove(self.ours - {MARKER_FILE})

    def claim(self, names: Iterable[str]) -> None:
        """Note files as ours before writing them, so that the next run knows them however this one ends."""
        new = set(names) - self.ours
        self._refuse_others(new)
        self._list(new)

    def _refuse_others(self, names: Iterable[str]) -> None:
        for name in sorted(set(names) - self.ours):
            path = self.folder / name
            if path.exists() or path.is_symlink() or not self._could_be_ours(name):
                raise InputError("this is not from an earlier run, so it is left alone; choose another folder", path)

    def _list(self, names: set[str]) -> None:
        with (self.folder / MARKER_FILE).open("ab") as marker:
            marker.write("".join(f"\n{name}\n" for name in sorted(names)).encode())
        self.ours |= names

    def _remove(self, names: Iterable[str]) -> None:
        folders: set[PurePosixPath] = set()
        for name in list(names):
            (self.folder / name).unlink(missing_ok=True)
            folders.update(PurePosixPath(name).parents[:-1])
        for folder in sorted(folders, reverse=True):
            with suppress(OSError):  # it holds other files
                (self.folder / folder).rmdir()

    def add(self, contents: Mapping[str, bytes | Path]) -> None:
        """Write or copy files, in order. None is ever seen half written."""
        self.claim(contents)
        partial = self.folder / _PARTIAL
        try:
            for name, content in contents.items():
                if isinstance(content, Path):
                    shutil.copyfile(content, partial)
                else:
                    partial.write_bytes(content)
                self.hashes[name] = file_sha256(partial)
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                partial.replace(self.folder / name)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):  # it names no file, or the one that was being read
                error.filename = self.folder
            raise
        finally:
            partial.unlink(missing_ok=True)

    def finish(self, verdicts: Mapping[str, bytes]) -> None:
        """Write the record and the reports, and then the hashes of everything; or else none of them."""
        try:
            self.add(verdicts)
            lines = (f"{digest}  {name}\n" for name, digest in sorted(self.hashes.items()))
            self.add({SUMS_FILE: "".join(lines).encode()})
        except BaseException:
            self._remove(VERDICT_FILES)
            raise
        (self.folder / MARKER_FILE).unlink()


def as_json(data: object) -> bytes:
    """Python's own encoder is ten times slower once it indents."""
    compact = json.dumps(data, ensure_ascii=False, allow_nan=False).encode(errors="replace")
    return to_json(from_json(compact), indent=1) + b"\n"
