"""Validation for every estimator and the report: folds, scores, races, stacking, calibration."""
