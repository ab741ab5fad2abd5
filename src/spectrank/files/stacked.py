"""Several imputations of a table in one long file, as R's `mice::as.mids` reads it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ..checks import Floats
from ..errors import warn
from ..tables.text.arrow import flags, is_text
from ..wording import listing
from .formats.grid import with_nulls
from .gaps import with_empty_gaps
from .sheet import Sheet
from .writing import Target

_KEYS = [".imp", ".id"]


def check_stackable(target: Target, sheet: Sheet, imputations: int) -> None:
    """Refuse a table that the target cannot hold in long form."""
    for name in _KEYS:
        if name in sheet.names:
            raise ValueError(f"cannot write {target.path}: {sheet.name} has a column {name!r}")
    target.check([*sheet.names, *_KEYS], sheet.columns, (imputations + 1) * len(sheet))


def stacked_bytes(
    target: Target,
    sheet: Sheet,
    columns: list[int],
    copies: Iterable[Floats],
    levels: dict[int, Any],
) -> bytes:
    """Return the `copies` of the modelled `columns` one below another, with the sheet's others.

    The first copy is the table with its gaps, and has 0 in `.imp`. `.id` numbers the rows from 1.
    Numbers are plain, whatever their notation in the sheet. A column in `levels` holds codes.
    Every gap is an empty cell, so that a reader need take no word for one.
    """
    numbers = np.concatenate(list(copies))
    imputation, rows = np.divmod(np.arange(len(numbers)), len(sheet))
    cells: dict[int, Any] = {
        at: pa.array(numbers[:, k], from_pandas=True) for k, at in enumerate(columns)
    }
    for at, examples in levels.items():
        if sheet.grid.kind == "text":  # Its separator may have left spaces.
            examples = pc.utf8_trim_whitespace(examples)
        cells[at] = examples.take(cells[at].cast(pa.int64()))
    numeric = [at for at in columns if at not in levels]
    others = sorted(set(range(len(sheet.names))) - set(columns))
    for at, column in with_empty_gaps(sheet, others, numeric).items():
        cells[at] = column.take(rows)
    is_filled = np.isnan(numbers[: len(sheet)]) & ~np.isnan(numbers[-len(sheet) :])
    filled = {at: np.flatnonzero(is_filled[:, k]) for k, at in enumerate(columns)}
    for at, is_outdated in sheet.grid.outdated(sheet.body, filled).items():
        is_drawn = np.isin(rows, filled.get(at, []))
        cells[at] = with_nulls(cells[at], is_outdated[rows] & ~is_drawn)
    if target.kind == "text":
        _warn_of_na(target, {sheet.names[at]: column for at, column in cells.items()})
    keys = [pa.array(imputation), pa.array(rows + 1)]
    return target.new_table([*_KEYS, *sheet.names], [*keys, *map(cells.get, sorted(cells))])


def _warn_of_na(target: Target, columns: dict[str, Any]) -> None:
    """Warn of a level that R and pandas would take for a gap, whether it is quoted or not."""
    names = [
        name
        for name, cells in columns.items()
        if is_text(cells.type) and flags(pc.equal(cells, "NA")).any()
    ]
    if names:
        remedy = (
            'read it with na.strings = "" in R, or keep_default_na=False, na_values="" in pandas'
        )
        warn(f"'NA' is no gap in {listing(names)} of {target.path}; {remedy}", UserWarning)
