"""Arrays and frames, as blocks of floats with NaN for the gaps and of coded levels, and back."""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from .. import checks
from ..checks import EXACT_INTEGERS, Floats, Integers, Mask
from ..errors import CellError, warn
from ..losses import Loss
from ..wording import listing
from .kinds import GAP, NUMERAL, Category, Kind, Number, declared_kinds, is_named_as_id
from .native.levels import coded, drop_gaps, kind_of_words, with_levels
from .native.missing import declared_codes, without_codes
from .native.names import validated

_SAMPLE = 100  # Cells.


class Roles(NamedTuple):
    """The positions of a table's numeric columns, and the kinds of its categories by position."""

    numbers: Integers
    categories: dict[int, Category]


@dataclass(frozen=True)
class Table:
    """The modelled columns of a caller's table.

    `numbers` is a float64 copy of those at `positions` in `source`, with NaN for the gaps. `codes`
    has a column for each of the `categories`. `declared` has any given kind of each numeric column.
    """

    source: Any
    all_names: list[Any]
    numbers: Floats
    positions: Integers
    codes: Integers
    categories: dict[int, Category]
    declared: list[Number | None]

    @classmethod
    def read(
        cls,
        estimator: Any,
        X: Any,
        roles: Roles | None = None,
        reserved: Callable[[Any], dict[int, Kind]] | None = None,
    ) -> "Table":
        """Find the columns' kinds, obeying the estimator's, or take the `roles` from a fit.

        A cell that holds one of the estimator's `missing` codes is a gap. `reserved` gives further
        kinds, from the frame or the array.
        """
        source = nw.from_native(X, eager_only=True, pass_through=True)
        is_new = roles is None
        if isinstance(source, nw.DataFrame):
            validated(estimator, X, reset=is_new, skip_check_array=True)
            names, columns = list[Any](source.columns), list[Any](source.iter_columns())
        else:
            source = _array(estimator, X, is_new)
            names, columns = list(range(source.shape[1])), list(source.T)
        declared = declared_kinds(estimator.kinds, names) if is_new else {}
        declared |= reserved(source) if reserved else {}
        for at, own in declared_codes(estimator.missing, names).items():
            is_open = isinstance(declared.get(at, Number()), Number)
            may_be_numeric = is_open if roles is None else at in roles.numbers
            columns[at] = without_codes(columns[at], own, may_be_numeric)
        positions, categories = roles or _roles(columns, names, declared)
        if isinstance(source, np.ndarray) and estimator.missing is None:
            numbers = source[:, positions].astype(np.float64)
        else:
            numbers = np.empty((len(source), len(positions)))
            for k, at in enumerate(positions):
                is_vector = isinstance(columns[at], np.ndarray)
                numbers[:, k] = columns[at] if is_vector else _numbers(columns[at], not is_new)
        codes = np.empty((len(source), len(categories)), int)
        for k, (at, category) in enumerate(categories.items()):
            codes[:, k] = coded(columns[at], category)
        kinds = [kind if isinstance(kind := declared.get(at), Number) else None for at in positions]
        table = cls(source, names, numbers, positions, codes, categories, kinds)
        table._check_values()
        return table

    @property
    def names(self) -> list[Any]:
        """These are the names of the numeric columns."""
        return [self.all_names[at] for at in self.positions]

    def _check_values(self) -> None:
        place = "the value at row {rows}, column {columns} is "
        for row, column in np.argwhere(np.isinf(self.numbers))[:1].tolist():
            cause = f"infinite ({self.numbers[row, column]}); mark a gap with NaN"
            raise CellError.at(place + cause, self.names, [row], [column])
        for column, kind in enumerate(self.declared):
            values = self.numbers[:, column]
            for row in np.flatnonzero(kind.outside(values))[:1].tolist() if kind else ():
                cause = f"{values[row]:g}, but {kind and kind.requirement}"
                raise CellError.at(place + cause, self.names, [row], [column])

    def aligned(self, other: Any, argument: str, fill: float | None = None) -> Any:
        """Return a frame like the table as its numeric columns, or anything else as it is.

        A column that the frame lacks is refused, unless there is a `fill` for it.
        """
        frame = nw.from_native(other, eager_only=True, pass_through=True)
        if not (isinstance(frame, nw.DataFrame) and isinstance(self.source, nw.DataFrame)):
            return other
        absent = [name for name in self.names if name not in frame.columns]
        if absent and (fill is None or len(absent) == len(self.names)):
            raise ValueError(f"{argument} lacks the column {listing(absent)}")
        ours, theirs = (nw.maybe_get_index(each) for each in (self.source, frame))
        if ours is not None and theirs is not None and _is_reordering(ours, theirs):
            raise ValueError(f"{argument} has the rows of X in another order; reindex it")
        columns = (
            np.full(len(frame), fill) if name in absent else _numbers(frame.get_column(name))
            for name in self.names
        )
        return np.column_stack(list(columns))

    def weights(self, cell_weight: Any) -> Floats | None:
        """Return the checked weights of the numeric cells, which are 0 in the gaps."""
        if cell_weight is None:
            return None
        cell_weight = self.aligned(cell_weight, "cell_weight")
        if np.shape(cell_weight) == self.source.shape:
            cell_weight = np.ma.asanyarray(cell_weight)[:, self.positions]
        seen = ~np.isnan(self.numbers)
        if np.shape(cell_weight) == seen.shape and np.asarray(cell_weight).dtype.kind in "iuf":
            given = np.ma.filled(cell_weight, 0)
            for row, column in np.argwhere(seen & ~((given >= 0) & (given < np.inf)))[:1].tolist():
                cause = f"is {given[row, column]:g}; a weight must be finite, and not negative"
                place = "cell_weight at row {rows}, column {columns} "
                raise CellError.at(place + cause, self.names, [row], [column])
        return checks.weights("cell_weight", cell_weight, seen.shape, seen)

    def check_support(self, loss: Loss, numbers: Floats) -> None:
        """Refuse a value among `numbers`, some of the table's, that `loss` cannot take."""
        try:
            loss.check_values(numbers, lambda _: "the value at row {rows}, column {columns}")
        except ValueError as error:
            row, column = np.argwhere(loss.outside(numbers))[0].tolist()
            raise CellError.at(str(error), self.names, [row], [column]) from None

    def rebuilt(self, numbers: Floats, codes: Integers | None = None) -> Any:
        """Return a table of the caller's kind, with `numbers` and, in its gaps, any new `codes`."""
        levels = {}
        for k, (at, category) in enumerate(self.categories.items() if codes is not None else ()):
            assert codes is not None
            if len(rows := np.flatnonzero((self.codes[:, k] == GAP) & (codes[:, k] >= 0))):
                levels[at] = rows, [category.levels[code] for code in codes[rows, k].tolist()]
        if isinstance(self.source, np.ndarray):
            array = self.source.copy()
            array[:, self.positions] = numbers
            for at, (rows, items) in levels.items():
                array[rows, at] = items
            return array
        frame, schema = self.source, self.source.schema
        columns = [with_levels(frame.get_column(self.all_names[at]), *levels[at]) for at in levels]
        for name, values in zip(self.names, numbers.T, strict=True):
            floats = values.astype(np.float32 if schema[name] == nw.Float32 else np.float64)
            columns.append(nw.new_series(name, floats, backend=frame.implementation))
        return frame.with_columns(*columns).to_native()

    def by_level(self, probabilities: Floats, levels: list[Any]) -> Any:
        """Return an array, or a frame of the caller's kind with a column for each level."""
        if isinstance(self.source, np.ndarray):
            return probabilities
        if (index := nw.maybe_get_index(self.source)) is not None:
            return nw.get_native_namespace(self.source).DataFrame(probabilities, index, levels)
        columns = dict(zip(map(str, levels), probabilities.T, strict=True))
        return nw.from_dict(columns, backend=self.source.implementation).to_native()


