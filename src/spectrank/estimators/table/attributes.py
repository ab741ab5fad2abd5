"""What the imputers of tables say of their fits."""

from typing import Any

import numpy as np

from ...checks import Floats, Integers
from ...imputing.description import describe_model, list_members
from ...imputing.fitted import FittedTable
from ...losses import Loss
from ...rules.rule import Naming
from ...selection.likelihoods import loss_in_words
from ...selection.suspects import ListsSuspects, Suspects
from ...tables.kinds import Kind
from ..base import LEARNED, SpectralEstimator


class TableAttributes(ListsSuspects, SpectralEstimator):
    """The attributes that follow from a table's fit and from the positions of its numbers."""

    fitted_: FittedTable
    columns_: Integers

    @property
    def kinds_(self) -> dict[Any, str]:
        return {
            name: kind.name
            for name, kind in zip(self.column_labels, self.column_kinds(), strict=True)
        }

    @property
    def levels_(self) -> dict[Any, list[Any]]:
        categories = self.fitted_.categories
        return {self.column_labels[at]: list(kind.levels) for at, kind in categories.items()}

    @property
    def relations_(self) -> list[str]:
        return self.fitted_.describe_rules(self._naming, only_sums=True)

    @property
    def rules_(self) -> list[str]:
        return self.fitted_.describe_rules(self._naming)

    @property
    def group_(self) -> list[Any]:
        return list(self.fitted_.intake.group)

    @property
    def _naming(self) -> Naming:
        categories = self.fitted_.categories
        labels = [self.column_labels[at] for at in [*self.columns_, *categories]]
        words = [x if isinstance(x, str) else f"x{x}" for x in [*labels, *self.group_]]
        levels = [kind.levels for kind in categories.values()]
        return Naming(words[: len(labels)], levels, " and ".join(words[len(labels) :]))

    @property
    def mean_(self) -> Floats:
        return self.fitted_.means

    @property
    def scale_(self) -> Floats:
        return self.fitted_.scales

    @property
    def model_(self) -> str:
        """This is a sentence on what was fitted, as for a paper's methods."""
        circumstances = loss_in_words(self.loss_, len(self.outlier_values_))
        if self.penalty_ != LEARNED:
            fit = f"a fit of rank {self.rank_} by {super().model_}"
            return f"Gaps were filled from {fit}{circumstances}."
        model = describe_model(self.fitted_.model.numbers.model)
        return f"Gaps were filled from {model}, as chosen on held-out cells{circumstances}."

    def member_weights(self) -> dict[str, float]:
        """Return the weight of each model that the fills are an average of, by its name."""
        return list_members(self.fitted_.model.numbers.model)

    @property
    def loss_(self) -> Loss:
        return self.fitted_.model.numbers.loss

    @property
    def outliers_(self) -> Integers:
        rows, cols = self._suspects.cells.T
        return np.column_stack([rows, self.columns_[cols]])

    @property
    def _suspects(self) -> Suspects:
        return self.fitted_.suspects

    @property
    def _names(self) -> list[Any]:
        return list(getattr(self, "feature_names_in_", range(self.n_features_in_)))

    @property
    def column_labels(self) -> list[Any]:
        """These are the names by which the settings know the columns, even if those are numbers."""
        return getattr(self, "column_labels_", None) or self._names

    def column_kinds(self) -> list[Kind]:
        """Return the kind of each column."""
        kinds: dict[int, Kind] = dict(self.fitted_.categories)
        kinds |= zip(self.columns_.tolist(), self.fitted_.kinds, strict=True)
        return [kinds.get(at, Kind()) for at in range(self.n_features_in_)]
