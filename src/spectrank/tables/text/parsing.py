"""A column's cells, as numbers, gaps and words."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Floats, Mask
from .arrow import flags, is_text
from .notation import Notation, read_number, without_comparison

SAMPLE = 300  # Cells read one by one in Python to learn a column's notation, so only a few.
_SIMPLE = r"(?i)^[+-]?((\d+{0}?\d*|{0}\d+)(e[+-]?\d+)?|inf|infinity)$"

_EITHER_WAY = re.compile(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*")


@dataclass(frozen=True, eq=False)
class Parsed:
    """A column read as numbers.

    `values` is NaN at the gaps and at the `words`. `spellings` counts how gaps are shown.
    """

    values: Floats
    words: Mask
    spellings: Counter[str]
    notation: Notation
    plain: bool = False
    """This says that each number is short, with no leading zero, exponent, grouping or unit."""
    flagged: int = 0
    """So many of the numbers carry a status flag."""


def is_numeric(kind: Any) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def as_floats(cells: Any) -> Floats:
    """Return numeric cells as the nearest floats, which Arrow's own cast of decimals may miss."""
    cells = cells.cast(pa.string()) if pa.types.is_decimal(cells.type) else cells
    return np.array(pc.cast(cells, pa.float64(), safe=False))


def sample(cells: Any, gaps: frozenset[str]) -> list[str]:
    """Return cells from all along a column of text, other than gaps, less any < or >."""
    present = np.flatnonzero(flags(pc.not_equal(cells, "")))
    if len(present) > SAMPLE:  # An even stride could fall in step with the data.
        present = present[np.random.default_rng(0).choice(len(present), SAMPLE, replace=False)]
    texts = map(str.strip, cells.take(present).to_pylist())
    return [without_comparison(text)[1] for text in texts if text.lower() not in gaps]


def decimal_evidence(texts: list[str]) -> str | None:
    """Return the decimal mark that cells show, or None: "?" if, like 1,234, they allow both."""
    votes: Counter[str] = Counter()
    for text in texts:
        if "." in text or "," in text:
            marks = [mark for mark in ".," if read_number(text, mark)]
            votes.update("?" if len(marks) == 2 else marks)
            if (lead := votes["."] - votes[","]) and abs(lead) >= 10:
                break
    if votes["."] or votes[","]:
        mark, other = sorted(".,", key=lambda mark: -votes[mark])
        doubtful = sum(other in text for text in texts if _EITHER_WAY.fullmatch(text))
        # One mistyped 1,5 must not turn a column of 1.234 into thousands.
        return "?" if votes[mark] == 1 < doubtful and not _both_marks(texts) else mark
    return "?" if votes["?"] else None


def _both_marks(texts: list[str]) -> bool:
    return any("." in text and "," in text for text in texts)


def parse(cells: Any, decimal: str, gaps: frozenset[str]) -> Parsed:
    """Read a column of text or numbers, taking the spellings in `gaps` as missing."""
    if is_text(cells.type):
        parsed = _parse_text(pc.utf8_trim_whitespace(cells.fill_null("")), decimal, gaps)
    else:
        values = as_floats(cells)
        spellings = Counter({"": int(np.isnan(values).sum())})
        parsed = Parsed(values, np.zeros(len(values), bool), +spellings, Notation())
    return _without_codes(parsed, gaps)


@cache
def _codes(gaps: frozenset[str], decimal: str) -> dict[str, float]:
    return {word: code.value for word in gaps if (code := read_number(word, decimal))}


def _without_codes(parsed: Parsed, gaps: frozenset[str]) -> Parsed:
    """Turn a code such as -999 into a gap, however it is written."""
    for word, code in _codes(gaps, parsed.notation.decimal).items():
        if (coded := parsed.values == code).any():
            parsed.spellings[word] += int(coded.sum())
            parsed.values[coded] = np.nan
    return parsed


def _is_gap(text: Any, gaps: frozenset[str]) -> Any:
    return pc.is_in(pc.utf8_lower(text), pa.array(sorted(gaps), text.type))


