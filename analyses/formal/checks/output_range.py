"""Each output stays within its limits."""

from fractions import Fraction
from typing import Annotated, Any, Self

from pydantic import ModelWrapValidatorHandler, model_validator

from analyses.binding.quantities import chosen
from analyses.claims.property import Property
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.formal.checks.property import decide, premise
from analyses.formal.kind import FormalSettings, with_prover
from analyses.formal.prover import Prover
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from specs.expressions.tree import Expression, Name, Number, Operation, names
from specs.plan.models import Range
from specs.plan.settings import Exact, OneOrMore, Stricter


class Settings(FormalSettings):
    output: OneOrMore[str] | None = None
    """By default every output."""
    within: Annotated[Range | None, Stricter.NARROWER] = None
    """[lowest, highest], ends included."""
    at_least: Annotated[Exact | None, Stricter.HIGHER] = None
    """The lowest value allowed."""
    at_most: Annotated[Exact | None, Stricter.LOWER] = None
    """The highest value allowed."""
    given: Annotated[str | None, Stricter.WIDER] = None
    """A condition that limits the requirement to some inputs."""
    _in_percent: bool = False

    @model_validator(mode="wrap")
    @classmethod
    def _note_percent(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        settings = validate(given)
        if isinstance(given, dict):
            settings._in_percent = any("%" in str(given.get(key)) for key in ("within", "at_least", "at_most"))
        return settings

    @model_validator(mode="after")
    def _limited(self) -> Self:
        if (self.within is None) == (self.at_least is None and self.at_most is None):
            raise ValueError("give either `within: [lowest, highest]`, or `at_least` and/or `at_most`")
        return self


def limits(name: str, low: Fraction | None, high: Fraction | None, percent: bool = False) -> list[Expression]:
    sides = ((">=", low), ("<=", high))
    return [Operation(operator, (Name(name), Number(end, percent))) for operator, end in sides if end is not None]


def requirement(settings: Settings, context: Context) -> Property:
    given = premise(settings.given, context)
    subject = Subject.of_any(
        context, settings.model, about={*names(given), *settings.output} if settings.output else ()
    )
    subject.outputs = subject.outputs.called({*names(given), *(settings.output or ())} - set(subject.inputs.names))
    low, high = settings.within or (settings.at_least, settings.at_most)
    outputs = chosen(subject.outputs, settings.output, context, "output")
    parts = [part for at in outputs for part in limits(subject.outputs.names[at], low, high, settings._in_percent)]
    then = Operation("and", tuple(parts)) if parts[1:] else parts[0]
    return Property(subject, context, given, then)


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    return decide(requirement(settings, context), prover)


KIND = Kind(Settings, with_prover(assess))
