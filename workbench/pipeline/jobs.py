"""One requirement as a piece of work that any process can do, given the bundle's copies of its files."""

import json
import os
import posixpath
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Literal

from analyses.agreement import differences
from analyses.context import Context
from analyses.evidence import Record
from analyses.kinds import kind_named
from reports.clauses import UNKNOWN_CLAUSE, usual_clause
from specs.errors import InputError, WorkbenchError
from specs.memory import OUT_OF_MEMORY, out_of_memory
from specs.plan.document import Places
from workbench.executors.base import Workplace
from workbench.pipeline.evidence_file import Json
from workbench.pipeline.inputs import Inputs
from workbench.pipeline.plan import Check, LoadedPlan

Located = dict[str, dict[str, str] | InputError]  # for each pattern, the copy of each file, or why there is none


@dataclass
class Result:
    record: Json
    attachments: dict[str, bytes] = field(default_factory=dict)
    used: list[str] = field(default_factory=list)  # the names of the files that were read
    seconds: float = 0.0
    error: Literal["input", "internal"] | None = None
    reused: str | None = None  # when it was first computed, if that was in an earlier run
    ran_code: bool = False
    self_test: list[Json] = field(default_factory=list)  # what the process that answered had passed


@dataclass(frozen=True)
class Job:
    check: Check
    places: Places
    folder: str  # the plan's, in the bundle
    located: Located
    copies: list[str]  # all that it may read
    allow_code: bool = False
    cached: Result | None = None  # an entry without our seal

    @classmethod
    def of(cls, check: Check, loaded: LoadedPlan, inputs: Inputs, *, allow_code: bool = False) -> "Job":
        places = loaded.places.under(check.keys, *(("models", name) for name in check.models))
        places = replace(places, file=places.file and loaded.path.name)  # a record names no local folder
        located: Located = {}
        for keys, file in check.files():
            if file.name in inputs.patterns:
                located[file.name] = {name: inputs.files[name]["copy"] for name in inputs.patterns[file.name]}
            else:
                located[file.name] = inputs.problem(file.name, places, keys)
        copies = [inputs.files[name]["copy"] for name in inputs.with_side_files(inputs.names(located))]
        return cls(check, places, posixpath.dirname(inputs.plan_copy), located, copies, allow_code)

    def context(self, place: Workplace, stored: dict[str, bytes] | None = None) -> Context:
        """With `stored` attachments, for a recheck."""
        check = self.check
        return Context(
            models=check.models,
            domain=check.domain,
            options=check.options,
            allow_code=self.allow_code,
            second_opinion=True,
            threads=place.threads,
            map=place.map,
            cluster=place.cluster,
            folder=place.root / self.folder,
            locate=partial(_locate, self.located, place.root),
            text=check.text,
            doubt=check.doubt,
            places=self.places,
            keys=(*check.keys, check.kind),
            stored=stored,
        )


def _locate(located: Located, root: Path, pattern: str) -> dict[str, Path]:
    if isinstance(copies := located[pattern], InputError):
        raise copies
    return {name: root / copy for name, copy in copies.items()}


def failure(error: BaseException, check: Check | None = None) -> Result:
    if out_of_memory(error):
        error = WorkbenchError(f"The check {OUT_OF_MEMORY}.")
    is_input = isinstance(error, InputError)
    known = isinstance(error, WorkbenchError)
    reason = str(error) if known else f"internal error: {type(error).__name__}: {error}"
    clause = usual_clause(check.kind, check.settings) if check else UNKNOWN_CLAUSE
    return Result(Record("error", "none", clause, reason).to_json(), error="input" if is_input else "internal")


def answer(job: Job, place: Workplace) -> Result:
    """The cached result if it stands up to a recheck, or else a new one. A check's failure becomes a record."""
    from analyses.known_answers import require_passed

    self_test = require_passed()
    if job.cached is not None:
        with suppress(Exception):  # however a cached result fails, computing it again is right
            context = replace(job.context(place, job.cached.attachments), allow_code=False)
            record = rebuild(job, context, place)
            if not context.unrepeated and not any(differences(job.cached.record, record)):
                return replace(job.cached, record=record, used=list(context.used), self_test=self_test)
    started, context = time.perf_counter(), job.context(place)
    try:
        result = Result(rebuild(job, context, place), context.attachments)
    except (Exception, SystemExit) as error:  # a user's simulator may call sys.exit(0)
        if os.environ.get("WORKBENCH_DEBUG") and not isinstance(error, WorkbenchError):
            raise
        result = failure(error, job.check)
        result.record = _without_places(result.record, context.folder, place.root)
    seconds = time.perf_counter() - started
    return replace(result, used=list(context.used), seconds=seconds, ran_code=context.ran_code, self_test=self_test)


def rebuild(job: Job, context: Context, place: Workplace) -> Json:
    record = kind_named(job.check.kind).answer(job.check.settings, context)
    return _without_places(record.to_json(), context.folder, place.root)


def _without_places(record: Json, *folders: Path) -> Json:
    """A record names files as the plan does, wherever their copies lay."""
    text = json.dumps(record)
    for folder in folders:
        text = text.replace(json.dumps(f"{folder}{os.sep}")[1:-1], "")
    return dict(json.loads(text))


def is_timed(kind: str) -> bool:
    return kind_named(kind).timed
