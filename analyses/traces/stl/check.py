"""The `stl` check: recorded traces against a formula of signal temporal logic."""

from typing import Annotated

from analyses.context import Context
from analyses.evidence import Record
from analyses.kinds import Kind
from analyses.traces.recheck import require_same
from specs.plan.settings import BaseSettings, Files, Share, Stricter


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
    """Whether stock rtamt also evaluates the formula, on the evenly sampled part of each trace."""


def check(settings: Settings, context: Context) -> Record:
    from analyses.binding.logs import Layout
    from analyses.traces.stl.files import assess_tables
    from analyses.traces.stl.trace import Options
    from specs.expressions.parser import parse_formula

    with context.at("formula"):
        formula = parse_formula(settings.formula)
    with context.at():
        layout = Layout(settings.time, settings.run, settings.time_unit, settings.period)
        options = Options.read(settings.max_gap, settings.dense)
        tables = context.sources(settings.traces)
        return assess_tables(formula, tables, layout, options, settings.at_least, settings.cross_check)


def recheck(settings: Settings, record: Record, context: Context) -> list[str]:
    require_same(record, check(settings, context))
    return ["The stored traces give the recorded outcome and robustness."]


KIND = Kind(Settings, check)
