"""What the import knows of the neurons and tensors that come from categories, integers and missing values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from encoders.network import Floats, Neurons
from encoders.runtime import Port
from encoders.spans import consecutive
from specs.codings import MOST_LEVELS, Missing
from specs.errors import UnsupportedModel


class Table(NamedTuple):
    """A neuron that is a function of one input."""

    source: int  # that input's neuron
    values: NDArray  # at each of its levels


class DiscreteValues:
    def __init__(self, ports: Sequence[Port], neurons: Neurons) -> None:
        self.types: dict[str, np.dtype] = {}  # of the tensors that hold neurons from coded inputs
        self.tables: dict[int, Table] = {}
        self.missing: dict[int, Missing] = {}  # by an input's neuron
        self.cuts: dict[int, float] = {}  # by any neuron that may be missing: it is, below this
        self._margins: dict[int, float] = {}  # by the same: how far above its cut it stays if it is present
        self.levels: dict[int, Floats] = {}  # by an input's neuron
        for port, span in zip(ports, consecutive(port.size for port in ports), strict=True):
            if port.dtype.kind != "f" and sum(coding.whole for coding in port.codings.values()) < port.size:
                cause = f"this check proves nothing about {port.dtype.name.replace('object', 'text')} inputs"
                raise UnsupportedModel(cause, place=f"input '{port.name}'")
            if port.codings:
                self._add_inputs(port, neurons[span])

    def _add_inputs(self, port: Port, x: Neurons) -> None:
        self.types[port.name] = port.dtype
        for coding, elements in port.codings.groups.items():
            sources, absent = x[elements].tolist(), [coding.missing.code] if coding.missing else []
            if coding.missing:
                self.missing |= dict.fromkeys(sources, coding.missing)
                self.cuts |= dict.fromkeys(sources, coding.missing.cut)
                # Half of the distance is left for the rounding of the input.
                self._margins |= dict.fromkeys(sources, (float(coding.missing.lowest) - coding.missing.cut) / 2)
            if 0 < len(coding.levels) <= MOST_LEVELS + 1:
                levels = np.array([*absent, *coding.levels], dtype=float)
                values = np.array(coding.labels, object) if coding.labels else levels.astype(port.dtype)
                if absent:
                    values[0] = np.nan
                self.levels |= dict.fromkeys(sources, levels)
                self.tables |= {source: Table(source, values) for source in sources}

    def missing_below(self, x: Neurons) -> Floats:
        """For each neuron, the value below which it stands for NaN, or -inf."""
        return np.array([self.cuts.get(neuron, -np.inf) for neuron in x.ravel().tolist()]).reshape(x.shape)

    def check_output(self, port: Port, x: Neurons) -> None:
        if port.name in self.types and (port.dtype == object or np.isfinite(self.missing_below(x)).any()):
            raise UnsupportedModel("it is text, or an input that may be missing", place=f"tensor '{port.name}'")

    def carry_missing(
        self,
        x: Neurons,
        result: Neurons,
        dtype: type[np.floating],
        offset: Floats | float = 0.0,
        scale: Floats | float = 1.0,
    ) -> None:
        """`result` is `(x - offset) * scale` in this type, with a positive scale. It is NaN where x is."""
        absent, limits = np.isfinite(self.missing_below(x)), np.finfo(dtype)
        cuts = ((self.missing_below(x) - offset) * scale)[absent]
        margins = np.broadcast_to(scale, x.shape)[absent] * [self._margins[neuron] for neuron in x[absent].tolist()]
        margins -= 2 * float(limits.eps) * (np.abs(cuts) + margins) + float(limits.tiny)
        if (margins <= 0).any():
            raise UnsupportedModel(f"the range of an input that may be missing is too narrow for {limits.dtype}")
        self.cuts |= zip(result[absent].tolist(), cuts.tolist(), strict=True)
        self._margins |= zip(result[absent].tolist(), margins.tolist(), strict=True)
