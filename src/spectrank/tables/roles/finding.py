"""The role of each column, by the same rules for a file and for a frame."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Generic, NamedTuple, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Floats
from ..kinds import Category, Identifier, Kind, Number
from ..text.arrow import is_text
from ..text.columns import Columns
from ..text.detection import Detections, with_limits
from ..text.notation import read_either_way
from ..text.parsing import Parsed, is_numeric
from . import codes
from .categories import ROWS_PER_LEVEL, L, LevelReader, find_categories
from .gap_words import GapHabits
from .naming import is_named_as_date, is_named_as_id, is_named_as_record

_FIRST_DAY = 10_000  # Dates stored as serial numbers, as 20240131 or as seconds all lie above it.
_MOST_ROWS, _MOST_OTHERS = 5000, 50  # Enough of a table to tell codes by.


class Reason(StrEnum):
    """Why a column is not modelled as numbers."""

    IGNORED = "ignored"
    UNSELECTED = "not in --only"
    UNFITTED = "not in the model"
    TEXT = "text"
    ONE_WORD = "one word, whose absence may mean its opposite"
    DATES = "dates"
    IDS = "ids"
    CODES = "codes"
    EMPTY = "empty"
    SCARCE = "too few values"
    BESIDE = "beside the table"
    FORMULAS = "formulas"
    REMARKS = "remarks on numbers"


DOUBTFUL = {Reason.BESIDE, Reason.CODES, Reason.SCARCE}
"""These rest on the pattern of a column's values alone, so it may yet be a measurement."""


class _NonMeasurement(NamedTuple):
    """The `reason` that a column is no measurement, and whether it is a category if it repeats."""

    reason: Reason
    may_be_category: bool = False


class _Measurement(NamedTuple):
    """A column of numbers, and any of its cells that give a limit instead."""

    parsed: Parsed
    limits: Detections | None

    @property
    def has_words(self) -> bool:
        return self.limits is not None or bool(self.parsed.words.any())


@dataclass(frozen=True)
class ColumnRoles(Generic[L]):
    """A table's columns, by position.

    Attributes:
        modelled: The numeric ones.
        categories: Those of levels.
        left: The others, by the reason for leaving them alone.
        detections: The limits of the numeric ones that have any.
        declared: The kinds that the user gave.
        numerals: Those that stay text, though they could be read as numbers.
    """

    modelled: dict[int, Parsed]
    categories: dict[int, L]
    left: dict[Reason, list[int]]
    detections: dict[int, Detections]
    declared: dict[int, Kind]
    numerals: list[int]

    def leave(self, columns: Collection[int], reason: Reason) -> Self:
        """Return the roles with some more `columns` left alone."""
        left = {why: [at for at in own if at not in columns] for why, own in self.left.items()}
        left[reason] = sorted([*left.get(reason, ()), *columns])
        return replace(
            self,
            modelled={at: each for at, each in self.modelled.items() if at not in columns},
            categories={at: each for at, each in self.categories.items() if at not in columns},
            left={why: own for why, own in left.items() if own},
        )


def find_roles(
    columns: Columns,
    read_levels: LevelReader[L],
    declared: dict[int, Kind],
    stated: Mapping[int, Reason],
    used: Collection[int] = (),
    *,
    for_transform: bool = False,
) -> ColumnRoles[L]:
    """Decide how to model each column.

    Args:
        declared: The kinds that the user gives.
        stated: What the source itself says of some columns, as by a categorical type.
        used: Columns that the user says are numeric.
        for_transform: Whether the table goes on to another step, which needs every measurement
            complete and the rest as it was. A doubtful column is then modelled, a doubtful word
            is a level, and numbers with words among them are text. Otherwise such words are for
            the caller to refuse.
    """
    verdicts: dict[int, _NonMeasurement] = {}
    measurements: dict[int, _Measurement] = {}
    numerals = []
    for at in range(len(columns.names)):
        role = _given_role(columns, at, declared.get(at), stated.get(at), at in used)
        if role is None:
            role = _judge(columns, at, for_transform)
            if for_transform and isinstance(role, _Measurement) and _stays_text(columns, at, role):
                numerals.append(at)
                role = _judge_text(columns, at)
        if isinstance(role, _NonMeasurement):
            verdicts[at] = role
        else:
            measurements[at] = role

    values = {at: each.parsed.values for at, each in measurements.items() if not each.limits}
    doubts = _find_doubts(columns, values, {*used, *declared})
    verdicts |= doubts
    candidates = {
        at: kind if isinstance(kind := declared.get(at), Category) else None
        for at in sorted(verdicts)
        if verdicts[at].may_be_category
    }
    numbers = {at: each.parsed for at, each in measurements.items() if at not in doubts}
    habits = GapHabits(columns, numbers, has_empty_levels=for_transform)
    categories, single = find_categories(candidates, habits, read_levels)
    verdicts |= {at: _NonMeasurement(Reason.ONE_WORD) for at in single}
    if for_transform:
        numbers = {at: each.parsed for at, each in measurements.items() if at not in categories}

    left = defaultdict(list)
    for at in sorted(verdicts.keys() - categories.keys() - numbers.keys()):
        left[verdicts[at].reason].append(at)
    detections = {at: each.limits for at, each in measurements.items() if each.limits}
    return ColumnRoles(numbers, categories, dict(left), detections, declared, numerals)


def is_all_words(columns: Columns, at: int) -> bool:
    texts = columns.sample(at)
    return bool(texts) and not any(map(read_either_way, set(texts)))


