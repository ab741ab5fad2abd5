"""The interfaces between measurements and solvers. No solver touches the measurements."""

from abc import ABC, abstractmethod
from typing import NamedTuple, Protocol

from numpy.typing import DTypeLike

from ...checks import Floats, Numbers
from ...kernels.arrays import Namespace
from ...kernels.sparse import RidgeStep
from ...lowrank import LowRank, as_product


class Residual(Protocol):
    """The residual r = y - A(W), and the matrix R = A*(r).

    The stored r may be rounded. `loss` is exact, and the rest describe the stored vector, which is
    as good a dual point as any other.
    """

    @property
    def loss(self) -> float:
        """The loss (1/2)|r|^2, before rounding."""

    @property
    def squared_norm(self) -> float:
        """The squared norm |r|^2."""

    @property
    def dot_data(self) -> float:
        """The inner product <r, y>."""

    def times(self, block: Floats) -> Floats:
        """Return R @ block, for a padded block."""

    def transpose_times(self, block: Floats) -> Floats:
        """Return R.T @ block, for a padded block."""

    def along(self, left: Floats, right: Floats) -> tuple[Floats, Floats]:
        """Return the Hessian H and the negative gradient g of the loss along these directions.

        Adding (left * d) @ right.T to W adds d @ H @ d / 2 - g @ d to the loss.
        """


class RowSolve(NamedTuple):
    """The sums that one pass of ridge updates computes on its way."""

    rss: float
    """The residual sum of squares |r|^2, before the move."""
    fall: float
    """The fall in |r|^2 + ridge that the move gives at a relaxation of 1."""
    observed: Floats
    """Each direction's |A(direction)|^2 after the move, if the gradient was asked for."""


class DataTerm(ABC):
    """The loss (1/2)|y - A(W)|^2, in the working form that suits the solvers.

    The working matrix has no more columns than rows, and its values are in multiples of `unit`.
    Its factors, like the measurements, are arrays of the namespace `xp`.
    """

    xp: Namespace
    shape: tuple[int, int]
    unit: float
    size: int
    """The number of measurements."""
    norm: float
    """The Euclidean norm of y, in working units."""
    blas_threads = 1
    """BLAS should have this many threads while a solver works on it."""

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


class SeparableTerm(DataTerm):
    """A real loss that separates by the rows of either factor, and never needs W whole."""

    @property
    @abstractmethod
    def lipschitz(self) -> float:
        """The largest eigenvalue of A*A."""

    @abstractmethod
    def require_room(self, width: int) -> None:
        """Refuse factors of this width if the device could not hold a solve with them."""

    @abstractmethod
    def residual(self, left: Floats, right: Floats, dtype: DTypeLike) -> Residual:
        """Return the residual of W = left @ right.T, computed in float64 and stored as `dtype`."""

    def along(self, W: LowRank) -> tuple[Floats, Floats]:
        return self.residual(*as_product(W), float).along(W.U, W.Vt.T)

    @abstractmethod
    def held(self, left: Floats) -> Floats:
        """Return `left`, or a `linalg.Held` in its place, for `solve_rows` to overwrite."""

    @abstractmethod
    def solve_rows(
        self, side: int, basis: Floats, factor: Floats, step: RidgeStep, gradient: Floats | None
    ) -> RowSolve:
        """Overwrite `factor` with B, which improves on `factor * step.scale` in a ridge problem.

        The problem is |r|^2 + sum(step.weights * B**2), at W = B @ basis.T on side 0 and its
        transpose on side 1. The move is `step.steps` of conjugate gradients times its relaxation.
        Any `gradient` receives the new R @ basis (side 0) or R.T @ basis (side 1). All blocks are
        padded.
        """
