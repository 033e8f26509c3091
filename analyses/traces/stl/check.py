"""The `stl` check: recorded traces against a formula of signal temporal logic."""

from collections.abc import Callable
from io import BufferedIOBase
from typing import TYPE_CHECKING, Annotated

from analyses.context import Context
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from specs.errors import InputError
from specs.plan.settings import BaseSettings, Files, Share, Stricter

if TYPE_CHECKING:
    from analyses.traces.stl.online import Alarm


class Settings(BaseSettings):
    formula: Annotated[str, Stricter.NARROWER]
    """The requirement, such as `always(gap_m > 2)`."""
    traces: Files
    """Tables with a column for the time and one for each signal."""
    time: str | None = None
    """The time column, if its name is not a usual one."""
    run: str | None = None
    """The column that tells the runs of one file apart."""
    time_unit: str | None = None
    """The unit of a numeric time column: by default the one in its name, or else seconds."""
    period: str | None = None
    """The time between rows, for a table without a time column."""
    max_gap: str | None = None
    """The longest time between samples that is no gap, such as `20min` or `inf`. By default, three median periods."""
    dense: bool = False
    """Whether each value holds until the next sample."""
    at_least: Annotated[Share | None, Stricter.HIGHER] = None
    """The share of runs that must satisfy the formula, judged on its interval. By default, every run given."""
    cross_check: Annotated[bool, Stricter.NEUTRAL] = False
    """Whether stock rtamt's second opinion covers a long stretch of every run, not a short one of the worst."""


def assess(settings: Settings, context: Context, on_alarm: "Callable[[Alarm], None] | None" = None) -> Finding:
    """A Python caller may give one open binary stream as the traces. `on_alarm` then gets each violation at once."""
    from analyses.binding.logs import Layout
    from analyses.traces.stl.files import assess_stream, assess_tables
    from analyses.traces.stl.trace import Options
    from specs.expressions.parser import parse_formula

    with context.at("formula"):
        formula = parse_formula(settings.formula, place=None if context.places.file else "the formula")
    layout = Layout(settings.time, settings.run, settings.time_unit, settings.period)
    options = Options.read(settings.max_gap, settings.dense)
    if not any(isinstance(file.content, BufferedIOBase) for file in settings.traces):
        tables = context.sources(settings.traces)
        return assess_tables(formula, context, tables, layout, options, settings.at_least, settings.cross_check)
    if settings.traces[1:] or settings.run or settings.at_least is not None or settings.cross_check:
        raise InputError("a stream is one run: it takes no other trace, run column, share or cross-check")
    return assess_stream(formula, context, settings.traces[0].content, layout, options, on_alarm or (lambda _: None))


KIND = Kind(Settings, assess)
