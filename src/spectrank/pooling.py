"""Combining the analyses of several imputations, by the rules of Rubin (1987)."""

import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from . import checks
from .checks import Floats
from .pooled import Analyses, Pooled

_ROUNDING = 1e-9  # Analyses that differ by less, in standard errors, are the same.
_UNLIKELY = 1e-3  # Independent draws go round in a cycle less often than this.


def pool(
    estimates: Iterable[Any],
    variances: Any = None,
    df: float | None = None,
    *,
    allow_repeats: bool = False,
) -> Pooled:
    """Combine the same analysis of each of m imputations.

    Args:
        estimates: The m estimates, of shape (m,) or (m, parameters); or m fitted statsmodels
            results, which bring their own variances, names and degrees of freedom.
        variances: The squares of the estimates' standard errors, in the same shape; or their
            covariance matrices, of shape (m, parameters, parameters), which a joint test needs.
        df: The residual degrees of freedom that the analysis would have with no gaps. By default
            they are those of the results, or else infinite. Results with clustered errors have one
            fewer than their clusters.
        allow_repeats: Accept analyses that are all the same, as they are if they touch no gap. By
            default those are refused, since copies of one imputation give the same.
    """
    items = list(estimates.to_numpy() if hasattr(estimates, "to_numpy") else estimates)
    names = getattr(estimates, "columns", None)
    if len(items) < 2:
        raise ValueError(f"pooling needs at least 2 imputations, got {len(items)}")
    if hasattr(items[0], "params"):
        if variances is not None:
            raise TypeError("fitted results have their own variances, so pass none")
        df = min(map(_degrees_of_freedom, items)) if df is None else df
        variances = [_covariance(each) for each in items]
        items = [each.params for each in items]
    elif variances is None:
        raise TypeError("pass the estimates' variances too, or pass fitted statsmodels results")
    if _is_series(items[0]):
        names = items[0].index
    values, squares, within = _checked(items, variances, names)
    complete_df = math.inf if df in (None, math.inf) else checks.number("df", df, 0)
    if not complete_df:
        raise ValueError("df must be above 0; the analysis has no residual degrees of freedom")
    if not checks.flag("allow_repeats", allow_repeats):
        _refuse_repeats(values, squares)
    parts: list[Any] = _rubins_rules(values, squares, complete_df)
    if names is not None and "pandas" in sys.modules:
        parts = [sys.modules["pandas"].Series(part, names) for part in parts]
    parts = [part if np.ndim(part) else float(part) for part in parts]
    return Pooled(*parts, analyses=Analyses(values, within, complete_df))


def _covariance(result: Any) -> Any:
    """Return that of a statsmodels result's parameters, or their variances if it has none."""
    matrix = np.asarray(result.cov_params() if hasattr(result, "cov_params") else [])
    return matrix if np.shape(matrix) == 2 * np.shape(result.params) else result.bse**2


def _degrees_of_freedom(result: Any) -> float:
    """Return those that a statsmodels result uses for its own tests."""
    found = getattr(result, "df_resid_inference", getattr(result, "df_resid", None))
    return math.inf if found is None else found


def _is_series(item: Any) -> bool:
    return "pandas" in sys.modules and isinstance(item, sys.modules["pandas"].Series)


def _checked(items: list[Any], variances: Any, names: Any) -> tuple[Floats, Floats, Floats]:
    """Return the estimates and their variances, in one shape, and the mean of what was given."""
    labelled = [*items, *(variances if isinstance(variances, list | tuple) else [variances])]
    for at, item in enumerate(labelled if names is not None else ()):
        own = item.index if _is_series(item) else getattr(item, "columns", names)
        if list(own) != list(names):
            place = f"estimates[{at}]" if at < len(items) else "variances"
            raise ValueError(f"{place} has the parameters {list(own)}, and not {list(names)}")
    if len(shapes := {np.shape(item) for item in items}) > 1:
        raise ValueError(f"the estimates differ in shape: {sorted(shapes)}")
    values = checks.finite_array("estimates", items, 1 + np.ndim(items[0]), real=True)
    squares = checks.finite_array("variances", variances, np.ndim(variances), real=True)
    within = squares.mean(axis=0)
    if values.ndim == 2 and squares.shape == (*values.shape, values.shape[1]):
        squares = squares.diagonal(axis1=1, axis2=2)
    if squares.shape != values.shape:
        raise ValueError(f"variances has shape {squares.shape}, but estimates has {values.shape}")
    if (squares < 0).any():
        raise ValueError(f"{checks.first_place('variances', squares < 0)[0]} is negative")
    return values, squares, within


def _refuse_repeats(values: Floats, variances: Floats) -> None:
    """Refuse analyses that go round in a cycle, as they do when `sample` is called with one seed.

    Other ties are legitimate, since a few gaps in a category can be filled in only a few ways.
    """
    m = len(values)
    figures = np.stack([values, np.sqrt(variances)], axis=1).reshape(m, 2, -1)
    slack = _ROUNDING * figures[0, 1] + 16 * np.spacing(np.abs(figures[0]))
    is_like_first = (np.abs(figures - figures[0]) <= slack).all(axis=(1, 2))
    period = 1 + int(np.argmax(np.append(is_like_first[1:], True)))
    if period == m or not (np.abs(figures[period:] - figures[:-period]) <= slack).all():
        return
    remedy = (
        "Calling sample again with one seed repeats its draws, so ask for them all at "
        f"once, as in sample(X, n={m})"
    )
    if period == 1:
        raise ValueError(
            f"all {m} analyses are the same, as if of copies of one imputation. {remedy}. If the "
            "analysis touches no gap, report any one of them, or pass allow_repeats=True"
        )
    # A cycle is likeliest by chance if the analysis has just so many outcomes, all equally likely.
    if math.lgamma(period + 1) - m * math.log(period) < math.log(_UNLIKELY):
        raise ValueError(
            f"the {m} analyses repeat the first {period}, as if of copies of those imputations. "
            f"{remedy}. If the draws are independent, pass allow_repeats=True"
        )


def _rubins_rules(values: Floats, variances: Floats, complete_df: float) -> list[Floats]:
    """Return the attributes of `Pooled`, in order."""
    m = len(values)
    between = (1 + 1 / m) * values.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    fraction = between / np.where(total > 0, total, 1)
    with np.errstate(divide="ignore"):
        reciprocal = fraction**2 / (m - 1)
        if math.isfinite(complete_df):
            reciprocal += (complete_df + 3) / ((complete_df + 1) * complete_df * (1 - fraction))
        df = 1 / reciprocal
    return [values.mean(axis=0), np.sqrt(total), df, fraction + 2 * (1 - fraction) / (df + 3)]