def _array(estimator: Any, X: Any, is_new: bool) -> Floats:
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "iu":
        for column, values in enumerate(X.T):
            _check_exact(values, column)
    if isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.result_type(X.dtype, np.float32)), np.nan)
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype == object:
        X = checks.nulls_as_nan(X)
        for at, codes in declared_codes(estimator.missing, list(range(X.shape[1]))).items():
            X[[item in codes for item in X[:, at]], at] = np.nan  # A word would not convert.
    floats = [np.float64, np.float32]
    return validated(estimator, X, reset=is_new, dtype=floats, ensure_all_finite=False)


def _roles(columns: list[Any], names: list[Any], declared: dict[int, Kind]) -> Roles:
    numbers, categories = [], {}
    for at, (column, name) in enumerate(zip(columns, names, strict=True)):
        kind = declared.get(at)
        if kind is None and (isinstance(column, np.ndarray) or _is_numeric(column)):
            kind = Number()
        elif kind is None or isinstance(kind, Category):
            if kind is None:
                _warn_of_numerals(column, name)
            kind = kind_of_words(column, name, kind)
        if isinstance(kind, Number):
            numbers.append(at)
        elif isinstance(kind, Category):
            categories[at] = kind
    return Roles(np.array(numbers, int), categories)


def _is_reordering(index: Any, other: Any) -> bool:
    return not index.equals(other) and set(index) == set(other)


