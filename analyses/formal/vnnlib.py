"""Decides a VNN-LIB problem, for `verify`, `batch`, `check-proof` and a plan's `vnnlib` alike.

This is on the start-up path of `verify`, so nothing here imports the types of a plan.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from analyses.claims.argument import Witness
from analyses.claims.black_box import is_random
from analyses.claims.vnnlib import Statement, could_plainly_fail, replayed, state, with_free_outputs
from analyses.engine.solvers.vacuity import is_vacuous
from analyses.evidence import Cell, Counterexample, Table
from analyses.formal.findings import Memory, proof_finding, vacuous
from analyses.formal.met_conditions import met_conditions
from analyses.formal.prover import EXAMPLE_SECONDS, Prover
from analyses.formal.verdict import MOST_OPEN_SHARE, point_text, share_text
from analyses.judging.finding import Finding, Open
from analyses.judging.proof import Standing
from encoders.network import Arithmetic
from encoders.old_operator_set import UPGRADED
from encoders.problem import Problem
from specs.vnnlib.declarations import Tensors

TABLE_ROWS = 40  # of inputs, and again of outputs
TENSOR_UNITS = "The region is the spec's, in the tensors' own units. No domain or scaling of a plan applies."
ANSWERS = {"holds": "unsat", "violated": "sat", "timeout": "timeout"}  # VNN-COMP's; any other status is `unknown`


def statement_of(problem: Problem, arithmetic: Arithmetic) -> Statement:
    return state(problem, partial(_with_frozen_nodes, arithmetic))


def _with_frozen_nodes(arithmetic: Arithmetic, problem: Problem) -> Problem:
    from analyses.engine.freezing import frozen

    lower, upper = map(np.array, problem.query.hull())
    assembly = problem.assembly.with_models(
        lambda part: frozen(part.model, (lower[part.inputs], upper[part.inputs]), arithmetic)
    )
    return replace(problem, assembly=assembly)


def bound_facts(problem: Problem) -> dict[str, dict[str, Any]]:
    """For `record.bound`: the tensors of each network that the spec's variables stand for."""
    bound = {}
    for part in problem.assembly.parts:
        facts: dict[str, Any] = {
            "inputs": [f"{port.name} {list(port.shape)}" for port in part.model.inputs],
            "outputs": list(part.tensors or part.model.output_names),
        }
        if lengths := part.model.lengths():
            facts["free_lengths"] = lengths
        if part.model.upgraded:
            facts["operator_set"] = UPGRADED
        bound[f"model {part.prefix.removesuffix('/')}".rstrip()] = facts
    return bound


def vnnlib_finding(memory: Memory, prover: Prover, statement: Statement, spec_name: str) -> Finding:
    """The finding on a statement whose answer, if there is one, is in the prover's ledger."""
    standing = prover.standing(statement.argument)
    if standing.witness is not None:
        finding = _violation(memory, prover, statement, standing.witness, spec_name)
    else:
        finding = _proof_or_open(memory, prover, statement, standing, spec_name)
    finding.details.setdefault("verdict", ANSWERS.get(finding.details["status"], "unknown"))
    finding.assumptions.append(TENSOR_UNITS)
    return finding


def _proof_or_open(memory: Memory, prover: Prover, statement: Statement, standing: Standing, name: str) -> Finding:
    query, element_type = statement.problem.query, np.dtype(statement.element_type).name
    covered = f"over the reals and in {element_type}" if prover.options.arithmetic == "model" else "over the reals only"
    holds = " ".join([f"No input in the region of {name} violates it, {covered}.", *statement.assumptions()])
    share = 0.0
    if standing.status != "holds":
        share = memory.recall("proved share", lambda: min(standing.answers[0].proved_share, MOST_OPEN_SHARE))
    progress = f"So far, {share_text(share)} of the region is proved." if standing.status == "timeout" else ""
    finding = proof_finding(memory, prover, statement.argument, statement, holds=holds, unsettled=progress)
    if standing.status != "holds":
        finding.values["proved_share"], finding.bounds["proved_share"] = share, "lower"
    if standing.status == "timeout" or could_plainly_fail(query):
        return finding
    deadline = time.monotonic() + max(prover.seconds, EXAMPLE_SECONDS)
    try:
        if is_vacuous(query, deadline):
            return vacuous(memory, prover, statement, "No input lies in the spec's region")
        if is_vacuous(with_free_outputs(query), deadline):
            finding = vacuous(memory, prover, statement, "No outputs at all meet the spec's conditions")
            finding.details["verdict"] = "unsat"  # of the formula, whatever the model
    except TimeoutError:
        why = "The time ran out before it was shown that any model could violate the spec. Raise `timeout` (--timeout)."
        finding.grounds.append(Open(why))
        finding.details["status"] = "timeout"
    return finding


