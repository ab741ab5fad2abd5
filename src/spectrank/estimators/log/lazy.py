"""A log in a Dask frame: its ids are counted and coded, and its pairs answered, on the workers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from ...checks import Array
from ...errors import logger

from ...cluster import clients  # isort: skip  # It says how to install what follows.

import dask
import dask.dataframe as dd
import distributed
import numpy as np
import pandas as pd

from ... import checks
from ...checks import Floats, Integers, Numbers
from ...cluster.shuffle import CHANGED, COLUMNS, Census, checksums, shuffled
from ...cluster.tasks import merged
from ...errors import collected_warnings
from ...tables.ids import Id, Vocabulary, id_array, id_columns, is_lazy
from .observations import CodedEntries, in_memory

_AXES = "row", "column"


def _frame(data: Any) -> Any:
    return data if hasattr(data, "map_partitions") else dd.from_dask_array(data)


def pairs_frame(pairs: Any) -> Any:
    pairs = _frame(pairs)
    if pairs.ndim != 2 or len(pairs.columns) != 2:
        names = list(pairs.columns) if pairs.ndim == 2 else [pairs.name]
        raise ValueError(f"pairs must have two columns, row id and column id; got {names}")
    return pairs


def _ones(pairs: Any) -> Any:
    return pd.Series(1.0, pairs.index)


def lazy_ones(pairs: Any) -> Any:
    """Return a series of ones, or None if the frame has values as a third column."""
    frame = _frame(pairs)
    is_valued = frame.ndim == 2 and len(frame.columns) == 3
    return None if is_valued else frame.map_partitions(_ones, meta=(None, float))


def header(pairs: Any) -> Any:
    """Return an empty frame with the same names."""
    return pd.DataFrame(columns=pairs.columns)


def _series(name: str, data: Any, pairs: Any) -> Any:
    if not is_lazy(data):
        raise TypeError(
            f"pairs is a Dask frame, so {name} must be a Dask series; got {type(data).__name__}"
        )
    if (data := _frame(data)).ndim == 2 and len(data.columns) == 1:
        data = data[data.columns[0]]
    if data.npartitions != pairs.npartitions:
        raise ValueError(
            f"pairs has {pairs.npartitions:,} partitions and {name} has {data.npartitions:,}; "
            "take both from one frame"
        )
    return data


def _with_weight(pairs: Any, values: Any, weights: Any, indexed: bool) -> Any:
    return pairs[np.asarray(weights) > 0]


class LazyEntries(NamedTuple):
    """A log as a Dask frame of id pairs, and series of values and any weights, parted alike."""

    pairs: Any
    values: Any
    weights: Any
    indexed: bool
    """This says whether both came with an index, which must then agree."""

    @classmethod
    def of(cls, pairs: Any, values: Any, weights: Any = None) -> "LazyEntries":
        if values is None:
            if (frame := _frame(pairs)).ndim != 2 or len(frame.columns) != 3:
                raise ValueError(
                    "a Dask frame that comes without values must have three columns: row id, "
                    "column id and value"
                )
            pairs, values = frame.iloc[:, [0, 1]], frame[frame.columns[2]]
        given = [pairs, values] if weights is None else [pairs, values, weights]
        indexed = all(hasattr(each, "index") for each in given)
        values = _series("values", values, pairs := pairs_frame(pairs))
        weights = None if weights is None else _series("sample_weight", weights, pairs)
        return cls(pairs, values, weights, indexed)

    def observed_pairs(self) -> Any:
        """Return the pairs whose weights are not zero."""
        return self.pairs if self.weights is None else self.mapped(_with_weight, meta=self.pairs)

    def mapped(self, function: Callable[..., Any], *arguments: Any, meta: Any) -> Any:
        options = {"align_dataframes": False, "enforce_metadata": False, "clear_divisions": True}
        return dd.map_partitions(function, *self, *arguments, meta=meta, **options)


@contextmanager
def _in_partition(info: dict[str, Any]) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"in partition {info['number']}, {error}") from None


def _distinct(column: Any) -> tuple[Array, Integers]:
    """Return the ids in the form that `id_columns` gives, and each entry's index among them."""
    if column.dtype == object and pd.api.types.infer_dtype(column) == "datetime":
        # Unlike Python's times, these tell apart the two hours that share a name.
        column = pd.Series(list(map(pd.Timestamp, column)), dtype=object)
    codes, ids = pd.factorize(column)
    return id_array(pd.Series(ids, dtype=ids.dtype)), codes


