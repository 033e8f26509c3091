"""A YAML spec for one model: a plan, or the short form of a plan with one requirement."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from analyses.claims.premises import NEVER
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.engine.decision import Options
from analyses.evidence import Counterexample, Record
from analyses.formal import archive
from analyses.formal.kind import FormalSettings
from analyses.kinds import KINDS, kind_module, kind_named
from analyses.proofs import certificate
from encoders.model import load_model
from encoders.network import Network
from encoders.problem import Models
from specs.errors import EvidenceError
from specs.files import FilePath, file_sha256, read_bytes, sha256
from specs.plan.document import LARGEST_DOCUMENT, Key, Places, combined, parse_yaml, validate
from specs.plan.domain import stray_ranges
from specs.plan.models import ModelDeclaration
from specs.plan.options import RunOptions
from specs.plan.schema import Plan
from specs.plan.settings import File
from workbench.api._question import Question
from workbench.executors.base import local_map
from workbench.pipeline.certificate_rule import with_certificate_rule
from workbench.pipeline.plan import Check, check_of, require_numbered_inputs

MODEL = "model"  # the name of the model that the caller gives
WORST_FIRST = ("error", "violated", "inconclusive", "holds")


@dataclass
class _Context(Context):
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
        checks = [check_of(plan, each, places, ("requirements", index)) for index, each in enumerate(plan.requirements)]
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
        return _Context(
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


def _move(data: dict[str, Any], places: Places, keys: list[str], to: tuple[Key, ...]) -> dict[str, Any]:
    """Take entries out of the top level, and keep their lines for the place that they go to."""
    places.lines.update({(*to, *path): line for path, line in places.lines.items() if path and path[0] in keys})
    return {key: data.pop(key) for key in keys if key in data}


def _expand(data: dict[str, Any], places: Places) -> None:
    """Write the short form out as a plan."""
    if "models" not in data:
        keys = [key for key in ModelDeclaration.model_fields if key not in ("path", "description")]
        data["models"] = {MODEL: _move(data, places, keys, ("models", MODEL))}
    if "requirements" not in data:
        first = ("requirements", 0)
        own = _move(data, places, [*KINDS, *RunOptions.model_fields, "id", "text"], first)
        if "property" not in own and (short := _move(data, places, ["given", "then"], (*first, "property"))):
            own["property"] = short
        data["requirements"] = [{"id": "spec", "text": "spec", **own}] if own.keys() & KINDS.keys() else []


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


@dataclass
class YamlAnswer:
    record: Record  # of the worst requirement; `details["requirements"]` lists them all, if there are several
    tensors: dict[str, np.ndarray] | None  # the counterexample's inputs, as the model takes them
    in_tensor_units: Counterexample | None
    certificate: bytes | None = None  # where every requirement is certified


def _rank(record: Record) -> tuple[bool, int]:
    """The lowest decides the exit status, which ignores what is only measured."""
    return not record.required and record.outcome != "error", WORST_FIRST.index(record.outcome)


def verify_yaml(models: Models, path: FilePath, method: str, options: Options, arithmetic: str | None) -> YamlAnswer:
    """Options that the caller left at their defaults give way to the spec's own."""
    spec = YamlSpec.read(models, path)
    require_numbered_inputs(spec.plan, spec.checks, spec.places, lambda file: file.content or spec.folder / file.name)
    given = {name: getattr(options, name) for name in ("timeout", "budget", "seed")}
    asked = {name: value for name, value in given.items() if value != getattr(Options, name)}
    asked |= {"arithmetic": arithmetic} if arithmetic else {}
    search = {"falsify": options.falsify, "threads": options.threads, "progress": options.progress}
    answers = []
    for check in spec.checks:
        certificates = {"certificates": "store" if options.certify else "off"}
        context = spec.context(
            check, asked if check.options.certificates == "require" else asked | certificates, search
        )
        settings = check.settings if method == "auto" else check.settings.model_copy(update={"method": method})
        with context.at():
            record = with_certificate_rule(kind_named(check.kind).answer(settings, context), context.options)
        record.id = "" if check.id == "spec" else check.id
        record.hashes |= spec.hashes | {Path(name).name: file_sha256(file) for name, file in context.used.items()}
        answers.append((record, check, context))
    worst, check, context = min(answers, key=lambda answer: _rank(answer[0]))
    if answers[1:]:
        keys = ("id", "outcome", "basis", "reason")
        worst.details["requirements"] = [{key: getattr(each, key) for key in keys} for each, _, _ in answers]
        if worst.basis == "certified" and any(each.basis != "certified" for each, _, _ in answers):
            worst = replace(worst, basis="proved")
    if not worst.counterexample or check.kind == "closed_loop":  # a path is not one input of the model
        return YamlAnswer(worst, None, None, _certificate(spec, answers) if worst.basis == "certified" else None)
    subject = Subject.of(context, getattr(check.settings, "model", None))
    subject.allow_black_box()
    inputs = np.array(worst.counterexample.inputs)
    if worst.counterexample.units == "plan":
        inputs = subject.inputs.to_tensor(inputs)
    inputs = inputs.astype(subject.element_type)
    found = Counterexample(inputs.tolist(), subject.onnx.replay(inputs).tolist(), "tensor")
    parts = np.split(inputs, np.cumsum([port.size for port in subject.onnx.inputs]))
    ports = zip(subject.onnx.inputs, parts, strict=False)
    return YamlAnswer(worst, {port.name: part.reshape(port.shape).astype(port.dtype) for port, part in ports}, found)


