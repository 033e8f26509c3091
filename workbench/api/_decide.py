"""Decides one VNN-LIB problem, from loading it to its record."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from analyses.deadline import before
from analyses.engine import blackbox
from analyses.engine.decision import Decision, Options
from analyses.engine.freezing import frozen
from analyses.engine.replay import Replay
from analyses.engine.solve import solve
from analyses.evidence import Cell, Counterexample, Record, Table
from analyses.formal.verdict import ABSTRACT_INTERPRETATION, SOLVING
from encoders.network import Arithmetic, Network
from encoders.problem import Problem
from encoders.solvers.describe import hull
from specs.errors import InputError, UnsupportedModel
from workbench.api._answers import assignment, verdict
from workbench.api._record import to_record

TABLE_ROWS = 40  # of inputs, and again of outputs


@dataclass(frozen=True)
class Answer:
    record: Record
    problem: Problem | None = None  # None where the time ran out while it was loading
    decision: Decision | None = None


def check_limits(options: Options) -> None:
    if not 0 < options.timeout < math.inf:
        raise InputError(f"the timeout must be a positive number of seconds, not {options.timeout:g}")
    for name, count in (("budget", options.budget), ("number of threads", options.threads)):
        if count is not None and count < 1:
            raise InputError(f"the {name} must be at least 1, not {count}")
    if options.seed < 0:
        raise InputError(f"the seed must not be negative, but is {options.seed}")


def decide_problem(load: Callable[[], Problem], arithmetic: Arithmetic | None, method: str, options: Options) -> Answer:
    """Loading counts against `options.timeout`."""
    deadline = time.monotonic() + options.timeout
    try:
        problem = before(deadline, load)
        options = replace(options, arithmetic=problem.arithmetic(arithmetic))
        network, gap = before(deadline, lambda: _lowered(problem, options))
    except TimeoutError:
        reason = "The time limit ran out while the model and the spec were loading."
        return Answer(
            Record("inconclusive", "none", SOLVING, reason, details={"status": "timeout", "verdict": "timeout"})
        )
    assembly, query = problem.assembly, problem.query
    options = replace(options, timeout=deadline - time.monotonic())
    replay = Replay(assembly.replay, assembly.violation, query, assembly.element_type)
    if isinstance(network, Network):
        decision = solve(network, query, replay, method, options)
    else:
        decision = blackbox.falsify(network, query, replay, options)
    if decision.counterexample is not None:
        replay(decision.counterexample)  # several threads may have found one; the record shows the one decided on

    clause = ABSTRACT_INTERPRETATION if method == "bounds" else SOLVING
    record = to_record(decision, options, assembly.element_type, replay.found, clause)
    record.hashes = problem.hashes
    record.details |= {"verdict": verdict(record), "runtime_gap": gap}
    if problem.free_lengths:
        record.bound["model"] = {"free_lengths": problem.free_lengths}
    if record.counterexample:
        record.tables.append(_table(problem, record.counterexample))
        if tensors := assignment(problem, record.counterexample):
            record.details["assignment"] = tensors
    return Answer(record, problem, decision)


def _lowered(problem: Problem, options: Options) -> tuple[Network, float] | tuple[blackbox.BlackBox, None]:
    """A model that is refused as it is may be taken once what is constant on the region is frozen."""
    try:
        return blackbox.network_or_black_box(problem)
    except UnsupportedModel:
        if options.certify or not problem.query.regions:  # a certificate's checker takes the model as it is
            raise
    lower, upper = map(np.array, hull(problem.query))
    steady = problem.assembly.with_models(
        lambda part: frozen(part.model, (lower[part.inputs], upper[part.inputs]), options.arithmetic)
    )
    return replace(problem, assembly=steady).checked_network()


def _table(problem: Problem, found: Counterexample) -> Table:
    declared, values = problem.spec.vnnlib.declarations, found.inputs + found.outputs
    outputs = range(declared.input_count, declared.input_count + declared.output_count)
    inputs = list(range(declared.input_count))
    if len(inputs) > TABLE_ROWS:
        free, variables = problem.query.free_inputs(), problem.assembly.variables.tolist()
        inputs.sort(key=lambda variable: variables[variable] not in free)
    shown = [*inputs[:TABLE_ROWS], *outputs[:TABLE_ROWS]]
    rows: list[list[Cell]] = [[declared.name(v), values[problem.assembly.variables[v]]] for v in shown]
    note = "" if len(shown) == outputs.stop else f"{len(shown)} of {outputs.stop:,} variables"
    return Table("Counterexample", ["variable", "value"], rows, note)
