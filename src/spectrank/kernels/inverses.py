"""The inverses of many small matrices, which go through the kernel a vector's worth at a time."""

import numpy as np

from ..checks import Floats
from .gaps import GROUP


def invert_small(matrices: Floats) -> Floats:
    """Invert a stack of positive definite matrices on the host, far sooner than LAPACK would."""
    from .cpu.component_loops import invert_groups

    count, size, _ = matrices.shape
    groups = -(-count // GROUP)
    triangles = matrices.reshape(count, -1).compress(np.tri(size, dtype=bool).ravel(), 1)
    lanes = triangles.take(np.arange(groups * GROUP), 0, mode="clip").reshape(groups, GROUP, -1)
    inverses = np.empty((groups, size, size, GROUP))
    unused = np.empty((groups, 1, GROUP)), np.empty((2 * size, GROUP))
    invert_groups(lanes.mT.copy(), inverses, *unused)
    return inverses.transpose(0, 3, 1, 2).reshape(-1, size, size)[:count]
