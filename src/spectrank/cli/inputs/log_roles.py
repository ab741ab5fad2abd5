"""Which of a log's columns are its two ids and its value."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow.compute as pc

from ...files.sheet import Sheet
from ...tables.kinds import is_named_as_id, name_words
from ...tables.text.arrow import as_text
from ...tables.text.dates import read_times
from ...tables.text.parsing import parse
from ...wording import listing
from .roles import is_all_words

_VALUE_WORDS = {"rating", "ratings", "value", "score", "stars"}
_ROW_WORDS = {"user", "userid", "customer", "row", "person", "subject"}
_TIME_WORDS = {"time", "timestamp", "date", "datetime", "ts"}
_SAMPLE, _FIRST_SECOND, _LAST_SECOND = 2000, 5e8, 3e9  # Cells; and the years 1985 and 2065.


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
    words = {at: set(name_words(sheet.names[at])) for at in columns}
    hinted = [at for at in columns if words[at] & _VALUE_WORDS]
    values = [at for at in hinted if not is_named_as_id(sheet.names[at])]
    third, is_word = columns[2], is_all_words(sheet, columns[2])
    unfit = (
        is_word or is_named_as_id(sheet.names[third]) or words[third] & (_ROW_WORDS | _TIME_WORDS)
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
    raise ValueError(
        f"the third column of {sheet.name}, {sheet.names[third]!r}, does not look like the value; "
        f"pass --columns ROW COLUMN VALUE, from {listing(sheet.names, 10)}, or --rank"
    )


def holds_timestamps(sheet: Sheet, at: int) -> bool:
    """Say whether a column has dates, or whole numbers that count from 1970 and are no amounts."""
    cells, words = sheet.columns[at].slice(0, _SAMPLE), set(name_words(sheet.names[at]))
    cells = cells.filter(pc.not_equal(as_text(cells), ""))
    if not len(cells) or words & _VALUE_WORDS:
        return False
    times, is_named = read_times(cells), bool(words & _TIME_WORDS)
    values = parse(cells, ".", sheet.gaps(at)).values if sheet.holds_numbers(at) else None
    if values is None or not np.isfinite(values).all():
        return bool(times and times.dates)
    seconds = values / 1000.0 ** np.clip((np.log10(max(values.max(), 1)) - 7) // 3, 0, 3)
    if is_named:
        return bool(times and times.dates) or bool(seconds.min() > _FIRST_SECOND / 5)
    is_recent = seconds.min() > _FIRST_SECOND and seconds.max() < _LAST_SECOND
    return bool(is_recent and not (values % 1).any())


def choice_columns(sheet: Sheet, must: bool) -> tuple[list[int], str] | None:
    """Return the two ids of a log that has no values and the sign of that, or else None.

    If it `must` be ranked, a third column of words or of ids is no value either.
    """
    columns = leading_columns(sheet, ["row id", "column id"])
    if (
        len(columns) > 2
        and sheet.names[-1] == str(len(sheet.names))
        and _is_blank(sheet.columns[-1])
    ):
        columns.pop()  # Each line ends with a separator.
    words = {at: set(name_words(sheet.names[at])) for at in columns}
    if len(columns) == 2:
        return None if words[columns[1]] & _VALUE_WORDS else (columns, "it has two columns")
    if any(words[at] & _VALUE_WORDS and not is_named_as_id(sheet.names[at]) for at in columns):
        return None
    for at in columns[2::-1] if len(columns) == 3 else columns[2:3]:
        if (at == columns[2] or words[at] & _TIME_WORDS) and holds_timestamps(sheet, at):
            if at != columns[2] and not _is_no_value(sheet, columns[2]):
                continue  # The time is an id, as in a log of readings by time and sensor.
            ids = [k for k in columns[:3] if k != at]
            ids.sort(key=lambda k: not words[k] & _ROW_WORDS)
            return ids, f"{sheet.names[at]!r} is a time"
    is_spare = must and _is_no_value(sheet, columns[2])
    return (columns[:2], f"{sheet.names[columns[2]]!r} is no value") if is_spare else None


def _is_blank(cells: Any) -> bool:
    return len(cells) > 0 and bool(pc.all(pc.equal(as_text(cells), "")).as_py())


def _is_no_value(sheet: Sheet, at: int) -> bool:
    return is_all_words(sheet, at) or is_named_as_id(sheet.names[at])


def are_named_as_ids(sheet: Sheet, columns: list[int]) -> bool:
    """Say whether some columns all hold words, or one has the name of an id or of a person."""
    names = [sheet.names[at] for at in columns]
    is_named = any(is_named_as_id(name) or _ROW_WORDS & set(name_words(name)) for name in names)
    return is_named or all(is_all_words(sheet, at) for at in columns)
