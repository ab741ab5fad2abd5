"""The codes that a caller says are gaps."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np

from ...checks import Floats
from ..kinds import by_position, is_by_column, plain_level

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


def without_codes(values: Floats, codes: list[Code]) -> Floats:
    """Return a float64 copy of some `values`, with NaN for the `codes`."""
    floats = values.astype(np.float64)
    if numbers := [code for code in codes if not isinstance(code, str)]:
        with np.errstate(over="ignore"):  # In single precision, -99.9 is another number.
            floats[np.isin(values, np.array(numbers, float).astype(values.dtype))] = np.nan
    return floats


def code_text(code: Code) -> str:
    return code if isinstance(code, str) else f"{code:.15g}"


def is_code(item: Any, codes: list[Code]) -> bool:
    """Say whether a level is a code. A number is one also where it is held as text."""
    if isinstance(item, str):
        return item.strip() in map(code_text, codes)
    return not isinstance(item, bool) and item in codes
