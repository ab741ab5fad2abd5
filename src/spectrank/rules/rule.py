"""The contract of a rule."""

from abc import ABC, abstractmethod

import numpy as np

from ..checks import Floats, Mask
from ..distributions.predictive import Predictive
from ..tables.cells import Cells


class Rule(ABC):
    """Something that the answers for the gaps must obey, in the caller's units.

    The bounds that the cells come with prevail over every rule.
    """

    def narrow(self, cells: Cells) -> Cells:
        """Return the cells with their bounds drawn in to what the rule allows."""
        return cells

    @abstractmethod
    def impose(self, predictive: Predictive, cells: Cells) -> Predictive:
        """Return the distribution of the gaps, given that they obey the rule."""

    def narrow_draws(self, predictive: Predictive, cells: Cells) -> Cells:
        """Return the cells with the bounds beyond which a row is drawn again."""
        return cells

    def mend(self, draws: Floats, predictive: Predictive, cells: Cells) -> Floats:
        """Return a table of `draws`, moved as little as it takes to obey the rule."""
        return draws

    @abstractmethod
    def check_shapes(self, columns: int) -> None:
        """Raise `ValueError` unless its arrays suit so many numeric columns."""


def rows_within(fences: Floats, values: Floats) -> Mask:
    """Mark the rows with no value beyond its column's `fences`, with shape (rows, 1).

    A row that breaks a rule in its observed cells is not held to it in its gaps.
    """
    return ~np.any((values < fences[0]) | (values > fences[1]), axis=1, keepdims=True)
