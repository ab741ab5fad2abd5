"""The columns that name each row's cluster: as the caller gives them, or as the table shows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..checks import Floats, Integers
from ..selection.copies import copied_rows
from ..tables.frames import Table
from ..tables.groups import label_rows
from ..tables.kinds import GAP
from ..tables.native.index import column_of, index_levels, position_of
from ..tables.native.levels import distinct_items
from ..tables.native.missing import declared_codes, is_code
from ..tables.roles.clusters import IdColumn, find_clusters
from ..tables.roles.codes import has_few_levels
from ..tables.text.usual_gaps import USUAL_GAPS

_FIRST_ROWS = 100  # They show that most columns are not whole numbers.


def _read_ids(table: Table, key: Any, missing: Any) -> Integers:
    """Return a code for each row's item in a column or a level of the index, or else `GAP`."""
    items, codes = distinct_items(column_of(table.source, key, "group"))
    at = position_of(table.source, key)
    marks = [] if at is None else declared_codes(missing, table.all_names).get(at, [])

    def is_gap(item: Any) -> bool:
        is_word = isinstance(item, str) and item.strip().lower() in {"", *USUAL_GAPS}
        return is_word or is_code(item, marks)

    return np.where(np.isin(codes, [k for k, item in enumerate(items) if is_gap(item)]), GAP, codes)


def label_clusters(table: Table, keys: Sequence[Any], missing: Any) -> Integers | None:
    """Label each row's cluster by its items in the `keys`. A row that lacks one is on its own."""
    return label_rows([_read_ids(table, key, missing) for key in keys]) if keys else None


def notice_clusters(table: Table, ignored: set[int], missing: Any) -> tuple[Table, list[Any]]:
    """Return the key of any column that names clusters, and the table as a model is to take it.

    A category that does so is no longer modelled, if it has many small levels and nothing to fill.
    """
    modelled = table.modelled
    left = sorted(set(range(len(table.all_names))) - {*modelled, *ignored})
    keys = [table.all_names[at] for at in left]
    keys += [key for key in index_levels(table.source) if key is not None and key not in keys]
    candidates = [IdColumn(_as_labels(_read_ids(table, key, missing))) for key in keys]
    width = len(table.positions)
    for k, codes in enumerate(table.codes.T):
        candidates.append(IdColumn(_as_labels(codes), width + k))
    is_whole = ~(table.numbers[:_FIRST_ROWS] % 1 > 0).any(axis=0)
    whole = sorted(
        np.flatnonzero(is_whole).tolist(), key=lambda k: np.isnan(table.numbers[:, k]).sum()
    )
    candidates += [IdColumn(table.numbers[:, k], k) for k in whole]
    found = _search(table, candidates)
    if found is None:
        return table, []
    labels, variable = candidates[found]
    if variable is None:
        return table, [keys[found]]
    at = modelled[variable]
    if variable >= width and not np.isnan(labels).any() and not has_few_levels(labels):
        categories = {k: kind for k, kind in table.categories.items() if k != at}
        table = replace(
            table, codes=np.delete(table.codes, variable - width, 1), categories=categories
        )
    return table, [table.all_names[at]]


def _as_labels(codes: Integers) -> Floats:
    return np.where(codes < 0, np.nan, codes)


def _search(table: Table, candidates: list[IdColumn]) -> int | None:
    """Search all the rows and, if that finds clusters among copied rows, the originals alone."""
    found = find_clusters(candidates, table.numbers, table.codes)
    if found is None or not (copies := copied_rows(table.numbers, table.codes)).any():
        return found
    originals = [each._replace(labels=each.labels[~copies]) for each in candidates]
    return find_clusters(originals, table.numbers[~copies], table.codes[~copies])
