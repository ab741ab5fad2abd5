"""A Gaussian prior on a tensor that is diagonal in one orthonormal basis for each mode.

Its variances are fitted by the fixed point of MacKay (1992). Take coefficients c = signal + noise,
with prior variances L and noise variances v. Each has the score sqrt(L) c / (L + v), and the
effective degrees of freedom (`dof`) L / (L + v). A variance grows by the ratio of the squared
scores to the degrees of freedom, both summed over the coefficients that share it.
"""

import math
from dataclasses import dataclass, replace
from functools import reduce
from importlib import import_module

import numpy as np
import scipy.fft

from ...checks import Floats, Integers
from ...kernels.arrays import Namespace, contiguous, is_on_gpu, on_host, to_device
from ...kernels.linalg import eigh, svd
from ...kernels.modes import along, mode_gram, mode_product, mode_sums
from ...kernels.threads import over_items, thread_count
from .reflections import Reflections

# A mode up to the first length always gets its own basis. Past the second, its eigh costs too much.
_ALWAYS_FREE, _LONGEST_FREE = 128, 1024
_SHORTEST_FAST = 200  # For a shorter mode, a matrix product beats the fast cosine transform.
# Spectra are smooth in log frequency. Blocks span every mode, so they need wider bands to fill.
_BANDS_PER_OCTAVE, _BLOCKS_PER_OCTAVE = 3.0, 1.5
_BAND_PRIOR, _BLOCK_PRIOR = 1.0, 2.0  # In coefficients. They steady the bands that have few.
_SHRINKAGE = 1.5  # Fibres for each index: about as many as a full covariance needs to be definite.
# A long mode learns the directions whose variance is this many times that of any other, and spares.
_DISTINCT, _HEADROOM, _SPARE = 2.0, 1.5, 8
_WIDEST = 6  # With more than one free direction in this many, a whole basis is as cheap.
_FLOOR = 1e-9  # Of the largest variance. One at zero could never grow again.
_THREADED_CELLS = 1 << 17  # Below this, waking threads costs more than they save.


def _band_starts(length: int, per_octave: float) -> Integers:
    bands = np.floor(per_octave * np.log2(1 + np.arange(length)))
    return np.unique(bands, return_index=True)[1]


@dataclass(frozen=True)
class ModeCovariance:
    """The covariance along one mode, as its eigenvalues (`variances`) and eigenvectors."""

    variances: Floats
    basis: Floats | None
    """It has a row for each direction. None stands for cosines, applied by the fast transform."""
    stationary: Floats | None = None
    """Once the basis is free, this is the (length, length) covariance that it is shrunk towards."""

    @classmethod
    def white(cls, length: int) -> "ModeCovariance":
        return cls(np.ones(length), _cosines(length) if length < _SHORTEST_FAST else None)

    @property
    def directions(self) -> Floats:
        return _cosines(len(self.variances)) if self.basis is None else self.basis

    def transform(self, tensor: Floats, mode: int, inverse: bool = False) -> Floats:
        """Return the coefficients along this mode, or the reverse. `tensor` is overwritten."""
        if self.basis is not None:
            return mode_product(tensor, [self.basis.T if inverse else self.basis], mode, tensor)
        fft = import_module("cupyx.scipy.fft") if is_on_gpu(tensor) else scipy.fft
        cosines = fft.idct if inverse else fft.dct
        with scipy.fft.set_workers(thread_count()):
            return contiguous(cosines(tensor, axis=mode, norm="ortho", overwrite_x=True))

    def with_bands_refitted(self, squares: Floats, dof: Floats) -> "ModeCovariance":
        starts = _band_starts(len(squares), _BANDS_PER_OCTAVE)
        sums = np.add.reduceat([squares, dof], starts, axis=1) + _BAND_PRIOR
        ratios = np.repeat(sums[0] / sums[1], np.diff(starts, append=len(squares)))
        return replace(self, variances=_floored(self.variances * ratios))

    def with_basis_refitted(self, gram: Floats, dof: Floats) -> "ModeCovariance":
        """Update the whole covariance, from the scores' `gram` matrix along this mode."""
        basis, stationary = self.directions, self.stationary
        if stationary is None:
            stationary = basis.T * self.variances @ basis
        shrinkage, deviations = _SHRINKAGE * len(dof), np.sqrt(self.variances)
        scatter = gram * np.outer(deviations, deviations)
        scatter += shrinkage * basis @ stationary @ basis.T
        counts = np.sqrt(dof + shrinkage)
        variances, rotation = eigh(scatter / np.outer(counts, counts))
        return ModeCovariance(_floored(variances), rotation.T @ basis, stationary)


