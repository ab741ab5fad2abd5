"""Descents on the risk, which differ only in how a step moves the estimate.

Steps here are in working form: the published step times unit / m, applied to A*(y - A(X)).
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ...checks import Floats, Numbers
from ...kernels.arrays import weighted
from ...kernels.linalg import adjoint, eigh, svd
from ...lowrank import LowRank
from ...operators import SensingTerm
from ...spectra import MirrorMap
from .dual_point import LARGEST, DualPoint


class Point(NamedTuple):
    """An iterate: the flow's own state, the estimate X, and the residual y - A(X)."""

    state: Any
    estimate: LowRank
    """Its factors are orthonormal, and its values may have any sign and order."""
    residual: Floats


class Flow(ABC):
    """A rule that moves the estimate down the risk, given the length of the step."""

    name: ClassVar[str]

    def __init__(self, data: SensingTerm, mirror: MirrorMap) -> None:
        self.data, self.mirror = data, mirror

    @abstractmethod
    def _origin(self) -> Any:
        """Return the state at the start."""

    @abstractmethod
    def _at(self, state: Any) -> Point | None:
        """Return the iterate at `state`, or None if it would overflow."""

    def start(self) -> Point:
        """Return the first iterate."""
        point = self._at(self._origin())
        assert point is not None  # A mirror map's size is limited.
        return point

    @abstractmethod
    def moved(self, point: Point, step: float) -> Point | None:
        """Return the next iterate, or None if it would overflow."""

    def longest_step(self, point: Point) -> float:
        """Return a limit on an adaptive step, which must also not raise the risk."""
        return math.inf

    def slope_norm(self, residual: Floats) -> float:
        """Return the Frobenius norm of A*(residual)."""
        size = float(np.abs(residual).max()) or 1.0
        return float(np.linalg.norm(self.data.backward(residual / size))) * size


class Mirror(Flow):
    """Mirror descent (Wu and Rebeschini, 2021).

    The dual matrix is A*(nu), and a step adds a multiple of the residual to nu.
    """

    name = "mirror descent"

    def _at(self, nu: Floats) -> Point | None:
        point = DualPoint(self.data, self.mirror, nu)
        return None if point.overflows else Point(nu, point.estimate, point.residual)

    def _origin(self) -> Floats:
        return np.zeros_like(self.data.y)

    def moved(self, point: Point, step: float) -> Point | None:
        return self._at(point.state + step * point.residual)


class _Difference(Flow):
    """A flow that holds X as a positive part less a negative one, with multiplicative steps."""

    _slope: tuple[Point, Numbers] | None = None

    @abstractmethod
    def _matrix(self, parts: list[Numbers]) -> Numbers:
        """Return X, given the state of its positive part and of any negative one."""

    def _multiples_of_identity(self, power: float) -> list[Numbers]:
        size = self.mirror.size
        sizes = [size] if self.mirror.needs_psd else [size / 2, size / 2]
        identity = self.data.xp.eye(self.data.shape[0], dtype=self.data.dtype)
        return [size**power * identity for size in sizes]

    def _slope_at(self, point: Point) -> Numbers:
        if self._slope is None or self._slope[0] is not point:
            self._slope = point, self.data.backward(point.residual)
        return self._slope[1]

    def _at(self, parts: list[Numbers]) -> Point | None:
        X = self._matrix(parts)
        if not np.abs(X).max() < LARGEST:
            return None
        return Point(parts, self.data.decomposed(X), self.data.y - self.data.forward(X))

    def longest_step(self, point: Point) -> float:
        # A longer step would leave the path that gives the method its bias.
        return 0.5 / (float(svd(self._slope_at(point), compute_uv=False)[0]) or 1e-300)


class Exponentiated(_Difference):
    """Exponentiated gradient on X = P - N (Wu and Rebeschini, 2021)."""

    name = "exponentiated gradient"

    def _matrix(self, parts: list[Numbers]) -> Numbers:
        return parts[0] - sum(parts[1:])

    def _origin(self) -> list[Numbers]:
        return self._multiples_of_identity(1)

    def moved(self, point: Point, step: float) -> Point | None:
        values, vectors = eigh(self._slope_at(point))
        products = (
            part @ weighted(vectors, np.exp(sign * step * values)) @ adjoint(vectors)
            for sign, part in zip((1, -1), point.state, strict=False)
        )
        return self._at([self.data.projected(product) for product in products])


class Factored(_Difference):
    """Gradient descent on the factors of X = U U^H - V V^H (after Gunasekar et al., 2017)."""

    name = "factored descent"

    def _matrix(self, parts: list[Numbers]) -> Numbers:
        return parts[0] @ adjoint(parts[0]) - sum(part @ adjoint(part) for part in parts[1:])

    def _origin(self) -> list[Numbers]:
        return self._multiples_of_identity(0.5)

    def longest_step(self, point: Point) -> float:
        return super().longest_step(point) / 4

    def moved(self, point: Point, step: float) -> Point | None:
        update = 2 * step * self._slope_at(point)
        pairs = zip((1, -1), point.state, strict=False)
        return self._at([part + sign * (update @ part) for sign, part in pairs])
