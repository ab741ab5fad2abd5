"""Splitting a matrix into a low-rank part and a sparse one."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array

from ..checks import Floats, Mask
from ..errors import FallbackWarning, warn
from ..kernels.arrays import to_device
from ..kernels.devices import device_namespace, require_memory
from ..kernels.threads import serial_blas
from ..lowrank import LowRank
from ..solvers.driver import drive
from ..solvers.numerics.factors import as_svd
from ..solvers.robust import METHOD, ClippedProjections
from ..storage.records import stored_estimator
from ..storage.shapes import expect_same, expect_within
from ..wording import counted, listing
from .base import LEARNED, MATRIX_FIT, SpectralEstimator, all_or_nothing
from .tensor.arrays import GappyArray

_MAX_ITER = 2000  # A backstop. Tens are usual, and hundreds where most cells are gaps.
_SAMPLE = 128  # Cells of a row or a column, for its typical size.
_UNUSUAL = 2.0  # One that is over this many times the usual size is scaled down to that.
_FARTHEST = 1e30  # Times the typical size. Float32 holds it, and it is as gross an error as any.
_GPU_COPIES = 5  # Of the matrix, with the temporaries of a step.


@stored_estimator(**MATRIX_FIT, errors="_errors")
@dataclass(repr=False, eq=False)
class RobustPCA(SpectralEstimator):
    """Splits a matrix into a low-rank part, gross errors in a few cells, and any small noise.

    It finds the rank and the errors with nothing to tune. NaN or a masked cell is a gap, which the
    low-rank part fills. Columns are not centred.

    Args:
        max_rank: A limit on the rank. By default, half the shorter side.
        random_state: Seeds the first directions.
        tol: The iteration ends once a step moves the low-rank part by less than this, relatively.
        max_iter: The most steps. By default, 2,000.
        device: As in `solve`.

    Attributes:
        low_rank_: The low-rank part, as a `LowRank`.
        sparse_: The gross errors, as a SciPy sparse array.
        result_: The solver's `Result`. `rank_`, `converged_` and `n_iter_` come from it. The
            problem is not convex, so `gap_` is None.
    """

    penalty, refit = "auto", False

    max_rank: int | None = None
    random_state: int | None = 0
    _: KW_ONLY
    tol: float = 1e-8
    max_iter: int | None = None
    device: str = "cpu"

    def fit(self, X: Any, y: Any = None) -> Self:
        """Split `X`, which is an array or a frame of numbers. `y` is ignored."""
        self._family()
        array, xp = GappyArray.read(X), device_namespace(self.device)
        if (seen := array.seen).ndim != 2:
            raise ValueError(f"X must be a matrix, got shape {seen.shape}; use TensorImputer")
        for name, occupied in zip(("row", "column"), array.occupied, strict=True):
            if empty := np.flatnonzero(~occupied).tolist():
                cause = f"nothing is observed in {name} {listing(empty)}"
                warn(f"{cause}, so the low-rank part is zero there", FallbackWarning)
        is_whole = seen.all()
        values = array.numbers if is_whole else np.where(seen, array.numbers, 0)
        by_col = _typical_sizes(values.T, seen.T)
        values = np.divide(values, by_col, dtype=float, order="C")
        values /= (by_row := _typical_sizes(values, seen))[:, None]
        np.clip(values, -_FARTHEST, _FARTHEST, out=values)
        require_memory(xp, _GPU_COPIES * values.nbytes, f"a matrix of shape {seen.shape}")
        most = self.max_rank or max(min(seen.shape) // 2, 1)
        with all_or_nothing(self), serial_blas():
            marks = None if is_whole else to_device(xp, seen)
            solver = ClippedProjections(to_device(xp, values), marks, most, self._seed())
            result = drive(solver.states(self.tol), METHOD, self.max_iter or _MAX_ITER)
            (rows, cols), W = solver.gross_errors(self.tol), result.estimate
            estimate = as_svd(LowRank(W.U * by_row[:, None], W.s, W.Vt * by_col))
            errors = array.numbers[rows, cols] - estimate.at(rows, cols)
            self.n_features_in_, self._errors = seen.shape[1], (rows, cols, errors)
            result = replace(result, estimate=estimate)
            self._record(LEARNED, self.max_rank, result, None)
        return self

    @property
    def low_rank_(self) -> LowRank:
        return self.result_.estimate

    @property
    def sparse_(self) -> csr_array:
        rows, cols, errors = self._errors
        return csr_array((errors, (rows, cols)), self.low_rank_.shape)

    @property
    def model_(self) -> str:
        return f"rank {self.rank_}, plus {counted(len(self._errors[0]), 'gross error')}"

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def check_shapes(self) -> None:
        super().check_shapes()
        self.low_rank_.check_shapes(None, self.n_features_in_)
        rows, cols, values = self._errors
        for name, items in ("rows", rows), ("cols", cols), ("values", values):
            expect_same(f"errors.{name}", np.shape(items), (len(values),))
        expect_within("errors.rows", rows, self.low_rank_.shape[0])
        expect_within("errors.cols", cols, self.n_features_in_)


def _typical_sizes(values: Floats, seen: Mask) -> Floats:
    """Return each row's median size, on a sample, or that of most rows if it is smaller.

    Rows or columns that are far larger than the rest would pass for directions of their own.
    """
    some = slice(None, None, 1 + values.shape[1] // _SAMPLE)
    sizes = np.sort(np.where(seen[:, some], np.abs(values[:, some]), np.inf))
    counts = seen[:, some].sum(1)
    medians = np.where(counts, sizes[np.arange(len(sizes)), counts // 2], 0)
    if not medians.any():
        return np.full(len(values), float(np.abs(values).mean()) or 1.0)
    usual = np.median(medians[medians > 0])
    return np.where(medians > _UNUSUAL * usual, medians / _UNUSUAL, usual)
