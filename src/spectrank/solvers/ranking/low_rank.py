"""The filter on the leading singular directions alone, whose memory is linear in the ids."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...checks import Floats, Integers
from ...kernels.arrays import ranking_loops
from ...kernels.linalg import eigh, inner, padded, qr
from ...kernels.sparse import CompressedRows
from ...storage.records import stored
from ...storage.shapes import expect
from .filter import Choices, Filter

_PANEL = 32  # Directions are multiplied so many at a time, to keep more of a block in the cache.
_COLD_STEPS, _WARM_STEPS = 4, 2
_LEAST_REST = 0.02  # Of 1 - d. A column that has a direction to itself would only amplify noise.


@stored("low_rank_filter", "weights basis gains factors")
@dataclass(frozen=True, eq=False)
class LowRankFilter(Filter):
    """The form for many rows and many columns.

    Attributes:
        basis: diag(c^-b) V, of shape (columns, rank).
        gains: Each direction's f.
        factors: X @ basis, where the model does not hold X.
    """

    basis: Floats
    gains: Floats
    factors: Floats | None = None

    @cached_property
    def outputs(self) -> Floats:
        """This turns a row's factors into scores. It has shape (columns, rank)."""
        return self.basis * self.gains * self.weights[:, None]

    def _projected(self, entries: CompressedRows, rows: Integers) -> Floats:
        arrays = entries.indptr, entries.indices, entries.values
        return ranking_loops().times_table(*arrays, rows, self.basis)

    def fitted_factors(self, entries: CompressedRows, rows: Integers) -> Floats:
        return self._projected(entries, rows) if self.factors is None else self.factors[rows]

    def scores(self, entries: CompressedRows, rows: Integers) -> Floats:
        return self._projected(entries, rows) @ self.outputs.T

    def fitted_scores(self, entries: CompressedRows, rows: Integers) -> Floats:
        return self.fitted_factors(entries, rows) @ self.outputs.T

    def at(self, entries: CompressedRows, rows: Integers, cols: Integers) -> Floats:
        distinct, places = np.unique(rows, return_inverse=True)
        return np.vecdot(self.fitted_factors(entries, distinct)[places], self.outputs[cols])

    def influences(self, column: int) -> Floats:
        return self.basis @ self.outputs[column]

    @cached_property
    def self_influences(self) -> Floats:
        return np.vecdot(self.basis, self.outputs)

    @property
    def name(self) -> str:
        return f"a filter of rank {len(self.gains)}"

    def with_factors(self, choices: Choices) -> "LowRankFilter":
        factors = choices.sides[0].multiply(padded(self.basis, np.float32))
        return replace(self, factors=np.ascontiguousarray(factors[:, : len(self.gains)]))

    def check_shapes(self, rows: int, cols: int) -> None:
        expect(self, weights=(cols,), basis=(cols, len(self.gains)))
        if self.factors is not None:
            expect(self, factors=(rows, len(self.gains)))


class Spectrum(NamedTuple):
    """The leading `squares` s^2 of Z, descending, with its right `vectors` and column `scales`."""

    squares: Floats
    vectors: Floats
    scales: Floats

    @classmethod
    def of(
        cls, choices: Choices, a: float, b: float, rank: int, seed: int, start: "Spectrum | None"
    ) -> "Spectrum":
        """Find them by subspace iteration (Halko, Martinsson and Tropp, 2011), from any `start`."""
        inputs, scales = choices.row_sums[:, None] ** (-2 * a), choices.column_sums[:, None] ** -b
        shape = len(scales), min(rank, len(scales))
        image = np.random.default_rng(seed).standard_normal(shape, np.float32)
        if start is not None:
            kept = min(len(start.squares), rank)
            image[:, :kept] = start.vectors[:, :kept] * (scales / start.scales[:, None])
        for _ in range(_WARM_STEPS if start and len(start.squares) >= shape[1] else _COLD_STEPS):
            block = qr(image)[0]
            for first in range(0, shape[1], _PANEL):
                panel = block[:, first : first + _PANEL] * scales
                factors = choices.sides[0].multiply(padded(panel, np.float32))
                back = choices.sides[1].multiply(np.multiply(factors, inputs, out=factors))
                image[:, first : first + _PANEL] = back[:, : panel.shape[1]] * scales
            image += 1e-6 * np.abs(image).max() * block  # Absent directions stay as they were.
        # Nystrom's approximation gets half a step more from the last product.
        values, axes = eigh(inner(block, image))
        whitened = image @ (axes / np.sqrt(np.maximum(values, 1e-7 * values[-1] + 1e-30))).astype(
            "f4"
        )
        squares, axes = (each[..., ::-1] for each in eigh(inner(whitened, whitened)))
        squares = np.maximum(squares, 1e-7 * squares[0] + 1e-30)
        return cls(squares, whitened @ (axes / np.sqrt(squares)).astype("f4"), scales[:, 0])

    def filter(self, rank: int, ridge: float) -> LowRankFilter:
        """Return the filter with g = 0, and a `ridge` in units of the last s^2 that is kept."""
        squares, vectors = self.squares[:rank], self.vectors[:, :rank]
        unit = max(
            squares[-1], np.mean(squares) * (len(squares) == len(vectors)), 1e-3 * squares[0]
        )
        gains = (squares / (squares + ridge * unit)).astype(np.float32)
        rests = np.maximum(1 - np.square(vectors) @ gains, _LEAST_REST)
        return LowRankFilter(1 / (rests * self.scales**2), vectors * self.scales[:, None], gains)
