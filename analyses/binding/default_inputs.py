"""The names that a model's inputs have where the plan gives none."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from analyses.binding.ports import plain_name
from specs.errors import InputError
from specs.plan.domain import NUMBERED_INPUT, DefaultInputs
from specs.plan.models import MOST_VARIABLES

if TYPE_CHECKING:
    from encoders.runtime import Port


def port_name(port: str) -> str | None:
    """The name by which a plan can refer to an input port."""
    name = plain_name(port)
    return None if name is None or NUMBERED_INPUT.fullmatch(name) else name


def column_names(ports: Sequence["Port"]) -> list[str]:
    """The names of the inputs of a model that has a port for each, as one exported from a data frame does."""
    names = [port_name(port.name) for port in ports if port.size == 1]
    usable = dict.fromkeys(filter(None, names))
    return list(usable) if len(usable) == len(ports) > 1 else []


def default_inputs(source: Any) -> DefaultInputs | None:
    """None for a model that cannot be read. With a free axis, the file sets no limit to the numbered ones."""
    from encoders.model import load_model

    try:
        onnx = load_model(source)
        names = [name for port in onnx.inputs if (name := port_name(port.name))]
        return DefaultInputs(MOST_VARIABLES if onnx.free_axes() else onnx.input_count, names)
    except InputError:
        return None
