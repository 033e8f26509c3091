"""Checked equations, the sums of products of coefficients that linear ones are, and the network that they induce."""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

import numpy as np

from analyses.traces.conformance.kernels import Terms
from analyses.traces.conformance.program import TIME, Program, assemble
from analyses.traces.conformance.settings import SCORES, THRESHOLD_SIGNALS, Physics
from specs.errors import InputError, suggest
from specs.expressions.linear import NotLinear, linear_in
from specs.expressions.numeric import evaluate
from specs.expressions.parser import parse_arithmetic
from specs.expressions.tree import Expression, Name, Operation, names, require_known
from specs.plan.document import Places

if TYPE_CHECKING:
    import networkx

MOST_TERMS = 1000  # in one entry of A or B, with brackets multiplied out
STREAM_NAMES = (*SCORES, *THRESHOLD_SIGNALS, "informative")
CONSTANT = "1"

Fail = Callable[..., InputError]  # (cause, *keys): the error at those keys of the physics
_AT_KEYS: Fail = Places().error
Product = tuple[float, Counter[str]]  # a number, times each coefficient to its power


@dataclass(frozen=True)
class Link:
    """An entry of A or B: `source`, times `weight`, adds to the rate of change of `state`."""

    source: str
    state: str
    weight: Expression
    products: list[Product]


class Structure:
    """Checked physics. `fail` locates an error in the user's file."""

    def __init__(self, physics: Physics, fail: Fail = _AT_KEYS) -> None:
        self.physics = physics
        self.states = list(physics.equations)
        self.sources = [*self.states, *(physics.inputs or []), CONSTANT]
        _check_names(physics, fail)
        self.rates = self._parsed("equations", fail)
        self.definitions = _in_order(self._parsed("let", fail), fail)
        used = {name for rate in self.rates.values() for name in self._needs(rate)}
        for key, declared in (("coefficients", physics.coefficients), ("inputs", physics.inputs or [])):
            if unused := [name for name in declared if name not in used]:
                raise fail(f"no equation uses '{unused[0]}'; remove it from the {key}", key, unused[0])
        self.links: list[Link] = []  # only linear equations have any
        if not self.definitions and used <= {*self.sources, *physics.coefficients, *physics.constants}:
            with suppress(NotLinear):
                self.links = [link for state, rate in self.rates.items() for link in self._links(state, rate)]
        if not self.links and physics.method != "exact":
            raise fail("backpropagation needs linear equations without `let`; remove `method`", "method")

    def _parsed(self, key: str, fail: Fail) -> dict[str, Expression]:
        physics, parsed = self.physics, {}
        known = [*self.sources[:-1], *physics.coefficients, *physics.constants, *physics.let, TIME]
        for name, text in getattr(physics, key).items():
            try:
                parsed[name] = parse_arithmetic(text)
                require_known(parsed[name], known)
            except InputError as error:
                raise fail(f"the equation of {name}: {error}", key, name) from None
        return parsed

    def _needs(self, rate: Expression) -> set[str]:
        """The names in it, and in the definitions behind those."""
        found = set(names(rate))
        for name in reversed(self.definitions):
            if name in found:
                found.update(names(self.definitions[name]))
        return found

    def program(self, reference: Iterable[float]) -> Program:
        """What the kernels take for nonlinear equations, around these values of the coefficients."""
        return assemble(self.physics, self.definitions, self.rates, reference)

    def _links(self, state: str, rate: Expression) -> list[Link]:
        variables = self.sources[:-1]
        weights = linear_in(rate, set(variables)).items()
        return [Link(source or CONSTANT, state, weight, self._products(weight)) for source, weight in weights]

    def _products(self, weight: Expression) -> list[Product]:
        match weight:
            case _ if (value := self._number(weight)) is not None:
                return [(value, Counter())]
            case Name(name):
                return [(1.0, Counter({name: 1}))]
            case Operation("+", operands):
                return [product for operand in operands for product in self._products(operand)]
            case Operation("neg", (operand,)):
                return [(-factor, powers) for factor, powers in self._products(operand)]
            case Operation("*", (left, right)):
                return _multiplied(self._products(left), self._products(right))
            case Operation("/", (left, right)):
                return _multiplied(self._products(left), self._raised(right, -1.0))
            case Operation("sqrt", (base,)):
                return self._raised(base, 0.5)
            case Operation("^", (base, power)) if (exponent := self._number(power)) is not None:
                return self._raised(base, exponent)
        raise NotLinear(f"'{weight}' is not a product of coefficients")

    def _raised(self, base: Expression, exponent: float) -> list[Product]:
        (factor, powers), *others = self._products(base)
        if others:
            raise NotLinear(f"'{base}' is not a product of coefficients")
        with np.errstate(all="ignore"):
            raised = float(np.power(factor, exponent))
        return [(raised, Counter({name: power * exponent for name, power in powers.items()}))]

    def _number(self, expression: Expression) -> float | None:
        if self.physics.coefficients.keys().isdisjoint(names(expression)):
            return float(evaluate(expression, self.physics.constants))
        return None

    def terms(self, reference: Iterable[float]) -> Terms:
        """What the kernels take for linear equations, around these values of the coefficients."""
        listed = [(link, product) for link in self.links for product in link.products]
        powers = np.array([[own[name] for name in self.physics.coefficients] for _, (_, own) in listed], dtype=float)
        with np.errstate(all="ignore"):
            factors = np.array([factor for _, (factor, _) in listed]) * np.prod(
                np.array([*reference]) ** powers, axis=1
            )
        for (link, _), factor in zip(listed, factors, strict=True):
            if not math.isfinite(factor):
                raise InputError(f"the equation of {link.state}: '{link.weight}' has no finite value")
        return Terms(
            np.array([self.states.index(link.state) for link, _ in listed], dtype=np.int64),
            np.array([self.sources.index(link.source) for link, _ in listed], dtype=np.int64),
            factors,
            powers,
            len(self.states),
            np.array([self.states.index(state) for state in self.physics.observed], dtype=np.int64),
        )

    def network(self) -> "networkx.DiGraph":
        """The induced recurrent network: a node for each state and input, and an edge for each entry of A and B."""
        import networkx

        graph = networkx.DiGraph()
        graph.add_nodes_from((state, {"observed": state in self.physics.observed}) for state in self.states)
        graph.add_edges_from((link.source, link.state, {"label": str(link.weight)}) for link in self.links)
        if not self.links:
            for state, rate in self.rates.items():
                graph.add_edges_from(((each, state) for each in self.sources if each in self._needs(rate)), label="")
        return graph


