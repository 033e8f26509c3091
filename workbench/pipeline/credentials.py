"""Recognises what no bundle may hold: private keys, the cache's secret and the cache's entries."""

import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_der_private_key

CACHE_ENTRY_SUFFIX = ".workbench-result"
LONGEST_MATCH = 1024  # bytes; a file that is searched in pieces needs this much overlap
_SECRET_BYTES = 32
_SHORTEST_TELLING_SECRET = 16  # a shorter one may be part of an ordinary file by chance
_LARGEST_KEY_FILE = 65536
# The end of a PEM, OpenSSH or PGP header, and then a line of base64. Code that only mentions a header has none.
_PRIVATE_KEY = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----.{0,300}?[A-Za-z0-9+/]{40}", re.DOTALL)


def _secret_file() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path(state, "vnv-workbench", "cache-secret")


def known_secrets() -> list[bytes]:
    """The cache's secret from the environment, and then the one from the user's file, as far as they exist."""
    found = [os.fsencode(given)] if (given := os.environ.get("WORKBENCH_CACHE_SECRET")) else []
    with suppress(OSError):
        if len(kept := _secret_file().read_bytes()) == _SECRET_BYTES:
            found.append(kept)
    return found


def own_secret() -> bytes:
    """The user's secret, made on first use. Where none can be kept, a new one, which no later run will know."""
    if known := known_secrets():
        return known[0]
    path, secret = _secret_file(), secrets.token_bytes(_SECRET_BYTES)
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_bytes(secret)
    return secret


def credential_in(content: bytes, cache_secrets: list[bytes]) -> str | None:
    if b"PRIVATE KEY" in content and _PRIVATE_KEY.search(content):
        return "a private key"
    for secret in cache_secrets:
        if secret in content if len(secret) >= _SHORTEST_TELLING_SECRET else secret == content.strip():
            return "the cache's secret"
    return None


def is_credential_file(path: Path, cache_secrets: list[bytes]) -> bool:
    """Whether it is nothing else, so that leaving it out of a folder or pattern loses no data."""
    if path.name.endswith(CACHE_ENTRY_SUFFIX):
        return True
    if path.stat().st_size > _LARGEST_KEY_FILE:
        return False
    content = path.read_bytes()
    is_pem = content.lstrip().startswith(b"-----BEGIN ") or path.suffix in (".pem", ".key")
    is_secret = content.strip() in map(bytes.strip, cache_secrets)
    return is_secret or (is_pem and credential_in(content, []) is not None) or _is_der_key(content)


def _is_der_key(content: bytes) -> bool:
    try:
        load_der_private_key(content, password=None)
    except ValueError:
        return False
    except (TypeError, UnsupportedAlgorithm):  # an encrypted key, or one of a rare type
        pass
    return True
