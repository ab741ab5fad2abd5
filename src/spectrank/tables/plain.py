"""A table of any source as one array of floats, with the settings under which a model reads it."""

from typing import Any, NamedTuple

import numpy as np

from ..checks import Floats, Integers
from .kinds import Category, Number, Ordered
from .limits import GapLimits


class TimeOrder(NamedTuple):
    """Each row's time and then the codes that name its series, as the columns of `keys`.

    If time runs `across` some numeric columns instead, that gives their times, and `keys` has none.
    """

    keys: Floats
    across: dict[int, float]

    @classmethod
    def down(cls, times: Floats, codes: Integers) -> "TimeOrder":
        """Take each row's time. One that has none becomes a series of its own."""
        strays = np.cumsum(np.isnan(times)) * np.isnan(times)
        return cls(
            np.column_stack([np.nan_to_num(times), codes, *[strays] * bool(strays.any())]), {}
        )

    @classmethod
    def along(cls, columns: Integers, times: Floats, codes: Integers) -> "TimeOrder":
        """Take the `times` of some `columns`."""
        return cls(1.0 * codes, dict(zip(columns.tolist(), times.tolist(), strict=True)))


class PlainTable(NamedTuple):
    """Numbers with any `declared` kinds, `bounds` and `limits`, and the `codes` of `categories`.

    Attributes:
        ids: Codes for any other columns that may name clusters, of shape (rows, ids).
        has_clusters: Whether those ids together do so, or None if that is to be found out.
    """

    numbers: Floats
    declared: list[Number | None]
    bounds: Floats
    limits: GapLimits | None
    codes: Integers
    categories: list[Category]
    ids: Integers
    has_clusters: bool | None
    order: TimeOrder | None = None

    def take(self, rows: Any) -> "PlainTable":
        limits = None if self.limits is None else self.limits[rows]
        order = self.order and self.order._replace(keys=self.order.keys[rows])
        return self._replace(
            numbers=self.numbers[rows],
            codes=self.codes[rows],
            ids=self.ids[rows],
            limits=limits,
            order=order,
        )

    def array(self, numbers: Floats | None = None) -> Floats:
        """Return its own or other `numbers`, the codes and ids with NaN for gaps, and any times."""
        numbers = self.numbers if numbers is None else numbers
        rest = [np.where(x >= 0, x, np.nan) for x in (self.codes, self.ids) if x.shape[1]]
        rest += [self.order.keys] if self.order else []
        return np.hstack([numbers, *rest]) if rest else numbers

    @property
    def settings(self) -> dict[str, Any]:
        """These are the settings by which an imputer reads the array."""
        kinds: dict[int, Any] = {at: kind.name for at, kind in enumerate(self.declared) if kind}
        for at, kind in enumerate(self.categories, len(self.declared)):
            kinds[at] = list(range(len(kind.levels))) if isinstance(kind, Ordered) else kind.name
        ids = range(self._key_columns.start - self.ids.shape[1], self._key_columns.start)
        kinds |= dict.fromkeys(ids, "id") | dict.fromkeys(self._key_columns, "ignore")
        free = np.repeat([[-np.inf], [np.inf]], self._key_columns.stop - len(self.declared), 1)
        bounds = tuple(np.hstack([self.bounds, free]))
        group = list(ids) if self.has_clusters else self.has_clusters
        return {"kinds": kinds, "bounds": bounds, "missing": None, "group": group}

    @property
    def time_settings(self) -> dict[str, Any]:
        """These are the `time` and the `group` of an imputer in time order for the array."""
        assert self.order is not None
        keys = list(self._key_columns)
        time = self.order.across or keys.pop(0)
        return {"time": time, "group": keys or None}

    @property
    def _key_columns(self) -> range:
        first = len(self.declared) + len(self.categories) + self.ids.shape[1]
        return range(first, first + (self.order.keys.shape[1] if self.order else 0))
