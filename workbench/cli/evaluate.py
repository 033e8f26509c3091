"""`workbench evaluate`: calibration and accuracy of saved predictions."""

import argparse

from analyses.evidence import Cell, Record
from analyses.outward import bound_text, column_side
from workbench.cli.output import show

ONE = {
    "require": ("CONDITION", "judged on the intervals, such as 'ece <= 0.05 and accuracy >= 90%%'"),
    "labels": ("FILE", "a file of its own with the true labels, row for row"),
    "images": ("FOLDER", "where the image files are that a column names"),
    "score": ("COLUMN", "the probability of the predicted class"),
    "positive": ("CLASS", "which of two classes is the event"),
    "task": ("TASK", "classification or regression; by default, fractions mean regression"),
    "group": ("COLUMN", "rows with one value here depend on each other, as in a run; 'none' for no column"),
    "where": ("CONDITION", "count only the rows that meet it"),
    "require_in_slices": ("CONDITION", "what every slice must meet"),
    "training": ("FILE", "the training data, to find test rows that occur in it"),
    "smallest_slice": ("ROWS", "the fewest rows of a slice that is searched (default: 100)"),
    "tolerance": ("ERROR", "for regression, also give the share of rows within this error"),
    "bins": ("COUNT", "for the calibration errors (default: 15)"),
    "confidence": ("SHARE", "of the intervals (default: 95%%)"),
    "sheet": ("NAME", "the worksheet, if a workbook has several tables"),
}
SEVERAL = {
    "label": ("COLUMN", "the true class, or the true values"),
    "predicted": ("COLUMN", "the predicted class, or the predicted values"),
    "probabilities": ("COLUMN", "one for each class, or one for the positive class of two"),
    "logits": ("COLUMN", "as --probabilities, before the softmax or the sigmoid"),
    "classes": ("CLASS", "the classes, in their order"),
    "ignore": ("LABEL", "true labels whose rows do not count"),
    "within": ("K", "also give the accuracy within K adjacent classes"),
    "search_slices": ("COLUMN", "search the parts of these, alone and in pairs, for the worst slice"),
    "slices": ("SLICE", "columns or conditions whose parts get figures of their own"),
}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="CSV, Parquet, xlsx, npy or npz; usual column names are found")
    for name, (metavar, text) in SEVERAL.items():
        parser.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=text, nargs="+", action="extend")
    for name, (metavar, text) in ONE.items():
        parser.add_argument(f"--{name.replace('_', '-')}", metavar=metavar, help=text)
    parser.add_argument(
        "--types", metavar="COLUMN=TYPE", nargs="+", action="extend", help="number or category, where that is in doubt"
    )
    parser.add_argument("--json", action="store_true", help="print the record, with its tables and plot data")


def run(arguments: argparse.Namespace) -> int:
    from workbench.api.evaluation import evaluate

    given = {name: value for name in ONE | SEVERAL if (value := getattr(arguments, name)) is not None}
    if arguments.types:
        given["types"] = dict(entry.rpartition("=")[::2] for entry in arguments.types)
    record = evaluate(arguments.table, **given)
    status = show(record, as_json=arguments.json)
    if not arguments.json:
        _print_details(record)
    return status


def _print_details(record: Record) -> None:
    from analyses.evaluation.sample import abridged

    columns = record.details["columns"].items()
    print("columns:", "; ".join(f"{role}: {abridged(names)}" for role, names in columns))
    for name, variant in record.details.items():
        if name.endswith("_variant"):
            print(f"{name.removesuffix('_variant')}: {variant}")
    for table in (table for table in record.tables if table.title in ("Slices", "Weakest slices")):
        for title, *cells in table.rows:
            pairs = zip(table.columns[1:], cells, strict=True)
            print(f"{title}:", ", ".join(f"{name} {_shown(cell, name)}" for name, cell in pairs))


def _shown(cell: Cell, column: str) -> str:
    return bound_text(cell, ".4g", column_side(column, {})) if isinstance(cell, float) else str(cell)
