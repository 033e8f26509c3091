"""Compiles the kernels to one object file that needs neither numba nor Python to run."""

import numba
from llvmlite import binding as llvm

from analyses.formal.kernels import boxes, intervals, relaxations, splits, tightening
from analyses.formal.kernels.compiler import argument_types

ENTRIES = (
    relaxations.lines_entry,
    intervals.enclose_entry,
    tightening.tighten_entry,
    tightening.ranges_entry,
    boxes.boxes_entry,
    splits.splits_entry,
)


def object_code(machine: llvm.TargetMachine) -> bytes:
    """Each entry is exported under the name of the job that it takes."""
    whole = llvm.parse_assembly("")
    whole.triple = machine.triple
    names = set()
    for entry in ENTRIES:
        (job,) = argument_types(entry)
        compiled = numba.cfunc(numba.int64(job), _nrt=False, error_model="numpy")(entry)
        module = llvm.parse_assembly(compiled.inspect_llvm())
        module.get_function(compiled.native_name).name = job.name
        names.add(job.name)
        whole.link_in(module)
    for function in whole.functions:
        if not function.is_declaration and function.name not in names:
            function.linkage = "internal"
    # With the rest internal, LLVM sees that no kernel raises and drops the calls into numba's runtime.
    builder = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    builder.getModulePassManager().run(whole, builder)
    return bytes(machine.emit_object(whole))
