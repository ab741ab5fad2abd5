"""Samples of the two-dimensional Fourier transform, of an image or of each frame of a film."""

import math

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats, Numbers
from ..kernels.arrays import is_on_gpu, namespace
from ..kernels.threads import thread_count
from .operator import Operator, stored

_THREADED_CELLS = 1 << 16  # A smaller transform is over before its threads have started.


class Fourier(Operator):
    """The samples y = numpy.fft.fft2(W, norm="ortho")[mask], with frequency zero at `mask[0, 0]`.

    A mask of shape (height, width, frames) measures a film. W is then pixels by frames, and
    y = fft2(W.reshape(mask.shape), axes=(0, 1), norm="ortho")[mask].

    `coils`, of shape (coils, height, width), are sensitivities that multiply each frame first
    (Pruessmann et al., 1999). `y` then holds all the samples of each coil in turn.

    Pass `real=True` for a real image: each sample then gives its opposite frequency too.
    """

    is_complex = True
    device_arrays: tuple[str, ...] = ("_sampled",)

    def __init__(
        self,
        mask: ArrayLike,
        domain: str = "general",
        *,
        real: bool = False,
        coils: ArrayLike | None = None,
    ) -> None:
        mask = checks.mask("mask", mask, 3 if np.ndim(mask) > 2 else 2)
        self._sampled, self._grid = np.flatnonzero(mask), mask.shape
        if not len(self._sampled):
            raise ValueError("there are no measurements: the mask is False everywhere")
        self.is_film = mask.ndim == 3
        self.shape = math.prod(mask.shape[:-1]), mask.shape[-1]
        self.size, self._coils = len(self._sampled), None
        if coils is not None:
            maps = stored("coils", coils, 3)
            if maps.shape[1:] != mask.shape[:2]:
                raise ValueError(
                    f"coils has shape {maps.shape}, but the mask needs "
                    f"(coils, {mask.shape[0]}, {mask.shape[1]})"
                )
            self._coils = maps[..., None] if self.is_film else maps
            self.size *= len(maps)
            self.device_arrays = "_sampled", "_coils"
        self._restrict(domain, real)

    def forward(self, W: Numbers) -> Numbers:
        images = W.reshape(self._grid)
        if self._coils is None:
            return _transform(images.astype(complex), "fft2").take(self._sampled)
        spectra = (_transform(images * coil, "fft2") for coil in self._coils)
        return np.concatenate([spectrum.take(self._sampled) for spectrum in spectra])

    def backward(self, r: Numbers) -> Numbers:
        if self._coils is None:
            return self._zero_filled(r).reshape(self.shape)
        total = namespace(r).zeros(self._grid, complex)
        for coil, samples in zip(self._coils, r.reshape(len(self._coils), -1), strict=True):
            images = self._zero_filled(samples)
            total += np.multiply(images, coil.conj(), out=images)
        return total.reshape(self.shape)

    def _zero_filled(self, samples: Numbers) -> Numbers:
        """Return the images whose spectra are these samples, and zero elsewhere."""
        spectrum = namespace(samples).zeros(self._grid, complex)
        spectrum.put(self._sampled, samples)
        return _transform(spectrum, "ifft2")

    def spectral_norms(self) -> Floats:
        if self._coils is None:
            return np.ones(self.size)
        # Each A_i is a coil's map between diagonal unitaries, over the root of the pixels. In a
        # film it fills one column.
        maps = self._coils.reshape(len(self._coils), -1, self._coils.shape[-1])
        norms = np.linalg.norm(maps, 2, axis=(1, 2)) / math.sqrt(math.prod(self._grid[:2]))
        return np.repeat(norms, len(self._sampled))


def _transform(images: Numbers, name: str) -> Numbers:
    """Return the unitary transform `name` over the first two axes. `images` is overwritten."""
    if is_on_gpu(images):
        return getattr(np.fft, name)(images, axes=(0, 1), norm="ortho")
    workers = thread_count() if images.size >= _THREADED_CELLS else 1
    transform = getattr(scipy.fft, name)
    return transform(images, axes=(0, 1), norm="ortho", overwrite_x=True, workers=workers)
