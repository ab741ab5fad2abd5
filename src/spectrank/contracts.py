"""Checks that an operator, a penalty or a loss of your own keeps the contract with the solvers."""

import math

import numpy as np

from . import checks
from .checks import Floats, Numbers
from .losses.loss import Loss, checked_loss
from .lowrank import LowRank
from .operators.operator import DOMAINS, Operator, checked
from .spectra import Penalty


def _require(holds: object, subject: object, fault: str) -> None:
    if not holds:
        raise AssertionError(f"{subject}: {fault}")


def _close(first: Numbers | float, second: Numbers | float, rtol: float, floor: float = 0) -> bool:
    size = max(float(np.linalg.norm(first)), float(np.linalg.norm(second)), floor)
    return bool(np.linalg.norm(np.subtract(first, second)) <= rtol * size)


def check_operator(op: Operator, *, rtol: float = 1e-9, random_state: checks.Seed = 0) -> None:
    """Raise `AssertionError`, naming the fault, unless `op` is linear and has the right adjoint.

    It also checks shapes, that inputs are left alone, and every shortcut that `op` declares.
    """
    rng = np.random.default_rng(checks.seed(random_state))
    _require(checked(op, tensors=True).domain in DOMAINS, op, f"domain must be one of {DOMAINS}")

    def draw(*shape: int) -> Numbers:
        real = rng.standard_normal(shape)
        return real + 1j * rng.standard_normal(shape) if op.is_complex else real

    W, other, r = draw(*op.shape), draw(*op.shape), draw(op.size)
    given = W.copy(), r.copy()
    y, back = np.array(op.forward(given[0])), np.array(op.backward(given[1]))
    _require(np.array_equal(given[0], W), op, "forward changes its input")
    _require(np.array_equal(given[1], r), op, "backward changes its input")
    _require(y.shape == (op.size,), op, f"forward gives shape {y.shape}, not ({op.size},)")
    _require(back.shape == op.shape, op, f"backward gives shape {back.shape}, not {op.shape}")
    _require(np.isfinite(y).all() and np.isfinite(back).all(), op, "it gives NaN or infinity")
    _require(op.is_complex or not y.imag.any(), op, "it gives complex values; set is_complex")
    _require(_close(op.forward(other - 2 * W), op.forward(other) - 2 * y, rtol), op, "not linear")

    ahead, behind = np.vdot(y, r).real, np.vdot(W, back).real
    fault = f"backward is not the adjoint: <A(W), r> = {ahead:.9g}, but <W, A*(r)> = {behind:.9g}"
    _require(_close(ahead, behind, rtol, float(np.linalg.norm(y))), op, fault)
    if (stack := op.matrices()) is not None:
        same = _close(np.tensordot(stack.conj(), W, W.ndim), y, rtol)
        _require(same, op, "matrices() differs from forward")
    if W.ndim > 2:
        return
    identity = np.eye(op.shape[1])
    _require(_close(op.adjoint(r) @ identity, back, rtol), op, "adjoint differs from backward")
    factored = LowRank(draw(op.shape[0], 2), np.array([2.0, 1.0]), draw(2, op.shape[1]))
    same = _close(op.forward_factored(factored), op.forward(factored.to_dense()), rtol)
    _require(same, op, "forward_factored differs from forward")
    if op.self_adjoint:
        values = op.forward(W + W.conj().T)
        _require(_close(values, values.real, rtol), op, "self_adjoint is set, but is not so")


def check_penalty(
    penalty: Penalty, *, scale: float = 1.0, rtol: float = 1e-6, random_state: checks.Seed = 0
) -> None:
    """Raise `AssertionError`, naming the fault, unless the methods of `penalty` agree.

    They are tried on spectra from a hundredth of `scale` to a hundred times it.
    """
    if not isinstance(penalty, Penalty):
        raise TypeError(f"penalty must subclass Penalty, got {type(penalty).__name__}")
    rng = np.random.default_rng(checks.seed(random_state))
    _require(penalty.value(np.zeros(3)) == 0, penalty, "value is not 0 at 0")
    for size in scale * np.geomspace(0.01, 100, 9):
        s = size * np.sort(rng.exponential(size=6))[::-1]
        _check_value(penalty, s, rng, rtol)
        for step in (0.3, 2.0):
            _check_prox(penalty, s, step, rng, rtol)


