"""A YAML spec for one model: a plan, or the short form of a plan with one requirement."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from analyses.claims.argument import Claim
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.engine.decision import Options
from analyses.evidence import Counterexample, Record
from analyses.formal import archive
from analyses.formal.kind import FormalSettings
from analyses.judging.judge import WEAKEST_FIRST, WORST_FIRST
from analyses.kinds import KINDS, is_kind, kind_named
from analyses.proofs import certificate
from encoders.model import load_model
from encoders.network import Arithmetic, round_to
from encoders.problem import Models
from specs.errors import EvidenceError, UnsupportedModel
from specs.expressions.tree import NEVER
from specs.files import FilePath, file_sha256, read_bytes, sha256
from specs.plan.document import LARGEST_DOCUMENT, Key, Places, combined, validate
from specs.plan.domain import stray_ranges
from specs.plan.models import ModelDeclaration
from specs.plan.options import RunOptions
from specs.plan.schema import Plan
from specs.plan.settings import File
from specs.plan.yaml_reader import parse_yaml
from workbench.api.result_files import Verified, feeds, input_tensors
from workbench.executors.choice import local_map
from workbench.pipeline.plan import Check, checks_of, require_numbered_inputs

MODEL = "model"  # the name of the model that the caller gives


@dataclass
class _CallerContext(Context):
    """Takes models from the caller, where a plan names files."""

    def sources(self, files: Sequence[File]) -> dict[str, Any]:
        """The caller's path of a model is kept as typed, since it does not start from the spec's folder."""
        self.used |= {file.name: file.content for file in files if isinstance(file.content, Path)}
        return super().sources(files)


@dataclass
class YamlSpec:
    plan: Plan
    checks: list[Check]
    places: Places
    hashes: dict[str, str]

    @classmethod
    def read(cls, models: Models, path: FilePath) -> "YamlSpec":
        content = read_bytes(path, LARGEST_DOCUMENT)
        data, places = parse_yaml(content, path)
        if not isinstance(data, dict):
            raise places.error("expected keys such as `domain` and `then`")
        _expand(data, places)
        _bind(data, models, places)
        plan = validate(Plan, data, places)
        checks = []
        for index, requirement in enumerate(plan.requirements):
            own = checks_of(plan, requirement, places, keys := ("requirements", index))
            if len(own) != 1 or requirement.parent or requirement.previous_text:
                cause = f"in a spec, {requirement.id} needs exactly one check, no `parent` and no `previous_text`"
                raise places.error(f"{cause}; use `workbench run`", *keys)
            checks += own
        for check in checks:
            if not isinstance(check.settings, FormalSettings):
                raise places.error(f"`{check.kind}` is not a formal check; use `workbench run`", *check.keys)
        if not checks:
            raise places.error("nothing is required; give `then`, a check such as `monotonic`, or `requirements`")
        settings = [check.settings for check in checks]
        if errors := list(stray_ranges(plan.domain, plan.models.values(), settings, places)):
            raise combined(errors)
        return cls(plan, checks, places, {Path(path).name: sha256(content)})

    @property
    def folder(self) -> Path:
        return Path(self.places.file or "").parent

    def context(self, check: Check, options: Mapping[str, Any], search: Mapping[str, Any]) -> Context:
        return _CallerContext(
            check.models,
            check.domain,
            check.options.model_copy(update=options),
            threads=search.get("threads"),
            map=local_map(search.get("threads")),
            folder=self.folder,
            places=self.places,
            keys=(*check.keys, check.kind),
            search=dict(search),
        )

    def answer(self, check: Check, context: Context) -> Record:
        record = kind_named(check.kind).answer(check.settings, context)
        record.id = "" if check.id == "spec" else check.id
        record.hashes |= self.hashes | {Path(name).name: file_sha256(file) for name, file in context.used.items()}
        return record


def _move(data: dict[str, Any], places: Places, keys: list[str], to: tuple[Key, ...]) -> dict[str, Any]:
    """Take entries out of the top level, and keep their lines for the place that they go to."""
    places.lines.update({(*to, *path): line for path, line in places.lines.items() if path and path[0] in keys})
    return {key: data.pop(key) for key in keys if key in data}


def _expand(data: dict[str, Any], places: Places) -> None:
    """Write the short form out as a plan."""
    if "models" not in data:
        keys = [key for key in ModelDeclaration.model_fields if key != "path"]
        data["models"] = {MODEL: _move(data, places, keys, ("models", MODEL))}
    if "requirements" not in data:
        first = ("requirements", 0)
        if "property" not in data and (short := _move(data, places, ["given", "then"], ("property",))):
            data["property"] = short
        common = [*RunOptions.model_fields, "id", "text"]
        kinds = [key for key in data if key not in (*Plan.model_fields, *common) and is_kind(key)]
        requirement = _move(data, places, [*kinds, *common], first)
        data["requirements"] = [{"id": "spec", "text": "spec", **requirement}] if kinds else []


def _bind(data: dict[str, Any], models: Models, places: Places) -> None:
    declared = data["models"] if isinstance(data["models"], dict) else {}
    if not isinstance(models, Mapping):
        models = {next(iter(declared)) if len(declared) == 1 else MODEL: models}
    for name, source in models.items():
        if name not in declared:
            cause = f"the spec has no model '{name}'; say which one is meant with --network NAME=MODEL.onnx"
            raise places.error(cause, "models")
        path = File(str(source), Path(source)) if isinstance(source, str | Path) else source
        declared[name] = {**(declared[name] if isinstance(declared[name], dict) else {}), "path": path}


def _rank(record: Record) -> tuple[bool, int, int]:
    """The lowest decides the exit status, which ignores what is only measured. Of passes, it is the weakest."""
    strength = WEAKEST_FIRST.index(record.basis) if record.outcome == "holds" else 0
    return not record.required and record.outcome != "error", WORST_FIRST.index(record.outcome), strength


def verify_yaml(
    models: Models, path: FilePath, arithmetic: Arithmetic | None, method: str, options: Options
) -> Verified:
    """The record is that of the worst requirement. Options left at their defaults give way to the spec's own."""
    spec = YamlSpec.read(models, path)
    require_numbered_inputs(spec.plan, spec.checks, spec.places, lambda file: file.content or spec.folder / file.name)
    given = {name: getattr(options, name) for name in ("timeout", "budget", "seed")}
    asked = {name: value for name, value in given.items() if value != getattr(Options, name)}
    asked |= {"arithmetic": arithmetic} if arithmetic else {}
    records: list[Record] = []
    contexts = []
    for check in spec.checks:
        proved = sum(record.outcome == "holds" for record in records)
        progress = options.progress and partial(_report_overall, options.progress, proved, len(spec.checks))
        search = {"falsify": options.falsify, "threads": options.threads, "progress": progress}
        certificates = "store" if options.certify else "off"
        changes = asked if check.options.certificates == "require" else asked | {"certificates": certificates}
        settings = check.settings if method == "auto" else check.settings.model_copy(update={"method": method})
        contexts.append(spec.context(check, changes, search))
        records.append(spec.answer(replace(check, settings=settings), contexts[-1]))
    worst, check, context = min(zip(records, spec.checks, contexts, strict=True), key=lambda each: _rank(each[0]))
    if len(records) > 1:
        keys = ("id", "outcome", "basis", "reason")
        worst.details["requirements"] = [{key: getattr(record, key) for key in keys} for record in records]
    if worst.counterexample and check.kind != "closed_loop":  # a path is not one input of the model
        return Verified(worst, *_in_tensors(worst.counterexample, check, context))
    if all(record.basis == "certified" for record in records):
        return Verified(worst, certificate=_certificate(spec, contexts))
    return Verified(worst)


