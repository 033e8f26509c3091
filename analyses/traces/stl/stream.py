"""Reads one run from a live stream of lines."""

import math
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from analyses.traces.stl.reading import RUN_NAMES, Layout
from specs.errors import InputError
from specs.tables.stream import Row, read_rows

STREAM = "the stream"


def read_samples(lines: Iterable[str], columns: Sequence[str], layout: Layout) -> Iterator[Row]:
    """At least one row. Their times, if they have any, increase."""
    count, latest, run, lasting = 0, -math.inf, "", False
    run_names = [name for name in RUN_NAMES if name not in columns]
    for count, row in enumerate(read_rows(lines, columns, time=layout.time_names, run=run_names, name=STREAM), 1):
        if lasting and row.run != run:
            raise InputError(
                "another run begins; a stream is one run, so give this as a file", STREAM, f"line {row.line}"
            )
        run, lasting = row.run, count > 1 and row.run == run  # a column that numbers the rows names no runs
        if row.time is not None:
            if row.time <= latest:
                raise InputError("time repeats or runs backwards; a stream is one run", STREAM, f"line {row.line}")
            if count == 2:
                layout.refuse_serial_dates(np.array([latest, row.time]), row.clock, STREAM)
            latest = row.time
        yield row
    if not count:
        raise InputError("the table is empty: it has no rows of data", STREAM)
