"""The certificate file: a line that names the format, a line of JSON that names the problem, and the body."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import BinaryIO

from analyses.proofs.reader import require
from encoders.network import Arithmetic
from specs.errors import EvidenceError

FORMAT, VERSION = b"vnv-workbench-certificate", 1
LONGEST_HEADER = 1 << 20
LARGEST_PART = 1 << 30
MOST_SHARES = 64


@dataclass(frozen=True)
class Header:
    """It only explains a mismatch. The body is always checked against the files that the checker was given."""

    models: tuple[str, ...]  # SHA-256 of each model and of its side files
    spec: str
    arithmetic: Arithmetic
    check_shares: int = 1  # how many cores its check would keep busy

    def encode(self) -> bytes:
        return b"%s %d\n%s\n" % (FORMAT, VERSION, json.dumps(asdict(self)).encode())

    @staticmethod
    def read(file: BinaryIO) -> "Header":
        name, _, version = file.readline(64).rstrip(b"\n").partition(b" ")
        require(name == FORMAT, "this is not a certificate")
        require(version == b"%d" % VERSION, f"its format version is {repr(version)[2:-1]}, and only {VERSION} is known")
        try:
            fields = json.loads(file.readline(LONGEST_HEADER))
            header = Header(
                tuple(fields["models"]), fields["spec"], fields["arithmetic"], fields.get("check_shares", 1)
            )
        except (ValueError, TypeError, KeyError, RecursionError):
            raise EvidenceError("its header is damaged") from None
        require(header.arithmetic in ("model", "real"), "its header names no known arithmetic")
        require(type(header.check_shares) is int and 0 < header.check_shares <= MOST_SHARES, "its header is damaged")
        return header

    def require_covers(self, wanted: "Header") -> None:
        require(self.models == wanted.models, "it is the proof for another model")
        require(self.spec == wanted.spec, "it is the proof of another spec")
        require(
            self.arithmetic in ("model", wanted.arithmetic),
            "it covers only real arithmetic, not floating-point execution; accept that with --arithmetic real",
        )


def join(parts: Sequence[bytes]) -> bytes:
    """The body for a spec of several requirements: each one's proofs, after their length."""
    return b"".join(len(part).to_bytes(8, "little") + part for part in parts)


def split(file: BinaryIO, count: int) -> Iterator[bytes]:
    for _ in range(count):
        length = int.from_bytes(file.read(8), "little")
        part = file.read(min(length, LARGEST_PART))
        require(0 < len(part) == length, "the certificate is cut short, or one of its parts is too large")
        yield part
    require(not file.read(1), "the certificate goes on after the proof has ended")
