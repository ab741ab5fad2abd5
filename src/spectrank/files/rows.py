"""A row of a file, judged cell by cell, and the pattern that a table's rows have in common."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from ..tables.text.detection import is_limit
from ..tables.text.notation import read_either_way

MOST_COLUMNS = 200  # Cells are judged one by one in Python, so only the first columns are.
NUMBER, DATE, WORD, LIMIT, MARK = "number", "date", "word", "limit", "mark"
_DATE = re.compile(r"\d{1,8}([-/:]|\.\d\d?\.)\d[-+/.:\dTZ APM]*")
_FORMAT = re.compile(r"\d+[a-z]")  # A width and a type, as in 14n.
_COMMON = 0.25  # Of the rows: those that use a column, if it is no box or remark beside them.


class JudgedRow(NamedTuple):
    """One row's cells, its `numbers` by column, and the columns that hold any other `words`.

    `kinds` has the columns that surely hold a number, a date or a word. A limit such as <0.5, or a
    mark such as : beside numbers, may stand for any of those.
    """

    at: int
    cells: list[str]
    numbers: dict[int, float]
    words: set[int]
    kinds: dict[int, str]

    @property
    def used(self) -> int:
        return len(self.numbers) + len(self.words)


@lru_cache(1 << 16)
def _judge_cell(cell: str) -> tuple[str, float]:
    if number := read_either_way(cell.rstrip("*#")):
        return NUMBER, number.value
    if is_limit(cell):
        return LIMIT, 0
    return DATE if _DATE.fullmatch(cell) else WORD if any(map(str.isalnum, cell)) else MARK, 0


def judge_row(at: int, cells: list[str], gaps: frozenset[str]) -> JudgedRow:
    """Judge the `cells` of row `at`, among which the `gaps` count for nothing."""
    cells = [cell.strip() for cell in cells]
    found = {k: _judge_cell(x) for k, x in enumerate(cells[:MOST_COLUMNS]) if x.lower() not in gaps}
    if 2 * sum(bool(_FORMAT.fullmatch(cells[k])) for k in found) > max(len(found), 2):
        found = dict.fromkeys(found, (WORD, 0))
    numbers = {k: value for k, (kind, value) in found.items() if kind == NUMBER}
    unsure = (LIMIT, MARK) if numbers else (LIMIT,)
    kinds = {k: WORD if x == MARK else x for k, (x, _) in found.items() if x not in unsure}
    return JudgedRow(at, cells, numbers, found.keys() - numbers.keys(), kinds)


class Pattern(NamedTuple):
    """What a table's rows are like.

    Attributes:
        figures: The kind of each column that mostly holds numbers, or dates.
        common: The columns that many rows use.
        habits: The words that recur among the figures, as one for a gap does.
        has_colons: Whether the rows' first cells end in a colon, as otherwise only a note's does.
    """

    width: int
    figures: dict[int, str]
    common: set[int]
    habits: set[str]
    has_colons: bool

    @classmethod
    def of(cls, rows: Sequence[JudgedRow]) -> "Pattern":
        """Take some rows of one width."""
        votes = Counter(pair for row in rows for pair in row.kinds.items())
        ranked = sorted(votes, key=lambda pair: (votes[pair], pair[1] != WORD))
        kinds = dict(ranked)  # Each column's commonest comes last, and stays.
        figures = {k: kind for k, kind in kinds.items() if kind != WORD}
        uses = Counter(k for row in rows for k in (*row.numbers, *row.words))
        words = Counter(row.cells[k] for row in rows for k in row.words if kinds.get(k) == NUMBER)
        return cls(
            len(rows[0].cells),
            figures,
            {k for k, count in uses.items() if count > _COMMON * len(rows)},
            {word for word, count in words.items() if count > 1},
            rows[-1].cells[0].endswith(":"),
        )

    def count_fits(self, row: JudgedRow) -> int:
        """Return how many of a row's cells hold the figures that their columns do."""
        return len(row.kinds.items() & self.figures.items())

    def find_misfits(self, row: JudgedRow) -> set[int]:
        """Return the columns of figures in which a row holds something else."""
        others = (k for k, kind in row.kinds.items() if self.figures.get(k, kind) != kind)
        return {k for k in others if row.cells[k] not in self.habits}

    def is_labelled(self, row: JudgedRow) -> bool:
        """Say whether a row opens as a note does, as in "Transform:"."""
        return row.cells[0].endswith(":") and len(row.cells[0]) > 1 and not self.has_colons

    def is_data(self, row: JudgedRow) -> bool:
        """Say whether a row is clearly one of the table's, though it may have a fault."""
        misfits = len(self.find_misfits(row))
        if self.is_labelled(row) or (misfits and len(row.cells) != self.width):
            return False
        return self.count_fits(row) >= max(misfits, min(2, len(self.figures)), 1)

    def is_header(self, row: JudgedRow) -> bool:
        """Say whether a row has names over half of those figures that it reaches."""
        misfits = self.find_misfits(row)
        reached = sum(k < max(row.words, default=0) + 1 for k in self.figures)
        are_names = len({row.cells[k] for k in row.words}) > 1 and not self.count_fits(row)
        return are_names and bool(misfits) and 2 * len(misfits) >= reached