def parse_plain(
    columns: list[Any], decimal: str | None, gaps: frozenset[str]
) -> list[Parsed | None]:
    """Parse columns of text all at once, which is far quicker when they are many and short.

    One that holds anything but gaps and plain numbers gives None. With no `decimal` mark, only
    whole numbers are plain.
    """
    text = pc.ascii_trim_whitespace(pa.concat_arrays(columns).fill_null(""))
    shape = len(columns), -1
    fraction, mark = rf"([{decimal}]\d+)?" if decimal else "", decimal or "."
    is_number = pc.match_substring_regex(text, rf"^-?(0|[1-9]\d{{0,14}}){fraction}$")
    others = np.flatnonzero(~flags(is_number))
    rest, owners = text.take(others), others // len(columns[0])
    is_gap = _is_gap(rest, gaps)
    spoilt = set(owners[~flags(is_gap)].tolist())
    if len(spoilt) == len(columns):
        return [None] * len(columns)

    numbers = pc.if_else(is_number, text, pa.scalar(None, text.type))
    pointed = numbers if mark == "." else pc.replace_substring(numbers, mark, ".")
    values = np.array(pc.cast(pointed, pa.float64())).reshape(shape)
    marks, lengths = pc.find_substring(text, mark).to_numpy(), pc.binary_length(text).to_numpy()
    places, known = np.where(marks < 0, 0, lengths - marks - 1).reshape(shape), ~np.isnan(values)
    known &= ~np.isin(values, [*_codes(gaps, mark).values()])
    most, least = places.max(1, where=known, initial=0), places.min(1, where=known, initial=1 << 30)
    spellings: list[Counter[str]] = [Counter() for _ in columns]
    coded = pc.dictionary_encode(rest.filter(is_gap))
    for code, word in enumerate(coded.dictionary.to_pylist()):
        counts = np.bincount(owners[flags(is_gap)][coded.indices.to_numpy() == code])
        for at in np.flatnonzero(counts):
            spellings[at][word] = int(counts[at])

    def parsed(at: int) -> Parsed:
        notation = Notation(mark, places=int(most[at]) if most[at] == least[at] else None)
        words = np.zeros(values.shape[1], bool)
        return _without_codes(Parsed(values[at], words, spellings[at], notation, True), gaps)

    return [None if at in spoilt else parsed(at) for at in range(len(columns))]


def _parse_text(text: Any, decimal: str, gaps: frozenset[str]) -> Parsed:
    is_gap = _is_gap(text, gaps)
    counts = pc.value_counts(text.filter(is_gap))
    spellings = Counter({item["values"]: item["counts"] for item in counts.to_pylist()})
    values = _simple_values(pc.if_else(is_gap, pa.scalar(None, text.type), text), decimal)
    written = [number for cell in sample(text, gaps) if (number := read_number(cell, decimal))]
    units = Counter(number.unit for number in written)
    unit = units.most_common(1)[0][0] if units else Notation.unit
    others, present = np.isnan(values), ~flags(is_gap)
    if unit != Notation.unit:  # Among percentages, a bare 0.5 might mean either.
        values[:] = np.nan
        others[:] = True
    if (others := others & present).any():
        three_places = sum(number.places == 3 for number in written) > len(written) / 2
        coded = pc.dictionary_encode(text.filter(others))
        found = [_value(cell, decimal, unit, three_places) for cell in coded.dictionary.to_pylist()]
        values[others] = np.array(found)[coded.indices.to_numpy()]
    notation = Notation.of([number for number in written if number.unit == unit], decimal, unit)
    return Parsed(values, np.isnan(values) & present, spellings, notation)


def _value(cell: str, decimal: str, unit: tuple[str, str], three_places: bool) -> float:
    number = read_number(cell, decimal)
    if number is None or [*map(str.strip, number.unit)] != [*map(str.strip, unit)]:
        return np.nan
    mistyped = three_places and number.thousands and _EITHER_WAY.fullmatch(cell)
    return np.nan if mistyped else number.value


def _simple_values(text: Any, decimal: str) -> Floats:
    """Parse numbers with no more than a sign, a decimal mark and an exponent. The rest is NaN."""
    if decimal == ".":
        try:
            return np.array(pc.cast(text, pa.float64()))
        except pa.ArrowInvalid:
            pass  # Only a column that is not all simple pays for the pattern.
    simple = pc.match_substring_regex(text, _SIMPLE.format(re.escape(decimal)))
    text = pc.replace_substring(pc.if_else(simple, text, pa.scalar(None, text.type)), ",", ".")
    return np.array(pc.cast(text, pa.float64()))
