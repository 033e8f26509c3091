"""The evidence record. It carries its own values, tables and plot data, so reports need no knowledge of checks."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, is_dataclass
from typing import Any, Literal

Outcome = Literal["holds", "violated", "inconclusive", "error"]
Basis = Literal["certified", "proved", "counterexample", "statistical", "observed", "reviewed", "aggregated", "none"]
Side = Literal["lower", "upper"]
Units = Literal["tensor", "plan"]
Cell = str | int | float | bool | None
Tone = Literal["auto", "good", "bad", "unknown", "reference"]


@dataclass
class Table:
    """Columns named `low` and `high` hold the ends of intervals."""

    title: str
    columns: list[str]
    rows: list[list[Cell]]
    note: str = ""


@dataclass
class Series:
    """One layer of a plot. `None` in `x` or `y` is a gap.

    line, step, scatter, bar: `x` (numbers or category names) and `y`, with error bars from `low` and `high`.
    band: between `low` and `high` along `x`. hline: at each `y`. vline: at each `x`. vspan: from `low` to `high` in x.
    boxes: `cells` has rows [x0, x1, y0, y1]. heatmap: `cells[row][column]`, with `x` and `y` naming columns and rows;
    its darkest colour stands for the one entry of `high`, or else for the largest cell.
    graph: `cells` has rows [from, to, edge label].
    """

    kind: Literal["line", "step", "scatter", "bar", "band", "hline", "vline", "vspan", "boxes", "heatmap", "graph"]
    label: str = ""
    x: list[Cell] = field(default_factory=list)
    y: list[Cell] = field(default_factory=list)
    low: list[float | None] = field(default_factory=list)
    high: list[float | None] = field(default_factory=list)
    cells: list[list[Cell]] = field(default_factory=list)
    tone: Tone = "auto"


@dataclass
class Plot:
    title: str
    series: list[Series]
    x_label: str = ""
    y_label: str = ""
    note: str = ""
    log_x: bool = False
    log_y: bool = False


@dataclass
class Frame:
    """A box on an image, in pixels from its top left corner. A `reference` frame, such as the truth, is dashed."""

    left: float
    top: float
    right: float
    bottom: float
    label: str = ""
    tone: Tone = "auto"


@dataclass
class Image:
    """A small raster picture, which `analyses.images.image_of` makes."""

    caption: str
    png: str = field(repr=False)  # in base64
    frames: list[Frame] = field(default_factory=list)


@dataclass
class Counterexample:
    """A violation that was replayed. A table of the record shows it with names.

    `units` is `tensor` for the flattened tensors that the runtime took and gave, and `plan` for the engineer's units,
    which differ where the plan declares a scaling. Evidence from a release without this field has `None`.
    """

    inputs: list[float]
    outputs: list[float]
    units: Units | None = None


@dataclass
class Record:
    """The answer to one requirement, or one measurement."""

    outcome: Outcome
    basis: Basis
    clause: str
    reason: str
    id: str = ""
    method: str = ""
    required: bool = True  # False where nothing was asked and the record only measures
    values: dict[str, float] = field(default_factory=dict)
    intervals: dict[str, tuple[float, float]] = field(default_factory=dict)  # by the names in `values`
    details: dict[str, Any] = field(default_factory=dict)  # JSON facts that are not numbers, such as `arithmetic`
    assumptions: list[str] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)  # the steps of a proof that no checker saw
    bound: dict[str, dict[str, Any]] = field(default_factory=dict, repr=False)  # how each model and data set was read
    hashes: dict[str, str] = field(default_factory=dict)  # SHA-256 of each input, by name
    seed: int | None = None
    counterexample: Counterexample | None = None
    tables: list[Table] = field(default_factory=list, repr=False)
    plots: list[Plot] = field(default_factory=list, repr=False)
    images: list[Image] = field(default_factory=list, repr=False)
    bounds: dict[str, Side] = field(default_factory=dict, repr=False)  # the values and columns that are guarantees

    def to_json(self) -> dict[str, Any]:
        """The record as strict JSON data. A value that is not finite is left out; elsewhere it becomes null."""
        data: dict[str, Any] = plain(self)
        data["values"] = {name: value for name, value in data["values"].items() if value is not None}
        data["intervals"] = {name: ends for name, ends in data["intervals"].items() if None not in ends}
        return data


def plain(item: Any) -> Any:
    """Dataclasses and NumPy values as strict JSON data."""
    if hasattr(item, "tolist"):
        item = item.tolist()
    if isinstance(item, float):
        return item if math.isfinite(item) else None
    if isinstance(item, list | tuple):
        return [plain(entry) for entry in item]
    if isinstance(item, Mapping):
        return {str(key): plain(entry) for key, entry in item.items()}
    if is_dataclass(item):
        return {member.name: plain(getattr(item, member.name)) for member in fields(item)}
    return item


def exit_status(records: Iterable[Record]) -> int:
    """The status of a command that gave these records. A check that broke outranks any verdict."""
    outcomes = {record.outcome for record in records if record.required or record.outcome == "error"}
    statuses: dict[Outcome, int] = {"error": 4, "violated": 1, "inconclusive": 3}
    return next((status for outcome, status in statuses.items() if outcome in outcomes), 0)
