import datetime
import gzip

import numpy as np
import openpyxl
import pandas as pd
import pytest

from specs.errors import InputError
from specs.tables import delimited
from specs.tables.read import read_table

TIME, GAP = [0, 0.5, 1], [12.25, -3, 1234.5]
SAME = {
    "clean": "time,gap_m\n0,12.25\n0.5,-3\n1,1234.5\n",
    "windows": "\ufefftime,gap_m\r\n0,12.25\r\n0.5,-3\r\n1,1234.5",
    "old mac": "time,gap_m\r0,12.25\r0.5,-3\r1,1234.5\r",
    "german": "time;gap_m\n0;12,25\n0,5;-3\n1;1.234,5\n",
    "french": "sep=;\ntime;gap_m\n0;12,25\n0,5;−3\n1;1\u202f234,5\n",
    "quoted commas": 'time,gap_m\n0,"12,25"\n"0,5",-3\n1,"1234,5"\n',
    "thousands": 'time,gap_m\n0,12.25\n0.5,-3\n1,"1,234.5"\n',
    "tabs": "Time\tGap M \n0\t12.25\n0.5\t-3\n1\t1.2345E+03\n",
    "spaces": "time gap_m\n  0   12.25\n0.5 -3\n1 1234.5\n",
    "numpy": "# time gap_m\n0.0e+00 1.225e+01\n5.0e-01 -3.0e+00\n1.0e+00 1.2345e+03\n",
    "padded": 'time, "gap_m"\n0, 12.25\n0.5, "-3"\n1, 1234.5 \n',
    "title": "Braking test\n\ntime,gap_m\n0,12.25\n0.5,-3\n1,1234.5\n",
    "padded title": "Braking test,\nExported,2024-01-05\nRows:,3\n,\ntime,gap_m\n0,12.25\n0.5,-3\n1,1234.5\n",
    "empty rows": "time,gap_m,\n0,12.25,\n\n  \n0.5,-3,\n,,\n1,1234.5,\n,,\n",
    "units": "time,gap_m\ns,m\n0,12.25\n0.5,-3\n1,1234.5\n",
    "unit in name": "Time [s],Gap (m)\n0,12.25\n0.5,-3\n1,1234.5\n",
    "row numbers": ",time,gap_m\n0,0,12.25\n1,0.5,-3\n2,1,1234.5\n",
    "comments": "# logged\n# time,gap_m\n0,12.25\n# paused\n0.5,-3\n1,1234.5\n",
    "total": "time,gap_m\n0,12.25\n0.5,-3\n1,1234.5\nTotal,1243.75\n",
}


@pytest.fixture(params=["short", "long"])
def saved(request, tmp_path, monkeypatch):
    """Reads text through the reader of short files, or through that of long ones."""
    if request.param == "long":
        monkeypatch.setattr(delimited, "ARROW_BYTES", 0)

    def read(text, **options):
        (tmp_path / "t.csv").write_bytes(text.encode())
        return read_table(tmp_path / "t.csv", **options)

    return read


def assert_usual(table):
    assert table.times("time").tolist() == TIME
    assert table.numbers("gap_m").tolist() == GAP


@pytest.mark.parametrize("form", SAME)
def test_files_as_people_save_them(saved, form):
    assert_usual(saved(SAME[form]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("t,x\n", "empty"),
        ("t,xx\n0,1\n", "no column 'x'; did you mean 'xx'"),
        ("Title\n\nt,x\n0,1\n\n1,\n", "line 6, column 'x': the value is missing"),
        ("t,x\n0,abc\n1,2\n2,3\n", "line 2, column 'x': 'abc' is not a number"),
        ("t,x\n0,1\n1,1_0\n", "line 3, column 'x': '1_0' is not a number"),
        ("t,x\n0,1\n1,inf\n", "line 3, column 'x': the value is infinite"),
        ("t,x\n0,1\n1,2,5\n2,3\n3,4\n", "line 3: the row has 3 cells"),
        ("t,x\n0,1\n1,2\n2,3\n4\n", "line 5: the row has 1 cells"),
        ("t,x\n0,1\nt,x\n1,2\n2,3\n", "line 3, column 'x': 'x' is not a number"),
        ('t,x\n0,"1,234"\n', "line 2, column 'x': '1,234' can mean 1234 or 1.234"),
        ("t;x\n0,5;1.234\n", "'1.234' can mean"),
        ("t;x\n0;1,5\n1;2.5\n", "line 3, column 'x': '2.5' has another decimal mark"),
        ("label,x\na,NaN\nb,1\n", "line 2, column 'x': the value is missing"),
        ("x\nNA\n1\n2\n", "line 2, column 'x': the value is missing"),
        ("x,x\n0,1\n", "more than one column"),
        ('x,note\n0,a\n1,"b\n2,c\n3,d\n', "line 3: .* never closed"),
    ],
)
def test_refusals_name_place_and_cause(saved, text, message):
    with pytest.raises(InputError, match=message):
        saved(text).numbers("x")


