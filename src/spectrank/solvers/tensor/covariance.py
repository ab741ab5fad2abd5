"""A Gaussian prior on a tensor that is diagonal in one orthonormal basis for each mode.

Its variances are fitted by MacKay's fixed point. With coefficients c = signal + noise, prior
variances L and noise variances v, each variance grows by the ratio of the `evidence`
L c^2 / (L + v)^2 to the `freedom` L / (L + v), summed over the coefficients that share it.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module

import numpy as np
import scipy.fft

from ...checks import Floats, Integers
from ...kernels.arrays import Namespace, contiguous, is_on_gpu, on_host, to_device
from ...kernels.linalg import eigh
from ...kernels.modes import along, mode_gram, mode_product, mode_sums
from ...kernels.threads import over_ranges, thread_count

_ALWAYS_FREE, _LONGEST_FREE = 128, 1024
_SHORTEST_FAST = 200  # For a shorter mode, a matrix product beats the fast cosine transform.
_BANDS_PER_OCTAVE, _CELLS_PER_OCTAVE = 3.0, 1.5
_BAND_PRIOR, _CELL_PRIOR = 1.0, 2.0  # In coefficients.
_PULL = 1.5  # Towards the stationary covariance, in fibres for each index of the mode.
_FLOOR = 1e-9
_THREADED_CELLS = 1 << 17


def _band_starts(length: int, per_octave: float) -> Integers:
    bands = np.floor(per_octave * np.log2(1 + np.arange(length)))
    return np.unique(bands, return_index=True)[1]


@dataclass(frozen=True)
class ModeCovariance:
    variances: Floats
    basis: Floats | None
    """A row for each direction. None stands for cosines, applied by the fast transform."""
    stationary: Floats | None = None
    """Once the basis is free, the covariance that it is pulled towards."""

    @classmethod
    def white(cls, length: int) -> "ModeCovariance":
        return cls(np.ones(length), _cosines(length) if length < _SHORTEST_FAST else None)

    @property
    def directions(self) -> Floats:
        return _cosines(len(self.variances)) if self.basis is None else self.basis

    def transform(self, tensor: Floats, mode: int, inverse: bool = False) -> Floats:
        """The coefficients along this mode, or the reverse. `tensor` is overwritten."""
        if self.basis is not None:
            return mode_product(tensor, [self.basis.T if inverse else self.basis], mode, tensor)
        fft = import_module("cupyx.scipy.fft") if is_on_gpu(tensor) else scipy.fft
        cosines = fft.idct if inverse else fft.dct
        with scipy.fft.set_workers(thread_count()):
            return contiguous(cosines(tensor, axis=mode, norm="ortho", overwrite_x=True))

    def with_bands_refitted(self, evidence: Floats, freedom: Floats) -> "ModeCovariance":
        starts = _band_starts(len(evidence), _BANDS_PER_OCTAVE)
        sums = np.add.reduceat([evidence, freedom], starts, axis=1) + _BAND_PRIOR
        ratios = np.repeat(sums[0] / sums[1], np.diff(starts, append=len(evidence)))
        return replace(self, variances=_floored(self.variances * ratios))

    def with_basis_refitted(self, evidence: Floats, freedom: Floats) -> "ModeCovariance":
        """`evidence` is a matrix here."""
        basis, stationary = self.directions, self.stationary
        if stationary is None:
            stationary = basis.T * self.variances @ basis
        pull, spreads = _PULL * len(freedom), np.sqrt(self.variances)
        scatter = evidence * np.outer(spreads, spreads)
        scatter += pull * basis @ stationary @ basis.T
        counts = np.sqrt(freedom + pull)
        variances, rotation = eigh(scatter / np.outer(counts, counts))
        return ModeCovariance(_floored(variances), rotation.T @ basis, stationary)


def _cosines(length: int) -> Floats:
    return scipy.fft.dct(np.eye(length), axis=0, norm="ortho")


def _floored(variances: Floats) -> Floats:
    return np.maximum(variances, _FLOOR * variances.max())


@dataclass(frozen=True)
class Covariance:
    """The Kronecker product of the modes' covariances, times a factor for each cell of bands."""

    modes: tuple[ModeCovariance, ...]
    factors: Floats | None = None

    @classmethod
    def white(cls, shape: tuple[int, ...]) -> "Covariance":
        return cls(tuple(map(ModeCovariance.white, shape)))

    def transform(self, tensor: Floats, inverse: bool = False) -> Floats:
        """The coefficients, or the reverse. `tensor` is overwritten."""
        for mode, covariance in enumerate(self.modes):
            tensor = covariance.transform(tensor, mode, inverse)
        return tensor

    def variances(self, xp: Namespace = np) -> Floats:
        """Of each coefficient."""
        parts = [to_device(xp, mode.variances.astype(np.float32)) for mode in self.modes]
        if self.factors is None:
            return _outer(parts[0], reduce(_outer, parts[1:]))
        variances = to_device(xp, self.factors.astype(np.float32))
        for mode, part in reversed(list(enumerate(parts))):
            widths = np.diff(_band_starts(len(part), _CELLS_PER_OCTAVE), append=len(part))
            variances = variances.repeat(widths.tolist(), mode)
            variances *= along(part, mode, variances)
        return variances

    def with_bands_refitted(self, scores: Floats, freedom: Floats) -> "Covariance":
        """The squares of `scores` are the evidence. Here and below, `scores` is overwritten."""
        return self._with_modes_refitted(scores, freedom, {})

    def with_bases_refitted(self, scores: Floats, freedom: Floats) -> "Covariance":
        """A long mode keeps its cosines, as does one with fewer fibres than indices."""
        longest = min(max(math.isqrt(scores.size), _ALWAYS_FREE), _LONGEST_FREE)
        free = [mode for mode, length in enumerate(scores.shape) if length <= longest]
        grams = {mode: on_host(mode_gram(scores, mode)) for mode in free}
        return self._with_modes_refitted(scores, freedom, grams)

    def _with_modes_refitted(
        self, scores: Floats, freedom: Floats, grams: dict[int, Floats]
    ) -> "Covariance":
        evidence = np.square(scores, out=scores)
        # Every mode sees the same call for more variance, so each answers only its share of it.
        call = (float(evidence.sum()) + _BAND_PRIOR) / (float(freedom.sum()) + _BAND_PRIOR)
        excess = call ** (1 - 1 / scores.ndim)

        def refitted(mode: int, _: int) -> ModeCovariance:
            old, counts = self.modes[mode], mode_sums(freedom, mode)
            if mode in grams:
                return old.with_basis_refitted(grams[mode] / excess, counts)
            return old.with_bands_refitted(mode_sums(evidence, mode) / excess, counts)

        if scores.size < _THREADED_CELLS or is_on_gpu(scores):
            return replace(self, modes=tuple(refitted(mode, 0) for mode in range(scores.ndim)))
        return replace(self, modes=tuple(over_ranges(refitted, range(scores.ndim + 1))))

    def with_factors_refitted(self, scores: Floats, freedom: Floats) -> "Covariance":
        evidence = _cell_sums(np.square(scores, out=scores))
        ratios = (evidence + _CELL_PRIOR) / (_cell_sums(freedom) + _CELL_PRIOR)
        return replace(self, factors=ratios if self.factors is None else self.factors * ratios)


def _outer(left: Floats, right: Floats) -> Floats:
    return left.reshape(left.shape + (1,) * right.ndim) * right


def _cell_sums(tensor: Floats) -> Floats:
    for mode, length in enumerate(tensor.shape):
        starts = _band_starts(length, _CELLS_PER_OCTAVE)
        slabs = np.split(tensor, starts[1:].tolist(), mode)
        tensor = np.stack([slab.sum(axis=mode) for slab in slabs], mode)
    return on_host(tensor)
