"""The `simulation` check: a campaign of scenarios on a simulator, against a formula of signal temporal logic."""

from analyses.context import Context
from analyses.evidence import Record
from analyses.kinds import Kind
from analyses.simulation.settings import Settings

__all__ = ["Settings", "check", "recheck"]


def check(settings: Settings, context: Context) -> Record:
    from analyses.simulation.evidence import conduct

    with context.at():
        return conduct(settings, context)


def recheck(settings: Settings, record: Record, context: Context) -> list[str]:
    from analyses.simulation.evidence import confirm

    return confirm(settings, record, context)


KIND = Kind(Settings, check)
