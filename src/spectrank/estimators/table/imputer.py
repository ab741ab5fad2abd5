"""Filling the gaps in a table, from each row's other cells and from those of its cluster."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from ...checks import Integers
from ...imputing.grouping import label_clusters, notice_clusters
from ...imputing.intake import Submission
from ...losses import Loss
from ...spectra import MirrorMap, Penalty
from ...storage.records import stored_estimator
from ...tables.frames import Table
from ...tables.kinds import Kind, declared_kinds
from ...tables.native.index import has_key, list_keys, position_of
from ..base import MATRIX_FIT
from .base import TableImputer


@stored_estimator(**MATRIX_FIT, columns="columns_", table="fitted_")
@dataclass(repr=False, eq=False)
class LowRankImputer(TableImputer):
    """Fills the gaps in an array or frame from a model of its standardised columns.

    By default that is a weighted average of mixtures and factor models, chosen on held-out cells.
    It is of low rank only under a `penalty` or a `max_rank`. Each row is filled on its own, or
    with the others of its cluster. Each cell gets its own best answer: a number's mean, or a
    category's likeliest level. Fills keep to the signs, the ends of scales and the rules that the
    fit saw. A column that is declared a "number" may be negative all the same.

    A gap is NaN, a null, a masked cell, or in a column of text a word such as "NA". One that the
    data cannot determine gets its column's mean, with a `FallbackWarning`. An empty column gets 0,
    or the others' mean if they share one scale. Observed values come back as they were, with
    numbers as floats. Ids, dates and free text pass through with their gaps.

    Args:
        penalty: "auto", to learn the columns' covariance; a family to tune on held-out cells
            ("trace", "elastic_net", "berhu" or "ksupport"); a penalty, which acts on the
            standardised columns; or `Hypentropy` or its name, which stops early instead.
        bounds: `(low, high)` for fills, intervals and samples. Each side is None, a number, one
            for each column, or a mapping or series by column. Or it maps columns to such pairs.
        random_state: Seeds the held-out split and the solver.
        loss: "auto" lets the values and held-out cells choose, and leaves out gross errors; under a
            named penalty it is squared error. "squared", "robust", "logistic", "poisson" or a
            `Loss` forces one for every column. "robust" is squared error after a search for gross
            errors. `Huber` is fitted under a tuned penalty, with `delta` in standard deviations.
        fill_categories: Whether a category's gaps get its likeliest level, or stay as they are.
        kinds: The kinds of some columns, by name or position, in place of what would be detected:
            "number", "positive", "count", "angle" in degrees or "angle:24" for any period,
            "ordered", "category", "id", "ignore", or a list of an ordered category's levels.
        missing: A code that marks a gap, such as -999 or "?", a list of codes, or a mapping from
            columns to either. Such cells are filled. A marker that is not given is left out of the
            fit with a `MarkerWarning`, and comes back as it is.
        group: The column or level of the index, or a list of them, that names each row's cluster.
            None looks for an id that repeats and explains its rows, and False forbids it. A
            cluster's levels are inferred from the rows that are passed together.
        rules: Whether to look for what every row obeys, and hold the answers to it. See `rules_`.
        max_rank, refit, tol, max_iter, device: As in `solve`, under a penalty. Under "auto" there
            is no `refit`, and docs/default.md says what `tol` and `max_iter` mean for each model.

    Attributes:
        result_: The solver's `Result` for the standardised numeric columns. `rank_`, `gap_`,
            `converged_` and `n_iter_` come from it. Under "auto" its estimate sums up the filled
            table, and is not the source of the fills.
        model_: What was chosen, in a sentence. `member_weights` has the details.
        penalty_: The penalty, or "learned".
        loss_: The loss.
        outliers_: The (row, column) positions of the cells that were left out as gross errors
            or gap markers, worst first. `outlier_values_` has their values, and
            `outlier_expected_` the model's.
        max_rank_: Any limit on the rank.
        validation_rmse_: The held-out error in standard deviations, or None for too few cells.
            Those cells also chose the model, so it is a little optimistic.
        kinds_: Each column's kind, by its name or else its position.
        levels_: Each category's levels, likewise.
        group_: The keys that name the clusters, if there are any.
        rules_: The rules that were found, in words: sums and products, an order between columns,
            values that another column fixes or skips, and columns that are constant in clusters.
        relations_: The sums among those.
        columns_: The positions of the numeric columns.
        mean_: Their means.
        scale_: Their standard deviations.
    """

    penalty: str | Penalty | MirrorMap = "auto"
    bounds: Any = None
    random_state: int | None = 0
    _: KW_ONLY
    loss: str | Loss = "auto"
    fill_categories: bool = True
    kinds: Mapping[Any, Any] | None = None
    missing: Any = None
    group: Any = None
    rules: bool = True
    max_rank: int | None = None
    refit: bool = False
    tol: float = 1e-4
    max_iter: int | None = None
    device: str = "cpu"

    def _read_new(self, X: Any) -> Table:
        return Table.read(self, X, reserved=lambda _: list_keys(self.group))

    def _place(self, submission: Submission, is_fitting: bool) -> Submission:
        return submission._replace(groups=self.label_groups(submission.table, submission.keys))

    def _find_group(self, table: Table) -> tuple[Table, list[Any]]:
        is_low_rank = self._family() != "auto" or self.max_rank is not None
        if self.group is None and not is_low_rank:
            declared = declared_kinds(self.kinds, table.all_names)
            ignored = {at for at, kind in declared.items() if kind == Kind()}
            return notice_clusters(table, ignored, self.missing)
        keys = list_keys(self.group)
        if keys and is_low_rank:
            raise ValueError(
                "group does not go with a penalty or a max_rank, which know no clusters"
            )
        positions = [position_of(table.source, key) for key in keys]
        return table, [
            key if at is None else table.all_names[at]
            for key, at in zip(keys, positions, strict=True)
        ]

    def label_groups(self, table: Table, group: Sequence[Any]) -> Integers | None:
        """Label each row by its items in the `group`, if there is one."""
        # A later frame must have the fit's columns, but may lack an index that was only noticed.
        if self.group is None and not all(has_key(table.source, key) for key in group):
            return None
        return label_clusters(table, group, self.missing)
