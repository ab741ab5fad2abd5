"""Samples of the two-dimensional Fourier transform."""

import numpy as np
import scipy.fft
from numpy.typing import ArrayLike

from .. import checks
from ..checks import Floats, Numbers
from ..kernels.arrays import is_on_gpu, namespace
from .operator import Operator


class Fourier(Operator):
    """The samples y = numpy.fft.fft2(W, norm="ortho")[mask], with frequency zero at `mask[0, 0]`.

    Pass `real=True` for a real image: each sample then gives its opposite frequency too.
    """

    is_complex = True
    device_arrays = ("_sampled",)

    def __init__(self, mask: ArrayLike, domain: str = "general", *, real: bool = False) -> None:
        mask = checks.mask("mask", mask, 2)
        self._sampled = np.flatnonzero(mask)
        self.size, self.shape = len(self._sampled), (mask.shape[0], mask.shape[1])
        if not self.size:
            raise ValueError("there are no measurements: the mask is False everywhere")
        self._restrict(domain, real)

    def forward(self, W: Numbers) -> Numbers:
        fft = np.fft if is_on_gpu(W) else scipy.fft
        return fft.fft2(W, norm="ortho").take(self._sampled)

    def backward(self, r: Numbers) -> Numbers:
        spectrum = namespace(r).zeros(self.shape, complex)
        spectrum.put(self._sampled, r)
        if is_on_gpu(r):
            return np.fft.ifft2(spectrum, norm="ortho")
        return scipy.fft.ifft2(spectrum, norm="ortho", overwrite_x=True)

    def spectral_norms(self) -> Floats:
        return np.ones(self.size)
