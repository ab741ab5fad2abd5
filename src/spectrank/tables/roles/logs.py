"""Whether a table is a log, and which of its columns are the two ids and the value."""

from functools import partial
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Integers
from ..text.arrow import as_text
from ..text.columns import Columns
from ..text.dates import read_times
from ..text.parsing import parse
from .finding import is_all_words
from .naming import is_named_as_id, name_words

_VALUE_WORDS = {"rating", "ratings", "value", "score", "stars"}
_ROW_WORDS = {"user", "userid", "customer", "row", "person", "subject"}
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "ts"}
_GAP_OR_FRACTION = r"^\s*(-?\d*[.,]\d+)?$"
_MOST_COLUMNS = 5  # Two ids, a value, and perhaps a time and an index. More make a table.
_SAMPLE, _FIRST_SECOND, _LAST_SECOND = 2000, 5e8, 3e9  # Cells; and the years 1985 and 2065.
_FIRST_DAY, _LAST_DAY = 30_000, 55_000  # A spreadsheet's serial numbers for 1982 and 2050.
_FEW = 20  # Cells that tell an id from a time.
_FEWEST_REPEATS = 10  # Of an id, for it to show that it fixes another.


def leading_columns(table: Columns, needed: int) -> list[int]:
    """Return the columns' positions, less any unnamed index such as pandas and R write.

    The first column stays if there are only the `needed` number.
    """
    is_unnamed = table.names[0] in ("1", "Unnamed: 0") and list(table.names[1:2]) != ["2"]
    return list(range(int(is_unnamed and len(table.names) > needed), len(table.names)))


def log_columns(table: Columns) -> list[int] | None:
    """Return the positions of the row id, the column id and the value, or None if unclear.

    They are the first three, unless their names say that they are not, or they are order lines.
    """
    if find_order_lines(table):
        return None
    columns = leading_columns(table, 3)
    words = {at: set(name_words(table.names[at])) for at in columns}
    hinted = [at for at in columns if words[at] & _VALUE_WORDS]
    values = [at for at in hinted if not is_named_as_id(table.names[at])]
    third, is_word = columns[2], is_all_words(table, columns[2])
    unfit = (
        is_word or is_named_as_id(table.names[third]) or words[third] & (_ROW_WORDS | _TIME_WORDS)
    )
    if third in values or (not (values and values[0] < third) and not unfit):
        return columns[:3]
    ids = [at for at in columns if at not in values]
    if len(ids) > 2:
        ids = [at for at in ids if not words[at] & _TIME_WORDS]
    if len(values) == 1 and len(ids) == 2:
        return [*sorted(ids, key=lambda at: not words[at] & _ROW_WORDS), *values]
    if words[third] & _TIME_WORDS and not (values or is_word):
        return columns[:3]  # A time taken can be the value.
    return None


