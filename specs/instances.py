"""Reads a VNN-COMP instance list: rows of model, spec and time limit."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

from specs.errors import InputError
from specs.files import FilePath, read_bytes
from specs.tables.cells import CellError, decimal_marks, parse_numbers, tidy
from specs.tables.delimited import read_cells
from specs.tables.layout import TOTALS

MAX_BYTES = 16 << 20

_MODEL = re.compile(r"\.onnx(\.gz)?($|['\"])", re.IGNORECASE)
_SPEC = re.compile(r"\.vnnlib(\.gz)?$", re.IGNORECASE)
# A query about several networks lists them as [('f', 'a.onnx'), ('g', 'b.onnx')].
_NAMED_MODEL = re.compile(r"""\(\s*['"](\w+)['"]\s*,\s*['"]([^'"]+)['"]\s*\)""")


@dataclass(frozen=True)
class Instance:
    """One row, as it is written. Its faults show only when it is used, so that they stop no other row."""

    file: Path
    line: int
    model: str
    spec: str
    limit: str
    decimal_marks: frozenset[str] = frozenset()  # those that the list's other limits use

    def model_paths(self) -> dict[str, Path]:
        """By network name, which is empty where the row gives only a path."""
        return {
            name: self._path(text, "a .onnx") for name, text in _NAMED_MODEL.findall(self.model) or [("", self.model)]
        }

    def spec_path(self) -> Path:
        return self._path(self.spec, "a .vnnlib")

    def seconds(self) -> float | None:
        if not self.limit:
            return None
        try:
            (seconds,) = parse_numbers([self.limit], set(self.decimal_marks))
        except CellError as error:
            raise self._error(f"the time limit {error.cause}") from None
        if not 0 < seconds < math.inf:
            raise self._error(f"the time limit must be a positive number of seconds, not '{self.limit}'")
        return seconds

    def _path(self, text: str, kind: str) -> Path:
        """Relative to the list. Published lists name `a.onnx` where the repository holds `a.onnx.gz`."""
        if not text:
            raise self._error(f"the row does not name {kind} file")
        path = self.file.parent / text.replace("\\", "/")
        zipped = Path(f"{path}.gz")
        return zipped if zipped.exists() and not path.exists() else path

    def _error(self, cause: str) -> InputError:
        return InputError(cause, self.file, f"line {self.line}")


def read_instances(path: FilePath) -> list[Instance]:
    """Comments and totals are skipped, and so are a title and a header above the first row that names a file."""
    instances: list[Instance] = []
    for line, row in read_cells(read_bytes(path, MAX_BYTES), str(path)):
        cells = [cell.strip() for cell in row if cell.strip()]
        model, spec = (next(filter(pattern.search, cells), "") for pattern in (_MODEL, _SPEC))
        remark = not cells or cells[0].startswith("#") or tidy(cells[0]) in TOTALS
        if not remark and (instances or model or spec):
            last = max((cells.index(name) for name in (model, spec) if name), default=len(cells))
            instances.append(Instance(Path(path), line, model, spec, "".join(cells[last + 1 : last + 2])))
    if not instances:
        raise InputError("no row names a .onnx model and a .vnnlib spec", path)
    marks = frozenset(decimal_marks(instance.limit for instance in instances))
    return [replace(instance, decimal_marks=marks) for instance in instances]
