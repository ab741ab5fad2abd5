"""Validation for every estimator and the report: folds, scores, races, stacking, calibration."""

from .calibration import Calibration, is_setback
from .gap_patterns import find_runs, run_labels, slice_counts
from .holdout import (
    PARTS,
    Fold,
    entry_folds,
    measurement_folds,
    report_folds,
    row_folds,
    table_folds,
    table_report_folds,
    tensor_folds,
    tensor_report_folds,
)
from .missingness import Missingness
from .racing import Candidate, Race
from .scores import NOTHING_HELD_OUT, HeldOut
from .stacking import stacked
