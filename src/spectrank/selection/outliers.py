"""The loops that find gross errors and fit without them, for any shape of data."""

from collections.abc import Callable
from typing import Protocol, TypeVar

from ..errors import collected_warnings, issue_warnings, logger
from . import suspects


class JudgedFit(Protocol):
    """A fit to some of the values, with the residuals of them all."""

    @property
    def scale(self) -> float:
        """This is the robust size of the residuals, in units that no trimming changes."""


Fit = TypeVar("Fit")
Outliers = TypeVar("Outliers")
Judged = TypeVar("Judged", bound=JudgedFit)


def fit_without_outliers(
    fit: Callable[[Outliers | None], Fit],
    search: Callable[[Fit | None], Outliers | None],
    *,
    search_first: bool = False,
) -> tuple[Fit, Outliers | None]:
    """Fit, search the residuals for gross errors, and refit without any that are found.

    Only the fit that is returned issues its warnings.

    Args:
        fit: Fits the data as `search` has screened them, or for None all the data.
        search: Returns the outliers or the data without them, or None if there are none. It is
            given the first fit, and need not search if that one's residuals look clean.
        search_first: Skip the first fit, and give `search` None, as when the loss must be robust.
    """
    with collected_warnings() as held_back:
        first = None if search_first else fit(None)
    with collected_warnings():
        outliers = search(first)
    if first is None or outliers is not None:
        return fit(outliers), outliers
    issue_warnings(held_back)
    return first, None


def trim_and_refit(judged: Judged, refit: Callable[[Judged, int], Judged]) -> Judged:
    """Refit to the values that the last fit came near, until the residuals stop shrinking.

    These are the concentration steps of least trimmed squares (Rousseeuw and Van Driessen, 2006).
    `refit` is given the last fit and the round's number, and leaves out the values whose residuals
    exceed `suspects.TRIM` scales. It can end the rounds by returning the fit that it was given.
    """
    for count in range(suspects.MOST_ROUNDS):
        before = judged.scale
        logger.info("looking for suspect values, among errors of %.3g", before)
        judged = refit(judged, count)
        if judged.scale > suspects.SETTLED * before:
            break
    return judged
