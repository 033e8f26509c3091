"""Finds the files that a path, folder or pattern stands for. Copies in an evidence folder would count twice."""

import glob
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from itertools import takewhile
from pathlib import Path

from specs.errors import InputError, suggest

SUMS_FILE = "SHA256SUMS"
MARKER_FILE = "INCOMPLETE"  # lists the files of an evidence folder that is not whole
STALE_FILE = "STALE"  # lies beside a whole bundle that a later run has not replaced
DRAFT_MARK = ".workbench-"  # in the hidden names under which runs work, beside an evidence folder


def locate(name: str, folder: Path) -> dict[str, Path]:
    """By their names from `folder`. A pattern or folder reaches into an evidence folder only if it starts there."""
    if (folder / name).is_file():
        return {name: folder / name}
    is_folder = (folder / name).is_dir()
    pattern = f"{glob.escape(name.rstrip('/'))}/**" if is_folder else name
    matches = [Path(match).as_posix() for match in glob.glob(pattern, root_dir=folder, recursive=True)]
    if lost := [match for match in matches if (folder / match).is_symlink() and not (folder / match).exists()]:
        raise InputError(f"'{min(lost)}' is a link to a file that is not there; fetch the file, or remove the link")
    names = sorted((match for match in matches if (folder / match).is_file()), key=_natural)
    start = folder.joinpath(*takewhile(lambda part: is_folder or not glob.has_magic(part), Path(name).parts))
    is_copy = _copy_test(start.resolve(), folder.resolve())
    if originals := {match: folder / match for match in names if not is_copy(folder / match)}:
        return originals
    if names:
        raise InputError(f"'{name}' matches only the files of an evidence folder, such as '{names[0]}'")
    if glob.has_magic(pattern):
        raise InputError(f"no file matches '{name}'")
    beside = (folder / name).parent
    others = [other.name for other in beside.iterdir()] if beside.is_dir() else []
    raise InputError(f"no such file '{name}'" + (f"; {suggest(Path(name).name, others)}" if others else ""))


def _natural(name: str) -> tuple[list[str | int], str]:
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", name))], name


def _copy_test(start: Path, folder: Path) -> Callable[[Path], bool]:
    """Whether a file that was found from `start`, for a plan in `folder`, was written by a run."""
    listed = cache(_bundle_files)

    @cache
    def bundles_above(directory: Path) -> list[tuple[Path, Path]]:
        real = directory.resolve()
        return [(root, real.relative_to(root)) for root in (real, *real.parents) if listed(root) or _is_draft(root)]

    def is_copy(path: Path) -> bool:
        for root, below in bundles_above(path.parent):
            entry = below / path.name
            if not _is_draft(root) and entry.as_posix() not in listed(root):
                continue  # the user's own file
            if root not in start.parents:
                return True
            # A project that is its own evidence folder may keep originals under inputs/ too.
            if root not in folder.parents and root.joinpath(*entry.parts[1:]).is_file():
                return True
        return False

    return is_copy


def _is_draft(directory: Path) -> bool:
    return directory.name.startswith(".") and DRAFT_MARK in directory.name


def _bundle_files(directory: Path) -> set[str]:
    """Nothing unless it is an evidence folder: a data set may have a SHA256SUMS of its own."""
    names = {name for listing in (SUMS_FILE, MARKER_FILE) for name, _ in listed_hashes(directory / listing)}
    return names | {SUMS_FILE, MARKER_FILE, STALE_FILE} if {"evidence.json", "report.sarif"} <= names else set()


def listed_hashes(listing: Path) -> set[tuple[str, str]]:
    """Each name and hash on a line in the format of `sha256sum`. Other lines, or a missing file, give none."""
    with suppress(OSError):
        lines = re.findall(r"^([0-9a-f]{64})  (.+)$", listing.read_text("utf-8", "replace"), re.MULTILINE)
        return {(name, digest) for digest, name in lines}
    return set()
