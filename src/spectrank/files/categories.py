"""A column's cells as the levels of a category, however people have typed them."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..tables.kinds import GAP, Category, Ordered
from ..tables.roles.categories import Levels
from ..tables.roles.finding import ColumnRoles
from ..tables.roles.gap_words import GapHabits
from ..tables.text.arrow import as_text
from ..tables.text.spellings import distinct_texts, exact_key, group_spellings, loose_key, tidy
from ..wording import listing
from .sheet import Sheet


@dataclass(frozen=True, eq=False)
class ParsedLevels(Levels):
    """A column read as a category whose levels are text.

    Attributes:
        cells: The commonest spelling of each, as it stands in the column and in its Arrow type.
        kept_words: The levels that in a column of numbers would have been gaps.
        merged: For each level that is typed in several ways, those ways.
    """

    cells: Any
    kept_words: list[str]
    merged: list[list[str]]


SheetRoles = ColumnRoles[ParsedLevels]


def read_levels(
    sheet: Sheet, column: int, declared: Category | None, habits: GapHabits
) -> ParsedLevels:
    """Read a column, whose gaps must agree with the sheet's `habits`."""
    cells, declared = sheet.columns[column], declared or Category()
    if pa.types.is_nested(cells.type) or pa.types.is_temporal(cells.type):
        name = sheet.names[column]
        raise ValueError(f"{sheet.name}, column {name!r}: {cells.type} is no category")
    given = declared if declared.levels else _stored_order(sheet, column) or declared
    order = list(map(tidy, given.levels))
    texts, indices = distinct_texts(cells)
    is_gap = habits.find_gaps(column, texts, indices)
    gap_spellings = Counter[str]()
    for at, count in zip(*np.unique(indices[is_gap], return_counts=True), strict=True):
        gap_spellings[texts[at]] += int(count)
    indices = np.where(is_gap, GAP, indices)

    numbers = [parsed.values for parsed in habits.numbers.values()]
    ways = {texts[group[0]]: group for group in group_spellings(texts, indices, numbers, order)}
    listed = _match_levels(order, list(ways))
    for stray in [level for level in ways if level not in listed][:1] if declared.levels else ():
        row = int(np.argmax(indices == ways[stray][0]))
        raise sheet.fault(row, column, "is not among the levels that --kind lists")
    kind = type(given)(listed).fitted_to(list(ways))
    codes = np.full(len(texts) + 1, GAP)  # The last is for the gaps.
    for code, level in enumerate(kind.levels):
        codes[ways[level]] = code

    first_rows = dict(zip(*np.unique(indices, return_index=True), strict=True))
    examples = cells.take(np.array([first_rows[ways[level][0]] for level in kind.levels], int))
    typed = (list(dict.fromkeys(texts[at] for at in group)) for group in ways.values())
    usual = sheet.gaps(column)
    return ParsedLevels(
        kind,
        codes[indices],
        gap_spellings,
        examples.dictionary_decode() if pa.types.is_dictionary(cells.type) else examples,
        [level for level in kind.levels if level.lower() in usual],
        [spellings for spellings in typed if len(spellings) > 1],
    )


def read_known_levels(sheet: Sheet, column: int, known: Category) -> ParsedLevels:
    """Read a column by the levels that a fit has `known`, after which come any new ones."""
    cells = sheet.columns[column]
    texts, indices = distinct_texts(cells)
    places = {loose_key(level): at for at, level in enumerate(known.levels)}
    exact = {exact_key(tidy(level)): at for at, level in enumerate(known.levels)}
    gaps = sheet.gaps(column) | {word.strip().lower() for word in known.gap_words}
    levels = list(known.levels)
    spellings = list(levels)
    gap_spellings = Counter[str]()
    codes = np.full(len(texts), GAP)
    counts = np.bincount(indices)
    for at in np.argsort(counts).tolist():  # The commonest spelling comes last, and stays.
        text = texts[at]
        code = exact.get(exact_key(text))
        if code is None and text.lower() in gaps:
            gap_spellings[text] += int(counts[at])
            continue
        codes[at] = places.setdefault(loose_key(text), len(levels)) if code is None else code
        if codes[at] == len(levels):
            levels.append(text)
            spellings.append(text)
        spellings[codes[at]] = text
    examples = _as_cells(sheet, column, spellings)
    return ParsedLevels(
        replace(known, levels=levels), codes[indices], gap_spellings, examples, [], []
    )


def _as_cells(sheet: Sheet, column: int, texts: list[str]) -> Any:
    """Return some texts in a column's type. A column of gaps alone may take another."""
    cells = sheet.columns[column]
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    try:
        return pa.array(texts).cast(kind)
    except pa.ArrowException:
        if pc.all(cells.is_null(nan_is_null=True)).as_py():
            return pa.array(texts)
    place = f"{sheet.name}, column {sheet.names[column]!r}"
    raise ValueError(f"{place}: {kind} cannot hold the model's levels {listing(texts)}")


def _stored_order(sheet: Sheet, column: int) -> Ordered | None:
    """Return the order that the file itself gives a column's levels, if any."""
    cells = sheet.columns[column]
    if pa.types.is_dictionary(cells.type):
        return Ordered(as_text(cells.dictionary).to_pylist()) if cells.type.ordered else None
    if isinstance(sheet.grid.categories.get(sheet.names[column]), Ordered):
        return Ordered(as_text(pc.unique(cells).sort()).to_pylist())
    return None


def _match_levels(order: list[str], levels: list[str]) -> list[str]:
    """Return the `levels` that `order` lists, by their own spelling or else by one like it."""
    exact = {exact_key(level): level for level in levels}
    claimed = {exact.get(exact_key(name)) for name in order}
    alike = {loose_key(level): level for level in reversed(levels) if level not in claimed}
    found = (exact.get(exact_key(name)) or alike.get(loose_key(name)) for name in order)
    return list(dict.fromkeys(filter(None, found)))
