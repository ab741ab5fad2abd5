"""The codes that a caller says are gaps."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from ...checks import Mask
from .kinds import by_position, is_by_column, plain_level
from .levels import distinct_items

Code = str | float


def declared_codes(missing: Any, names: list[Any]) -> dict[int, list[Code]]:
    """Return the codes of each column that has any, by its position."""
    if missing is None:
        return {}
    if not is_by_column(missing):
        return dict.fromkeys(range(len(names)), _listed(missing))
    return {at: _listed(own) for at, own in by_position(missing, names, "missing").items()}


def _listed(given: Any) -> list[Code]:
    is_several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
    codes = list(given) if is_several else [given]
    for code in codes:
        if isinstance(code, bool) or not isinstance(code, str | Real | None):
            raise TypeError(
                "missing must be a number or a word, a list of them, or a mapping from columns to "
                f"those; got {code!r:.80}"
            )
    return [plain_level(code) for code in codes if code is not None]


def holds_code(column: Any, codes: list[Code]) -> Mask:
    """Mark the cells of a series or a vector that hold one of the `codes`."""
    if isinstance(column, nw.Series) and not (column.dtype.is_float() or column.dtype.is_integer()):
        distinct, places = distinct_items(column)
        found = [k for k, item in enumerate(distinct) if _is_among(item, codes)]
        return np.isin(places, found)
    values = np.asarray(column)
    numbers = np.array([code for code in codes if not isinstance(code, str)], float)
    with np.errstate(over="ignore"):  # In single precision, -99.9 is another number.
        return np.isin(
            values, numbers.astype(np.float32) if values.dtype == np.float32 else numbers
        )


def _is_among(item: Any, codes: list[Code]) -> bool:
    """Say whether a level is a code. A number is one also where it is held as text."""
    if isinstance(item, str):
        return item.strip() in [code if isinstance(code, str) else f"{code:.15g}" for code in codes]
    return not isinstance(item, bool) and item in codes
