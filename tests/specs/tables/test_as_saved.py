import datetime

import numpy as np
import pytest

from specs.errors import InputError
from specs.tables.read import read_table
from specs.tables.table import may_be_serial_dates
from specs.tables.times import sole_date


def test_a_code_fence_is_no_row(tmp_path):
    (tmp_path / "pasted.csv").write_text("```csv\na,b\n1,2\n3,4\n```\n")
    assert read_table(tmp_path / "pasted.csv").matrix().tolist() == [[1, 2], [3, 4]]


def test_too_many_columns_are_refused(tmp_path, monkeypatch):
    for module in ("table", "delimited"):
        monkeypatch.setattr(f"specs.tables.{module}.MAX_COLUMNS", 2)
    (tmp_path / "wide.csv").write_text("a,b,c\n1,2,3\n")
    with pytest.raises(InputError, match="3 columns is past the limit of 2"):
        read_table(tmp_path / "wide.csv")


@pytest.mark.parametrize("decimals", [5, 10])
@pytest.mark.parametrize("seconds", [1, 30, 300, 900, 3600])
def test_serial_dates_are_noticed(seconds, decimals):
    assert may_be_serial_dates((45_364.25 + np.arange(50) * seconds / 86_400).round(decimals))


@pytest.mark.parametrize(("start", "step"), [(45_000, 0.001), (45_000, 0.025), (45_000, 1), (0, 1e-5), (1.7e9, 1 / 60)])
def test_seconds_are_not_taken_for_dates(start, step):
    assert not may_be_serial_dates(start + np.arange(50) * step)


@pytest.mark.parametrize("text", ["2030-06-30", "2030/6/30", "30/06/2030", "6/30/2030", "30.06.2030", "June 30, 2030"])
def test_a_date_on_its_own(text):
    assert sole_date(text) == datetime.date(2030, 6, 30)


@pytest.mark.parametrize("text", ["1/2/2030", "30/06/30", "June 2030", "30 June", "2030-02-30", "soon"])
def test_a_date_that_is_ambiguous_or_incomplete(text):
    assert sole_date(text) is None
