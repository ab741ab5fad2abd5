"""The contract of a posterior of a table model's parameters."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from ...checks import Floats
from ...tables.cells import Cells

DrawGaps = Callable[[Cells], Floats]
"""This draws the numeric gaps of some rows in the caller's units, under one set of parameters."""


class ParameterPosterior(ABC):
    """A distribution of the parameters by which a table's numeric gaps are drawn."""

    @abstractmethod
    def draw_parameters(self, rng: np.random.Generator) -> DrawGaps:
        """Draw the parameters of one imputation."""
