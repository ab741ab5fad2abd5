"""The choice of the data term that suits a problem."""

import numpy as np
from numpy.typing import ArrayLike

from ...kernels.threads import serial_blas
from ..entries import Entries
from ..operator import Operator, checked
from .sensing import SensingTerm
from .term import SeparableTerm


def data_term(op: Operator, y: ArrayLike, device: str = "cpu") -> SeparableTerm | SensingTerm:
    """Return a sparse term for real entries of a general matrix, or else one that holds W whole."""
    y = checked(op).per_measurement("y", y)
    if isinstance(op, Entries) and op.domain == "general" and not np.iscomplexobj(y):
        from .entries import EntriesTerm

        with serial_blas():
            return EntriesTerm.of(op.rows, op.cols, y, op.shape, device)
    data = SensingTerm(op, y, device=device)
    data.require_whole("only real entries of a general matrix have a factored route")
    return data
