"""Proofs about a run-time monitor and its baseline."""

from typing import Any, Literal

from analyses.evidence import Record
from specs.files import FilePath
from workbench.api._formal import Ranges, ask


def verify_monitor(
    monitor: FilePath,
    runs: Any,
    prove: Literal["stability", "detection", "safety"],
    *,
    domain: Ranges | None = None,
    **keywords: Any,
) -> Record:
    """Prove that noise keeps the decision, that large faults alarm, or that silence means safety.

    Further keywords are the settings of a plan's `monitor_stability`, `monitor_detection` or `monitor_safety`, and a
    plan's options.
    """
    return ask(f"monitor_{prove}", {}, domain, {"monitor": monitor, "runs": runs, **keywords})
