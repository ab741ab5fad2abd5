"""Ridge regression, as the rival to a low-rank fit where the measurements are collinear."""

import math

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from ...checks import Numbers
from ...kernels.arrays import on_host, to_device, to_device_of
from ...kernels.devices import device_namespace
from ...kernels.linalg import svd
from ...kernels.threads import serial_blas
from ...lowrank import LowRank
from ...operators import Operator
from ...operators.operator import on_device
from ...spectra import ElasticNet
from ..penalised.measured import Measured
from ..penalised.tuning import Choice

_STRONGEST, _WEAKEST, _RATIO = 10.0, 1e-12, 0.4  # Of the operator's squared norm.
_LOSS, _STILL = 1.05, 0.01
_MOST_STEPS, _ACCURACY = 500, 1e-3


def _solved(op: Operator, y: Numbers, mu: float, start: Numbers | None, accuracy: float) -> Numbers:
    """Conjugate gradients, until the ridge term's pull is matched to `accuracy`.

    The products with `op` are made where `y` is. The vectors are on the host.
    """
    pull = on_host(op.backward(y)).ravel()
    W = np.zeros(op.shape, pull.dtype) if start is None else start

    def multiply(w: Numbers) -> Numbers:
        return (
            on_host(op.backward(op.forward(to_device_of(y, w).reshape(op.shape)))).ravel() + mu * w
        )

    matrix, enough = (
        LinearOperator((W.size, W.size), multiply, dtype=W.dtype),
        mu * np.linalg.norm(W),
    )
    options = {"rtol": 1e-14 if enough else accuracy, "atol": accuracy * enough}
    return cg(matrix, pull, W.ravel(), maxiter=_MOST_STEPS, **options)[0].reshape(op.shape)


def ridge_choice(data: Measured, seed: int, device: str) -> Choice | None:
    """The best weight on held-out measurements, or None where plain ridge does not apply."""
    op, y = data.arrays
    if op.domain != "general" or op.real or not y.any():
        return None
    unit, xp = float(np.abs(y).max()), device_namespace(device)
    splits = (seen.arrays + held.arrays for seen, held in data.splits(seed))
    folds = [
        (on_device(seen, xp), to_device(xp, values / unit), on_device(unseen, xp), answers)
        for seen, values, unseen, answers in splits
    ]
    op, y = on_device(op, xp), to_device(xp, y / unit)
    pull = op.backward(y)
    if not folds or not pull.any():
        return None
    top = float(np.linalg.norm(op.forward(pull / np.linalg.norm(pull)))) ** 2
    best, lowest, mu = None, math.inf, _STRONGEST * top
    fits: list[Numbers | None] = [None] * len(folds)
    with serial_blas():
        while mu > _WEAKEST * top:
            before, misses = fits[0], []
            for at, (seen, values, unseen, answers) in enumerate(folds):
                fits[at] = W = _solved(seen, values, mu, fits[at], _ACCURACY)
                misses.append(unit * on_host(unseen.forward(to_device(xp, W))) - answers)
            squares = np.abs(np.concatenate(misses)) ** 2
            if squares.mean() < lowest:
                best, lowest = (mu, squares, W), squares.mean()
            moved = math.inf if before is None else np.linalg.norm(fits[0] - before)
            if squares.mean() > _LOSS * lowest or moved < _STILL * np.linalg.norm(W):
                break
            mu *= _RATIO
        assert best is not None
        mu, squares, W = best
        start = LowRank(*svd(unit * _solved(op, y, mu, W, _ACCURACY**2)))
    return Choice(ElasticNet(0.0, mu), None, squares, start)
