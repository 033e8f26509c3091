"""Points of a model's domain, in words and tables."""

from collections.abc import Collection, Mapping, Sequence
from fractions import Fraction

from analyses.binding.quantities import Quantities
from analyses.claims.subject import Subject, Values
from analyses.evidence import Cell, Counterexample, Table, Units
from analyses.formal.verdict import point_text
from analyses.judging.finding import Finding
from specs.codings import MISSING


def with_unit(value: Fraction | float, unit: str = "") -> str:
    return f"{float(value):.6g} {unit}".rstrip()


def value_text(quantities: Quantities, index: int, value: Fraction | float, *, unit: bool = False) -> str:
    """A number, a category in quotes, or `missing`."""
    if (word := quantities.word(index, value)) is None:
        return with_unit(value, quantities.units[index] if unit else "")
    return word if word == MISSING else f"'{word}'"


def label(quantities: Quantities, index: int) -> str:
    """For an axis of a plot."""
    name, unit = quantities.names[index], quantities.units[index]
    return f"{name} ({unit})" if unit else name


def named_point(inputs: Quantities, point: Values, first: Sequence[int] = ()) -> str:
    def equation(index: int) -> str:
        return f"{inputs.names[index]} = {value_text(inputs, index, point[index], unit=True)}"

    return point_text(len(inputs), equation, first)


def points_table(subject: Subject, title: str, points: Mapping[str, Values], fixed: Collection[int] = ()) -> Table:
    """Points side by side, each with the outputs that the runtime gives for it. `fixed` inputs had no choice."""
    columns = [[*point, *subject.replay(point)] for point in points.values()]
    count = len(subject.inputs)
    roles = ["fixed input" if index in fixed else "input" for index in range(count)]
    roles += ["output"] * len(subject.outputs)
    labels = zip(
        subject.inputs.names + subject.outputs.names, roles, subject.inputs.units + subject.outputs.units, strict=True
    )
    rows: list[list[Cell]] = [
        [*head, *map(float, values)] for head, values in zip(labels, zip(*columns, strict=True), strict=True)
    ]
    for index in subject.inputs.codings:
        rows[index][3:] = [subject.inputs.word(index, column[index]) or float(column[index]) for column in columns]
    if count > 40:  # cut short, the table still has the outputs, and the inputs that are free or differ
        order = sorted(range(count), key=lambda index: (index in fixed, len(set(rows[index][3:])) == 1))
        rows = rows[count:] + [rows[index] for index in order]
    free = f" Free inputs: {count - len(fixed):,} of {count:,}." if fixed else ""
    return Table(title, ["Name", "Role", "Unit", *points], rows, "Replayed on onnxruntime." + free)


def show_counterexample(
    finding: Finding, subject: Subject, points: Mapping[str, Values], fixed: Collection[int] = (), units: Units = "plan"
) -> None:
    """The finding's counterexample is the first point, and its table shows them all."""
    first = next(iter(points.values()))
    finding.counterexample = Counterexample(list(map(float, first)), list(map(float, subject.replay(first))), units)
    finding.tables.insert(0, points_table(subject, "Counterexample", points, fixed))
