"""A row of a file, judged cell by cell, and the signs that one begins another table."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from ..tables.text.detection import is_limit
from ..tables.text.notation import read_either_way

MOST_COLUMNS = 200  # Cells are judged one by one in Python, so only the first columns are.
CONTEXT = 12  # Rows on either side of an empty one that show whether a table ends there.


class JudgedRow(NamedTuple):
    """One row's cells, with its `numbers` by column and the columns that hold `words`."""

    at: int
    cells: list[str]
    numbers: dict[int, float]
    words: set[int]

    @property
    def used(self) -> int:
        return len(self.numbers) + len(self.words)


@lru_cache(1 << 16)
def _number(cell: str) -> float | None:
    number = read_either_way(cell)
    return number and number.value


def judged_row(at: int, cells: list[str], gaps: frozenset[str]) -> JudgedRow:
    cells = [cell.strip() for cell in cells]
    found = {k: _number(c) for k, c in enumerate(cells[:MOST_COLUMNS]) if c.lower() not in gaps}
    numbers = {column: value for column, value in found.items() if value is not None}
    return JudgedRow(at, cells, numbers, found.keys() - numbers.keys())


def with_limit_cells(row: JudgedRow) -> JudgedRow:
    """Count cells such as <0.5 among a row's numbers."""
    limits = {column for column in row.words if is_limit(row.cells[column])}
    return row._replace(numbers=row.numbers | dict.fromkeys(limits, 0.0), words=row.words - limits)


def heads_a_table(above: Sequence[JudgedRow], below: Sequence[JudgedRow]) -> bool:
    """Say whether the rows `below` an empty one have a header where those `above` had numbers."""
    above = [row for row in above if row.numbers]
    counts = Counter(column for row in above for column in row.numbers)
    numeric = {column for column, count in counts.items() if 2 * count > len(above) > 1}
    for row, following in pairwise(map(with_limit_cells, below[:4])):
        if row.numbers.keys() & numeric:
            return False
        words, own = row.words & numeric, numeric & set(range(max(row.words, default=0) + 1))
        are_names = row.used > 1 and len({row.cells[k] for k in row.words}) == len(row.words)
        if are_names and words and 2 * len(words) >= len(own) and following.numbers:
            return True
    return False
