"""What statistical offices write among numbers: status flags, and a mark of their own for gaps."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow.compute as pc

from .arrow import flags, is_text
from .columns import Columns
from .detection import is_limit
from .notation import read_either_way
from .parsing import Parsed, parse

_SYMBOLS = r"[*#†‡]+|\([a-zA-Z]\)|\[[a-zA-Z]\]"
_LETTERS = r"[a-jln-zA-JLN-Z]|[bdepu]{2,3}"  # Not k or m, which multiply.
_MOST_COLUMNS = 200  # That are searched for the word.


def parse_flagged(cells: Any, decimal: str, gaps: frozenset[str]) -> Parsed:
    """Do as `parse`, but read past a status flag, as in 41.2 p or 12.1*.

    A letter may as well be another unit, or part of a label such as 2b. So it counts as a flag only
    if its number is like the column's plain ones, which must be the most if all are whole.
    """
    parsed = parse(cells, decimal, gaps)
    if not parsed.words.any():
        return parsed
    text = pc.utf8_trim_whitespace(cells)
    bare = pc.replace_substring_regex(text, rf"([\d:]) ?(?:{_SYMBOLS}|{_LETTERS})$", r"\1")
    is_flagged = flags(pc.not_equal(text, bare))
    if not is_flagged.any():
        return parsed
    found = parse(bare, decimal, gaps)
    plain = found.values[~is_flagged & np.isfinite(found.values)]
    has_letter = is_flagged & ~flags(pc.match_substring_regex(text, f"({_SYMBOLS})$"))
    has_letter &= ~np.isnan(found.values)
    if not len(plain) or (has_letter.sum() >= len(plain) and not (found.values % 1 > 0).any()):
        return parsed
    reach = np.ptp(plain) + np.abs(plain).mean() / 2
    is_far = has_letter & (
        (found.values < plain.min() - reach) | (found.values > plain.max() + reach)
    )
    found.values[is_far] = np.nan
    return replace(
        found, words=found.words | is_far, flagged=int(np.sum(is_flagged & ~np.isnan(found.values)))
    )


def find_gap_word(columns: Columns) -> str | None:
    """Return the word that is the only one among the numbers of several columns, if it is a gap.

    One with letters may mean a small amount, as T does for a trace of rain. So it must be the
    table's only way to write a gap, and stand in some column that does not come down to 0.
    """
    holders = dict[int, Parsed]()
    words = Counter[str]()
    for at in range(min(len(columns.names), _MOST_COLUMNS)):
        if at in columns.plain_columns or not is_text(columns.cells(at).type):
            continue
        if any(map(read_either_way, columns.sample(at))) and (word := _find_only_word(columns, at)):
            words[word] += 1
            holders[at] = parse(
                columns.cells(at), columns.shown_decimal(at) or ".", columns.gaps(at)
            )
    word, count = max(words.items(), key=lambda pair: pair[1], default=("", 0))
    is_enough = count > 1 or re.fullmatch(r"([-.*])\1+", word)
    if not is_enough or len(words) > 1 or is_limit(word) or re.search(r"[<>+±]", word):
        return None
    if not any(map(str.isalpha, word)):
        return word
    numbers = [*holders.values(), *columns.plain_columns.values()]
    if any(parsed.spellings for parsed in numbers):
        return None
    known = (parsed.values[np.isfinite(parsed.values)] for parsed in holders.values())
    return word if any(len(x) and (x.min() < 0 or x.min() > np.ptp(x)) for x in known) else None


def _find_only_word(columns: Columns, at: int) -> str | None:
    cells = columns.cells(at)
    texts = pc.unique(
        cells.filter(pc.invert(pc.match_substring_regex(cells, r"(?i)\p{Nd}|^\W*inf")))
    )
    words = {re.sub(r"(?<=^:) ?[a-z]+$", "", x.strip()) for x in texts[:100].to_pylist()}
    words = {word for word in words if word.lower() not in columns.gaps(at) and not is_limit(word)}
    return words.pop() if len(words) == 1 else None
