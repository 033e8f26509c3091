"""Verifies an evidence folder, wherever it has been moved, and runs no code from it."""

from pathlib import Path

from analyses.evidence import Record
from reports.attestation import load_public_key
from reports.status import headline, tally
from specs.errors import EvidenceError, InputError, WorkbenchError
from specs.files import FilePath
from workbench.api._records import Records
from workbench.executors.base import Task, WorkerLost, Workplace, choose_executor
from workbench.pipeline import audit
from workbench.pipeline.bundle import require_bundle
from workbench.pipeline.certificate_rule import lacks_certificate
from workbench.pipeline.evidence_file import EVIDENCE_FILE, Json, read_evidence
from workbench.pipeline.identity import optional_libraries
from workbench.pipeline.inputs import Inputs
from workbench.pipeline.jobs import Job, Result, confirm
from workbench.pipeline.recompute import NotRepeatable, difference, is_recomputed

CLAUSE = "7.2.1"


def recheck(
    folder: FilePath, *, key: FilePath | None = None, against: FilePath | None = None, jobs: int | None = None
) -> list[Record]:
    """One record for each thing checked. Any that failed has the outcome `error`.

    `holds` says that the evidence is what it claims to be, even if that is a violation. `key` is the signer's public
    key. `against` is a plan whose files, such as the model to be shipped, must be those that the evidence is about.
    """
    root = Path(folder)
    require_bundle(root)
    public_key, executor = None if key is None else load_public_key(key), choose_executor(jobs)
    records = Records(holds="confirmed", measured="not checked", error="failed")
    step = "hashes"
    try:
        sums = audit.check_hashes(root)
        others = audit.other_files(root, sums)
        records.append(_confirmed(step, f"All {len(sums)} files have the hashes that SHA256SUMS lists.{others}"))
        step = "signature"
        evidence = read_evidence(root / EVIDENCE_FILE)
        attested = audit.check_attestation(root, sums, evidence, public_key)
        records.append(_signature(evidence, attested.verified))
        step = "record"
        loaded, results = audit.check_record(root, sums, evidence)
        decision = f"{headline(evidence)}. {tally(evidence)}{audit.lapsed_waivers(evidence)}"
        records.append(_confirmed(step, f"The record agrees with the plan and its files. It says: {decision}"))
        if against is not None:
            step = "inputs"
            count = audit.check_originals(Path(against), evidence, root)
            records.append(_confirmed(step, f"{against} and its {count} files are those in the evidence."))
    except WorkbenchError as error:
        records.append(_failed(step, error))
        return records
    inputs = Inputs.of(evidence)
    pairs = [(check, result) for check, result in zip(loaded.checks, results, strict=True) if not result.error]
    # The record does not say which version of an optional library made it.
    same_code = audit.is_of_this_installation(evidence)
    tasks = [
        Task((Job.of(check, loaded, inputs), result, same_code and not optional_libraries(check)))
        for check, result in pairs
    ]
    answers = dict(executor(_recheck_one, tasks, root))
    for index, (check, _) in enumerate(pairs):
        records.append(_failed(check.id, answers[index]) if isinstance(answers[index], WorkerLost) else answers[index])
    return records


def _recheck_one(item: tuple[Job, Result, bool], place: Workplace) -> Record:
    job, result, same_code = item
    outcome = result.record["outcome"] if result.record["required"] else "measured"
    claim = f"Recorded as {outcome} ({result.record['basis']})."
    try:
        confirmed, _ = confirm(job, result, place)
    except (EvidenceError, InputError) as error:
        return _failed(job.check.id, error)
    if is_recomputed(job.check.kind):
        return _recomputed(job, result, place, claim, same_code)
    if not confirmed:
        return _noted(job.check.id, f"{claim} It has no certificate to check; running the plan again regenerates it.")
    found = "; ".join(sentence.rstrip(".") for sentence in confirmed)
    record = _noted if lacks_certificate(result.record) else _confirmed
    return record(job.check.id, f"{claim} {found[0].upper()}{found[1:]}.")


def _recomputed(job: Job, result: Result, place: Workplace, claim: str, same_code: bool) -> Record:
    """Another release may compute a statistic in another way, so only our own code's record can be called false."""
    name = job.check.id
    try:
        found = difference(job, result.record, result.attachments, place, same_code=same_code)
    except NotRepeatable as error:
        return _noted(name, f"{claim} It is not computed again, since {error}.")
    if found is None:
        return _confirmed(name, f"{claim} Computing it again gives the recorded outcome and figures.")
    if same_code:
        return _failed(name, EvidenceError(f"when it is computed again, {found}"))
    cause = "The installation that made it may compute it in another way"
    return _noted(name, f"{claim} When it is computed again, {found.rstrip('.')}. {cause}.")


def _signature(evidence: Json, verified: bool) -> Record:
    if verified:
        return _confirmed("signature", f"Signed by the given key, {evidence['signer']['keyid']}.")
    if evidence["signer"]:
        return _noted("signature", "It is signed, but only the signer's public key can show by whom: give --key.")
    return _noted("signature", "It is not signed, so the hashes show damage but not who made it.")


def _confirmed(name: str, reason: str) -> Record:
    return Record("holds", "none", CLAUSE, reason, id=name)


def _noted(name: str, reason: str) -> Record:
    return Record("inconclusive", "none", CLAUSE, reason, id=name, required=False)


def _failed(name: str, error: WorkbenchError) -> Record:
    return Record("error", "none", CLAUSE, str(error), id=name)