def _given_role(
    columns: Columns, at: int, kind: Kind | None, stated: Reason | None, is_used: bool
) -> _NonMeasurement | _Measurement | None:
    """Return the role that the user gives a column, or else the one that its source states."""
    if kind == Kind():
        return _NonMeasurement(Reason.IGNORED)
    if kind == Identifier():
        return _NonMeasurement(Reason.IDS)
    if stated == Reason.UNSELECTED:
        return _NonMeasurement(stated)
    if isinstance(kind, Category):
        return _NonMeasurement(Reason.TEXT, may_be_category=True)
    if isinstance(kind, Number) or is_used:
        return _measure(columns, at)
    if stated == Reason.TEXT:
        return _judge_text(columns, at)
    return None if stated is None else _NonMeasurement(stated)


def _measure(columns: Columns, at: int) -> _Measurement:
    parsed = columns.plain_columns.get(at) or columns.parsed(at)
    if not is_text((cells := columns.cells(at)).type):
        return _Measurement(parsed, None)
    return _Measurement(*with_limits(cells, parsed))


def _judge_text(columns: Columns, at: int) -> _NonMeasurement:
    name = columns.names[at]
    reason = Reason.IDS if is_named_as_id(name) else Reason.TEXT
    return _NonMeasurement(reason, may_be_category=not is_named_as_record(name))


def _judge(columns: Columns, at: int, for_transform: bool) -> _NonMeasurement | _Measurement:
    """Return a column's numbers, or why it has none, by its own name and cells."""
    name, cells = columns.names[at], columns.cells(at)
    if pa.types.is_temporal(cells.type):
        return _NonMeasurement(Reason.DATES)
    if at not in columns.plain_columns and (
        not columns.holds_numbers(at) or is_all_words(columns, at)
    ):
        return _judge_text(columns, at)
    measurement = _measure(columns, at)
    parsed = measurement.parsed
    known = parsed.values[~np.isnan(parsed.values)]
    is_wanted = for_transform and is_numeric(cells.type)
    if is_wanted and (not len(known) or (len(known) > 1 and known.min() == known.max())):
        return measurement  # Whatever it is, no fill can lie between two of its values.
    if not len(known):
        return _judge_text(columns, at) if measurement.has_words else _NonMeasurement(Reason.EMPTY)
    if is_named_as_date(name) and known.min() > _FIRST_DAY:
        # A count of days has a mean, which 20240131 and 20240201 have not.
        is_count = is_wanted and not codes.look_like_dates(known)
        return measurement if is_count else _NonMeasurement(Reason.DATES)
    is_whole = np.isfinite(known).all() and np.array_equal(known, np.rint(known))
    if is_whole and codes.are_labels(columns, at, parsed):
        # An id with many rows for each value, such as a region's, names a level and no record.
        return _NonMeasurement(
            Reason.IDS, not is_named_as_record(name) or codes.has_few_levels(known)
        )
    if np.count_nonzero(parsed.words) > len(known):
        # One word all down a column of varied numbers is more likely a gap than a category.
        has_one_word = len(pc.unique(cells.filter(parsed.words))) == 1
        if not (has_one_word and len(np.unique(known)) > 2):
            return _judge_text(columns, at)
    return measurement


def _stays_text(columns: Columns, at: int, measurement: _Measurement) -> bool:
    """Say whether a frame's numerals are to stay text.

    They are if there are words among them. Unless a word for gaps is what made them text, they
    are also if they could be labels: few, or whole and repeated, or whole and never repeated.
    """
    parsed = measurement.parsed
    if measurement.has_words:
        return True
    if not is_text(columns.cells(at).type) or any(parsed.spellings):
        return False
    known = parsed.values[~np.isnan(parsed.values)]
    if codes.has_few_levels(known):
        return True
    if (known != np.rint(known)).any():
        return False
    distinct = len(np.unique(known))
    return distinct == len(columns) or distinct <= len(known) / ROWS_PER_LEVEL


def _find_doubts(
    columns: Columns, numbers: dict[int, Floats], kept: Collection[int]
) -> dict[int, _NonMeasurement]:
    """Return those of the `numbers`, but any `kept`, whose pattern is not a measurement's."""
    if columns.is_matrix or not numbers or not len(columns):
        return {}
    shares = {at: float(np.mean(~np.isnan(values))) for at, values in numbers.items()}
    is_full = len(columns) >= codes.FEWEST_VALUES and np.median([*shares.values()]) > 0.5
    heads = {at: values[:_MOST_ROWS] for at, values in numbers.items()}
    witnesses = list(heads)[:_MOST_OTHERS]
    doubts = {}
    for at, share in shares.items():
        if at in kept or share == 0:
            continue
        values, is_scarce = numbers[at], is_full and share < 0.5
        if share == 1:  # With no gap to fill, a code does little harm as a number.
            if at == 0 and len(columns.names) > 2 and codes.counts_rows(values):
                doubts[at] = _NonMeasurement(Reason.IDS)
        elif is_scarce and np.nanmin(values) == np.nanmax(values):
            doubts[at] = _NonMeasurement(Reason.SCARCE)
        elif is_scarce and columns.is_unnamed(at):
            doubts[at] = _NonMeasurement(Reason.BESIDE)
        elif codes.look_like_dates(heads[at]):
            doubts[at] = _NonMeasurement(Reason.CODES)
        elif codes.look_like_codes(
            columns.names[at], heads[at], [heads[k] for k in witnesses if k != at]
        ):
            doubts[at] = _NonMeasurement(Reason.CODES, may_be_category=True)
    if len(doubts) < len(numbers):
        return doubts
    return {at: verdict for at, verdict in doubts.items() if verdict.reason == Reason.IDS}
