"""Answers every requirement of a plan, from the cache where it can."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from analyses.kinds import KINDS
from specs.plan.settings import files_in
from workbench.executors.base import Executor, Task, WorkerLost
from workbench.executors.choice import choose_executor
from workbench.pipeline.cache import Cache
from workbench.pipeline.draft import Draft
from workbench.pipeline.inputs import Inputs
from workbench.pipeline.jobs import Job, Result, failure, is_timed
from workbench.pipeline.plan import Check, LoadedPlan
from workbench.pipeline.reliance import Reliance, watched_answer

Progress = Callable[[int, int, Check, Result], None]  # how many are done, of how many, and the latest


@dataclass(frozen=True)
class Runner:
    executor: Executor
    cache: Cache | None
    allow_code: bool
    progress: Progress | None

    def results(self, loaded: LoadedPlan, inputs: Inputs, copies: Draft) -> list[Result]:
        """In the plan's order. Each is cached as it arrives, so that a stopped run loses only the unfinished ones."""
        results: dict[int, Result] = {}
        for index, result in self._as_finished(loaded, inputs, copies):
            results[index] = result
            if self.progress:
                self.progress(len(results), len(loaded.checks), loaded.checks[index], result)
        copies.require_unchanged(copies.hashes)
        if self.cache:
            self.cache.prune()
        if inputs.problems and not any(result.error for result in results.values()):
            _refuse_unbound(loaded, inputs)
        return [results[index] for index in range(len(loaded.checks))]

    def _as_finished(self, loaded: LoadedPlan, inputs: Inputs, copies: Draft) -> Iterator[tuple[int, Result]]:
        shared: dict[int, Task] = {}
        alone: dict[int, Task] = {}
        for index, check in _in_order_of_work(loaded.checks):
            cached, sealed = self.cache.load(check) if self.cache else (None, False)
            if cached and sealed:
                yield index, cached
            else:
                job = Job.of(check, loaded, inputs, allow_code=self.allow_code)
                (alone if is_timed(check.kind) else shared)[index] = Task(replace(job, cached=cached), job.copies)
        for executor, tasks in ((self.executor, shared), (choose_executor(1), alone)):
            indices = list(tasks)
            for position, answered in executor(watched_answer, list(tasks.values()), copies.folder) if tasks else ():
                check = loaded.checks[indices[position]]
                result, reliance = (
                    (failure(answered, check), Reliance.FILES) if isinstance(answered, WorkerLost) else answered
                )
                copies.require_unchanged(tasks[indices[position]].files)
                if self.cache:
                    self.cache.store(check, result, reliance)
                yield indices[position], result


def _refuse_unbound(loaded: LoadedPlan, inputs: Inputs) -> None:
    """No check missed the file, but evidence that names a model must have its hash."""
    named = [*files_in(loaded.plan.models, ("models",)), *(entry for check in loaded.checks for entry in check.files())]
    keys, file = next((keys, file) for keys, file in named if file.name in inputs.problems)
    raise inputs.problem(file.name, loaded.places, keys)


def _in_order_of_work(checks: list[Check]) -> list[tuple[int, Check]]:
    """The first check's relatives go last: while it compiles their kernels, other workers have other things to do."""
    families = [KINDS.get(check.kind, "").rsplit(".", 1)[0] for check in checks]
    return sorted(enumerate(checks), key=lambda entry: entry[0] > 0 and families[entry[0]] == families[0])
