"""MatrixMarket and SciPy .npz files. Ids are positions from 0, and a stored zero is a value."""

import io
import re
import zipfile
import zlib
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.io
import scipy.sparse

from ...estimators.log.observations import stored_entries
from ..source import Source, damaged
from .arrays import check_arrays
from .grid import Body, Change, Grid

_PREAMBLE = re.compile(rb"(?:\s*+%.*+)++\s*+.*+")  # The comments, and the line of sizes.
_REAL = rb"[-+]?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?|(?i:inf|infinity|nan))"


class SparseGrid(Grid):
    """A log of the entries or, if `wide`, a table whose gaps are the cells that are not stored."""

    kind = "sparse"

    def __init__(self, source: Source, wide: bool) -> None:
        matrix = _market(source) if source.kind == "mtx" else _archived(source)
        if matrix.ndim != 2 or matrix.dtype.kind == "c":
            raise ValueError(f"{source.name} must hold a matrix of real numbers")
        values, (height, width) = matrix.data.astype(float), matrix.shape
        for at in np.flatnonzero(~np.isfinite(values))[:1]:
            place = f"row {matrix.row[at]}, column {matrix.col[at]} (counting from 0)"
            raise ValueError(f"{source.name}, {place}: the value is {values[at]}")
        self.facts = {"format": source.kind, "shape": [int(height), int(width)]}
        self.description = f"a sparse {height:,} x {width:,} matrix"
        if wide:
            self._columns = _dense(source, matrix, values)
            self.names = [str(column + 1) for column in range(width)]
        else:
            self._columns = [matrix.row.astype(np.int64), matrix.col.astype(np.int64), values]
            self.names = ["row", "column", "value"]
            self.description += ", whose ids are the positions from 0"

    def body(self, first: int, width: int) -> Body:
        return Body(list(map(pa.array, self._columns)), np.arange(len(self._columns[0])))

    def edited(self, body: Body, header: int | None, changes: list[Change]) -> bytes:
        raise ValueError("a sparse matrix is read, but never written")


def _dense(source: Source, matrix: Any, values: Any) -> list[Any]:
    height, width = map(int, matrix.shape)
    source.limits.check(source.name, columns=width, cells=height * width)
    table = np.full((width, height), np.nan)
    table[matrix.col, matrix.row] = values
    if not table.size or np.count_nonzero(~np.isnan(table)) < len(values):
        problem = "stores a cell twice, which only fit can take" if table.size else "has no cells"
        raise ValueError(f"{source.name} {problem}")
    return list(table)


def _market(source: Source) -> Any:
    try:
        _, _, entries, form, field, _ = scipy.io.mminfo(io.BytesIO(source.data))
    except (ValueError, OverflowError) as error:
        raise damaged(source.name, error) from None
    source.limits.check(source.name, cells=3 * entries)
    if field in ("pattern", "complex"):
        raise ValueError(f"{source.name} holds {field} entries, and only real ones can be fitted")
    _check_lines(source, form == "coordinate", "integer" in field)
    try:
        unsigned = re.sub(rb"(?<=\s)\+", b"", source.data)  # SciPy refuses a plus sign.
        matrix = scipy.io.mmread(io.BytesIO(unsigned + b"\n"), spmatrix=False)
    except (ValueError, OverflowError) as error:
        raise damaged(source.name, error) from None
    if scipy.sparse.issparse(matrix):
        return matrix
    cells = np.nonzero(~np.isnan(matrix))
    return scipy.sparse.coo_array((matrix[cells], cells), matrix.shape)


def _check_lines(source: Source, indexed: bool, whole: bool) -> None:
    """Refuse a malformed entry. SciPy stops at an unexpected character, and reads 3,5 as 3."""
    start = _PREAMBLE.match(source.data)
    entry = rb"\d++[ \t]++\d++[ \t]++" * indexed + (rb"[-+]?\d++" if whole else _REAL)
    bad_line = re.compile(rb"\n(?![ \t]*+(?:%s)?[ \t\r]*+(?:\n|\Z))(.{0,60})" % entry)
    if bad := bad_line.search(source.data, start.end() if start else 0):
        line, text = source.data.count(b"\n", 0, bad.start()) + 2, bad[1].decode(errors="replace")
        raise ValueError(f"{source.name}, line {line}: {text!r} is not a MatrixMarket entry")


def _archived(source: Source) -> Any:
    check_arrays(source)
    try:
        matrix = scipy.sparse.load_npz(io.BytesIO(source.data))
        if matrix.format in ("csr", "csc", "bsr"):
            matrix.check_format(full_check=True)  # Converting bad offsets would crash.
    except (ValueError, KeyError, NotImplementedError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(
            f"{source.name} is not a matrix from scipy.sparse.save_npz, or is damaged ({error})"
        ) from None
    source.limits.check(source.name, cells=3 * matrix.nnz)
    return stored_entries(matrix)
