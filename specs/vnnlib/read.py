"""Reads a VNN-LIB file. Its assertions describe the violation."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from specs.errors import InputError
from specs.formula import Formula, all_of
from specs.vnnlib.declarations import Scalars, Tensors
from specs.vnnlib.syntax import Form, SExpression, Source, elements, is_word, parse
from specs.vnnlib.terms import Interpreter

MAX_BYTES = 256 << 20
VERSION = "2.0"
IGNORED = ("set-logic", "set-info", "set-option", "check-sat", "get-model", "exit")
STRUCT_CODES = {"float16": "e", "float32": "f", "float64": "d"}


@dataclass(frozen=True)
class Vnnlib:
    file: str
    declarations: Scalars | Tensors
    violation: Formula
    products: tuple[tuple[int, int], ...]  # the factors of each variable that follows the declared ones


def parse_vnnlib(text: str, file: str = "spec") -> Vnnlib:
    source = Source(text, file)
    declarations: Scalars | Tensors = Scalars()
    assertions: list[tuple[SExpression, int]] = []
    commands, offset = parse(source), 0
    for position, command in enumerate(commands):
        offset = command.offset if isinstance(command, Form) else offset
        keyword, *arguments = [""] if is_word(command) else elements(command) or [""]
        try:
            if keyword == "assert" and len(arguments) == 1:
                assertions.append((arguments[0], offset))
            elif keyword == "vnnlib-version" and not position:
                declarations = _versioned(arguments)
            else:
                _declare(declarations, str(keyword), arguments)
        except InputError as error:
            raise source.error(error.cause, 0, command, skip=commands[:position].count(command)) from None
    if not declarations.input_count or not assertions:
        raise InputError("the spec asserts nothing" if declarations.input_count else "the spec declares no input", file)
    first_product = declarations.input_count + declarations.output_count if isinstance(declarations, Tensors) else None
    interpreter = Interpreter(source, declarations.number, first_product, _literals(declarations))
    formulas = [interpreter.formula(assertion, offset) for assertion, offset in assertions]
    return Vnnlib(file, declarations, all_of(formulas), tuple(interpreter.products))


def _versioned(arguments: Sequence[SExpression]) -> Tensors:
    if list(arguments) != [f"<{VERSION}>"]:
        raise InputError(f"expected (vnnlib-version <{VERSION}>); a version 1.0 file has no such line")
    return Tensors()


def _declare(declarations: Scalars | Tensors, keyword: str, arguments: Sequence[SExpression]) -> None:
    expected = ("declare-network",) if isinstance(declarations, Tensors) else ("declare-const", "declare-fun")
    if keyword in expected:
        declarations.declare(arguments)
    elif keyword == "declare-network":
        raise InputError(f"declare-network needs (vnnlib-version <{VERSION}>) at the top of the file")
    elif keyword == "assert":
        raise InputError(f"assert takes one formula in parentheses, not {len(arguments)} items")
    elif keyword not in IGNORED:
        found = f", found '{keyword[:40]}'" if keyword else ""
        raise InputError(f"expected ({expected[0]} ...) or (assert ...){found}")


def _literals(declarations: Scalars | Tensors) -> Callable[[Decimal], Any]:
    """Where all variables have one floating-point type, so have the literals. Otherwise they are exact."""
    tensors = declarations.tensors.values() if isinstance(declarations, Tensors) else ()
    types = {tensor.element_type for tensor in tensors}
    if len(types) != 1 or (code := STRUCT_CODES.get(*types)) is None:
        return lambda value: value

    def rounded(value: Decimal) -> Any:
        try:
            return struct.unpack(f"<{code}", struct.pack(f"<{code}", value))[0]
        except OverflowError:
            return value

    return rounded
