"""The order of requirements that have parents."""

from collections.abc import Callable, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from specs.errors import InputError

MOST_LEVELS = 30


def children_first(parents: Mapping[str, Sequence[str]], error: Callable[[str, str], InputError]) -> list[str]:
    """The IDs, each before its parents. `error` places a cause at an ID."""
    try:
        downward = list(TopologicalSorter(parents).static_order())
    except CycleError as cycle:
        names = cycle.args[1][::-1]
        shown = " -> ".join(names if len(names) <= 12 else [*names[:10], "...", names[-1]])
        raise error(f"the parents form a cycle: {shown}", names[0]) from None
    levels: dict[str, int] = {}
    for name in downward:
        levels[name] = 1 + max((levels[parent] for parent in parents.get(name, ())), default=0)
        if levels[name] > MOST_LEVELS:
            raise error(f"'{name}' is more than {MOST_LEVELS} levels deep", name)
    return downward[::-1]
