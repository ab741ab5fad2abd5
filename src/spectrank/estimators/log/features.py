"""Side features: reading them by id, and turning them into numbers."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import scipy.sparse

from ...checks import Array, Floats, Mask
from ...storage.records import stored
from ...tables.frames import moments
from ...tables.ids import Vocabulary, id_key
from ...tables.native.columns import is_number

_MOST_CATEGORIES, _MOST_CELLS = 500, 1 << 28  # The encoding is dense, and this many take 2 GB.
_MARK = 2**0.5  # Two even categories then have the variance of one standardised number.


@dataclass(frozen=True, eq=False)
class Features:
    """A caller's features, as objects with None where one is missing. `name` is the argument's."""

    name: str
    ids: Array
    columns: dict[Any, Array]

    @classmethod
    def read(cls, name: str, source: Any, id_name: Any, observed: Vocabulary) -> "Features":
        frame = nw.from_native(source, eager_only=True, pass_through=True)
        columns: dict[Any, Array]
        if isinstance(frame, nw.DataFrame):
            columns = {column.name: _objects(column) for column in frame.iter_columns()}
            ids = _frame_ids(nw.maybe_get_index(frame), columns, id_name, observed)
        else:
            keyed = isinstance(source, Mapping)
            cells: Any = list(source.values()) if keyed else source
            if scipy.sparse.issparse(cells):
                _check_size(name, *cells.shape)
                cells = cells.toarray()
            cells = cells if isinstance(cells, np.ndarray) else np.array(cells, object)
            cells = np.ma.filled(cells.astype(float), np.nan) if np.ma.is_masked(cells) else cells
            if cells.ndim not in (1, 2):
                raise TypeError(f"{name} must be a frame, a mapping from ids, or a 2-d array")
            columns = dict(enumerate(np.asarray(cells).reshape(len(cells), -1).T))
            ids = np.fromiter(source, object) if keyed else np.arange(len(cells))
            for item in () if keyed else observed.ids:
                if not (
                    isinstance(item, int | float) and int(item) == item and 0 <= item < len(ids)
                ):
                    raise ValueError(
                        f"line i of the array {name} describes id i, but its {len(ids):,} lines do "
                        f"not reach id {item!r}; pass a frame indexed by id, or a mapping"
                    )
        if not columns or not len(ids):
            raise ValueError(f"{name} is empty: it needs ids, and at least one feature beside them")
        return cls(name, ids, columns)

    def vocabulary(self, axis: str) -> Vocabulary:
        """Return the ids, in the caller's order."""
        vocabulary, positions = Vocabulary.learn(self.ids, axis, self.name)
        for at in np.flatnonzero(np.bincount(positions) > 1)[:1]:
            raise ValueError(f"{self.name} describes id {vocabulary.ids[at]!r} more than once")
        return Vocabulary([vocabulary.ids[at] for at in positions], axis)


def _check_size(name: str, lines: int, width: int) -> None:
    if lines * width > _MOST_CELLS:
        raise ValueError(
            f"{name} comes to {lines:,} x {width:,} numbers, over the limit of {_MOST_CELLS:,}; "
            "reduce it first, with TruncatedSVD for instance"
        )


def _objects(column: nw.Series[Any]) -> Array:
    items = np.fromiter(column.to_list(), object, len(column))
    items[column.is_null().to_numpy().astype(bool)] = None
    return items


def _frame_ids(index: Any, columns: dict[Any, Array], id_name: Any, observed: Vocabulary) -> Array:
    """Return the ids, from a pandas index or else by taking their column out of `columns`."""
    if id_name is not None and id_name in columns:
        return columns.pop(id_name)
    first = next(iter(columns), None)
    if index is None:
        return columns.pop(first, np.empty(0))
    if columns and index.name is None and index.dtype.kind == "i":
        # An unnamed index of integers may be only the lines' numbers.
        with suppress(TypeError):
            items = {id_key(item): item for item in columns[first]}.values()
            matches = sum(item in observed for item in items)
            if len(items) == len(index) and 2 * matches > min(len(items), len(observed.ids)):
                return columns.pop(first)
    return index.to_numpy()


