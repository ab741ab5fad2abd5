"""The interface between measurements and solvers. No solver touches the measurements."""

from abc import ABC, abstractmethod

from ...checks import Floats, Numbers
from ...kernels.arrays import Namespace
from ...lowrank import LowRank


class DataTerm(ABC):
    """The sum of weights * loss(A(W), y), in the working form that suits the solvers.

    The working matrix has no more columns than rows, and its values are in multiples of `unit`.
    Its factors, like the measurements, are arrays of the namespace `xp`.
    """

    xp: Namespace
    shape: tuple[int, int]
    unit: float
    weight_unit = 1.0
    """The weights are in multiples of this."""
    size: int
    """The number of measurements."""
    norm: float
    """The weighted norm of y, or of the targets of the squares that stand in at W = 0."""
    is_quadratic = True
    """This says whether the loss is a sum of squares with fixed weights and targets."""
    rounding = 0.0
    """An objective that is no larger than this cannot be told from zero."""
    blas_threads = 1
    """BLAS should have this many threads while a solver works on it."""

    @property
    def objective_unit(self) -> float:
        """An objective in working units is multiplied by this to give the caller's."""
        return self.unit**2 * self.weight_unit

    @property
    def fits_exactly(self) -> bool:
        """This says whether exactly one matrix is known to match y, with no penalty."""
        return False

    @abstractmethod
    def loss(self, left: Numbers, right: Numbers) -> float:
        """Return the loss at W = left @ right.T, in float64."""

    @abstractmethod
    def along(self, W: LowRank) -> tuple[Floats, Floats]:
        """Return (H, g): adding d to the values of W adds d @ H @ d / 2 - g @ d to the loss."""

    @abstractmethod
    def to_working(self, estimate: LowRank) -> LowRank:
        """Return a caller's matrix in working form. Its factors may no longer be orthonormal."""

    @abstractmethod
    def from_working(self, estimate: LowRank) -> LowRank:
        """Return a working matrix in the caller's shape and units, on the host."""
