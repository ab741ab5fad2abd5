"""A log in a Dask frame: its ids are counted and coded, and its pairs answered, on the workers."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

from ...checks import Array
from ...errors import logger

from ...cluster import clients  # isort: skip  # It says how to install what follows.

import dask
import dask.dataframe as dd
import distributed
import narwhals as nw
import numpy as np
import pandas as pd

from ... import checks
from ...checks import Floats, Integers, Numbers
from ...cluster.shuffle import CHANGED, COLUMNS, Census, checksums, shuffled
from ...cluster.tasks import merged
from ...errors import collected_warnings
from ..columns.ids import Id, Vocabulary, id_columns, is_lazy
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


def header(pairs: Any) -> Any:
    """Return an empty frame with the same names."""
    return pd.DataFrame(columns=pairs.columns)


class LazyEntries(NamedTuple):
    """A log as a Dask frame of id pairs and a Dask series of values, partitioned alike."""

    pairs: Any
    values: Any
    indexed: bool
    """This says whether both came with an index, which must then agree."""

    @classmethod
    def of(cls, pairs: Any, values: Any) -> "LazyEntries":
        if values is None:
            if (frame := _frame(pairs)).ndim != 2 or len(frame.columns) != 3:
                raise ValueError(
                    "a Dask frame that comes without values must have three columns: row id, "
                    "column id and value"
                )
            return cls(frame.iloc[:, [0, 1]], frame[frame.columns[2]], True)
        if not is_lazy(values):
            raise TypeError(
                f"pairs is a Dask frame, so values must be a Dask series; got "
                f"{type(values).__name__}"
            )
        indexed = hasattr(pairs, "index") and hasattr(values, "index")
        pairs, values = pairs_frame(pairs), _frame(values)
        if values.ndim == 2 and len(values.columns) == 1:
            values = values[values.columns[0]]
        if values.npartitions != pairs.npartitions:
            raise ValueError(
                f"pairs has {pairs.npartitions:,} partitions and values has "
                f"{values.npartitions:,}; take both from one frame"
            )
        return cls(pairs, values, indexed)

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
    codes, ids = pd.factorize(column)
    return nw.from_native(pd.Series(ids, dtype=ids.dtype), series_only=True).to_numpy(), codes


def _holds_only_ids(kind: Any) -> bool:
    if isinstance(kind, pd.CategoricalDtype):
        return kind.categories.inferred_type in ("integer", "string")
    return kind.kind in "iu" or isinstance(kind, pd.StringDtype)


def _checked(pairs: Any, values: Any, indexed: bool) -> Floats:
    if len(pairs) != len(values) or (indexed and not pairs.index.equals(values.index)):
        raise ValueError("pairs and values have different lines; take both from one frame")
    if not len(pairs):
        return np.empty(0)
    if pairs.isna().any(axis=None) or not all(map(_holds_only_ids, pairs.dtypes)):
        for axis, ids in zip(_AXES, id_columns(pairs), strict=True):
            Vocabulary.learn(ids, axis)
    numbers = checks.finite_vector("values", values)
    if np.abs(numbers).max() > 1:  # Whether they are too small depends on the other partitions.
        checks.summable("values", numbers)
    return numbers


class _Tally(NamedTuple):
    """Some distinct ids, with the number of entries of each and the sum of their checksums."""

    ids: Array
    counts: Numbers
    checksums: Numbers

    @classmethod
    def of(cls, ids: Array, codes: Integers, counts: Any, sums: Floats) -> "_Tally":
        return cls(ids, np.bincount(codes, counts, len(ids)), np.bincount(codes, sums, len(ids)))


def _tallies(pairs: Any, values: Any, indexed: bool, partition_info: Any = None) -> list[_Tally]:
    with _in_partition(partition_info):
        sums = checksums(_checked(pairs, values, indexed))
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


def _coded(pairs: Any, values: Any, _: bool, coders: list[_Coder]) -> Any:
    rows, cols = (coder(pairs.iloc[:, side]) for side, coder in enumerate(coders))
    columns = rows, cols, np.asarray(values, np.float64)
    return pd.DataFrame(dict(zip(COLUMNS, columns, strict=True)), copy=False)


def _once(value: Any) -> Any:
    """Wrap `value` as one task, however many partitions need it."""
    return dask.delayed(value, traverse=False, pure=False)


@contextmanager
def on_workers(lazy: LazyEntries) -> Iterator[CodedEntries]:
    """Give the entries, on the current cluster. With no client, this process takes them all."""
    if (client := clients.current_client()) is None:
        pairs, values = dask.compute(lazy.pairs, lazy.values)
        _checked(pairs, values, lazy.indexed)
        yield in_memory(pairs, values)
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
        entries = shuffled(client, lazy.mapped(_coded, _once(coders), meta=COLUMNS), censuses)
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
    pairs, wanted = pairs_frame(pairs), Vocabulary(asked, known.axis).extended(known.examples())
    return pairs.map_partitions(_of_rows, _once((wanted, len(asked))), meta=pairs).compute()
