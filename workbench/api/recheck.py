"""Verifies an evidence folder, wherever it has been moved."""

from dataclasses import replace
from pathlib import Path

from analyses.evidence import Outcome, Record
from reports.attestation import load_public_key
from reports.status import headline, is_goal, tally
from specs.errors import InputError, WorkbenchError, suggest
from specs.files import FilePath
from specs.locate import STALE_FILE
from workbench.api.records import Records
from workbench.executors.base import Task, WorkerLost
from workbench.executors.choice import choose_executor
from workbench.pipeline import audit
from workbench.pipeline.aliases import own_names, with_names
from workbench.pipeline.bundle import is_entry, require_bundle
from workbench.pipeline.confidential import laid_out
from workbench.pipeline.destination import NO_PLAN_NOTICE
from workbench.pipeline.evidence_file import EVIDENCE_FILE, Json, read_evidence
from workbench.pipeline.inputs import Inputs
from workbench.pipeline.jobs import Job
from workbench.pipeline.replay import Replayed, Stored, replay

CLAUSE = "7.2.1"


def recheck(
    folder: FilePath,
    *,
    key: FilePath | None = None,
    against: FilePath | None = None,
    only: str | None = None,
    jobs: int | None = None,
    allow_code: bool = False,
) -> Records:
    """One record for each thing checked. Gate on the list's `exit_status`, which is 0 only for an intact pass.

    What failed its check has the outcome `error`. The record named `record` has the outcome of the bundle's decision,
    and a requirement's `holds` says that its result is what it claims to be, even if that is a violation.
    `key` is the signer's public key. `against` is a plan whose files, such as the model to be shipped, must be those
    that the evidence is about, and supplies the confidential ones.
    `allow_code` runs the simulators that the plan names again.
    `only` is the ID of one requirement to replay. The others and the reports stay unchecked, so that is never a pass.
    """
    root = Path(folder)
    require_bundle(root)
    public_key, executor = None if key is None else load_public_key(key), choose_executor(jobs)
    records = Records(holds="confirmed", measured="not checked", error="failed")
    step = "hashes"
    try:
        sums = audit.check_hashes(root)
        others = audit.other_files(root, sums)
        records.append(_line(step, "holds", f"All {len(sums)} files have the hashes that SHA256SUMS lists.{others}"))
        step = "signature"
        evidence = read_evidence(root / EVIDENCE_FILE)
        attested = audit.check_attestation(root, sums, evidence, public_key)
        records.append(_signature(evidence, attested.verified))
        step = "record"
        loaded, results = audit.check_record(root, sums, evidence)
        records.append(_decision(evidence))
        inputs = Inputs.of(evidence)
        if against is not None:
            step = "inputs"
            audit.check_plan(Path(against), evidence)
            inputs = inputs.renamed(names := own_names(inputs, Path(against)))
            results = [replace(result, record=with_names(result.record, names)) for result in results]
            count = audit.check_originals(Path(against), inputs)
            records.append(_line(step, "holds", f"{against} and its files ({count}) are those in the evidence."))
        step = "confidential"
        with laid_out(root, inputs, None if against is None else Path(against)) as holding:
            opened = [holding.opened(result) for result in results]
            step, same_code = "requirements", audit.is_of_this_installation(evidence)
            stored = [
                Stored(Job.of(check, loaded, inputs, allow_code=allow_code), result, evidence["version"], same_code)
                for check, result in zip(loaded.checks, opened, strict=True)
                if not result.error and only in (None, check.id)
            ]
            answers = dict(executor(replay, [Task(each) for each in stored], holding.root))
    except WorkbenchError as error:
        records.append(_line(step, "error", str(error)))
        return records
    if only is not None:
        records.extend(_alone(only, evidence, stored, answers))
        return records
    records.extend(_requirement(each.result.record, answers[index]) for index, each in enumerate(stored))
    if (root / STALE_FILE).exists():
        later = f"A later run into this folder did not finish. This is the evidence of {evidence['created']}."
        advice = " To show that it is still about your plan and files, give --against." if against is None else ""
        had_a_plan = not is_entry(root, STALE_FILE) or (root / STALE_FILE).read_bytes() != NO_PLAN_NOTICE
        records.append(_line("stale", "inconclusive", later + advice, gates=against is None and had_a_plan))
    try:
        audit.check_views(root, evidence, attested)
    except WorkbenchError as error:
        records.append(_line("reports", "error", str(error)))
    return records


def _decision(evidence: Json) -> Record:
    outcome, lapsed = audit.decision_today(evidence)
    expired = f" Waivers that have expired since: {', '.join(lapsed)}." if lapsed else ""
    says = f"The record agrees with the plan and its files. It says: {headline(evidence)}. {tally(evidence)}"
    return _line("record", outcome, says + expired)


def _requirement(record: Json, replayed: Replayed | WorkerLost) -> Record:
    if isinstance(replayed, WorkerLost):
        return _line(record["id"], "error", str(replayed))
    claim = record["outcome"] if record["required"] else "measured"
    reason = f"Recorded as {claim} ({record['basis']}). {replayed.sentence}"
    if replayed.status in ("confirmed", "failed"):
        return _line(record["id"], "holds" if replayed.status == "confirmed" else "error", reason)
    return _line(record["id"], "inconclusive", reason, gates=(claim, replayed.status) == ("holds", "not repeated"))


def _alone(name: str, evidence: Json, stored: list[Stored], answers: dict[int, Replayed | WorkerLost]) -> list[Record]:
    if name not in (names := [record["id"] for record in evidence["records"]]):
        raise InputError(f"the evidence has no requirement '{name}'; {suggest(name, names)}")
    if is_goal(record := evidence["records"][names.index(name)]):
        raise InputError(f"'{name}' has no result of its own to replay. {record['reason']}")
    if not stored:
        raise InputError(f"the check of '{name}' could not run, so there is nothing to replay")
    line = _requirement(stored[0].result.record, answers[0])
    line.reason += f" It found: {stored[0].result.record['reason']}"
    return [line, _line("others", "inconclusive", "No other result and no report was checked.")]


def _signature(evidence: Json, verified: bool) -> Record:
    if verified:
        return _line("signature", "holds", f"Signed by the given key, {evidence['signer']['keyid']}.")
    unsigned = "It is not signed, so the hashes show damage but not who made it."
    signed = "It is signed, but only the signer's public key can show by whom: give --key."
    return _line("signature", "inconclusive", signed if evidence["signer"] else unsigned, gates=False)


def _line(name: str, outcome: Outcome, reason: str, *, gates: bool = True) -> Record:
    return Record(outcome, "none", CLAUSE, reason, id=name, required=gates)
