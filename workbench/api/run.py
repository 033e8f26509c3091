"""Checks a plan of requirements and writes the evidence."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from analyses.evidence import Record
from reports.attestation import ATTESTATION_FILE, envelope, key_id, load_private_key, statement
from reports.fonts import font_problem
from reports.render import render_reports
from specs.errors import InputError
from specs.files import FilePath
from workbench.executors.choice import choose_executor
from workbench.pipeline.aliases import aliases, as_baseline
from workbench.pipeline.assemble import assemble, assemble_refusal, attachment_folder
from workbench.pipeline.bundle import VERDICT_FILES, as_json, read_intact_evidence
from workbench.pipeline.cache import Cache, default_folder
from workbench.pipeline.confidential import for_the_bundle, mark_files
from workbench.pipeline.destination import Destination
from workbench.pipeline.draft import Draft
from workbench.pipeline.evidence_file import EVIDENCE_FILE, Json, to_record
from workbench.pipeline.inputs import Inputs, collect
from workbench.pipeline.jobs import failure
from workbench.pipeline.plan import LoadedPlan, PlanSource, load_plan, require_numbered_inputs
from workbench.pipeline.runner import Progress, Runner
from workbench.pipeline.withholding import REFUSAL_WITHHELD, is_withheld, withhold


class Run(list[Record]):
    """The records in the plan's order. A waived record keeps its outcome, so gate on `exit_status`."""

    def __init__(self, evidence: Json, folder: Path, reasons: Sequence[str], left_out: Sequence[str]) -> None:
        super().__init__(map(to_record, evidence["records"]))
        self.evidence, self.folder = evidence, folder
        self.reasons = reasons  # in full, also where the evidence withholds them
        self.left_out = left_out  # credentials that a folder or pattern took in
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
    raises `InputError`. An earlier bundle then stays whole, beside a file `STALE`; without one, reports say why.
    """
    created = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    path, loaded = Path("plan.yaml" if isinstance(plan, Mapping) else plan), None
    with Destination(out, has_plan=isinstance(plan, Mapping) or path.exists()) as destination:
        try:
            destination.refuse_as_inputs([] if isinstance(plan, Mapping) else [path])
            with destination.locked():  # the baseline may be `out` itself
                earlier = None if baseline is None else read_intact_evidence(baseline)
            private_key = None if key is None else load_private_key(key)
            executor, loaded = choose_executor(jobs, scheduler), load_plan(plan)
            require_numbered_inputs(loaded.plan, loaded.checks, loaded.places, loaded.source)
            inputs, copies = _copy_inputs(loaded, destination)
            store = Cache(default_folder() if cache is True else cache, inputs, created) if cache else None
            whole = Runner(executor, store, allow_code, progress).results(loaded, inputs, copies)
        except InputError as error:
            shown = InputError(REFUSAL_WITHHELD) if loaded and loaded.plan.confidential else error
            _report_refusal(shown, path, destination, created)
            raise
        hidden = aliases(inputs, copies.folder)
        results = [
            replace(result, used=[hidden.get(name, name) for name in result.used])
            for result in for_the_bundle(whole, loaded.checks, inputs, copies.folder)
        ]
        evidence = assemble(loaded, inputs.renamed(hidden), results, created)
        evidence["tool"]["selftest"] = next((result.self_test for result in results if result.self_test), None)
        if earlier is not None:
            evidence["baseline"] = _compared(as_baseline(earlier[0], inputs, hidden), earlier[1], evidence)
        for check, result in zip(loaded.checks, results, strict=True):
            folder = attachment_folder(check)
            destination.draft.add({f"{folder}/{name}": content for name, content in result.attachments.items()})
        _add_verdicts(evidence, destination.draft, private_key)
        destination.publish()
    in_full = {check.id: result.record["reason"] for check, result in zip(loaded.checks, whole, strict=True)}
    reasons = [in_full.get(record["id"], record["reason"]) for record in evidence["records"]]
    return Run(evidence, Path(out), reasons, sorted(inputs.left_out))


def _copy_inputs(loaded: LoadedPlan, destination: Destination) -> tuple[Inputs, Draft]:
    """Checks read the bundle's own copies, unless some files are to stay out of it."""
    copies = destination.scratch() if loaded.plan.confidential else destination.draft
    inputs = collect(loaded, destination, copies)
    if loaded.plan.confidential:
        mark_files(loaded, inputs)
        destination.draft.add({name: copies.folder / name for name in inputs.bundled_copies()})
    _require_fonts(loaded, inputs, copies)
    with destination.locked():
        destination.require_room([*VERDICT_FILES, *destination.draft.hashes])  # now, and not after hours of work
    return inputs, copies


def _require_fonts(loaded: LoadedPlan, inputs: Inputs, copies: Draft) -> None:
    for pattern in loaded.plan.fonts or ():
        if pattern not in inputs.patterns:
            raise inputs.problem(pattern, loaded.places, ("fonts",))
        for name in inputs.patterns[pattern]:
            if inputs.files[name].get("confidential"):
                raise loaded.places.error(f"'{name}' is confidential, but the PDF would embed it", "fonts")
            if problem := font_problem(copies.folder / inputs.files[name]["copy"]):
                raise loaded.places.error(f"'{name}' {problem}", "fonts")


def _compared(old: Json, digest: str, new: Json) -> Json:
    """A baseline from before the files were marked has what is now withheld, and a change might quote it."""
    from reports.diff import changes

    withheld = {record["id"] for record in new["records"] if is_withheld(record)}
    records = [
        record | withhold(record) if record["id"] in withheld and not is_withheld(record) else record
        for record in old["records"]
    ]
    listed = [change.to_json() for change in changes(old | {"records": records}, new)]
    return {"title": old["title"], "created": old["created"], "sha256": digest, "changes": listed}


def _report_refusal(error: InputError, path: Path, destination: Destination, created: str) -> None:
    line = re.fullmatch(r"line (\d+)", error.place or "")
    with suppress(OSError, InputError):  # the first error is the one to show
        if not destination.has_bundle():
            evidence = assemble_refusal(path, failure(error), int(line[1]) if line else None, created)
            destination.publish_refusal(_views(evidence, Path()))


def _add_verdicts(evidence: Json, draft: Draft, key: Ed25519PrivateKey | None) -> None:
    evidence["signer"] = {"keyid": key_id(key.public_key())} if key else None
    draft.add(_views(evidence, draft.folder))
    draft.add({ATTESTATION_FILE: envelope(statement(evidence, draft.hashes), key)})


def _views(evidence: Json, folder: Path) -> dict[str, bytes]:
    record = as_json(evidence)
    return {EVIDENCE_FILE: record, **render_reports(evidence, record, folder)}
