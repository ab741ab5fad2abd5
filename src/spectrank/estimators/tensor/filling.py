"""What a fitted `TensorImputer` keeps: its fill, and that fill's Tucker form."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.special import ndtri

from ...checks import Floats, Integers, Mask, Numbers
from ...distributions.discrete import discrete_intervals
from ...kernels.linalg import squared_norm
from ...kernels.unfolding import Unfolding
from ...losses import SQUARED, Likelihood, Loss
from ...selection import Calibration
from ...selection.suspects import Suspects
from ...solvers.tensor.compression import compressed
from ...storage.records import stored
from ...storage.shapes import expect, expect_positions
from ...tucker import Tucker

_ROUNDING = 1e-6  # Of the data's mean: about what float32 keeps.
_FAINTEST = 1e-4  # Of the data's standard deviation: the learners resolve no weaker direction.
_BEYOND_NOISE = 1.2  # A margin over the edge of the noise's spectrum, since the noise is estimated.


@stored(
    "tensor_fill",
    "values error_scales centre scale limits calibration fingerprint description "
    "n_iter converged loss dispersion suspects unobserved weights_fingerprint origin time_mode",
)
@dataclass(frozen=True, eq=False)
class TensorFill:
    """A fitted tensor: each cell's fill is `centre + scale * values`.

    Attributes:
        error_scales: The scale of each cell's error, in the units of `values`.
        limits: The support limits of the observed values, which no fill passes, or infinities.
        fingerprint: A digest of the observed cells, by which `transform` knows the same array.
        description, n_iter, converged: As in `FitSummary`.
        dispersion: For counts, their variance beyond Poisson's over their squared mean.
        unobserved: The flat positions of the values that had a weight of 0, and so are filled.
        weights_fingerprint: A digest of any weights.
        origin: For amounts on a log scale, what the fill's exponential is added to.
        time_mode: Any mode along which it also follows the series, so that no slice there is lost.
    """

    values: Floats
    error_scales: Floats
    centre: float
    scale: float
    limits: tuple[float, float]
    calibration: Calibration
    fingerprint: str
    description: str
    n_iter: int
    converged: bool
    loss: Loss = SQUARED
    dispersion: float = 0.0
    suspects: Suspects | None = None
    unobserved: Integers = field(default_factory=lambda: np.empty(0, int))
    weights_fingerprint: str = ""
    origin: float | None = None
    time_mode: int | None = None

    def _scaled(self, values: Floats) -> Floats:
        if self.origin is not None:
            values = np.log(np.maximum(values - self.origin, 1e-300))
        return (values - self.centre) / (self.scale or 1)

    def hold_to_limits(self) -> None:
        """Clip `values` in place, or an interval about one far past a limit would lie beyond it."""
        low, high = self._scaled(np.array(self.limits))
        margin = _FAINTEST * (
            1 + np.abs([low, high])
        )  # So that the fill is still the limit itself.
        np.clip(self.values, float(low - margin[0]), float(high + margin[1]), out=self.values)

    def fall_back(self, cells: Mask, observed: Floats) -> None:
        """Give these `cells` the mean of the `observed` values, and intervals as wide as those."""
        scaled = self._scaled(observed := observed.astype(float))
        self.values[cells] = mean = self._scaled(observed.mean(keepdims=True).ravel())[0]
        half_width = max(np.quantile(np.abs(scaled - mean), 0.9), ndtri(0.95) * scaled.std())
        self.error_scales[cells] = half_width / (self.calibration.quantile(0.9) or 1)

    def restored(self, bounds: tuple[float, float], dtype: np.dtype, shift: float = 0) -> Floats:
        """Return the fill in the data's units, moved by `shift` times the scale of its error."""
        fill = (self.values + shift * self.error_scales if shift else self.values).astype(dtype)
        fill *= self.scale
        fill += self.centre
        if self.origin is not None:
            fill = self.origin + np.exp(np.minimum(fill, math.log(np.finfo(dtype).max) - 1))
        return np.clip(np.clip(fill, *self.limits, out=fill), *bounds, out=fill)

    def interval_ends(
        self, bounds: tuple[float, float], dtype: np.dtype, level: float
    ) -> Iterator[Floats]:
        """Yield the low end of each cell's interval, and then the high end."""
        if isinstance(self.loss, Likelihood):
            means = self.restored(bounds, np.dtype(float))
            ends = discrete_intervals(self.loss, means, self.dispersion, 0.0, level)
            return (np.clip(end, *bounds).astype(dtype) for end in ends)
        shift = self.calibration.quantile(level)
        return (self.restored(bounds, dtype, side * shift) for side in (-1, 1))

    def check_shapes(self, shape: tuple[int, ...]) -> None:
        expect(self, values=shape, error_scales=shape)
        expect_positions(self, "unobserved", math.prod(shape))
        self.calibration.check_shapes(None, None)
        if self.suspects is not None:
            self.suspects.check_shapes(*shape)


def principal_tucker(filled: Numbers, noise: float) -> Tucker:
    """Return the directions of each mode that stand above noise of this size in every cell.

    This is the truncated higher-order SVD (De Lathauwer, De Moor and Vandewalle, 2000).
    """
    core = filled.astype(np.result_type(filled, float), order="C")
    unit = max(float(core.view(float).max()), -float(core.view(float).min())) or 1.0
    core /= unit
    mean = float(abs(core.mean()))
    deviation = math.sqrt(max(squared_norm(core) / core.size - mean**2, 0))
    floor = max(_FAINTEST * deviation, _ROUNDING * mean) * math.sqrt(core.size)
    factors = []
    for mode, length in enumerate(core.shape):
        edge = _BEYOND_NOISE * noise / unit * (math.sqrt(length) + math.sqrt(core.size / length))
        unfolding = Unfolding(core, mode)
        rank = int(np.count_nonzero(unfolding.values > max(edge, floor)))
        factors.append(unfolding.basis(max(rank, 1)))
        del unfolding
    most_shrunk_first = np.argsort([factor.shape[1] / len(factor) for factor in factors]).tolist()
    core = compressed(core, {mode: factors[mode] for mode in most_shrunk_first}).core
    core *= unit
    return Tucker(core, factors)
