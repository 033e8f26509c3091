"""Reads text into an expression tree. Nothing is skipped, and nothing is executed."""

import re
import sys
from fractions import Fraction
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedCharacters, UnexpectedInput, UnexpectedToken, v_args

from specs.errors import InputError, suggest
from specs.expressions.tree import (
    CHANGES,
    COMPARISONS,
    FUTURE,
    LETTER,
    PAST,
    PLAIN_NAME,
    SECONDS,
    TEMPORAL,
    Expression,
    Name,
    Number,
    Operation,
    Window,
    is_condition,
    negative,
)

MAX_LENGTH = 100_000
MAX_DEPTH = 100
MAX_DIGITS = 400

_END = rf"(?!{LETTER}|\.)"
# rtamt's one-letter operators are operators only before an operand or a window, so `G > 0` and `X[3]` are signals.
_OPERAND_FOLLOWS = r"(?=\s*[(~¬]|\s*!(?!=)|\s*\[[^\]]*[,:]|\s+[\w\x22`])"
_SIGNAL = rf"{PLAIN_NAME}|\x22[^\x22]+\x22|`[^`]+`|'[^']+'"
GRAMMAR = rf"""
?start: xor ";"?
?xor: iff | xor XOR iff -> infix
?iff: implies | iff IFF implies -> infix
?implies: disjunction (IMPLIES disjunction)*
?disjunction: conjunction (_OR conjunction)*
?conjunction: until (_AND until)*
?until: prefixed | prefixed UNTIL [window] prefixed -> timed_infix
?prefixed: comparison | TIMED [window] prefixed -> timed_prefix | UNTIMED prefixed -> prefix
?comparison: sum (COMPARE sum)*
?sum: product (SIGN product)*
?product: signed | product TIMES signed -> infix
?signed: power | SIGN signed -> sign
?power: atom | atom POWER signed -> infix
?atom: NUMBER [PERCENT] -> number | NAME -> name | QUOTED -> quoted | TRUTH -> truth
    | PREVIOUS "(" xor ")" -> previous | NAME "(" xor ("," xor)* ")" -> call | "(" xor ")"
window: "[" duration ("," | ":") duration "]"
duration: NUMBER [NAME] | NAME -> endless

XOR.2: /(?i:xor){_END}/
IFF.3: /(?i:iff){_END}|<->|<=>|↔/
IMPLIES.3: /(?i:implies){_END}|->|=>|→/
_OR.2: /(?i:or){_END}|\|\|?|∨/
_AND.2: /(?i:and){_END}|&&?|∧/
UNTIL.2: /((?i:until|unless|since)|[UWS]){_END}/
TIMED.2: /(?i:always|eventually|historically|once){_END}|[GFHO]{_OPERAND_FOLLOWS}/
UNTIMED.2: /(?i:not|next|prev|s_next|s_prev){_END}|!(?!=)|[~¬]|s?[XY]{_OPERAND_FOLLOWS}/
PREVIOUS.3: /(?i:prev)(?=\s*\(\s*(?:{_SIGNAL}|(?i:prev|rate)\s*\(\s*(?:{_SIGNAL})\s*\))\s*\))/
TRUTH.2: /(?i:true|false){_END}/
COMPARE.2: /<=|>=|!==?|==?|[<>≤≥≠]/
POWER.2: /\^|\*\*/
TIMES: /[*\/×·]/
SIGN: /[-+−]/
PERCENT: "%"
NUMBER: /([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?/
NAME: /{PLAIN_NAME}/
QUOTED: /"[^"]+"|`[^`]+`|'[^']+'/
%ignore /\s+/
"""

