"""Reads users' files, gzipped or not, within a size limit."""

import gzip
import hashlib
import os
import zlib

from specs.errors import InputError

FilePath = str | os.PathLike[str]

MAX_BYTES = 512 << 20
GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 1 << 20


def read_bytes(path: FilePath, limit: int = MAX_BYTES) -> bytes:
    """The file's content, decompressed if it is gzipped. Reading stops as soon as it passes `limit` bytes."""
    chunks: list[bytes] = []
    size = 0
    try:
        with open(path, "rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
            step = min(os.fstat(file.fileno()).st_size, limit) + CHUNK_BYTES  # a plain file takes one read and no copy
            while chunk := stream.read(step):
                chunks.append(chunk)
                size += len(chunk)
                if size > limit:
                    raise InputError(f"the content is larger than the limit of {limit / 2**20:g} MiB", path)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip data is truncated or damaged ({error})", path) from error
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from error
    return b"".join(chunks)


def read_text(path: FilePath, limit: int = MAX_BYTES) -> str:
    """The content as UTF-8, with or without a byte-order mark."""
    content = read_bytes(path, limit)
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8 text", path, f"line {line}") from error


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def file_sha256(path: FilePath) -> str:
    """The hash of the file as it is stored, which is what `sha256sum` prints."""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
