"""A table of any source as one array of floats, with the settings under which a model reads it."""

from typing import Any, NamedTuple

import numpy as np

from ..checks import Floats, Integers
from .kinds import Category, Number, Ordered
from .limits import GapLimits


class TimeOrder(NamedTuple):
    """Each row's whole step in time and its series' label, as the two columns of `keys`.

    If time runs `across` some numeric columns instead, that gives their steps, and `keys` is empty.
    """

    keys: Integers
    across: dict[int, int]


class PlainTable(NamedTuple):
    """Numbers with any `declared` kinds, `bounds` and `limits`, and the `codes` of `categories`."""

    numbers: Floats
    declared: list[Number | None]
    bounds: Floats
    limits: GapLimits | None
    codes: Integers
    categories: list[Category]
    order: TimeOrder | None = None

    def take(self, rows: Any) -> "PlainTable":
        limits = None if self.limits is None else self.limits[rows]
        order = self.order and self.order._replace(keys=self.order.keys[rows])
        return self._replace(
            numbers=self.numbers[rows], codes=self.codes[rows], limits=limits, order=order
        )

    def array(self, numbers: Floats | None = None) -> Floats:
        """Return its own or other `numbers`, the codes with NaN in the gaps, and any time keys."""
        numbers = self.numbers if numbers is None else numbers
        rest = [np.where(self.codes >= 0, self.codes, np.nan)] if self.categories else []
        rest += [self.order.keys * 1.0] if self.order else []
        return np.hstack([numbers, *rest]) if rest else numbers

    @property
    def settings(self) -> dict[str, Any]:
        """These are the settings by which an imputer reads the array."""
        kinds: dict[int, Any] = {at: kind.name for at, kind in enumerate(self.declared) if kind}
        for at, kind in enumerate(self.categories, len(self.declared)):
            kinds[at] = list(range(len(kind.levels))) if isinstance(kind, Ordered) else kind.name
        kinds |= dict.fromkeys(self._key_columns, "ignore")
        free = np.repeat([[-np.inf], [np.inf]], len(self.categories) + len(self._key_columns), 1)
        return {"kinds": kinds, "bounds": tuple(np.hstack([self.bounds, free])), "missing": None}

    @property
    def time_settings(self) -> dict[str, Any]:
        """These are the `time` and the `group` of an imputer in time order for the array."""
        assert self.order is not None
        time, group = self._key_columns or (self.order.across, None)
        return {"time": time, "group": group}

    @property
    def _key_columns(self) -> range:
        first = len(self.declared) + len(self.categories)
        return range(first, first + (self.order.keys.shape[1] if self.order else 0))
