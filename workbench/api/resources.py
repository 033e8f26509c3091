"""A model's latency and memory."""

from collections.abc import Mapping
from typing import Any

from analyses.evidence import Record
from encoders.model import ModelSource
from workbench.api.check import check


def resources(model: "ModelSource | Mapping[str, Any]", **settings: Any) -> Record:
    """Time the model on onnxruntime, in a process of its own.

    `settings` are those of a plan's `resources` check, such as `data`, `runs` and `require`.
    """
    return check("resources", settings, models={"model": model})
