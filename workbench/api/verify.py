"""`workbench.verify`."""

from collections.abc import Callable, Mapping

from analyses.evidence import Record
from analyses.formal.decision import Options
from analyses.formal.solve import check_method
from encoders.network import Arithmetic
from specs.files import FilePath
from workbench.api import _answers
from workbench.api._decide import check_limits, decide_problem
from workbench.api._problem import Models, SpecSource, load_problem


def verify(
    model: Models,
    spec: SpecSource,
    *,
    timeout: float = Options.timeout,
    arithmetic: Arithmetic | None = None,
    method: str = "auto",
    falsify: bool = True,
    result_file: FilePath | None = None,
    counterexample: FilePath | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Record:
    """Prove or refute a spec on a model.

    `model` is a path, bytes or an `onnx.ModelProto`; for a VNN-LIB 2.0 query it may map network names to those.
    `spec` is the path of a VNN-LIB or YAML file, or VNN-LIB text. By default a proof covers floating-point
    execution, unless a 2.0 query declares its variables `real`. `result_file` gets VNN-COMP's answer, and
    `counterexample` the violating input tensors as .npz. `progress` is told the share of the region proved so far.
    """
    sources = list(model.values()) if isinstance(model, Mapping) else [model]
    _answers.clear([result_file, counterexample], [*sources, spec])
    check_limits(timeout, threads, seed)
    check_method(method)
    options = Options(timeout=timeout, falsify=falsify, threads=threads, seed=seed, progress=progress)
    answer = decide_problem(lambda: load_problem(model, spec), arithmetic, method, options)
    if counterexample and answer.problem and answer.record.counterexample:
        _answers.write_inputs(answer.problem, answer.record.counterexample, counterexample)
    if result_file:
        _answers.write_result(answer.record, result_file)
    return answer.record
