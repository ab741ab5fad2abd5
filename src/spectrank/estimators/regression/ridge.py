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
from ...selection import Candidate, HeldOut, Race
from ...spectra import ElasticNet
from ..penalised.measured import Measurements
from ..penalised.tuning import Choice

# Of the operator's squared norm: from a fit near zero down to rounding, in steps of 0.4 decades.
_STRONGEST, _WEAKEST, _RATIO = 10.0, 1e-12, 0.4
_LOSS, _STILL = 1.05, 0.01  # The path ends once the error is clearly rising, or W barely moves.
_MOST_STEPS, _ACCURACY = 500, 1e-3  # Enough to rank the weights. The winner is then solved finely.


def _solved(op: Operator, y: Numbers, mu: float, start: Numbers | None, accuracy: float) -> Numbers:
    """Run conjugate gradients until the ridge term's gradient is matched to `accuracy`.

    The products with `op` are made where `y` is. The vectors are on the host.
    """
    right_side = on_host(op.backward(y)).ravel()
    W = np.zeros(op.shape, right_side.dtype) if start is None else start

    def multiply(w: Numbers) -> Numbers:
        image = op.backward(op.forward(to_device_of(y, w).reshape(op.shape)))
        return on_host(image).ravel() + mu * w

    matrix = LinearOperator((W.size, W.size), multiply, dtype=W.dtype)
    enough = mu * np.linalg.norm(W)
    options = {"rtol": 1e-14 if enough else accuracy, "atol": accuracy * enough}
    return cg(matrix, right_side, W.ravel(), maxiter=_MOST_STEPS, **options)[0].reshape(op.shape)


def ridge_choice(data: Measurements, device: str) -> Choice | None:
    """Return the best weight on held-out measurements, or None where plain ridge does not apply."""
    if data.op.domain != "general" or data.op.real or data.is_zero():
        return None
    (op, y), xp = data.arrays, device_namespace(device)
    unit, splits = float(np.abs(y).max()), ((*train.arrays, rest) for train, rest in data.splits())
    folds = [
        (on_device(train, xp), to_device(xp, values / unit), on_device(rest.op, xp), rest)
        for train, values, rest in splits
    ]
    op, y = on_device(op, xp), to_device(xp, y / unit)
    if not folds or not (gradient := op.backward(y)).any():
        return None
    top = float(np.linalg.norm(op.forward(gradient / np.linalg.norm(gradient)))) ** 2
    race, mu = Race[tuple[float, Numbers]](1.0, math.inf), _STRONGEST * top
    fits: list[Numbers | None] = [None] * len(folds)
    with serial_blas():
        while mu > _WEAKEST * top:
            before, records = fits[0], []
            for at, (train, values, rest, actual) in enumerate(folds):
                fits[at] = W = _solved(train, values, mu, fits[at], _ACCURACY)
                predicted = unit * on_host(rest.forward(to_device(xp, W)))
                records.append(HeldOut(actual.y, predicted, weights=actual.weights))
            trial = race.enter(Candidate((mu, W), HeldOut.joined(records)))
            moved = math.inf if before is None else np.linalg.norm(fits[0] - before)
            if trial.mse > _LOSS * race.lowest or moved < _STILL * np.linalg.norm(W):
                break
            mu *= _RATIO
        (mu, W), held_out = race.best
        start = LowRank(*svd(unit * _solved(op, y, mu, W, _ACCURACY**2)))
    return Choice(ElasticNet(0.0, mu), None, held_out, start)
