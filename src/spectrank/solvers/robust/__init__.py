"""A whole matrix as low rank plus sparse, with nothing to tune."""
