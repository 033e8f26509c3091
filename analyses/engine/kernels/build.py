"""Compiles the kernels to one object file that needs neither numba nor Python to run."""

import sys
from typing import Any

from llvmlite import binding as llvm

from analyses.engine.kernels import boxes, intervals, probes, relaxations, splits, tightening
from analyses.engine.kernels.native import host_machine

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


def object_code() -> bytes:
    """Each entry is exported under the name of the job that it takes."""
    machine = host_machine()
    whole = llvm.parse_assembly("")
    whole.triple = machine.triple
    names = set()
    for entry in ENTRIES:
        (((job,), compiled),) = entry.overloads.items()
        module = llvm.parse_assembly(compiled.library.get_llvm_str())
        module.get_function(compiled.fndesc.mangled_name).name = job.name
        names.add(job.name)
        whole.link_in(module)
    for function in whole.functions:
        if not function.is_declaration and function.name not in names:
            function.linkage = "internal"
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    builder.getModulePassManager().run(whole, builder)
    return bytes(machine.emit_object(whole))


if __name__ == "__main__":
    sys.stdout.buffer.write(object_code())
