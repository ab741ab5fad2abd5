"""The names in a saved model, gathered from each estimator's own table.

To rename something in the code, change only its code name there: `stored_name="attribute"`.
To change a stored name or its meaning, or to add a field that has no default, add a step to
`migrations`.
"""

from ...storage.records import RECORDS, Record, Schema
from . import log, ranking, regression, robust_pca, series, table, tensor
from .shapes import expect

ESTIMATORS = table.ESTIMATORS | log.ESTIMATORS | tensor.ESTIMATORS | regression.ESTIMATORS
ESTIMATORS |= robust_pca.ESTIMATORS | series.ESTIMATORS | ranking.ESTIMATORS
OPTIONAL = {"feature_names", "column_labels"}  # Only a fit to a frame has them.
SCHEMA = Schema(RECORDS)
_CHECKS = table.CHECKS | log.CHECKS | tensor.CHECKS | regression.CHECKS | robust_pca.CHECKS
_CHECKS |= series.CHECKS | ranking.CHECKS


def check_shapes(fitted: Record) -> None:
    """Raise `ValueError`, naming the array, unless an estimator's fitted state is consistent."""
    if "feature_names" in fitted.fields:
        expect(fitted, feature_names=(fitted["n_features"],))
    _CHECKS[fitted.kind](fitted)