def _holds_only_ids(kind: Any) -> bool:
    if isinstance(kind, pd.CategoricalDtype):
        return kind.categories.inferred_type in ("integer", "string")
    return kind.kind in "iu" or isinstance(kind, pd.StringDtype)


def _checked(pairs: Any, values: Any, weights: Any, indexed: bool) -> tuple[Any, Floats, Any]:
    """Return a partition's pairs, values and any weights, without the lines of weight zero."""
    for name, series in ("values", values), ("sample_weight", weights):
        if series is not None and (
            len(pairs) != len(series) or (indexed and not pairs.index.equals(series.index))
        ):
            raise ValueError(f"pairs and {name} have different lines; take both from one frame")
    if not len(pairs):
        return pairs, np.empty(0), None if weights is None else np.empty(0)
    if pairs.isna().any(axis=None) or not all(map(_holds_only_ids, pairs.dtypes)):
        for axis, ids in zip(_AXES, id_columns(pairs), strict=True):
            Vocabulary.learn(ids, axis)
    numbers = checks.finite_vector("values", values)
    if np.abs(numbers).max() > 1:  # Whether they are too small depends on the other partitions.
        checks.summable("values", numbers)
    if weights is None:
        return pairs, numbers, None
    if (weights := checks.finite_vector("sample_weight", weights)).any():
        checks.weights("sample_weight", weights, numbers.shape)
    return pairs[weights > 0], numbers[weights > 0], weights[weights > 0]


class _Tally(NamedTuple):
    """Some distinct ids, with the number of entries of each and the sum of their checksums."""

    ids: Array
    counts: Numbers
    checksums: Numbers

    @classmethod
    def of(cls, ids: Array, codes: Integers, counts: Any, sums: Floats) -> "_Tally":
        return cls(ids, np.bincount(codes, counts, len(ids)), np.bincount(codes, sums, len(ids)))


def _tallies(
    pairs: Any, values: Any, weights: Any, indexed: bool, partition_info: Any = None
) -> list[_Tally]:
    with _in_partition(partition_info):
        pairs, values, weights = _checked(pairs, values, weights, indexed)
        sums = checksums(values, weights)
        return [_Tally.of(*_distinct(pairs.iloc[:, side]), None, sums) for side in (0, 1)]


def _joined(parts: list[list[_Tally]]) -> list[_Tally]:
    joined = []
    for side in zip(*([part for part in parts if len(part[0].ids)] or parts), strict=True):
        ids, *figures = zip(*side, strict=True)
        if len({part.dtype for part in ids}) > 1:  # NumPy would round integers, or spell them.
            ids = tuple(pd.Index(part).to_numpy(object) for part in ids)
        codes, distinct = pd.factorize(np.concatenate(ids))
        joined.append(_Tally.of(distinct, codes, *map(np.concatenate, figures)))
    return joined


_indexing = threading.Lock()  # An index builds its hash table on first use, with no lock.


class _Coder:
    """The map from a partition's column of ids to their positions in the vocabulary."""

    def __init__(self, ids: Array, positions: Integers) -> None:
        self._ids, self._positions = pd.Index(ids, dtype=ids.dtype), positions

    def __call__(self, column: Any) -> Integers:
        ids, codes = _distinct(column)
        with _indexing:
            found = self._ids.get_indexer(pd.Index(ids, dtype=ids.dtype))
        if min(found.min(initial=0), codes.min(initial=0)) < 0:
            raise ValueError(CHANGED)
        return self._positions[found][codes]