def _check_value(penalty: Penalty, s: Floats, rng: np.random.Generator, rtol: float) -> None:
    """Check `value`, `dual_scale`, `threshold` and `ridge_weights` at the spectrum `s`."""
    value, other, at = penalty.value(s), rng.permutation(s), f"at {s}"
    _require(_close(penalty.value(other), value, rtol), penalty, f"order matters {at}")
    _require(_close(penalty.value(np.append(s, 0)), value, rtol), penalty, f"zeros matter {at}")
    for end in (other, 0 * s):
        chord = (value + penalty.value(end)) / 2
        _require(penalty.value((s + end) / 2) <= chord * (1 + rtol), penalty, f"not convex {at}")
    finite = math.isfinite(penalty.conjugate(penalty.dual_scale(s) * s))
    _require(finite, penalty, f"dual_scale leaves the conjugate infinite {at}")
    # Forward differences, since a new direction can only grow.
    nudge = 1e-6 * s[-1]
    slope = (penalty.value(np.append(s, nudge)) - value) / nudge
    noise = 1e-14 * value / nudge + 1e-2 * value / s.sum()
    _require(penalty.threshold(s) <= slope * 1.01 + noise, penalty, f"threshold is too high {at}")
    if penalty.has_ridge_weights:
        same = _close(penalty.ridge_weights(s), Penalty.ridge_weights(penalty, s), 1e-3)
        _require(same, penalty, f"ridge_weights is not the gradient over s {at}")


def _check_prox(
    penalty: Penalty, s: Floats, step: float, rng: np.random.Generator, rtol: float
) -> None:
    """Check that `prox` beats nearby points, and agrees with `conjugate`."""
    given, at = s.copy(), f"at {s} with step {step}"
    x = penalty.prox(given, step)
    _require(np.array_equal(given, s), penalty, "prox changes its input")

    def cost(point: Floats) -> float:
        return float((point - s) @ (point - s)) / 2 + step * penalty.value(point)

    nudges = np.geomspace(1e-4, 0.3, 40)[:, None] * rng.standard_normal((40, len(s)))
    rivals = [*np.abs(x + nudges * s), *(x * (1 + nudges)), 0.99 * x, 1.01 * x]
    _require(cost(x) <= min(map(cost, rivals)) * (1 + 1e-10), penalty, f"prox is not least {at}")
    # (s - x) / step is a subgradient at x, where Fenchel's inequality is an equality.
    u = (s - x) / step * (1 - 1e-10)
    same = _close(penalty.value(x) + penalty.conjugate(u), float(u @ x), rtol, cost(x) / step)
    _require(same, penalty, f"conjugate disagrees with value and prox {at}")


def check_loss(
    loss: Loss, *, scale: float = 1.0, rtol: float = 1e-6, random_state: checks.Seed = 0
) -> None:
    """Raise `AssertionError`, naming the fault, unless the methods of `loss` agree.

    They are tried on predictions and values of about the size `scale`, within the loss's support.
    """
    rng = np.random.default_rng(checks.seed(random_state))
    z, other, y = 2 * scale * rng.standard_normal((3, 200))
    y = np.clip(y, *checked_loss(loss).support)
    for name in ("value", "gradient", "curvature"):
        given = z.copy(), y.copy()
        found = getattr(loss, name)(*given)
        _require(np.array_equal(given, (z, y)), loss, f"{name} changes its input")
        _require(np.shape(found) == z.shape, loss, f"{name} must give one number for each value")
        _require(np.isfinite(found).all(), loss, f"{name} gives NaN or infinity")
    value, gradient, nudge = loss.value(z, y), loss.gradient(z, y), 1e-6 * scale
    slack = rtol * float(np.abs(value).max())
    _require((value >= -slack).all(), loss, "value is negative; add a constant")
    slopes = (loss.value(z + nudge, y) - loss.value(z - nudge, y)) / (2 * nudge)
    _require(_close(slopes, gradient, 100 * rtol), loss, "gradient is not the derivative of value")
    tangent = value + gradient * (other - z)
    _require((loss.value(other, y) >= tangent - slack).all(), loss, "not convex")
    _require((loss.curvature(z, y) > 0).all(), loss, "curvature must be positive")
    # At a gradient, Fenchel's inequality is an equality.
    same = _close(value + loss.conjugate(gradient * (1 - 1e-12), y), gradient * z, rtol)
    _require(same, loss, "conjugate disagrees with value and gradient")
    for a in (gradient / 2, 3 * gradient):
        tried = np.max([a * at - loss.value(at, y) for at in np.outer([-9, 0, 1, 9], other)], 0)
        enough = loss.conjugate(a, y) >= tried - slack - rtol * np.abs(tried)
        _require(enough.all(), loss, "conjugate is too low; is it infinite where it should be?")
