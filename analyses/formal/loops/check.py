"""A controller keeps a plant safe, and perhaps brings it to a goal, for some steps or for ever."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from analyses.context import Context
from analyses.evidence import Counterexample, Record
from analyses.formal.checks.claim import Witness
from analyses.formal.checks.kind import MODEL_CHECKING, FormalSettings, entry_points, read_condition, start_record
from analyses.formal.checks.prover import UNDECIDED, Answer, Prover
from analyses.formal.checks.subject import Subject, with_unit
from analyses.formal.loops import display, proofs
from analyses.formal.loops.proofs import Attempt
from analyses.formal.loops.sampling import check_controller, random_paths, state_array, worst_path
from analyses.formal.loops.system import System
from analyses.kinds import Kind
from analyses.plant import Plant, PlantSettings
from specs.errors import suggest
from specs.expressions.tree import Expression, Number, Operation, require_known, substitute
from specs.plan.models import Domain
from specs.plan.settings import Stricter

MOST_STEPS = 1000
SIMULATED_STEPS = 200  # where the requirement is for ever
UNROLLED_STEPS = 20  # likewise, in a last search for a failing path
LONG_HORIZON = 100  # past it, unrolling is tried last
KEPT_BACK = {"unrolling": 0.3, "induction": 0.8, "abstraction": 0.3}  # the share of the time that each leaves over
SHOWN_RUNS = 12


class Settings(FormalSettings, PlantSettings):
    initial: Domain
    """Each state's range at step 0."""
    safe: Annotated[str, Stricter.NARROWER]
    """A condition on the states that must hold at every step, up to and including arrival at any goal."""
    reach: str | None = None
    """A goal that every path must arrive at."""
    steps: int | None = Field(None, ge=1, le=MOST_STEPS)
    """Without it, the requirement is for ever."""
    invariant: Annotated[str | None, Stricter.NEUTRAL] = None
    """A further condition that k-induction proves along with `safe`. Together they must bound every state."""
    using: Annotated[Literal["auto", "unrolling", "induction", "abstraction"], Stricter.NEUTRAL] = "auto"


def _on_states(text: str, plant: Plant, context: Context, key: str) -> Expression:
    """A condition, with its definitions and constants written out."""
    condition = read_condition(text, context, key)
    for name in reversed(plant.order):
        condition = substitute(condition, {name: plant.definitions[name]} if name in plant.definitions else {})
    condition = substitute(condition, {name: Number(value) for name, value in plant.constants.items()})
    with context.at(key):
        require_known(condition, plant.states, "state")
    return condition


def _system(settings: Settings, context: Context) -> System:
    controller = Subject.of(context, settings.model)
    plant = Plant.of(settings, controller, context)
    for name in settings.initial.keys() - plant.states:
        raise context.error(f"unknown state '{name}'; {suggest(name, plant.states)}", "initial", name)
    for name in plant.updates.keys() - settings.initial.keys():
        raise context.error(f"state '{name}' has no initial range", "initial")
    if settings.using == "unrolling" and settings.steps is None:
        raise context.error("unrolling needs `steps`", "using")
    if settings.using == "induction" and settings.reach is not None:
        raise context.error("induction proves `safe` alone, not `reach`", "using")
    goal = None if settings.reach is None else _on_states(settings.reach, plant, context, "reach")
    initial = [settings.initial[name] for name in plant.states]
    return System(plant, controller, initial, _on_states(settings.safe, plant, context, "safe"), goal)


def _by_simulation(system: System, horizon: int, arrive: bool, prover: Prover) -> Attempt:
    def find() -> tuple[int, list[float]]:
        path = worst_path(system, horizon, prover.options.seed, arrive=arrive).tolist()
        steps = max(1, (system.failure(path, horizon, arrive=arrive) or (0,))[0])
        return steps, path[: len(system.path_box(steps))]

    steps, path = prover.note("simulated path", find)
    claim = system.bounded_claim(min(steps, horizon), arrive=arrive and steps >= horizon)
    answer = prover.prove("simulated path", claim, seconds=0, suspects=[np.array(path)])
    # The shortened claim can only refute.
    return Attempt(answer if answer.witness else UNDECIDED, "simulation", {"steps": min(steps, horizon)})


