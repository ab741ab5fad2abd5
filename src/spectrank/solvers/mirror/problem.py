"""What the solvers that take a mirror map share: its checks, and its working form."""

import numpy as np
from numpy.typing import ArrayLike

from ...lowrank import LowRank
from ...operators import Operator, SensingTerm
from ...operators.operator import checked, require_square
from ...spectra import MirrorMap
from ..numerics.factors import with_values

_EPS = float(np.finfo(np.float64).eps)


def checked_mirror(mirror: object) -> MirrorMap:
    if not isinstance(mirror, MirrorMap):
        raise TypeError(
            f"mirror must be Hypentropy(beta) or Entropy(alpha), got {mirror!r}; for a penalty, "
            "use solve"
        )
    return mirror


def mirror_problem(
    op: Operator, y: ArrayLike, mirror: MirrorMap, device: str, symmetric_method: str | None = None
) -> tuple[SensingTerm, MirrorMap]:
    """The data term, and the map in its units. An unsupported combination is refused here."""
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
    """A thin SVD from signed values, less those that are lost in the rounding of the largest."""
    return with_values(signed, signed.s, _EPS * np.abs(signed.s).max(initial=0))


def significant_rank(signed: LowRank) -> int:
    sizes = np.abs(signed.s)
    return int(np.count_nonzero(sizes > _EPS * sizes.max(initial=0)))
