"""Times as people record them, and the whole steps between them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats, Integers, Mask
from ...storage.records import stored
from ..text.dates import DAY

_USUAL = 0.25  # The quantile of the intervals that is taken for one step, since rows may be absent.


class Stamps(NamedTuple):
    """Each row's time, or NaN. A date is in seconds from 1970, and `local` has the wall clock's."""

    values: Floats
    local: Floats | None = None

    @property
    def is_dated(self) -> bool:
        return self.local is not None

    @property
    def is_mostly_known(self) -> bool:
        return 2 * int(np.isnan(self.values).sum()) < len(self.values)

    @classmethod
    def of_rows(cls, labels: Integers) -> "Stamps":
        """Return the rows' own order, which counts on within the series of each label."""
        return cls(np.argsort(np.argsort(labels, kind="stable")).astype(float))

    def take(self, rows: Any) -> "Stamps":
        return Stamps(self.values[rows], None if self.local is None else self.local[rows])


@stored("clock", "unit step")
@dataclass(frozen=True)
class Clock:
    """The length of a `step`, in a `unit`: "", "second", "day", "business day" or "month"."""

    unit: str = ""
    step: float = 1.0

    @classmethod
    def of(cls, stamps: Stamps, is_continued: Mask) -> "Clock":
        """Find it from sorted `stamps`. `is_continued` marks the steps within a series."""

        def usual(unit: str) -> float:
            intervals = np.diff(cls(unit).readings(stamps))[is_continued]
            if not len(intervals := intervals[intervals > 0]):
                return 1.0
            short = np.quantile(intervals, _USUAL, method="lower")
            return float(intervals[(intervals > 0.6 * short) & (intervals < 1.6 * short)].mean())

        if stamps.local is None:
            return cls("", usual(""))
        days, weekdays = usual("second") / DAY, (stamps.local // DAY + 3) % 7
        unit = "month" if days > 27 else "day" if days > 0.8 else "second"
        if unit == "day" and days < 1.5 and np.ptp(stamps.values) > 6 * DAY and weekdays.max() < 5:
            unit = "business day"
        return cls(unit, usual(unit))

    def readings(self, stamps: Stamps) -> Floats:
        """Return the times in the clock's unit."""
        if stamps.is_dated != bool(self.unit):
            fitted, given = ("dates", "numbers") if self.unit else ("numbers", "dates")
            raise TypeError(f"the fit's times were {fitted}, but these are {given}")
        if stamps.local is None or self.unit == "second":
            return stamps.values
        days = stamps.local / DAY
        if self.unit == "business day":
            return 5 * ((days + 3) // 7) + np.minimum((days + 3) % 7, 5)
        return days if self.unit == "day" else days / (365.2425 / 12)

    def steps(self, stamps: Stamps, is_continued: Mask) -> Integers:
        """Return the steps to each next stamp: at least one, and just one into a new series."""
        steps = np.where(is_continued, np.rint(np.diff(self.readings(stamps)) / self.step), 1)
        return np.clip(steps, 1, 1e9).astype(int)

    @property
    def words(self) -> str:
        size, unit = self.step, self.unit
        for name, seconds in (("hour", 3600), ("minute", 60)) if unit == "second" else ():
            if size > 0.95 * seconds and unit == "second":
                size, unit = size / seconds, name
        size = float(f"{size:.2g}")
        return f"{size:g} {unit}{'s' * (size != 1)}" if unit else f"{size:g}"
