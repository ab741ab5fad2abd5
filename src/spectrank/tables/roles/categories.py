"""Which columns of words or codes are categories."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Integers
from ..kinds import GAP, Category
from ..text.arrow import is_text
from ..text.columns import Columns
from ..text.parsing import is_numeric
from .gap_words import GapHabits

_DATE = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d{2,4}\b")
ROWS_PER_LEVEL = 2  # With fewer on average, the words are names or free text.
_SPARE_SPELLINGS = 10  # Distinct cells that may turn out to be gaps, or slips.


@dataclass(frozen=True, eq=False)
class Levels:
    """A column read as a category.

    Attributes:
        kind: Its levels.
        codes: Each row's position among them, or `GAP`.
        spellings: How often each spelling of a gap occurs.
    """

    kind: Category
    codes: Integers
    spellings: Counter[str]


L = TypeVar("L", bound=Levels)
LevelReader = Callable[[int, Category | None, GapHabits], L | None]
"""This reads a column with any declared kind, in the source's own types, if it can hold any."""


def find_categories(
    candidates: Mapping[int, Category | None], habits: GapHabits, read_levels: LevelReader[L]
) -> tuple[dict[int, L], set[int]]:
    """Return those of the `candidates` that hold levels, and those with one word and some gaps.

    Each candidate comes with any declared kind.
    """
    single = set()

    def read_all(habits: GapHabits) -> dict[int, L]:
        found = {}
        for at, declared in candidates.items():
            if declared is None and not _may_repeat(habits.columns, at):
                continue
            levels = read_levels(at, declared, habits)
            if levels and levels.kind.levels and (declared or _is_category(levels)):
                found[at] = levels
            elif levels and len(levels.kind.levels) == 1 and (levels.codes == GAP).any():
                single.add(at)
        return found

    found = read_all(habits)
    spellings = {word for levels in found.values() for word in levels.spellings}
    if not (habits.spellings or habits.has_empty_levels) and "" in spellings and any(spellings):
        # The numbers have no gaps to show how the file writes one, but a category has.
        return read_all(replace(habits, has_empty_levels=True)), single
    return found, single


def _may_repeat(columns: Columns, at: int) -> bool:
    """Pass over most names and free text, which is quicker than reading them."""
    cells = columns.cells(at)
    kind = cells.type.value_type if pa.types.is_dictionary(cells.type) else cells.type
    if not (is_text(kind) or pa.types.is_boolean(kind) or is_numeric(kind)):
        return False
    return len(pc.unique(cells)) <= len(columns) / ROWS_PER_LEVEL + _SPARE_SPELLINGS


def _is_category(found: Levels) -> bool:
    """Names, free text and dates are none. Nor is one word, whose absence may be its opposite."""
    levels = found.kind.levels
    if not 2 <= len(levels) <= np.count_nonzero(found.codes >= 0) / ROWS_PER_LEVEL:
        return False
    return not all(isinstance(level, str) and _DATE.match(level) for level in levels[:20])
