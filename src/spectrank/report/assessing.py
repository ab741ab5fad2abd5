"""The test that suits a caller's model."""

from typing import Any

from sklearn.utils.validation import check_is_fitted

from ..estimators.ranking.ranker import Ranker
from .assessment import assess_cells
from .ranking import assess_ranker
from .sources import cells_of


def assess(model: Any, data: Any, values: Any = None, **features: Any) -> Any:
    """Test a fitted model's settings on its data, by hiding some cells from a fresh fit.

    Up to a tenth of the observed cells are hidden, in the shape of the real gaps. Small data take
    up to five rounds. They play no part in tuning or calibration, so the test is fair. The result
    is an `Assessment`.

    A `Ranker` gives a `RankingAssessment`, on a fifth of each row's pairs: the latest, if the
    pairs' `times` are given. The fresh fit uses those if the model's own fit had times.

    Args:
        model: A fitted imputer, `MatrixCompletion` or `Ranker`. It is not changed.
        data, values, features: What was passed to its `fit`, with any weights or limits. Its
            suspect values are left out.
    """
    check_is_fitted(model)
    if isinstance(model, Ranker):
        return assess_ranker(
            model, data, values, fits_times=model.time_gain_ is not None, **features
        )
    return assess_cells(*cells_of(model, data, values, features))
