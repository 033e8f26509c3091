"""A closed loop and what is required of it, as paths to simulate and as graphs to bound."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from analyses.formal.checks.claim import Claim, Witness
from analyses.formal.checks.graph import Graph, constant, term_of
from analyses.formal.checks.subject import Box, Subject
from analyses.plant import Plant
from encoders.network import Floats, Network
from specs.expressions.numeric import evaluate
from specs.expressions.tree import Expression
from specs.formula import Formula, Linear, all_of, any_of, compare, negation, variables
from specs.query import Row

State = list[Linear]


def _or_undefined(graph: Graph, failure: Formula) -> Formula:
    """Only a failure that depends on computed values makes a proof bound the plant, and so show it to be defined."""
    return failure if max(variables(failure), default=0) > len(graph.inputs) else any_of([failure, graph.undefined()])


@dataclass
class System:
    """A path is its initial state and then each step's disturbances, in one flat list."""

    plant: Plant[Subject]
    controller: Subject
    initial: Box
    safe: Expression  # over the states alone, as is the goal
    goal: Expression | None

    @property
    def noise(self) -> Box:
        return list(self.plant.disturbances.values())

    def path_box(self, steps: int) -> Box:
        return [*self.initial, *list(self.noise) * steps]

    def unroll(self, steps: int, *, choose_noise: bool = True) -> tuple[Graph, list[State]]:
        """The states at each step. Disturbances are inputs or, so that few inputs remain to split, mere slack."""
        names = [*self.plant.states, *list(self.plant.disturbances) * steps * choose_noise]
        graph, count, width = Graph(names, self.controller.element_type), len(self.initial), len(self.noise)
        fixed = {name: constant(value) for name, value in self.plant.constants.items()}
        states = [graph.inputs[:count]]
        noise = graph.inputs[count:] if choose_noise else graph.anywhere(list(self.noise) * steps)
        for step in range(steps):
            drawn = noise[step * width : (step + 1) * width]
            values = fixed | self._scope(states[-1]) | dict(zip(self.plant.disturbances, drawn, strict=True))
            following = self.plant.advance(values, graph.term, graph.apply)
            states.append(list(map(term_of, graph.neurons(following))))
        return graph, states

    def _scope(self, state: State) -> dict[str, Linear]:
        return dict(zip(self.plant.states, state, strict=True))

    def condition(self, graph: Graph, expression: Expression, state: State, *, negate: bool = False) -> Formula:
        return graph.condition(expression, self._scope(state), negate=negate)

    def margins(self, graph: Graph, state: State) -> list[Linear]:
        """Above 0 only where the state is safe, and only where it is in the goal."""
        conditions = (self.safe, self.goal)
        return [
            constant(-1) if each is None else graph.margin(self.condition(graph, each, state)) for each in conditions
        ]

    @cached_property
    def margin_network(self) -> Network:
        graph, (state,) = self.unroll(0)
        return graph.network(self.margins(graph, state))

    def bounded_claim(self, steps: int, *, choose_noise: bool = True, arrive: bool = True) -> Claim:
        """No path is unsafe within so many steps and before the goal. With `arrive`, each is at the goal by then."""
        graph, states = self.unroll(steps, choose_noise=choose_noise)
        failures: list[Formula] = []
        on_the_way: list[Formula] = []
        for state in states:
            failures.append(all_of([*on_the_way, self.condition(graph, self.safe, state, negate=True)]))
            if self.goal is not None:
                there = self.condition(graph, self.goal, state)
                # One row a step, as the cases would multiply otherwise.
                on_the_way.append(negation(there) if isinstance(there, Row) else compare("<=", graph.margin(there), {}))
        if self.goal is not None and arrive:
            failures.append(all_of(on_the_way))
        violation = all_of([graph.within(self.path_box(steps * choose_noise)), _or_undefined(graph, any_of(failures))])
        if not choose_noise:
            return graph.claim(violation)
        return graph.claim(violation, lambda path: self.failure(path, steps, arrive=arrive) is not None)

    def induction_claims(self, invariant: Expression, depth: int) -> tuple[Claim, Claim]:
        """The invariant holds at the first `depth` states of a path, and after any `depth` states where it does."""
        graph, states = self.unroll(depth - 1)
        broken = any_of(self.condition(graph, invariant, state, negate=True) for state in states)
        base = graph.claim(all_of([graph.within(self.path_box(depth - 1)), broken]))
        graph, (*before, last) = self.unroll(depth)
        ranges = graph.within([*[None] * len(self.initial), *list(self.noise) * depth])
        held = [self.condition(graph, invariant, state) for state in before]
        return base, graph.claim(
            all_of([ranges, *held, _or_undefined(graph, self.condition(graph, invariant, last, negate=True))])
        )

    def simulate(self, paths: Floats | Sequence[Witness], steps: int) -> dict[str, Floats]:
        flat, count = np.array(paths, dtype=float), len(self.initial)
        return self.plant.simulate(flat[:, :count], flat[:, count:].reshape(len(flat), steps, len(self.noise)))

    def failure(self, path: Witness, steps: int, *, arrive: bool = True) -> tuple[int, bool] | None:
        """The step at which a simulated path breaks the requirement, and whether it is by being unsafe."""
        signals = {name: values[0] for name, values in self.simulate([path], steps).items()}
        safe, there = (
            np.broadcast_to(each is not None and evaluate(each, signals), steps + 1) for each in (self.safe, self.goal)
        )
        end = int(there.argmax()) if there.any() else steps
        if not safe[: end + 1].all():
            return int(safe.argmin()), True
        return (steps, False) if self.goal is not None and arrive and not there.any() else None
