"""Splitting a matrix into a low-rank part and a sparse one."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.sparse import csr_array
from sklearn.utils.validation import check_is_fitted

from ..checks import Floats, Mask, Numbers
from ..errors import FallbackWarning, warn, warn_unconverged
from ..kernels.arrays import to_device
from ..kernels.devices import device_namespace, require_memory
from ..kernels.threads import serial_blas
from ..lowrank import LowRank
from ..solvers.driver import drive
from ..solvers.numerics.factors import as_svd
from ..solvers.robust.regression import robust_coordinates
from ..solvers.robust.splitting import METHOD, CheckedSplit
from ..storage.records import stored_estimator
from ..storage.shapes import expect_same, expect_within
from ..tables.native.names import validated
from ..wording import counted, listing
from .base import LEARNED, MATRIX_FIT, SpectralEstimator, all_or_nothing
from .tensor.arrays import GappyArray

_MAX_ITER = 20_000  # A backstop. Tens are usual, and hundreds where most cells are gaps.
_SAMPLE = 128  # Cells of a row or a column, for its typical size.
_UNUSUAL = 2.0  # One that is over this many times the usual size is scaled down to that.
_FARTHEST = 1e30  # Times the typical size. Float32 holds it, and it is as gross an error as any.
_GPU_COPIES = 9  # Of the matrix, with the temporaries of a step.


@stored_estimator(**MATRIX_FIT, errors="_errors")
@dataclass(repr=False, eq=False)
class RobustPCA(SpectralEstimator):
    """Splits a matrix into a low-rank part, gross errors in a few cells, and any small noise.

    It finds the rank and the errors with nothing to tune. NaN or a masked cell is a gap, which the
    low-rank part fills. Values may be complex, and columns are not centred. A stack of shape
    (height, width, frames) counts as the matrix of pixels by frames.

    It checks its answer. If none passes, it gives that of principal component pursuit, with a
    `ConvergenceWarning`.

    Args:
        max_rank: A limit on the rank. By default, half the shorter side.
        random_state: Seeds the first directions.
        tol: The iteration ends once a step moves the low-rank part by less than this, relatively.
        max_iter: The most steps in all. By default, each attempt has 400, or up to 2,000 with gaps.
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
        given, xp = _read(X), device_namespace(self.device)
        array = _as_matrix(given)
        seen = array.seen
        for name, occupied in zip(("row", "column"), array.occupied, strict=True):
            if empty := np.flatnonzero(~occupied).tolist():
                cause = f"nothing is observed in {name} {listing(empty)}"
                warn(f"{cause}, so the low-rank part is zero there", FallbackWarning)
        is_whole = seen.all()
        values = array.numbers if is_whole else np.where(seen, array.numbers, 0)
        by_col = _typical_sizes(values.T, seen.T)
        values = np.divide(values, by_col, dtype=np.result_type(values, float), order="C")
        values /= (by_row := _typical_sizes(values, seen))[:, None]
        np.clip(parts := values.view(float), -_FARTHEST, _FARTHEST, out=parts)
        require_memory(xp, _GPU_COPIES * values.nbytes, f"a matrix of shape {seen.shape}")
        with all_or_nothing(self), serial_blas():
            marks = None if is_whole else to_device(xp, seen)
            split = CheckedSplit(to_device(xp, values), marks, self.max_rank, self._seed())
            result = drive(split.states(self.tol), METHOD, self.max_iter or _MAX_ITER)
            (rows, cols), W = split.solver.gross_errors(self.tol), result.estimate
            estimate = as_svd(LowRank(W.U * by_row[:, None], W.s, W.Vt * by_col))
            errors = array.numbers[rows, cols] - estimate.at(rows, cols)
            self._errors = rows, cols, errors
            validated(self, X if given.seen.ndim == 2 else seen, skip_check_array=True)
            result = replace(result, estimate=estimate)
            self._record(LEARNED, self.max_rank, result, None)
        return self

    def _warn_if_unsettled(self, steps: str, remedy: str) -> None:
        if not self.result_.trouble:
            return super()._warn_if_unsettled(steps, remedy)
        warn_unconverged(
            "no low-rank part left only independent noise and gross errors, so this is the answer "
            "of principal component pursuit, unchecked; the errors may be too many, or the rank "
            "high or unclear, in which case set max_rank"
        )

    def fit_transform(self, X: Any, y: Any = None) -> Numbers:
        """Call `fit`, and return the low-rank part in the shape of `X`."""
        return self.fit(X).low_rank_.to_dense().reshape(np.shape(X))

    def transform(self, X: Any) -> Numbers:
        """Return the low-rank part of new rows, or of a stack of new frames, in the shape of `X`.

        What is left of `X` is their gross errors and noise.
        """
        check_is_fitted(self)
        array, W = _read(X), self.low_rank_
        matrix, is_stack = _as_matrix(array), array.seen.ndim == 3
        values, seen = np.where(matrix.seen, matrix.numbers, 0), matrix.seen
        if is_stack:
            values, seen, W = values.T, seen.T, W.T
        if values.shape[1] != W.shape[1]:
            items = "pixels in a frame" if is_stack else "columns"
            raise ValueError(f"X has {values.shape[1]} {items}, but the fit had {W.shape[1]}")
        if not is_stack:
            validated(self, X, reset=False, skip_check_array=True)
        if few := np.flatnonzero(seen.sum(axis=1) < W.rank).tolist():
            cause = (
                f"{'frame' if is_stack else 'row'} {listing(few)} has fewer values than the rank"
            )
            warn(f"{cause}, so its low-rank part is the least that fits them", FallbackWarning)
        directions = W.s[:, None] * W.Vt / np.sqrt(W.shape[0])
        sizes = np.hypot.reduce(np.abs(directions), axis=0, initial=0)[:, None]
        units = _typical_sizes(sizes, np.ones(sizes.shape, bool))
        low = robust_coordinates(values / units, seen, directions / units) @ directions
        return (low.T if is_stack else low).reshape(array.seen.shape)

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


def _read(X: Any) -> GappyArray:
    array = GappyArray.read(X, may_be_complex=True)
    if array.seen.ndim not in (2, 3):
        raise ValueError(f"X must be a matrix or a stack of frames, got shape {array.seen.shape}")
    return array


def _as_matrix(array: GappyArray) -> GappyArray:
    shape = -1, array.seen.shape[-1]
    return GappyArray(array.source, array.numbers.reshape(shape), array.seen.reshape(shape))


def _typical_sizes(values: Numbers, seen: Mask) -> Floats:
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
