"""What the commands that watch stdin share."""

import io
import json
import sys
from typing import Any

from analyses.evidence import Record, exit_status
from specs.errors import InputError


def piped_lines(otherwise: str) -> io.TextIOWrapper:
    if sys.stdin.isatty():
        raise InputError(f"pipe a stream to stdin, or {otherwise}")
    assert isinstance(sys.stdin, io.TextIOWrapper)
    sys.stdin.reconfigure(encoding="utf-8", errors="replace", newline=None)
    return sys.stdin


def print_event(event: dict[str, Any]) -> None:
    print(json.dumps(event, allow_nan=False), flush=True)


def print_end(record: Record) -> int:
    """Print the last event, and return the exit status."""
    print_event({"event": "end", **record.to_json()})
    return exit_status([record])
