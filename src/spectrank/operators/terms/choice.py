"""The choice of the data term that suits a problem."""

import math
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from ... import checks
from ...checks import Floats, Numbers
from ...kernels.threads import serial_blas
from ...losses import SQUARED, Loss, Squared
from ...losses.loss import checked_loss
from ..condensing import condensed
from ..entries import Entries
from ..operator import Operator, checked
from .entries import CondensedTerm, EntriesTerm, WorkingEntries
from .joint import InterceptTerm, JointTerm
from .linearised import LinearisedTerm
from .sensing import SensingTerm

OffsetChoice = tuple[Floats, Floats] | Literal["joint"] | None
"""These are row and column offsets beside a free intercept, or "joint" to free all, or none."""


def observed_part(
    op: Operator, y: ArrayLike, loss: Loss, weights: ArrayLike | None, name: str = "weights"
) -> tuple[Operator, Numbers, Floats | None]:
    """Return the checked measurements and weights, without those whose weight is zero."""
    y = checked(op, tensors=True).per_measurement("y", y)
    checked_loss(loss)
    weights = None if weights is None else checks.weights(name, weights, y.shape)
    if np.iscomplexobj(y):
        loss.check_complex("y is complex")
    else:
        loss.check_values(y if weights is None else np.where(weights > 0, y, np.nan), "y")
    if weights is None or weights.all():
        return op, y, weights
    return op.subset(weights > 0), y[weights > 0], weights[weights > 0]


def entries_term(entries: WorkingEntries, loss: Loss, offsets: OffsetChoice) -> EntriesTerm:
    """Return the term for a loss on observed cells."""
    with serial_blas():
        if isinstance(offsets, str):
            return JointTerm(entries, loss)
        if offsets is not None:
            return InterceptTerm(entries, loss, offsets)
        return (
            EntriesTerm(entries) if type(loss) is Squared else LinearisedTerm(entries, loss, None)
        )


def data_term(
    op: Operator,
    y: ArrayLike,
    device: str = "cpu",
    loss: Loss = SQUARED,
    weights: ArrayLike | None = None,
) -> EntriesTerm | SensingTerm:
    """Return a sparse term for real entries of a general matrix, or else one that holds W whole."""
    op, y, weights = observed_part(checked(op), y, loss, weights)
    if isinstance(op, Entries) and op.domain == "general" and not np.iscomplexobj(y):
        if weights is None and type(loss) is Squared and op.size < math.prod(op.shape):
            is_wide = op.shape[0] < op.shape[1]
            long, short = (op.cols, op.rows) if is_wide else (op.rows, op.cols)
            if problem := condensed(long, short, y, (max(op.shape), min(op.shape))):
                return CondensedTerm(problem, is_wide, device)
        return entries_term(WorkingEntries.of(op, y, weights, loss, device), loss, None)
    data = SensingTerm(op, y, device=device, loss=loss, weights=weights)
    data.require_whole("only real entries of a general matrix have a factored route")
    return data
