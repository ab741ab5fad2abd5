"""Whole frames. Narwhals takes pandas' columns one by one, which would be most of a row's time."""

from collections.abc import Mapping
from typing import Any

import narwhals as nw
import numpy as np

from ...checks import Mask


def find_singles(frame: nw.DataFrame[Any]) -> Mask:
    """Mark the columns of single precision."""
    if frame.implementation.is_pandas():
        kinds = frame.to_native().dtypes.tolist()
        return np.array([getattr(x, "numpy_dtype", x) == np.float32 for x in kinds], bool)
    return np.array([kind == nw.Float32 for kind in frame.schema.dtypes()], bool)


def replace_columns(frame: nw.DataFrame[Any], columns: Mapping[int, Any]) -> Any:
    """Return a native copy of a frame, with a series or a vector at each of some positions."""
    if frame.implementation.is_pandas():
        native = frame.to_native().copy()
        for at, column in columns.items():
            native.isetitem(at, column if isinstance(column, np.ndarray) else column.to_native())
        return native
    names, backend = frame.columns, frame.implementation
    series = (
        nw.new_series(names[at], x, backend=backend) if isinstance(x, np.ndarray) else x
        for at, x in columns.items()
    )
    return frame.with_columns(*series).to_native()
