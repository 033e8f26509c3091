"""Edits an unsigned bundle as a forger would."""

import json

from reports.attestation import ATTESTATION_FILE, envelope, statement
from specs.files import file_sha256
from workbench.pipeline.decision import decide


def reseal(folder, evidence, records):
    """Store these records, with the decision, the attestation and the hashes that fit them."""
    try:
        evidence = evidence | {"records": records, "decision": decide(records)}
        told = statement(evidence, {})
    except (AttributeError, TypeError):  # the records are malformed
        told, evidence = statement(evidence, {}), evidence | {"records": records}
    (folder / "evidence.json").write_text(json.dumps(evidence))
    names = [line[66:] for line in (folder / "SHA256SUMS").read_text().splitlines()]
    subjects = [{"name": name, "digest": {"sha256": file_sha256(folder / name)}} for name in names]
    told["subject"] = [subject for subject in subjects if subject["name"] != ATTESTATION_FILE]
    (folder / ATTESTATION_FILE).write_bytes(envelope(told, None))
    (folder / "SHA256SUMS").write_text("".join(f"{file_sha256(folder / name)}  {name}\n" for name in names))
