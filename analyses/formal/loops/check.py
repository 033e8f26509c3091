"""A controller keeps a plant safe, and perhaps brings it to a goal, for some steps or for ever."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from analyses.binding.readings import refuse_misreadings
from analyses.claims.argument import AllOf, AnyOf, Premise, Witness
from analyses.claims.kripke import Kripke
from analyses.claims.loop import ClosedLoop
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.evidence import Counterexample, Plot, Table
from analyses.formal.antecedents import antecedents
from analyses.formal.display import with_unit
from analyses.formal.examples import find_examples
from analyses.formal.findings import proof_finding
from analyses.formal.kind import FormalSettings, read_condition, with_prover
from analyses.formal.loops import display, proofs
from analyses.formal.loops.proofs import Attempt
from analyses.formal.loops.sampling import check_controller, random_paths, state_array
from analyses.formal.premises import loop_premises
from analyses.formal.prover import Prover
from analyses.formal.verdict import MODEL_CHECKING, MOST_NAMED
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from analyses.plant import Plant, PlantSettings
from specs.errors import suggest
from specs.expressions.tree import ALWAYS, Expression, Number, Operation, negated, require_known, substitute
from specs.plan.models import Ranges
from specs.plan.settings import Stricter

MOST_STEPS = 1000
SIMULATED_STEPS = 200  # where the requirement is for ever
UNROLLED_STEPS = 20  # likewise, in a last search for a failing path
LONG_HORIZON = 100  # past it, unrolling is tried last
KEPT_BACK = {"unrolling": 0.3, "induction": 0.8, "abstraction": 0.3}  # the share of the time that each leaves over
SHOWN_RUNS = 12


class Settings(FormalSettings, PlantSettings):
    initial: Ranges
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


def _written_out(condition: Expression, plant: Plant) -> Expression:
    """With the plant's definitions and constants in place of their names."""
    for name in reversed(plant.order):
        condition = substitute(condition, {name: plant.definitions[name]} if name in plant.definitions else {})
    return substitute(condition, {name: Number(value) for name, value in plant.constants.items()})


def _on_states(text: str, plant: Plant, context: Context, key: str) -> Expression:
    condition = _written_out(read_condition(text, context, key), plant)
    with context.at(key):
        require_known(condition, plant.states, "state")
    return condition


def _loop(settings: Settings, context: Context) -> ClosedLoop:
    controller = Subject.of(context, settings.model)
    plant = Plant.of(settings, controller, context)
    if unknown := [name for name in settings.initial if name not in plant.states]:
        raise context.error(f"unknown state '{unknown[0]}'; {suggest(unknown[0], plant.states)}", "initial", unknown[0])
    if missing := [name for name in plant.states if name not in settings.initial]:
        raise context.error(f"state '{missing[0]}' has no initial range", "initial")
    if settings.using == "unrolling" and settings.steps is None:
        raise context.error("unrolling needs `steps`", "using")
    if settings.using == "induction" and settings.reach is not None:
        raise context.error("induction proves `safe` alone, not `reach`", "using")
    goal = None if settings.reach is None else _on_states(settings.reach, plant, context, "reach")
    initial = [settings.initial[name] for name in plant.states]
    safe = _on_states(settings.safe, plant, context, "safe")
    starts = dict(zip(plant.states, np.array(initial, float), strict=True))
    with context.at():
        for expression in (safe, goal or ALWAYS, *plant.definitions.values(), *plant.updates.values()):
            refuse_misreadings(expression, starts)
    return ClosedLoop(plant, controller, initial, safe, goal)


def _attempts(settings: Settings, loop: ClosedLoop, context: Context, prover: Prover) -> Iterator[Attempt]:
    steps, horizon = settings.steps, settings.steps or SIMULATED_STEPS
    yield proofs.simulate(loop, horizon, context, prover, arrive=steps is not None)
    invariant = loop.safe
    if settings.invariant is not None:
        invariant = Operation("and", (invariant, _on_states(settings.invariant, loop.plant, context, "invariant")))
    ways: dict[str, Callable[[], Attempt]] = {}
    if steps is not None:
        ways["unrolling"] = partial(proofs.unroll, loop, steps, prover)
    if loop.goal is None:
        ways["induction"] = partial(proofs.induct, loop, invariant, prover)
    ways["abstraction"] = partial(proofs.abstract, loop, steps, horizon, context, prover)
    if horizon > LONG_HORIZON and steps is not None:
        ways["unrolling"] = ways.pop("unrolling")  # moves it to the end
    chosen = [name for name in ways if settings.using in ("auto", name)]
    for name in chosen:
        with prover.keeping_back(0 if name == chosen[-1] and steps else KEPT_BACK[name]):
            attempt = ways[name]()
        yield attempt
    if steps is None:
        yield proofs.unroll_start(loop, UNROLLED_STEPS, prover)


