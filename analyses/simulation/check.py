"""The `simulation` check: a campaign of scenarios on a simulator, against a formula of signal temporal logic."""

from analyses.context import Context
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from analyses.simulation.settings import Settings


def assess(settings: Settings, context: Context) -> Finding:
    from analyses.simulation.conduct import conduct

    return conduct(settings, context)


KIND = Kind(Settings, assess)
