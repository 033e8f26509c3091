"""The one entry for deciding a query on a network.

Each method is imported when it runs, since the command line lists them for `--help`.
"""

import time
from collections.abc import Callable
from dataclasses import replace

from analyses.engine.decision import OTHER_KERNEL, Confirm, Decision, Options
from encoders.network import Network
from specs.errors import InputError, suggest
from specs.query import Query

Method = Callable[[Network, Query, Confirm, Options], Decision]

DEFAULTS = Options()
VACUITY_SECONDS = 0.5  # granted even where the proof has used up the time


def solve(
    network: Network, query: Query, confirm: Confirm, method: str = "auto", options: Options = DEFAULTS
) -> Decision:
    """Decide whether any input of the query's regions meets a case. An empty region is `vacuous`, never `holds`."""
    from analyses.engine.kernels import native
    from analyses.engine.solvers.vacuity import is_vacuous

    check_method(method)
    if network.has_trees and method not in ("auto", "bounds"):
        raise InputError(f"the method '{method}' does not take tree ensembles; use 'auto'")
    if not query.regions:
        return Decision("vacuous")
    native.load_for(network)  # a first compilation is outside the time limit
    deadline = time.monotonic() + options.timeout
    decision = METHODS[method](network, query, confirm, options)
    if decision.status in ("holds", "rounding", "undecided"):
        try:
            if is_vacuous(query, max(deadline, time.monotonic() + VACUITY_SECONDS)):
                return Decision("vacuous")
        except TimeoutError:
            return Decision("timeout", decision.method)
    return decision


def check_method(method: str) -> None:
    if method not in METHODS:
        raise InputError(f"there is no method '{method}'; {suggest(method, METHODS)}")


def _auto(network: Network, query: Query, confirm: Confirm, options: Options) -> Decision:
    """The engine, and then exact arithmetic for what bounds cannot close, such as a tie."""
    from analyses.engine.driver import decide

    start = time.monotonic()
    decision = decide(network, query, confirm, options)
    if decision.status != "undecided" or network.has_trees or decision.note == OTHER_KERNEL:
        return decision
    exact = _smt(network, query, confirm, options.after(time.monotonic() - start, decision.subproblems))
    share = max(decision.proved_share, exact.proved_share)
    return replace(exact, proved_share=share, subproblems=decision.subproblems + exact.subproblems)


def _bounds(network: Network, query: Query, confirm: Confirm, options: Options) -> Decision:
    from analyses.engine.driver import decide

    return decide(network, query, confirm, replace(options, branch=False))


def _smt(network: Network, query: Query, confirm: Confirm, options: Options) -> Decision:
    from analyses.engine.solvers import search, smt

    return replace(search.search(smt.solutions, network, query, confirm, options), method="SMT solving (z3)")


def _milp(network: Network, query: Query, confirm: Confirm, options: Options) -> Decision:
    from analyses.engine.solvers import milp, search

    decision = search.search(milp.solutions, network, query, confirm, options)
    return replace(decision, method="MILP solving (HiGHS)", assumptions=(milp.ASSUMPTION,))


def _cegar(network: Network, query: Query, confirm: Confirm, options: Options) -> Decision:
    from analyses.engine import cegar

    return cegar.decide(network, query, confirm, options)


METHODS: dict[str, Method] = {"auto": _auto, "bounds": _bounds, "smt": _smt, "milp": _milp, "cegar": _cegar}