def _coded(pairs: Any, values: Any, weights: Any, _: bool, coders: list[_Coder]) -> Any:
    values, extra = np.asarray(values, np.float64), {}
    if weights is not None:
        weights = np.asarray(weights, np.float64)
        pairs = pairs[weights > 0]
        values = values[weights > 0]
        extra = {"weight": weights[weights > 0]}
    rows, cols = (coder(pairs.iloc[:, side]) for side, coder in enumerate(coders))
    return pd.DataFrame(dict(zip(COLUMNS, (rows, cols, values), strict=True)) | extra, copy=False)


def _once(value: Any) -> Any:
    """Wrap `value` as one task, however many partitions need it."""
    return dask.delayed(value, traverse=False, pure=False)


@contextmanager
def on_workers(lazy: LazyEntries) -> Iterator[CodedEntries]:
    """Give the entries, on the current cluster. With no client, this process takes them all."""
    if (client := clients.current_client()) is None:
        pairs, values, weights = dask.compute(lazy.pairs, lazy.values, lazy.weights)
        _checked(pairs, values, weights, lazy.indexed)
        yield in_memory(pairs, values, weights)
        return
    with clients.driving(client):
        clients.check_workers(client)
        logger.info("reading the ids of %d partitions", lazy.pairs.npartitions)
        counting = lazy.mapped(_tallies, meta=(None, object))
        tallies = merged(client, distributed.futures_of(client.persist(counting)), _joined)
        if not len(tallies[0].ids):
            raise ValueError("there are no observations to fit")
        vocabularies, coders, censuses = [], [], []
        for axis, (ids, counts, sums) in zip(_AXES, tallies, strict=True):
            vocabulary, positions = Vocabulary.learn(ids, axis)
            vocabularies.append(vocabulary)
            coders.append(_Coder(ids, positions))
            counts, sums = np.bincount(positions, counts), np.bincount(positions, sums)
            censuses.append(Census(counts.astype(np.int64), sums))
        logger.info("shuffling %d entries", censuses[0].counts.sum())
        meta = COLUMNS if lazy.weights is None else COLUMNS | {"weight": "float64"}
        entries = shuffled(client, lazy.mapped(_coded, _once(coders), meta=meta), censuses)
        checks.summable("(min, max)", np.array(entries.extent))
        yield CodedEntries(entries, *vocabularies)


def _answers(pairs: Any, ask: Any, names: list[str], partition_info: Any = None) -> Any:
    with _in_partition(partition_info), collected_warnings() as caught:
        answers = np.atleast_2d(ask(pairs))
    for message, category in caught:  # This reaches the client.
        distributed.warn(f"in partition {partition_info['number']}, {message}", category)
    return pd.DataFrame(dict(zip(names, answers, strict=True)), pairs.index)


def answered(pairs: Any, ask: Callable[[Any], Any], names: list[str], kind: type) -> list[Any]:
    """Return a lazy series for each array that `ask` gives of a partition."""
    columns = dict.fromkeys(names, kind())
    meta = pairs.map_partitions(lambda part: part.iloc[:, :0].assign(**columns))
    frame = pairs.map_partitions(partial(_answers, names=names), _once(ask), meta=meta)
    return [frame[name] for name in names]


def _of_rows(pairs: Any, asked: tuple[Vocabulary, int], partition_info: Any = None) -> Any:
    with _in_partition(partition_info):
        found = asked[0].positions(id_columns(pairs)[0], "seen")
    return pairs[(found >= 0) & (found < asked[1])]


def pairs_of_rows(pairs: Any, known: Vocabulary, asked: list[Id]) -> Any:
    """Return the pairs of the `asked` rows. Only these come to the client."""
    pairs = pairs_frame(pairs)
    wanted = replace(known, ids=asked).extended(known.examples())
    return pairs.map_partitions(_of_rows, _once((wanted, len(asked))), meta=pairs).compute()
