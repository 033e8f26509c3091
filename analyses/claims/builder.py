"""Joins models and the requirement's own arithmetic into one network, and states a violation over it.

A term (see `terms`) takes a neuron of its own only where something non-linear needs one. A layer's `slack` serves as a
free choice: a proof covers every value within it, so it is enough that one of them gives the true value.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from itertools import chain, repeat

import numpy as np

from analyses.claims.argument import Claim, Witness
from analyses.claims.subject import STORED, Subject, may_be_undefined
from analyses.claims.terms import HUGE, Box, constant, inside, minus, not_finite, term_of, times, value_of
from encoders.builder import NetworkBuilder
from encoders.evaluate import output_values
from encoders.functions import FUNCTIONS
from encoders.network import EXACT, ZERO, Error, Floats, Network, Neurons
from encoders.prune import GUARD
from encoders.whole import without_ties
from specs.errors import InputError
from specs.expressions.linear import Inequality, comparison_cases
from specs.expressions.tree import (
    COMPARISONS,
    Expression,
    Name,
    Number,
    Operation,
    is_condition,
    names,
    require_known,
    walk,
)
from specs.formula import CONSTANT, Formula, Linear, all_of, any_of, compare, renumbered, variables, weighted_sum
from specs.query import Query, Row
from specs.reduction import UnboundedInput, to_query

NAME = "requirement"
HIGHEST_POWER = 64
_SPLIT_INTO_CASES = ("+", "neg", "abs", "relu", "min", "max", "clip", "if")

Scope = Mapping[str, Linear]
Atoms = dict[str, tuple[Expression, Linear]]  # by its text, each part of a condition that is not split into cases


def _partial_terms(expression: Expression) -> Iterator[Expression]:
    """The parts that are undefined for some operands."""
    for node in walk(expression):
        match node:
            case Operation("/", (_, divisor)) if not isinstance(divisor, Number):
                yield Operation("/", (Number(Fraction(1)), divisor))
            case Operation("^", (_, Number(power))) if power.denominator == 1 and power >= 0:
                pass
            case Operation("log" | "sqrt" | "tan" | "^"):
                yield node


def _all_finite(condition: Expression, terms: Iterable[Expression]) -> Expression:
    return Operation("and", (condition, *(Operation("<=", (term, Number(HUGE))) for term in dict.fromkeys(terms))))


def step(builder: NetworkBuilder, z: Neurons) -> Neurons:
    """`relu(1 - relu(c - k z))` for each neuron of z [n], with a steep k and any c in [0, 1].

    So it can be 0 where z < 0, 1 where z > 0, and anything between at z = 0. Where |z| > 1 / k it has no other choice.
    """
    steepness = 2.0 ** min(np.finfo(builder.element_type).maxexp // 4, 32)
    shortfall = builder.combine("slope", [(-steepness, z)], 0.5, slack=Error(absolute=0.5))
    capped = builder.combine("slope", [(-1.0, builder.elementwise("slope", "relu", shortfall))], 1.0)
    return builder.elementwise("slope", "relu", capped)


class ClaimBuilder:
    """Formulas here number their variables by neuron, until `claim` numbers them as a query does."""

    def __init__(self, input_names: Sequence[str], element_type: type[np.floating], *, real: bool = False) -> None:
        """With `real` the input neurons are not rounded, until `apply` gives them to a model that needs it."""
        self.names = tuple(input_names)
        self.builder = NetworkBuilder(len(input_names), element_type, rounds_inputs=not real)
        self.inputs = [term_of(neuron) for neuron in self.builder.inputs]
        self._partial: list[int] = []  # the neurons that may be undefined

    def apply(self, subject: Subject, arguments: Sequence[Linear], network: Network | None = None) -> list[Linear]:
        """Add a copy of a model, by default one that rounds its arguments. Returns outputs in the engineer's units."""
        outputs = self.builder.embed(network or subject.rounding_network, self.neurons(arguments))
        return subject.output_terms(outputs.tolist())

    def anywhere(self, box: Box) -> list[Linear]:
        """For each range, `middle + e` with `|e| <= radius`. The engine does not split these as it does inputs."""
        middles = [float((low + high) / 2) for low, high in box]
        reach = [max(high - Fraction(at), Fraction(at) - low) for at, (low, high) in zip(middles, box, strict=True)]
        slack = Error(absolute=np.array(reach, dtype=float) * (1 + 2.0**-50))
        return list(map(term_of, self.builder.combine("choice", [(0.0, np.array(ZERO))], middles, slack=slack)))

    def neurons(self, terms: Sequence[Linear]) -> Neurons:
        """A neuron for each term: the one that it names, or a new one."""
        found = np.full(len(terms), ZERO)
        new = []
        for index, term in enumerate(terms):
            if len(term) == 1 and CONSTANT not in term and 1 in term.values():
                (found[index],) = term
            elif term:
                new.append(index)
        if new:
            found[new] = self._sums([terms[index] for index in new])
        return found

    def _sums(self, terms: Sequence[Linear]) -> Neurons:
        parts = [[item for item in term.items() if item[0] != CONSTANT] for term in terms]
        width = max(1, *map(len, parts))
        operands, weights = np.full((width, len(terms)), ZERO), np.zeros((width, len(terms)))
        for column, part in enumerate(parts):
            for row, (neuron, factor) in enumerate(part):
                operands[row, column], weights[row, column] = neuron, factor
        exact = all(float(factor) == factor for term in terms for factor in term.values())
        bias = [float(term.get(CONSTANT, 0)) for term in terms]
        pairs = list(zip(weights, operands, strict=True))
        return self.builder.combine(NAME, pairs, bias, slack=EXACT if exact else STORED)

    def term(self, expression: Expression, scope: Scope) -> Linear:
        """The value of an arithmetic expression, over the reals."""
        match expression:
            case Number(value):
                return constant(value)
            case Name(name):
                if name not in scope:
                    require_known(expression, scope)
                return scope[name]
            case Operation("if", (condition, then, otherwise)):
                gate = self._step(self.margin(self.condition(condition, scope)))
                base = self.term(otherwise, scope)
                return weighted_sum([(1, base), (1, self._product(gate, minus(self.term(then, scope), base)))])
        assert isinstance(expression, Operation)
        return self._operation(expression, [self.term(operand, scope) for operand in expression.operands])

    def _operation(self, expression: Operation, terms: list[Linear]) -> Linear:
        match expression.operator, terms:
            case "+", _:
                return weighted_sum((1, term) for term in terms)
            case "neg", [term]:
                return times(-1, term)
            case "*", [left, right]:
                return self._product(left, right)
            case "/", [left, right] if right:
                return self._product(left, self._power(right, -1))
            case "^", [base, exponent] if (power := value_of(exponent)) in range(-HIGHEST_POWER, HIGHEST_POWER + 1):
                return self._power(base, int(power or 0))
            case "^", [base, exponent]:
                return self._function("exp", self._product(exponent, self._function("log", base)))
            case "max" | "min" as extreme, _:
                return self.extreme(terms, largest=extreme == "max")
            case "abs", [term]:
                return minus(times(2, self._function("relu", term)), term)
            case "clip", [term, low, high] if (value_of(minus(high, low)) or 0) > 0:
                hinges = self.builder.elementwise(NAME, "relu", self.neurons([minus(term, low), minus(term, high)]))
                return weighted_sum([(1, low), (1, term_of(hinges[0])), (-1, term_of(hinges[1]))])
            case "clip", [term, low, high]:
                return self.extreme([high, self.extreme([low, term], largest=True)], largest=False)
            case "sign", [term]:
                return minus(times(2, self._step(term)), constant(1))
            case "tan", [term]:
                return self._product(self._function("sin", term), self._power(self._function("cos", term), -1))
            case function, [term] if function in FUNCTIONS:
                return self._function(function, term)
        raise InputError(f"a proof cannot use '{expression}'")

    def _function(self, function: str, term: Linear) -> Linear:
        (neuron,) = self.builder.elementwise(NAME, function, self.neurons([term])).tolist()
        if may_be_undefined(self.builder.layers[-1:]):
            self._partial.append(neuron)
        return term_of(neuron)

    def _step(self, term: Linear) -> Linear:
        return term_of(step(self.builder, self.neurons([term]))[0])

    def _product(self, left: Linear, right: Linear) -> Linear:
        for factor, other in ((value_of(left), right), (value_of(right), left)):
            if factor is not None:
                return times(factor, other)
        if left == right:
            return self._function("square", left)
        return term_of(self.builder.product(NAME, self.neurons([left]), self.neurons([right]))[0])

    def _power(self, base: Linear, exponent: int) -> Linear:
        if value := value_of(base):
            return constant(value**exponent)
        if exponent < 0:
            return self._function("reciprocal", self._power(base, -exponent))
        if exponent < 2:
            return base if exponent else constant(1)
        half = self._power(base, exponent // 2)
        return self._product(self._product(half, half), base if exponent % 2 else constant(1))

    def extreme(self, terms: Sequence[Linear], *, largest: bool) -> Linear:
        """The largest or the smallest of some terms, by `max(a, b) = a + relu(b - a)`."""
        sign = 1 if largest else -1

        def better(one: Linear, other: Linear) -> Linear:
            if (gain := value_of(times(sign, minus(other, one)))) is not None:
                return other if gain > 0 else one
            return weighted_sum([(1, one), (sign, self._function("relu", times(sign, minus(other, one))))])

        return reduce(better, terms)

    def exceeds(self, term: Linear, limit: Fraction) -> Formula:
        """`term > limit`, for a limit of at least 0, said twice.

        The engine bounds a row linearly, but a ReLU's operand by intervals too, which suit products of slopes better.
        """
        return all_of(compare(">", each, constant(limit)) for each in (term, self.extreme([{}, term], largest=True)))

    def margin(self, formula: Formula) -> Linear:
        """At least 0 where the formula is met, at most 0 elsewhere: `b - a.x` of a row, min for and, max for or."""
        if isinstance(formula, Row):
            return minus(constant(formula.bound), dict(formula.terms))
        if not formula.parts:
            return constant(1 if formula.conjunction else -1)
        return self.extreme([self.margin(part) for part in formula.parts], largest=not formula.conjunction)

    def condition(self, expression: Expression, scope: Scope, *, negate: bool = False) -> Formula:
        """The condition or its negation, exactly, as cases of linear rows over neurons."""
        require_known(expression, scope)
        atoms: Atoms = {}
        return any_of(_cases(self._demanding_values(expression, negate, scope, atoms), negate, atoms))

    def _demanding_values(self, condition: Expression, negate: bool, scope: Scope, atoms: Atoms) -> Expression:
        """A comparison fails where a term is undefined. So one whose failure is sought keeps even those that cancel."""
        if isinstance(condition, Operation) and is_condition(condition) and condition.operator not in COMPARISONS:
            flipped = [not negate] if condition.operator in ("not", "implies") else []
            sides = chain(flipped, repeat(negate or condition.operator in ("iff", "xor")))
            operands = zip(condition.operands, sides, strict=False)
            parts = tuple(self._demanding_values(operand, side, scope, atoms) for operand, side in operands)
            return Operation(condition.operator, parts)
        if not negate:
            return self._piecewise_linear(condition, scope, atoms)
        defined = self._piecewise_linear(_all_finite(condition, _partial_terms(condition)), scope, atoms)
        computed = [name for name in names(condition) if max(scope[name], default=0) > len(self.inputs)]
        unread = set(computed) - self._always_read(defined, atoms) if computed else set()
        return _all_finite(defined, (self._piecewise_linear(Name(name), scope, atoms) for name in sorted(unread)))

    def _always_read(self, condition: Expression, atoms: Atoms) -> set[str]:
        """The names that any proof of the condition must bound on the whole region, which shows them to be numbers.

        `y == y` reads nothing, and `max(x, y) >= 0` reads y only where the input x is negative.
        """
        neurons: set[int] = {CONSTANT}
        for case in _cases(condition, True, atoms):
            rows = [variables(row) for row in ([case] if isinstance(case, Row) else case.parts)]
            if all(max(row, default=0) > len(self.inputs) for row in rows) or not may_be_undefined(self.builder.layers):
                neurons.update(*rows)
        used = (atoms[key] for key in names(condition))
        read = (part for part, term in used if value_of(term) is None and term.keys() <= neurons)
        return {name for part in read for name in names(part)}

    def _piecewise_linear(self, expression: Expression, scope: Scope, atoms: Atoms) -> Expression:
        """The expression with a name in place of each part that does not split into cases. `atoms` gets the names."""
        if isinstance(expression, Operation):
            if is_condition(expression) or expression.operator in _SPLIT_INTO_CASES:
                operands = tuple(self._piecewise_linear(operand, scope, atoms) for operand in expression.operands)
                return Operation(expression.operator, operands)
        elif isinstance(expression, Number):
            return expression
        if str(expression) not in atoms:
            atoms[str(expression)] = expression, self.term(expression, scope)
        return Name(str(expression))

    def reads_inputs(self, first_layer: int) -> bool:
        """Whether this layer or a later one has an input as an operand."""
        return any(np.isin(layer.operands, self.builder.inputs).any() for layer in self.builder.layers[first_layer:])

    def keep(self, terms: Iterable[Linear], results: Iterable[Linear]) -> None:
        """These terms must be numbers even where they cancel out of the results, as y does in `0 * y`."""
        wanted = {neuron for term in terms for neuron in term if neuron > len(self.inputs)}
        read, end = {neuron for term in results for neuron in term}, self.builder.size
        for layer in reversed(self.builder.layers):
            if (end := end - layer.size) <= min(wanted, default=end):
                break
            if not read.isdisjoint(range(end, end + layer.size)):
                read.update(layer.operands.ravel().tolist())
        self._partial += sorted(wanted - read)

    def undefined(self) -> Formula:
        """Some term that has been computed is not a number."""
        return not_finite(map(term_of, self._partial))

    def within(self, box: Iterable[tuple[Fraction, Fraction] | None]) -> Formula:
        """`low <= x_i <= high` for each input that has a range."""
        return all_of(inside(term, *ends) for term, ends in zip(self.inputs, box, strict=True) if ends)

    def network(self, outputs: Sequence[Linear]) -> Network:
        """From the inputs [n] to these terms [len(outputs)]."""
        return self._build(self.neurons(outputs).tolist())

    def _build(self, outputs: list[int]) -> Network:
        """What may be undefined stays in the network, even where a factor of zero hides it."""
        if self._partial:
            self.builder.affine(GUARD, np.zeros((1, len(self._partial))), np.array(self._partial))
            self._partial = []
        return self.builder.build(outputs)

    def claim(
        self, violation: Formula, is_violation: Callable[[Witness], bool] | None = None, first: Sequence[Linear] = ()
    ) -> Claim:
        """The claim that no input meets `violation`. The network's outputs start with `first`."""
        network, query = self._network_and_query(violation, first, len(self.inputs))
        return Claim(network, without_ties(network, query), is_violation)

    def black_box_claim(self, subject: Subject, violation: Formula, is_violation: Callable[[Witness], bool]) -> Claim:
        """The same for an opaque model, whose outputs are the builder's last inputs."""
        network, query = self._network_and_query(violation, (), len(subject.inputs))

        def run(points: Floats) -> Floats:
            outputs = subject.run(points)
            return np.hstack([outputs, output_values(network, np.hstack([points, outputs]))])

        return Claim(subject.black_box(run), query, is_violation)

    def _network_and_query(self, violation: Formula, first: Sequence[Linear], searched: int) -> tuple[Network, Query]:
        """The query's inputs are the first `searched` of the builder's."""
        count = len(self.inputs)
        used = sorted(neuron for neuron in variables(violation) if neuron > count)
        outputs = [*self.neurons(first).tolist(), *used] or [ZERO]
        numbers = list(range(-1, self.builder.size - 1))
        for position, neuron in enumerate(used, len(first)):
            numbers[neuron] = count + position
        others = count - searched + len(outputs)
        try:
            query = to_query(renumbered(violation, numbers), searched, others, lambda index: f"'{self.names[index]}'")
        except UnboundedInput as error:
            raise InputError(f"{error.cause}; give it a range in `domain`") from None
        return self._build(outputs), query


def _cases(condition: Expression, negate: bool, atoms: Atoms) -> list[Formula]:
    return [all_of(_row(inequality, atoms) for inequality in case) for case in comparison_cases(condition, negate)]


def _row(inequality: Inequality, atoms: Atoms) -> Formula:
    total = weighted_sum((factor, atoms[name][1]) for name, factor in inequality.terms.items())
    return compare("<" if inequality.strict else "<=", total, constant(inequality.bound))


def rows_network(network: Network, rows: Sequence[Row]) -> Network:
    """x [n] -> [rows + 1]: `a.(x, f(x)) - b` for each row `a.v <= b`, and last an output, which keeps f in."""
    builder = ClaimBuilder([""] * network.input_count, network.element_type, real=True)
    layers, rounding = builder.builder, network.input_layer("model").error
    outputs = layers.embed(network, layers.inputs)
    real = layers.combine("real inputs", [(1.0, layers.inputs)], rounding=rounding)
    values = list(map(term_of, [*(real if network.rounds_inputs else layers.inputs), *outputs]))
    sums = (weighted_sum((factor, values[variable]) for variable, factor in row.terms) for row in rows)
    excesses = [minus(total, constant(row.bound)) for total, row in zip(sums, rows, strict=True)]
    return builder.network([*excesses, values[-1]])


def model_builder(subject: Subject, *, rounding: bool = False) -> tuple[ClaimBuilder, dict[str, Linear]]:
    """A builder that holds one model, and the terms for its inputs and outputs by name.

    With `rounding` the inputs are the real values, which the model rounds. Without, only rows may speak of them.
    """
    if both := sorted(set(subject.inputs.names).intersection(subject.outputs.names)):
        raise InputError(f"'{both[0]}' is both an input and an output of model '{subject.name}'; give it another name")
    known = subject.inputs.names + subject.outputs.names
    builder = ClaimBuilder(known if subject.opaque else subject.inputs.names, subject.element_type, real=True)
    outputs = [] if subject.opaque else builder.apply(subject, builder.inputs, None if rounding else subject.network)
    return builder, dict(zip(known, builder.inputs + outputs, strict=True))
