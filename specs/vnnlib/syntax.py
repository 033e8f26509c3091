"""Splits S-expressions into nested lists, without recursion.

An innermost list such as `(<= X_0 0.5)` stays one string. Big specs repeat a few of those millions of times, so each
distinct one is then interpreted only once.
"""

import re
import sys
from dataclasses import dataclass
from itertools import islice

from specs.errors import InputError
from specs.reduction import MAX_CASES

MAX_NESTING = 10_000

_COMMENT = r";[^\r\n]*"
_FLAT = r'\([^();"]*+\)'
_WORD = r'"[^"\n]*"|\[[^][()]*\]|[^\s();["]++(?:\s*+\[[^][()]*\])?|[^\s();]'
_TOKENS = re.compile(rf"\s*+(?:(?P<flats>(?:{_FLAT}\s*+)++)|(?P<open>\()|(?P<close>\))|{_COMMENT}|(?P<word>{_WORD})|$)")
_FLATS, _WORDS = re.compile(_FLAT), re.compile(_WORD)


class Form(list["Form | str"]):
    """A list that holds other lists. `offset` is where it opens in the text."""

    __slots__ = ("offset",)
    offset: int


SExpression = Form | str


@dataclass(frozen=True)
class Source:
    text: str
    file: str

    def error(self, cause: str, offset: int, item: SExpression = "", skip: int = 0) -> InputError:
        """An error at `item`, which is the first of its kind from `offset` on, after `skip` others."""
        if isinstance(item, Form):
            offset = item.offset
        elif item:
            mentions = re.compile(rf"{_COMMENT}|({re.escape(item[:200])})").finditer(self.text, offset)
            offset = next(islice((mention.start() for mention in mentions if mention[1]), skip, None), offset)
        line = self.text.count("\n", 0, offset) + 1
        return InputError(cause, self.file, f"line {line}")


def is_word(item: SExpression) -> bool:
    return isinstance(item, str) and item[0] != "("


def elements(item: SExpression) -> list[SExpression]:
    """The members of a list, flat or not."""
    if isinstance(item, Form):
        return item
    return _WORDS.findall(item, 1, len(item) - 1) if "[" in item else [*item[1:-1].split()]


def parse(source: Source) -> Form:
    """The text's top-level expressions."""
    current = Form()
    current.offset = 0
    stack = []
    for token in _TOKENS.finditer(source.text):
        if len(current) > MAX_CASES + 1 and current[0] == "or":  # long before the reduction would count them
            raise source.error(f"this 'or' has more than {MAX_CASES:,} cases", current.offset)
        kind = token.lastgroup
        if kind == "flats":
            current += map(sys.intern, _FLATS.findall(token[kind]))
        elif kind == "word":
            current.append(token[kind])
        elif kind == "open":
            stack.append(current)
            current = Form()
            current.offset = token.end() - 1
            stack[-1].append(current)
            if len(stack) > MAX_NESTING:
                raise source.error(f"parentheses are nested more than {MAX_NESTING:,} deep", current.offset)
        elif kind == "close":
            if not stack:
                raise source.error("this ')' closes nothing", token.end())
            current = stack.pop()
    if stack:
        raise source.error("this '(' is never closed", (*stack, current)[1].offset)
    return current
