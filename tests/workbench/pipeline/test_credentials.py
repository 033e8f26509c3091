import json
import os

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, NoEncryption, PrivateFormat

from specs.files import CHUNK_BYTES

CURVE_KEY, KEY = ec.derive_private_key(7, ec.SECP256R1()), ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32))
SECRET = "a secret that is long enough"
PEM = KEY.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()).decode()
CREDENTIALS = {
    "PKCS 8": PEM,
    "OpenSSH": KEY.private_bytes(Encoding.PEM, PrivateFormat.OpenSSH, NoEncryption()).decode(),
    "encrypted": CURVE_KEY.private_bytes(
        Encoding.PEM, PrivateFormat.TraditionalOpenSSL, BestAvailableEncryption(b"word")
    ).decode(),
    "the cache's": SECRET + "\n",
}


@pytest.fixture(autouse=True)
def _secret(monkeypatch):
    monkeypatch.setenv("WORKBENCH_CACHE_SECRET", SECRET)


@pytest.mark.parametrize("kind", CREDENTIALS)
def test_a_folder_leaves_out_credentials_the_cache_and_other_bundles(project, capsys, kind):
    project.write("1.csv", "holds")
    project.write("token", CREDENTIALS[kind])
    project.write("parser.py", "HEADER = '-----BEGIN PRIVATE KEY-----'")
    project.ask({"data": "."})
    assert project.run("--cache", project.folder / "cache", out=project.folder / "baseline") == 0
    assert project.run() == project.recheck("--against", project.plan) == 0
    assert sorted(os.listdir(project.out / "inputs")) == ["1.csv", "parser.py", "plan.yaml"]
    assert "Left out as secret: token" in capsys.readouterr().out
    assert project.ask({"data": "token"}).run() == 2
    assert not (project.out / "inputs/token").exists()


@pytest.mark.parametrize("encryption", [NoEncryption(), BestAvailableEncryption(b"word")])
def test_a_folder_leaves_out_a_key_in_der(project, encryption):
    project.write("runs/1.csv", "holds")
    (project.folder / "runs/key.der").write_bytes(KEY.private_bytes(Encoding.DER, PrivateFormat.PKCS8, encryption))
    assert project.ask({"data": "runs"}).run() == 0
    assert os.listdir(project.out / "inputs/runs") == ["1.csv"]


@pytest.mark.parametrize(
    "text", [json.dumps({"key": PEM}), f"holds {SECRET}", "holds".ljust(CHUNK_BYTES - 20) + PEM], ids=range(3)
)
def test_a_file_that_also_holds_one_is_refused_rather_than_dropped(project, capsys, text):
    project.write("runs/1.csv", "holds")
    project.write("runs/2.csv", text)
    assert project.ask({"data": "runs"}).run() == 2
    assert "2.csv: this file holds" in capsys.readouterr().err
    assert not (project.out / "inputs").exists()
