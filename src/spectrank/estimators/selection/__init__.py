"""Validation for every estimator and the report: folds, scores, races, stacking, calibration."""

from .calibration import Calibration, check_level
from .gap_patterns import find_runs, slice_counts
from .holdout import (
    PARTS,
    WANTED_FOR_STACKING,
    Fold,
    entry_folds,
    measurement_folds,
    report_folds,
    table_folds,
    tensor_folds,
)
from .racing import Candidate, Race
from .scores import NOTHING_HELD_OUT, HeldOut
from .stacking import stacked
