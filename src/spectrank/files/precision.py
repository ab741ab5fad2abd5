"""Giving a fill as many digits as its column's own numbers have."""

import math
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import Any

import numpy as np

from ..checks import Floats, Mask
from ..tables.text.notation import Notation

_SAMPLE = 50  # Distinct values examined. Each goes through `Decimal`, which is slow.
# The quantile of decimal places to follow, and the share of values that makes a habit. Both are
# under 1, so that the odd computed cell does not decide.
_USUAL, _MOST = 0.9, 0.7
_MOST_PLACES = 290  # Ten to this power stays short of float64's limit, about 1e308.


@dataclass(frozen=True)
class Precision:
    """A rule for rounding: to `places` after the mark, or to `digits` in all if that is coarser.

    With `places` None, values are kept exact.
    """

    notation: Notation
    places: int | None = None
    digits: int | None = None

    @classmethod
    def of(cls, values: Floats, notation: Notation, places: int | None = None) -> "Precision":
        """Infer a column's precision from its values, unless `places` is given."""
        if places is not None:
            return cls(replace(notation, places=places, exponent=""), places)
        distinct = np.unique(values[~np.isnan(values)])
        some = distinct[:: 1 + len(distinct) // _SAMPLE]
        singles = some.clip(-1e38, 1e38).astype(np.float32)
        # Fewer digits hide binary noise, and the quantile hides the odd computed cell.
        single = (singles == some).all()
        texts = map(str, singles) if single else map("{:.15g}".format, some.tolist())
        shapes = [Decimal(text).normalize().as_tuple() for text in texts]
        depths = sorted(-int(shape.exponent) for shape in shapes)
        lengths = [len(shape.digits) for shape in shapes]
        places, digits = max(depths[math.ceil(_USUAL * (len(depths) - 1))], 0), max(lengths)
        # Numbers cut to so many digits have more places the smaller they are.
        most = _MOST * len(shapes)
        by_digits = digits >= 3 and lengths.count(digits) > most > depths.count(places)
        if notation.exponent or by_digits:
            return cls(notation, depths[-1] if places else 0, digits)
        return cls(notation, places)

    def _places(self, values: Floats) -> Floats:
        places = np.full(len(values), float(self.places or 0))
        if self.digits is not None:
            places = np.minimum(places, self.digits - 1 - _leading(values))
        return places

    def rounded(
        self, values: Floats, bounds: Any, way: int = 0, fine: Mask | bool = False
    ) -> Floats:
        """Round to the nearest step, or down (-1) or up (1), and never past the low or high bound.

        The values marked `fine` keep two significant digits, though their column shows fewer.
        """
        if self.places is None:
            return values
        places = np.maximum(
            self._places(values), np.where(fine & (values != 0), 1 - _leading(values), -np.inf)
        )
        scales = 10.0 ** np.clip(places, -_MOST_PLACES, _MOST_PLACES)
        steps = np.round(values * scales, 6)  # Or 0.07 * 100 would round up to 8.
        steps = (np.rint, np.ceil, np.floor)[way](steps)
        steps += steps / scales < bounds[0]
        steps -= steps / scales > bounds[1]
        exact = np.where(places < 0, steps * 10.0 ** -np.minimum(places, 0), steps / scales)
        kept = (exact < bounds[0]) | (places > _MOST_PLACES)  # No step may lie within the bounds.
        return np.where(kept, values, exact) + 0.0

    def texts(self, values: Floats) -> list[str]:
        """Format values that are already rounded."""
        notation, items = self.notation, values.tolist()
        grouping = "," if notation.thousands else ""
        if notation.exponent:
            shown = max(notation.places or 0, (self.digits or 1) - 1)
            texts = list(map(f"{{:.{shown}{notation.exponent}}}".format, items))
        elif self.digits is None and _fits(values, shown := notation.places or self.places or 0):
            texts = list(map(f"{{:{grouping}.{shown}f}}".format, items))
        else:
            texts = [f"{item:{grouping}.15g}" for item in items]
        return notation.dressed(texts)


def _leading(values: Floats) -> Floats:
    return np.floor(np.log10(np.maximum(np.abs(values), np.finfo(float).tiny)))


def _fits(values: Floats, places: int) -> bool:
    """Return whether fixed places show the values exactly, and without invented digits."""
    if places > 15 or np.abs(values).max(initial=0) >= 1e15:
        return False
    return bool((np.abs(values.round(places) - values) <= 1e-14 * np.abs(values)).all())
