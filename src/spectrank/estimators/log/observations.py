"""A caller's log and side features, checked and put in order."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils.validation import column_or_1d

from ... import checks
from ...checks import Array, Floats
from ...operators import Entries
from ...operators.terms.observed import InMemory, Observed
from ..columns.ids import Vocabulary, id_columns
from .features import Encoding, Features


def observations(pairs: Any, values: Any) -> tuple[Array, Array, Floats]:
    """Return the row ids, the column ids and the values."""
    if scipy.sparse.issparse(pairs):
        if values is not None or pairs.ndim != 2:
            raise ValueError("a sparse matrix must have two dimensions and come without values")
        stored = pairs.tocoo()
        row_ids, col_ids, values = stored.row, stored.col, stored.data
        for at in np.flatnonzero(~np.isfinite(values))[:1]:
            place = f"row {row_ids[at]}, column {col_ids[at]}"
            raise ValueError(f"the value at {place} is {values[at]}; every value must be finite")
    else:
        if values is None:
            raise ValueError(
                "fit requires y to be passed, but the target y is None: give the values with "
                "the pairs, or a sparse matrix alone. For a table with NaN, use LowRankImputer"
            )
        row_ids, col_ids = id_columns(pairs)
    if np.asarray(values).shape[1:] == (1,) and not np.ma.is_masked(values):
        values = column_or_1d(values, warn=True)
    values = checks.finite_vector("values", values)
    if len(values) != len(row_ids):
        raise ValueError(f"pairs and values differ in length: {len(row_ids)} and {len(values)}")
    if len(values):
        checks.summable("values", values)
    return row_ids, col_ids, values


class CodedEntries(NamedTuple):
    """A log's entries by row and column position, and the ids at those positions."""

    entries: Observed
    rows: Vocabulary
    cols: Vocabulary


def in_memory(pairs: Any, values: Any) -> CodedEntries:
    row_ids, col_ids, values = observations(pairs, values)
    if not len(values):
        raise ValueError("there are no observations to fit")
    by_row, rows = Vocabulary.learn(row_ids, "row")
    by_col, cols = Vocabulary.learn(col_ids, "column")
    op = Entries(rows, cols, (len(by_row.ids), len(by_col.ids)))
    return CodedEntries(InMemory(op, values), by_row, by_col)


class DescribedIds(NamedTuple):
    """The ids with entries and then those with features alone, and their encoded features."""

    vocabulary: Vocabulary
    encoding: Encoding
    numbers: Floats
    """These are the encoded features, of shape (ids, features)."""


def described(
    observed: Vocabulary, name: str, source: Any, id_name: Any, encoding: Encoding | None = None
) -> DescribedIds:
    """Read the side features `source`, called `name`. With no `encoding`, one is learned."""
    if source is None:
        encoding = encoding or Encoding([], [])
        return DescribedIds(observed, encoding, encoding.by_position(None, observed))
    features = Features.read(name, source, id_name, observed)
    listed = features.vocabulary(observed.axis)
    if encoding is None and not any(item in observed for item in listed.ids):
        raise ValueError(
            f"{name} describes none of the {observed.axis} ids: it has {listed.ids[0]!r}, of type "
            f"{type(listed.ids[0]).__name__}, where they have {observed.ids[0]!r}, of type "
            f"{type(observed.ids[0]).__name__}"
        )
    vocabulary, encoding = observed.extended(listed.ids), encoding or Encoding.of(features)
    return DescribedIds(vocabulary, encoding, encoding.by_position(features, vocabulary))
