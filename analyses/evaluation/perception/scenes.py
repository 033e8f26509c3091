"""The images of a test set, each with the conditions under which it was taken."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from analyses.binding.data import image_files, load_table
from analyses.context import Context
from analyses.evaluation.sample import Sample
from analyses.evaluation.settings import DataSettings, SliceSettings
from specs.plan.settings import File
from specs.tables.columns import TextColumn
from specs.tables.images import FileIndex, path_column, with_files
from specs.tables.table import DataTable


class SceneSettings(SliceSettings, DataSettings):
    model: str | None = None
    """The model to run on the images, in place of saved results."""
    images: File | None = None
    """The folder of the image files: for a model, and for the pictures in the report."""
    conditions: File | None = None
    """A table with a row for each image: its file's name, and columns for `slices`, `where` and `group`."""
    where: str | None = None
    """A condition on those columns: only images that meet it count."""


def scenes(settings: SceneSettings, context: Context, columns: dict[str, list[str]]) -> Sample:
    """One row for each image. The first of the `columns` has the files' names."""
    name_column, names = next(iter(columns.items()))
    if settings.conditions is not None:
        given = _by_image(load_table(context, settings.conditions, settings.sheet), names)
        columns = columns | {name: cells for name, cells in given.items() if name != name_column}
    table = DataTable(settings.data.name, list(columns), list(map(TextColumn, columns.values())), names.__getitem__)
    if settings.images is not None:
        files = image_files(context, settings.images, "images")
        table = with_files(table, settings.images.name, files, name_column)
    sample = Sample(settings.model_copy(update={"data": replace(settings.data, content=table)}), context)
    if settings.images is not None:
        note_unannotated(sample, settings.images, len(files) - len(names))
    sample.keep_where(settings.where)
    context.bind(sample.role, rows=sample.kept.sum())
    return sample


def note_unannotated(sample: Sample, folder: File, count: int) -> None:
    """Images without objects often lack an annotation, and they are where false alarms would show."""
    if count > 0:
        sample.notes.append(f"{count:,} files in '{folder.name}' have no annotation; errors on them are not counted.")


def _by_image(table: DataTable, names: list[str]) -> dict[str, list[str]]:
    """The table's other columns, in the order of these images."""
    index, rows = FileIndex({name: Path(str(at)) for at, name in enumerate(names)}), np.full(len(names), -1)
    column = path_column(table, index)
    for row, name in enumerate(table.texts(column)):
        for at in (int(path.name) for path in index.matches(name)):
            if rows[at] >= 0:
                raise table.error(f"the image '{names[at]}' has a row already", row, column)
            rows[at] = row
    if (rows < 0).any():
        raise table.error(f"there is no row for the image '{names[int(np.argmin(rows))]}'", column=column)
    return {name: table.column_at(name, rows).texts(name) for name in table.columns if name != column}
