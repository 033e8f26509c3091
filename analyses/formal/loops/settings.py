"""The settings of `closed_loop`, and the loop that they state."""

from collections import defaultdict
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from analyses.binding.readings import refuse_misreadings
from analyses.claims.loop import ClosedLoop
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.formal.kind import FormalSettings, read_condition
from analyses.plant import TIME, Plant, PlantSettings
from specs.errors import suggest
from specs.expressions.tree import ALWAYS, Expression, Number, require_known, substitute
from specs.plan.models import Ranges
from specs.plan.settings import Stricter

MOST_STEPS = 10_000
MOST_UNROLLED_STEPS = 1000


class Settings(FormalSettings, PlantSettings):
    initial: Ranges
    """Each state's range at step 0."""
    parameters: Ranges = {}
    """Each has one unknown value in its range, throughout a path."""
    safe: Annotated[str | None, Stricter.NARROWER] = None
    """A condition on the states for every step or, with `ode`, every instant, up to and including any arrival."""
    reach: str | None = None
    """A goal that every path must be in at some step."""
    at_end: Annotated[str | None, Stricter.NARROWER] = None
    """A condition on the states after the last step."""
    steps: int | None = Field(None, ge=1, le=MOST_STEPS)
    """Without it, the requirement is for ever."""
    invariant: Annotated[str | None, Stricter.NEUTRAL] = None
    """A further condition that k-induction proves along with `safe`. Together they must bound every state."""
    using: Annotated[Literal["auto", "flowpipe", "unrolling", "induction", "abstraction"], Stricter.NEUTRAL] = "auto"


def written_out(condition: Expression, plant: Plant[Subject]) -> Expression:
    """With the plant's definitions and constants in place of their names."""
    for name in reversed(plant.order):
        if name in plant.definitions and name not in plant.commands:
            condition = substitute(condition, {name: plant.definitions[name]})
    return substitute(condition, {name: Number(value) for name, value in plant.constants.items()})


def on_states(text: str, plant: Plant[Subject], context: Context, key: str) -> Expression:
    condition = written_out(read_condition(text, context, key), plant)
    with context.at(key):
        require_known(condition, plant.states + [TIME] * plant.has_clock, "state")
    return condition


def loop_of(settings: Settings, context: Context) -> ClosedLoop:
    controller, watching = Subject.of(context, settings.model), settings.fallback and settings.fallback.monitor
    monitor = Subject.of(context, watching) if watching else None
    plant = Plant.of(_with_parameters_as_states(settings, context), controller, context, monitor=monitor)
    states = [name for name in plant.states if name not in settings.parameters]
    if unknown := [name for name in settings.initial if name not in states]:
        raise context.error(f"unknown state '{unknown[0]}'; {suggest(unknown[0], states)}", "initial", unknown[0])
    if missing := [name for name in states if name not in settings.initial]:
        raise context.error(f"state '{missing[0]}' has no initial range", "initial")
    texts = {"safe": settings.safe, "reach": settings.reach, "at_end": settings.at_end}
    safe, goal, at_end = (None if text is None else on_states(text, plant, context, key) for key, text in texts.items())
    initial = [{**settings.initial, **settings.parameters}[name] for name in plant.states]
    loop = ClosedLoop(plant, controller, initial, safe or ALWAYS, goal, at_end)
    _refuse_mismatches(settings, loop, context)
    starts = defaultdict[str, ArrayLike](tuple, zip(plant.states, np.array(initial, float), strict=True))
    with context.at():
        for expression in (*loop.conditions, *plant.definitions.values(), *plant.updates.values()):
            refuse_misreadings(expression, starts)
    return loop


def _with_parameters_as_states(settings: Settings, context: Context) -> Settings:
    key, equations = ("ode", settings.ode) if settings.ode else ("next", settings.next)
    if both := [name for name in settings.parameters if name in equations]:
        raise context.error(f"the name '{both[0]}' is used twice", "parameters", both[0])
    steady = {name: "0" if settings.ode else name for name in settings.parameters}
    return settings.model_copy(update={key: equations | steady}) if equations else settings


def _refuse_mismatches(settings: Settings, loop: ClosedLoop, context: Context) -> None:
    using, steps = settings.using, settings.steps
    if settings.safe is settings.reach is settings.at_end is None:
        raise context.error("say what is required, with `safe`, `reach` or `at_end`")
    if loop.at_end is not None and loop.goal is not None:
        raise context.error("a path ends when it arrives, so give `reach` or `at_end`, not both", "at_end")
    if steps is None and not loop.is_timeless:
        raise context.error("`at_end` and `time` need `steps`")
    if loop.plant.continuous and using in ("unrolling", "induction"):
        raise context.error(f"{using} needs `next`, not `ode`", "using")
    if loop.plant.continuous and settings.invariant is not None:
        raise context.error("an invariant serves induction, which needs `next`, not `ode`", "invariant")
    if using == "unrolling" and not 0 < (steps or 0) <= MOST_UNROLLED_STEPS:
        raise context.error(f"unrolling needs `steps`, and at most {MOST_UNROLLED_STEPS:,}", "using")
    if using == "flowpipe" and steps is None and loop.goal is None:
        raise context.error("a flowpipe needs `steps` or `reach`", "using")
    if using == "induction" and (loop.goal is not None or not loop.is_timeless):
        raise context.error("induction proves `safe` alone, not `reach`, `at_end` or anything with `time`", "using")