def test_other_columns_settle_the_decimal_mark(saved):
    assert saved("t;x\n0,5;1,234\n").numbers("x").tolist() == [1.234]
    assert saved('t,x\n0.5,"1,234"\n').numbers("x").tolist() == [1234]
    assert saved("x\n1,5\n2,25\n").numbers("x").tolist() == [1.5, 2.25]


def test_missing_values_and_truth(saved):
    values = saved("t,x\n0,TRUE\n1,\n2,n/a\n3,false\n").numbers("x", missing=True)
    np.testing.assert_array_equal(values, [1, np.nan, np.nan, 0])


def test_labels(saved):
    table = saved("a,b,c\n1.0,cat ,1_2\n2,none,12\n")
    assert [table.labels(name).tolist() for name in "abc"] == [[1, 2], ["cat", "none"], ["1_2", "12"]]
    assert len(set(saved("a,b\ncafe\u0301,1\ncaf\u00e9,2\n").labels("a"))) == 1
    assert saved("true,predicted\ncat,dog\ndog,dog\n").labels("true").tolist() == ["cat", "dog"]


def test_headers_of_numbers_and_none(saved):
    assert saved("label,0,1\ncat,0.5,0.5\ndog,0.1,0.9\n").columns == ["label", "0", "1"]
    bare = saved("0.5,1\n2,3\n")
    assert not bare.headed and bare.matrix().tolist() == [[0.5, 1], [2, 3]]
    assert saved("a.onnx,a.vnnlib,60\nb.onnx,b.vnnlib,60\n", header=False).texts("0") == ["a.onnx", "b.onnx"]


@pytest.mark.parametrize(
    "stamps",
    [
        ("2024-03-12 23:59:30", "2024-03-13T00:00:00.5"),
        ("2024-03-12T23:59:30Z", "2024-03-13T05:30:00.5+05:30"),
        ("12/03/2024 23:59:30", "13/03/2024 00:00:00.5"),
        ("3/12/24 11:59:30 PM", "3/13/24 12:00:00.5 AM"),
        ("01.03.2024 23:59:30", "02.03.2024 00:00:00,5"),
        ("12 Mar 2024 23:59:30", "March 13, 2024 00:00:00.5"),
        ("01/02/2024 10:00:00", "01/02/2024 10:00:30.5"),
        ("9:59:30", "10:00:00.5"),
    ],
)
def test_date_spellings(saved, stamps):
    table = saved("time;x\n{};1\n{};2\n".format(*stamps))
    assert table.is_dated("time") and table.times("time").tolist() == [0, 30.5]


@pytest.mark.parametrize(
    ("stamps", "message"),
    [
        (("01/02/2024", "02/02/2024"), "line 3.*day/month or month/day"),
        (("2024-01-02 10:00", "2024-01-02 11:00Z"), "time zone"),
        (("10:30", "10:31"), "hours:minutes or minutes:seconds"),
        (("2024-01-02", "2024-02-30"), "line 3.*not a date"),
    ],
)
def test_doubtful_dates_are_refused(saved, stamps, message):
    with pytest.raises(InputError, match=message):
        saved("time,x\n{},1\n{},2\n".format(*stamps)).times("time")


def test_every_container(tmp_path):
    frame = pd.DataFrame({"time": TIME, "gap_m": GAP})
    frame.to_parquet(tmp_path / "t.parquet")
    np.savez_compressed(tmp_path / "t.npz", time=TIME, gap_m=GAP)
    np.save(tmp_path / "t.npy", frame.to_records(index=False))
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(SAME["clean"].encode()))
    dated = frame.set_index(pd.Timestamp("2024-01-01", tz="CET") + pd.to_timedelta(TIME, "s")).drop(columns="time")
    for source in (frame, frame.set_index("time"), dated, frame.to_dict("list"), *tmp_path.iterdir()):
        assert_usual(read_table(source))


def test_entries_with_several_axes(tmp_path):
    images = np.arange(24.0).reshape(2, 3, 4)
    pd.DataFrame({"x": list(images.reshape(2, -1))}).to_parquet(tmp_path / "t.parquet")
    for source in (images, {"x": images}, tmp_path / "t.parquet"):
        np.testing.assert_array_equal(read_table(source).matrix(), images.reshape(2, -1))


def test_workbook(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on the run"])
    sheet = book.create_sheet("Data")
    for row in (["Braking test"], [], [None, "Time", "gap_m", "note"]):
        sheet.append(row)
    for seconds, gap in zip(TIME, GAP, strict=True):
        sheet.append([None, datetime.datetime(2024, 1, 1) + datetime.timedelta(seconds=seconds), gap, "ok"])
    book.save(tmp_path / "t.xlsx")
    assert_usual(read_table(tmp_path / "t.xlsx"))
    with pytest.raises(InputError, match="row 4, column 'note'"):
        read_table(tmp_path / "t.xlsx").numbers("note")
    book.copy_worksheet(sheet)
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="several sheets"):
        read_table(tmp_path / "t.xlsx")
    assert_usual(read_table(tmp_path / "t.xlsx", sheet="data"))
    sheet["XFD1048576"] = 1
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match="past the limit"):
        read_table(tmp_path / "t.xlsx")


