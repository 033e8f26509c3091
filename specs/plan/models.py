"""How a plan declares its models and its operating domain, in the engineer's own names and units."""

import math
from collections import Counter
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    PositiveInt,
    TypeAdapter,
    field_validator,
    model_validator,
)

from specs.errors import suggest
from specs.plan.image import ImageDeclaration
from specs.plan.settings import BaseSettings, Exact, File, OneOrMore, exact_number, written_number

MOST_VARIABLES = 10_000_000


class Variable(BaseSettings):
    """An input or output. The tensor holds `(value - mean) / std`."""

    name: str = Field(min_length=1)
    unit: str = ""
    mean: Exact = Fraction(0)
    std: Exact = Fraction(1)
    size: int = Field(default=1, ge=1, le=MOST_VARIABLES)
    """With a size above 1, this stands for name_0, name_1, ... in the tensor's row-major order."""

    @field_validator("std")
    @classmethod
    def _positive(cls, std: Fraction) -> Fraction:
        if std <= 0:
            raise ValueError("must be above 0")
        return std

    @property
    def names(self) -> list[str]:
        return [self.name] if self.size == 1 else [f"{self.name}_{index}" for index in range(self.size)]


def _named(value: Any) -> Any:
    return {"name": value} if isinstance(value, str | int) else value


Variables = OneOrMore[Annotated[Variable, BeforeValidator(_named, json_schema_input_type=str | Variable)]]
Scores = Literal["probabilities", "logits"]


class ModelDeclaration(BaseSettings):
    """An ONNX model, and the names of the elements of its flattened inputs and outputs."""

    path: File
    description: str = ""
    inputs: Variables | None = None
    """By default X_0, X_1, ..."""
    outputs: Scores | Variables | None = Field(default=None, union_mode="left_to_right")
    """By default Y_0, Y_1, ... For a classifier, `probabilities` or `logits`."""
    classes: list[str] | None = Field(default=None, min_length=1)
    """A classifier's labels, in the order of its outputs unless the file has the same names."""
    input_ports: OneOrMore[str] | None = None
    """The file's inputs in the order in which `inputs` lists their elements, where the names do not show it."""
    output_ports: OneOrMore[str] | None = None
    """The file's outputs that hold `outputs`, in the same order. By default the floating-point ones."""
    label_output: str | None = None
    """The file's output that is a classifier's decision, if several could be. With `none`, the scores decide."""
    shapes: dict[str, list[PositiveInt]] = Field(default_factory=dict)
    """The shape in one run, such as [1, 50, 3], of each input port that has a free axis besides the batch."""
    image: ImageDeclaration | None = None
    """How an image file becomes the input: resizing, cropping, channels and normalisation."""

    @model_validator(mode="before")
    @classmethod
    def _path_alone(cls, value: Any) -> Any:
        return value if isinstance(value, dict | cls) else {"path": value}

    @field_validator("classes", mode="before")
    @classmethod
    def _truth_values(cls, given: Any) -> Any:
        return [str(each) if isinstance(each, bool) else each for each in given] if isinstance(given, list) else given

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if self.image and self.inputs:
            raise ValueError("with `image`, the inputs are its pixels; leave out `inputs`")
        variables = [*(self.inputs or []), *(self.outputs if isinstance(self.outputs, list) else [])]
        if len(self.classes or ()) == 1 and (self.image is None or self.outputs is not None):
            raise ValueError("a classifier has at least 2 `classes`; only a detector may have one")
        if sum(variable.size for variable in variables) > MOST_VARIABLES:
            raise ValueError(f"more than {MOST_VARIABLES:,} inputs and outputs")
        names = [name for variable in variables for name in {variable.name, *variable.names}]
        for group in (names if isinstance(self.outputs, list) else [*names, *(self.classes or [])], self.classes or []):
            if repeated := [name for name, count in Counter(group).items() if count > 1]:
                raise ValueError(f"the name '{repeated[0]}' is used twice")
        return self


def _ends(value: Any) -> Any:
    if not isinstance(value, list | tuple):
        return value, value
    if len(value) != 2:
        raise ValueError("expected [lowest, highest], or one fixed value")
    return value


def _ordered(ends: tuple[Fraction, Fraction]) -> tuple[Fraction, Fraction]:
    if ends[0] > ends[1]:
        raise ValueError(f"the range is empty: {float(ends[0]):g} is above {float(ends[1]):g}")
    return ends


