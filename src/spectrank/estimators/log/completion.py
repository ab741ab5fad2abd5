"""Completion of a sparse matrix that is known by raw row and column ids."""

import logging
from contextlib import ExitStack
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike, NDArray
from sklearn.base import RegressorMixin
from sklearn.utils.validation import validate_data

from ... import checks
from ...checks import Floats
from ...errors import FallbackWarning, warn
from ...kernels.threads import serial_blas
from ...operators.terms.observed import InMemory, Observed
from ...result import Result
from ...solvers.learned.rank_selection import Effort
from ...spectra import MirrorMap, Penalty
from ...storage.atomic import Location
from ...storage.checkpoints import check_folder, stage
from ...wording import listing
from ..base import LEARNED, SpectralEstimator, all_or_nothing
from ..columns.bounds import OPEN_ENDS, hard_ends_of_log, parse_bounds
from ..columns.ids import Vocabulary, is_lazy
from ..penalised.row_ridge import Ridge
from ..penalised.tuning import choose
from ..selection.calibration import Calibration
from .axis import Axis
from .biases import Biases, fit_biases
from .factor_posterior import LearnedLog
from .fitted import LogModel, Seen
from .folds import LogResidual
from .observations import CodedLog, described, in_memory, observations
from .queries import UNSEEN, LogQueries
from .resuming import checkpointed
from .validation import Problem, Validation, residual_calibration, validate

_logger = logging.getLogger(__name__)


class _Fit(NamedTuple):
    """`means` holds each side's factors and then its biases, in the data's units."""

    mean: float
    unit: float
    means: list[Floats]
    shrinkage: float
    core: LearnedLog | Ridge
    calibration: Calibration


