"""What a check is given beside its own settings."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from analyses.evidence import Record, plain
from analyses.parallel import Cluster, Map
from specs.errors import EvidenceError, InputError, suggest
from specs.files import file_sha256
from specs.locate import locate
from specs.plan.document import Key, Places
from specs.plan.options import RunOptions
from specs.plan.settings import BaseSettings, File

if TYPE_CHECKING:
    from specs.plan.models import Domain, ModelDeclaration

SEARCHES_FILE, SEARCHES_FORMAT = "searches.json", {"format": "vnv-workbench-searches", "version": 1}


@dataclass
class Context:
    """One requirement's view of the plan. The defaults serve a check that is called from Python."""

    models: Mapping[str, "ModelDeclaration"] = field(default_factory=dict)
    domain: "Domain" = field(default_factory=dict)  # in the engineer's units
    options: RunOptions = field(default_factory=RunOptions)
    allow_code: bool = False  # see `admit_code`
    second_opinion: bool = False  # whether stock rtamt checks temporal formulas unasked, as it does in `run`
    threads: int | None = None  # the cores that this check may use; all by default
    map: Map = map  # spreads parts of the check over cores or machines
    cluster: Cluster | None = None
    search: Mapping[str, Any] = field(default_factory=dict)  # the engine's options that a plan does not have
    folder: Path = Path()
    locate: Callable[[str], Mapping[str, Path]] | None = None  # finds a name's files, where they are not in `folder`
    settings: BaseSettings | None = None  # the check's own, once it is being answered
    text: str = ""  # the requirement in words, for a kind that `reads_text`
    doubt: str = ""  # why the check may no longer answer its requirement, which bars a pass
    places: Places = field(default_factory=Places)
    keys: tuple[Key, ...] = ()  # those that lead from the top of the plan to the check's settings
    attachments: dict[str, bytes] = field(default_factory=dict)
    used: dict[str, Path] = field(default_factory=dict)
    ran_code: bool = False
    bound: dict[str, dict[str, Any]] = field(default_factory=dict)  # see `bind`
    stored: Mapping[str, bytes] | None = None  # in a recheck: the attachments, which take the place of search
    confirmed: list[str] = field(default_factory=list)  # what a recheck checked, such as "certificates checked: 3"
    unrepeated: list[str] = field(default_factory=list)  # why a recheck took a part of the result on trust
    searches: dict[str, Any] = field(default_factory=dict)  # see `recall`

    def model_name(self, name: str | None = None) -> str:
        """That name, if a model has it, or without a name that of the plan's only model."""
        if name is None and len(self.models) != 1:
            raise self.error(f"say which model is meant; {suggest('', self.models)}")
        name = next(iter(self.models)) if name is None else name
        if name not in self.models:
            raise self.error(f"unknown model '{name}'; {suggest(name, self.models)}", "model")
        return name

    def model_error(self, name: str, cause: str, key: str) -> InputError:
        """An error at the plan's line for this key of a model's declaration."""
        return self.places.error(cause, "models", name, key)

    def domain_error(self, cause: str, name: str) -> InputError:
        """An error at the plan's line for this name of the domain."""
        return self.places.error(cause, "domain", name)

    def source(self, file: File) -> Any:
        """The path of one file, or the object that a Python caller gave in its place."""
        found = self.sources([file])
        if len(found) > 1:
            raise self.error(f"'{file.name}' names {len(found)} files, but one is expected")
        return next(iter(found.values()))

    def sources(self, files: Sequence[File]) -> dict[str, Any]:
        """Paths or objects by the name to show for each, with patterns and folders expanded in natural order."""
        found: dict[str, Any] = {}
        for number, file in enumerate(files, 1):
            if file.content is not None:
                found[file.name if len(files) == 1 else f"{file.name} {number}"] = file.content
                continue
            with self.at():
                paths = locate(file.name, self.folder) if self.locate is None else self.locate(file.name)
            self.used.update(paths)
            found.update(paths)
        return found

    def bind(self, role: str, **facts: Any) -> None:
        """Say in the record how a model or a data set was read: names and counts, never its rows or weights.

        `diff` compares these facts, and takes fewer `rows` or `units` (independent ones) for a weaker check.
        """
        self.bound.setdefault(role, {}).update(plain(facts))

    def recall(self, name: str, search: Callable[[], Any]) -> Any:
        """What `search` finds, as JSON data. A recheck gets the stored answer instead, and so rebuilds the same record.

        It is for whatever depends on the clock or the machine. A stored answer may be forged, so it can propose a claim
        or shape a picture, but a verdict that rests on one must add to `unrepeated`.
        """
        if name not in self.searches:
            stored = self._stored_searches
            self.searches[name] = stored[name] if name in stored else plain(search())
        return self.searches[name]

    @cached_property
    def _stored_searches(self) -> Mapping[str, Any]:
        if not self.stored or SEARCHES_FILE not in self.stored:
            return {}
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            content = json.loads(self.stored[SEARCHES_FILE])
            if all(content[key] == value for key, value in SEARCHES_FORMAT.items()):
                return dict(content["found"])
        raise EvidenceError("not a valid record of searches", SEARCHES_FILE)

    def attach_searches(self) -> None:
        if self.searches:
            self.attach(SEARCHES_FILE, json.dumps(SEARCHES_FORMAT | {"found": self.searches}).encode())

    def attach(self, name: str, content: bytes) -> None:
        """Keep a file, such as a certificate, with this requirement's evidence. `recheck` gets it back."""
        if not is_attachment_name(name):
            raise ValueError(f"not a plain file name: {name!r}")
        self.attachments[name] = content

    def admit_code(self, *keys: Key) -> None:
        """Call this before running any code that a plan names. It may read anything, so the result is not cached."""
        self.ran_code = True  # also when refused, so that `recheck` can tell this refusal from others
        if not self.allow_code:
            raise self.error("this runs code that the plan names; if you trust it, give --allow-code", *keys)

    def error(self, cause: str, *keys: Key) -> InputError:
        """An error at the plan's line for these keys of the check's settings."""
        return self.places.error(cause, *self.keys, *keys)

    @contextmanager
    def at(self, *keys: Key) -> Iterator[None]:
        """Put the plan's line for these keys on any `InputError` that names no file of its own."""
        try:
            yield
        except InputError as error:
            if error.file is not None or self.places.file is None:
                raise
            raise self.error(str(error), *keys) from error


def is_attachment_name(name: str) -> bool:
    return re.fullmatch(r"\w[\w.-]*", name, re.ASCII) is not None


def with_files(record: Record, *contexts: Context) -> Record:
    """The record, with the hashes of the files that these contexts read, and what they bound."""
    for context in contexts:
        record.hashes |= {name: file_sha256(path) for name, path in context.used.items()}
        record.bound |= context.bound
    return record
