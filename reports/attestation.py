"""The in-toto statement about a bundle, and its DSSE envelope, signed offline with Ed25519."""

import base64
import hashlib
import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TypeVar

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from reports.status import OPEN, Json, overall_status, status_of
from specs.errors import EvidenceError, InputError

ATTESTATION_FILE = "attestation.intoto.json"
PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
_LONGEST_KEY_FILE = 65536
Key = TypeVar("Key")


@dataclass(frozen=True)
class Attested:
    subjects: dict[str, str]  # SHA-256 by path in the bundle
    predicate: Json
    signed: bool  # the envelope has a signature, by whomever
    verified: bool  # one of its signatures is by the given key


def statement(evidence: Json, subjects: Mapping[str, str]) -> Json:
    """The test-result predicate has three results: an open requirement fails, and a waived one warns."""
    overall, plan = overall_status(evidence), evidence["plan"]

    def named(*statuses: str) -> list[str]:
        return [record["id"] for record in evidence["records"] if status_of(record) in statuses]

    return {
        "_type": STATEMENT_TYPE,
        "subject": [{"name": name, "digest": {"sha256": digest}} for name, digest in sorted(subjects.items())],
        "predicateType": "https://in-toto.io/attestation/test-result/v0.1",
        "predicate": {
            "result": "FAILED" if overall in OPEN else "PASSED" if overall == "holds" else "WARNED",
            "configuration": [{"name": plan["name"], "digest": {"sha256": plan["sha256"]}}] if plan["sha256"] else [],
            "passedTests": named("holds"),
            "warnedTests": named("waived"),
            "failedTests": named(*OPEN),
        },
    }


def envelope(content: Json, key: Ed25519PrivateKey | None) -> bytes:
    """The statement in a DSSE envelope, which without a key has no signatures."""
    payload = json.dumps(content, sort_keys=True).encode()
    signatures = []
    if key:
        signature = key.sign(signed_bytes(PAYLOAD_TYPE, payload))
        signatures.append({"keyid": key_id(key.public_key()), "sig": base64.b64encode(signature).decode()})
    wrapped = {"payloadType": PAYLOAD_TYPE, "payload": base64.b64encode(payload).decode(), "signatures": signatures}
    return json.dumps(wrapped).encode() + b"\n"


def open_envelope(content: bytes, key: Ed25519PublicKey | None) -> Attested:
    """The subjects of an envelope. Given a key, an envelope that it did not sign is refused, unsigned ones too."""
    try:
        wrapped = json.loads(content)
        payload = _decode(wrapped["payload"])
        signatures = [_decode(entry["sig"]) for entry in wrapped["signatures"]]
        message = signed_bytes(wrapped["payloadType"], payload)
        if key and not any(_is_signature(key, signature, message) for signature in signatures):
            cause = "no signature by the given key matches its content" if signatures else "it is not signed"
            raise EvidenceError(cause, ATTESTATION_FILE)
        inner = json.loads(payload)
        if (wrapped["payloadType"], inner["_type"]) != (PAYLOAD_TYPE, STATEMENT_TYPE):
            raise EvidenceError("it holds no in-toto statement of version 1", ATTESTATION_FILE)
        subjects = {str(entry["name"]): str(entry["digest"]["sha256"]) for entry in inner["subject"]}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise EvidenceError(f"not a DSSE envelope around a statement ({error})", ATTESTATION_FILE) from error
    return Attested(subjects, inner.get("predicate"), signed=bool(signatures), verified=key is not None)


def signed_bytes(payload_type: str, payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding."""
    kind = payload_type.encode()
    return b"DSSEv1 %d %b %d %b" % (len(kind), kind, len(payload), payload)


def key_id(key: Ed25519PublicKey) -> str:
    """The default of securesystemslib, which skips a signature under any other: a hash of the key's canonical JSON."""
    described = {"keytype": "ed25519", "keyval": {"public": key.public_bytes_raw().hex()}, "scheme": "ed25519"}
    return hashlib.sha256(json.dumps(described, separators=(",", ":")).encode()).hexdigest()


def key_ids(key: Ed25519PublicKey) -> tuple[str, str]:
    """Also the one in version-1 evidence, which is the hash of the key in DER."""
    encoded = key.public_bytes(serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo)
    return key_id(key), hashlib.sha256(encoded).hexdigest()


def load_private_key(path: str | PathLike[str]) -> Ed25519PrivateKey:
    return _load_key(
        path,
        lambda content: serialization.load_pem_private_key(content, password=None),
        Ed25519PrivateKey,  # type: ignore[type-abstract]
        "not an unencrypted Ed25519 private key in PEM; make one with `openssl genpkey -algorithm ed25519`",
    )


def load_public_key(path: str | PathLike[str]) -> Ed25519PublicKey:
    return _load_key(
        path,
        serialization.load_pem_public_key,
        Ed25519PublicKey,  # type: ignore[type-abstract]
        "not an Ed25519 public key in PEM; get it from the private key with `openssl pkey -pubout`",
    )


def _load_key(path: str | PathLike[str], parse: Callable[[bytes], object], kind: type[Key], refusal: str) -> Key:
    try:
        with Path(path).open("rb") as file:
            content = file.read(_LONGEST_KEY_FILE)
    except OSError as error:
        raise InputError(f"cannot read the key: {error.strerror}", path) from error
    with suppress(ValueError, TypeError, UnsupportedAlgorithm):
        if isinstance(key := parse(content), kind):
            return key
    raise InputError(refusal, path)


def _decode(text: str) -> bytes:
    """DSSE allows both base64 alphabets."""
    return base64.b64decode(text.replace("-", "+").replace("_", "/"), validate=True)


def _is_signature(key: Ed25519PublicKey, signature: bytes, message: bytes) -> bool:
    try:
        key.verify(signature, message)
    except InvalidSignature:
        return False
    return True
