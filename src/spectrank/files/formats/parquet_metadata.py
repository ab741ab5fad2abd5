"""What the writer of a Parquet file recorded about its columns, beside Parquet's own types."""

import base64
import json
from collections.abc import Collection
from typing import Any

import pyarrow as pa

from ...tables.kinds import Category, Ordered
from ...tables.text.parsing import is_numeric

# Their readers trust these over the file's own types, and do without them.
_OTHER_SCHEMAS = b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema"


def numeric_categories(schema: Any, metadata: dict[bytes, bytes]) -> dict[str, Category]:
    """Return the categories whose levels are numbers, which Arrow reads back as plain numbers."""
    is_ordered = {}
    if b"ARROW:schema" in metadata:
        written = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(metadata[b"ARROW:schema"])))
        is_ordered = {x.name: x.type.ordered for x in written if pa.types.is_dictionary(x.type)}
    for column in (schema.pandas_metadata or {}).get("columns", ()):
        if column.get("pandas_type") == "categorical":
            is_ordered[_field_name(column)] = (column.get("metadata") or {}).get("ordered")
    return {
        field.name: Ordered() if is_ordered[field.name] else Category()
        for field in schema
        if field.name in is_ordered and is_numeric(field.type)
    }


def metadata_with_floats(schema: Any, names: Collection[str]) -> dict[bytes, bytes] | None:
    """Return a schema's metadata as it must be once the columns with these `names` are floats."""
    if not names or not schema.metadata:
        return schema.metadata
    metadata = {key: value for key, value in schema.metadata.items() if key not in _OTHER_SCHEMAS}
    if pandas := schema.pandas_metadata:
        for column in pandas.get("columns", ()):
            if _field_name(column) in names:
                dtype = _float_dtype(str(column.get("numpy_type")))
                column.update(pandas_type="float64", numpy_type=dtype, metadata=None)
        metadata[b"pandas"] = json.dumps(pandas).encode()
    return metadata


def _field_name(column: dict[str, Any]) -> str:
    return str(column.get("field_name", column.get("name")))


def _float_dtype(dtype: str) -> str:
    """Return the pandas type for floats that marks its gaps as `dtype` does."""
    if dtype.endswith("[pyarrow]"):
        return "double[pyarrow]"
    return "Float64" if dtype.startswith(("Int", "UInt")) else "float64"
