"""`workbench.verify`."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from analyses.engine.decision import Options
from analyses.engine.solve import check_method
from analyses.evidence import Record
from encoders.network import Arithmetic
from encoders.problem import Models, SpecSource, is_yaml, load_problem
from specs.files import FilePath
from workbench.api import _answers, _certificates
from workbench.api._decide import check_limits, decide_problem


def verify(
    model: Models,
    spec: SpecSource,
    *,
    timeout: float = Options.timeout,
    budget: int | None = None,
    arithmetic: Arithmetic | None = None,
    method: str = "auto",
    falsify: bool = True,
    result_file: FilePath | None = None,
    counterexample: FilePath | None = None,
    certificate: FilePath | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Callable[[float], None] | None = None,
) -> Record:
    """Prove or refute a spec on a model.

    `model` is a path, bytes or an `onnx.ModelProto`; for a VNN-LIB 2.0 query it may map network names to those.
    `spec` is the path of a VNN-LIB or YAML file, or VNN-LIB text. By default a proof covers floating-point
    execution, unless a 2.0 query declares its variables `real`. `result_file` gets VNN-COMP's answer, and
    `counterexample` the violating input tensors as .npz. `progress` is told the share of the region proved so far.
    `certificate` gets the proof, once it has passed its check; the time limit does not cover that check.
    `budget` limits the search to so many subproblems, which unlike time are the same on every machine.
    """
    sources = list(model.values()) if isinstance(model, Mapping) else [model]
    _answers.clear([result_file, counterexample, certificate], [*sources, spec])
    options = Options(
        timeout, budget, falsify=falsify, certify=bool(certificate), threads=threads, seed=seed, progress=progress
    )
    check_limits(options)
    check_method(method)
    if is_yaml(spec):
        from workbench.api._yaml_spec import verify_yaml

        named = verify_yaml(model, spec, method, options, arithmetic)
        record, found, tensors = named.record, named.in_tensor_units, named.tensors
        proof = named.certificate
    else:
        answer = decide_problem(lambda: load_problem(model, spec), arithmetic, method, options)
        record, found = answer.record, answer.record.counterexample
        tensors = _answers.input_tensors(answer.problem, found) if answer.problem and found else None
        proof = _certificates.checked(answer, threads) if certificate else None
    if certificate:
        _certificates.save(proof, record, certificate)
    if counterexample and tensors:
        _answers.write_tensors(tensors, counterexample)
    if result_file:
        _answers.write_result(replace(record, counterexample=found), result_file)
    return record
