"""Puts a plan and its results together as evidence.json."""

import os
import platform
import re
from collections.abc import Collection, Sequence
from datetime import date, datetime
from fnmatch import fnmatchcase
from pathlib import Path

from analyses.judging.aggregate import aggregate
from analyses.trusted import trusted_lines
from reports.status import AGGREGATE, UNCHECKED
from specs.files import sha256
from specs.plan.models import Extent
from specs.plan.schema import Plan, Requirement
from specs.plan.settings import File
from workbench.executors.installation import installation_hash, library_versions
from workbench.pipeline.decision import decide, inherited_waiver, waiver_for
from workbench.pipeline.evidence_file import FORMAT, VERSION, Json
from workbench.pipeline.identity import domain_json, fingerprint, version_1_fingerprint
from workbench.pipeline.inputs import Inputs
from workbench.pipeline.jobs import Result
from workbench.pipeline.plan import Check, Goal, LoadedPlan, doubt_about
from workbench.version import NAME, __version__

_FRONT_MATTER = {
    "title",
    "item",
    "organisation",
    "scope",
    "stage",
    "signatories",
    "fonts",
    "hazards",
    "not_applicable",
    "options",
}


def attachment_folder(check: Check) -> str:
    """The requirement's position keeps IDs apart that differ only in case or punctuation."""
    position = f"{int(check.keys[1]) + 1}" + (f".{check.part}" if check.part else "")
    return f"attachments/{position}-{re.sub(r'[^A-Za-z0-9-]+', '_', check.id)[:60]}"


def assemble(
    loaded: LoadedPlan, inputs: Inputs, results: Sequence[Result], created: str, *, version: int = VERSION
) -> Json:
    """All of the evidence that follows from the plan, its files and the results. `recheck` derives it again."""
    records = [_record(check, result, loaded, inputs) for check, result in zip(loaded.checks, results, strict=True)]
    today = datetime.fromisoformat(created).date()
    for check, record in zip(loaded.checks, records, strict=True):
        earlier = version_1_fingerprint(check, record["outcome"], record["hashes"])
        record["fingerprint"] = earlier if version == 1 else fingerprint(check, record["outcome"], record["hashes"])
        fingerprints = {earlier, record["fingerprint"]}
        record["waiver"] = waiver_for(record, fingerprints, loaded.plan.waivers, today, by_files=version == 1)
    by_id = {record["id"]: record for record in records}
    for goal in loaded.goals:
        by_id[goal.requirement.id] = _goal_record(goal, by_id, loaded, today)
    records = [by_id[name] for name in loaded.ids()]
    plan = {"name": loaded.path.name, "uri": _uri(loaded.path), "sha256": sha256(loaded.content)}
    return _evidence(loaded.plan, {**plan, "copy": inputs.plan_copy}, inputs, records, created) | {
        "data": _data(loaded, inputs)
    }


def assemble_refusal(path: Path, result: Result, line: int | None, created: str) -> Json:
    """The evidence of a run that never got to its requirements, so that a pipeline still has reports to show."""
    requirement = {"text": "The plan can be run.", "hazards": [], "kind": "plan", "settings": {}, "models": []}
    record: Json = _result_json(result) | {"id": "plan", "attachments": [], "fingerprint": "", "waiver": None}
    record["requirement"] = {**requirement, "domain": {}, "options": {}, "line": line}
    plan = {"name": path.name, "uri": _uri(path), "sha256": "", "copy": ""}
    return _evidence(Plan(), plan, Inputs(), [record], created)


def _evidence(plan: Plan, plan_file: Json, inputs: Inputs, records: list[Json], created: str) -> Json:
    return {
        "format": FORMAT,
        "version": VERSION,
        "created": created,
        **plan.model_dump(mode="json", include=_FRONT_MATTER),
        "decision": decide(records),
        "plan": plan_file,
        "files": inputs.files,
        "patterns": inputs.patterns,
        "side_files": inputs.side_files,
        "models": _models(plan, inputs),
        "domain": _domain(plan),
        "data": [],
        "tool": {
            "name": NAME,
            "version": __version__,
            "installation": installation_hash(),
            "python": platform.python_version(),
            "platform": f"{platform.system()} {platform.machine()}",
            "libraries": library_versions(),
            "trusted_lines": trusted_lines(),
            "selftest": None,
        },
        "signer": None,
        "baseline": None,
        "records": records,
    }


def _result_json(result: Result) -> Json:
    return {**result.record, "seconds": round(result.seconds, 3), "reused": result.reused, "error": result.error}


