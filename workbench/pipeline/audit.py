"""The checks of a bundle that need no analysis. Each raises `EvidenceError`."""

import json
import platform
import posixpath
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import Any

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from pydantic import BaseModel

from analyses.evidence import Outcome
from reports.attestation import ATTESTATION_FILE, Attested, key_ids, open_envelope, statement
from reports.consistency import stray_report
from reports.render import REPORT_FILES
from reports.status import OPEN, status_of
from specs.errors import EvidenceError
from specs.files import file_sha256
from specs.locate import STALE_FILE, SUMS_FILE
from workbench.executors.installation import installation_hash
from workbench.pipeline.assemble import assemble
from workbench.pipeline.bundle import VERDICT_FILES, as_json, entry_path, read_sums
from workbench.pipeline.evidence_file import EVIDENCE_FILE, Json
from workbench.pipeline.inputs import Inputs, is_onnx, matches, side_files
from workbench.pipeline.jobs import Result
from workbench.pipeline.plan import LoadedPlan, load_plan

_NOT_DERIVED = ("version", "tool", "signer", "baseline", "plan", "records")


def check_hashes(folder: Path) -> dict[str, str]:
    sums = read_sums(folder)
    problems = [f"{name} is not listed" for name in VERDICT_FILES if name not in sums and name != SUMS_FILE]
    for name, digest in sums.items():
        if not (path := entry_path(folder, name)).is_file():
            problems.append(f"{name} is missing")
        elif file_sha256(path) != digest:
            problems.append(f"{name} has changed")
    if problems:
        more = f"; and {len(problems) - 5} more" if len(problems) > 5 else ""
        raise EvidenceError("; ".join(problems[:5]) + more, folder / SUMS_FILE)
    return sums


def other_files(folder: Path, sums: dict[str, str]) -> str:
    """A sentence on files that lie in the folder, but that nothing vouches for."""
    names = (path.relative_to(folder).as_posix() for path in folder.rglob("*") if not path.is_dir())
    others = list(islice((name for name in names if name not in sums and name not in (SUMS_FILE, STALE_FILE)), 4))
    listed = ", ".join(others[:3]) + (", ..." if others[3:] else "")
    return f" Not part of the evidence: {listed}." if others else ""


def check_attestation(folder: Path, sums: dict[str, str], evidence: Json, key: Ed25519PublicKey | None) -> Attested:
    attested = open_envelope((folder / ATTESTATION_FILE).read_bytes(), key)
    listed = {name: digest for name, digest in sums.items() if name != ATTESTATION_FILE}
    if differing := sorted(name for name, _ in listed.items() ^ attested.subjects.items()):
        raise EvidenceError(f"it does not agree with {SUMS_FILE} on {differing[0]}", ATTESTATION_FILE)
    signer = evidence["signer"]
    if attested.signed != bool(signer) or (key and signer["keyid"] not in key_ids(key)):
        raise EvidenceError("its signature is not the one that the record names", ATTESTATION_FILE)
    return attested


def check_record(folder: Path, sums: dict[str, str], evidence: Json) -> tuple[LoadedPlan, list[Result]]:
    """The requirements, hashes, waivers and decision must follow from the bundled plan and the recorded outcomes."""
    for entry in (evidence["plan"], *evidence["files"].values()):
        is_withheld = entry is not evidence["plan"] and entry.get("confidential")
        if sums.get(entry["copy"]) != (None if is_withheld else entry["sha256"]):
            raise EvidenceError(f"{entry['copy']} is not the file that the record is about", EVIDENCE_FILE)
    loaded = load_plan(folder / evidence["plan"]["copy"])
    if loaded.ids() != [record["id"] for record in evidence["records"]]:
        raise EvidenceError("its requirements are not those of the plan", EVIDENCE_FILE)
    inputs = Inputs.of(evidence)
    _check_inputs(folder, loaded, inputs, evidence)
    results = [_result(folder, record, sums) for record in _of_checks(loaded, evidence)]
    assembled = assemble(loaded, inputs, results, evidence["created"], version=evidence["version"])
    derived = json.loads(as_json(assembled))
    if not is_of_this_installation(evidence):
        _allow_for_later_settings(loaded, derived, evidence)
    for key in (key for key in derived if key not in _NOT_DERIVED):
        _require_equal(derived[key], evidence.get(key), key)
    for expected, record in zip(derived["records"], evidence["records"], strict=True):
        if record["requirement"].get("line") is None:  # a plan built in Python had no lines
            expected["requirement"]["line"] = None
        for key in expected:
            _require_equal(expected[key], record.get(key), f"{record['id']}: {key}")
    return loaded, results


def _of_checks(loaded: LoadedPlan, evidence: Json) -> list[Json]:
    """The records that checks gave. The others follow from these."""
    by_id = {record["id"]: record for record in evidence["records"]}
    return [by_id[check.id] for check in loaded.checks]


def is_of_this_installation(evidence: Json) -> bool:
    tool = evidence.get("tool")
    return isinstance(tool, dict) and tool.get("installation") == installation_hash()


def _allow_for_later_settings(loaded: LoadedPlan, derived: Json, evidence: Json) -> None:
    for key in ("options", "models", "signatories"):
        _drop_unstated(getattr(loaded.plan, key), derived[key], evidence.get(key))
    pairs = zip(_of_checks(loaded, derived), _of_checks(loaded, evidence), strict=True)
    for check, (expected, record) in zip(loaded.checks, pairs, strict=True):
        for key in ("settings", "options"):
            _drop_unstated(getattr(check, key), expected["requirement"][key], record["requirement"][key])