def _header(spec: YamlSpec, contexts: Sequence[Context]) -> certificate.Header:
    (own,) = spec.hashes.values()
    sources = {name: context.source(model.path) for context in contexts for name, model in context.models.items()}
    models = [digest for source in sources.values() for digest in load_model(source).hashes.values()]
    is_real = any(context.options.arithmetic == "real" for context in contexts)
    return certificate.Header(tuple(models), own, "real" if is_real else "model")


def _certificate(spec: YamlSpec, answers: Sequence[tuple[Record, Check, Context]]) -> bytes:
    header = _header(spec, [context for _, _, context in answers])
    parts = [archive.with_notes(context.attachments[archive.FILE_NAME], context.searches) for _, _, context in answers]
    return header.encode() + certificate.join(parts)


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
        record = kind_named(check.kind).answer(check.settings, context)
        if (record.outcome, record.basis) != ("holds", "certified"):
            raise EvidenceError("the stored proofs do not certify it", place=f"requirement {check.id}")
        record.hashes |= spec.hashes | {Path(name).name: file_sha256(file) for name, file in context.used.items()}
        records.append(record)
    if records[1:]:
        records[0].reason = f"All {len(records)} requirements of the spec hold."
        records[0].details["arithmetic"] = offered.arithmetic
        records[0].assumptions = list(dict.fromkeys(each for record in records for each in record.assumptions))
    return records[0]


def yaml_question(models: Models, path: FilePath, arithmetic: str | None, *, premise_only: bool = False) -> Question:
    """The violation of a spec's one `property` or `range` or, with `premise_only`, the inputs that it concerns."""
    spec = YamlSpec.read(models, path)
    check, *others = spec.checks
    if others or check.kind not in ("property", "range"):
        raise spec.places.error("this command takes a spec with one `property` or one `range`")
    context = spec.context(check, {"arithmetic": arithmetic} if arithmetic else {}, {})
    stated = kind_module(check.kind).requirement(check.settings, context)
    claim = (replace(stated, then=NEVER) if premise_only else stated).claim(with_outputs=True)
    subject = stated.subject
    if not claim.query.regions:
        raise spec.places.error("the input region is empty, so the property is vacuous")
    hashes = subject.onnx.hashes | spec.hashes
    assert isinstance(claim.network, Network)  # a black box has not been allowed
    return Question(claim.network, claim.query, subject.arithmetic, list(subject.outputs.names), hashes)
