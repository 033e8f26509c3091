import gzip
import hashlib
import os

import pytest

from specs.errors import InputError
from specs.files import file_sha256, read_bytes, read_text

CONTENT = bytes(range(256)) * 20_000


def in_two_members(content):
    return gzip.compress(content[:-9]) + gzip.compress(content[-9:])


@pytest.mark.parametrize("pack", [bytes, gzip.compress, in_two_members])
def test_content_is_the_same_gzipped_or_not_and_limited_after_decompression(tmp_path, pack):
    path = tmp_path / "any name"
    path.write_bytes(pack(CONTENT))
    assert read_bytes(path, len(CONTENT)) == CONTENT
    assert file_sha256(path) == hashlib.sha256(path.read_bytes()).hexdigest()
    with pytest.raises(InputError, match="any name: the content is larger than the limit of 1 MiB"):
        read_bytes(path, 1 << 20)


def test_a_stated_size_past_the_limit_is_refused_without_unpacking_it_all(tmp_path, monkeypatch):
    monkeypatch.setattr("specs.files.SMALL_BYTES", 1000)
    (tmp_path / "big").write_bytes(gzip.compress(CONTENT))
    with pytest.raises(InputError, match="limit of 4 MiB, or else"):
        read_bytes(tmp_path / "big", 4 << 20)


def test_truncated_and_missing_files_are_input_errors(tmp_path):
    (tmp_path / "cut").write_bytes(gzip.compress(CONTENT)[:500])
    with pytest.raises(InputError, match="cut: the gzip data is truncated"):
        read_bytes(tmp_path / "cut")
    with pytest.raises(InputError, match="absent: No such file"):
        read_bytes(tmp_path / "absent")


@pytest.mark.parametrize("pack", [gzip.compress, in_two_members])
@pytest.mark.parametrize("small", [1000, 2**26])
@pytest.mark.parametrize("place", [10, 12, 500, -8])
def test_damage_is_an_input_error_whatever_the_size(tmp_path, monkeypatch, pack, small, place):
    monkeypatch.setattr("specs.files.SMALL_BYTES", small)
    packed = bytearray(pack(CONTENT))
    packed[place] ^= 0xFF
    (tmp_path / "bad").write_bytes(packed)
    with pytest.raises(InputError, match="bad: the gzip data is truncated or damaged"):
        read_bytes(tmp_path / "bad")


def test_text_loses_its_byte_order_mark_and_bad_bytes_name_their_line(tmp_path):
    path = tmp_path / "text"
    path.write_text("café", "utf-8-sig")
    assert read_text(path) == "café"
    path.write_text("one\ncafé", "latin-1")
    with pytest.raises(InputError, match="line 2: this is not UTF-8"):
        read_text(path)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_pipe_is_read_like_a_file(pack):
    reading, writing = os.pipe()
    os.write(writing, pack(b"piped"))
    os.close(writing)
    assert read_bytes(f"/dev/fd/{reading}") == b"piped"
    os.close(reading)
