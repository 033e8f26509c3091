import re
from typing import get_args, get_type_hints
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from analyses.evidence import Plot, Series
from reports.plots.canvas import PALETTE, TONES, blend
from reports.plots.figure import draw
from tests.support.evidence import sample_plots

KINDS = get_args(get_type_hints(Series)["kind"])


def paths(picture, colour):
    shapes = ElementTree.fromstring(picture.svg)
    return [shape.get("d") for shape in shapes if colour in (shape.get("stroke"), shape.get("fill"))]


def ticks(picture, anchor):
    return {label.text: label for label in picture.labels if label.anchor == anchor}


def test_the_samples_hold_every_kind():
    assert {series.kind for plot in sample_plots().values() for series in plot.series} == set(KINDS)


@pytest.mark.parametrize("log", [False, True])
def test_a_point_lies_at_its_ticks(log):
    points = [1, 100, 1000] if log else [0, 100, 200]
    picture = draw(Plot("", [Series("scatter", x=points, y=points)], log_x=log, log_y=log))
    x, y = map(float, re.findall(r"M([\d.]+) ([\d.]+)", paths(picture, PALETTE[0])[0])[1])
    assert (x, y) == (ticks(picture, "middle")["100"].x, ticks(picture, "end")["100"].y)


def test_a_long_line_keeps_its_spike_and_its_gap():
    y = np.random.default_rng(0).uniform(0, 1, 200_000).tolist()
    y[123_457], y[50_000:60_000] = 10.0, [None] * 10_000
    picture = draw(Plot("", [Series("line", y=y)]))
    (path,) = paths(picture, PALETTE[0])
    assert f" {ticks(picture, 'end')['10'].y}L" in path
    assert path.count("M") == 2
    assert len(picture.svg) < 60_000


def test_a_tiny_violation_is_visible_above_what_is_proved():
    bad, good = (
        Series("boxes", cells=[[0.5, 0.500001] * 2], tone="bad"),
        Series("boxes", cells=[[0, 1] * 2], tone="good"),
    )
    last = [shape for shape in ElementTree.fromstring(draw(Plot("", [bad, good])).svg) if shape.get("fill") != "none"][
        -1
    ]
    left, top, right, bottom, _ = map(float, re.findall(r"[\d.]+", last.get("d")))
    assert last.get("fill") == blend(TONES["bad"], 0.9)
    assert min(right - left, bottom - top) > 0.7


def test_a_heatmap_has_its_numbers_in_their_rows_and_columns():
    picture = draw(Plot("", [Series("heatmap", x=["a", "b"], y=["c", "d"], cells=[[11, 12], [21, 22]])]))
    cells, rows = ticks(picture, "middle"), ticks(picture, "end")
    assert (cells["12"].x, cells["12"].y) == (cells["b"].x, rows["c"].y)
    assert rows["c"].y < rows["d"].y


@pytest.mark.parametrize("count", [3, 40])
def test_a_graph_shows_every_transition(count):
    picture = draw(
        Plot("", [Series("graph", cells=[[index, (index + 1) % count, ""] for index in range(count)], tone="bad")])
    )
    assert "".join(paths(picture, TONES["bad"])).count("C" if count == 3 else "M") == count


def test_what_a_log_axis_cannot_show_is_counted():
    picture = draw(Plot("", [Series("scatter", x=[1, 2, 3], y=[0, -1, 5])], log_y=True))
    assert "2 values ≤ 0 off the log scale" in ticks(picture, "end")


numbers = st.none() | st.floats(allow_nan=False, allow_infinity=False) | st.integers(-5, 5)
columns = st.lists(numbers, max_size=5)
any_series = st.builds(
    Series,
    kind=st.sampled_from(KINDS),
    label=st.text(max_size=5),
    x=columns | st.lists(st.text(max_size=3), max_size=5),
    y=columns,
    low=columns,
    high=columns,
    cells=st.lists(st.lists(numbers, min_size=4, max_size=4), max_size=4),
)


@pytest.mark.filterwarnings("error")
@settings(max_examples=250, derandomize=True, deadline=None, phases=["generate"])
@given(st.lists(any_series, max_size=3), st.booleans(), st.booleans())
def test_any_data_gives_a_finite_picture(series, log_x, log_y):
    picture = draw(Plot("", series, log_x=log_x, log_y=log_y))
    assert not re.search("nan|inf", picture.svg)
    assert np.isfinite([[label.x, label.y] for label in picture.labels]).all()


def test_a_map_of_shares_is_dark_only_where_all_is_proved():
    picture = draw(Plot("", [Series("heatmap", high=[1.0], cells=[[0.004, 0.0]] * 30)]))
    cell = next(shape for shape in ElementTree.fromstring(picture.svg) if shape.get("fill") != "none")
    assert min(bytes.fromhex(cell.get("fill")[1:])) > 220
    assert picture.labels[-2].text == "1"


def test_an_axis_of_shares_runs_from_none_to_all():
    picture = draw(Plot("", [Series("step", "", [5, 6], [1, 0.99])], y_label="share of points"))
    assert {"0.0", "1.0"} <= {label.text for label in picture.labels}
