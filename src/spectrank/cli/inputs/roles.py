"""The role of each column: ids, text, or numbers to model."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import EXACT_INTEGERS, Floats
from ...errors import warn
from ...files.formats.grid import is_text
from ...files.numbers.notation import read_either_way
from ...files.numbers.parsing import Parsed
from ...files.sheet import Sheet
from ...wording import listing

_ID_WORDS = {"id", "uid", "userid", "itemid", "zip", "zipcode", "postcode", "fips", "isbn", "sku"}
_COUNTER_NAMES = {"index", "idx", "key", "no", "nr", "number", "row", "rownames", "phone"}
_VALUE_WORDS = {"rating", "ratings", "value", "score", "stars"}
_ROW_WORDS = {"user", "userid", "customer", "row", "person", "subject"}
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "ts"}
_DATE_NAME = re.compile(r"(?<!\bto )\b(date|datetime|timestamp)$")  # Not sales to date.
_CODES = [sign * (10**digits - 1) for digits in range(2, 7) for sign in (-1, 1)]
_FEWEST_COUNTED = 10  # Fewer values could count up, or lie far from a code, by chance.
_FIRST_DAY = 10_000  # Dates stored as serial numbers, as 20240131 or as seconds all lie above it.


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]


def _named_as_id(name: str) -> bool:
    words = _words(name)
    return bool(words) and (words[-1] in _ID_WORDS or words[0] == "id")


def _is_all_words(sheet: Sheet, at: int) -> bool:
    texts = sheet.sample(at)
    return bool(texts) and not any(map(read_either_way, texts))


def _counts_rows(values: Floats) -> bool:
    return len(values) >= _FEWEST_COUNTED and bool((np.diff(values) == 1).all())


@dataclass(frozen=True)
class Roles:
    """A table's columns, by position: the `modelled` ones, and those `left` alone, by reason."""

    modelled: dict[int, Parsed]
    left: dict[str, list[int]]


def table_roles(sheet: Sheet, ignore: Sequence[str], use: Sequence[str]) -> Roles:
    """Decide which columns to model, obeying the names in `ignore` and `use`."""
    ignored, used = set(map(sheet.position, ignore)), set(map(sheet.position, use))
    for at in ignored & used:
        raise ValueError(f"column {sheet.names[at]!r} is given to both --use and --ignore")
    if not len(sheet):
        raise ValueError(f"{sheet.name} has no rows under its header")
    modelled, left, plain = {}, defaultdict(list), sheet.plain_columns()
    for at, name in enumerate(sheet.names):
        role: Parsed | str = "ignored"
        if at not in ignored:
            role = sheet.parsed(at) if at in used else _role(sheet, at, plain.get(at))
        if isinstance(role, str):
            left[role].append(at)
            continue
        modelled[at] = sheet.checked(at, role, f"leave the column alone with --ignore {name!r}")
        if np.isnan(role.values).all():
            raise ValueError(f"{sheet.name}, column {name!r}: it has no number to go by")
        warn_of_codes(name, role.values)
    if not modelled:
        raise ValueError(
            f"{sheet.name}, read as {sheet.grid.description}, has no numeric column among "
            f"{listing(sheet.names)}; check --separator, or model an id with --use"
        )
    _warn_of_totals(sheet, [parsed.values for parsed in modelled.values()])
    return Roles(modelled, dict(left))


def _warn_of_totals(sheet: Sheet, columns: list[Floats]) -> None:
    """Warn of a last row of totals whose label the layout did not know."""
    if len(sheet) < 5 or sheet.reading.last_row:
        return
    lasts, sums = np.array([(values[-1], np.nansum(values[:-1])) for values in columns]).T
    if np.count_nonzero(np.isclose(lasts, sums, 1e-3, 0) & (sums != 0)) > max(len(columns) / 2, 1):
        above, last = sheet.row_numbers[-2:]
        remedy = f"leave it out with --last-row {above}"
        warn(f"row {last} looks like the totals of the rows above it; {remedy}", UserWarning)


