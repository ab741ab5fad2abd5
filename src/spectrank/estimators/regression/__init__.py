"""The regressors, whose measurements are linear functions of a matrix."""