def holds_timestamps(table: Columns, at: int, count: int = _SAMPLE) -> bool:
    """Say whether a column's first cells are dates, or count from some epoch and are no amounts."""
    cells, words = table.cells(at).slice(0, count), set(name_words(table.names[at]))
    cells = cells.filter(pc.not_equal(as_text(cells), ""))
    if not len(cells) or words & _VALUE_WORDS:
        return False
    times, is_named = read_times(cells), bool(words & _TIME_WORDS)
    values = parse(cells, ".", table.gaps(at)).values if table.holds_numbers(at) else None
    if values is None or not np.isfinite(values).all():
        return bool(times and times.dates)
    seconds = values / 1000.0 ** np.clip((np.log10(max(values.max(), 1)) - 7) // 3, 0, 3)
    if is_named:
        is_serial = values.min() > _FIRST_DAY and values.max() < _LAST_DAY
        return bool((times and times.dates) or is_serial or seconds.min() > _FIRST_SECOND / 5)
    is_recent = seconds.min() > _FIRST_SECOND and seconds.max() < _LAST_SECOND
    return bool(is_recent and not (values % 1).any())


def find_event_times(table: Columns, ids: list[int], taken: list[int]) -> int | None:
    """Return the first column that says when each line happened, among those not `taken`.

    A date that one of the `ids` fixes, such as a film's release or a customer's birth, does not.
    """
    dated = (
        at for at in range(len(table.names)) if at not in taken and holds_timestamps(table, at)
    )
    return next((at for at in dated if not any(_is_fixed(table, key, at) for key in ids)), None)


def find_order_lines(table: Columns) -> list[int] | None:
    """Return the customer's column and the product's, if the table also numbers orders or lines.

    Such a number fixes its customer, so the two make no log of choices.
    """
    if len(table.names) < 3 or any(set(name_words(x)) & _VALUE_WORDS for x in table.names[:3]):
        return None
    free = (at for at in leading_columns(table, 3) if not holds_timestamps(table, at, _FEW))
    if len(ids := list(islice(filter(partial(_may_be_id, table), free), 3))) < 3:
        return None
    first, second, third = ids
    fewest = 0 if _is_no_value(table, third) else _FEWEST_REPEATS
    for key, other in (first, second), (second, first):
        if _fixes(table, key, other, fewest):
            return [other, third]
    # One id often fixes another, as a user does a country, so further on only a name can tell.
    people = [at for at, name in enumerate(table.names) if _ROW_WORDS & set(name_words(name))]
    is_later = people and people[0] > second and _may_be_id(table, people[0])
    return (
        [people[0], second]
        if is_later and _fixes(table, first, people[0], _FEWEST_REPEATS)
        else None
    )


def _may_be_id(table: Columns, at: int) -> bool:
    cells = table.cells(at).slice(0, _SAMPLE)
    return not (
        pa.types.is_nested(cells.type)
        or pc.any(pc.match_substring_regex(as_text(cells), _GAP_OR_FRACTION)).as_py()
    )


def _is_fixed(table: Columns, key: int, other: int) -> bool:
    """Say whether each item of a `key` has one of the `other`. Most fail in their first rows."""
    for count in _SAMPLE, 100 * _SAMPLE, len(table):
        keys, others = (_code_items(table.cells(at).slice(0, count)) for at in (key, other))
        if len(np.unique(keys * count + others)) > keys.max(initial=0) + 1:
            return False
    return True


def _fixes(table: Columns, key: int, other: int, fewest: int) -> bool:
    """Say whether a `key` with `fewest` repeats or more falls into groups by the `other`."""
    if not _is_fixed(table, key, other):
        return False
    distinct, groups = (_code_items(table.cells(at)).max(initial=0) + 1 for at in (key, other))
    return bool(len(table) - distinct >= fewest and 1 < groups < distinct)


def _code_items(cells: Any) -> Integers:
    return np.asarray(pc.dictionary_encode(as_text(cells)).indices.to_numpy(), int)


def choice_columns(table: Columns, must: bool) -> tuple[list[int], str] | None:
    """Return the two ids of a log that has no values and the sign of that, or else None.

    If it `must` be ranked, a third column of words or of ids is no value either.
    """
    columns = leading_columns(table, 2)
    if (
        len(columns) > 2
        and table.names[-1] == str(len(table.names))
        and _is_blank(table.cells(columns[-1]))
    ):
        columns.pop()  # Each line ends with a separator.
    words = {at: set(name_words(table.names[at])) for at in columns}
    if len(columns) == 2:
        return None if words[columns[1]] & _VALUE_WORDS else (columns, "it has two columns")
    if any(words[at] & _VALUE_WORDS and not is_named_as_id(table.names[at]) for at in columns):
        return None
    if ids := find_order_lines(table):
        rest = (at for at in columns if at > max(ids) and not holds_timestamps(table, at))
        has_values = not all(_is_no_value(table, at) for at in rest)
        return (ids, "its rows are lines of orders") if must or not has_values else None
    for at in columns[2::-1] if len(columns) == 3 else columns[2:3]:
        if (at == columns[2] or words[at] & _TIME_WORDS) and holds_timestamps(table, at):
            if at != columns[2] and not _is_no_value(table, columns[2]):
                continue  # The time is an id, as in a log of readings by time and sensor.
            ids = [k for k in columns[:3] if k != at]
            ids.sort(key=lambda k: not words[k] & _ROW_WORDS)
            return ids, f"{table.names[at]!r} is a time"
    is_spare = must and _is_no_value(table, columns[2])
    return (columns[:2], f"{table.names[columns[2]]!r} is no value") if is_spare else None


def _is_blank(cells: Any) -> bool:
    return len(cells) > 0 and bool(pc.all(pc.equal(as_text(cells), "")).as_py())


def _is_no_value(table: Columns, at: int) -> bool:
    return is_all_words(table, at) or is_named_as_id(table.names[at])


def _has_named_id(table: Columns, columns: list[int]) -> bool:
    """Say whether one of some columns has the name of an id or of a person."""
    names = [table.names[at] for at in columns]
    return any(is_named_as_id(name) or _ROW_WORDS & set(name_words(name)) for name in names)


def looks_like_log(table: Columns) -> bool:
    """Say whether two complete columns of ids each repeat, though their pairs hardly do."""
    if not 2 <= len(table.names) <= _MOST_COLUMNS:
        return False
    try:
        if choices := find_order_lines(table):
            are_ids = all(_is_no_value(table, at) for at in choices)
            positions = choices if are_ids and _has_named_id(table, choices) else None
        elif found := choice_columns(table, False):
            choices = found[0]
            are_words = all(is_all_words(table, at) for at in choices)
            positions = choices if are_words or _has_named_id(table, choices) else None
        else:
            positions = log_columns(table) if len(table.names) > 2 else None
        ids = [as_text(table.cells(at)) for at in (positions or [])[:2]]
    except (ValueError, pa.ArrowException):
        return False
    if not ids or any(pc.any(pc.match_substring_regex(x, _GAP_OR_FRACTION)).as_py() for x in ids):
        return False
    rows, cols = map(_code_items, ids)
    pairs = len(np.unique(rows * len(table) + cols))  # The same choice may be made again.
    most = max(rows.max(initial=0), cols.max(initial=0))
    return bool(2 * most < pairs if choices else 2 * most < len(table) < 1.2 * pairs)
