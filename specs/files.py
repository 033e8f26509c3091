"""Reads users' files, gzipped or not, within a size limit."""

import gzip
import hashlib
import io
import os
import zlib
from typing import BinaryIO

from specs.errors import InputError

FilePath = str | os.PathLike[str]

MAX_BYTES = 512 << 20
MAX_MODEL_BYTES = 768 << 20
GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 1 << 20
SMALL_BYTES = 64 << 20  # takes a moment to unpack


def read_bytes(path: FilePath, limit: int = MAX_BYTES) -> bytes:
    """The file's content, decompressed if it is gzipped. Content of more than `limit` bytes is refused."""
    too_large = InputError(f"the content is larger than the limit of {limit / 2**20:g} MiB", path)
    try:
        with open(path, "rb") as opened:
            file = opened if opened.seekable() else io.BytesIO(opened.read(limit + 1))  # a pipe
            if file.seek(0, os.SEEK_END) > limit:
                raise too_large
            if _rewound(file).read(2) == GZIP_MAGIC:
                return _unzipped(file, limit, too_large)
            size = file.seek(0, os.SEEK_END)
            return _rewound(file).read(size)
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip data is truncated or damaged ({error})", path) from error
    except OSError as error:
        raise InputError(error.strerror or str(error), path) from error


def _rewound(file: BinaryIO) -> BinaryIO:
    file.seek(0)
    return file


def _unzipped(packed: BinaryIO, limit: int, too_large: InputError) -> bytes:
    """Gzip ends with the size of its last member, modulo 4 GiB. Where that may not be all, count before keeping."""
    packed.seek(max(packed.seek(0, os.SEEK_END) - 4, 0))
    stated = int.from_bytes(packed.read(4), "little")
    if stated <= min(limit, SMALL_BYTES):
        content = gzip.GzipFile(fileobj=_rewound(packed)).read(stated + 1)
        if len(content) <= stated:
            return content
    from isal import igzip, isal_zlib  # several times as fast as zlib, with which a refusal would take seconds

    stream = igzip.GzipFile(fileobj=_rewound(packed))
    try:
        while stream.read(CHUNK_BYTES):
            if stream.tell() > limit:
                raise too_large
            if stream.tell() > SMALL_BYTES and stated > limit:
                raise InputError(f"{too_large.cause}, or else the gzip data is truncated", too_large.file)
    except isal_zlib.error as error:  # type: ignore[misc]  # its stub does not call it an exception
        raise zlib.error(error) from error
    return igzip.GzipFile(fileobj=_rewound(packed)).read(stream.tell())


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
