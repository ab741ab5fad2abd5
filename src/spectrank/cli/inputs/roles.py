"""The role of each column: ids, text, or numbers to model."""

import csv
import re
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import EXACT_INTEGERS, Floats
from ...errors import warn
from ...files.categories import ParsedLevels, read_levels
from ...files.gap_words import GapHabits
from ...files.sheet import Sheet
from ...tables.kinds import (
    Category,
    Kind,
    Number,
    is_category,
    is_named_as_id,
    name_words,
    named_kind,
)
from ...tables.text.arrow import is_text
from ...tables.text.detection import Detections, with_limits
from ...tables.text.notation import read_either_way
from ...tables.text.parsing import Parsed, is_numeric
from ...wording import listing
from ..options import ColumnOptions
from .codes import non_measurements, warn_of_markers

_COUNTER_NAMES = {"index", "idx", "key", "no", "nr", "number", "row", "rownames", "phone"}
_DATE_NAME = re.compile(r"(?<!\bto )\b(date|datetime|timestamp)$")  # Not sales to date.
_KIND = re.compile(r"(.+?)=\s*(?:(?i:ordered):(.+)|([\w ]+))", re.DOTALL)
UNSELECTED, DOUBTFUL = "not in --only", {"beside the table", "codes", "too few values"}
_FEWEST_COUNTED = 10  # Fewer values could count up by chance.
_FIRST_DAY = 10_000  # Dates stored as serial numbers, as 20240131 or as seconds all lie above it.


def is_all_words(sheet: Sheet, at: int) -> bool:
    texts = sheet.sample(at)
    return bool(texts) and not any(map(read_either_way, texts))


def _counts_rows(values: Floats) -> bool:
    return len(values) >= _FEWEST_COUNTED and bool((np.diff(values) == 1).all())


@dataclass(frozen=True)
class SheetRoles:
    """A table's columns, by position.

    Attributes:
        modelled: The numeric ones.
        categories: Those of levels.
        left: The others, by the reason for leaving them alone.
        detections: The limits of the numeric ones that have any.
        declared: The kinds that the options give.
    """

    modelled: dict[int, Parsed]
    categories: dict[int, ParsedLevels]
    left: dict[str, list[int]]
    detections: dict[int, Detections]
    declared: dict[int, Kind]


def _declared(sheet: Sheet, options: ColumnOptions) -> dict[int, Kind]:
    ignored, kinds = set(sheet.positions(*options.ignore or ())), dict[int, Kind]()
    for at in ignored & set(sheet.positions(*options.use or ())):
        raise ValueError(f"column {sheet.names[at]!r} is given to both --use and --ignore")
    for text in options.kind or ():
        if not (match := _KIND.fullmatch(text)):
            raise ValueError(f"--kind takes COLUMN=KIND, as in region=category; got {text!r}")
        name, levels, word = match.groups()
        kind = named_kind(next(csv.reader([levels])) if levels else word, f"the --kind of {name!r}")
        for at in sheet.positions(name):
            if kinds.setdefault(at, kind) != kind or (at in ignored and kind != Kind()):
                raise ValueError(
                    f"column {sheet.names[at]!r} is given two kinds, by --kind or --ignore"
                )
    return dict.fromkeys(ignored, Kind()) | kinds


def table_roles(sheet: Sheet, options: ColumnOptions, needs_numbers: bool = True) -> SheetRoles:
    """Decide how to model each column, obeying the `options`."""
    declared, used = _declared(sheet, options), set(sheet.positions(*options.use or ()))
    if not len(sheet):
        raise ValueError(f"{sheet.name} has no rows under its header")
    modelled, detections, reasons, plain = {}, {}, dict[int, str](), sheet.plain_columns
    selected = set(sheet.positions(*options.only) if options.only else range(len(sheet.names)))
    for at, name in enumerate(sheet.names):
        role: tuple[Parsed, Detections | None] | str = "ignored"
        if (kind := declared.get(at)) != Kind() and at not in selected:
            role = UNSELECTED
        elif isinstance(kind, Category):
            role = "text"
        elif isinstance(kind, Number) or (kind is None and at in used):
            role = with_limits(sheet.columns[at], sheet.parsed(at))
        elif kind is None:
            role = _role(sheet, at, plain.get(at))
        if isinstance(role, str):
            reasons[at] = role
            continue
        modelled[at] = sheet.checked(at, role[0], f"leave the column alone with --ignore {name!r}")
        if role[1] is not None:
            detections[at] = role[1]
        if np.isnan(role[0].values).all():
            raise ValueError(f"{sheet.name}, column {name!r}: it has no number to go by")
    values = {at: own.values for at, own in modelled.items() if at not in detections}
    for at, why in non_measurements(sheet, values, used | declared.keys()).items():
        reasons[at] = why
        del modelled[at]
    warn_of_markers({sheet.names[at]: own.values for at, own in modelled.items()})
    texts = {at: declared.get(at) for at in reasons if reasons[at] == "text"}
    categories = _read_categories(sheet, texts, modelled)
    left = defaultdict(list)
    for at in sorted(reasons.keys() - categories.keys()):
        left[reasons[at]].append(at)
    if not modelled and (needs_numbers or not categories):
        remedy = "leave out --no-categories" if categories else "model an id with --use"
        raise ValueError(
            f"{sheet.name}, read as {sheet.grid.description}, has no numeric column among "
            f"{listing(sheet.names)}; check --separator, or {remedy}"
        )
    if modelled:
        _warn_of_totals(sheet, [parsed.values for parsed in modelled.values()])
    return SheetRoles(modelled, categories, dict(left), detections, declared)


