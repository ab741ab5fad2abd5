"""Fitting a matrix under a penalty or a mirror map that is chosen on held-out values."""