_ALIASES = {
    "iff": "<-> <=> ↔",
    "implies": "-> => →",
    "not": "! ~ ¬",
    "==": "=",
    "!=": "!== ≠",
    "<=": "≤",
    ">=": "≥",
    "^": "** pow",
    "*": "× ·",
    "log": "ln",
    **dict(zip(FUTURE, ("G", "F", "U", "W", "X", "sX"), strict=True)),
    **dict(zip(PAST, ("H", "O", "S", "Y", "sY"), strict=False)),
}
_SPELLINGS = {alias: operator for operator, aliases in _ALIASES.items() for alias in aliases.split()}
_UNARY = ("abs", "sqrt", "exp", "log", "ln", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh")
_ARITY = {
    **dict.fromkeys((*_UNARY, "sigmoid", "relu", "sign", "floor", "ceil", "rise", "fall", "rate"), 1),
    "pow": 2,
    "atan2": 2,
    "min": 2,
    "max": 2,
    "clip": 3,
    "if": 3,
}


class _Misread(Exception):
    """A cause, and the token at fault."""


def _operator(token: Token) -> str:
    return _SPELLINGS.get(token) or _SPELLINGS.get(token.lower(), token.lower())


def _exact(token: Token) -> Fraction:
    exponent = token.lower().partition("e")[2] or "0"
    if len(token) > MAX_DIGITS or abs(int(exponent)) > MAX_DIGITS or Fraction(token) > sys.float_info.max:
        raise _Misread(f"a number must be below 1e308 and have at most {MAX_DIGITS} digits", token)
    return Fraction(token)


@v_args(inline=True)
class _Builder(Transformer):
    """One method for each rule of the grammar."""

    def number(self, digits: Token, percent: Token | None) -> Expression:
        return Number(_exact(digits) / (100 if percent else 1), bool(percent))

    def name(self, token: Token) -> Expression:
        return Name(str(token))

    def quoted(self, token: Token) -> Expression:
        return Name(token[1:-1], quoted=True)

    def truth(self, token: Token) -> Expression:
        return Operation(token.lower())

    def call(self, token: Token, *operands: Expression) -> Expression:
        function = token.lower()
        if function not in _ARITY:
            raise _Misread(f"unknown function '{token}'; {suggest(token, [*_ARITY, *TEMPORAL])}", token)
        arity, more = _ARITY[function], function in ("min", "max")
        if len(operands) < arity or (len(operands) > arity and not more):
            count = f"{arity} or more" if more else arity
            wanted = "1 argument" if arity == 1 else f"{count} arguments"
            raise _Misread(f"{function} takes {wanted}, not {len(operands)}", token)
        return Operation(_operator(token), operands)

    def previous(self, token: Token, operand: Expression) -> Expression:
        return Operation("previous", (operand,))

    def sign(self, token: Token, operand: Expression) -> Expression:
        return operand if token == "+" else negative(operand)

    def sum(self, first: Expression, *rest: Any) -> Expression:
        return Operation("+", (first, *map(self.sign, rest[::2], rest[1::2])))

    def comparison(self, *parts: Any) -> Expression:
        links = tuple(
            self.infix(left, token, right)
            for token, (left, right) in zip(parts[1::2], pairwise(parts[::2]), strict=True)
        )
        return links[0] if len(links) == 1 else Operation("and", links)

    def conjunction(self, *operands: Expression) -> Expression:
        return Operation("and", operands)

    def disjunction(self, *operands: Expression) -> Expression:
        return Operation("or", operands)

    def implies(self, left: Expression, arrow: Token, right: Expression, *more: Token) -> Expression:
        if more:
            raise _Misread("tools group a chain of implications differently; write a -> (b -> c)", more[0])
        return self.infix(left, arrow, right)

    def infix(self, left: Expression, token: Token, right: Expression) -> Expression:
        return self.timed_infix(left, token, None, right)

    def timed_infix(self, left: Expression, token: Token, window: Window | None, right: Expression) -> Expression:
        return Operation(_operator(token), (left, right), window)

    def prefix(self, token: Token, operand: Expression) -> Expression:
        return self.timed_prefix(token, None, operand)

    def timed_prefix(self, token: Token, window: Window | None, operand: Expression) -> Expression:
        return Operation(_operator(token), (operand,), window)

    def duration(self, digits: Token, unit: Token | None) -> tuple[Token, str]:
        if unit and unit not in SECONDS:
            raise _Misread(f"unknown time unit '{unit}'; use one of {', '.join(SECONDS)}", unit)
        return digits, str(unit or "")

    def endless(self, token: Token) -> tuple[Token, str]:
        if token.lower() != "inf":
            raise _Misread(f"a window's ends are numbers, as in [0,5s] or [2,inf], not '{token}'", token)
        return token, ""

    def window(self, start: tuple[Token, str], end: tuple[Token, str]) -> Window:
        unit = min(filter(None, (start[1], end[1])), key=SECONDS.__getitem__, default="")
        for digits, stated in (start, end):
            if unit and not stated and digits.type == "NUMBER" and _exact(digits):
                raise _Misread("give both ends of the window a unit, as in [1s,1500ms]", digits)
        low, high = (
            _exact(digits) * (SECONDS[stated] / SECONDS[unit] if stated else 1) if digits.type == "NUMBER" else None
            for digits, stated in (start, end)
        )
        if low is None or (high is not None and low > high):
            raise _Misread("the window ends before it starts; put the smaller end first", start[0])
        return Window(low, high, unit)


@cache
def _parser() -> Lark:
    return Lark(GRAMMAR, parser="lalr", transformer=_Builder())


def _syntax_fault(error: UnexpectedInput) -> tuple[str, int | None]:
    """The cause, with what would do, and its position; None stands for the end of the text."""
    if isinstance(error, UnexpectedCharacters):
        hint = 'a name with unusual characters goes in double quotes, as in "gap (m)"'
        return f"unexpected character {error.char!r}; {hint}", error.pos_in_stream
    assert isinstance(error, UnexpectedToken)
    accepted = error.accepts or error.expected
    if "LPAR" in accepted and "NUMBER" in accepted:
        wanted = "a name, a number or '('"
    elif "NUMBER" in accepted or "RSQB" in accepted or "COLON" in accepted:
        wanted = "a window such as [0,5] or [0,500ms]"
    elif error.token.type == "UNTIL":
        wanted = "parentheses that say which until or since comes first"
    else:
        wanted = "an operator such as 'and', '<=' or '*'" + (", or ')'" if "RPAR" in accepted else "")
    if error.token.type == "$END":
        return f"the text ends too early; expected {wanted}", None
    return f"unexpected '{error.token}'; expected {wanted}", error.token.start_pos


def _too_deep(expression: Expression) -> bool:
    level = [expression]
    for _ in range(MAX_DEPTH):
        level = [part for node in level for part in getattr(node, "operands", ())]
        if len(level) > MAX_LENGTH:  # nested chains of comparisons double their middle terms
            break
    return bool(level)


def _refuse_prev_of_arithmetic(text: str) -> None:
    """`prev(a + b) > c` would be read as `prev(a + b > c)`, unlike `prev(a) > c`."""
    if "prev" not in text.lower():
        return
    opened, before, closed = list[Token | None](), None, None
    for token in _parser().parse_interactive(text).iter_parse():
        if closed and token.type in ("COMPARE", "SIGN", "TIMES", "POWER"):
            advice = "write prev(a) + prev(b) for a number, or put the whole comparison inside prev(...)"
            raise _Misread(f"as a number, prev takes one signal, nested at most twice; {advice}", closed)
        closed = opened.pop() if token == ")" and opened else None
        if token == "(":
            opened.append(before if before and before.type == "UNTIMED" and before.lower() == "prev" else None)
        before = token


def _read(text: str, place: str | None) -> Expression:
    if len(text) > MAX_LENGTH:
        raise InputError(f"an expression may have at most {MAX_LENGTH:,} characters", place=place)
    try:
        expression: Expression = _parser().parse(text)  # type: ignore[assignment]
        _refuse_prev_of_arithmetic(text)
    except UnexpectedInput as error:
        cause, position = _syntax_fault(error)
    except _Misread as error:
        cause, position = error.args[0], error.args[1].start_pos
    else:
        if _too_deep(expression):
            raise InputError(f"an expression may be nested at most {MAX_DEPTH} deep", place=place)
        return expression
    position = len(text) if position is None else position
    excerpt = re.sub(r"\s", " ", text[max(0, position - 40) : position + 40])
    raise InputError(cause, place=", ".join(filter(None, (place, f"column {position + 1} of '{excerpt}'"))))


def _flag_test(expression: Expression) -> Expression | None:
    """`flag == false` as `not flag`, and the like."""
    match expression:
        case Operation(
            "==" | "!=" as operator, (Name() | Operation("previous") as flag, Operation("true" | "false" as truth))
        ):
            return flag if (operator == "==") == (truth == "true") else Operation("not", (flag,))
    return None


def _typed(expression: Expression, condition: bool, temporal: bool, traced: bool) -> Expression:
    """Check that numbers and conditions stand where each belongs. In temporal logic a bare signal means `> 0`.

    `traced`: whether the names are signals, which have earlier samples.
    """
    if isinstance(expression, Operation) and expression.operator in CHANGES:
        (operand,) = expression.operands
        if condition and expression.operator == "previous":
            return _typed(Operation("prev", (operand,)), condition, temporal, traced)
        if not traced:
            raise _Misread(f"'{expression}' needs a trace, and has no meaning here")
        if not isinstance(operand, Name) and getattr(operand, "operator", "") not in CHANGES:
            raise _Misread(f"rate takes one signal, as in rate(a) - rate(b), and not '{operand}'")
    if condition and temporal and isinstance(expression, Name):
        return Operation(">", (expression, Number(Fraction(0), implied=True)))
    if condition and temporal and (flag := _flag_test(expression)):
        return _typed(flag, condition, temporal, traced)
    if is_condition(expression) != condition:
        if condition:
            raise _Misread(f"'{expression}' is a number where a condition is needed; compare it, as in x >= 0")
        raise _Misread(f"'{expression}' is a condition where a number is needed; if(condition, 1, 0) is a number")
    if not isinstance(expression, Operation):
        return expression
    operator = expression.operator
    if operator in TEMPORAL and not temporal:
        raise _Misread(f"the temporal operator '{operator}' has no meaning here")
    logical = condition and operator not in COMPARISONS
    operands = tuple(
        _typed(operand, logical or (operator == "if" and index == 0), temporal and logical, traced)
        for index, operand in enumerate(expression.operands)
    )
    return Operation(operator, operands, expression.window)


def _parse(text: str, *, condition: bool | None, temporal: bool, place: str | None = None) -> Expression:
    expression = _read(text, place)
    try:
        if condition is None:
            condition = is_condition(expression) or getattr(expression, "operator", "") == "previous"
        return _typed(expression, condition, temporal, traced=temporal)
    except _Misread as error:
        raise InputError(error.args[0], place=place) from None


def parse(text: str) -> Expression:
    """An expression of any kind."""
    return _parse(text, condition=None, temporal=True)


def parse_arithmetic(text: str) -> Expression:
    """An expression whose value is a number."""
    return _parse(text, condition=False, temporal=False)


def parse_condition(text: str) -> Expression:
    """A condition on one instant."""
    return _parse(text, condition=True, temporal=False)


@lru_cache(maxsize=64)
def parse_formula(text: str, place: str | None = None) -> Expression:
    """A formula of signal temporal logic."""
    return _parse(text, condition=True, temporal=True, place=place)
