"""A property that a VNN-LIB file states."""

import time
from dataclasses import replace
from fractions import Fraction

import numpy as np

from analyses.claims.argument import Claim, Witness
from analyses.claims.property import with_free_outputs
from analyses.claims.subject import Subject
from analyses.context import Context
from analyses.engine.blackbox import network_or_black_box
from analyses.formal.checks.met_conditions import met_conditions
from analyses.formal.display import named_point, show_counterexample
from analyses.formal.kind import FormalSettings, proof_finding, vacuous, with_prover
from analyses.formal.prover import EXAMPLE_SECONDS, Prover
from analyses.judging.finding import Finding
from analyses.kinds import Kind
from encoders.model import load_model
from encoders.problem import load_problem, load_spec
from specs.formula import is_met
from specs.plan.models import ModelDeclaration
from specs.plan.settings import File
from specs.query import Query
from specs.vnnlib.declarations import Tensors

TENSOR_UNITS = "The region is the spec's, in the tensors' own units. The plan's domain and scaling do not apply."


class Settings(FormalSettings):
    spec: File
    """A VNN-LIB file about one network. It describes the violation."""


def _vacuity(query: Query, seconds: float) -> str:
    """Why no model could violate the spec, or nothing if one could."""
    from analyses.engine.solvers.vacuity import is_vacuous

    deadline = time.monotonic() + max(seconds, EXAMPLE_SECONDS)
    try:
        if is_vacuous(query, deadline):
            return "No input lies in the spec's region"
        return "No outputs at all meet the spec's conditions" if is_vacuous(with_free_outputs(query), deadline) else ""
    except TimeoutError:
        return "No input and outputs were found that meet the spec's conditions"


def assess(settings: Settings, context: Context, prover: Prover) -> Finding:
    model = context.model_name(settings.model)
    declared, spec = context.models[model], load_spec(context.source(settings.spec))
    if isinstance(tensors := spec.vnnlib.declarations, Tensors) and len(tensors.networks) > 1:
        raise context.error("a spec about several networks needs `workbench verify`; a plan has `equivalence`", "spec")
    # The spec settles the length of a free axis, and speaks of the tensors as they are.
    stated = {port: tuple(shape) for port, shape in declared.shapes.items()}
    problem = load_problem(load_model(context.source(declared.path)).with_shapes(stated), spec)
    assembly = problem.assembly
    shapes = {port: list(shape) for port, shape in assembly.parts[0].model.shapes.items()}
    unscaled = ModelDeclaration(path=declared.path, shapes=shapes, label_output="none")
    subject = Subject.of(replace(context, models={model: unscaled}), model)
    subject.allow_black_box()
    network, subject.runtime_gap = network_or_black_box(problem)

    def replayed(witness: Witness) -> list[Fraction | float]:
        return [*witness, *assembly.replay(np.array(witness, dtype=float))]

    def is_violation(witness: Witness) -> bool:
        return is_met(assembly.violation, replayed(witness))

    claim, name = Claim(network, problem.query, is_violation, "property"), settings.spec.name
    witness = prover.decide(claim).witness
    if witness is None:
        if why := _vacuity(problem.query, prover.seconds):
            return vacuous(context, prover, subject, why)
        finding = proof_finding(context, prover, claim, subject, holds=f"No input in the region of {name} violates it.")
    else:
        values, inputs, free = replayed(witness), assembly.parts[0].inputs.tolist(), problem.query.free_inputs()
        point = [values[index] for index in inputs]
        moving = [place for place, index in enumerate(inputs) if index in free]
        met = met_conditions(spec.vnnlib, [values[variable] for variable in assembly.variables])
        gives = f"gives {met}, which violates" if met else "violates"
        violated = f"The input {named_point(subject.inputs, point, moving)} {gives} {name}."
        finding = proof_finding(context, prover, claim, subject, holds="", violated=violated)
        show_counterexample(finding, subject, {"Value": point}, set(range(len(point))) - set(moving), "tensor")
    finding.assumptions.append(TENSOR_UNITS)
    return finding


KIND = Kind(Settings, with_prover(assess))
