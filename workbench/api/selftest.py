"""`workbench.selftest`."""

from analyses import known_answers
from analyses.evidence import Record
from workbench.api._records import Records


def selftest() -> list[Record]:
    """Run cases with known answers for the importer, the proof checker, STL, the metrics and the engine.

    There is one record for each part, and its outcome is `error` if an answer is wrong.
    """
    known_answers.trusted_parts.cache_clear()
    return Records([*known_answers.trusted_parts(), known_answers.search()])