def _repeatable(memory: Memory, problem: Problem, found: list[Fraction | float]) -> list[Fraction | float]:
    """A sampled output differs in each run, so a recheck takes those that the spec does not read as they were."""
    query = problem.query
    if not any(is_random(part.model) for part in problem.assembly.parts):
        return found
    read = {term[0] for region in query.regions for case in region.cases for row in case for term in row.terms}
    unread = [index for index in range(query.input_count, len(found)) if index not in read]
    stored = memory.recall("unread outputs", lambda: [repr(float(found[index])) for index in unread])
    kept = dict(zip(unread, map(float, stored), strict=True))
    return [kept.get(index, value) for index, value in enumerate(found)]


def _violation(memory: Memory, prover: Prover, statement: Statement, witness: Witness, name: str) -> Finding:
    problem = statement.problem
    spec, declared, variables = problem.spec.vnnlib, problem.spec.vnnlib.declarations, problem.assembly.variables
    found = _repeatable(memory, problem, replayed(problem, witness))
    values = [found[variable] for variable in variables]  # by the spec's own numbers
    free_inputs = problem.query.free_inputs()
    free = [index for index in range(declared.input_count) if variables[index] in free_inputs]
    point = point_text(declared.input_count, lambda index: f"{declared.name(index)} = {values[index]:.6g}", free)
    in_region = [*witness, *found[len(witness) :]]  # an input that the spec fixes may lie between two floats
    met = met_conditions(spec, values) or met_conditions(spec, [in_region[variable] for variable in variables])
    violated = (
        f"The input {point} gives {met}, which violates {name}." if met else f"The input {point} violates {name}."
    )
    finding = proof_finding(memory, prover, statement.argument, statement, holds="", violated=violated)
    inputs = [float(found[index]) for part in problem.assembly.parts for index in part.inputs]
    outputs = [float(value) for value in values[declared.input_count :][: declared.output_count]]
    finding.counterexample = Counterexample(inputs, outputs, "tensor")
    finding.tables.append(_table(problem, values, free))
    if isinstance(declared, Tensors):
        finding.details["assignment"] = _assignment(declared, values)
    return finding


def _table(problem: Problem, values: Sequence[Fraction | float], free: Sequence[int]) -> Table:
    """Of more inputs than fit, the free ones come first."""
    declared = problem.spec.vnnlib.declarations
    total = declared.input_count + declared.output_count
    roles = dict.fromkeys(range(declared.input_count), "fixed input") | dict.fromkeys(free, "input")
    inputs = sorted(roles, key=lambda index: roles[index] != "input") if len(roles) > TABLE_ROWS else list(roles)
    shown = [*inputs[:TABLE_ROWS], *range(declared.input_count, total)[:TABLE_ROWS]]
    rows: list[list[Cell]] = [[declared.name(each), float(values[each]), roles.get(each, "output")] for each in shown]
    part = "" if len(shown) == total else f" These are {len(shown)} of {total:,} variables."
    return Table("Counterexample", ["variable", "value", "role"], rows, f"Replayed on onnxruntime.{part}")


def _assignment(declared: Tensors, values: Sequence[Fraction | float]) -> list[dict[str, Any]]:
    """The tensors of a 2.0 query, in the order of their declarations."""
    numbers = np.array(values, np.float64)
    return [
        {
            "name": name,
            "type": tensor.element_type,
            "shape": list(tensor.shape),
            "values": numbers[declared.variables[name]].tolist(),
        }
        for name, tensor in declared.tensors.items()
    ]
