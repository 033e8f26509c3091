"""The outputs of a model on its target lie within the envelope that the proofs about it assume."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.evidence import Cell, Table
from analyses.formal import vectors
from analyses.formal.verdict import SOLVING
from analyses.judging.finding import Finding, Open
from analyses.judging.observation import Observation
from analyses.kinds import Kind
from encoders.network import Floats
from specs.plan.settings import BaseSettings, File, OneOrMore, Stricter

if TYPE_CHECKING:
    from specs.tables.table import DataTable

VECTORS_FILE = "vectors.csv"
METHOD = "test vectors against linear bounds of each run"
MOST_VALUES = 20_000_000
LISTED = 10
ASSUMPTION = "The results come from the target as it is deployed. They show nothing about inputs that were not run."


class Settings(BaseSettings):
    model: str | None = None
    """Needed if the plan has several."""
    results: File | None = None
    """The target's output tensors, one row for each vector. Without it, the check only writes the vectors."""
    vectors: Annotated[int, Stricter.HIGHER] = Field(1000, ge=4, le=1_000_000)
    """How many to generate from the domain: corners, near-ties and random points."""
    data: File | None = None
    """Rows to run as well, in the engineer's units."""
    counterexamples: OneOrMore[File] | None = None
    """The evidence.json of earlier runs, whose counterexamples on this model are run as well."""


@dataclass
class _Run:
    """The vectors [n, inputs], the target's outputs [n, outputs] and their envelope, all in tensor units."""

    origins: list[str]
    inputs: Floats
    outputs: Floats
    low: Floats
    high: Floats

    @property
    def excess(self) -> Floats:
        """How far each output is outside. One that is not finite is outside any envelope but an endless one."""
        with np.errstate(invalid="ignore"):
            beyond = np.maximum(self.low - self.outputs, self.outputs - self.high)
        return np.where(self.is_bounded, np.nan_to_num(beyond, nan=np.inf, posinf=np.inf).clip(0), 0.0)

    @property
    def is_bounded(self) -> np.ndarray:
        return np.asarray(np.isfinite(self.low) & np.isfinite(self.high))


def _vectors(settings: Settings, context: Context) -> tuple[Subject, list[str], Floats]:
    from analyses.binding.columns import LABEL_NAMES
    from analyses.binding.model_inputs import input_rows
    from specs.tables.read import read_table

    table = read_table(context.source(settings.data), settings.data.name) if settings.data else None
    subject = Subject.of(context, settings.model, table)
    if settings.vectors * len(subject.inputs) > MOST_VALUES:
        raise context.error(f"the vectors would hold more than the limit of {MOST_VALUES:,} values", "vectors")
    groups = vectors.generated(subject, subject.box(context), settings.vectors, context.options.seed)
    if table is not None:
        spare = table.find(*LABEL_NAMES) if sum(map(table.width, table.columns)) > len(subject.inputs) else None
        groups["data"] = subject.inputs.to_tensor(input_rows(table, subject, context, [spare]))
    if paths := context.sources(settings.counterexamples or []).values():
        groups["counterexample"] = np.vstack([vectors.earlier_counterexamples(subject, path) for path in paths])
    origins = [origin for origin, rows in groups.items() for _ in rows]
    return subject, origins, vectors.as_fed(subject, np.vstack(list(groups.values())))


def _input_columns(subject: Subject) -> list[str]:
    return [f"X_{index}" for index in range(len(subject.inputs))]


def _as_csv(subject: Subject, inputs: Floats) -> bytes:
    digits = 17 if subject.onnx.element_type is np.float64 else 9
    rows = (",".join(f"{value:.{digits}g}" for value in row) for row in inputs.tolist())
    return "\n".join([",".join(_input_columns(subject)), *rows, ""]).encode()


def _outputs(table: "DataTable", subject: Subject, inputs: Floats) -> Floats:
    """Columns Y_0 and so on, or named as the outputs are, or just as many. Any inputs must be the vectors."""
    if len(table) != len(inputs):
        raise table.error(f"it has {len(table):,} rows for {len(inputs):,} vectors; run {VECTORS_FILE} again")
    repeated = [(index, name) for index, name in enumerate(_input_columns(subject)) if name in table.columns]
    for index, name in repeated:
        if (wrong := ~np.isclose(table.numbers(name), inputs[:, index], rtol=1e-5, atol=1e-6)).any():
            raise table.error(f"this is not the vector's input; run {VECTORS_FILE} again", int(wrong.argmax()), name)
    count, others = len(subject.outputs), [name for name in table.columns if name not in dict(repeated).values()]
    namings = [f"Y_{index}" for index in range(count)], list(subject.outputs.names)
    names = next((each for each in namings if set(each) <= set(others)), others)
    if sum(map(table.width, names)) != count:
        raise table.error(f"expected the model's {count} output value(s) in each row, as columns Y_0 and so on")
    ports = map(subject.onnx.port, subject.tensors)
    types = [port.dtype if port.dtype.kind == "f" else np.float64 for port in ports for _ in range(port.size)]
    with np.errstate(over="ignore"):  # the shortest text for a float32 is another float64
        columns = zip(table.matrix(names, missing=True, infinite=True).T, types, strict=True)
        return np.column_stack([column.astype(kind) for column, kind in columns]).astype(np.float64)


