"""A fitted estimator's state under stored names, which model files and pickles share."""
