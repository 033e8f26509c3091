"""Says which inputs are categories or whole numbers, or may be missing: from the domain, the model's file and data."""

import math
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import replace
from difflib import get_close_matches
from fractions import Fraction
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from analyses.binding.ports import listed
from analyses.binding.quantities import Quantities
from encoders.network import Floats
from specs.codings import MISSING, Coding, Codings
from specs.errors import InputError, suggest
from specs.plan.models import Domain, Extent, category_text
from specs.plan.settings import exact_number

if TYPE_CHECKING:
    from encoders.model import Model
    from specs.tables.table import DataTable

FAR = 1024  # times the largest value of the data: how far below it the code for a missing value lies


def bind_codings(onnx: "Model", inputs: Quantities, domain: Domain, error: Callable[[str, str], InputError]) -> Codings:
    """`error` takes a cause and the input's name."""
    if not onnx.takes_integers and not onnx.categories and all(Extent.of(each).is_plain for each in domain.values()):
        return Codings()
    of_extent, found, ranges = cache(_of_extent), {}, inputs.ranges(domain)
    for index, dtype in enumerate(port.dtype for port in onnx.inputs for _ in range(port.size)):
        name, known = inputs.names[index], onnx.categories.get(index, [])
        extent, scaled = (given := ranges[index]) and Extent.of(given), inputs.is_scaled and inputs.scales(index)
        try:
            if dtype.kind == "O":
                found[index] = _of_text(extent, list(map(str, known)))
            elif extent is None and known and not scaled:
                found[index] = Coding.of_numbers([Fraction(each) for each in known])
            elif coding := of_extent(extent, np.dtype(float) if scaled else dtype, extent and extent.facts):
                found[index] = coding
            if scaled and index in found and (found[index].labels or found[index].missing):
                raise ValueError("text, and a value that may be missing, cannot have a `mean` or a `std`")
        except ValueError as cause:
            raise error(f"input '{name}': {cause}", name) from None
    return Codings(found)


def coding_facts(inputs: Quantities, onnx: "Model", domain: Domain) -> dict[str, list[str]]:
    """For a record: what the codes in a counterexample stand for, and the categories that the model does not know."""
    codes, unknown, ranges = [], [], inputs.ranges(domain) if inputs.codings else []
    for index, coding in inputs.codings.items():
        name, known = inputs.names[index], onnx.categories.get(index)
        if coding.labels and ranges[index]:
            codes.append(f"{name}: {listed([f'{code} is {coding.word(code)}' for code in coding.levels])}")
        elif coding.missing:
            codes.append(f"{name}: {float(coding.missing.code):g} is missing")
        if known and (new := [label for label in coding.labels if label and label not in known]):
            unknown.append(f"{name}: {listed(new)}")
    return {key: lines for key, lines in (("codes", codes), ("categories_not_in_file", unknown)) if lines}


def _of_text(extent: Extent | None, known: list[str]) -> Coding:
    if extent is None:
        return Coding.of_text(known or [""])
    if not extent.values:
        raise ValueError(f"it is text, so give its values, as in {{values: [{listed(known) or 'one, other'}]}}")
    # A plan's 1.0 is read as the number 1.
    spelt = {label.removesuffix(".0"): label for label in known} | {label: label for label in known}
    labels = list(dict.fromkeys(spelt.get(label, label) for label in extent.labels))
    unused = [label for label in known if label not in labels]
    for label in labels:
        close = [each for each in unused if get_close_matches(label.casefold(), [each.casefold()], cutoff=0.85)]
        if label not in known and close:
            raise ValueError(f"the model does not know the category '{label}'; did you mean '{close[0]}'?")
    if known and len(labels) - ("" in labels) > 1 and set(labels).isdisjoint(known):
        raise ValueError(f"the model knows none of these values; its categories are {listed(known)}")
    return Coding.of_text(labels)


def port_coding(dtype: np.dtype) -> Coding:
    """All that a port of integers or truth values takes."""
    return Coding(whole=True, limits=(0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max))