def _drop_unstated(item: Any, written: Any, recorded: Any) -> None:
    """Take from `written`, the JSON of `item`, each default that neither the plan nor the record has."""
    parts: Iterable[tuple[Any, Any, Any]] = ()
    if isinstance(written, dict) and isinstance(recorded, dict):
        if isinstance(item, BaseModel):
            names = {field.alias or name: name for name, field in type(item).model_fields.items()}
            for key in names.keys() - recorded.keys():
                if names[key] not in item.model_fields_set:
                    written.pop(key, None)
            item = {key: getattr(item, name) for key, name in names.items()}
        if isinstance(item, dict):
            parts = ((part, written.get(key), recorded.get(key)) for key, part in item.items())
    elif all(isinstance(each, list | tuple) for each in (item, written, recorded)):
        parts = zip(item, written, recorded, strict=False)
    for part in parts:
        _drop_unstated(*part)


def _require_equal(expected: object, recorded: object, place: str) -> None:
    if expected != recorded:
        raise EvidenceError("this does not follow from the plan and its files", EVIDENCE_FILE, place)


def _check_inputs(folder: Path, loaded: LoadedPlan, inputs: Inputs, evidence: Json) -> None:
    """Everything that a recorded result can have read is in the bundle, the weights beside a model too."""
    pairs = zip(loaded.checks, _of_checks(loaded, evidence), strict=True)
    needed = {file.name for check, record in pairs if not record["error"] for _, file in check.files(with_models=False)}
    names = inputs.with_side_files(inputs.names(inputs.patterns))
    named = {name for record in evidence["records"] for name in record["hashes"]}
    if missing := (needed - inputs.patterns.keys()) | ({*names, *named} - inputs.files.keys()):
        raise EvidenceError(f"it has no copy of {min(missing)}", EVIDENCE_FILE)
    models = inputs.names(model.path.name for model in loaded.plan.models.values())
    confidential = set(inputs.confidential())
    _require_equal(bool(loaded.plan.confidential), bool(confidential), "files")
    at_hand = (
        name for name in inputs.names(inputs.patterns) if confidential.isdisjoint(inputs.with_side_files([name]))
    )
    for name in (name for name in at_hand if name in models or is_onnx(name)):
        copy = inputs.files[name]["copy"]
        listed = [inputs.files[side]["copy"] for side in inputs.side_files.get(name, [])]
        _require_equal([posixpath.normpath(side) for side in side_files(copy, folder / copy)], listed, "side_files")


def _result(folder: Path, record: Json, sums: dict[str, str]) -> Result:
    if unlisted := [name for name in record["attachments"] if name not in sums]:
        raise EvidenceError(f"{unlisted[0]} is not listed in {SUMS_FILE}", EVIDENCE_FILE, record["id"])
    _require_equal(record["outcome"] == "error", bool(record["error"]), f"{record['id']}: outcome")
    attachments = {posixpath.basename(name): (folder / name).read_bytes() for name in record["attachments"]}
    return Result(record, attachments, list(record["hashes"]), record["seconds"], record["error"], record["reused"])


def check_views(folder: Path, evidence: Json, attested: Attested) -> None:
    """The reports and the attestation say what the record says."""
    tool = evidence["tool"]
    same = is_of_this_installation(evidence) and tool.get("python") == platform.python_version()
    reports = {name: (folder / name).read_bytes() for name in REPORT_FILES}
    stray = stray_report(evidence, (folder / EVIDENCE_FILE).read_bytes(), reports, folder, same_renderer=same)
    if stray or attested.predicate != statement(evidence, {})["predicate"]:
        raise EvidenceError(f"it does not follow from {EVIDENCE_FILE}", stray or ATTESTATION_FILE)


def decision_today(evidence: Json) -> tuple[Outcome, list[str]]:
    """The outcome, and the IDs whose waivers have expired since the run. A check that could not run leaves it open."""
    today, records = datetime.now(UTC).date().isoformat(), evidence["records"]
    lapsed = [record for record in records if status_of(record) == "waived" and record["waiver"]["expires"] < today]
    statuses = {*map(status_of, records), *(record["outcome"] for record in lapsed)}
    outcome: Outcome = "violated" if "violated" in statuses else "inconclusive" if statuses & {*OPEN} else "holds"
    return outcome, [record["id"] for record in lapsed]


def check_plan(plan: Path, evidence: Json) -> None:
    if not plan.is_file() or file_sha256(plan) != evidence["plan"]["sha256"]:
        raise EvidenceError("this is not the plan in the evidence", plan)


def check_originals(plan: Path, inputs: Inputs) -> int:
    """The files that the plan names today are the bundled ones. Gives their number."""
    for pattern, names in inputs.patterns.items():
        if differing := sorted(matches(pattern, plan.parent).keys() ^ set(names)):
            raise EvidenceError(f"'{pattern}' no longer names the same files: see {differing[0]}", plan)
    for name, entry in inputs.files.items():
        if not (plan.parent / name).is_file() or file_sha256(plan.parent / name) != entry["sha256"]:
            raise EvidenceError("this is not the file in the evidence", plan.parent / name)
    return len(inputs.files)
