"""Prints records to stdout, as text for a person or as JSON."""

import json
from collections.abc import Sequence

from analyses.evidence import Record, exit_status
from analyses.outward import bound_text, interval_text


def print_record(record: Record) -> None:
    label = f"{record.id}: " if record.id else ""
    verdict = record.outcome if record.required or record.outcome == "error" else "measured"
    basis = "" if record.basis == "none" else f" ({record.basis})"
    print(f"{label}{verdict}{basis}: {record.reason}")
    width = max(map(len, record.values), default=0)
    for name, value in record.values.items():
        interval = "  " + interval_text(record.intervals[name], ".6g") if name in record.intervals else ""
        whole = float(value).is_integer() and abs(value) < 1e15
        number = bound_text(value, ".0f" if whole else ".6g", record.bounds.get(name))
        print(f"  {name:<{width}}  {number}{interval}")


def print_aligned(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(" ", "  ".join(map(str.ljust, row, widths)).rstrip())


def show(records: Record | Sequence[Record], *, as_json: bool) -> int:
    """Print one record, or several (in JSON, under "records"), and return the exit status."""
    listed = [records] if isinstance(records, Record) else records
    if as_json:
        data = [record.to_json() for record in listed]
        print(json.dumps(data[0] if isinstance(records, Record) else {"records": data}, indent=2, allow_nan=False))
    else:
        for record in listed:
            print_record(record)
    return exit_status(listed)
