"""The data terms: the losses that solvers see in place of an operator and its values."""
