"""The building blocks of a check's schema."""

import math
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from decimal import Decimal, InvalidOperation
from enum import Enum
from fractions import Fraction
from typing import Annotated, Any, ClassVar, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer
from pydantic_core import core_schema

LARGEST_EXPONENT = 400  # beyond any float, and small enough that exact arithmetic stays quick
NUMBER_PATTERN = r"^\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*(%|/\s*[1-9]\d*)?\s*$"
Item = TypeVar("Item")


class BaseSettings(BaseModel):
    """Refuses unknown keys. A docstring under a field becomes its description in the published schema."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        validate_by_name=True,
        serialize_by_alias=True,
        defer_build=True,
    )
    domain_bounds_columns: ClassVar[bool] = True  # if not, the check takes from the domain only its models' inputs


class Stricter(Enum):
    """Marks which change to a field cannot weaken its requirement. Any change to an unmarked field is flagged."""

    HIGHER = "higher"  # a number, such as a radius or a share that must be reached
    HIGHER_BELOW_ONE = "higher below one"  # a share of a population, where 1 asks only about the points given
    LOWER = "lower"  # a number, such as a tolerance
    NARROWER = "narrower"  # a condition or a range that must be met: the new one implies the old
    WIDER = "wider"  # a premise: the old one implies the new; none at all is the widest
    NEUTRAL = "neutral"  # effort or presentation, which cannot turn a failure into a pass


@dataclass(frozen=True)
class File:
    """An input as the plan names it, or an object that a Python caller gave in its place. See `Context.source`."""

    name: str
    content: Any = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, value: Any, key: str | None = None) -> "File":
        if isinstance(value, File):
            return value
        if isinstance(value, str | os.PathLike) and os.fspath(value):
            # A plan written on Windows names the same files everywhere.
            return cls(os.fspath(value).replace("\\", "/"))
        if value is None or isinstance(value, str | int | float | list) or _is_plain_mapping(value):
            raise ValueError("expected the path of a file")
        return cls("model" if key == "path" else key or "table", value)

    @classmethod
    def __get_pydantic_core_schema__(cls, _source: Any, _handler: Any) -> core_schema.CoreSchema:
        return core_schema.with_info_plain_validator_function(
            lambda value, info: cls.of(value, info.field_name),
            json_schema_input_schema=core_schema.str_schema(),
            serialization=core_schema.plain_serializer_function_ser_schema(lambda file: file.name),
        )


def _is_plain_mapping(value: Any) -> bool:
    """A mapping of column names to sequences is a table; one with a single value in it is a mistake."""
    return isinstance(value, dict) and any(isinstance(entry, str | int | float | None) for entry in value.values())


def files_in(item: Any, path: tuple[str | int, ...] = ()) -> Iterator[tuple[tuple[str | int, ...], File]]:
    """Every `File` in some settings, with the keys that lead to it."""
    if isinstance(item, File):
        yield path, item
    elif isinstance(item, BaseModel | dict):
        for key, value in dict(item).items():
            yield from files_in(value, (*path, key))
    elif isinstance(item, list | tuple):
        for index, value in enumerate(item):
            yield from files_in(value, (*path, index))


def texts_in(data: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each text in some settings, with the nearest key above it."""
    if isinstance(data, str):
        yield key, data
    elif isinstance(data, dict):
        for name, item in data.items():
            yield from texts_in(item, name)
    elif isinstance(data, list):
        for item in data:
            yield from texts_in(item, key)


def exact_number(value: Any) -> Fraction:
    """The number as it was written, so 0.1 is one tenth and 95% is 19/20. 8/255 is a number too."""
    if isinstance(value, Fraction):
        return value
    text = str(value).strip()
    if quotient := re.fullmatch(r"([^/%]+)/\s*([1-9]\d{0,400})", text):
        return exact_number(quotient[1]) / int(quotient[2])
    try:
        number = Decimal(text.removesuffix("%"))
    except InvalidOperation:
        hint = " (write decimals with a point)" if "," in text and isinstance(value, str) else ""
        raise ValueError(f"expected a number, not '{text[:40]}'{hint}") from None
    if not number.is_finite() or abs(number.adjusted()) > LARGEST_EXPONENT or math.isinf(number):
        raise ValueError(f"expected a finite number of ordinary size, not '{text[:40]}'")
    return Fraction(number) / (100 if text.endswith("%") else 1)


def written_number(number: Fraction) -> int | float | str:
    """JSON from which `exact_number` gets the same number back."""
    if number.denominator == 1 and abs(number) < 2**53:
        return number.numerator
    if Fraction(repr(float(number))) == number:
        return float(number)
    places = number.denominator.bit_length()
    digits = number * 10**places
    return f"{digits}e-{places}" if digits.denominator == 1 else str(number)


def _share(number: float) -> float:
    if not 0 <= number <= 1:
        hint = f"; for a percentage, write {number:g}%" if 1 < number <= 100 else ""
        raise ValueError(f"expected a share between 0 and 1{hint}")
    return number


def _listed(value: Any) -> Any:
    return list(value) if isinstance(value, list | tuple) else [value]


class _OrSingle:
    def __get_pydantic_json_schema__(self, schema: core_schema.CoreSchema, handler: Any) -> dict[str, Any]:
        array = handler(schema)
        return {"anyOf": [array["items"], array]}


class _ExactSchema:
    def __get_pydantic_core_schema__(self, _source: Any, _handler: Any) -> core_schema.CoreSchema:
        return core_schema.no_info_plain_validator_function(exact_number)


class _NumberOrText:
    def __get_pydantic_json_schema__(self, _schema: core_schema.CoreSchema, _handler: Any) -> dict[str, Any]:
        return {"type": ["number", "string"], "pattern": NUMBER_PATTERN}


Exact = Annotated[Fraction, _ExactSchema(), PlainSerializer(written_number), _NumberOrText()]
Share = Annotated[
    float, BeforeValidator(lambda value: float(exact_number(value))), AfterValidator(_share), _NumberOrText()
]
OneOrMore = Annotated[list[Item], Field(min_length=1), BeforeValidator(_listed), _OrSingle()]
Files = OneOrMore[File]  # paths, glob patterns or folders
