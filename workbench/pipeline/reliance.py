"""Finds how far an answer relies on the plan's models, by watching what the check asks for.

The record's hashes do not tell: a check may look at a model only to see whether it could have run it.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, cast

from workbench.executors.base import Workplace
from workbench.pipeline.jobs import Job, Located, Result, answer


class Reliance(IntEnum):
    NOTHING = 0
    DECLARATIONS = 1
    FILES = 2  # and the declarations


@dataclass(eq=False)
class _Watched(Mapping[str, Any]):
    entries: Mapping[str, Any]
    fetched: set[str] = field(default_factory=set)
    is_read: bool = False

    def __getitem__(self, key: str) -> Any:
        self.fetched.add(key)
        return self._read()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._read())

    def __len__(self) -> int:
        return len(self._read())

    def _read(self) -> Mapping[str, Any]:
        self.is_read = True
        return self.entries


def watched_answer(job: Job, place: Workplace) -> tuple[Result, Reliance]:
    models, located = _Watched(job.check.models), _Watched(job.located)
    result = answer(replace(job, check=replace(job.check, models=models), located=cast(Located, located)), place)
    if located.fetched - {file.name for _, file in job.check.files(with_models=False)}:
        return result, Reliance.FILES
    return result, Reliance.DECLARATIONS if models.is_read else Reliance.NOTHING
