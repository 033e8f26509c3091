"""Comparisons with a category or a missing value, such as `health == "poor"`, as comparisons of numbers."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction

from specs.codings import MISSING, Coding
from specs.errors import InputError, suggest
from specs.expressions.tree import COMPARISONS, Expression, Name, Number, Operation, names


@dataclass(frozen=True)
class _Worded(Operation):
    """It still prints as it was written."""

    text: str = ""

    def __str__(self) -> str:
        return self.text


def with_codes(expression: Expression, codings: Mapping[str, Coding]) -> Expression:
    """The condition over the inputs' codes. Like one with NaN, a comparison with a missing number is false."""
    if isinstance(expression, Name) and expression.name in codings and codings[expression.name].labels:
        example = f'{expression} == "{codings[expression.name].labels[0]}"'
        raise InputError(f"'{expression.name}' is text, which can only be compared with a value, as in {example}")
    if not isinstance(expression, Operation) or codings.keys().isdisjoint(names(expression)):
        return expression
    if expression.operator in ("==", "!=") and (test := _category_test(expression, codings)):
        return test
    coded = Operation(expression.operator, tuple(with_codes(each, codings) for each in expression.operands))
    if expression.operator not in COMPARISONS:
        return coded
    present = [
        Operation(">=", (Name(name), Number(missing.lowest)))
        for name in _computed_with(expression)
        if name in codings and (missing := codings[name].missing)
    ]
    return _Worded("and", (*present, coded), text=str(expression)) if present else coded


def _computed_with(expression: Expression) -> list[str]:
    """The names whose values count, without those that only the condition of an `if` reads."""
    if not isinstance(expression, Operation):
        return list(names(expression))
    operands = expression.operands[1:] if expression.operator == "if" else expression.operands
    return list(dict.fromkeys(name for each in operands for name in _computed_with(each)))


def _category_test(test: Operation, codings: Mapping[str, Coding]) -> Expression | None:
    for own, other in (test.operands, test.operands[::-1]):
        if not isinstance(own, Name) or isinstance(other, Operation) or not (coding := codings.get(own.name)):
            continue
        word = other.name if isinstance(other, Name) else str(other)
        written = f"{own} {test.operator} {other if word == MISSING or isinstance(other, Number) else _quoted(word)}"
        if coding.labels:
            label = "" if word == MISSING and MISSING not in coding.labels else word
            if label not in coding.labels:
                hint = suggest(word, [each or MISSING for each in coding.labels])
                raise InputError(f"'{own.name}' has no value '{word}' in the domain; {hint}")
            return _Worded(test.operator, (own, Number(Fraction(coding.labels.index(label)))), text=written)
        if word == MISSING and coding.missing:
            absent = test.operator == "=="
            end = Number(coding.missing.code if absent else coding.missing.lowest)
            return _Worded("<=" if absent else ">=", (own, end), text=written)
    return None


def _quoted(word: str) -> str:
    return f"`{word}`" if '"' in word else f'"{word}"'
