"""The model in which a table's rows follow a mixture of Gaussian or Student distributions."""

from dataclasses import dataclass

import numpy as np

from ..checks import Floats
from ..kernels.gaps import RowsByPattern
from ..solvers.learned.mixture import Mixture
from ..storage.records import stored
from ..tables.cells import Cells
from .model import Generative


def sort_by_pattern(cells: Cells) -> RowsByPattern:
    """Return the rows as a mixture's kernels take them. They are sorted once for all mixtures."""
    return cells.derive(RowsByPattern, lambda: RowsByPattern(cells.precise_values, cells.xp))


@stored("mixture_model", "mixture is_spiked")
@dataclass(frozen=True, eq=False)
class MixtureModel(Generative):
    """A `mixture` of the rows, whose covariance `is_spiked` if it is low-rank plus diagonal."""

    mixture: Mixture
    is_spiked: bool = False

    @property
    def name(self) -> str:
        if self.is_spiked:
            return "a factor analysis"
        if (count := len(self.mixture.proportions)) > 1:
            return f"a mixture of {count}"
        return "one Gaussian" if self.mixture.is_gaussian else "one Student distribution"

    def moments(self, cells: Cells, with_variance: bool = True) -> Floats:
        return self.mixture.conditional_moments(sort_by_pattern(cells), with_variance)

    def draw(self, cells: Cells, rng: np.random.Generator) -> Floats:
        return self.mixture.draws(cells.precise_values, rng)

    def check_shapes(self, columns: int, levels: list[int]) -> None:
        self.mixture.check_shapes(columns)
