"""Arrow arrays as text and as masks."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ...checks import Mask


def is_text(kind: Any) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def flags(booleans: Any) -> Mask:
    """Convert Arrow booleans to NumPy's, with False for a null."""
    return np.asarray(booleans.fill_null(False))


def as_text(cells: Any) -> Any:
    """Return each cell as text, which is empty for a null or a NaN."""
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), pa.scalar(None, cells.type), cells)
    return (cells if is_text(cells.type) else pc.cast(cells, pa.large_string())).fill_null("")
