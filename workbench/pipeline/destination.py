"""The folder that a run is to fill. The run works elsewhere, and puts its bundle there only once that is whole.

A folder that holds nothing but an earlier bundle is swapped for the new one by a single rename. Any other is filled in
place, after a single rename has set the whole new bundle aside as `ready`, from where the next run can finish the job.
"""

import errno
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path, PurePosixPath
from typing import Self

from reports.attestation import ATTESTATION_FILE
from specs.errors import InputError
from specs.files import FilePath, file_sha256, sha256
from specs.locate import DRAFT_MARK, MARKER_FILE, STALE_FILE, SUMS_FILE
from workbench.pipeline.bundle import INCOMPLETE_NOTICE, is_entry, sums_text, written_hashes
from workbench.pipeline.draft import Draft
from workbench.pipeline.file_system import exchange, is_locked, locked, stamp

_STALE_NOTICE = b"A later run into this folder failed, was killed or is still at work. This is not its evidence.\n"
NO_PLAN_NOTICE = b"A later run into this folder named a plan that does not exist. This is not its evidence.\n"
_NOTICES = ((MARKER_FILE, INCOMPLETE_NOTICE), (STALE_FILE, _STALE_NOTICE), (STALE_FILE, NO_PLAN_NOTICE))
_PARTIAL = f"{DRAFT_MARK}part"
_ALIVE = "lock"  # in a run's private folder, and held for as long as it runs