def _lacks_digits(run: _Run) -> bool:
    """Whether printing with C's %g or %f would explain all that is outside."""
    outside, values = run.excess > 0, run.outputs.astype(np.float32)
    for style, lost in (("g", 5e-6 * np.abs(values)), ("f", np.full(values.shape, 5e-7))):
        is_short = all(np.float32(format(value, style)) == value for value in values.ravel().tolist())
        if is_short and (run.excess < 1.1 * lost)[outside].all():
            return True
    return False


def _judge(run: _Run, subject: Subject) -> Observation:
    is_outside, count = (run.excess > 0).any(axis=1), len(run.inputs)
    failure = pending = ""
    if is_outside.any() and _lacks_digits(run):
        pending = "The results have too few digits to tell. Write each with 9 significant digits, as %.9g does."
    elif is_outside.any():
        row, output = np.unravel_index(run.excess.argmax(), run.excess.shape)
        failure = (
            f"On {is_outside.sum():,} of {count:,} vectors the target leaves the envelope, so no proof about "
            f"'{subject.name}' covers it. Vector {row + 1} gives {subject.outputs.names[output]} = "
            f"{run.outputs[row, output]:.9g}, outside [{run.low[row, output]:.9g}, {run.high[row, output]:.9g}]."
        )
    elif not run.is_bounded.all():
        pending = f"On vector {run.is_bounded.all(axis=1).argmin() + 1} the model may overflow or be undefined."
    return Observation(
        chances=count if (run.low.max(axis=0) > run.high.min(axis=0)).any() else 0,  # a constant must not pass
        met=f"On all {count:,} vectors the target is within the envelope that proofs about '{subject.name}' assume.",
        idle="A target stuck at one value would be within the envelope on every vector, so a pass would be vacuous.",
        failure=failure,
        pending=pending,
    )


def _tables(run: _Run, subject: Subject) -> list[Table]:
    excess, origins = run.excess, np.array(run.origins)
    counts: list[list[Cell]] = [
        [origin, int((origins == origin).sum()), int((excess[origins == origin] > 0).any(axis=1).sum())]
        for origin in dict.fromkeys(run.origins)
    ]
    tables = [Table("Test vectors", ["Origin", "Vectors", "Outside the envelope"], counts)]
    worst = np.argsort(-excess.ravel(), kind="stable")[: min(LISTED, np.count_nonzero(excess))]
    rows: list[list[Cell]] = [
        [int(row) + 1, run.origins[row], subject.outputs.names[output]]
        + [f"{values[row, output]:.9g}" for values in (run.outputs, run.low, run.high)]
        for row, output in zip(*np.unravel_index(worst, excess.shape), strict=True)
    ]
    if rows:
        titles = ["Vector", "Origin", "Output", "On the target", "Lowest allowed", "Highest allowed"]
        tables.append(Table("Furthest outside the envelope", titles, rows, "In the tensors' own units."))
    return tables


def assess(settings: Settings, context: Context) -> Finding:
    from analyses.engine.bounds import Bounder
    from specs.tables.read import read_table

    subject, origins, inputs = _vectors(settings, context)
    context.attach(VECTORS_FILE, _as_csv(subject, inputs))
    finding = Finding(SOLVING, METHOD, seed=context.options.seed, values={"vectors": len(inputs)})
    finding.details["target_of"] = subject.onnx.sha256
    if settings.results is None:
        advice = "Run them on the target, save its outputs in the same order, and name that file in `results`."
        finding.grounds = [Open(f"{len(inputs):,} test vectors are in this result's {VECTORS_FILE}. {advice}")]
        return finding
    outputs = _outputs(read_table(context.source(settings.results), settings.results.name), subject, inputs)
    run = _Run(origins, inputs, outputs, *Bounder(subject.tensor_network, "model").outputs(inputs, inputs))
    finding.grounds, finding.tables = [_judge(run, subject)], _tables(run, subject)
    finding.values["vectors_outside"] = int((run.excess > 0).any(axis=1).sum())
    if run.is_bounded.all():
        widths = run.high - run.low
        finding.values |= {"median_envelope": np.median(widths), "widest_envelope": widths.max()}
    finding.assumptions = [ASSUMPTION]
    return finding


KIND = Kind(Settings, assess)
