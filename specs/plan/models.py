"""How a plan declares its models and its operating domain, in the engineer's own names and units."""

from collections import Counter
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt, field_validator, model_validator

from specs.plan.settings import BaseSettings, Exact, File, OneOrMore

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
    classes: list[str] | None = Field(default=None, min_length=2)
    """A classifier's labels, in the order of its outputs unless the file has the same names."""
    input_ports: OneOrMore[str] | None = None
    """The file's inputs in the order in which `inputs` lists their elements, where the names do not show it."""
    output_ports: OneOrMore[str] | None = None
    """The file's outputs that hold `outputs`, in the same order. By default the floating-point ones."""
    label_output: str | None = None
    """The file's output that is a classifier's decision, if several could be. With `none`, the scores decide."""
    shapes: dict[str, list[PositiveInt]] = Field(default_factory=dict)
    """The shape in one run, such as [1, 50, 3], of each input port that has a free axis besides the batch."""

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
        variables = [*(self.inputs or []), *(self.outputs if isinstance(self.outputs, list) else [])]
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
Domain = dict[str, Range]
