"""Whether a word that marks a gap among numbers also does so in a column of text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..checks import Integers, Mask
from ..tables.text.parsing import Parsed
from ..tables.text.spellings import NUMERAL
from .sheet import Sheet

_FROM_PROGRAMS = "#N/A", "#NULL!", "<NA>", "NaN", "nan", "\\N"  # Nobody names a level so.
_DASHES = re.compile("[-\N{EN DASH}\N{EM DASH}]+")
_MEANINGFUL = re.compile(f"(?i:none)|Na|Nan|Null|{_DASHES.pattern}")  # Nil, or a name.
_PLUSES = re.compile(r"[-/(]*[+±][-+/)]*")
_TWO_LETTERS = re.compile("[A-Z]{2}")  # Among such codes, NA is North America or Namibia.


@dataclass(frozen=True, eq=False)
class GapHabits:
    """How a sheet writes its gaps, as its numeric columns show.

    A word that is wrongly taken for a gap is overwritten, so it must agree with these habits.

    Attributes:
        numbers: The numeric columns, by position.
        has_empty_levels: Whether a category is known to have empty cells.
    """

    sheet: Sheet
    numbers: Mapping[int, Parsed]
    has_empty_levels: bool = False

    @cached_property
    def spellings(self) -> set[str]:
        """These are the spellings of the numeric columns' gaps."""
        return {word for parsed in self.numbers.values() for word in parsed.spellings}

    @cached_property
    def _quoted(self) -> list[Mask]:
        return self.sheet.grid.quoted(self.sheet.body)

    def find_gaps(self, column: int, texts: list[str], indices: Integers) -> Mask:
        """Mark the gaps of a column whose rows hold the `texts` at these `indices`."""
        usual = self.sheet.gaps(column)
        markers = {"", *(marker.strip().lower() for marker in self.sheet.markers(column))}
        is_marked = np.array([text.lower() in markers for text in texts])
        is_usual = np.array([text.lower() in usual for text in texts])
        doubtful = np.flatnonzero(is_usual & ~is_marked)
        if not len(doubtful):
            return is_marked[indices]
        levels = [texts[at] for at in np.flatnonzero(~is_usual)]
        needs_no_quotes = any(map(str.isalnum, levels))
        if needs_no_quotes and self._quotes_text_alone(
            column, is_usual[indices], is_marked[indices]
        ):
            return is_marked[indices] | ~self._quoted[column]
        for at in doubtful:
            is_marked[at] = self._is_gap(texts[at], levels, has_empty="" in texts)
        return is_marked[indices]

    def _quotes_text_alone(self, column: int, is_usual: Mask, is_marked: Mask) -> bool:
        """Say whether the file quotes all its words and none of its gaps, as R does."""
        is_bare = ~self._quoted[column]
        if is_bare[~is_usual].any():
            return False
        if is_bare[~is_marked].any():
            return True
        return any(self.spellings) and not any(self._quoted[at].any() for at in self.numbers)

    def _is_gap(self, word: str, levels: list[str], has_empty: bool) -> bool:
        if word == "NA" and all(map(_TWO_LETTERS.fullmatch, levels)):
            return False
        if _DASHES.fullmatch(word) and any(map(_PLUSES.fullmatch, levels)):
            return False
        if word in _FROM_PROGRAMS or word in self.spellings:
            return True
        has_other_gaps = bool(self.spellings) or has_empty or self.has_empty_levels
        is_among_numerals = all(map(NUMERAL.fullmatch, levels))
        if _MEANINGFUL.fullmatch(word):
            return is_among_numerals and not has_other_gaps
        return is_among_numerals or not has_other_gaps
