"""Conversion of a whole tensor to its Tucker form, and back."""

import numpy as np

from ...checks import Numbers
from ...kernels.arrays import contiguous, namespace
from ...kernels.linalg import adjoint
from ...kernels.modes import mode_product
from ...kernels.unfolding import Unfolding
from ...tucker import Tucker

# A Gram matrix resolves singular values only down to about sqrt(eps) times the largest.
_ROUNDING = 1e-7


def compressed(tensor: Numbers, bases: dict[int, Numbers]) -> Tucker:
    """Project `tensor` on some modes' orthonormal bases. The other modes keep all that is left.

    This is the projection of the higher-order SVD (De Lathauwer, De Moor and Vandewalle, 2000).
    """
    if not all(basis.size for basis in bases.values()):
        xp = namespace(tensor)
        return Tucker(xp.zeros((0,) * tensor.ndim), [xp.zeros((n, 0)) for n in tensor.shape])
    core, factors = tensor, dict(bases)
    for mode, basis in bases.items():
        core = mode_product(core, [adjoint(basis)], mode)
    for mode in sorted(set(range(tensor.ndim)) - set(bases)):
        unfolding = Unfolding(core, mode)
        rank = np.count_nonzero(unfolding.values >= _ROUNDING * unfolding.values[0])
        factors[mode] = unfolding.basis(int(rank))
        core = mode_product(core, [adjoint(factors[mode])], mode)
    return Tucker(core, [factors[mode] for mode in range(tensor.ndim)])


def expanded(estimate: Tucker) -> Numbers:
    """Return `estimate.to_dense()`, with no transposed copies and the same on any thread count."""
    if not estimate.rank:
        return namespace(estimate.core).zeros(estimate.shape)
    dtype = np.result_type(*(part.dtype for part in (estimate.core, *estimate.factors)))
    tensor = contiguous(estimate.core, dtype)
    for mode, factor in enumerate(estimate.factors):
        tensor = mode_product(tensor, [factor], mode)
    return tensor
