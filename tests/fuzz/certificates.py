"""Fuzzes the certificate reader and the checker behind it: `python -m tests.fuzz.certificates`."""

import io
import zlib

import atheris

from tests.fuzz.harness import fuzz

with atheris.instrument_imports(include=["analyses.proofs"]):
    from analyses.proofs.certificate import Header
    from analyses.proofs.checker import check
    from analyses.proofs.rules import Share
    from specs.errors import EvidenceError
    from tests.analyses.proofs.test_rejection import FALSE, MUST_REJECT, TRUE, TWINS, lemma, tree

HEADER = Header(("0" * 64,), "1" * 64, "model").encode()
PROOFS = [tree() + b"E", lemma() + tree() + b"E"]


def accepts(query, body, pack=zlib.compress, shares=1):
    try:
        for number in range(shares):
            check(TWINS, query, "model", io.BytesIO(pack(body)), Share(number, shares))
    except EvidenceError:
        return False
    return True


def read(content):
    """With or without a header and compression, so that most runs reach the proof."""
    file = io.BytesIO(content)
    try:
        Header.read(file)
    except EvidenceError:
        file.seek(0)
    body = file.read()
    accepts(TRUE, body, pack=bytes)
    accepts(TRUE, body)
    assert not accepts(FALSE, body, shares=1 + len(body) % 3)


if __name__ == "__main__":
    assert all(accepts(TRUE, body) for body in PROOFS)
    fuzz(
        read,
        [
            HEADER + zlib.compress(PROOFS[0]),
            *PROOFS,
            *(body for body, _ in MUST_REJECT.values()),
        ],
        list("BTLNE"),
    )
