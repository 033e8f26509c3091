"""Decides a query with a solver: encode a region, replay each solution, and refine the envelopes if it is spurious."""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from analyses.deadline import before
from analyses.engine.bounds import enclosing_lines, neuron_bounds
from analyses.engine.crew import Crew
from analyses.engine.decision import Confirm, Decision, Options
from analyses.engine.replay import representable_box
from encoders.network import Arithmetic, Floats, Network, round_to
from encoders.solvers.condition import Condition
from encoders.solvers.describe import describe, require_encodable
from encoders.solvers.envelopes import Envelopes
from specs.errors import UnsupportedModel
from specs.query import Query, Region


@dataclass
class Allowance:
    """What a solver may use. Its work counts in subproblems, so that a budget ends alike on every machine."""

    deadline: float
    budget: int | None = None
    spent: int = 0

    def left(self) -> float:
        """The work that is left. Having none ends the search, as the deadline does."""
        if (left := math.inf if self.budget is None else self.budget - self.spent) <= 0:
            raise TimeoutError
        return left


# Gives values of a condition's variables, ever deeper inside the violation. None at all is a proof.
Solutions = Callable[[Condition, Allowance], Iterator[list[float]]]


class SolverGaveUp(Exception):
    """The solver stopped without a solution and without a proof."""


def search(solutions: Solutions, network: Network, query: Query, confirm: Confirm, options: Options) -> Decision:
    """Decide each region. Where model arithmetic leaves one open, a proof over the reals makes it `rounding`."""
    refinement = _Refinement(solutions, network, query, confirm, options)
    result = Decision("holds")
    try:
        for region in query.regions:
            found = refinement.decide(region, options.arithmetic)
            if found.status == "undecided" and options.arithmetic == "model":
                real = refinement.decide(region, "real")
                found = Decision("rounding") if real.status == "holds" else real
            if found.status == "violated":
                result = found
                break
            if found.status == "holds":
                result.proved_share += 1 / len(query.regions)
            elif result.status != "undecided":
                result = replace(found, proved_share=result.proved_share)
            if options.progress:
                options.progress(result.proved_share)
    except TimeoutError:
        result.status = "timeout"
    return replace(result, subproblems=refinement.allowance.spent)


class _Refinement:
    def __init__(
        self, solutions: Solutions, network: Network, query: Query, confirm: Confirm, options: Options
    ) -> None:
        self._solutions, self._network, self._query = solutions, network, query
        self._confirm, self._threads, self._deadline = confirm, options.threads, time.monotonic() + options.timeout
        self.allowance = Allowance(self._deadline, options.budget)

    def decide(self, region: Region, arithmetic: Arithmetic) -> Decision:
        try:
            return self._refine(region, arithmetic)
        except (SolverGaveUp, UnsupportedModel) as error:
            return Decision("undecided", note=str(error))

    def _refine(self, region: Region, arithmetic: Arithmetic) -> Decision:
        network, query = self._network, replace(self._query, regions=(region,))
        require_encodable(network)
        crew = Crew(self._threads)
        bound = partial(neuron_bounds, network, region.lower, region.upper, arithmetic, crew=crew)
        bounds = before(self._deadline, bound, partial(crew.stop.fill, 1))
        envelopes = Envelopes(enclosing_lines)
        while True:
            condition = before(self._deadline, partial(describe, network, query, bounds, arithmetic, envelopes))
            values = None
            for values in self._solutions(condition, self.allowance):
                if (point := self._replay(np.array(values)[condition.inputs], region)) is not None:
                    return Decision("violated", counterexample=point)
            if values is None:
                return Decision("holds")
            if not envelopes.refine(condition, values):
                return Decision("undecided", note="the solver's solutions are too near the boundary to replay")

    def _replay(self, real: Floats, region: Region) -> Floats | None:
        element_type = self._network.element_type
        point = np.clip(round_to(real, element_type), *representable_box(region, element_type))
        return point if self._confirm(point) else None
