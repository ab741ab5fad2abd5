"""What a fitted `TensorImputer` keeps: its fill, and that fill's Tucker form."""

import math
from dataclasses import dataclass

import numpy as np

from ...checks import Floats
from ...kernels.unfolding import Unfolding
from ...solvers.tensor.compression import compressed
from ...tucker import Tucker
from ..selection.calibration import Calibration

_ROUNDING = 1e-6  # Of the data's mean: about what float32 keeps.
_FAINTEST = 1e-4  # Of the data's spread: a direction that is weaker in each cell does not count.
_BEYOND_NOISE = 1.2


@dataclass(frozen=True, eq=False)
class TensorFill:
    """A cell's fill is `centre + scale * values`, and its error is about `scale * spread`."""

    values: Floats
    spread: Floats
    centre: float
    scale: float
    ends: tuple[float, float]
    """Extremes at which the observed values pile up, and which no fill passes."""
    calibration: Calibration
    fingerprint: str
    description: str
    steps: int
    converged: bool

    def restored(self, bounds: tuple[float, float], dtype: np.dtype, reach: float = 0) -> Floats:
        """The fill, moved by `reach` times the scale of its error."""
        fill = (self.values + reach * self.spread if reach else self.values).astype(dtype)
        fill *= self.scale
        fill += self.centre
        return np.clip(np.clip(fill, *self.ends, out=fill), *bounds, out=fill)


def principal_tucker(filled: Floats, noise: float) -> Tucker:
    """The directions of each mode that stand above noise of this size in every cell."""
    unit = max(float(filled.max()), -float(filled.min())) or 1.0
    core = filled.astype(float, order="C")
    core /= unit
    mean = float(core.mean())
    spread = math.sqrt(max(float(np.vdot(core, core)) / core.size - mean**2, 0))
    floor = max(_FAINTEST * spread, _ROUNDING * abs(mean)) * math.sqrt(core.size)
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
