"""Tells a state that never came about from one that the log spells in another way."""

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from os.path import commonprefix

from analyses.judging.finding import Finding, Open
from specs.errors import suggest
from specs.expressions.states import State
from specs.expressions.tree import Expression, Name, Operation

DENIALS = frozenset(("no", "not", "non"))
ALIKE = 0.75  # the share of letters in common
STEM = 4  # letters at the start that make two words forms of one, as `brake` and `braking` are
_MIXED = ("iff", "xor", "rise", "fall", "if")  # these need an operand to be true at times, and false at others


def add_absent_states(
    finding: Finding, formula: Expression, known: Mapping[str, Mapping[float, str]], may_pass: bool
) -> None:
    """`known` has each signal's states, by their codes: those of all the runs, and those that their files declare."""
    for signal, state in dict.fromkeys(_ruled_out(formula, {True})):
        if float(state.value) in known[signal]:
            continue
        near = next((text for text in known[signal].values() if is_close(state.text, text)), None)
        if near is None:
            others = suggest("", known[signal].values())
            finding.assumptions.append(f"The state {state} is spelt as it would be logged; no run has it ({others}).")
        elif may_pass:
            doubt = (
                f"'{signal}' is never {state}, but it is \"{near}\". Correct the spelling or, if these are two states,"
            )
            finding.grounds.append(Open(f"{doubt} name those that are allowed, with ==.", "observed"))


def _ruled_out(node: Expression, wanted: set[bool]) -> Iterator[tuple[str, State]]:
    """The states whose absence helps the node to have a `wanted` truth. Misspelling any other cannot give a pass."""
    match node:
        case Operation(operator, (Name(signal), State() as state) | (State() as state, Name(signal))):
            if (operator == "!=") in wanted:
                yield signal, state
        case Operation(operator, operands):
            for index, operand in enumerate(operands):
                denied = operator == "not" or (operator == "implies" and index == 0)
                yield from _ruled_out(operand, {True, False} if operator in _MIXED else {w != denied for w in wanted})


def _words(text: str) -> list[str]:
    parts = re.split(r"[\s_.,:;/()\[\]-]+|(?<=[a-z])(?=[A-Z])|(?<=\D)(?=\d)|(?<=\d)(?=\D)", text)
    return [part.casefold().lstrip("0") or "0" for part in parts if part]


def is_close(written: str, logged: str) -> bool:
    """A slip of the keys, another form of the word, or more or fewer words. Not an opposite, or another number."""
    ours, theirs = _words(written), _words(logged)
    if "".join(ours) == "".join(theirs):
        return True
    ours, theirs = [word for word in ours if word not in theirs], [word for word in theirs if word not in ours]
    if DENIALS.isdisjoint(ours) != DENIALS.isdisjoint(theirs):
        return False
    if not ours or not theirs:
        return True
    if any(map(str.isdigit, ours)) and any(map(str.isdigit, theirs)):
        return False
    if _is_slip("".join(ours), "".join(theirs)):
        return True
    return all(any(_is_slip(word, other) for other in theirs) for word in ours)


def _is_slip(one: str, other: str) -> bool:
    short, long = sorted((one, other), key=len)
    start, end = len(commonprefix([short, long])), len(commonprefix([short[::-1], long[::-1]]))
    if len(long) < 3 or len(short) < 2:
        return False
    one_letter = len(long) - len(short) <= 1 and start + end >= len(long) - 1
    if one_letter or sorted(short) == sorted(long) or start >= min(STEM, max(len(short), 3)):
        return True
    # Opposites differ at their start, as `valid` and `invalid` or `increase` and `decrease` do.
    return start > 0 and SequenceMatcher(None, short, long).ratio() >= ALIKE
