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
    state: Any
    estimate: LowRank
    """With orthonormal factors, and values of any sign and order."""
    residual: Floats


class Flow(ABC):
    name: ClassVar[str]

    def __init__(self, data: SensingTerm, mirror: MirrorMap) -> None:
        self.data, self.mirror = data, mirror

    @abstractmethod
    def _origin(self) -> Any: ...

    @abstractmethod
    def _at(self, state: Any) -> Point | None: ...

    def start(self) -> Point:
        point = self._at(self._origin())
        assert point is not None  # A mirror map's size is limited.
        return point

    @abstractmethod
    def moved(self, point: Point, step: float) -> Point | None:
        """The next iterate, or None if it would overflow."""

    def longest_step(self, point: Point) -> float:
        """A limit on an adaptive step, beyond the fall in the risk."""
        return math.inf

    def slope_norm(self, residual: Floats) -> float:
        """The Frobenius norm of A*(residual)."""
        size = float(np.abs(residual).max()) or 1.0
        return float(np.linalg.norm(self.data.backward(residual / size))) * size


class Mirror(Flow):
    """The dual matrix is A*(nu), and a step adds a multiple of the residual to nu."""

    name = "mirror descent"

    def _at(self, nu: Floats) -> Point | None:
        point = DualPoint(self.data, self.mirror, nu)
        return None if point.overflows else Point(nu, point.estimate, point.residual)

    def _origin(self) -> Floats:
        return np.zeros_like(self.data.y)

    def moved(self, point: Point, step: float) -> Point | None:
        return self._at(point.state + step * point.residual)


class _Difference(Flow):
    """X as a positive part less a negative one, which each step multiplies by a matrix."""

    _slope: tuple[Point, Numbers] | None = None

    @abstractmethod
    def _matrix(self, parts: list[Numbers]) -> Numbers: ...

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
    name = "factored descent"

    def _matrix(self, parts: list[Numbers]) -> Numbers:
        return parts[0] @ adjoint(parts[0]) - sum(part @ adjoint(part) for part in parts[1:])

    def _origin(self) -> list[Numbers]:
        return self._multiples_of_identity(0.5)

    def longest_step(self, point: Point) -> float:
        return super().longest_step(point) / 4

    def moved(self, point: Point, step: float) -> Point | None:
        push = 2 * step * self._slope_at(point)
        pairs = zip((1, -1), point.state, strict=False)
        return self._at([part + sign * (push @ part) for sign, part in pairs])