@dataclass(frozen=True, kw_only=True)
class LongModeCovariance(ModeCovariance):
    """A covariance whose first `width` directions are free, and the rest cosines turned from them.

    The work for each cell then follows the width, and not the length of the mode.
    """

    spectrum: Floats
    """These are the cosines' variances in the stationary covariance that it is shrunk towards."""
    turn: Reflections
    width: int

    @classmethod
    def of(cls, stationary: ModeCovariance) -> "LongModeCovariance":
        variances, turn = stationary.variances, Reflections.none(len(stationary.variances))
        return cls(variances, None, spectrum=variances, turn=turn, width=2 * _SPARE)

    @property
    def directions(self) -> Floats:
        return self.turn.inverse @ super().directions

    def transform(self, tensor: Floats, mode: int, inverse: bool = False) -> Floats:
        if inverse:
            return super().transform(self.turn.along(tensor, mode), mode, inverse)
        return self.turn.inverse.along(super().transform(tensor, mode), mode)

    def with_leaders_refitted(self, gram: Floats, squares: Floats, dof: Floats) -> ModeCovariance:
        """Update as `with_basis_refitted` does, from the first `width` columns of `gram`.

        `squares` is its diagonal. The leading eigenvectors are those of Nyström's approximation
        (Halko, Martinsson and Tropp, 2011), and the other directions share what that leaves.
        """
        (length, width), turn = gram.shape, self.turn
        shrinkage = _SHRINKAGE * length
        deviations, counts = np.sqrt(self.variances), np.sqrt(dof + shrinkage)
        target = turn.inverse @ (self.spectrum[:, None] * (turn @ np.eye(length, width)))
        columns = gram * np.outer(deviations, deviations[:width]) + shrinkage * target
        columns /= np.outer(counts, counts[:width])
        diagonal = squares * self.variances + shrinkage * turn.variances(self.spectrum)

        corner, rotation = eigh(columns[:width])
        factor = columns @ (rotation / np.sqrt(_floored(corner)))
        leaders, roots, _ = svd(factor)
        rest = (diagonal / counts**2 - np.vecdot(factor, factor))[width:]
        variances = _floored(np.concatenate([roots**2, rest]))
        distinct = np.count_nonzero(variances > _DISTINCT * rest.max())
        width = max(width, math.ceil(_HEADROOM * distinct) + _SPARE)
        new = replace(self, variances=variances, turn=Reflections.onto(turn @ leaders), width=width)
        if _WIDEST * width <= length:
            return new
        cosines = _cosines(length)
        return ModeCovariance(variances, new.directions, cosines.T * self.spectrum @ cosines)


def _cosines(length: int) -> Floats:
    return scipy.fft.dct(np.eye(length), axis=0, norm="ortho")


def _floored(variances: Floats) -> Floats:
    return np.maximum(variances, _FLOOR * variances.max())


