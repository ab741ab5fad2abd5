"""Which spellings in a column are one level, as a rare male is with Male, but Aa is not with AA."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import stdtr

from ...checks import Floats, Integers, Mask
from .arrow import as_text
from .notation import read_either_way

NUMERAL = re.compile(r"-?(0|[1-9]\d*)([.,]\d+)?")
_RARE = 0.25  # Of the rows of the commonest spelling. More are too many to be slips.
_SIGNIFICANCE = 0.01


def tidy(text: str) -> str:
    """Remove the differences that nobody can see: outer spaces, and how accents are stored."""
    return unicodedata.normalize("NFC", text.strip()).replace("\N{NO-BREAK SPACE}", " ")


def loose(text: str) -> str:
    """Remove what `tidy` does, and also letter case, full-width forms and a final full stop."""
    return unicodedata.normalize("NFKC", text).casefold().strip().rstrip(".")


def distinct_texts(cells: Any) -> tuple[list[str], Integers]:
    """Return the distinct cells as tidy text, and each row's index among them."""
    cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
    coded = pc.dictionary_encode(as_text(cells))
    return list(map(tidy, coded.dictionary.to_pylist())), coded.indices.to_numpy()


def exact_key(text: str) -> str:
    """Remove the differences that never carry a meaning: spacing and a final full stop."""
    return " ".join(text.rstrip(".").split()) or text


def loose_key(text: str) -> str | float:
    """Return what spellings share if they may be one level: letters in any case, or a number."""
    number = read_either_way(text) if len(text) < 16 and NUMERAL.fullmatch(text) else None
    return number.value if number else exact_key(loose(text)) or text


def group_spellings(
    texts: list[str], indices: Integers, numbers: Collection[Floats], listed: Iterable[str]
) -> list[list[int]]:
    """Return each level's spellings as positions in `texts`, with the commonest first.

    `indices` has each row's position in `texts`, and is negative at a gap. Spellings that look
    alike stay apart if two of them are common, are `listed` as levels, or go with other `numbers`.
    """
    counts = np.bincount(indices[indices >= 0], minlength=len(texts))
    same = defaultdict[str, list[int]](list)
    for at in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        same[exact_key(texts[at])].append(at)
    variants = sorted(same.values(), key=lambda spellings: -counts[spellings].sum())
    alike = defaultdict[str | float, list[int]](list)
    variant_of = np.full(len(texts) + 1, len(variants))  # Gaps go to one past the last.
    chiefs = np.arange(len(variants))
    for variant, spellings in enumerate(variants):
        family = alike[loose_key(texts[spellings[0]])]
        family.append(variant)
        chiefs[variant] = family[0]
        variant_of[spellings] = variant
    if len(alike) == len(variants):
        return variants

    rows = variant_of[indices]
    *sizes, gap_count = np.bincount(rows, minlength=len(variants) + 1)
    is_distinct = np.array(sizes) > _RARE * np.take(sizes, chiefs)
    if len(alike) == 1 and gap_count > sizes[0]:  # Ticks such as x and X, among blanks for no.
        is_distinct[:] = False
    for values in numbers:
        is_distinct |= _differ_in_mean(values, rows, chiefs, _SIGNIFICANCE / len(numbers))
    names = {exact_key(level) for level in listed}
    levels = []
    for family in alike.values():
        listed_count = sum(exact_key(texts[variants[k][0]]) in names for k in family)
        if listed_count > 1 or is_distinct[family[1:]].any():
            levels += [variants[k] for k in family]
        else:
            levels.append([at for k in family for at in variants[k]])
    return levels


def _differ_in_mean(values: Floats, groups: Integers, others: Integers, level: float) -> Mask:
    """Test each group's mean against that of its group in `others`, by a cautious Welch's test."""
    known = ~np.isnan(values) & (groups < len(others))
    values = values[known]
    groups = groups[known]
    counts = np.bincount(groups, minlength=len(others))
    with np.errstate(all="ignore"):  # A group of under two values gets NaN, and never differs.
        means = np.bincount(groups, values, len(others)) / counts
        variances = np.bincount(groups, (values - means[groups]) ** 2, len(others)) / (counts - 1)
        own_variances = np.maximum(variances, variances[others])  # A few rows agree by chance.
        errors = np.sqrt(own_variances / counts + variances[others] / counts[others])
        p_values = 2 * stdtr(counts - 1, -np.abs(means - means[others]) / errors)
        return (p_values < level) & ~np.isclose(means, means[others], rtol=1e-9, atol=0)
