"""A caller's log and side features, checked and put in order."""

from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils.validation import column_or_1d

from ... import checks
from ...checks import Array, Floats
from ...errors import warn
from ...losses import Loss
from ...operators import Entries
from ...operators.terms.observed import InMemory, Observed
from ...tables.ids import Vocabulary, id_columns
from .features import Encoding, Features


def observations(
    pairs: Any, values: Any, weights: Any = None
) -> tuple[Array, Array, Floats, Floats | None]:
    """Return the row ids, the column ids, the values and any weights, which are all positive."""
    if scipy.sparse.issparse(pairs):
        if values is not None or pairs.ndim != 2:
            raise ValueError("a sparse matrix must have two dimensions and come without values")
        stored = stored_entries(pairs)
        row_ids, col_ids, values = stored.row, stored.col, stored.data
        for at in np.flatnonzero(~np.isfinite(values))[:1]:
            place = f"row {row_ids[at]}, column {col_ids[at]}"
            raise ValueError(f"the value at {place} is {values[at]}; every value must be finite")
        if scipy.sparse.issparse(weights):
            if weights.shape != pairs.shape:
                raise ValueError(f"sample_weight has shape {weights.shape}, not {pairs.shape}")
            weights = scipy.sparse.csr_array(weights)[row_ids, col_ids]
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
    if weights is None:
        return row_ids, col_ids, values, None
    weights = checks.weights("sample_weight", weights, values.shape)
    kept = slice(None) if weights.all() else weights > 0
    return row_ids[kept], col_ids[kept], values[kept], weights[kept]


def stored_entries(matrix: Any) -> Any:
    """Return a sparse matrix as COO, with a warning if its format may have added zeros."""
    if matrix.format == "bsr" and matrix.blocksize != (1, 1) and not matrix.data.all():
        warn(
            "a BSR matrix pads its blocks with zeros, and these count as observed; build it as CSR "
            "or COO, or drop them with tocsr() and eliminate_zeros()",
            UserWarning,
        )
    return matrix.tocoo()


def check_support(loss: Loss | None, entries: Observed, rows: Vocabulary, cols: Vocabulary) -> None:
    """Refuse a value that the loss cannot take, naming its ids."""
    if loss is not None and loss.outside(np.array(entries.extent)).any():
        outside = entries.where(lambda cells: loss.outside(cells.values))
        first = outside.reduced(lambda cells: cells.take(np.zeros(1, int)), lambda parts: parts[0])
        place = f"the value at row {rows.ids[first.rows[0]]!r}, column {cols.ids[first.cols[0]]!r}"
        loss.check_values(first.values, lambda _: place)


class CodedEntries(NamedTuple):
    """A log's entries by row and column position, and the ids at those positions."""

    entries: Observed
    rows: Vocabulary
    cols: Vocabulary


def in_memory(pairs: Any, values: Any, weights: Any = None) -> CodedEntries:
    row_ids, col_ids, values, weights = observations(pairs, values, weights)
    if not len(values):
        raise ValueError("there are no observations to fit")
    by_row, rows = Vocabulary.learn(row_ids, "row")
    by_col, cols = Vocabulary.learn(col_ids, "column")
    op = Entries(rows, cols, (len(by_row.ids), len(by_col.ids)))
    return CodedEntries(InMemory(op, values, weights), by_row, by_col)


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