@dataclass(frozen=True)
class TensorCovariance:
    """The Kronecker product of the modes' covariances, rescaled in blocks of frequencies.

    `multipliers` has an item for each block, which is one band of each mode. None stands for ones.
    """

    modes: tuple[ModeCovariance, ...]
    multipliers: Floats | None = None

    @classmethod
    def white(cls, shape: tuple[int, ...]) -> "TensorCovariance":
        return cls(tuple(map(ModeCovariance.white, shape)))

    def transform(self, tensor: Floats, inverse: bool = False) -> Floats:
        """Return the coefficients, or the reverse. `tensor` is overwritten."""
        for mode, covariance in enumerate(self.modes):
            tensor = covariance.transform(tensor, mode, inverse)
        return tensor

    def variances(self, xp: Namespace = np) -> Floats:
        """Return the prior variance of each coefficient, in the shape of the tensor."""
        parts = [to_device(xp, mode.variances.astype(np.float32)) for mode in self.modes]
        if self.multipliers is None:
            return _outer(parts[0], reduce(_outer, parts[1:]))
        variances = to_device(xp, self.multipliers.astype(np.float32))
        for mode, part in reversed(list(enumerate(parts))):
            widths = np.diff(_band_starts(len(part), _BLOCKS_PER_OCTAVE), append=len(part))
            variances = variances.repeat(widths.tolist(), mode)
            variances *= along(part, mode, variances)
        return variances

    def with_bands_refitted(self, scores: Floats, dof: Floats) -> "TensorCovariance":
        """Update each mode's variances in bands. Here and below, `scores` is overwritten."""
        return self._with_modes_refitted(scores, dof, {})

    def with_bases_refitted(
        self, scores: Floats, dof: Floats, in_full: int | None = None
    ) -> "TensorCovariance":
        """Update each mode's basis too, unless it is very long or has fewer fibres than indices.

        A mode that is longer than the others together frees only its leading directions, unless it
        is the one to be updated `in_full`.
        """
        longest = min(max(math.isqrt(scores.size), _ALWAYS_FREE), _LONGEST_FREE)
        free = [mode for mode, length in enumerate(scores.shape) if length <= longest]
        modes, grams = list(self.modes), {}
        for mode in free:
            old, leading = modes[mode], None
            if old.basis is None and mode != in_full and 2 * scores.shape[mode] > sum(scores.shape):
                old = old if isinstance(old, LongModeCovariance) else LongModeCovariance.of(old)
                modes[mode], leading = old, contiguous(np.split(scores, [old.width], mode)[0])
            grams[mode] = on_host(mode_gram(scores, mode, leading))
        return replace(self, modes=tuple(modes))._with_modes_refitted(scores, dof, grams)

    def _with_modes_refitted(
        self, scores: Floats, dof: Floats, grams: dict[int, Floats]
    ) -> "TensorCovariance":
        squares = np.square(scores, out=scores)
        # Every mode sees the same need for more variance, so each supplies only its part of it.
        need = (float(squares.sum()) + _BAND_PRIOR) / (float(dof.sum()) + _BAND_PRIOR)
        excess = need ** (1 - 1 / scores.ndim)

        def refitted(mode: int) -> ModeCovariance:
            old, counts = self.modes[mode], mode_sums(dof, mode)
            if isinstance(old, LongModeCovariance):
                diagonal = mode_sums(squares, mode) / excess
                return old.with_leaders_refitted(grams[mode] / excess, diagonal, counts)
            if mode in grams:
                return old.with_basis_refitted(grams[mode] / excess, counts)
            return old.with_bands_refitted(mode_sums(squares, mode) / excess, counts)

        if scores.size < _THREADED_CELLS or is_on_gpu(scores):
            return replace(self, modes=tuple(map(refitted, range(scores.ndim))))
        return replace(self, modes=tuple(over_items(refitted, range(scores.ndim))))

    def with_multipliers_refitted(self, scores: Floats, dof: Floats) -> "TensorCovariance":
        """Update the `multipliers`, and leave the modes as they are."""
        squares = _block_sums(np.square(scores, out=scores))
        ratios = (squares + _BLOCK_PRIOR) / (_block_sums(dof) + _BLOCK_PRIOR)
        multipliers = ratios if self.multipliers is None else self.multipliers * ratios
        return replace(self, multipliers=multipliers)


def _outer(left: Floats, right: Floats) -> Floats:
    return left.reshape(left.shape + (1,) * right.ndim) * right


def _block_sums(tensor: Floats) -> Floats:
    for mode, length in enumerate(tensor.shape):
        starts = _band_starts(length, _BLOCKS_PER_OCTAVE)
        slabs = np.split(tensor, starts[1:].tolist(), mode)
        tensor = np.stack([slab.sum(axis=mode) for slab in slabs], mode)
    return on_host(tensor)