def _report_overall(progress: Callable[[float], None], proved: int, total: int, share: float) -> None:
    """`share` is that of the requirement in hand, and `proved` counts those before it that hold."""
    progress((proved + share) / total)


def _in_tensors(found: Counterexample, check: Check, context: Context) -> tuple[dict[str, np.ndarray], Counterexample]:
    if check.kind == "vnnlib":
        return input_tensors(import_module(KINDS["vnnlib"]).problem_of(check.settings, context), found), found
    subject = Subject.of(context, getattr(check.settings, "model", None))
    try:
        subject.recode_for_proofs(subject.inputs.codings)
    except UnsupportedModel as refusal:  # for a random output, which the check did not read
        subject.opaque = refusal.cause
    inputs = np.array(found.inputs)
    inputs = round_to(subject.inputs.to_tensor(inputs) if found.units == "plan" else inputs, subject.element_type)
    tensors = feeds({port.name: port for port in subject.onnx.inputs}, inputs)
    return tensors, Counterexample(inputs.tolist(), subject.onnx.replay(inputs).tolist(), "tensor")


def _header(spec: YamlSpec, contexts: Sequence[Context]) -> certificate.Header:
    (spec_hash,) = spec.hashes.values()
    sources = {name: context.source(model.path) for context in contexts for name, model in context.models.items()}
    models = [digest for source in sources.values() for digest in load_model(source).hashes.values()]
    is_real = any(context.options.arithmetic == "real" for context in contexts)
    return certificate.Header(tuple(models), spec_hash, "real" if is_real else "model")


