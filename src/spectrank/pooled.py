"""An analysis that has been pooled over imputations: its table, intervals and joint tests."""

import math
import sys
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import fdtrc, stdtr, stdtrit

from . import checks
from .checks import Floats
from .wording import listing


class WaldTest(NamedTuple):
    """A joint test that some parameters are all 0.

    Attributes:
        statistic: The F statistic.
        df: The degrees of freedom of its numerator and of its denominator.
    """

    statistic: float
    df: tuple[int, float]
    p_value: float


class Analyses(NamedTuple):
    """The same analysis of each of m imputations.

    Attributes:
        estimates: Of shape (m,) or (m, parameters).
        within: The mean of their covariance matrices, or of their variances if they had no more.
        complete_df: The degrees of freedom that one would have with no gaps.
    """

    estimates: Floats
    within: Floats
    complete_df: float

    @property
    def between(self) -> Floats:
        """This is the covariance that the gaps add, with an allowance for having only m draws."""
        return (1 + 1 / len(self.estimates)) * np.atleast_2d(np.cov(self.estimates, rowvar=False))

    def within_among(self, positions: list[int]) -> Floats:
        """Return the mean covariance matrix of some parameters."""
        if self.within.ndim == 2:
            return self.within[np.ix_(positions, positions)]
        if len(positions) > 1:
            raise ValueError(
                "this needs the estimates' covariances, but pool was given only their variances; "
                "pass matrices of shape (m, parameters, parameters), or fitted results"
            )
        return np.ravel(self.within)[positions, None]


@dataclass(frozen=True, eq=False, repr=False)
class Pooled:
    """An analysis pooled over imputations. `pool` makes one, and it prints as a table.

    Each figure is a number, or an array or a pandas series with an item for each parameter.

    Attributes:
        estimate: The mean of the estimates.
        std_error: Its standard error, from the variances within and between the imputations.
        df: Its degrees of freedom (Barnard and Rubin, 1999).
        missing_information: The fraction of the information about it that the gaps have cost.
    """

    estimate: Any
    std_error: Any
    df: Any
    missing_information: Any
    analyses: Analyses | None = field(default=None, kw_only=True)

    @property
    def _names(self) -> Any:
        return getattr(self.estimate, "index", None)

    @property
    def _analyses(self) -> Analyses:
        if self.analyses is None:
            raise ValueError("this needs the analyses themselves, so make it by pool")
        return self.analyses

    @property
    def p_value(self) -> Any:
        """This is the two-sided p-value against a true value of 0."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return 2 * stdtr(self.df, -np.abs(np.divide(self.estimate, self.std_error)))

    def interval(self, level: float = 0.95) -> tuple[Any, Any]:
        """Return the low and the high end of the confidence interval."""
        half_width = stdtrit(self.df, (1 + checks.level(level)) / 2) * self.std_error
        return self.estimate - half_width, self.estimate + half_width

    @property
    def covariance(self) -> Any:
        """This is the estimates' total covariance, as a matrix or a frame."""
        between = self._analyses.between
        total = between + self._analyses.within_among(list(range(len(between))))
        names = self._names
        return total if names is None else sys.modules["pandas"].DataFrame(total, names, names)

    def test(self, names: Any) -> WaldTest:
        """Test that the parameters with these names, or else positions, are all 0.

        This is the D1 statistic of Li, Raghunathan and Rubin (1991), as in R's `mice::D1`. Few
        imputations cannot give the covariance that the gaps add, so it takes that to be in
        proportion to the rest.
        """
        positions = self._find(names)
        count = len(positions)
        within = self._analyses.within_among(positions)
        scales = np.sqrt(within.diagonal())
        if not scales.all() or np.linalg.matrix_rank(within / np.outer(scales, scales)) < count:
            raise ValueError(f"the covariance of {names!r} is singular; test fewer of them")
        between = self._analyses.between[np.ix_(positions, positions)]
        increase = float(np.trace(np.linalg.solve(within, between))) / count
        means = np.ravel(self.estimate)[positions]
        statistic = float(means @ np.linalg.solve(within, means)) / count / (1 + increase)
        df = _denominator_df(
            increase, count, len(self._analyses.estimates), self._analyses.complete_df
        )
        return WaldTest(statistic, (count, df), float(fdtrc(count, min(df, 1e10), statistic)))

    def _find(self, names: Any) -> list[int]:
        positions = {at: at for at in range(np.size(self.estimate))}
        labels = list(positions if self._names is None else self._names)
        known = positions | dict(zip(labels, positions, strict=True))
        wanted = [names] if np.isscalar(names) else list(names)
        strays = [name for name in wanted if name not in known]
        if strays or not wanted:
            raise ValueError(f"test takes some of {listing(labels, 20)}; got {strays}")
        return list(dict.fromkeys(known[name] for name in wanted))

    def _tabulate(self, level: float) -> dict[str, Floats]:
        low, high = self.interval(level)
        figures = {
            "estimate": self.estimate,
            "std_error": self.std_error,
            "df": self.df,
            "p_value": self.p_value,
            "low": low,
            "high": high,
            "missing_information": self.missing_information,
        }
        return {head: np.ravel(column) for head, column in figures.items()}

    def summary(self, level: float = 0.95) -> Any:
        """Return a pandas frame of the figures, with a row for each parameter."""
        import pandas as pd

        return pd.DataFrame(self._tabulate(level), self._names)

    def __repr__(self) -> str:
        table = self._tabulate(0.95)
        labels = range(len(table["df"])) if self._names is None else self._names
        columns = [["", *map(str, labels)]]
        columns += [[head, *(f"{x:.4g}" for x in figures)] for head, figures in table.items()]
        widths = [max(map(len, column)) for column in columns]
        lines = ["Pooled over the imputations, with 95% intervals:"]
        for label, *cells in zip(*columns, strict=True):
            lines.append("  ".join([label.ljust(widths[0]), *map(str.rjust, cells, widths[1:])]))
        return "\n".join(lines)


def _denominator_df(increase: float, count: int, m: int, complete_df: float) -> float:
    """Return those of a test of `count` parameters, whose variance the gaps `increase` by a share.

    For a finite sample they are Reiter's (2007), if there are enough for that series to hold.
    """
    t = count * (m - 1)
    if math.isfinite(complete_df) and t > 4:
        a = increase * t / (t - 2)
        adjusted = complete_df * (complete_df + 1) / (complete_df + 3)
        near, far = adjusted - 2 * (1 + a), adjusted - 4 * (1 + a)
        if far > 0:
            terms = (
                near / ((1 + a) ** 2 * far)
                + 8 * near / ((1 + a) * far**2)
                + 4 / ((1 + a) * far)
                + 4 / (far * near)
                + 16 * near / far**3
                + 8 / far**2
            )
            return 4 + 1 / (1 / far + a**2 * terms / (t - 4))
    if not increase:
        return complete_df
    if t > 4:
        return min(4 + (t - 4) * (1 + (1 - 2 / t) / increase) ** 2, complete_df)
    return min(t * (1 + 1 / count) * (1 + 1 / increase) ** 2 / 2, complete_df)