Range = Annotated[
    tuple[Exact, Exact],
    AfterValidator(_ordered),
    BeforeValidator(_ends, json_schema_input_type=Exact | tuple[Exact, Exact]),
]
Ranges = dict[str, Range]


def _category(value: Any) -> Any:
    """A number stays one, and anything else is text. YAML reads `true` as a truth value."""
    if isinstance(value, bool):
        raise ValueError(f"write {int(value)} for a number, or put the word in quotes for text")
    return value if isinstance(value, str) else exact_number(value)


Category = Annotated[
    str | Fraction,
    PlainValidator(_category, json_schema_input_type=str | float),
    PlainSerializer(lambda value: value if isinstance(value, str) else written_number(value)),
]


class DomainEntry(BaseSettings):
    """An input that is a category or a whole number, or that may be missing."""

    range: Range | None = None
    """[lowest, highest]."""
    values: list[Category] | None = Field(default=None, min_length=1, max_length=1024)
    """For a category, in place of `range`: text or numbers."""
    integer: bool = False
    """Only the whole numbers of the range."""
    missing: bool = False
    """It may also be missing: NaN for a number, and empty for text."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.range is None) == (self.values is None):
            raise ValueError("give either `range: [lowest, highest]` or `values`")
        if self.integer and not (self.range and math.ceil(self.range[0]) <= self.range[1]):
            raise ValueError("`integer` needs a `range` with a whole number in it")
        if repeated := [word for word, count in Counter(map(category_text, self.values or ())).items() if count > 1]:
            raise ValueError(f"the value '{repeated[0]}' is listed twice")
        return self


def category_text(value: str | Fraction) -> str:
    return value if isinstance(value, str) else str(written_number(value))


class Extent(tuple[Fraction, Fraction]):
    """An input's lowest and highest value, with what else the domain says of it. Those of text are its codes."""

    values: tuple[str | Fraction, ...] = ()
    integer = missing = False

    @classmethod
    def of(cls, given: "tuple[Fraction, Fraction] | DomainEntry") -> "Extent":
        if not isinstance(given, DomainEntry):
            return given if isinstance(given, Extent) else cls(given)
        values = tuple(given.values or ())
        numbers = [each for each in values if isinstance(each, Fraction)]
        last_code = len(values) - (not given.missing or "" in values)
        ends = (min(numbers), max(numbers)) if len(numbers) == len(values) > 0 else (Fraction(), Fraction(last_code))
        extent = cls(given.range or ends)
        extent.values, extent.integer, extent.missing = values, given.integer, given.missing
        return extent

    @property
    def is_text(self) -> bool:
        return any(isinstance(each, str) for each in self.values)

    @property
    def is_plain(self) -> bool:
        return not (self.values or self.integer or self.missing)

    @property
    def numbers(self) -> list[Fraction]:
        return [each for each in self.values if isinstance(each, Fraction)]

    @property
    def labels(self) -> list[str]:
        """The values as text, for a model that takes that."""
        return list(dict.fromkeys([*map(category_text, self.values), *([""] if self.missing else [])]))

    @property
    def facts(self) -> tuple[object, ...]:
        return *self, self.values, self.integer, self.missing

    def written(self) -> Any:
        """As a plan gives it."""
        ends = [written_number(end) for end in self]
        if self.is_plain:
            return ends
        values = [each if isinstance(each, str) else written_number(each) for each in self.values]
        flags = {key: True for key in ("integer", "missing") if getattr(self, key)}
        return ({"values": values} if values else {"range": ends}) | flags


_RANGE: TypeAdapter[tuple[Fraction, Fraction]] = TypeAdapter(Range, config=ConfigDict(defer_build=True))


def _extent(given: Any) -> Extent:
    if isinstance(given, Extent):
        return given
    if isinstance(given, list | tuple) and all(isinstance(each, str) and each.isalpha() for each in given[:2]):
        raise ValueError("expected two numbers, [lowest, highest]; for a category, write {values: [...]}")
    for key in given if isinstance(given, dict) else ():
        if key not in DomainEntry.model_fields:
            raise ValueError(f"unknown key '{key}'; {suggest(str(key), DomainEntry.model_fields)}")
    return Extent.of(DomainEntry.model_validate(given) if isinstance(given, dict) else _RANGE.validate_python(given))


_Extent = Annotated[
    tuple[Fraction, Fraction],
    PlainValidator(_extent, json_schema_input_type=Exact | tuple[Exact, Exact] | DomainEntry),
    PlainSerializer(lambda extent: Extent.of(extent).written()),
]
Domain = dict[str, _Extent]  # once validated, each entry is an `Extent`
