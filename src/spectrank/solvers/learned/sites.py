"""Gaussian stand-ins for values that follow another likelihood, such as counts or zeros and ones.

Each is renewed from its cell's posterior before a side is updated (Khan and Lin, 2017).
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ...checks import Floats
from ...kernels.arrays import to_device_of
from ...kernels.linalg import padded
from ...kernels.sparse import CompressedRows, Rows
from ...losses import Likelihood
from ...operators.terms.passes import Revalued, revalued
from .posterior import packed_split, swapped_positions

_MOST_SHIFT = 0.25  # It is a correction to first order.


@dataclass(frozen=True)
class _Renewal:
    """The `Derivation` of the sites, from both sides' packed moments and offsets."""

    likelihood: Likelihood
    rank: int
    other_offsets: Floats

    def __call__(self, rows: CompressedRows, own: Floats, offsets: Floats, other: Floats) -> Any:
        split, dtype = packed_split(self.rank), other.dtype
        places, repeats, swap = swapped_positions(self.rank)
        squares = own[:, places] * to_device_of(own, repeats.astype(dtype))
        squares = rows.fitted(padded(squares, dtype, other.shape[1]), other)
        other_means = padded(other[:, split : split + len(swap)], dtype)
        means = rows.fitted(padded(own[:, split + swap], dtype), other_means)
        shifts = offsets.astype(dtype)[rows.owners()]
        shifts += self.other_offsets.astype(dtype)[rows.indices]

        def work(part: slice) -> Revalued:
            variances = np.maximum(squares[part] - np.square(means[part]), 0)
            z, y = means[part] + shifts[part], rows.values[part]
            losses, precisions, targets = self.likelihood.sites(z, variances, y)
            if rows.weights is not None:
                losses, precisions = losses * rows.weights[part], precisions * rows.weights[part]
            return targets - shifts[part], precisions, [losses.sum(), precisions.sum()]

        return revalued(rows, dtype, work)


class Sites(NamedTuple):
    """A likelihood, and fixed offsets for the rows and the columns on the scale of its link."""

    likelihood: Likelihood
    offsets: tuple[Floats, Floats]
    information: float = math.inf
    """This is about the sum of the sites' precisions. Rare ones tell less than their number."""

    def renewed(
        self, side: int, entries: Rows, rank: int, packed: tuple[Floats, Floats]
    ) -> tuple[Rows, float, float]:
        """Return one side's sites, the expected loss, and the sum of the sites' precisions.

        `packed` holds the rows' and the columns' moments, whose noise weights must be 1.
        """
        own, other = (to_device_of(entries.indptr, self.offsets[k]) for k in (side, 1 - side))
        how = _Renewal(self.likelihood, rank, other)
        sites, totals = entries.derived(how, [packed[side], own], packed[1 - side])
        return sites, float(totals.sums[0]), float(totals.sums[1])


def shift_of(optimism: Floats) -> float:
    """Return the shift in z that the sums from `Likelihood.optimism` call for."""
    return float(np.clip(optimism[0] / (optimism[1] + 1e-300), -_MOST_SHIFT, _MOST_SHIFT))