def _role(sheet: Sheet, at: int, plain: Parsed | None) -> Parsed | str:
    """Return the column's numbers, or why it is left alone."""
    name, cells = sheet.names[at], sheet.columns[at]
    if name in sheet.grid.index:
        return "ids"
    if 2 * np.count_nonzero(sheet.grid.formulas(at, sheet.body.rows)) > len(sheet):
        return "formulas"  # What they show may itself rest on a gap.
    if not sheet.holds_numbers(at):
        return "dates" if pa.types.is_temporal(cells.type) else "text"
    if not plain and _is_all_words(sheet, at):
        return "ids" if _named_as_id(name) else "text"
    parsed = plain or sheet.parsed(at)
    numbers, words = parsed.values[~np.isnan(parsed.values)], np.count_nonzero(parsed.words)
    if not len(numbers):
        return "text" if words else "empty"
    if _DATE_NAME.search(" ".join(_words(name))) and numbers.min() > _FIRST_DAY:
        return "dates"
    if np.isfinite(numbers).all() and not (numbers % 1).any() and _is_id(sheet, at, parsed):
        return "ids"
    if words > len(numbers):
        # One word all down a column of varied numbers is more likely a gap than a category.
        one_word = is_text(cells.type) and len(pc.unique(cells.filter(parsed.words))) == 1
        return parsed if one_word and len(np.unique(numbers)) > 2 else "text"
    return parsed


def _is_id(sheet: Sheet, at: int, parsed: Parsed) -> bool:
    """Return whether a column of whole numbers holds ids."""
    name, values = sheet.names[at], parsed.values
    texts, complete = [] if parsed.plain else sheet.sample(at), not np.isnan(values).any()
    padded = any(re.fullmatch(r"0\d+", text) for text in texts)
    if _named_as_id(name) or (padded and (complete or len(set(map(len, texts))) == 1)):
        return True
    if np.nanmax(np.abs(values)) >= EXACT_INTEGERS:
        return pa.types.is_integer(sheet.columns[at].type) or any(map(str.isdecimal, texts))
    if complete and "".join(_words(name)) in _COUNTER_NAMES:  # NO may as well be a gas.
        return len(np.unique(values)) == len(values)
    return at == 0 and len(sheet.names) > 2 and _counts_rows(values)


def warn_of_codes(name: str, values: Floats) -> None:
    """Warn of a value such as -999 that lies far from all the others."""
    for end in {np.fmin.reduce(values), np.fmax.reduce(values)}.intersection(_CODES):
        rest = values[~np.isnan(values) & (values != end)]
        if len(rest) >= _FEWEST_COUNTED and np.abs(rest - end).min() > 2 * np.ptp(rest) > 0:
            problem = f"column {name!r} holds {end:g}, far from its other values"
            warn(f"{problem}; if that marks a gap, pass --missing {end:g}", UserWarning)


def named_columns(sheet: Sheet, names: Sequence[str]) -> list[int]:
    """Return the positions of the columns given to --columns."""
    positions = list(map(sheet.position, names))
    if len(set(positions)) < len(names):
        raise ValueError(f"--columns names a column twice: {' '.join(names)}")
    return positions


def leading_columns(sheet: Sheet, roles: list[str]) -> list[int]:
    """Return the columns' positions, less any unnamed index such as pandas and R write."""
    spare = len(sheet.names) - len(roles)
    if spare < 0:
        raise ValueError(
            f"{sheet.name} needs {len(roles)} columns ({', '.join(roles)}), but read as "
            f"{sheet.grid.description} it has only {listing(sheet.names)}"
        )
    unnamed = sheet.names[0] in ("1", "Unnamed: 0") and sheet.names[1:2] != ["2"]
    return list(range(bool(spare and sheet.has_header and unnamed), len(sheet.names)))


def log_columns(sheet: Sheet) -> list[int]:
    """Return the positions of the row id, the column id and the value.

    They are the first three, unless their names say that they are not.
    """
    columns = leading_columns(sheet, ["row id", "column id", "value"])
    words = {at: set(_words(sheet.names[at])) for at in columns}
    hinted = [at for at in columns if words[at] & _VALUE_WORDS]
    values = [at for at in hinted if not _named_as_id(sheet.names[at])]
    third, is_word = columns[2], _is_all_words(sheet, columns[2])
    unfit = is_word or _named_as_id(sheet.names[third]) or words[third] & (_ROW_WORDS | _TIME_WORDS)
    if third in values or (not (values and values[0] < third) and not unfit):
        return columns[:3]
    ids = [at for at in columns if at not in values]
    if len(ids) > 2:
        ids = [at for at in ids if not words[at] & _TIME_WORDS]
    if len(values) == 1 and len(ids) == 2:
        return [*sorted(ids, key=lambda at: not words[at] & _ROW_WORDS), *values]
    if words[third] & _TIME_WORDS and not (values or is_word):
        return columns[:3]  # A time taken can be the value.
    raise ValueError(
        f"the third column of {sheet.name}, {sheet.names[third]!r}, does not look like the value; "
        f"pass --columns ROW COLUMN VALUE, from {listing(sheet.names, 10)}"
    )
