"""Keeps the files that a plan marks out of the bundle, and what was found in them from all but their holder.

The whole record and the attachments of such a result are encrypted, with a key that only the files' content gives.
"""

import hmac
import io
import json
import secrets
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from specs.errors import EvidenceError, InputError
from specs.files import CHUNK_BYTES
from specs.locate import locate
from specs.plan.settings import File
from workbench.pipeline.bundle import entry_path
from workbench.pipeline.draft import Draft
from workbench.pipeline.evidence_file import EVIDENCE_FILE, Json, to_record
from workbench.pipeline.inputs import Inputs
from workbench.pipeline.jobs import Result
from workbench.pipeline.plan import Check, LoadedPlan
from workbench.pipeline.withholding import is_withheld, withhold

ENCRYPTED_FILE = "withheld.bin"
_HEADER = b"vnv-workbench-withheld 1\n"  # then a nonce, and a ZIP file under AES-256-GCM
_NONCE_BYTES = 12


def mark_files(loaded: LoadedPlan, inputs: Inputs) -> None:
    """A marked model takes the weights beside it along, and any file its copies under other names."""
    marked: list[str] = []
    for index, mark in enumerate(loaded.plan.confidential or []):
        names = inputs.with_side_files(_named_by(mark, loaded, inputs))
        if not names:
            cause = f"'{mark}' is no model or file that the plan reads, so it would keep nothing confidential"
            raise loaded.places.error(cause, "confidential", index)
        if not loaded.supplied.keys().isdisjoint(names):
            raise InputError(f"'{mark}' is confidential, so save it and give its path: a recheck needs that file")
        marked += names
    hashes = set(inputs.hashes(marked).values())
    for entry in inputs.files.values():
        if entry["sha256"] in hashes and entry["copy"] != inputs.plan_copy:
            entry["confidential"] = True


def _named_by(mark: str, loaded: LoadedPlan, inputs: Inputs) -> list[str]:
    """Every reading counts, since one that was missed would be a leak."""
    folder, pattern = loaded.path.parent, File.of(mark).name
    model = [loaded.plan.models[mark].path.name] if mark in loaded.plan.models else []
    for name in (name for name in (*model, pattern) if name in inputs.problems):
        raise inputs.problem(name, loaded.places, ("confidential",))
    places = {(folder / pattern).resolve()}
    with suppress(InputError):
        places.update(path.resolve() for path in locate(pattern, folder).values())
    paths = {name: (folder / name).resolve() for name in inputs.files}
    files = [name for name, path in paths.items() if fnmatchcase(name, pattern) or places & {path, *path.parents}]
    return [*inputs.names(model), *files]


def for_the_bundle(results: Sequence[Result], checks: Sequence[Check], inputs: Inputs, root: Path) -> list[Result]:
    """Withholds each result that may have seen a confidential file. The plan's own code may have seen any."""
    if not (confidential := set(inputs.confidential())):
        return list(results)
    cipher = _cipher(inputs, root)

    def may_have_seen(result: Result, check: Check) -> bool:
        named = inputs.names(file.name for _, file in check.files(with_models=False))
        return result.ran_code or not confidential.isdisjoint(inputs.with_side_files([*result.used, *named]))

    return [
        replace(result, record=withhold(result.record), attachments={ENCRYPTED_FILE: _encrypted(result, cipher)})
        if may_have_seen(result, check)
        else result
        for result, check in zip(results, checks, strict=True)
    ]


def _cipher(inputs: Inputs, root: Path) -> AESGCM:
    """The files' SHA-256 is public. Their HMAC does not follow from it."""
    digests = set()
    for name in inputs.confidential():
        with (root / inputs.files[name]["copy"]).open("rb") as file:
            digest = hmac.new(_HEADER, digestmod="sha256")
            while chunk := file.read(CHUNK_BYTES):
                digest.update(chunk)
        digests.add(digest.digest())
    return AESGCM(hmac.digest(_HEADER, b"".join(sorted(digests)), "sha256"))


def _encrypted(result: Result, cipher: AESGCM) -> bytes:
    stream, nonce = io.BytesIO(), secrets.token_bytes(_NONCE_BYTES)
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("record.json", json.dumps(result.record))
        for name, content in result.attachments.items():
            archive.writestr(f"attachments/{name}", content)
    return _HEADER + nonce + cipher.encrypt(nonce, stream.getvalue(), _HEADER)


def _decrypted(content: bytes, cipher: AESGCM) -> tuple[Json, dict[str, bytes]]:
    start = len(_HEADER) + _NONCE_BYTES
    plain = cipher.decrypt(content[len(_HEADER) : start], content[start:], content[: len(_HEADER)])
    with zipfile.ZipFile(io.BytesIO(plain)) as archive:
        if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
            raise ValueError("compressed, so its size is unbounded")
        members = {name.removeprefix("attachments/"): name for name in archive.namelist() if "/" in name}
        return json.loads(archive.read("record.json")), {name: archive.read(path) for name, path in members.items()}


@dataclass(frozen=True)
class Holding:
    """The files of a bundle, as far as whoever rechecks it has them."""

    root: Path
    cipher: AESGCM | None = None  # only the holder of the confidential files has it

    def opened(self, result: Result) -> Result:
        """With its whole record and its attachments, if it is withheld and can be opened."""
        if self.cipher is None or not is_withheld(public := result.record):
            return result
        try:
            whole, attachments = _decrypted(result.attachments[ENCRYPTED_FILE], self.cipher)
        except (InvalidTag, KeyError, ValueError, RecursionError, zipfile.BadZipFile):
            raise EvidenceError("the confidential files do not open it", ENCRYPTED_FILE, public["id"]) from None
        whole = to_record(whole).to_json()
        if differing := [name for name, value in withhold(whole).items() if public.get(name) != value]:
            place = f"{public['id']}: {differing[0]}"
            raise EvidenceError("this does not follow from the withheld record", EVIDENCE_FILE, place)
        record = public | whole | {"id": public["id"], "hashes": public["hashes"]}
        return replace(result, record=record, attachments=attachments)


@contextmanager
def laid_out(folder: Path, inputs: Inputs, plan: Path | None) -> Iterator[Holding]:
    """The bundle's copies and, given the holder's plan, the confidential files beside it, as the run had them."""
    if plan is None or not inputs.confidential():
        yield Holding(folder)
        return
    with tempfile.TemporaryDirectory(prefix="workbench-") as scratch:
        copies = Draft(Path(scratch).resolve())
        copies.add({name: folder / name for name in inputs.bundled_copies()})
        for name in inputs.confidential():
            entry_path(copies.folder, copy := inputs.files[name]["copy"])  # no hash list vouches for this name
            copies.add({copy: plan.parent / name})
        for name, entry in inputs.files.items():
            if copies.hashes[entry["copy"]] != entry["sha256"]:
                raise EvidenceError("this is not the file in the evidence", plan.parent / name)
        yield Holding(copies.folder, _cipher(inputs, copies.folder))
