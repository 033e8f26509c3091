"""Assessment of a run-time monitor by fault injection."""

from typing import Any

from analyses.evidence import Record
from specs.files import FilePath
from workbench.api._formal import ask


def assess_monitor(monitor: FilePath, runs: Any, **keywords: Any) -> Record:
    """Inject faults into healthy runs, and measure detection, false alarms and delay.

    Further keywords are the settings of a plan's `monitor`, such as `faults`, `positions` and `require`, and `seed`.
    """
    return ask("monitor", {}, None, {"monitor": monitor, "runs": runs, **keywords})