def _certificate(spec: YamlSpec, contexts: Sequence[Context]) -> bytes:
    parts = [archive.with_notes(context.attachments[archive.FILE_NAME], context.searches) for context in contexts]
    return _header(spec, contexts).encode() + certificate.join(parts)


def check_yaml_proof(models: Models, path: FilePath, file: BinaryIO, arithmetic: str | None) -> Record:
    """Each requirement's claims are built again from the spec, and judged by the stored proofs alone."""
    spec = YamlSpec.read(models, path)
    contexts = [spec.context(check, {"arithmetic": arithmetic} if arithmetic else {}, {}) for check in spec.checks]
    offered = certificate.Header.read(file)
    offered.require_covers(_header(spec, contexts))
    records = []
    for check, context, proofs in zip(spec.checks, contexts, certificate.split(file, len(contexts)), strict=True):
        if offered.arithmetic == "model":
            context.options = context.options.model_copy(update={"arithmetic": "model"})
        context.stored = {archive.FILE_NAME: proofs}
        record = spec.answer(check, context)
        if (record.outcome, record.basis) != ("holds", "certified"):
            raise EvidenceError("the stored proofs do not certify it", place=f"requirement {check.id}")
        records.append(record)
    if len(records) > 1:
        records[0].reason = f"All {len(records)} requirements of the spec hold."
        records[0].details["arithmetic"] = offered.arithmetic
        records[0].assumptions = list(dict.fromkeys(each for record in records for each in record.assumptions))
    return records[0]


def yaml_claim(
    models: Models, path: FilePath, arithmetic: str | None, *, premise_only: bool
) -> tuple[Claim, Subject, dict[str, str]]:
    """The claim of a spec's one `property` or `range`, its model, and the hashes of the files."""
    spec = YamlSpec.read(models, path)
    check, *others = spec.checks
    if others or check.kind not in ("property", "range"):
        raise spec.places.error("this command takes a spec with one `property` or one `range`")
    context = spec.context(check, {"arithmetic": arithmetic} if arithmetic else {}, {})
    context.settings = check.settings
    stated = import_module(KINDS[check.kind]).requirement(check.settings, context)
    stated.subject.onnx.network_for(stated.subject.tensors)  # refuses a black box
    claim = (replace(stated, then=NEVER) if premise_only else stated).claim(with_outputs=True)
    return claim, stated.subject, stated.subject.onnx.hashes | spec.hashes
