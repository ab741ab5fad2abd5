"""Whether a word that marks a gap among numbers also does so in a column of text."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from ...checks import Integers, Mask
from ..text.columns import Columns
from ..text.parsing import Parsed
from ..text.spellings import NUMERAL

_FROM_PROGRAMS = "#N/A", "#NULL!", "<NA>", "NaN", "nan", "\\N"  # Nobody names a level so.
_DASHES = re.compile("[-\N{EN DASH}\N{EM DASH}]+")
_MEANINGFUL = re.compile(f"(?i:none)|Na|Nan|Null|{_DASHES.pattern}")  # Nil, or a name.
_PLUSES = re.compile(r"[-/(]*[+±][-+/)]*")
_TWO_LETTERS = re.compile("[A-Z]{2}")  # Among such codes, NA is North America or Namibia.


@dataclass(frozen=True, eq=False)
class GapHabits:
    """How a table writes its gaps, as its numeric columns show.

    A word that is wrongly taken for a gap is overwritten, so it must agree with these habits.

    Attributes:
        numbers: The numeric columns, by position.
        has_empty_levels: Whether a category is known, or taken, to have empty cells for its gaps.
    """

    columns: Columns
    numbers: Mapping[int, Parsed]
    has_empty_levels: bool = False

    @cached_property
    def spellings(self) -> set[str]:
        """These are the spellings of the numeric columns' gaps."""
        return {word for parsed in self.numbers.values() for word in parsed.spellings}

    def find_gaps(self, column: int, texts: list[str], indices: Integers) -> Mask:
        """Mark the gaps of a column whose rows hold the `texts` at these `indices`."""
        is_marked, is_usual = self._classify(column, texts)
        needs_no_quotes = any(text.isalnum() for text in compress(texts, ~is_usual))
        if (
            (is_usual & ~is_marked).any()
            and needs_no_quotes
            and self._quotes_text_alone(column, is_usual[indices], is_marked[indices])
        ):
            return is_marked[indices] | ~self.columns.quoted(column)
        return self.mark_words(column, texts)[indices]

    def mark_words(self, column: int, texts: list[str]) -> Mask:
        """Mark those of a column's distinct `texts` that are gaps, whatever their quotes."""
        is_marked, is_usual = self._classify(column, texts)
        levels = list(compress(texts, ~is_usual))
        for at in np.flatnonzero(is_usual & ~is_marked):
            is_marked[at] = self._is_gap(texts[at], levels, has_empty="" in texts)
        return is_marked

    def _classify(self, column: int, texts: list[str]) -> tuple[Mask, Mask]:
        """Mark the `texts` that are surely gaps, and those that would be among numbers."""
        markers = {"", *(marker.strip().lower() for marker in self.columns.markers(column))}
        usual = self.columns.gaps(column)
        is_marked = np.array([text.lower() in markers for text in texts], bool)
        return is_marked, np.array([text.lower() in usual for text in texts], bool)

    def _quotes_text_alone(self, column: int, is_usual: Mask, is_marked: Mask) -> bool:
        """Say whether the file quotes all its words and none of its gaps, as R does."""
        is_bare = ~self.columns.quoted(column)
        if is_bare[~is_usual].any():
            return False
        if is_bare[~is_marked].any():
            return True
        return any(self.spellings) and not any(self.columns.quoted(at).any() for at in self.numbers)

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
