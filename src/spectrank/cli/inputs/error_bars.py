"""The weights that a file of error bars gives to a table or an array."""

import numpy as np

from ... import checks
from ...checks import Floats
from ...files.formats.arrays import read_array
from ...files.sheet import Sheet
from ...files.source import Source
from ...tables.text.arrow import as_text
from ...tables.text.spellings import loose
from ...wording import listing
from ..job import Job
from .table import WideTable

_EXACT = 0.01  # An error of 0 is taken for this much of the least other one.
_NO_ERROR = "is no error bar, but its cell has a value; give a number of at least 0"


def _precisions(errors: Floats) -> Floats:
    """Return 1 / errors^2 for errors that are at least 0, and 0 for NaN."""
    least = errors.min(where=errors > 0, initial=np.inf)
    exact = _EXACT * least if np.isfinite(least) else 1.0
    return np.nan_to_num(np.maximum(errors, exact) ** -2.0, posinf=np.inf)


def _matching(values: Sheet, errors: Sheet, column: int) -> int | None:
    """Return where `errors` has a column: by its name, or else by position if either has none."""
    if not (values.has_header and errors.has_header):
        if len(errors.names) != len(values.names):
            raise ValueError(
                f"{errors.name} has {len(errors.names):,} columns and {values.name} has "
                f"{len(values.names):,}; with no header to match them by, they must agree"
            )
        return column
    if errors.names == values.names:
        return column
    return errors.position(name) if errors.find(name := values.names[column]) else None


def _check_order(table: WideTable, errors: Sheet) -> None:
    """Refuse rows in another order, as far as a column of labels in both files can show it."""
    values = table.sheet
    if len(errors) != len(values):
        raise ValueError(
            f"{errors.name} has {len(errors):,} rows and {values.name} has {len(values):,}; "
            "--errors needs a row for each"
        )
    for at in range(len(values.names)):
        if (
            at in table.columns
            or not values.has_header
            or (own := _matching(values, errors, at)) is None
        ):
            continue
        ours, theirs = (
            list(map(loose, as_text(cells).to_pylist()))
            for cells in (values.columns[at], errors.columns[own])
        )
        if ours != theirs and sorted(ours) == sorted(theirs):
            row = next(k for k, (a, b) in enumerate(zip(ours, theirs, strict=True)) if a != b)
            problem = f"is {values.cell(row, at)!r} in {values.name}; put the rows in one order"
            raise errors.fault(row, own, problem)


def table_weights(job: Job, source: Source, table: WideTable) -> Floats:
    """Return the weights of a table's modelled cells. A column with no errors has equal ones."""
    errors = Sheet.read(source, job.reading, wide=True).with_gap_word()
    weights = np.ones(table.plain.numbers.shape)
    if len(errors) > len(table.sheet):
        summaries = table.sheet.passed_over.get("summaries", [])
        errors = errors.only(~np.isin(errors.row_numbers, summaries))
    _check_order(table, errors)
    found, absent = list[str](), list[str]()
    for index, (at, parsed) in enumerate(table.columns.items()):
        own, seen = _matching(table.sheet, errors, at), ~np.isnan(parsed.values)
        sizes = np.full(len(seen), np.nan)
        if own is not None:
            sizes = errors.checked(own, errors.parsed(own), "leave the column out").values
        if own is None or np.isnan(sizes).all():
            absent.append(table.sheet.names[at])
            continue
        for row in np.flatnonzero(seen & ~(sizes >= 0))[:1].tolist():
            raise errors.fault(row, own, _NO_ERROR)
        weights[:, index] = _precisions(np.where(seen, sizes, np.nan))
        found.append(table.sheet.names[at])
    if not found:
        raise ValueError(
            f"{errors.name} has errors for none of {listing(absent)}; give its columns those names"
        )
    others = f"; {listing(absent)} had none" if absent else ""
    job.lines.append(f"weighted {listing(found)} by the errors in {errors.name}{others}")
    job.facts["weighted"] = found
    return weights


def array_weights(job: Job, source: Source, array: Floats) -> Floats:
    """Return the weights of an array's cells."""
    if source.kind != "npy":
        raise ValueError(f"the errors of an array must be a .npy array, but {source.name} is not")
    if (errors := read_array(source)).shape != array.shape:
        raise ValueError(
            f"{source.name} has shape {errors.shape}, but the values have {array.shape}"
        )
    seen = ~np.isnan(array)
    if (bad := seen & ~((errors >= 0) & (errors < np.inf))).any():
        place, at = checks.first_place(source.name, bad)
        raise ValueError(f"{place}: {errors[at]:g} {_NO_ERROR}")
    job.lines.append(f"weighted the values by the errors in {source.name}")
    return _precisions(np.where(seen, errors.astype(float), np.nan))