def _read_categories(
    sheet: Sheet, texts: dict[int, Kind | None], numbers: dict[int, Parsed]
) -> dict[int, ParsedLevels]:
    """Return those of the `texts` that hold levels. Each comes with any kind that is declared."""
    habits = GapHabits(sheet, numbers)
    found = {at: _levels(sheet, at, kind, habits) for at, kind in texts.items()}
    spellings = {word for levels in found.values() if levels for word in levels.spellings}
    if not habits.spellings and "" in spellings and any(spellings):
        # The numbers have no gaps to show how the file writes one, but a category has.
        habits = GapHabits(sheet, numbers, has_empty_levels=True)
        found = {at: _levels(sheet, at, kind, habits) for at, kind in texts.items()}
    return {at: levels for at, levels in found.items() if levels}


def _levels(sheet: Sheet, at: int, declared: Kind | None, habits: GapHabits) -> ParsedLevels | None:
    """Return a column's levels, unless it holds names, ids or free text."""
    cells = sheet.columns[at]
    if isinstance(declared, Category):
        if pa.types.is_nested(cells.type) or pa.types.is_temporal(cells.type):
            raise ValueError(
                f"{sheet.name}, column {sheet.names[at]!r}: {cells.type} is no category"
            )
        found = read_levels(sheet, at, declared, habits)
        return found if found.kind.levels else None
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if not (is_text(kind) or pa.types.is_boolean(kind) or is_numeric(kind)):
        return None
    if len(pc.unique(cells)) > len(sheet) / 2 + _FEWEST_COUNTED:  # Quicker than reading them.
        return None
    found = read_levels(sheet, at, Category(), habits)
    observed = int(np.count_nonzero(found.codes >= 0))
    return found if is_category(sheet.names[at], found.kind.levels, observed) else None


def _warn_of_totals(sheet: Sheet, columns: list[Floats]) -> None:
    """Warn of a last row of totals that was not passed over, as none is in Parquet."""
    if len(sheet) < 5 or sheet.reading.last_row:
        return
    lasts, sums = np.array([(values[-1], np.nansum(values[:-1])) for values in columns]).T
    if np.count_nonzero(np.isclose(lasts, sums, 1e-3, 0) & (sums != 0)) > max(len(columns) / 2, 1):
        above, last = sheet.row_numbers[-2:]
        remedy = f"leave it out with --last-row {above}"
        warn(f"row {last} looks like the totals of the rows above it; {remedy}", UserWarning)


def _role(sheet: Sheet, at: int, plain: Parsed | None) -> tuple[Parsed, Detections | None] | str:
    """Return the column's numbers with any limits, or why it is not numeric."""
    name, cells = sheet.names[at], sheet.columns[at]
    if at in sheet.aside:
        return "beside the table"
    if name in sheet.grid.index:
        return "ids"
    if name in sheet.grid.categories:
        return "text"
    if 2 * np.count_nonzero(sheet.grid.formulas(at, sheet.body.rows)) > len(sheet):
        return "formulas"  # What they show may itself rest on a gap.
    if not sheet.holds_numbers(at):
        return "dates" if pa.types.is_temporal(cells.type) else "text"
    if not plain and is_all_words(sheet, at):
        return "ids" if is_named_as_id(name) else "text"
    parsed, limits = with_limits(cells, plain or sheet.parsed(at))
    numbers, words = parsed.values[~np.isnan(parsed.values)], np.count_nonzero(parsed.words)
    if not len(numbers):
        return "text" if words or limits else "empty"
    if _DATE_NAME.search(" ".join(name_words(name))) and numbers.min() > _FIRST_DAY:
        return "dates"
    if np.isfinite(numbers).all() and not (numbers % 1).any() and _is_id(sheet, at, parsed):
        return "ids"
    if words > len(numbers):
        # One word all down a column of varied numbers is more likely a gap than a category.
        one_word = is_text(cells.type) and len(pc.unique(cells.filter(parsed.words))) == 1
        return (parsed, limits) if one_word and len(np.unique(numbers)) > 2 else "text"
    return parsed, limits


def _is_id(sheet: Sheet, at: int, parsed: Parsed) -> bool:
    """Return whether a column of whole numbers holds ids."""
    name, values = sheet.names[at], parsed.values
    texts, complete = [] if parsed.plain else sheet.sample(at), not np.isnan(values).any()
    padded = any(re.fullmatch(r"0\d+", text) for text in texts)
    if is_named_as_id(name) or (padded and (complete or len(set(map(len, texts))) == 1)):
        return True
    if np.nanmax(np.abs(values)) >= EXACT_INTEGERS:
        return pa.types.is_integer(sheet.columns[at].type) or any(map(str.isdecimal, texts))
    if complete and "".join(name_words(name)) in _COUNTER_NAMES:  # NO may as well be a gas.
        return len(np.unique(values)) == len(values)
    return at == 0 and len(sheet.names) > 2 and _counts_rows(values)