def _of_extent(extent: Extent | None, dtype: np.dtype, _facts: object) -> Coding | None:
    """`_facts` keeps apart, in a cache, extents whose ends are the same."""
    coding = Coding(whole=extent is not None and extent.integer)
    if on_integer_port := dtype.kind != "f":
        coding = port_coding(dtype)
    if extent is None:
        return coding.with_levels(*coding.limits) if on_integer_port else None
    if extent.is_text:
        word = next(each for each in extent.values if isinstance(each, str))
        advice = "list the codes instead, with 0 and 1 for truth values, and 1.5 for 1.50"
        raise ValueError(f"the model takes numbers, not text such as '{word}'; {advice}")
    low, high = coding.inward(*extent)
    if on_integer_port and (low > high or extent.missing or not all(map(coding.takes, extent.numbers))):
        raise ValueError(f"the model takes {dtype.name}, which cannot hold what the domain gives")
    if extent.values:
        coding = Coding.of_numbers(extent.numbers)
    elif coding.whole:
        coding = coding.with_levels(low, high)
    if on_integer_port and (rounded := [level for level in coding.levels if float(level) != level]):
        raise ValueError(f"{rounded[0]} is too large: whole numbers are exact only up to 2^53")
    if extent.missing:
        return coding.or_missing(low, (high - low) / 2)
    return coding if coding.whole or coding.levels else None


def number_for(inputs: Quantities, index: int, value: str | Fraction) -> Fraction | None:
    """The number for a value that a plan gives to an input; None for a number that is missing."""
    coding, word = inputs.codings.get(index), category_text(value)
    if coding and coding.labels:
        label = "" if word == MISSING and word not in coding.labels else word
        label = f"{label}.0" if label not in coding.labels and f"{label}.0" in coding.labels else label
        if label not in coding.labels:
            raise InputError(f"'{inputs.names[index]}' has no value '{word}'; {suggest(word, coding.labels)}")
        return Fraction(coding.labels.index(label))
    try:
        return None if value == MISSING else exact_number(value)
    except ValueError:
        raise InputError(f"'{inputs.names[index]}' is a number, not text such as '{word}'") from None


def text_codes(table: "DataTable", column: str, coding: Coding, known: Sequence[str] = ()) -> tuple[Floats, Coding]:
    """A column of text as codes, and the coding with any new labels after its own. A missing value is empty text.

    `known` has the model's own categories, of which the domain may list only some.
    """
    from specs.tables.cells import NO_LABEL, tidy

    cells, rows = table.distinct(column)
    codes = {label: code for code, label in enumerate(coding.labels)}
    # The reader of tables may drop the spaces around a cell, which pandas keeps in the categories that a model learns.
    padded = {unicodedata.normalize("NFC", label.strip()): label for label in (*known, *coding.labels)}
    exact = {*known, *coding.labels}

    def code_of(cell: str) -> int:
        spellings = (cell, cell.strip(), unicodedata.normalize("NFC", cell.strip()), cell.strip().removesuffix(".0"))
        label = next((each for each in spellings if each in exact), padded.get(spellings[2]))
        if label is None:
            label = "" if tidy(cell) in NO_LABEL else spellings[2]
        return codes.setdefault(label, len(codes))

    values = np.array(list(map(code_of, cells)), dtype=float)[rows]
    return values, coding if len(codes) == len(coding.labels) else Coding.of_text(list(codes))


def covering(coding: Coding | None, values: Floats) -> Coding | None:
    """The coding for neighbourhoods of these values, of which NaN is missing. None is a plain real input."""
    present = np.unique(values[~np.isnan(values)]).tolist()
    widened = replace(coding, missing=None) if coding and coding.missing else coding or Coding()
    if widened.is_category and not widened.labels:
        known = {float(np.float32(level)) for level in widened.levels}
        new = [Fraction(value) for value in present if float(np.float32(value)) not in known]
        widened = Coding.of_numbers([*widened.levels, *new]) if new else widened
    elif widened.levels and present and not widened.levels[0] <= present[0] <= present[-1] <= widened.levels[-1]:
        widened = replace(widened, levels=())
    if np.isnan(values).any():
        ends = [1, *map(abs, present[:1] + present[-1:]), *map(abs, widened.levels[:1] + widened.levels[-1:])]
        size = Fraction(math.ceil(max(ends)))
        return widened.or_missing(widened.levels[0] if widened.levels else -FAR * size, FAR * size)
    return widened if widened.whole or widened.levels else None
