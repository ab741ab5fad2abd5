"""The kinds of column, which decide how a column enters the model and how its gaps come back."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from scipy.special import ndtri

from ..checks import Floats, Integers, Mask
from ..storage.records import stored
from ..wording import listing

GAP, UNKNOWN = -1, -2
"""A category's cell is coded by its level's position, or as a gap, or as a level not fitted."""

_HIGHEST_DEGREE = 4  # Of the polynomials by which an ordered category enters the model.
_ANGLE = re.compile(r"\s*angle\s*:\s*(\d*\.?\d+)\s*", re.IGNORECASE)
NEARLY_ZERO = 1e-6  # Of an amount's least value.


@dataclass(frozen=True)
class Kind:
    """A column that is left alone, and the base of the other kinds.

    `spellings` are what a caller may call it, the first being its name. `words` are for a reader.
    """

    spellings: ClassVar[tuple[str, ...]] = "ignore", "left alone"
    words: ClassVar[str] = "left alone"

    @property
    def name(self) -> str:
        return self.spellings[0]


@stored("number")
@dataclass(frozen=True)
class Number(Kind):
    """A column of real numbers, which enters the model as it is and may be filled with any."""

    spellings: ClassVar[tuple[str, ...]] = "number", "numeric"
    words: ClassVar[str] = "number"
    requirement: ClassVar[str] = ""

    def outside(self, values: Floats) -> Mask:
        """Mark the values that break the kind's `requirement`. NaN is a gap, and breaks none."""
        return np.zeros(values.shape, bool)

    def floor(self, least: float) -> float:
        """Return the bound on fills, intervals and draws, given the least observed value."""
        return -np.inf


@stored("amount")
@dataclass(frozen=True)
class Amount(Number):
    """A positive amount, which is also tried on a log scale. It is 0 only if some values are."""

    spellings: ClassVar[tuple[str, ...]] = "positive", "amount", "positive amount"
    words = "positive amount"
    requirement = "a positive amount cannot be negative"

    def outside(self, values: Floats) -> Mask:
        return values < 0

    def floor(self, least: float) -> float:
        return NEARLY_ZERO * least


@stored("count")
@dataclass(frozen=True)
class Count(Amount):
    """An amount in whole numbers from 0. Its fill is a mean, and its draws are whole."""

    spellings = ("count",)
    words = "count"
    requirement = "a count must be a whole number of at least 0"

    def outside(self, values: Floats) -> Mask:
        return (values < 0) | (values % 1 > 0)

    def floor(self, least: float) -> float:
        return 0.0


@dataclass(frozen=True)
class Angle(Number):
    """A place on a circle of this `period`, such as a bearing or a time of day."""

    spellings = ("angle",)
    words = "angle"

    period: float = 360.0

    @property
    def name(self) -> str:
        return "angle" if self == Angle() else f"angle:{self.period:.15g}"


@dataclass(frozen=True)
class Identifier(Kind):
    """A column that is left alone, but may name the rows' clusters."""

    spellings = ("id",)


@stored("category", "levels gap_words")
@dataclass(frozen=True)
class Category(Kind):
    """A column of unordered `levels`. Its fill is the likeliest level, and a draw is a level.

    `gap_words` are those that the fit found to spell a gap in it, such as "?".
    """

    spellings: ClassVar[tuple[str, ...]] = "category", "categorical"
    words: ClassVar[str] = "category"

    levels: Sequence[Any] = ()
    gap_words: Sequence[str] = ()

    def fitted_to(self, distinct: Sequence[Any]) -> "Category":
        """Return the kind with the `distinct` observed items for its levels, in any given order."""
        present, known = set(distinct), set(self.levels)
        others = sorted((item for item in distinct if item not in known), key=_natural)
        return replace(self, levels=[*(item for item in self.levels if item in present), *others])

    def basis(self, counts: Integers, fewest: int) -> Floats:
        """Return what the model may regress on, of shape (levels, terms).

        Levels with `counts` under `fewest` share a term.
        """
        common = np.flatnonzero(counts >= fewest)
        return (np.arange(len(counts))[:, None] == common).astype(float)

    def term_count(self, counts: Integers, fewest: int) -> int:
        """Return the rank of `basis`, beside a constant."""
        return min(int(np.count_nonzero(counts >= fewest)), len(counts) - 1)

    def interval(self, probabilities: Floats, level: float) -> Integers:
        """Return the codes of both ends: the likeliest level if it is that sure, or else a gap."""
        codes = np.where(probabilities.max(axis=1) >= level, probabilities.argmax(axis=1), GAP)
        return np.stack([codes, codes])