def _in_order(definitions: dict[str, Expression], fail: Fail) -> dict[str, Expression]:
    try:
        order = list(TopologicalSorter({name: names(each) for name, each in definitions.items()}).static_order())
    except CycleError as error:
        raise fail(f"these are defined by each other: {' -> '.join(error.args[1])}", "let") from None
    return {name: definitions[name] for name in order if name in definitions}


def _multiplied(left: list[Product], right: list[Product]) -> list[Product]:
    if len(left) * len(right) > MOST_TERMS:
        raise NotLinear("too many terms when multiplied out")
    return [
        (first * second, Counter({name: ours[name] + theirs[name] for name in {*ours, *theirs}}))
        for first, ours in left
        for second, theirs in right
    ]


def _check_names(physics: Physics, fail: Fail) -> None:
    declared: dict[str, str] = {}
    for key in ("equations", "inputs", "coefficients", "constants", "let"):
        for name in getattr(physics, key) or []:
            if declared.setdefault(name, key) != key:
                raise fail(f"'{name}' is among both the {declared[name]} and the {key}; rename one", key, name)
    for name, value in physics.coefficients.items():
        if name in STREAM_NAMES:
            raise fail(f"'{name}' is a signal of the coefficient stream; rename the coefficient", "coefficients", name)
        if value == 0:
            cause = f"a deviation relative to 0 is undefined; give the typical size of '{name}', or make it a constant"
            raise fail(cause, "coefficients", name)
    for name in physics.observed:
        if name not in physics.equations:
            raise fail(f"'{name}' is observed but has no equation; {suggest(name, physics.equations)}", "observed")
    for name in physics.initial:
        if name not in physics.equations or name in physics.observed:
            raise fail(f"'{name}' must be a state that is not observed", "initial", name)
    if physics.noise is not None and set(physics.noise) != set(physics.observed):
        raise fail(f"give the noise of exactly the observed states: {', '.join(physics.observed)}", "noise")
    if physics.variation is not None and physics.variation.keys() != physics.coefficients.keys():
        raise fail(f"give the variation of exactly the coefficients: {', '.join(physics.coefficients)}", "variation")
