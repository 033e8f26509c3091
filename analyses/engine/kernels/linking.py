"""Links compiled kernels into one object file that needs neither numba nor Python to run."""

from collections.abc import Iterable
from typing import Any

from llvmlite import binding as llvm

from analyses.engine.kernels.native import host_machine


def object_code(entries: Iterable[Any]) -> bytes:
    """Each entry is exported under the name of the job that it takes."""
    machine = host_machine()
    whole = llvm.parse_assembly("")
    whole.triple = machine.triple
    names = set()
    for entry in entries:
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
