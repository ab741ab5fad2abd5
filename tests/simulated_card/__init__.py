"""A stand-in for CuPy and a card, on which the real kernels and solvers run.

It shows that their logic is right and that no array is on the wrong device. It shows nothing about
speed, or about cuBLAS and cuSOLVER, for which NumPy stands in.
"""

from functools import partial
from types import SimpleNamespace

import cupyx
import scipy.fft
import scipy.linalg

from .arrays import Functions, computed, meter, upload
from .kernels import RawKernel

__all__ = ["MODULES", "meter"]


def _from_scipy(module, *names):
    return SimpleNamespace(**{name: partial(computed, getattr(module, name)) for name in names})


_pool = SimpleNamespace(free_bytes=lambda: 0, get_limit=lambda: 0, used_bytes=lambda: meter.used)
_runtime = SimpleNamespace(
    getDeviceCount=lambda: 1, memGetInfo=lambda: (meter.capacity - meter.used, meter.capacity)
)
_cupy = Functions()
vars(_cupy).update(
    asarray=upload,
    RawKernel=RawKernel,
    cuda=SimpleNamespace(runtime=_runtime),
    get_default_memory_pool=lambda: _pool,
)

MODULES = {
    "cupy": _cupy,
    "cupyx": cupyx,
    "cupyx.scipy.linalg": _from_scipy(scipy.linalg, "solve_triangular"),
    "cupyx.scipy.fft": _from_scipy(scipy.fft, "dct", "idct"),
}
"""What to put in `sys.modules`."""
