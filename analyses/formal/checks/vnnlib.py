"""A property that a VNN-LIB file states."""

import time
from dataclasses import replace
from fractions import Fraction

import numpy as np

from analyses.context import Context
from analyses.engine.blackbox import network_or_black_box
from analyses.evidence import Record
from analyses.formal.checks.claim import Claim, Witness
from analyses.formal.checks.kind import FormalSettings, entry_points, show_counterexample, start_record, vacuous
from analyses.formal.checks.met_conditions import met_conditions
from analyses.formal.checks.prover import Prover
from analyses.formal.checks.subject import Subject
from analyses.kinds import Kind
from encoders.problem import load_problem, load_spec
from specs.formula import is_met
from specs.plan.models import ModelDeclaration
from specs.plan.settings import File
from specs.vnnlib.declarations import Tensors

TENSOR_UNITS = "The region is the spec's, in the tensors' own units. The plan's domain and scaling do not apply."


class Settings(FormalSettings):
    spec: File
    """A VNN-LIB file about one network. It describes the violation."""


def assess(settings: Settings, context: Context, prover: Prover) -> Record:
    from analyses.engine.solvers.vacuity import is_vacuous

    model = context.model_name(settings.model)
    unscaled = {model: ModelDeclaration(path=context.models[model].path)}
    subject = Subject.of(replace(context, models=unscaled), model)
    subject.allow_black_box()
    spec = load_spec(context.source(settings.spec))
    if isinstance(declared := spec.vnnlib.declarations, Tensors) and len(declared.networks) > 1:
        raise context.error("a spec about several networks needs `workbench verify`; a plan has `equivalence`", "spec")
    problem = load_problem(subject.onnx, spec)
    assembly = problem.assembly
    network, subject.runtime_gap = network_or_black_box(problem)

    def replayed(witness: Witness) -> list[Fraction | float]:
        return [*witness, *assembly.replay(np.array(witness, dtype=float))]

    def is_violation(witness: Witness) -> bool:
        return is_met(assembly.violation, replayed(witness))

    try:
        if is_vacuous(problem.query, time.monotonic() + prover.seconds):
            return vacuous(prover, subject, "No input lies in the spec's region")
    except TimeoutError:
        return vacuous(prover, subject, "No input was found in the spec's region")
    answer = prover.prove("property", Claim(network, problem.query, is_violation))
    name = settings.spec.name
    holds, violated = f"No input in the region of {name} violates it.", f"An input in the region of {name} violates it."
    record = start_record(prover, answer, subject, holds=holds, violated=violated)
    record.assumptions.append(TENSOR_UNITS)
    if answer.witness:
        inputs, free, point = assembly.parts[0].inputs.tolist(), problem.query.free_inputs(), replayed(answer.witness)
        fixed = {place for place, index in enumerate(inputs) if index not in free}
        show_counterexample(record, subject, {"Value": [point[index] for index in inputs]}, fixed, "tensor")
        if met := met_conditions(spec.vnnlib, [point[variable] for variable in assembly.variables]):
            record.reason = f"An input gives {met}, which violates {name}."
    return record


check, recheck = entry_points(assess)


KIND = Kind(Settings, check)
