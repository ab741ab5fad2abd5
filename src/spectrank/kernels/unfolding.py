"""The singular values of one unfolding, and new ones in their place."""

import math

import numpy as np

from ..checks import Floats, Numbers
from .arrays import contiguous, to_device_of, weighted
from .linalg import adjoint, eigh, gram_singular_values, qr, svd
from .modes import fold_into, mode_gram, mode_product, unfolded

# A shorter mode is decomposed whole, which is cheap. A guess is wider than the rank by a factor and
# some spare columns, so that the rank can grow and the last vectors converge.
_SHORTEST_GUESSED, _HEADROOM, _SPARE = 200, 1.2, 12


def _is_tall(tensor: Numbers, mode: int) -> bool:
    """Return whether the mode is longer than all the others together, as at most one is."""
    return tensor.shape[mode] ** 2 > tensor.size


def mode_values(tensor: Numbers, mode: int) -> Floats:
    """Return the singular values, descending. Any under sqrt(eps) of the largest are rounding."""
    if _is_tall(tensor, mode):
        return gram_singular_values(mode_gram(unfolded(tensor, mode), 1))
    return gram_singular_values(mode_gram(tensor, mode))


def exact_mode_values(tensor: Numbers, mode: int) -> Floats:
    """Return the singular values, each to eps of the largest, at the cost of a copy."""
    if not tensor.size:
        return np.zeros(0)
    matrix = unfolded(tensor, mode)
    return svd(matrix if _is_tall(tensor, mode) else matrix.T, compute_uv=False)


class Unfolding:
    """The SVD of an unfolding, from its short side's Gram matrix, valid until the tensor changes.

    With a `guess` from a similar tensor, it finds only the leading values, by one warm-started step
    of subspace iteration (Halko, Martinsson and Tropp, 2011). The work for each cell then follows
    the rank, and not the length of the mode.
    """

    def __init__(self, tensor: Numbers, mode: int, guess: Numbers | None = None) -> None:
        self._mode, self._tall = mode, _is_tall(tensor, mode)
        self._tensor = contiguous(unfolded(tensor, mode)) if self._tall else tensor
        self._short = 1 if self._tall else mode
        tensor, short = self._tensor, self._short
        if guess is None:
            squares, vectors = eigh(mode_gram(tensor, short))
        else:
            span = qr(mode_gram(tensor, short, mode_product(tensor, [guess.T], short)))[0]
            squares, rotation = eigh(mode_gram(mode_product(tensor, [span.T], short), short))
            vectors = span @ rotation
        self.values: Floats = np.sqrt(np.maximum(squares[::-1], 0))
        self._vectors = vectors[:, ::-1]

    def guess(self, rank: int) -> Floats | None:
        """Return a guess for a real tensor near this one, or None if it would not pay.

        `rank` is about the rank that the other tensor will have.
        """
        length, width = len(self._vectors), math.ceil(_HEADROOM * rank) + _SPARE
        if length < _SHORTEST_GUESSED or 2 * width > length:
            return None
        known = self._vectors[:, :width]
        fresh = np.random.default_rng(width).standard_normal((length, width - known.shape[1]))
        return np.hstack([known, to_device_of(known, fresh)])

    def basis(self, rank: int) -> Numbers:
        """Return the leading left singular vectors."""
        vectors = contiguous(self._vectors[:, :rank])
        if self._tall:
            return np.linalg.qr(self._tensor @ vectors.conj().astype(self._tensor.dtype))[0]
        return vectors

    def reshaped(self, values: Floats, out: Numbers) -> None:
        """Write the tensor that has these singular values instead, of which zeros come last."""
        rank = np.count_nonzero(values)
        vectors = self._vectors[:, :rank]
        steps = [adjoint(weighted(vectors, values[:rank] / self.values[:rank])), vectors]
        steps = [vectors @ steps[0]] if 2 * rank > len(vectors) else steps
        steps = [contiguous(step) for step in steps]
        if self._tall:
            fold_into(mode_product(self._tensor, steps, 1), self._mode, out)
        else:
            mode_product(self._tensor, steps, self._mode, out)