class Destination:
    def __init__(self, out: FilePath, *, has_plan: bool = True) -> None:
        self._notice = _STALE_NOTICE if has_plan else NO_PLAN_NOTICE
        self.folder = Path(os.path.realpath(out))
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError("this is a file, but the evidence needs a folder", out)
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        is_fixed = os.path.ismount(self.folder) or not os.access(self.folder.parent, os.W_OK)
        self._home = self.folder if is_fixed else self.folder.parent  # a rename stays within one file system
        self._prefix = f".{sha256(os.fsencode(self.folder.name))[:8]}{DRAFT_MARK}"
        self._ready = self._home / f"{self._prefix}ready"
        self._private = self._home / f"{self._prefix}run-{secrets.token_hex(8)}"
        self._alive = ExitStack()
        self._hashes: dict[tuple[Path, tuple[int, ...]], str] = {}  # by path and stamp
        self.draft = Draft(self._private / "bundle")

    def locked(self) -> AbstractContextManager[None]:
        """No other run changes the folder meanwhile."""
        return locked(self._home / f"{self._prefix}lock")

    def __enter__(self) -> Self:
        self._home.mkdir(exist_ok=True)
        with self.locked():
            self._finish_interrupted()
            if self.has_bundle():
                self._mark_stale()
            for private in self._other_runs():
                if not is_locked(private / _ALIVE):
                    _discard(private)
            self._private.mkdir(mode=0o700)
            self._alive.enter_context(locked(self._private / _ALIVE))
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self._alive.close()
        _discard(self._private)
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            error.filename = self.folder  # it names no file, or a private one

    def scratch(self) -> Draft:
        """A folder for files that must not lie in or beside the evidence, even after the run is killed."""
        _scratch_of(self._private).mkdir(mode=0o700)
        return Draft(_scratch_of(self._private))

    def refuse_as_inputs(self, paths: Iterable[Path]) -> None:
        inside = [(path, real) for path in paths if (real := path.resolve()).is_relative_to(self.folder)]
        replaced = {self.folder / name for name, _ in written_hashes(self.folder)} if inside else set()
        for path in (path for path, real in inside if real in replaced):
            raise InputError("this input is part of the evidence that the run replaces; choose another folder", path)

    def require_room(self, names: Iterable[str]) -> dict[str, str]:
        """No file of anyone else's may be where these go. Gives the files of earlier runs, which may be replaced."""
        ours = self._written(self.folder)
        for name in sorted({*names, MARKER_FILE}):
            for step in map(str, reversed(PurePosixPath(name).parents[:-1])):
                if step not in ours and _is_leaf(self.folder / step):
                    raise self._in_the_way(step)
            for other in self._others(self.folder / name, ours):
                raise self._in_the_way(other)
        return ours

    def publish(self) -> None:
        self.draft.add({SUMS_FILE: sums_text(self.draft.hashes.items())})
        self.draft.remove_strays()
        with self.locked():
            self._finish_interrupted()
            if not self._swap(self.require_room(self.draft.hashes)):
                self.draft.folder.rename(self._ready)
                self._fill_from_ready(self.draft.hashes)
            self._alive.close()
            if any(is_locked(private / _ALIVE) for private in self._other_runs()):
                self._mark_stale()

    def publish_refusal(self, reports: Mapping[str, bytes]) -> None:
        """Reports for a pipeline to show, unless they would replace a bundle. The folder stays marked as incomplete."""
        refusal = Draft(self._private / "refusal")
        refusal.add(reports)
        with self.locked():
            if not self.has_bundle() and not self._ready.exists():
                self._fill(refusal.folder, refusal.hashes)

    def _swap(self, ours: Mapping[str, str]) -> bool:
        """Not the working directory, which would be left in a removed folder, nor a folder of another owner's."""
        new = self.draft.folder
        if not self.folder.exists():
            new.rename(self.folder)
            return True
        if self._home == self.folder or Path.cwd().is_relative_to(self.folder):
            return False
        if len({(status.st_uid, status.st_gid) for status in (new.stat(), self.folder.stat())}) > 1:
            return False
        if any(self._others(self.folder, ours)):
            return False
        shutil.copystat(self.folder, new)
        os.utime(new)
        return exchange(new, self.folder)

    def _finish_interrupted(self) -> None:
        if self._ready.is_dir():
            self._fill_from_ready(self._written(self._ready))

    def _fill_from_ready(self, hashes: Mapping[str, str]) -> None:
        self._fill(self._ready, hashes)
        (self.folder / MARKER_FILE).unlink()
        spent = self._home / f"{self._prefix}run-spent"  # half removed, it must not pass for ready
        _discard(spent)
        _discard(self._ready.rename(spent))

    def _fill(self, source: Path, hashes: Mapping[str, str]) -> None:
        """The marker lists the old files and the new, so that both are known as ours wherever this is cut short."""
        ours, partial = self.require_room(hashes), self.folder / _PARTIAL
        self.folder.mkdir(exist_ok=True)
        partial.unlink(missing_ok=True)
        partial.write_bytes(INCOMPLETE_NOTICE + sums_text([*ours.items(), *hashes.items()]))
        partial.replace(self.folder / MARKER_FILE)
        self._remove(sorted(ours.keys() - {MARKER_FILE}, key=lambda name: name != SUMS_FILE))
        for name in sorted(hashes, key=lambda name: name == SUMS_FILE):
            try:
                os.link(source / name, partial)
            except OSError:  # another file system, or one without hard links
                shutil.copyfile(source / name, partial)
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            partial.replace(self.folder / name)

    def _remove(self, names: list[str]) -> None:
        for name in names:
            (self.folder / name).unlink()
        for folder in sorted({parent for name in names for parent in PurePosixPath(name).parents[:-1]}, reverse=True):
            with suppress(OSError):  # it holds other files
                (self.folder / folder).rmdir()

    def _written(self, folder: Path) -> dict[str, str]:
        """The hash of each file that a run wrote there and that nobody has changed since."""
        listed = written_hashes(folder)
        names = {name for name, _ in listed if is_entry(folder, name)}
        found = {name: digest for name in names if (name, digest := self._hash(folder / name)) in listed}
        for name, notice in _NOTICES:
            if is_entry(folder, name) and notice.startswith((folder / name).read_bytes()[: len(notice)]):
                found[name] = self._hash(folder / name)
        return found

    def _hash(self, path: Path) -> str:
        if (key := (path, stamp(path))) not in self._hashes:
            self._hashes[key] = file_sha256(path)
        return self._hashes[key]

    def _others(self, path: Path, ours: Mapping[str, str]) -> Iterator[str]:
        """What is at or under this path and no run's. An empty folder may be someone's too."""
        if not os.path.lexists(path):
            return
        children = [] if _is_leaf(path) else list(path.iterdir())
        if not children and (name := path.relative_to(self.folder).as_posix()) not in ours and name != ".":
            yield name
        for child in children:
            yield from self._others(child, ours)

    def _in_the_way(self, name: str) -> InputError:
        was_ours = any(name == listed for listed, _ in written_hashes(self.folder))
        cause = "this was changed since a run wrote it" if was_ours else "this is not from an earlier run"
        return InputError(f"{cause}, so it is left alone; move it away, or choose another folder", self.folder / name)

    def has_bundle(self) -> bool:
        return any(name == ATTESTATION_FILE for name, _ in written_hashes(self.folder))

    def _mark_stale(self) -> None:
        mark = self.folder / STALE_FILE
        if is_entry(self.folder, STALE_FILE) and mark.read_bytes() == NO_PLAN_NOTICE:
            mark.unlink()  # it is the weaker notice
        with suppress(FileExistsError), mark.open("xb") as file:
            file.write(self._notice)

    def _other_runs(self) -> list[Path]:
        runs = (path for path in self._home.iterdir() if path.name.startswith(f"{self._prefix}run-"))
        return [path for path in runs if path != self._private]


def _is_leaf(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _scratch_of(private: Path) -> Path:
    return Path(tempfile.gettempdir()).resolve() / private.name


def _discard(private: Path) -> None:
    for folder in (_scratch_of(private), private):
        shutil.rmtree(folder, ignore_errors=True)
