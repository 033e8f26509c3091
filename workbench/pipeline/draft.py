"""Files in a folder that only one run uses, each with the hash of the very bytes that were written."""

import hashlib
import io
from collections.abc import Iterable, Mapping
from pathlib import Path

from specs.errors import InputError
from specs.files import CHUNK_BYTES
from workbench.pipeline.credentials import LONGEST_MATCH, credential_in, known_secrets
from workbench.pipeline.file_system import stamp


class Draft:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.hashes: dict[str, str] = {}
        self._stamps: dict[str, tuple[int, ...]] = {}
        self._cache_secrets = known_secrets()

    def add(self, contents: Mapping[str, bytes | Path]) -> None:
        for name, content in contents.items():
            path, digest, tail = self.folder / name, hashlib.sha256(), b""
            path.parent.mkdir(parents=True, exist_ok=True)
            source = content.open("rb") if isinstance(content, Path) else io.BytesIO(content)
            with source, path.open("wb") as copy:
                while chunk := source.read(CHUNK_BYTES):
                    if found := credential_in(tail + chunk, self._cache_secrets):
                        cause = f"this file holds {found}, so it cannot go into the evidence; keep the two apart"
                        raise InputError(cause, content if isinstance(content, Path) else name)
                    digest.update(chunk)
                    copy.write(chunk)
                    tail = chunk[-LONGEST_MATCH:]
            self.hashes[name], self._stamps[name] = digest.hexdigest(), stamp(path)

    def require_unchanged(self, names: Iterable[str]) -> None:
        """A plan's own code can write to the copies. A result would then be about other bytes than its hashes say."""
        for name in names:
            if not (path := self.folder / name).is_file() or stamp(path) != self._stamps[name]:
                raise InputError("this copy was changed during the run; a simulator must not write to its inputs", name)

    def remove_strays(self) -> None:
        """Such as a simulator's logs."""
        for path in sorted(self.folder.rglob("*"), reverse=True):
            if path.is_dir() and not path.is_symlink():
                if not any(path.iterdir()):
                    path.rmdir()
            elif path.relative_to(self.folder).as_posix() not in self.hashes:
                path.unlink()
