"""The singular values of one unfolding, and new ones in their place."""

import numpy as np

from ..checks import Floats, Numbers
from .linalg import adjoint, eigh, gram_singular_values, svd
from .modes import fold_into, mode_gram, mode_product, unfolded


def _is_tall(tensor: Numbers, mode: int) -> bool:
    """At most one mode is longer than all the others together."""
    return tensor.shape[mode] ** 2 > tensor.size


def mode_values(tensor: Numbers, mode: int) -> Floats:
    """The singular values, descending. Those under sqrt(eps) of the largest are rounding."""
    if _is_tall(tensor, mode):
        return gram_singular_values(mode_gram(unfolded(tensor, mode), 1))
    return gram_singular_values(mode_gram(tensor, mode))


def exact_mode_values(tensor: Numbers, mode: int) -> Floats:
    """The singular values, each to eps of the largest, at the cost of a copy."""
    if not tensor.size:
        return np.zeros(0)
    matrix = unfolded(tensor, mode)
    return svd(matrix if _is_tall(tensor, mode) else matrix.T, compute_uv=False)


class Unfolding:
    """From the Gram matrix of the short side. It is valid until the tensor changes."""

    def __init__(self, tensor: Numbers, mode: int) -> None:
        self._mode, self._tall = mode, _is_tall(tensor, mode)
        self._tensor = np.ascontiguousarray(unfolded(tensor, mode)) if self._tall else tensor
        self._short = 1 if self._tall else mode
        squares, vectors = eigh(mode_gram(self._tensor, self._short))
        self.values: Floats = np.sqrt(np.maximum(squares[::-1], 0))
        self._vectors = vectors[:, ::-1]

    def basis(self, rank: int) -> Numbers:
        """The leading left singular vectors."""
        vectors = np.ascontiguousarray(self._vectors[:, :rank])
        if self._tall:
            return np.linalg.qr(self._tensor @ vectors.conj().astype(self._tensor.dtype))[0]
        return vectors

    def reshaped(self, values: Floats, out: Numbers) -> None:
        """Write the tensor that has these singular values instead, of which zeros come last."""
        rank = np.count_nonzero(values)
        vectors = self._vectors[:, :rank]
        steps = [adjoint(vectors) * (values[:rank] / self.values[:rank])[:, None], vectors]
        steps = [vectors @ steps[0]] if 2 * rank > len(vectors) else steps
        steps = [np.ascontiguousarray(step) for step in steps]
        if self._tall:
            fold_into(mode_product(self._tensor, steps, 1), self._mode, out)
        else:
            mode_product(self._tensor, steps, self._mode, out)