def is_number(item: Any) -> bool:
    return isinstance(item, Real | Decimal) and not isinstance(item, bool)


def _is_numeric(column: nw.Series[Any]) -> bool:
    """Say whether the type is numeric, or the column holds only numbers as Python objects.

    Whole ones that a float would round are ids.
    """
    if column.dtype not in (nw.Object, nw.Unknown, nw.Decimal):
        return column.dtype.is_numeric()
    present = drop_gaps(column).to_list()
    is_typed = bool(present) or column.dtype == nw.Decimal
    return is_typed and all(map(is_number, present)) and not any(map(_is_long_id, present))


def _is_long_id(item: Any) -> bool:
    is_large = isinstance(item, int | Decimal) and EXACT_INTEGERS <= abs(float(item)) < np.inf
    return is_large and item == int(item) and Decimal(repr(float(item))) != item


def _warn_of_numerals(column: nw.Series[Any], name: Any) -> None:
    """Warn of a column with gaps that is left alone only because its numbers are held as text."""
    if column.dtype not in (nw.String, nw.Object, nw.Unknown) or not column.null_count():
        return
    texts = list(map(str, drop_gaps(column).head(_SAMPLE).to_list()))
    if 2 * sum(bool(NUMERAL.fullmatch(x)) for x in texts) > len(texts) and not is_named_as_id(
        str(name)
    ):
        cause = f"column {name!r} holds numbers as text, so its gaps are not filled as numbers"
        warn(
            f"{cause}; convert it, as with pandas.to_numeric, or give its kind in kinds",
            UserWarning,
        )


def _numbers(column: nw.Series[Any], is_fitted: bool = False) -> Floats:
    numbers = np.full(len(column), np.nan)
    present = np.flatnonzero(~column.is_null().to_numpy().astype(bool))
    if not len(present):
        return numbers
    values = drop_gaps(column)
    if column.dtype != nw.Boolean and not _is_numeric(column):
        items = zip(present, values.to_list(), strict=True)
        at, item = next(pair for pair in items if not is_number(pair[1]) or _is_long_id(pair[1]))
        reason = "was numeric in the fit" if is_fitted else "must hold numbers"
        raise TypeError(f"column {column.name!r} {reason}, but row {at} is {item!r}")
    if column.dtype.is_integer():
        _check_exact(values.to_numpy(), column.name)
    numbers[present] = values.to_numpy()
    return numbers


def _check_exact(integers: Integers, name: Any) -> None:
    for value in integers[(integers > EXACT_INTEGERS) | (integers < -EXACT_INTEGERS)][:1]:
        raise ValueError(
            f"column {name!r} holds {value}, which would not survive as a float; make the column "
            "text to pass it through, or float to model it"
        )


def extremes(numbers: Floats) -> Floats:
    """Return each column's least and greatest value along a first axis, or NaN if it has none."""
    return np.array([end.reduce(numbers, axis=0, initial=np.nan) for end in (np.fmin, np.fmax)])


def moments(numbers: Floats, gaps: Mask, weights: Floats | None = None) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation, which is exactly 0 if it is constant."""
    if weights is not None:
        weights = np.broadcast_to(weights, gaps.shape)
        gaps = gaps | (weights == 0)
    seen = np.count_nonzero(~gaps, axis=0) > 0
    means, scales = np.zeros(len(seen)), np.zeros(len(seen))
    for at in np.flatnonzero(seen).tolist():
        column = numbers[rows := ~gaps[:, at], at]
        if (low := column.min()) == (high := column.max()):
            means[at] = low
            continue
        unit = max(-low, high)  # Squares of the raw values might overflow.
        column, own = column / unit, 1.0 if weights is None else weights[rows, at]
        total = len(column) if weights is None else np.sum(own)
        mean = (column * own).sum() / total
        means[at] = mean * unit
        scales[at] = np.sqrt(((column - mean) ** 2 * own).sum() / total) * unit
    means[~seen] = means[seen].mean() if seen.any() else 0
    return means, scales
