"""Reads a file of requirements. Its format is told by its content."""

import io
import os
import zipfile
import zlib
from collections.abc import Mapping

from specs.errors import InputError
from specs.files import FilePath, read_bytes
from specs.requirements.fields import Source, require_sound
from specs.requirements.reqif_file import read_reqif
from specs.requirements.sheet import read_sheet

LARGEST_SOURCE = 256 << 20  # bytes, also once unpacked


def read_requirements(path: FilePath, sheet: str | None, columns: Mapping[str, str]) -> Source:
    file, content = os.fspath(path), read_bytes(path, LARGEST_SOURCE)
    if documents := _reqif_files(content, file):
        source = read_reqif(documents, file, sheet, columns)
    else:
        source = read_sheet(content, file, sheet, columns)
    require_sound(source, file)
    return source


def _reqif_files(content: bytes, file: str) -> list[bytes]:
    if not content.startswith(b"PK\x03\x04"):
        return [content] if content[:200].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \r\n\t").startswith(b"<") else []
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > LARGEST_SOURCE:
                raise InputError(f"the unpacked content is larger than the limit of {LARGEST_SOURCE >> 20} MiB", file)
            names = (name for name in archive.namelist() if not name.startswith("__MACOSX/"))
            return [archive.read(name) for name in names if name.lower().endswith(".reqif")]
    except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
        raise InputError(f"the archive cannot be read: {error}", file) from None
