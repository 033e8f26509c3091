"""What publishing needs of the operating system: locks that end with their process, and a swap of two folders."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_AT_FDCWD = -100
_EXCHANGE = 2  # RENAME_EXCHANGE on Linux, RENAME_SWAP on macOS

if sys.platform == "win32":

    @contextmanager
    def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
        from filelock import FileLock

        with FileLock(path, blocking=wait):
            yield

else:
    import fcntl

    @contextmanager
    def locked(path: Path, *, wait: bool = True) -> Iterator[None]:
        """Unlike filelock, this leaves no file behind. A waiter may so get the lock of a removed file, and retries."""
        while True:
            with open(path, "ab") as file:
                fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                if _is_named(file.fileno(), path):
                    try:
                        yield
                        return
                    finally:
                        with suppress(OSError):
                            path.unlink()

    def _is_named(descriptor: int, path: Path) -> bool:
        with suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(descriptor), path.stat())
        return False


def is_locked(path: Path) -> bool:
    """A lock that cannot be tried, such as another user's, counts as held."""
    with suppress(OSError), locked(path, wait=False):
        return False
    return True


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step. False where the system or the file system cannot, as on Windows and NFS."""
    names = os.fsencode(first), os.fsencode(second)
    with suppress(AttributeError):  # an older C library
        if sys.platform == "linux":
            return bool(ctypes.CDLL(None).renameat2(_AT_FDCWD, names[0], _AT_FDCWD, names[1], _EXCHANGE) == 0)
        if sys.platform == "darwin":
            return bool(ctypes.CDLL(None).renamex_np(*names, _EXCHANGE) == 0)
    return False


def stamp(path: Path) -> tuple[int, ...]:
    """Changes whenever the file is written or replaced."""
    status = path.stat()
    return status.st_ino, status.st_size, status.st_mtime_ns