def _present(items: Array) -> Mask:
    if items.dtype.kind != "O":
        return items == items
    return np.array([item is not None and bool(np.all(item == item)) for item in items], bool)


def _numbers(items: Array, place: str) -> Floats:
    numbers, present = np.full(len(items), np.nan), _present(items)
    for at in np.flatnonzero(present) if items.dtype.kind not in "biuf" else ():
        if not _is_numeric(items[at]):
            raise TypeError(f"{place} holds numbers, but line {at} is {items[at]!r}")
    numbers[present] = items[present]
    for at in np.flatnonzero(np.isinf(numbers))[:1]:
        raise ValueError(f"{place} is infinite at line {at}; mark a missing feature with NaN")
    return numbers


def _is_numeric(item: Any) -> bool:
    return is_number(item) or isinstance(item, bool | np.bool_)


def _labels(item: Any, place: str) -> list[str]:
    labels = list(item) if isinstance(item, list | tuple | set | np.ndarray) else [item]
    if not all(isinstance(label, str) for label in labels):
        raise TypeError(f"{place} must hold all numbers, or text or lists of text; got {item!r}")
    return sorted(set(map(str, labels)))


@stored("feature_encoding", "names rules")
@dataclass(frozen=True, eq=False)
class Encoding:
    """The map from side features to numbers.

    Each feature's rule is its categories, or its mean and scale. A missing number is the mean.
    """

    names: list[Any]
    rules: list[list[str] | tuple[float, float]]

    @classmethod
    def of(cls, features: Features) -> "Encoding":
        rules: list[list[str] | tuple[float, float]] = []
        for name, items in features.columns.items():
            place, present = f"{features.name} column {name!r}", items[_present(items)]
            if not len(present):
                rules.append((0.0, np.inf))
            elif _is_numeric(present[0]):
                numbers = _numbers(items, place)[:, None]
                (mean,), (scale,) = moments(numbers, np.isnan(numbers))
                rules.append((float(mean), float(scale or np.inf)))
            else:
                counts = Counter(label for item in present for label in _labels(item, place))
                common = sorted(counts, key=lambda label: (-counts[label], label))
                rules.append([label for label in common[:_MOST_CATEGORIES] if counts[label] > 1])
        return cls(list(features.columns), rules)

    @property
    def width(self) -> int:
        return sum(len(rule) if isinstance(rule, list) else 1 for rule in self.rules)

    def __call__(self, features: Features) -> Floats:
        if set(features.columns) != set(self.names):
            raise ValueError(
                f"{features.name} has the columns {list(features.columns)}, but the fit had "
                f"{self.names}"
            )
        _check_size(features.name, len(features.ids), self.width)
        out, start = np.zeros((len(features.ids), self.width)), 0
        for name, rule in zip(self.names, self.rules, strict=True):
            items, place = features.columns[name], f"{features.name} column {name!r}"
            if isinstance(rule, tuple):
                out[:, start] = np.nan_to_num((_numbers(items, place) - rule[0]) / rule[1])
                start += 1
                continue
            places = {label: start + at for at, label in enumerate(rule)}
            for line in np.flatnonzero(_present(items)):
                labels = _labels(items[line], place)
                out[line, [places[label] for label in labels if label in places]] = _MARK
            start += len(rule)
        return out

    def by_position(self, features: Features | None, vocabulary: Vocabulary) -> Floats:
        """Encode a row for each id of `vocabulary`, and one of zeros for an unseen id."""
        out = np.zeros((len(vocabulary.ids) + 1, self.width))
        if features is not None:
            positions = vocabulary.positions(features.ids, features.name)
            out[positions[positions >= 0]] = self(features)[positions >= 0]
        return out
