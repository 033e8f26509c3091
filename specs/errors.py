"""The errors that reach a user as a message instead of a traceback."""

from collections.abc import Iterable
from os import PathLike


class WorkbenchError(Exception):
    """A failure with a cause and, where known, the file and the place in it."""

    exit_status = 4

    def __init__(self, cause: str, file: str | PathLike[str] | None = None, place: str | None = None) -> None:
        super().__init__(cause, file, place)
        self.cause, self.file, self.place = cause, file, place

    def __str__(self) -> str:
        return ": ".join(str(part) for part in (self.file, self.place, self.cause) if part)


class InputError(WorkbenchError):
    """Bad usage or input: the user can fix it."""

    exit_status = 2


class UnsupportedModel(InputError):
    """A valid model that runs, but that the engine cannot reason about."""


class MissingLibrary(InputError):
    """An extra is not installed. That says nothing against the input, or against evidence that was made with it."""


class EvidenceError(WorkbenchError):
    """A bundle or a certificate failed its check."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or else the first few."""
    import difflib

    by_folded = {option.casefold(): option for option in known}
    if nearest := difflib.get_close_matches(name.casefold(), by_folded, n=1):
        return f"did you mean '{by_folded[nearest[0]]}'?"
    names = list(by_folded.values())
    return "known: " + (", ".join(names[:12]) or "none") + (", ..." if len(names) > 12 else "")
