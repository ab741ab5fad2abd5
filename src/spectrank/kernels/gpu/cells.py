"""The GPU's `cells.values_at` for real factors, which makes no gathered copy of them."""

import numpy as np

from ...checks import Floats, Integers
from ..arrays import namespace, weighted
from ..linalg import padded
from .launch import WARP, Variant, launch


def values_at(left: Floats, s: Floats, right: Floats, rows: Integers, cols: Integers) -> Floats:
    left, right = padded(left, np.float64), padded(weighted(right, s), np.float64)
    out, cells = namespace(left).empty(len(rows)), (rows.astype(np.uint32), cols.astype(np.uint32))
    variant, tasks = Variant.reading("values_at", left, left), -(-len(rows) // WARP)
    launch(variant, tasks, len(rows), *cells, left, right, left.shape[1], out)
    return out
