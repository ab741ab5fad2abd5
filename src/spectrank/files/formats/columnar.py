"""Parquet, whose columns have types that a fill must keep."""

import io
from itertools import chain
from json import JSONDecodeError
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ...checks import Integers
from ...tables.native.levels import with_items, without_views
from ...tables.text.arrow import flags, is_text
from ...tables.text.parsing import as_floats
from ..source import Source, damaged
from .grid import Body, Change, Grid
from .parquet_metadata import metadata_with_floats, numeric_categories

_CODECS = {"UNCOMPRESSED": "NONE", "LZ4_RAW": "LZ4"}
_BATCH = 1024  # Rows.


class ParquetGrid(Grid):
    """A Parquet file, whose schema gives the columns' names and types."""

    kind, description = "parquet", "Parquet"

    def __init__(self, source: Source) -> None:
        try:
            self._table, self._codec = _read(source)
            self._table.validate(full=True)
            index = (self._table.schema.pandas_metadata or {}).get("index_columns", ())
            metadata = _opened(source).metadata.metadata or {}
            self.categories = numeric_categories(self._table.schema, metadata)
        except (pa.ArrowException, OSError, KeyError, UnicodeError, JSONDecodeError) as error:
            raise damaged(source.name, error) from None
        self.names, self.facts = self._table.column_names, {"format": "parquet"}
        if not self.names:
            raise ValueError(f"{source.name} has no columns")
        self.index = {name for name in index if isinstance(name, str)}

    def body(self, first: int, width: int) -> Body:
        columns = [without_views(column).combine_chunks() for column in self._table.columns]
        return Body(columns, np.arange(self._table.num_rows))

    def repeat_rows(self, body: Body, positions: Integers) -> bytes:
        return parquet_bytes(self._table.take(body.rows[positions]), self._codec)

    def edited(self, body: Body, header: int | None, changes: list[Change]) -> bytes:
        fields = list(self._table.schema)
        columns = self._table.columns
        now_floats = []
        for change in changes:
            if change.title is not None:
                columns.append(pa.array(change.values, from_pandas=True))
                fields.append(pa.field(change.title, pa.float64()))
                continue
            at = change.column
            cells = changed(body.columns[at], change)
            if cells.type != body.columns[at].type:
                fields[at] = fields[at].with_type(cells.type)
                now_floats.append(fields[at].name)
            columns[at] = cells.cast(fields[at].type)
        schema = pa.schema(fields, metadata_with_floats(self._table.schema, now_floats))
        return parquet_bytes(pa.Table.from_arrays(columns, schema=schema), self._codec)


def _read(source: Source) -> tuple[Any, str]:
    """Return the table and its compression codec, having checked the limits first."""
    limits, name = source.limits, source.name
    about = pq.read_metadata(pa.BufferReader(source.data))
    limits.check(name, columns=about.num_columns, cells=about.num_rows * about.num_columns)
    groups = [about.row_group(at) for at in range(about.num_row_groups)]
    chunks = [group.column(at) for group in groups for at in range(group.num_columns)]
    limits.check(name, bytes=sum(chunk.total_uncompressed_size for chunk in chunks))
    limits.check(name, cells=sum(chunk.num_values for chunk in chunks))
    _check_texts(source, [chunk for chunk in chunks if chunk.physical_type == "BYTE_ARRAY"])
    table, codec = _opened(source).read(), chunks[0].compression if chunks else "SNAPPY"
    if any(chunk.physical_type == "INT96" for chunk in chunks):
        table = _with_far_dates(source, table)
    return table, _CODECS.get(codec, codec)


def _opened(source: Source, **options: Any) -> Any:
    return pq.ParquetFile(pa.BufferReader(source.data), **options)