def _decide(settings: Settings, loop: ClosedLoop, context: Context, prover: Prover) -> Attempt:
    """The first attempt that decides, perhaps by a claim that it shares with a later one; or else all of them."""
    tried: list[Attempt] = []
    for attempt in _attempts(settings, loop, context, prover):
        tried.append(attempt)
        if decisive := next((each for each in tried if prover.standing(each.argument).is_final), None):
            return decisive
    return Attempt(AnyOf([each.argument for each in tried]), "model checking", tried[-1].values)


def _triggers(settings: Settings, loop: ClosedLoop, context: Context, prover: Prover) -> Iterator[Premise]:
    """Some path meets each antecedent in `safe`. This looks for those paths too."""
    for condition in antecedents(ALWAYS, read_condition(settings.safe, context, "safe")):
        if condition == ALWAYS:
            continue
        avoiding, name = replace(loop, safe=negated(_written_out(condition, loop.plant))), f"path to {condition}"
        horizon = settings.steps or SIMULATED_STEPS
        short, path, _ = proofs.simulated_claim(avoiding, horizon, context, name, arrive=False)
        denial = [short]
        if prover.find_example(short, [path]).status != "violated":
            denial.append(avoiding.bounded_claim(settings.steps or UNROLLED_STEPS, arrive=False).named(f"any {name}"))
            prover.find_example(denial[-1])
        unfound = f"No path was found that meets '{condition}'"
        yield Premise(AllOf(denial), f"No path meets '{condition}'" if settings.steps else unfound, unfound)


def _guarantee(settings: Settings) -> str:
    if settings.reach is None:
        span = "for ever" if settings.steps is None else f"for {settings.steps} steps"
    else:
        span = f"until '{settings.reach}', which it reaches"
        span += "" if settings.steps is None else f" within {settings.steps} steps"
    return f"Every path from the initial region keeps '{settings.safe}' {span}."


def _failure(settings: Settings, loop: ClosedLoop, path: Witness, steps: int) -> tuple[str, Table]:
    """What goes wrong on a path, and the path until then."""
    end, unsafe = loop.failure(path, steps) or (steps, False)
    table = display.path_table(loop, path, steps, end)

    def state(step: int) -> str:
        pairs = zip(loop.plant.states[:MOST_NAMED], table.rows[step][1:], strict=False)
        return ", ".join(f"{name} = {with_unit(float(value or 0))}" for name, value in pairs)

    what = f"'{settings.safe}' fails at step {end}" if unsafe else f"'{settings.reach}' is not reached in {end} steps"
    return f"From {state(0)}, {what}: {state(end)}.", table


def _draw(loop: ClosedLoop, structure: Kripke | None, path: Witness | None, steps: int, context: Context) -> list[Plot]:
    paths = random_paths(loop, steps, SHOWN_RUNS, context.options.seed)
    paths = np.vstack([paths, np.array(path, dtype=float)]) if path else paths
    runs = np.array(context.recall("shown runs", lambda: state_array(loop, paths, steps)), dtype=float)
    bounds = None
    if not (path or structure):
        least, most = np.array(context.recall("reachable", lambda: display.reachable(loop, steps)), dtype=float)
        bounds = least, most
    plots = display.over_time(loop, runs, bounds, bool(path))
    if len(loop.initial) > 1 and (sets := structure or bounds):
        plots.insert(0, display.in_the_plane(loop, runs, sets, bool(path)))
    return plots


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    loop = _loop(settings, context)
    check_controller(loop, context.options.seed)
    attempt = _decide(settings, loop, context, prover)
    standing, needed = prover.standing(attempt.argument), loop_premises(loop, settings.steps)
    if standing.status in ("holds", "rounding") and find_examples(prover, needed):
        needed += _triggers(settings, loop, context, prover)
    path, steps = standing.witness, attempt.steps or settings.steps or UNROLLED_STEPS
    violated, table = _failure(settings, loop, path, steps) if path else ("", None)
    start = f"The first {UNROLLED_STEPS} steps are proved safe." if "safe_steps" in attempt.values else ""
    finding = proof_finding(
        context,
        prover,
        attempt.argument,
        loop.controller,
        holds=_guarantee(settings),
        violated=violated,
        unsettled=start,
        premises=needed,
    )
    finding.clause, finding.method = MODEL_CHECKING, attempt.method
    finding.assumptions.append("The plant follows its equations exactly, over the reals, at the sampling instants.")
    finding.values |= attempt.values | ({"steps": settings.steps} if settings.steps else {})
    if path and table:
        last = [float(value or 0) for value in table.rows[-1][1 : 1 + len(loop.initial)]]
        finding.counterexample = Counterexample(list(map(float, path)), last, "plan")
        finding.values["failing_step"] = len(table.rows) - 1
        finding.tables.append(table)
    finding.plots = _draw(loop, attempt.structure, path, steps, context)
    return finding


KIND = Kind(Settings, with_prover(assess))
