"""An imputer's answers for a sheet, whether it is fitted to that or was saved."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..checks import Floats, Integers, Mask
from ..imputing.rounding import RuleKeeper
from .inputs.table import WideTable
from .request import Request


class Filler:
    """An `imputer` and what it takes. Each answer is laid out as the table's own `array` is."""

    def __init__(self, table: WideTable, request: Request, weights: Floats | None) -> None:
        self.array = table.plain.array()
        self._taken: Any
        self.imputer, self._taken = table.saved or (table.imputer(request), self.array)
        self._is_saved = table.saved is not None
        self._given: dict[str, Any] = {"cell_weight": weights, "limits": table.plain.limits}
        self._fills_skipped = request.gaps.fill_skipped

    def fill(self) -> Floats:
        """Return the array with every gap filled, after a fit if there has been none."""
        method = self.imputer.transform if self._is_saved else self.imputer.fit_transform
        return self._to_array(method(self._taken, **self._given))

    def mark_applying(self) -> Mask:
        """Mark all the cells but the gaps that do not apply, unless those are wanted too."""
        if self._fills_skipped:
            return np.ones(self.array.shape, bool)
        marks = self.imputer.applies(self._taken, **self._given)
        return self.imputer.read_table(self._taken).read_mask(marks) if self._is_saved else marks

    def find_suspects(self) -> Integers:
        """Return the row and the column of each value that the fills take no account of."""
        if not self._is_saved:
            return self.imputer.outliers_
        return np.argwhere(
            self.imputer.fitted_.read(self.imputer.submit(self._taken, **self._given)).suspects
        )

    def keep_rules(self) -> RuleKeeper:
        submission = self.imputer.submit(self._taken, None, self._given["limits"])
        return RuleKeeper.of(self.imputer.fitted_.model, submission)

    def find_intervals(self, level: float) -> tuple[Floats, Floats]:
        low, high = self.imputer.transform_interval(self._taken, level, **self._given)
        return self._to_array(low), self._to_array(high)

    def draw(self, count: int) -> Iterator[Floats]:
        """Yield imputations. Which gaps of each one apply depends on its own draws."""
        where = self._fills_skipped or None
        return map(
            self._to_array,
            self.imputer.iter_samples(self._taken, count, where=where, **self._given),
        )

    def _to_array(self, answer: Any) -> Floats:
        if not self._is_saved:
            return np.asarray(answer)
        table = self.imputer.read_table(answer)
        values = np.hstack([table.numbers, np.where(table.codes < 0, np.nan, table.codes)])
        return np.where(np.isnan(self.array), values, self.array)
