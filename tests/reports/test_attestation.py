import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    BestAvailableEncryption,
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
)

from reports.attestation import (
    Attested,
    envelope,
    load_private_key,
    load_public_key,
    open_envelope,
    signed_bytes,
    statement,
)
from specs.errors import EvidenceError, InputError
from tests.support.evidence import sample_evidence

KEY, OTHER_KEY = (Ed25519PrivateKey.from_private_bytes(bytes([seed]) * 32) for seed in (1, 2))
SUBJECTS = {"evidence.json": "a" * 64}
EVIDENCE = sample_evidence(points=2)
STATEMENT = statement(EVIDENCE, SUBJECTS)
PREDICATE = STATEMENT["predicate"]


def pem(key, encryption=None):
    return key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, encryption or NoEncryption())


def test_the_signed_bytes_match_the_example_of_dsse():
    expected = b"DSSEv1 29 http://example.com/HelloWorld 11 hello world"
    assert signed_bytes("http://example.com/HelloWorld", b"hello world") == expected


@pytest.mark.parametrize(
    ("indices", "result"), [([0, 6], "PASSED"), ([0, 4], "WARNED"), ([0, 2], "FAILED"), ([6], "WARNED")]
)
def test_only_a_clean_run_passes(indices, result):
    evidence = sample_evidence([EVIDENCE["records"][index] for index in indices])
    assert statement(evidence, SUBJECTS)["predicate"]["result"] == result


def test_requirements_are_listed_by_result():
    lists = [STATEMENT["predicate"][name] for name in ("passedTests", "warnedTests", "failedTests")]
    assert lists == [["SR-1", "SR-4"], ["SR-5"], ["SR-2", "SR-3", "SR-6"]]


def test_a_signature_is_verified_only_against_a_key():
    signed = envelope(STATEMENT, KEY)
    assert open_envelope(signed, KEY.public_key()) == Attested(SUBJECTS, PREDICATE, signed=True, verified=True)
    assert open_envelope(signed, None) == Attested(SUBJECTS, PREDICATE, signed=True, verified=False)
    assert open_envelope(envelope(STATEMENT, None), None) == Attested(SUBJECTS, PREDICATE, signed=False, verified=False)


def test_the_key_id_is_the_default_of_securesystemslib():
    expected = "7ab6b86cb2c9684b0ddc10896153aa2595decf4d4327a5ff1a8ab7422c828b12"  # SSlibKey.from_crypto, in 1.6.0
    assert json.loads(envelope(STATEMENT, KEY))["signatures"][0]["keyid"] == expected


def test_url_safe_base64_is_accepted():
    wrapped = json.loads(envelope(STATEMENT, KEY))
    signature = wrapped["signatures"][0]
    signature["sig"] = base64.urlsafe_b64encode(base64.b64decode(signature["sig"])).decode()
    assert set(signature["sig"]) & set("-_")
    assert open_envelope(json.dumps(wrapped).encode(), KEY.public_key()).verified


@pytest.mark.parametrize(
    "change",
    [
        {"signatures": []},
        {"signatures": json.loads(envelope(STATEMENT, OTHER_KEY))["signatures"]},
        {"payload": json.loads(envelope({**STATEMENT, "subject": []}, None))["payload"]},
        {"payloadType": "application/json"},
    ],
)
def test_a_changed_envelope_is_refused(change):
    with pytest.raises(EvidenceError, match="sign"):
        open_envelope(json.dumps(json.loads(envelope(STATEMENT, KEY)) | change).encode(), KEY.public_key())


@pytest.mark.parametrize("content", [b"", b"\xff", b"[]", b'{"payload": 1}', envelope({"_type": "other"}, None)])
def test_what_is_no_envelope_is_refused(content):
    with pytest.raises(EvidenceError):
        open_envelope(content, None)


def test_keys_are_read_from_pem(tmp_path):
    (tmp_path / "private").write_bytes(pem(KEY))
    (tmp_path / "public").write_bytes(KEY.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo))
    signed = envelope(STATEMENT, load_private_key(tmp_path / "private"))
    assert open_envelope(signed, load_public_key(tmp_path / "public")).verified
    with pytest.raises(InputError, match="public key"):
        load_public_key(tmp_path / "private")
    with pytest.raises(InputError, match="missing: cannot read"):
        load_private_key(tmp_path / "missing")


@pytest.mark.parametrize(
    "content",
    [b"", pem(KEY, BestAvailableEncryption(b"secret")), pem(ec.derive_private_key(1, ec.SECP256R1()))],
    ids=["empty", "encrypted", "not Ed25519"],
)
def test_an_unusable_key_is_named(tmp_path, content):
    (tmp_path / "key.pem").write_bytes(content)
    with pytest.raises(InputError, match="key.pem: not an unencrypted Ed25519"):
        load_private_key(tmp_path / "key.pem")
