"""The list of records that a function returns."""

from collections.abc import Iterable

from analyses.evidence import Record, exit_status


class Records(list[Record]):
    """A list that a notebook shows as a table, with `words` in place of statuses that would mislead."""

    def __init__(self, records: Iterable[Record] = (), **words: str) -> None:
        super().__init__(records)
        self._words = words

    @property
    def exit_status(self) -> int:
        """That of the command."""
        return exit_status(self)

    def _repr_html_(self) -> str:
        from reports.notebook import records_html

        return records_html(self, self._words)
