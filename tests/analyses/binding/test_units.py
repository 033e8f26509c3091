import numpy as np
import pytest

from analyses.binding.units import bind_units, find_units
from analyses.context import Context
from specs.errors import InputError
from specs.tables.read import read_table

LABELS = np.arange(2000) % 2
PAIRS = {"label": LABELS, "pred": LABELS}


def units_of(columns, *arguments):
    return find_units(read_table(columns), *arguments)


def scored(rows, seed=0):
    random = np.random.default_rng(seed)
    score = random.random(rows)
    return {"label": (random.random(rows) < score).astype(int), "score": score}


def taken(columns, rows):
    return {name: np.asarray(values)[rows] for name, values in columns.items()}


@pytest.mark.parametrize("name", ["run", "trial", "episode_id", "Patient ID", "subjectNo", "session", "drive_id", "id"])
def test_a_column_that_names_units_groups_the_rows(name):
    units = units_of(PAIRS | {name: np.repeat(np.arange(10), 200)})
    assert (units.column, units.count, len(units.rows)) == (name, 10, 2000)


def test_columns_that_number_rows_or_have_another_role_do_not():
    assert units_of(PAIRS | {"trial": np.arange(2000)}).groups is None
    assert units_of(PAIRS | {"group": LABELS}, None, ["Group"]).groups is None
    assert units_of(PAIRS | {"run": LABELS}, "none").groups is None


def test_the_outer_of_nested_columns_counts_and_crossed_ones_are_refused():
    nested = PAIRS | {"trial": np.arange(2000) // 20, "patient": np.arange(2000) // 200}
    assert units_of(nested).column == "patient"
    assert units_of(nested, "trial").count == 100
    with pytest.raises(InputError, match="`group`"):
        units_of(nested | {"trial": np.arange(2000) % 7})


@pytest.mark.parametrize("clock", ["time", "sim_time", "step"])
def test_a_time_that_restarts_marks_runs(clock):
    assert units_of(PAIRS | {clock: np.tile(np.arange(200), 10)}).count == 10
    assert units_of(PAIRS | {clock: np.random.default_rng(0).permutation(2000)}).groups is None


@pytest.mark.parametrize("decimals", [2, 6, 17])
@pytest.mark.parametrize("extra", [{}, {"index": np.arange(300)}, {"id": np.tile(np.arange(30), 10)}])
def test_a_repeated_table_counts_once(decimals, extra):
    table = {"label": np.arange(30) % 2, "x": np.round(np.linspace(0.01, 0.99, 30), decimals)}
    units = units_of(taken(table, np.tile(np.arange(30), 10)) | extra)
    assert (units.rows.tolist(), units.groups, units.copies) == (list(range(30)), None, 270)


@pytest.mark.parametrize(
    "table",
    [
        {"label": scored(900)["label"], "score": scored(900)["score"].round(2)},  # some rows are equal by nature
        {"file": [f"{number}.png" for number in range(900)], "label": ["cat", "dog"] * 450},
        {"x": np.random.default_rng(0).integers(0, 255, (900, 16)), "label": LABELS[:900]},
    ],
)
def test_rounded_and_whole_numbered_samples_do_not_gain_by_repeating(table):
    assert units_of(table).count == units_of(taken(table, np.arange(2700) % 900)).count == 900


def test_many_classes_that_are_all_right_are_no_copies():
    assert units_of({"label": np.arange(5000) % 1000, "pred": np.arange(5000) % 1000}).count == 5000


def test_oversampled_rows_count_once():
    table = scored(500)
    rows = np.concatenate([np.arange(500), *[np.flatnonzero(table["label"])] * 3])
    context = Context()
    assert bind_units(context, "data", read_table(taken(table, rows))).count == 500
    assert context.bound["data"] == {"rows": 500, "units": 500, "repeated_rows": "counted once"}


def test_a_run_under_another_number_counts_once():
    table = taken(scored(200), np.arange(600) % 200) | {"run": np.arange(600) // 20}
    assert units_of(table).count == 10


@pytest.mark.parametrize("rows", [200, 5000])
@pytest.mark.parametrize(
    "coarsen",
    [
        lambda score: np.round(score, 2),
        lambda score: np.round(score, 4),
        lambda score: np.round(score * 7) / 7,
        lambda score: np.sin(np.ceil(score * 20) / 15),  # a tree's leaves
        lambda score: np.round(score * 255) / 255,
        lambda score: score.astype(np.float16),
        lambda score: np.clip(score, 0.2, 0.8),
        lambda score: (1 / (1 + np.exp(60 * (0.5 - score)))).astype(np.float32),  # saturated
    ],
)
def test_rows_that_are_equal_by_nature_all_count(rows, coarsen):
    for seed in range(5):
        table = scored(rows, seed)
        score = coarsen(table["score"])
        assert units_of({"label": table["label"], "p0": 1 - score, "p1": score}).count == rows
    assert units_of(PAIRS).count == 2000
