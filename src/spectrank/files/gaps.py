"""The gaps of a sheet's columns that no model reads."""

from typing import Any

from ..tables.roles.gap_words import GapHabits
from ..tables.text.arrow import is_text
from ..tables.text.spellings import distinct_texts
from .formats.grid import with_nulls
from .sheet import Sheet


def with_empty_gaps(sheet: Sheet, columns: list[int], numeric: list[int]) -> dict[int, Any]:
    """Return some `columns` with a null for each gap, as the `numeric` ones show gaps to be."""
    cells = {at: sheet.columns[at] for at in columns}
    texts = [at for at in columns if is_text(cells[at].type)]
    if texts:
        parsed = {at: sheet.plain_columns.get(at) or sheet.parsed(at) for at in numeric}
        habits = GapHabits(sheet, parsed)
        for at in texts:
            cells[at] = with_nulls(cells[at], habits.find_gaps(at, *distinct_texts(cells[at])))
    return cells
