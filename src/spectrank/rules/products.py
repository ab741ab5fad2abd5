"""The rule of exact products and ratios among positive columns, which are sums of logarithms."""

import math
from dataclasses import dataclass

import numpy as np

from ..checks import Floats, Integers, Mask
from ..distributions.predictive import Adjusted, Predictive
from ..storage.records import stored
from ..tables.cells import Cells
from .rule import Naming, Rounding, Rule
from .sums import Sums

_ROUNDS = 25  # Of balancing products and sums in turn, where they share columns.
_LEAST, _SURE = 1e-300, 1e-6  # A positive number, and a share of a deviation that is as good as 0.


@stored("products", "logs sums")
@dataclass(frozen=True, eq=False)
class Products(Rule):
    """Sums of the columns' `logs`, whose signs are powers, and any plain `sums` to keep with them.

    A row with a value that is not positive is not held to them.
    """

    logs: Sums
    sums: Sums | None = None

    def take_logs(self, values: Floats, cells: Cells) -> tuple[Floats, Cells]:
        """Return the logs of some answers and of the cells, with no gaps in an exempt row."""
        is_exempt = (cells.values[:, self.logs.columns] <= 0).any(axis=1, keepdims=True)
        known = np.where(is_exempt, 0, np.log(np.maximum(cells.values, _LEAST)))
        bounds = np.log(np.maximum(cells.bounds, _LEAST))
        in_logs = Cells(known, cells.codes, bounds=bounds)
        return np.where(in_logs.gaps, np.log(np.maximum(values, _LEAST)), known), in_logs

    def enforce(
        self,
        values: Floats,
        cells: Cells,
        deviations: Floats | None = None,
        rounding: Rounding | None = None,
    ) -> Floats:
        """Move the `values` in the gaps until the products hold, as `Sums.enforce` does."""
        moved = np.zeros(values.shape, bool)
        moved[:, self.logs.columns] = self.take_logs(values, cells)[1].gaps[:, self.logs.columns]
        if not moved.any():
            return values
        if self.sums is not None and deviations is not None:
            values = self._balance_in_turn(values, cells, deviations, moved)
        return self._balance_products(values, cells, deviations, moved, rounding)

    def _balance_products(
        self,
        values: Floats,
        cells: Cells,
        deviations: Floats | None,
        moved: Mask,
        rounding: Rounding | None = None,
    ) -> Floats:
        def round_log(column: int, rows: Integers, logs: Floats) -> Floats:
            assert rounding is not None
            rounded = rounding(column, rows, np.exp(logs))
            return np.log(np.where(rounded > 0, rounded, np.exp(logs)))

        logs, in_logs = self.take_logs(values, cells)
        if deviations is not None:
            deviations = np.minimum(deviations, np.abs(values)) / np.maximum(np.abs(values), _LEAST)
        logs = self.logs.enforce(logs, in_logs, deviations, rounding and round_log)
        return np.where(moved, np.clip(np.exp(logs), *cells.bounds), values)

    def _balance_in_turn(
        self, values: Floats, cells: Cells, deviations: Floats, moved: Mask
    ) -> Floats:
        """Project on the products and the sums in turn. A gap that either fixes hardly moves."""
        assert self.sums is not None
        errors = np.fmin(self.logs.rounding_errors(moved), self.sums.rounding_errors(cells.gaps))
        deviations = deviations * np.where(np.isnan(errors), 1, _SURE)
        for _ in range(_ROUNDS):
            before = values
            values = self._balance_products(values, cells, deviations, moved)
            values = self.sums.enforce(values, cells, deviations)
            if np.allclose(values, before, rtol=1e-7, atol=0):
                break
        return values

    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        if not cells.gaps[:, self.logs.columns].any():
            return predictive
        values = np.where(cells.gaps, predictive.mean, cells.values)
        return _Multiplied(
            self.enforce(values, cells, predictive.deviation), predictive, self, cells
        )

    def mend(
        self, draws: Floats, predictive: Predictive, cells: Cells, rng: np.random.Generator
    ) -> Floats:
        whole = self.logs.columns[self.logs.is_whole]
        balanced = self.enforce(draws, cells, predictive.deviation, self.logs.round_whole)
        # A whole number does not come back from its logarithm exactly.
        near = np.rint(balanced[:, whole])
        balanced[:, whole] = np.where(
            np.isclose(balanced[:, whole], near, 1e-12), near, balanced[:, whole]
        )
        return balanced

    def describe(self, naming: Naming) -> list[str]:
        def join(powers: Floats) -> str:
            terms = sorted(zip(self.logs.columns.tolist(), powers.tolist(), strict=True))
            words = (naming.names[at] + f"^{k:g}" * (k > 1) for at, k in terms if k > 0)
            return " * ".join(words)

        equations = []
        for powers, total in zip(self.logs.signs, self.logs.totals.tolist(), strict=True):
            right = [f"{math.exp(total):.6g}"] if total or (powers >= 0).all() else []
            right += filter(None, [join(-powers)])
            equations.append(f"{join(powers)} = {' * '.join(right)}")
        return equations

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        for part in filter(None, [self.logs, self.sums]):
            part.check_shapes(columns, levels)


@dataclass(frozen=True, eq=False)
class _Multiplied(Adjusted):
    """A distribution that is scaled with its mean, and exact wherever the `products` fix a gap."""

    products: Products
    cells: Cells

    def quantiles(self, level: float) -> Floats:
        in_logs = self.products.take_logs(self.mean, self.cells)[1]
        errors = self.products.logs.rounding_errors(in_logs.gaps)
        exact = self.mean * np.exp([-errors, errors])
        ratios = np.divide(
            self.mean, self.inner.mean, np.ones(errors.shape), where=self.inner.mean > 0
        )
        ends = np.where(np.isnan(errors), ratios * self.inner.interval(level), exact)
        return np.clip(ends, *self.cells.bounds)
