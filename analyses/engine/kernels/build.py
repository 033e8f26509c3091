"""Compiles the kernels for networks."""

import sys
from typing import Any

from analyses.engine.kernels import boxes, intervals, probes, relaxations, splits, tightening
from analyses.engine.kernels.linking import object_code

ENTRIES: tuple[Any, ...] = (
    relaxations.lines_entry,
    intervals.enclose_entry,
    tightening.tighten_entry,
    tightening.ranges_entry,
    boxes.boxes_entry,
    splits.splits_entry,
    splits.forms_entry,
    probes.climb_entry,
)


if __name__ == "__main__":
    sys.stdout.buffer.write(object_code(ENTRIES))
