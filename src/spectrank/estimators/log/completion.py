"""Completion of a sparse matrix that is known by raw row and column ids."""

from contextlib import ExitStack
from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
import scipy.sparse
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin

from ... import checks
from ...checks import Array, Floats
from ...errors import FallbackWarning, warn
from ...kernels.threads import serial_blas
from ...losses import Loss
from ...operators.terms.observed import EntryGroup
from ...selection.likelihoods import loss_in_words
from ...selection.suspects import ListsSuspects, Suspects
from ...spectra import MirrorMap, Penalty
from ...storage.atomic import Location
from ...storage.checkpoints import NO_CHECKPOINT, check_folder
from ...storage.records import stored_estimator
from ...tables.bounds import parse_bounds
from ...tables.ids import Vocabulary, is_lazy
from ..base import LEARNED, MATRIX_FIT, all_or_nothing
from .axis import Axis
from .base import UNSEEN
from .fitted import CompletionModel
from .fitting.estimation import JOINT, CompletionEstimation
from .fitting.resuming import checkpointed
from .observations import check_support, described, observations
from .queries import CompletionQueries
from .seen import SeenCells
from .updating import with_entries


@stored_estimator(**MATRIX_FIT, model="_model")
@dataclass(repr=False, eq=False)
class MatrixCompletion(CompletionQueries, ListsSuspects, RegressorMixin, CompletionEstimation):
    """Predicts a cell as a mean, a row bias, a column bias and a low-rank term.

    It answers what a row would rate a column. For what a row will choose, use `Ranker`.

    Args:
        penalty: "auto", to learn priors on the factors; a family to tune on held-out entries
            ("trace", "elastic_net", "berhu" or "ksupport"); a penalty, which acts on the values
            less the biases, in their units; or a mirror map or its name, which stops early instead.
        random_state: Seeds the held-out split and the solver.
        device: "cpu" or "cuda", for `fit` and `recommend`. The fitted model is always on the host.
        biases: "auto" to learn how far to shrink them; a number of entries' worth of shrinkage
            (0 for none); "joint" to fit them, unshrunk, inside a penalty's convex problem; or None
            for no mean and no biases.
        loss: "auto" lets the values and held-out entries choose, and leaves out gross errors; under
            a named penalty it is squared error. "squared", "robust", "logistic", "poisson" or a
            `Loss` forces one. Biases and factors are on the scale of its link.
        unseen: For a pair that the data cannot determine: predict from the mean and the known
            biases and "warn", do so and "ignore" it, give "nan", or raise an "error".
        bounds: `(low, high)` for predictions and intervals, with None for an open side.
        max_rank, refit, tol, max_iter: As in `solve`, under a penalty. Under "auto" there is no
            `refit`, `tol` is a sweep's gain in nats an entry, and `max_iter` is for each rank.

    Attributes:
        result_: The solver's `Result` for the low-rank term, over `row_ids_` and `col_ids_`.
            `rank_`, `gap_`, `converged_` and `n_iter_` come from it.
        model_: What was chosen, in words.
        penalty_: The penalty, or "learned".
        loss_: The loss.
        outliers_: The `(row id, column id)` of each entry that was left out as a gross error, worst
            first. `outlier_values_` has their values, and `outlier_expected_` the predictions.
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

    penalty: str | Penalty | MirrorMap = "auto"
    random_state: checks.Seed = 0
    device: str = "cpu"
    _: KW_ONLY
    biases: str | float | None = "auto"
    loss: str | Loss = "auto"
    unseen: str = "warn"
    bounds: tuple[float | None, float | None] | None = None
    max_rank: int | None = None
    refit: bool = False
    tol: float = 1e-4
    max_iter: int | None = None

    def fit(
        self,
        pairs: Any,
        values: Any = None,
        *,
        sample_weight: Any = None,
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
            sample_weight: Each value's precision, such as 1 / sd**2, in the same form as the
                values. Zero means unobserved.
            row_features, col_features: Numbers, text or lists of text that describe the ids, which
                need have no entries. A frame with the ids in its index or first column, a mapping
                from id to features, or an array whose line i describes id i.
            checkpoint: A folder in which to save progress. The same call then resumes after a kill.
        """
        self._check_request(pairs, row_features is not None or col_features is not None, checkpoint)
        with all_or_nothing(self), serial_blas(), ExitStack() as stack:
            entries, row_ids, col_ids = self._coded(pairs, values, sample_weight, stack)
            check_support(self._forced_loss, entries, row_ids, col_ids)
            if entries.size > 1 and entries.extent[0] == entries.extent[1]:
                cause = f"every value is {entries.extent[0]:g}, so every prediction will be too"
                warn(f"{cause}; Ranker ranks by what a row will choose", FallbackWarning)
            if self._needs_psd and row_ids.ids != col_ids.ids:
                raise ValueError(
                    "the entropy needs a square, symmetric problem, but the row ids differ from "
                    "the column ids; use the hypentropy"
                )
            by_row = described(row_ids, "row_features", row_features, self._id_name(0))
            by_col = described(col_ids, "col_features", col_features, self._id_name(1))
            features, stage = (by_row.numbers, by_col.numbers), NO_CHECKPOINT
            if checkpoint is not None:
                settings = self.get_params()
                stage = stack.enter_context(checkpointed(checkpoint, settings, entries, features))
            row_groups, col_groups = entries.groups()
            self._warn_of_structure(pairs, entries.shape, len(np.unique(col_groups)))
            fit, left_out = self._fit_without_outliers(entries, features, self._options(stage))
            model = CompletionModel(
                mean=fit.offsets.mean,
                unit=fit.unit,
                rows=Axis.of(by_row.vocabulary, fit.rows, entries.counts[0], row_groups),
                cols=Axis.of(by_col.vocabulary, fit.cols, entries.counts[1], col_groups),
                seen=SeenCells.of_entries(entries, len(by_row.vocabulary.ids)),
                limits=fit.limits,
                bias_shrinkage=fit.offsets.shrinkage[0],
                inference=fit.inference,
                calibration=fit.calibration,
                row_encoding=by_row.encoding,
                loss=fit.loss,
                dispersion=fit.dispersion,
                weight_units=fit.weight_units,
            )
            self._model = replace(model, suspects=left_out.suspects(entries, model.values))
        return self

    def _check_request(self, pairs: Any, has_features: bool, checkpoint: Location | None) -> None:
        if is_lazy(pairs) and self.device == "cuda":
            raise ValueError('a Dask frame is fitted on its workers\' CPUs; use device="cpu"')
        learns = self._learns()
        checks.choice("unseen", self.unseen, UNSEEN)
        parse_bounds(self.bounds, 1)
        if isinstance(self.biases, str):
            checks.choice("biases", self.biases, ("auto", JOINT))
        if has_features and not learns and self._family() == "auto":
            raise ValueError(f"side features cannot go with joint biases, or with {self.loss}")
        if has_features and not learns:
            raise ValueError(f'side features need penalty="auto", not {self.penalty!r}')
        if self._is_mirror and (is_lazy(pairs) or checkpoint is not None):
            raise ValueError(
                "a mirror map runs in one process, with no checkpoint; use a penalty, or "
                'penalty="auto"'
            )
        if checkpoint is not None:
            check_folder(checkpoint)

    def fold_in(
        self,
        pairs: Any,
        values: ArrayLike | None = None,
        *,
        sample_weight: Any = None,
        row_features: Any = None,
    ) -> Self:
        """Return a copy of the model that also knows more entries, with no refit.

        The arguments are those of `fit`. The entries may be of new rows, or be more of known ones,
        which keep their features. An entry in an unseen column is left out, with a warning.
        """
        self._check_names(pairs)
        model = self._model
        row_ids, col_ids, values, weights = observations(pairs, values, sample_weight)
        model.loss.check_values(values := self._within_support(model.loss, values), "values")
        if row_features is not None and not model.row_encoding.names:
            raise ValueError("row_features were given, but the model was fitted without them")
        rows = model.rows.vocabulary.positions(row_ids)
        cols = self._positions(model.cols.vocabulary, col_ids, "pairs", "are left out")
        cells, is_new = EntryGroup(rows, cols, values, weights), model.rows.counts[rows] == 0
        observed, new_rows = Vocabulary.learn(row_ids[is_new & (cols >= 0)], "row")
        encoding = model.row_encoding
        new = described(observed, "row_features", row_features, self._id_name(0), encoding)
        known = model.rows.vocabulary.positions(new.vocabulary.to_array(), "row_features")
        if row_features is None and (known >= 0).any():
            item = new.vocabulary.ids[np.argmax(known >= 0)]
            raise ValueError(f"row {item!r} is known by its features; pass them again here")
        kept, twin = np.flatnonzero(model.rows.counts[known] == 0), copy(self)
        with serial_blas():
            if (is_added := ~is_new & (cols >= 0)).any():
                twin._model = with_entries(model, cells.take(is_added))
            if len(kept):
                ids = Vocabulary([new.vocabulary.ids[at] for at in kept], "row")
                own = cells.take(is_new & (cols >= 0))._replace(rows=new_rows)
                twin._model = twin._model.with_rows(ids, own, new.numbers[kept])
        return twin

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

    @property
    def model_(self) -> str:
        learned = f"factors of rank {self.rank_} with learned priors"
        fit = learned if self.penalty_ == LEARNED and not self.is_exact else super().model_
        return fit + loss_in_words(self.loss_, len(self._model.suspects.values))

    @property
    def loss_(self) -> Loss:
        return self._model.loss

    @property
    def outliers_(self) -> Array:
        rows, cols = self._model.suspects.cells.T
        ids = self.row_ids_[rows], self.col_ids_[cols]
        kind = np.result_type(*ids) if ids[0].dtype.kind == ids[1].dtype.kind else object
        return np.column_stack([side.astype(kind) for side in ids])

    @property
    def _suspects(self) -> Suspects:
        return self._model.suspects

    @property
    def mean_(self) -> float:
        return self._model.mean

    @property
    def row_biases_(self) -> Floats:
        return self._model.rows.biases[:-1]

    @property
    def col_biases_(self) -> Floats:
        return self._model.cols.biases[:-1]

    def check_shapes(self) -> None:
        super().check_shapes()
        estimate = self.result_.estimate
        self._model.check_shapes(*estimate.shape)
        estimate.check_shapes(None, int(np.count_nonzero(self._model.cols.counts)))