def _record(check: Check, result: Result, loaded: LoadedPlan, inputs: Inputs) -> Json:
    hashes = inputs.hashes(result.used)
    requirement = {
        "text": check.text,
        "hazards": check.hazards,
        "kind": check.kind,
        "settings": check.settings.model_dump(mode="json"),
        "models": [
            name for name, model in check.models.items() if set(inputs.names([model.path.name])) & hashes.keys()
        ],
        "domain": domain_json(check.domain),
        "options": check.options.model_dump(mode="json"),
        "line": loaded.places.line(*check.keys),
    }
    written = loaded.plan.requirements[int(check.keys[1])]
    requirement |= {"check_of": written.id} if check.part else _particulars(written)
    return _result_json(result) | {
        "id": check.id,
        "hashes": hashes,
        "requirement": requirement,
        "attachments": [f"{attachment_folder(check)}/{name}" for name in result.attachments],
    }


def _particulars(requirement: Requirement) -> Json:
    """Only those that are given, so that the records of a plan without them stay as they were."""
    given = requirement.model_dump(include={"level", "attributes", "previous_text"}) | {"parents": requirement.parent}
    return {name: value for name, value in given.items() if value}


def _goal_record(goal: Goal, by_id: dict[str, Json], loaded: LoadedPlan, today: date) -> Json:
    written, doubt = goal.requirement, doubt_about(goal.requirement)
    checks, children = ({name: by_id[name] for name in names} for names in (goal.checks, goal.children))
    record = _result_json(Result(aggregate(checks, children, doubt).to_json()))
    if record["outcome"] == "error":
        is_internal = any(part["error"] == "internal" for part in (checks | children).values())
        record["error"] = "internal" if is_internal else "input"
    record |= {"id": written.id, "attachments": [], "fingerprint": ""}
    record["requirement"] = {
        "text": written.text,
        "hazards": written.hazard or [],
        "kind": AGGREGATE if checks or children else UNCHECKED,
        "settings": {},
        "models": [],
        "domain": {},
        "options": {},
        "line": loaded.places.line("requirements", goal.index),
        "parts": [*checks, *children],
        **_particulars(written),
    }
    deciding = {name: part for name, part in checks.items() if part["required"] or part["error"]} | children
    inherited = None if doubt else inherited_waiver(deciding)
    return record | {"waiver": inherited or waiver_for(record, set(), loaded.plan.waivers, today)}


def _uri(path: Path) -> str:
    """From the working directory, which in a pipeline is the repository's root."""
    whole = Path(os.path.abspath(path))
    return whole.relative_to(Path.cwd()).as_posix() if whole.is_relative_to(Path.cwd()) else path.name


def _models(plan: Plan, inputs: Inputs) -> Json:
    models = {}
    for name, model in plan.models.items():
        hashes = inputs.hashes(inputs.names([model.path.name]))
        models[name] = {**model.model_dump(mode="json"), "sha256": next(iter(hashes.values()), ""), "files": [*hashes]}
    return models


def _domain(plan: Plan) -> Json:
    variables = [variable for model in plan.models.values() for variable in model.inputs or [] if variable.unit]
    units = {name: variable.unit for variable in variables for name in (variable.name, *variable.names)}
    return {
        name: {"low": float(ends[0]), "high": float(ends[1]), "unit": units.get(name, "")}
        | ({"declared": written} if isinstance(written := Extent.of(ends).written(), dict) else {})
        for name, ends in plan.domain.items()
    }


def _data(loaded: LoadedPlan, inputs: Inputs) -> list[Json]:
    users: dict[str, dict[str, None]] = {}
    for check in loaded.checks:
        for _, file in check.files(with_models=False):
            users.setdefault(file.name, {})[check.id] = None
    declared = {File.of(pattern).name: entry for pattern, entry in loaded.plan.data.items()}
    described = {pattern: _describing(pattern, inputs.names([pattern]), declared) for pattern in users}
    unread = {pattern: pattern for pattern in declared if pattern not in described.values()}
    return [
        {
            "name": pattern,
            "files": inputs.names([pattern]),
            **(declared[key].model_dump() if key else {"origin": "unstated", "description": ""}),
            "used_by": list(users.get(pattern, ())),
        }
        for pattern, key in (described | unread).items()
    ]


def _describing(pattern: str, names: list[str], declared: Collection[str]) -> str | None:
    """The key of `data` that is this pattern, or else the first that matches all its files."""
    matching = (key for key in declared if names and all(fnmatchcase(name, key) for name in names))
    return pattern if pattern in declared else next(matching, None)
