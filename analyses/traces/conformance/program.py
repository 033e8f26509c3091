"""Nonlinear equations as a list of operations on registers, so that one compiled kernel serves all of them.

A register has a lane for each of several trajectories, which share the cost of reading an operation.
"""

import math
from collections.abc import Iterable, Mapping
from functools import reduce
from typing import NamedTuple

import numpy as np

from analyses.traces.conformance.kernels import Floats, Indices, kernel
from analyses.traces.conformance.settings import Physics
from specs.expressions.tree import Expression, Name, Number, Operation

TIME = "time"
_OPERATORS = "+ - * / ^ min max < <= abs sqrt exp log floor sin cos tan asin acos atan atan2 sinh cosh tanh if".split()  # noqa: SIM905
ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, MIN, MAX, BELOW, AT_MOST, ABS, SQRT, EXP, LOG, FLOOR = range(14)
SIN, COS, TAN, ASIN, ACOS, ATAN, ATAN2, SINH, COSH, TANH, IF = range(14, len(_OPERATORS))


class Program(NamedTuple):
    """The registers are the states, the coefficients, the inputs, the time, and then numbers and results."""

    code: Indices  # rows of an operator, the register of its result, and those of three operands
    values: Floats  # of each register at first: a state's typical value, a coefficient's reference, a number
    rates: Indices  # the register of each state's rate of change
    observed: Indices  # the state behind each output


def assemble(
    physics: Physics, definitions: Mapping[str, Expression], rates: Mapping[str, Expression], reference: Iterable[float]
) -> Program:
    """A condition is 1 or 0. `definitions` come in the order of evaluation."""
    inputs = physics.inputs or []
    values = [*(physics.initial.get(state, 0.0) for state in rates), *reference, *[0.0] * (len(inputs) + 1)]
    named = {TIME: len(values) - 1} | {name: at for at, name in enumerate([*rates, *physics.coefficients, *inputs])}
    results: dict[tuple[int, ...], int] = {}

    def number(value: float) -> int:
        values.append(value)
        return len(values) - 1

    def emit(operator: str, *operands: int) -> int:
        key = (_OPERATORS.index(operator), *operands, 0, 0)[:4]
        if key not in results:
            results[key] = number(0.0)
        return results[key]

    zero, one = number(0.0), number(1.0)

    def applied(operator: str, *operands: int) -> int:
        match operator, operands:
            case "true" | "false", ():
                return one if operator == "true" else zero
            case "neg" | "not", (a,):
                return emit("-", zero if operator == "neg" else one, a)
            case ">" | ">=", (a, b):
                return emit(operator.replace(">", "<"), b, a)
            case "!=" | "xor", (a, b):
                return emit("+", emit("<", a, b), emit("<", b, a))
            case "==" | "iff", (a, b):
                return applied("not", applied("!=", a, b))
            case "implies", (a, b):
                return emit("<=", a, b)
            case "min" | "max" | "and" | "or", _:
                return reduce(lambda a, b: emit({"and": "min", "or": "max"}.get(operator, operator), a, b), operands)
            case "relu", (a,):
                return emit("max", a, zero)
            case "clip", (a, low, high):
                return emit("min", emit("max", a, low), high)
            case "sign", (a,):
                return emit("-", emit("<", zero, a), emit("<", a, zero))
            case "ceil", (a,):
                return applied("neg", emit("floor", applied("neg", a)))
            case "sigmoid", (a,):
                return emit("/", one, emit("+", one, emit("exp", applied("neg", a))))
        return emit(operator, *operands)

    def added(total: int, term: Expression) -> int:
        if isinstance(term, Operation) and term.operator == "neg":
            return emit("-", total, register(term.operands[0]))
        return emit("+", total, register(term))

    def register(expression: Expression) -> int:
        match expression:
            case Number(value):
                return number(float(value))
            case Name(name):
                return named[name]
            case Operation("+", (first, *others)):
                return reduce(added, others, register(first))
            case Operation("^", (base, Number(exponent))) if exponent == 2:
                return emit("*", *[register(base)] * 2)
        return applied(expression.operator, *map(register, expression.operands))

    named |= {name: number(value) for name, value in physics.constants.items()}
    for name, definition in definitions.items():
        named[name] = register(definition)
    outputs = np.array([register(rate) for rate in rates.values()], np.int64)
    code = np.array([(key[0], result, *key[1:]) for key, result in results.items()], np.int64).reshape(-1, 5)
    return Program(code, np.array(values, float), outputs, np.array([named[n] for n in physics.observed], np.int64))


@kernel
def _function(operator: int, a: float, b: float, c: float) -> float:
    """What is undefined stays so, even where a comparison or a choice would hide it."""
    if math.isnan(a) or (math.isnan(b) and operator <= AT_MOST):
        return math.nan
    if operator == IF:
        return b if a else c
    if operator in (MIN, MAX):
        return a if (a < b) == (operator == MIN) else b
    if operator in (BELOW, AT_MOST):
        return 1.0 if a < b or (a == b and operator == AT_MOST) else 0.0
    if operator == POWER:
        return math.pow(a, b)
    if operator == ABS:
        return abs(a)
    if operator == SQRT:
        return math.sqrt(a)
    if operator == EXP:
        return math.exp(a)
    if operator == LOG:
        return math.log(a)
    if operator == FLOOR:
        return float(np.floor(a))
    if operator in (SIN, COS, TAN):
        return math.sin(a) if operator == SIN else math.cos(a) if operator == COS else math.tan(a)
    if operator in (ASIN, ACOS, ATAN):
        return math.asin(a) if operator == ASIN else math.acos(a) if operator == ACOS else math.atan(a)
    if operator == ATAN2:
        return math.atan2(a, b)
    return math.sinh(a) if operator == SINH else math.cosh(a) if operator == COSH else math.tanh(a)


@kernel
def execute(code: Indices, registers: Floats) -> None:
    lanes = registers.shape[1]
    for at in range(code.shape[0]):
        # Unsigned, so that no index is tested for counting from the end.
        operator, out, a, b = code[at, 0], np.uint64(code[at, 1]), np.uint64(code[at, 2]), np.uint64(code[at, 3])
        if operator == MULTIPLY:
            for lane in range(lanes):
                registers[out, lane] = registers[a, lane] * registers[b, lane]
        elif operator == ADD:
            for lane in range(lanes):
                registers[out, lane] = registers[a, lane] + registers[b, lane]
        elif operator == SUBTRACT:
            for lane in range(lanes):
                registers[out, lane] = registers[a, lane] - registers[b, lane]
        elif operator == DIVIDE:
            for lane in range(lanes):
                registers[out, lane] = registers[a, lane] / registers[b, lane]
        else:
            for lane in range(lanes):
                first, second, third = registers[a, lane], registers[b, lane], registers[code[at, 4], lane]
                registers[out, lane] = _function(operator, first, second, third)
