"""A controller keeps a plant safe, and perhaps brings it to a goal, for some steps or for ever."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property, partial

import numpy as np

from analyses.claims.argument import AllOf, AnyOf, Argument, Premise, Witness
from analyses.claims.loop import ClosedLoop
from analyses.context import Context
from analyses.evidence import Counterexample, Plot, Table
from analyses.formal.antecedents import antecedents
from analyses.formal.display import with_unit
from analyses.formal.examples import find_examples
from analyses.formal.findings import proof_finding
from analyses.formal.kind import read_condition, with_prover
from analyses.formal.loops import display, proofs
from analyses.formal.loops.proofs import Attempt, Flowpipes
from analyses.formal.loops.sampling import check_controller, random_paths, state_array
from analyses.formal.loops.settings import MOST_UNROLLED_STEPS, Settings, loop_of, on_states, written_out
from analyses.formal.loops.tube import reachable, spans_a_step
from analyses.formal.premises import loop_premises
from analyses.formal.prover import Prover
from analyses.formal.verdict import MODEL_CHECKING, MOST_NAMED
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from analyses.proofs.flows.flowpipe import why_unsupported
from specs.expressions.tree import ALWAYS, Operation, negated

SIMULATED_STEPS = 200  # where the requirement is for ever
UNROLLED_STEPS = 20  # likewise, in a last search for a failing path
LONG_HORIZON = 100  # past it, unrolling is tried last
FIRST_PARTS = {False: 500, True: 20}  # a flowpipe's first turn, by whether the commands switch
MOST_GRID_STATES = 4  # with more, `auto` leaves out flowpipes from cells
KEPT_BACK = {"flowpipe": 0.3, "unrolling": 0.3, "induction": 0.8, "abstraction": 0.3}  # shares of the time
SHOWN_RUNS = 12
DISCRETE = "The plant follows its equations exactly, over the reals, at the sampling instants."
CONTINUOUS = (
    "The plant follows its differential equations exactly, over the reals. The controller reads its inputs once a "
    "period, and its outputs take effect at once and hold until the next."
)

Way = tuple[str, Callable[[], Attempt]]  # its name under `using`


@dataclass
class _Check:
    settings: Settings
    loop: ClosedLoop
    context: Context
    prover: Prover

    @property
    def horizon(self) -> int:
        return self.settings.steps or SIMULATED_STEPS

    @cached_property
    def flows(self) -> Flowpipes:
        return Flowpipes(self.loop, self.settings.steps, self.horizon, "flowpipe", self.prover)

    @cached_property
    def has_flowpipes(self) -> bool:
        why = why_unsupported(self.flows.claim.flow)
        if why and (self.loop.plant.continuous or self.settings.using == "flowpipe"):
            raise self.context.error(why)
        return not why

    def ways(self) -> list[Way]:
        """In the order in which they are tried. A flowpipe's second turn takes up its first."""
        loop, steps, prover, flows = self.loop, self.settings.steps, self.prover, self.flows
        switches = bool(loop.plant.commands) or flows.claim.flow.sample.jumps
        splits = self.has_flowpipes and (steps is not None or loop.goal is not None)
        first: list[Way] = [("flowpipe", partial(flows.split, FIRST_PARTS[switches]))] * splits
        second: list[Way] = [("flowpipe", flows.split)] * splits
        few = len(loop.initial) <= MOST_GRID_STATES or self.settings.using == "abstraction" or not splits
        grid: list[Way] = [("abstraction", flows.grid)] * (self.has_flowpipes and few)
        if loop.plant.continuous:
            return [*first, *grid, *second] if switches and grid else [*second, *grid]
        others = grid
        if loop.is_timeless:
            others = [("abstraction", partial(proofs.abstract, loop, steps, self.horizon, self.context, prover))]
        if loop.is_timeless and loop.goal is None:
            invariant, given = loop.safe, self.settings.invariant
            if given is not None:
                invariant = Operation("and", (invariant, on_states(given, loop.plant, self.context, "invariant")))
            others.insert(0, ("induction", partial(proofs.induct, loop, invariant, prover)))
        if steps is None or steps > MOST_UNROLLED_STEPS:
            return [*first, *others, *second]
        unrolling: Way = "unrolling", partial(proofs.unroll, loop, steps, prover)
        if steps > LONG_HORIZON or switches:
            return [*first, *others, *second, unrolling]
        return [*first, unrolling, *others, *second]

    def attempts(self) -> Iterator[Attempt]:
        loop, steps, prover = self.loop, self.settings.steps, self.prover
        chosen = [way for way in self.ways() if self.settings.using in ("auto", way[0])]
        if loop.plant.continuous or self.horizon > MOST_UNROLLED_STEPS:
            yield self.flows.simulate()
        else:
            yield proofs.simulate(loop, self.horizon, self.context, prover, arrive=steps is not None)
        unrolls_last = steps is None and not loop.plant.continuous
        for way in chosen:
            takes_all = (way is chosen[-1] and not unrolls_last) or (loop.plant.continuous and way[0] == "flowpipe")
            with prover.keeping_back(0 if takes_all else KEPT_BACK[way[0]]):
                attempt = way[1]()
            yield attempt
        if unrolls_last:
            yield proofs.unroll_start(loop, UNROLLED_STEPS, prover)

    def decide(self) -> Attempt:
        """The first attempt that decides, perhaps by a claim that it shares with a later one; or else all of them."""
        tried: list[Attempt] = []
        for attempt in self.attempts():
            tried = [*(each for each in tried if each.argument is not attempt.argument), attempt]
            if decisive := next((each for each in tried if self.prover.standing(each.argument).is_final), None):
                return decisive
        return Attempt(AnyOf([each.argument for each in tried]), "model checking", tried[-1].values)

    def triggers(self) -> Iterator[Premise]:
        """Some path meets each antecedent in `safe` and `at_end`. This looks for those paths too."""
        for key, text in (("safe", self.settings.safe), ("at_end", self.settings.at_end)):
            for condition in antecedents(ALWAYS, read_condition(text, self.context, key)) if text else ():
                if condition == ALWAYS:
                    continue
                avoided = negated(written_out(condition, self.loop.plant))
                safe, at_end = (avoided, None) if key == "safe" else (ALWAYS, avoided)
                place = f"'{condition}'" + " at the end" * (key == "at_end")
                name = f"path to {condition}" if key == "safe" else f"path that ends at {condition}"
                denial = self._avoidance(replace(self.loop, safe=safe, at_end=at_end), name)
                unfound = f"No path was found that meets {place}"
                yield Premise(denial, f"No path meets {place}" if self.settings.steps else unfound, unfound)

    def _avoidance(self, avoiding: ClosedLoop, name: str) -> Argument:
        prover, steps, at_end = self.prover, self.settings.steps, avoiding.at_end is not None
        if avoiding.plant.continuous or self.horizon > MOST_UNROLLED_STEPS:
            flows = Flowpipes(avoiding, None if avoiding.goal else steps, self.horizon, name, prover)
            prover.find_example(flows.claim, flows.simulator.failing(), finder=flows.splitter)
            return flows.claim
        short, path, _ = proofs.simulated_claim(avoiding, self.horizon, self.context, name, arrive=at_end)
        denial = [short]
        if prover.find_example(short, [path]).status != "violated":
            denial.append(avoiding.bounded_claim(steps or UNROLLED_STEPS, arrive=at_end).named(f"any {name}"))
            prover.find_example(denial[-1])
        return AllOf(denial)

    def when(self, step: Fraction | int) -> str:
        return f"time {with_unit(step * self.loop.plant.period)}" if self.loop.plant.continuous else f"step {step}"

    def guarantee(self) -> str:
        settings, steps, promises = self.settings, self.settings.steps, []
        instants = " at every instant" * self.loop.plant.continuous
        if settings.reach is not None:
            within = "" if steps is None else f" within {steps} steps"
            until = f"keeps '{settings.safe}'{instants} until '{settings.reach}', which it reaches"
            promises.append((f"reaches '{settings.reach}'" if settings.safe is None else until) + within)
        elif settings.safe is not None:
            span = "for ever" if steps is None else f"up to {self.when(steps)}" if instants else f"for {steps} steps"
            promises.append(f"keeps '{settings.safe}'{instants} {span}")
        if settings.at_end is not None:
            promises.append(f"meets '{settings.at_end}' at {self.when(self.horizon)}")
        return f"Every path from the initial region {', and '.join(promises)}."

    def failure(self, path: Witness, steps: int) -> tuple[str, Table, list[float]]:
        """What goes wrong on a path, the path until then, and its last state."""
        loop, count = self.loop, len(self.loop.initial)
        if loop.plant.continuous:
            breach = self.flows.claim.breach(path)
            assert breach  # or the path would be no witness
            key, end = str(breach.requirement), breach.time / loop.plant.period
            table = display.breach_table(loop, path, steps, breach, self.flows.simulator.substeps)
        else:
            step, unsafe = loop.failure(path, steps) or (steps, False)
            key, end = "safe" if unsafe else "at_end" if loop.goal is None else "reach", Fraction(step)
            table = display.path_table(loop, path, steps, step)
        first, last = ([float(value or 0) for value in table.rows[row][1 : 1 + count]] for row in (0, -1))

        def named(state: list[float]) -> str:
            pairs = zip(loop.plant.states[:MOST_NAMED], state, strict=False)
            return ", ".join(f"{name} = {with_unit(value)}" for name, value in pairs)

        what = f"is not reached in {end} steps" if key == "reach" else f"fails at {self.when(end)}"
        return f"From {named(first)}, '{getattr(self.settings, key)}' {what}: {named(last)}.", table, last

    def plots(self, attempt: Attempt, path: Witness | None, steps: int) -> list[Plot]:
        loop, context, flows = self.loop, self.context, self.flows
        paths = random_paths(loop, steps, SHOWN_RUNS, context.options.seed)
        paths = np.vstack([paths, np.array(path, dtype=float)]) if path else paths

        def shown_runs() -> np.ndarray:
            shown = spans_a_step(steps) if loop.plant.continuous else 1
            substeps = max(shown, flows.simulator.substeps)
            return state_array(loop, paths, steps, substeps)[:, :: substeps // shown]

        def bounds() -> np.ndarray | None:
            if flows.splitter.is_done and flows.splitter.tube:
                return flows.splitter.tube.bounds
            if flows.gridder.boxes is not None or not self.has_flowpipes:
                return None
            return reachable(replace(flows.claim.flow, steps=steps), loop.controller.arithmetic, runs)

        def cells() -> np.ndarray | None:
            return None if flows.gridder.boxes is None else display.covering(flows.gridder.boxes)

        runs, tube, boxes = np.array(context.recall("shown runs", shown_runs), dtype=float), None, None
        if attempt.structure:
            boxes = display.cell_boxes(attempt.structure)
        elif not path:
            tube, boxes = context.recall("reachable", bounds), context.recall("reachable cells", cells)
        arrays = (None if each is None else np.array(each, dtype=float) for each in (tube, boxes))
        return display.plots(loop, runs, steps, *arrays, failing=bool(path))


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    loop = loop_of(settings, context)
    check_controller(loop, context.options.seed)
    check = _Check(settings, loop, context, prover)
    attempt = check.decide()
    standing, needed = prover.standing(attempt.argument), loop_premises(loop, settings.steps)
    if standing.status in ("holds", "rounding") and find_examples(prover, needed):
        needed += check.triggers()
    path, steps = standing.witness, attempt.steps or settings.steps or UNROLLED_STEPS
    violated, table, last = check.failure(path, steps) if path else ("", None, [])
    start = f"The first {UNROLLED_STEPS} steps are proved safe." if "safe_steps" in attempt.values else ""
    finding = proof_finding(
        context,
        prover,
        attempt.argument,
        *loop.plant.models.values(),
        holds=check.guarantee(),
        violated=violated,
        unsettled=start,
        premises=needed,
    )
    finding.clause, finding.method = MODEL_CHECKING, attempt.method
    finding.assumptions.append(CONTINUOUS if loop.plant.continuous else DISCRETE)
    finding.values |= attempt.values | ({"steps": settings.steps} if settings.steps else {})
    if path and table:
        finding.counterexample = Counterexample(list(map(float, path)), last, "plan")
        finding.values["failing_time" if loop.plant.continuous else "failing_step"] = float(table.rows[-1][0] or 0)
        finding.tables.append(table)
    finding.plots = check.plots(attempt, path, steps)
    return finding


KIND = Kind(Settings, with_prover(assess))
