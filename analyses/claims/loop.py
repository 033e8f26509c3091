"""A closed loop and what is required of it, as paths to simulate and as claims."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from analyses.claims.argument import INDUCTION, AllOf, AnyOf, Argument, Claim, Lazy, Rule, Witness
from analyses.claims.builder import ClaimBuilder
from analyses.claims.subject import Subject
from analyses.claims.terms import Box, constant, term_of
from analyses.plant import TIME, Plant
from encoders.network import Floats
from encoders.precision import coarsest
from specs.expressions.numeric import evaluate
from specs.expressions.tree import Expression, names
from specs.formula import Formula, Linear, all_of, any_of, compare, negation, variables
from specs.query import Row

State = list[Linear]


def _or_undefined(builder: ClaimBuilder, failure: Formula) -> Formula:
    """Only a failure that depends on computed values makes a proof bound the plant, and so show it to be defined."""
    is_computed = max(variables(failure), default=0) > len(builder.inputs)
    return failure if is_computed else any_of([failure, builder.undefined()])


@dataclass
class ClosedLoop:
    """A path is its initial state and then each step's disturbances, in one flat list."""

    plant: Plant[Subject]
    controller: Subject
    initial: Box
    safe: Expression  # over the states and the time alone, as are the others
    goal: Expression | None
    at_end: Expression | None = None

    @property
    def conditions(self) -> list[Expression]:
        return [each for each in (self.safe, self.goal, self.at_end) if each is not None]

    @property
    def is_timeless(self) -> bool:
        """Whether neither the plant nor the requirement can tell one step from another."""
        used = [*self.plant.equations_use(), *(name for each in self.conditions for name in names(each))]
        return self.at_end is None and not (self.plant.has_clock and TIME in used)

    @property
    def noise(self) -> Box:
        return list(self.plant.disturbances.values())

    @property
    def element_type(self) -> type[np.floating]:
        """That of the model which overflows first."""
        return coarsest(model.element_type for model in self.plant.models.values())

    def sampled_terms(self, values: Mapping[str, Linear]) -> list[Linear]:
        """The outputs and commands that the equations use."""
        used = set(self.plant.equations_use())
        return [values[name] for name in self.plant.sampled if name in used]

    def path_box(self, steps: int) -> Box:
        return [*self.initial, *list(self.noise) * steps]

    def unroll(self, steps: int, *, choose_noise: bool = True) -> tuple[ClaimBuilder, list[State]]:
        """The states at each step. Disturbances are inputs or, so that few inputs remain to split, mere slack."""
        chosen = list(self.plant.disturbances) * steps if choose_noise else []
        builder = ClaimBuilder([*self.plant.states, *chosen], self.element_type, real=True)
        assert not self.plant.continuous
        count, width = len(self.initial), len(self.noise)
        fixed = {name: constant(value) for name, value in self.plant.constants.items()}
        states = [builder.inputs[:count]]
        noise = builder.inputs[count:] if choose_noise else builder.anywhere(list(self.noise) * steps)
        for step in range(steps):
            drawn = noise[step * width : (step + 1) * width]
            values = fixed | self._scope(states[-1], step) | dict(zip(self.plant.disturbances, drawn, strict=True))
            following = self.plant.advance(values, builder.term, builder.apply)
            builder.keep(self.sampled_terms(values), following)
            states.append(list(map(term_of, builder.neurons(following))))
        return builder, states

    def _scope(self, state: State, step: int) -> dict[str, Linear]:
        clock = {TIME: constant(step * self.plant.period)} if self.plant.has_clock else {}
        return clock | dict(zip(self.plant.states, state, strict=True))

    def condition(
        self, builder: ClaimBuilder, expression: Expression, state: State, step: int = 0, *, negate: bool = False
    ) -> Formula:
        """Induction and abstraction give no step, and so are only for a loop that `is_timeless`."""
        return builder.condition(expression, self._scope(state, step), negate=negate)

    def margins(self, builder: ClaimBuilder, state: State) -> list[Linear]:
        """Above 0 only where the state is safe, and only where it is in the goal."""
        safe = builder.margin(self.condition(builder, self.safe, state))
        return [safe, constant(-1) if self.goal is None else builder.margin(self.condition(builder, self.goal, state))]

    def bounded_claim(self, steps: int, *, choose_noise: bool = True, arrive: bool = True) -> Claim:
        """No path is unsafe within so many steps and before the goal. With `arrive`, each ends as it must.

        This is bounded model checking (Biere et al., 1999): for no t is x_t unsafe with no x_s, s < t, in the goal.
        """
        builder, states = self.unroll(steps, choose_noise=choose_noise)
        failures: list[Formula] = []
        on_the_way: list[Formula] = []
        for step, state in enumerate(states):
            failures.append(all_of([*on_the_way, self.condition(builder, self.safe, state, step, negate=True)]))
            if self.goal is not None:
                there = self.condition(builder, self.goal, state, step)
                away = negation(there) if isinstance(there, Row) else compare("<=", builder.margin(there), {})
                on_the_way.append(away)  # one row a step, as the cases would multiply otherwise
        if self.goal is not None and arrive:
            failures.append(all_of(on_the_way))
        if self.at_end is not None and arrive:
            failures.append(self.condition(builder, self.at_end, states[-1], steps, negate=True))
        paths = builder.within(self.path_box(steps if choose_noise else 0))
        violation = all_of([paths, _or_undefined(builder, any_of(failures))])
        if not choose_noise:
            return builder.claim(violation)
        return builder.claim(violation, lambda path: self.failure(path, steps, arrive=arrive) is not None)

    def by_unrolling(self, steps: int, *, arrive: bool = True) -> Argument:
        """With disturbances, first as a lemma in which they are slack."""

        def paths(name: str, choose_noise: bool) -> Claim:
            return self.bounded_claim(steps, choose_noise=choose_noise, arrive=arrive).named(name)

        lemmas = [Lazy(partial(paths, "paths under any noise", False))] if self.noise else []
        return AnyOf([*lemmas, Lazy(partial(paths, "paths", True))])

    def by_induction(self, invariant: Expression, depth: int) -> tuple[Claim, Argument]:
        """The step of k-induction (Sheeran et al., 2000), and the whole argument. The invariant I implies `safe`.

        Base: I(x_0), ..., I(x_k-1) on every path from the initial region. Step: they imply I(x_k) on any path at all.
        """
        assert self.is_timeless
        builder, states = self.unroll(depth - 1)
        broken = any_of(self.condition(builder, invariant, state, negate=True) for state in states)
        base = builder.claim(all_of([builder.within(self.path_box(depth - 1)), broken]))
        builder, (*before, last) = self.unroll(depth)
        ranges = builder.within([*[None] * len(self.initial), *list(self.noise) * depth])
        held = [self.condition(builder, invariant, state) for state in before]
        lost = _or_undefined(builder, self.condition(builder, invariant, last, negate=True))
        step = builder.claim(all_of([ranges, *held, lost])).named(f"induction step {depth}")
        return step, Rule(INDUCTION, AllOf([step, base.named(f"induction base {depth}")]))

    def simulate(self, paths: Floats | Sequence[Witness], steps: int, substeps: int = 0) -> dict[str, Floats]:
        flat, count = np.array(paths, dtype=float), len(self.initial)
        drawn = flat[:, count:].reshape(len(flat), steps, len(self.noise))
        return self.plant.simulate(flat[:, :count], drawn, substeps=substeps)

    def failure(self, path: Witness, steps: int, *, arrive: bool = True) -> tuple[int, bool] | None:
        """The step at which a simulated path breaks the requirement, and whether it is by being unsafe."""
        signals = {name: values[0] for name, values in self.simulate([path], steps).items()}
        signals |= {TIME: self.plant.times(steps)} if self.plant.has_clock else {}
        safe = np.broadcast_to(evaluate(self.safe, signals), steps + 1)
        there = np.broadcast_to(self.goal is not None and evaluate(self.goal, signals), steps + 1)
        end = int(there.argmax()) if there.any() else steps
        if not safe[: end + 1].all():
            return int(safe.argmin()), True
        if self.at_end is not None:
            there = np.broadcast_to(evaluate(self.at_end, signals), steps + 1)[-1:]
        return (steps, False) if self.conditions[1:] and arrive and not there.any() else None
