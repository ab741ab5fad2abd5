"""The checks and the working form that the solvers with a mirror map share."""

import numpy as np
from numpy.typing import ArrayLike

from ...lowrank import LowRank
from ...operators import Operator, SensingTerm
from ...operators.operator import checked, require_square
from ...spectra import MirrorMap
from ..numerics.factors import with_values

_EPS = float(np.finfo(np.float64).eps)


def checked_mirror(mirror: object) -> MirrorMap:
    """Return `mirror`, or raise `TypeError` if it is not a mirror map."""
    if not isinstance(mirror, MirrorMap):
        raise TypeError(
            f"mirror must be Hypentropy(beta) or Entropy(alpha), got {mirror!r}; for a penalty, "
            "use solve"
        )
    return mirror


def mirror_problem(
    op: Operator, y: ArrayLike, mirror: MirrorMap, device: str, symmetric_method: str | None = None
) -> tuple[SensingTerm, MirrorMap]:
    """Return the data term and the map in its units, or refuse an unsupported combination."""
    domain = checked(op).domain
    if checked_mirror(mirror).needs_psd:
        require_square(op.shape, str(mirror))
        domain = "psd"
    elif symmetric_method:
        require_square(op.shape, symmetric_method)
        domain = "hermitian" if domain == "general" else domain
    if domain == "psd" and not mirror.needs_psd:
        raise ValueError(
            f"{mirror} cannot keep the estimate positive semidefinite, as {op} asks; use "
            "Entropy, or give the operator domain='hermitian'"
        )
    data = SensingTerm(op, y, domain, device=device)
    return data, mirror.in_units_of(data.unit)


def significant(signed: LowRank) -> LowRank:
    """Return a thin SVD from signed values, less those lost in the rounding of the largest."""
    return with_values(signed, signed.s, _EPS * np.abs(signed.s).max(initial=0))


def significant_rank(signed: LowRank) -> int:
    """Return the rank of `significant(signed)`, without forming it."""
    sizes = np.abs(signed.s)
    return int(np.count_nonzero(sizes > _EPS * sizes.max(initial=0)))
