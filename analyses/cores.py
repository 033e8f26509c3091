"""How many cores this process may use."""

import os


def core_count() -> int:
    """For threads. It ignores a container's quota, since asking loky would add a tenth to a short proof."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def granted_cores() -> int:
    """For worker processes, each of which takes memory: within a container's quota too."""
    import loky

    return int(loky.cpu_count())