@stored("ordered", "levels gap_words")
@dataclass(frozen=True)
class Ordered(Category):
    """A category whose `levels` ascend. It enters by its normal scores, and has true intervals."""

    spellings = "ordered", "ordinal", "ordered category"
    words = "ordered category"

    @staticmethod
    def normal_scores(counts: Integers) -> Floats:
        """Return the standard normal quantile of each level's middle rank."""
        return ndtri((np.cumsum(counts) - counts / 2 + 0.5) / (counts.sum() + 1))

    def basis(self, counts: Integers, fewest: int) -> Floats:
        degrees = np.arange(1, self.term_count(counts, fewest) + 1)
        return self.normal_scores(counts)[:, None] ** degrees

    def term_count(self, counts: Integers, fewest: int) -> int:
        return min(max(super().term_count(counts, fewest), 1), _HIGHEST_DEGREE, len(counts) - 1)

    def interval(self, probabilities: Floats, level: float) -> Integers:
        below = probabilities.cumsum(axis=1)[:, :-1]
        return np.stack([(below < (1 + side * level) / 2).sum(axis=1) for side in (-1, 1)])


KINDS = Number(), Amount(), Count(), Angle(), Ordered(), Category(), Identifier(), Kind()


def named_kind(given: Any, argument: str = "a kind") -> Kind:
    """Return the kind with this name or, for a list, the ordered category with those levels."""
    if isinstance(given, list | tuple):
        return Ordered(list(dict.fromkeys(map(plain_level, given))))
    if isinstance(given, str) and (match := _ANGLE.fullmatch(given)) and float(match[1]) > 0:
        return Angle(float(match[1]))
    for kind in KINDS:
        if isinstance(given, str) and given.strip().lower().replace("_", " ") in kind.spellings:
            return kind
    names = listing([kind.name for kind in KINDS], len(KINDS))
    raise ValueError(f"{argument} must be one of {names}; got {given!r}")


def declared_kinds(kinds: Any, names: list[Any]) -> dict[int, Kind]:
    """Return the caller's `kinds` by position. A key is a column's name, or else its position."""
    if kinds is None:
        return {}
    if not isinstance(kinds, Mapping):
        raise TypeError(f'kinds must map columns to kinds, as in {{"a": "count"}}; got {kinds!r}')
    return {
        at: named_kind(given, f"the kind of column {names[at]!r}")
        for at, given in by_position(kinds, names, "kinds").items()
    }


def is_by_column(setting: Any) -> bool:
    """Say whether a setting is a mapping or a labelled series, whose keys are columns."""
    return hasattr(setting, "keys") and (isinstance(setting, Mapping) or np.ndim(setting) == 1)


def by_position(setting: Any, names: list[Any], argument: str) -> dict[int, Any]:
    """Return the items of such a setting. A key is a column's name, or else its position."""
    positions = {at: at for at in range(len(names))} | {name: at for at, name in enumerate(names)}
    found = {}
    for key, item in setting.items():
        if key not in positions:
            raise ValueError(
                f"{argument} names column {key!r}, but the table has {listing(names, 20)}"
            )
        found[positions[key]] = item
    return found


def plain_level(item: Any) -> Any:
    """Return a level as text, a Boolean or a number, which a saved model can hold."""
    item = item.item() if isinstance(item, np.generic) else item
    return item if type(item) in (str, bool, int, float) else str(item)


def _natural(level: Any) -> tuple[Any, ...]:
    """Return a key that sorts numbers by value, within words too."""
    if not isinstance(level, str):
        return 0, level
    parts = re.split(r"(\d{1,18}(?:\.\d+)?)", level.casefold())
    return 1, [float(part) if at % 2 else part for at, part in enumerate(parts)], level