def _attempts(settings: Settings, system: System, context: Context, prover: Prover) -> Iterator[Attempt]:
    steps, horizon = settings.steps, settings.steps or SIMULATED_STEPS
    yield _by_simulation(system, horizon, steps is not None, prover)
    invariant = system.safe
    if settings.invariant is not None:
        invariant = Operation("and", (invariant, _on_states(settings.invariant, system.plant, context, "invariant")))
    ways: dict[str, Callable[[], Attempt]] = {}
    if steps is not None:
        ways["unrolling"] = partial(proofs.unroll, system, steps, prover)
    if system.goal is None:
        ways["induction"] = partial(proofs.induct, system, invariant, prover)
    certify = context.options.certificates == "require"
    ways["abstraction"] = partial(proofs.abstract, system, steps, horizon, prover, always_certify=certify)
    if horizon > LONG_HORIZON and steps is not None:
        ways["unrolling"] = ways.pop("unrolling")
    chosen = [name for name in ways if settings.using in ("auto", name)]
    for name in chosen:
        with prover.keeping_back(0 if name == chosen[-1] and steps else KEPT_BACK[name]):
            attempt = ways[name]()
        yield attempt
    if steps is None:
        attempt = proofs.unroll(system, UNROLLED_STEPS, prover, arrive=False)
        attempt.values["safe_steps" if attempt.answer.status == "holds" else "steps"] = UNROLLED_STEPS
        yield attempt if attempt.answer.witness else Attempt(UNDECIDED, attempt.method, attempt.values)


def _failure(settings: Settings, system: System, path: Witness, steps: int, record: Record) -> None:
    end, unsafe = system.failure(path, steps) or (steps, False)
    table = display.path_table(system, path, steps, end)
    count = len(system.initial)

    def state(step: int) -> str:
        pairs = zip(system.plant.states, table.rows[step][1:], strict=False)
        return ", ".join(f"{name} = {with_unit(float(value or 0))}" for name, value in list(pairs)[:6])

    what = f"'{settings.safe}' fails at step {end}" if unsafe else f"'{settings.reach}' is not reached in {end} steps"
    record.reason = f"From {state(0)}, {what}: {state(end)}."
    record.values["failing_step"] = end
    last = [float(value or 0) for value in table.rows[end][1 : 1 + count]]
    record.counterexample = Counterexample(list(map(float, path)), last, "plan")
    record.tables.append(table)


def _draw(record: Record, system: System, attempt: Attempt, steps: int, seed: int) -> None:
    paths, path = random_paths(system, steps, SHOWN_RUNS, seed), attempt.answer.witness
    runs = state_array(system, np.vstack([paths, np.array(path, dtype=float)]) if path else paths, steps)
    bounds = None if path or attempt.structure else display.reachable(system, steps)
    if len(system.initial) > 1 and (sets := attempt.structure or bounds):
        record.plots.append(display.in_the_plane(system, runs, sets, bool(path)))
    record.plots += display.over_time(system, runs, bounds, bool(path))


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    system = _system(settings, context)
    check_controller(system, context.options.seed)
    tried: list[Attempt] = []
    with context.at():
        for attempt in _attempts(settings, system, context, prover):
            tried.append(attempt)
            if attempt.answer.is_final:
                break
    answer: Answer = (
        attempt.answer if attempt.answer.is_final else max((each.answer for each in tried), key=_informative)
    )
    span = "for ever" if settings.steps is None else f"for {settings.steps} steps"
    if settings.reach is not None:
        span = f"until '{settings.reach}', which it reaches" + (
            f" within {settings.steps} steps" * bool(settings.steps)
        )
    holds = f"Every path from the initial region keeps '{settings.safe}' {span}."
    record = start_record(prover, answer, system.controller, holds=holds)
    record.clause, record.method = MODEL_CHECKING, attempt.method if answer.is_final else "model checking"
    record.assumptions.append("The plant follows its equations exactly, over the reals, at the sampling instants.")
    steps = int(attempt.values.pop("steps", settings.steps or UNROLLED_STEPS))
    record.values |= attempt.values | ({"steps": settings.steps} if settings.steps else {})
    if answer.witness and answer.status == "violated":
        _failure(settings, system, answer.witness, steps, record)
    elif "safe_steps" in record.values:
        record.reason += f" The first {UNROLLED_STEPS} steps are proved safe."
    if not prover.rechecking:
        shown = attempt if answer.is_final else Attempt(UNDECIDED, "")
        _draw(record, system, shown, steps, context.options.seed)
    return record


def _informative(answer: Answer) -> bool:
    return answer.status in ("timeout", "rounding")


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
