"""Knowing a fitted row again by its values, to give it what it had in the fit."""

from typing import Any

import numpy as np

from ..checks import Floats, Integers
from ..operators.entries import stirred


def row_hashes(numbers: Floats) -> Any:
    hashes = np.zeros(len(numbers), np.uint64)
    for column in numbers.T:
        hashes ^= np.where(np.isnan(column), np.inf, column + 0.0).view(np.uint64)
        stirred(stirred(hashes))
    return hashes


def first_rows(numbers: Floats) -> tuple[Any, Integers]:
    """Return the sorted hashes of the distinct rows, and the position of the first with each."""
    return np.unique(row_hashes(numbers), return_index=True)


def recalled(numbers: Floats, hashes: Any, rows: Any, default: Any) -> Any:
    """Return, for each row of `numbers`, the one of `rows` under its hash, or else `default`."""
    if not len(hashes):
        return np.tile(default, (len(numbers), 1))
    own = row_hashes(numbers)
    places = np.minimum(hashes.searchsorted(own), len(hashes) - 1)
    return np.where((hashes[places] == own)[:, None], rows[places], default)