def _check_texts(source: Source, chunks: list[Any]) -> None:
    """A small file may repeat a long text, so measure it while it is coded, or in small batches."""
    deltas = {c.path_in_schema for c in chunks if any("DELTA" in name for name in c.encodings)}
    coded, size = sorted({chunk.path_in_schema for chunk in chunks} - deltas), 0
    batches = _opened(source, read_dictionary=coded).read(coded).to_batches() if coded else []
    more = _opened(source).iter_batches(_BATCH, columns=sorted(deltas)) if deltas else ()
    for cells in (
        without_views(cells) for batch in chain(batches, more) for cells in batch.columns
    ):
        texts = cells.dictionary if pa.types.is_dictionary(cells.type) else cells
        if is_text(texts.type) or texts.type in (pa.binary(), pa.large_binary()):
            sizes = pc.binary_length(texts)
            size += pc.sum(sizes if texts is cells else sizes.take(cells.indices)).as_py() or 0
            lengths = pc.utf8_length(texts) if is_text(texts.type) else sizes
            source.limits.check(source.name, field=pc.max(lengths).as_py() or 0, bytes=size)


def _with_far_dates(source: Source, table: Any) -> Any:
    """Take INT96 timestamps in microseconds where they overflow nanoseconds, as 9999-12-31 does."""
    coarse = _opened(source, coerce_int96_timestamp_unit="us").read()
    for at, (own, other) in enumerate(zip(table.columns, coarse.columns, strict=True)):
        if own.type != other.type and pa.types.is_timestamp(own.type):
            other = _widened(own, other, f"{source.name}, column {table.column_names[at]!r}")
        elif own.type == other.type or other.equals(own.cast(other.type, safe=False)):
            continue  # Otherwise they are nested, and some are far.
        table = table.set_column(at, table.field(at).with_type(other.type), other)
    return table


def _widened(fine: Any, coarse: Any, place: str) -> Any:
    """Return timestamps as they read in nanoseconds or, if any overflows those, in microseconds."""
    nanos, micros = (x.cast(pa.int64()).fill_null(0).to_numpy() for x in (fine, coarse))
    wraps = np.rint((micros - nanos / 1000) / (2.0**64 / 1000))
    # PyArrow 18 writes a moment before 1970 so that the microseconds wrap, to an odd date.
    is_far = (wraps != 0) & ~((wraps == 1) & (nanos < 0) & (micros % 1000 != 0))
    if not is_far.any():
        return fine
    if (nanos[~is_far] % 1000).any():
        raise ValueError(
            f"{place}: no type holds both its nanoseconds and its dates beyond 1678 to 2261; save "
            "it in microseconds"
        )
    values = np.where(is_far, micros, nanos // 1000)
    return pa.array(values, coarse.type, np.asarray(fine.is_null()))


def parquet_bytes(table: Any, codec: str = "SNAPPY") -> bytes:
    pq.write_table(table, stream := io.BytesIO(), compression=codec)
    return stream.getvalue()


def changed(cells: Any, change: Change) -> Any:
    """Return the changed column, in its own type unless that cannot hold the new values."""
    if change.levels is not None:
        return with_items(cells, change.positions, change.levels)
    cells = cells.cast(pa.float64()) if pa.types.is_null(cells.type) else cells
    kind, where = cells.type, np.zeros(len(cells), bool)
    where[change.positions] = True
    if is_text(kind):
        new = change.texts().cast(kind)
    elif pa.types.is_floating(kind):
        new = pa.array(change.values.astype(f"f{kind.byte_width}"))
    else:
        try:
            new = pa.array(change.values).cast(kind)
        except pa.ArrowInvalid:
            cells = pa.array(as_floats(cells), mask=flags(cells.is_null()))
            new = pa.array(change.values)
    return pc.replace_with_mask(cells, pa.array(where), new)


def type_bounds(kind: Any) -> tuple[float, float]:
    """Return the least and the greatest number that a column of this type can hold."""
    if not pa.types.is_integer(kind):
        return -np.inf, np.inf
    ends = np.iinfo(f"{'i' if pa.types.is_signed_integer(kind) else 'u'}{kind.byte_width}")
    return float(ends.min), float(ends.max)