def test_pickles_and_damaged_files_are_refused(tmp_path):
    np.save(tmp_path / "pickled.npy", np.array([{}], dtype=object))
    for name, content in {"a.parquet": b"PAR1 cut", "b.xlsx": b"PK\x03\x04 cut", "c.csv": b"x\n\xe9\n"}.items():
        (tmp_path / name).write_bytes(content)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=path.name):
            read_table(path)


def test_float32_times_are_their_decimals():
    assert read_table({"time": np.float32([0, 0.1, 0.2])}).times("time").tolist() == [0, 0.1, 0.2]


@pytest.mark.parametrize("values", [[1.0, 9e36], [1, 999], ["1", "9"]])
def test_a_masked_value_is_missing(values):
    masked = np.ma.array(values, mask=[False, True])
    for table in (read_table({"0": masked}), read_table(masked)):
        np.testing.assert_array_equal(table.numbers("0", missing=True), [1, np.nan])


def test_each_value_of_an_array_or_a_list_counts_as_a_cell(tmp_path, monkeypatch):
    np.save(tmp_path / "t.npy", np.zeros((3, 4)))
    np.savez_compressed(tmp_path / "t.npz", images=np.zeros((3, 3)), label=np.zeros(3))
    pd.DataFrame({"images": [[0.0] * 3] * 3, "label": [0] * 3}).to_parquet(tmp_path / "t.parquet")
    for path in tmp_path.iterdir():
        monkeypatch.setattr("specs.tables.table.MAX_CELLS", 12)
        assert read_table(path).matrix().shape == (3, 4)
        monkeypatch.setattr("specs.tables.table.MAX_CELLS", 11)
        with pytest.raises(InputError, match="12 cells is past the limit of 11"):
            read_table(path)


def test_between_semicolons_a_point_may_group_thousands(saved):
    def speeds(text):
        return saved(text).numbers("rpm").tolist()

    with pytest.raises(InputError, match="line 3, column 'rpm': '1.200' can mean 1.2 or 1200"):
        speeds("time;rpm\n0;950\n1;1.200\n")
    assert speeds("time;rpm\n0;950\n0.5;1.200\n") == speeds("time,rpm\n0,950\n1,1.200\n") == [950, 1.2]
    assert speeds("time;rpm\n0;1.200\n1;1.200.000\n") == [1200, 1_200_000]


@pytest.mark.parametrize("earlier", ["time,x\n0,-5\n1,-5\n", "time,x,y\n0,-5,off\n1,-5,off\n"])
def test_rows_above_a_repeated_header_are_not_taken_for_a_title(saved, earlier):
    with pytest.raises(InputError, match="line 4"):
        saved(earlier + "time,x,y\n" + "2,1,1\n" * 9).numbers("x")


def test_export_details_may_name_the_columns(saved):
    text = "Channel,x,y\nSamples,9,9\nUnit,V,V\ntime,x,y\n" + "2,1,1\n" * 9
    assert len(saved(text)) == 9


def test_a_lone_column_may_have_any_number_with_a_decimal_comma(saved):
    numbers = saved("x\n+1,5\n2,5e-3\nNA\n1.234,5\n").numbers("x", missing=True)
    np.testing.assert_array_equal(numbers, [1.5, 0.0025, np.nan, 1234.5])


@pytest.mark.parametrize(
    ("first", "second", "seconds"),
    [
        ("Wed Mar 13 10:00:00 2024", "Thu Mar 14 10:00:02 2024", 86402),
        ("Fri Mar  1 10:00:00 UTC 2024", "Fri Mar  1 10:00:02 UTC 2024", 2),
        ("31/12/99 23:59:59", "01/01/00 00:00:00", 1),
        ("24-03-01", "24-03-02", "year first or last"),
        ("10:00 13 Mar 2024", "11:00 14 Mar 2024", "line 2"),
    ],
)
def test_no_part_of_a_date_is_dropped_or_guessed(saved, first, second, seconds):
    text = f"time,x\n{first},1\n{second},1\n"
    if isinstance(seconds, str):
        with pytest.raises(InputError, match=seconds):
            saved(text).times("time")
    else:
        assert saved(text).times("time").tolist() == [0, seconds]


@pytest.mark.parametrize("repeats", [1, 40_000])
def test_cells_that_are_padded_to_line_up_read_as_plain_ones(tmp_path, repeats):
    (tmp_path / "log.csv").write_text(
        "a,b,c\n" + "1,  2.5, 0 days 00:00:01\n2,     , 0 days 00:00:02\n3,   NA, NA\n" * repeats
    )
    table = read_table(tmp_path / "log.csv")
    assert table.sampled("b")[:3].tolist() == [True, False, False]
    assert table.durations("c")[:2].tolist() == [1, 2]
