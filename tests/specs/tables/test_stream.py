import math

import pytest

from specs.errors import InputError
from specs.tables.stream import read_rows


def rows(text):
    found = read_rows(text.splitlines(keepends=True), ["x"], time=lambda header: ["time", "t"])
    return [(row.time, *row.values) for row in found]


@pytest.mark.parametrize(
    "text",
    [
        "t,x\n0,1.5\n2,3\n",
        "\ufeffRun 4\n\nX;T\r\nm;s\r\n1,5;0\r\n;\r\n3;2\r\n",
        "time,x\n2024-01-01 00:00:00,1.5\n2024-01-01 00:00:02,3\n",
        '{"t": 0, "X": 1.5}\n{"X": 3, "t": 2}\n',
        '```json\n# a log\n{"t": 0, "x": 1.5}\n{"t": 2, "x": 3}\n```\n',
        "```\n# t,x\n0,1.5\n2,3\n```\n",
        "note,t,x\na,0,1.5\nb,2,3\nTotal,2.5,4.5\n",
        "Date;Time;x\n13.03.2024;23:59:59;1,5\n14.03.2024;00:00:01;3\n",
        '{"date": "2024-03-13", "t": "23:59:59", "x": 1.5}\n{"date": "2024-03-14", "t": "00:00:01", "x": 3}\n',
    ],
)
def test_forms_of_a_stream(text):
    assert rows(text) == [(0, 1.5), (2, 3)]


def test_a_row_is_given_before_the_next_line_is_read():
    lines = iter(["x\n", "NA\n", "unread\n"])
    row = next(read_rows(lines, ["x"]))
    assert row.line == 2 and row.time is None and math.isnan(row.values[0])
    assert next(lines) == "unread\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("t,xx\n0,1\n", "did you mean 'xx'"),
        ("t,x\n0,1\n1,a\n", "line 3: 'a' is not a number"),
        ("t,x\n0,1,5\n", "line 2: the row has 3 cells"),
        ("t;x\n0;1.234\n1;2,5\n", "line 3: .*'1.234' above"),
        ("note,t,x\nTotal,0,1\na,1,2\n", "line 2: a row of totals"),
        ("t,x\n,1\n", "line 2: the time is missing"),
        ("t,x\n01/02/2024,1\n02/02/2024,1\n", "line 3: .*day/month"),
        ('{"x": 1}\n{"x"\n', "line 2: the line is not JSON"),
    ],
)
def test_refusals(text, message):
    with pytest.raises(InputError, match=message):
        rows(text)


@pytest.mark.parametrize(
    ("text", "clock"),
    [("Time (ms),x\n0,1\n", "Time (ms)"), ("time,x\nms,m\n0,1\n", "time (ms)"), ("time,x\n2024-01-01,1\n", "time (s)")],
)
def test_a_row_tells_the_unit_of_its_time(text, clock):
    assert next(read_rows(text.splitlines(), ["x"], time=lambda header: ["time"])).clock == clock
