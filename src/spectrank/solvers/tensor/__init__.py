"""Solvers for tensors, which work on each unfolding in turn."""
