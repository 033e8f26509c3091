"""Checks a plan of requirements and writes the evidence."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from analyses.evidence import Record
from reports.attestation import ATTESTATION_FILE, envelope, key_id, load_private_key, statement
from reports.render import render_reports
from specs.errors import InputError
from specs.files import FilePath, sha256
from workbench.executors.base import choose_executor
from workbench.pipeline.assemble import assemble, assemble_refusal, attachment_folder
from workbench.pipeline.bundle import BundleWriter, as_json, read_intact_evidence
from workbench.pipeline.cache import Cache, default_folder
from workbench.pipeline.evidence_file import EVIDENCE_FILE, Json, to_record
from workbench.pipeline.inputs import collect
from workbench.pipeline.jobs import failure
from workbench.pipeline.plan import PlanSource, load_plan, require_numbered_inputs
from workbench.pipeline.runner import Progress, Runner


class Run(list[Record]):
    """The records in the plan's order. A waived record keeps its outcome, so gate on `exit_status`."""

    def __init__(self, evidence: Json, folder: Path) -> None:
        super().__init__(map(to_record, evidence["records"]))
        self.evidence, self.folder = evidence, folder
        self.exit_status: int = evidence["decision"]["exit_status"]

    def _repr_html_(self) -> str:
        from reports.notebook import run_html

        return run_html(self.evidence)


def run(
    plan: PlanSource,
    out: FilePath,
    *,
    key: FilePath | None = None,
    baseline: FilePath | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    cache: FilePath | bool = True,
    allow_code: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Answer each requirement, and write the evidence to the folder `out`, in place of an earlier run's.

    `plan` is a YAML file, or a mapping in which a model or a table can stand for any file. `key` is an Ed25519 private
    key that signs the evidence, and `baseline` an earlier evidence folder to compare with. A plan that cannot be run
    raises `InputError`, after reports that say so have been written.
    """
    created = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    path = Path("plan.yaml" if isinstance(plan, Mapping) else plan)
    writer = BundleWriter(out)
    writer.refuse_as_inputs([] if isinstance(plan, Mapping) else [path])
    try:
        earlier = None if baseline is None else read_intact_evidence(baseline)  # it may be `out` itself
    finally:
        writer.withdraw()
    try:
        private_key = None if key is None else load_private_key(key)
        executor, loaded = choose_executor(jobs, scheduler), load_plan(plan)
        require_numbered_inputs(loaded.plan, loaded.checks, loaded.places, loaded.source)
        inputs = collect(loaded, writer)
        store = Cache(default_folder() if cache is True else cache, inputs, created) if cache else None
        results = Runner(executor, store, allow_code, progress).results(loaded, inputs, writer.folder)
    except InputError as error:
        _report_refusal(error, path, writer, created)
        raise
    evidence = assemble(loaded, inputs, results, created)
    evidence["tool"]["selftest"] = next((result.self_test for result in results if result.self_test), None)
    if earlier is not None:
        evidence["baseline"] = _compared(*earlier, evidence)
    writer.add(
        {
            f"{attachment_folder(check)}/{name}": content
            for check, result in zip(loaded.checks, results, strict=True)
            for name, content in result.attachments.items()
        }
    )
    _seal(evidence, writer, private_key)
    return Run(evidence, writer.folder)


def _compared(old: Json, digest: str, new: Json) -> Json:
    from reports.diff import changes

    listed = [change.to_json() for change in changes(old, new)]
    return {"title": old["title"], "created": old["created"], "sha256": digest, "changes": listed}


def _report_refusal(error: InputError, path: Path, writer: BundleWriter, created: str) -> None:
    """Gives a pipeline reports to show. The folder stays marked as incomplete."""
    line = re.fullmatch(r"line (\d+)", error.place or "")
    with suppress(OSError, InputError):  # the first error is the one to show
        writer.add(_views(assemble_refusal(path, failure(error), int(line[1]) if line else None, created)))


def _seal(evidence: Json, writer: BundleWriter, key: Ed25519PrivateKey | None) -> None:
    evidence["signer"] = {"keyid": key_id(key.public_key())} if key else None
    views = _views(evidence)
    subjects = writer.hashes | {name: sha256(content) for name, content in views.items()}
    writer.finish({**views, ATTESTATION_FILE: envelope(statement(evidence, subjects), key)})


def _views(evidence: Json) -> dict[str, bytes]:
    record = as_json(evidence)
    return {EVIDENCE_FILE: record, **render_reports(evidence, record)}