class MatrixCompletion(LogQueries, RegressorMixin, SpectralEstimator):
    """Predicts a cell as a mean, a row bias, a column bias and a low-rank term.

    Args:
        penalty: "auto", to learn priors on the factors; a family to tune on held-out entries
            ("trace", "elastic_net", "berhu" or "ksupport"); a penalty, which acts on the values
            less the biases, in their units; or a mirror map or its name, which stops early instead.
        random_state: Seeds the held-out split and the solver.
        device: "cpu" or "cuda", for `fit` and `recommend`. The fitted model is always on the host.
        biases: "auto" to learn how far to shrink them; a number of entries' worth of shrinkage
            (0 for none); or None for no mean and no biases.
        unseen: For a pair that the data cannot determine: predict from the mean and the known
            biases and "warn", do so and "ignore" it, give "nan", or raise an "error".
        bounds: `(low, high)` for predictions and intervals, with None for an open side.
        max_rank, refit, tol, max_iter: As in `solve`.

    Attributes:
        result_: The solver's `Result` for the low-rank term, over `row_ids_` and `col_ids_`.
            `rank_`, `gap_`, `converged_` and `n_iter_` come from it.
        model_: What was chosen, in words.
        penalty_: The penalty, or "learned".
        max_rank_: Any limit on the rank.
        validation_rmse_: The held-out error, or None for too few entries.
        row_ids_: The row ids of the fitted entries, sorted, then any that came with side
            features alone or by `fold_in`. `result_` covers the first kind.
        col_ids_: The same for the columns.
        mean_: The overall offset.
        row_biases_: Each row's offset.
        col_biases_: Each column's offset.
    """

    _gives_intervals = True

    def __init__(
        self,
        penalty: str | Penalty | MirrorMap = "auto",
        random_state: int | None = 0,
        device: str = "cpu",
        *,
        biases: str | float | None = "auto",
        unseen: str = "warn",
        bounds: tuple[float | None, float | None] | None = None,
        max_rank: int | None = None,
        refit: bool = False,
        tol: float = 1e-4,
        max_iter: int | None = None,
    ) -> None:
        self.penalty = penalty
        self.random_state = random_state
        self.device = device
        self.biases = biases
        self.unseen = unseen
        self.bounds = bounds
        self.max_rank = max_rank
        self.refit = refit
        self.tol = tol
        self.max_iter = max_iter

    def fit(
        self,
        pairs: Any,
        values: Any = None,
        *,
        row_features: Any = None,
        col_features: Any = None,
        checkpoint: Location | None = None,
    ) -> Self:
        """Learn from `(row id, column id)` pairs and their values, or from a SciPy sparse matrix.

        In a sparse matrix the ids are the positions, and a stored zero is an observation. A cell
        that occurs twice is two observations.

        Args:
            pairs: An array or a frame. A Dask frame is fitted on the current client's cluster, and
                may hold the values as a third column.
            row_features, col_features: Numbers, text or lists of text that describe the ids, which
                need have no entries. A frame with the ids in its index or first column, a mapping
                from id to features, or an array whose line i describes id i.
            checkpoint: A folder in which to save progress. The same call then resumes after a kill.
        """
        self._check_request(pairs, row_features is not None or col_features is not None, checkpoint)
        with all_or_nothing(self), serial_blas(), ExitStack() as stack:
            log, observed_rows, observed_cols = self._coded(pairs, values, stack)
            if self._needs_psd and observed_rows.ids != observed_cols.ids:
                raise ValueError(
                    "the entropy needs a square, symmetric problem, but the row ids differ from "
                    "the column ids; use the hypentropy"
                )
            by_row = described(observed_rows, "row_features", row_features, self._id_name(0))
            by_col = described(observed_cols, "col_features", col_features, self._id_name(1))
            features = by_row.numbers, by_col.numbers
            if checkpoint is not None:
                stack.enter_context(checkpointed(checkpoint, self.get_params(), log, features))
            _logger.info("fitting the biases")
            groups, ends = log.groups(), hard_ends_of_log(log) if self._learns() else OPEN_ENDS
            self._warn_of_structure(pairs, log.shape, len(np.unique(groups[1])))
            problem = Problem(log, self._biases(log), self.biases == "auto", features)
            fit = self._fit_values(problem, ends)
            self.log_ = LogModel(
                fit.mean,
                fit.unit,
                Axis.of(by_row.vocabulary, fit.means[0], log.counts[0], groups[0]),
                Axis.of(by_col.vocabulary, fit.means[1], log.counts[1], groups[1]),
                Seen.of_log(log, len(by_row.vocabulary.ids)),
                ends,
                *fit[3:],
                by_row.encoding,
            )
        return self

    def _check_request(self, pairs: Any, has_features: bool, checkpoint: Location | None) -> None:
        if is_lazy(pairs) and self.device == "cuda":
            raise ValueError('a Dask frame is fitted on its workers\' CPUs; use device="cpu"')
        learns = self._learns()
        checks.choice("unseen", self.unseen, UNSEEN)
        parse_bounds(self.bounds, 1)
        if has_features and not learns:
            raise ValueError(f'side features need penalty="auto", not {self.penalty!r}')
        if self._is_mirror and (is_lazy(pairs) or checkpoint is not None):
            raise ValueError(
                "a mirror map runs in one process, with no checkpoint; use a penalty, or "
                'penalty="auto"'
            )
        if checkpoint is not None:
            check_folder(checkpoint)

    def _coded(self, pairs: Any, values: Any, stack: ExitStack) -> CodedLog:
        """A cluster's entries last until `stack` closes."""
        self._fitted_pairs = None
        if is_lazy(pairs):
            from .lazy import LazyLog, header, on_workers

            lazy = LazyLog.of(pairs, values)
            coded, pairs = stack.enter_context(on_workers(lazy)), header(lazy.pairs)
            if not isinstance(coded.entries, InMemory):
                self._fitted_pairs = lazy.pairs
        else:
            coded = in_memory(pairs, values)
        shaped = np.empty((0, 2)) if scipy.sparse.issparse(pairs) else pairs
        validate_data(self, shaped, skip_check_array=True)
        return coded

    def fold_in(
        self, pairs: Any, values: ArrayLike | None = None, *, row_features: Any = None
    ) -> Self:
        """A copy of the model that also knows new rows, from their entries, with no refit.

        The arguments are those of `fit`. An entry in an unseen column is left out, with a warning.
        """
        self._check_names(pairs)
        (row_ids, col_ids, values), log = observations(pairs, values), self.log_
        if row_features is not None and not log.row_encoding.names:
            raise ValueError("row_features were given, but the model was fitted without them")
        log.rows.vocabulary.positions(row_ids)  # Refuses ids of another type.
        cols = self._positions(log.cols.vocabulary, col_ids, "pairs", "are left out")
        observed, rows = Vocabulary.learn(row_ids[cols >= 0], "row")
        new = described(observed, "row_features", row_features, self._id_name(0), log.row_encoding)
        known = log.rows.vocabulary.positions(new.vocabulary.to_array(), "row_features")
        if clashes := [new.vocabulary.ids[at] for at in np.flatnonzero(log.rows.counts[known])]:
            raise ValueError(f"fold_in takes new rows, but {listing(clashes)} already had entries")
        if row_features is None and (known >= 0).any():
            item = new.vocabulary.ids[np.argmax(known >= 0)]
            raise ValueError(f"row {item!r} is known by its features; pass them again here")
        model, entries = copy(self), (rows, cols[cols >= 0], values[cols >= 0])
        if len(known):
            with serial_blas():
                model.log_ = log.with_rows(new.vocabulary, *entries, new.numbers[:-1])
        return model

    def _id_name(self, axis: int) -> Any:
        return getattr(self, "feature_names_in_", (None, None))[axis]

    def _warn_of_structure(self, pairs: Any, shape: tuple[int, int], groups: int) -> None:
        if scipy.sparse.issparse(pairs) and pairs.shape != shape:
            warn(
                f"the matrix has {pairs.shape[0] - shape[0]:,} empty rows and "
                f"{pairs.shape[1] - shape[1]:,} empty columns; their cells fall back to the means",
                FallbackWarning,
            )
        if groups > 1:
            warn(
                f"the entries form {groups:,} disconnected groups, with no row or column in "
                "common; a cell that joins two of them falls back to the means",
                FallbackWarning,
            )

    def _biases(self, log: Observed) -> Biases:
        if self.biases is None:
            return Biases.zeros(log.shape)
        pull = None if self.biases == "auto" else checks.number("biases", self.biases, 0)
        shrinkage = None if pull is None else (pull, pull)
        return Biases(*stage("biases", lambda: fit_biases(log, shrinkage)))

    def _fit_values(self, problem: Problem, ends: tuple[float, float]) -> _Fit:
        (log, biases, _, features), effort = problem, self._effort()
        left = LogResidual(log, biases)
        rival, has_features = None, any(side.size for side in features)
        if self._learns() and (has_features or not left.is_zero()):
            validation = validate(problem, ends, effort)
            if validation.doubtful and not has_features:
                rival = choose("auto", left, effort.seed, self.max_rank, False, self.device)
            if rival is None or not validation.loses_to(rival):
                del left
                return self._learn(problem, validation, effort)
        shrunk, squares = self._fit_measurements(left, effort.seed, rival)
        ridge = Ridge.of(shrunk, self.result_, self.penalty_, left, self.validation_rmse_)
        estimate, unit = self.result_.estimate, problem.unit()
        means = [
            np.column_stack([estimate.U * estimate.s, biases.rows]),
            np.column_stack([estimate.Vt.T, biases.cols]),
        ]
        calibration = residual_calibration(log, squares / unit**2, effort.seed)
        return _Fit(biases.mean, unit, means, biases.shrinkage[0], ridge, calibration)

    def _learn(self, problem: Problem, validation: Validation, effort: Effort) -> _Fit:
        def learn() -> tuple[LearnedLog, Result, float]:
            _logger.info("learning from all %d values", problem.log.size)
            model, learned, unit = problem.fit(validation.start, effort)
            return model, learned.result, unit

        model, result, unit = stage("learn", learn)
        offsets, squares = problem.offsets, validation.clipped_squares
        result = replace(result, estimate=replace(result.estimate, s=unit * result.estimate.s))
        self._report(LEARNED, self.max_rank, result, squares)
        means = [unit * model.rows.beliefs.means, model.cols.beliefs.means]
        means[1][:, -1] *= unit
        for side, biases in zip(means, (offsets.rows, offsets.cols), strict=True):
            side[: len(biases), -1] += biases
        calibration = Calibration.learn(validation.doubts / unit**2, squares / unit**2)
        return _Fit(offsets.mean, unit, means, offsets.shrinkage[0], model, calibration)

    @property
    def model_(self) -> str:
        if self.penalty_ != LEARNED:
            return super().model_
        return f"factors of rank {self.rank_} with learned priors"

    @property
    def row_ids_(self) -> NDArray[Any]:
        return self.log_.rows.vocabulary.to_array()

    @property
    def col_ids_(self) -> NDArray[Any]:
        return self.log_.cols.vocabulary.to_array()

    @property
    def mean_(self) -> float:
        return self.log_.mean

    @property
    def row_biases_(self) -> Floats:
        return self.log_.rows.biases[:-1]

    @property
    def col_biases_(self) -> Floats:
        return self.log_.cols.biases[:-1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        return tags
