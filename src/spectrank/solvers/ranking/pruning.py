"""Adding a product of low rank to just those scores that could be among a row's best."""

import numpy as np

from ...checks import Floats, Integers
from ...kernels.arrays import product_loops, ranking_loops
from ...kernels.linalg import padded

_FIRST_COLUMNS = 1024
_SPARE = 10  # More columns than a list holds, which are scored whole to set its floor.
_SLACK = 1e-4  # For the rounding of float32.


class LongestFirst:
    """The `outputs` of the columns, of shape (columns, rank), in order of their lengths.

    A product is at most that of the two lengths, so most short columns can be ruled out (Teflioudi
    et al., 2015).
    """

    def __init__(self, outputs: Floats) -> None:
        self._lengths = np.sqrt(np.vecdot(outputs, outputs))
        self._order = np.argsort(-self._lengths).astype(np.uint32)
        self._rising = self._lengths[self._order[::-1]]
        self._outputs = padded(outputs[self._order], np.float32)
        self._places = np.empty(len(outputs), np.int32)
        self._numbers = self._places[self._order] = np.arange(len(outputs))

    def add_to_best(self, scores: Floats, factors: Floats, n: int) -> None:
        """Add factors @ outputs.T to `scores`, wherever that could alter a row's `n` best."""
        width, factors = len(self._order), padded(factors, np.float32)
        done = width if 8 * n > _FIRST_COLUMNS else min(width, _FIRST_COLUMNS)
        self._add(scores, factors, 0, np.full(len(scores), done))
        if done == width:
            return
        floors = self._floors(scores, factors, n, done)
        reaches = np.sqrt(np.vecdot(factors, factors)) * (1 + _SLACK) + 1e-30
        # Beyond its need, a row's best can only be columns whose other terms lift them.
        needs = np.maximum(width - self._rising.searchsorted(floors / reaches), done)
        self._add(scores, factors, done, needs)
        products = factors, self._outputs, self._places, needs
        product_loops().add_hopeful_products(scores, floors, reaches, self._lengths, *products)

    def _add(self, scores: Floats, factors: Floats, done: int, needs: Integers) -> None:
        rows, sums = np.argsort(-needs), np.empty(len(needs), np.float32)
        products = factors, self._outputs, self._order, done, sums
        product_loops().add_leading_products(scores, rows, needs[rows], *products)

    def _floors(self, scores: Floats, factors: Floats, n: int, done: int) -> Floats:
        """Return a whole score that `n` of each row's columns reach, from its best so far."""
        shape = len(scores), n + _SPARE
        columns, values = np.empty(shape, np.int64), np.empty(shape)
        ranking_loops().best_of_rows(scores, self._numbers, columns, values)
        products = factors, self._outputs, self._places, done
        product_loops().add_listed_products(values, columns, *products)
        floors = np.sort(values)[:, _SPARE].astype(np.float32)
        return floors - _SLACK * np.abs(floors)
