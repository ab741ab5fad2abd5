"""The codes that a caller says are gaps."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import narwhals as nw
import numpy as np

from ...checks import Mask
from ..kinds import NUMERAL, by_position, is_by_column, is_named_as_id, plain_level
from .levels import distinct_items, with_nulls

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


def without_codes(column: Any, codes: list[Code], may_be_numeric: bool) -> Any:
    """Return a series or a vector with gaps for its `codes`.

    If it `may_be_numeric`, and only the codes had made it text, it comes back as numbers.
    """
    if not (cells := _holds_code(column, codes)).any():
        return column
    if isinstance(column, np.ndarray):
        return np.where(cells, np.nan, column)
    column = with_nulls(column, cells)
    if not may_be_numeric or column.dtype != nw.String or is_named_as_id(str(column.name)):
        return column
    distinct, places = distinct_items(column)
    if not distinct or not all(NUMERAL.fullmatch(text) and "," not in text for text in distinct):
        return column
    numbers = np.array([*map(float, distinct), np.nan])[places]
    return nw.new_series(column.name, numbers, backend=column.implementation)


def _holds_code(column: Any, codes: list[Code]) -> Mask:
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
